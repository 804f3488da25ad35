//! Reading single SKUs.

use crate::domain::{Answer, Map, Sku};
use crate::store::{Pool, load};

/// Each SKU's body and `ETag`, made once for all who asked.
pub async fn stocks(pool: Pool, skus: Vec<Sku>) -> sqlx::Result<Map<Sku, Answer>> {
    let mut stocks = Map::default();
    let now = pool
        .run(async |db| {
            load::stocks_and_pools(db, &mut stocks, &skus, load::Rows::Read).await?;
            load::clock_for(db, stocks.values()).await
        })
        .await?;
    let found = skus.into_iter().filter_map(|sku| {
        let snapshot = stocks.get(&sku)?.snapshot(&stocks, now);
        Some((sku, Answer::of_stock(200, &snapshot)))
    });
    Ok(found.collect())
}
