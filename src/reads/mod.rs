//! Reads that many clients make at once.

mod coalesce;
mod stock;

use uuid::Uuid;

use self::coalesce::Coalesced;
use self::stock::{StockJson, stocks};
use crate::domain::{Map, Problem, Sku, to_json};
use crate::store::{Pool, WriteFault, load};

pub struct Lookups {
    stocks: Coalesced<Sku, StockJson>,
    orders: Coalesced<Uuid, String>,
    /// Readiness needs no key, so a flood of checks must not become a flood of queries.
    write_fault: Coalesced<(), WriteFault>,
}

impl Lookups {
    pub fn spawn(pool: &Pool) -> Self {
        Self {
            stocks: Coalesced::spawn(pool.clone(), stocks),
            orders: Coalesced::spawn(pool.clone(), orders),
            write_fault: Coalesced::spawn(pool.clone(), write_fault),
        }
    }

    pub async fn stock(&self, sku: &Sku) -> Result<StockJson, Problem> {
        self.stocks
            .get(sku.clone())
            .await?
            .ok_or_else(|| Problem::no_such_sku(sku))
    }

    pub async fn write_fault(&self) -> Result<Option<WriteFault>, Problem> {
        self.write_fault.get(()).await
    }

    pub async fn order(&self, id: Uuid) -> Result<String, Problem> {
        self.orders
            .get(id)
            .await?
            .ok_or_else(Problem::no_such_order)
    }
}

async fn orders(pool: Pool, ids: Vec<Uuid>) -> sqlx::Result<Map<Uuid, String>> {
    let orders = pool.run(async |db| load::orders(db, &ids).await).await?;
    Ok(orders
        .into_iter()
        .map(|(id, order)| (id, to_json(&order.view())))
        .collect())
}

async fn write_fault(pool: Pool, _: Vec<()>) -> sqlx::Result<Map<(), WriteFault>> {
    let fault = pool.write_fault().await?;
    Ok(Map::from_iter(fault.map(|fault| ((), fault))))
}
