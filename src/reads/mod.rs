//! Reads that many clients make at once.

mod stock;

use tokio::runtime::Handle;
use uuid::Uuid;

use self::stock::stocks;
use crate::domain::{Answer, Map, Order, Problem, Sku, to_json};
use crate::store::{Pool, SharedQuery, WriteFault, load};

pub struct Lookups {
    stocks: SharedQuery<Sku, Answer>,
    orders: SharedQuery<Uuid, Order>,
    /// Readiness needs no API key, so a flood of checks must not become a flood of queries.
    write_fault: SharedQuery<(), WriteFault>,
}

impl Lookups {
    pub fn spawn(pool: &Pool) -> Self {
        let runtime = &Handle::current();
        Self {
            stocks: SharedQuery::new(pool, runtime, stocks),
            orders: SharedQuery::new(pool, runtime, orders),
            write_fault: SharedQuery::new(pool, runtime, write_fault),
        }
    }

    pub async fn stock(&self, sku: &Sku) -> Result<Answer, Problem> {
        let found = self.stocks.get(sku.clone()).await?;
        found
            .get(sku)
            .cloned()
            .ok_or_else(|| Problem::no_such_sku(sku))
    }

    pub async fn write_fault(&self) -> Result<Option<WriteFault>, Problem> {
        Ok(self.write_fault.get(()).await?.get(&()).copied())
    }

    pub async fn order(&self, id: Uuid) -> Result<String, Problem> {
        let found = self.orders.get(id).await?;
        Ok(to_json(
            &found.get(&id).ok_or_else(Problem::no_such_order)?.view(),
        ))
    }
}

pub async fn orders(pool: Pool, ids: Vec<Uuid>) -> sqlx::Result<Map<Uuid, Order>> {
    pool.run(async |db| load::orders(db, &ids).await).await
}

async fn write_fault(pool: Pool, _: Vec<()>) -> sqlx::Result<Map<(), WriteFault>> {
    let fault = pool.write_fault().await?;
    Ok(Map::from_iter(fault.map(|fault| ((), fault))))
}
