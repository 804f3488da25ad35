//! Reading single SKUs.

use crate::domain::{Map, Sku, to_json};
use crate::store::{Pool, load};

#[derive(Clone)]
pub struct StockJson {
    pub version: i64,
    pub json: String,
}

pub async fn stocks(pool: Pool, skus: Vec<Sku>) -> sqlx::Result<Map<Sku, StockJson>> {
    let mut stocks = Map::default();
    pool.run(async |db| load::stocks_and_pools(db, &mut stocks, &skus, load::Rows::Read).await)
        .await?;
    let found = skus.into_iter().filter_map(|sku| {
        let stock = stocks.get(&sku)?;
        Some((
            sku,
            StockJson {
                version: stock.version,
                json: to_json(&stock.view(&stocks)),
            },
        ))
    });
    Ok(found.collect())
}
