//! Reading single SKUs.

use crate::domain::{Answer, Map, Sku};
use crate::store::{Pool, load};

/// A SKU's body and `ETag`, made once for all who asked.
pub type StockJson = Answer;

pub async fn stocks(pool: Pool, skus: Vec<Sku>) -> sqlx::Result<Map<Sku, StockJson>> {
    let mut stocks = Map::default();
    pool.run(async |db| load::stocks_and_pools(db, &mut stocks, &skus, load::Rows::Read).await)
        .await?;
    let found = skus.into_iter().filter_map(|sku| {
        let snapshot = stocks.get(&sku)?.snapshot(&stocks);
        Some((sku, Answer::of_stock(200, &snapshot)))
    });
    Ok(found.collect())
}
