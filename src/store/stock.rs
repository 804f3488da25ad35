//! Listing SKUs.

use sqlx::{PgConnection, Postgres, QueryBuilder};

use super::codec::stock_columns;
use super::load;
use crate::domain::{Map, Sku, Stock};

#[derive(Default)]
pub struct Filter {
    /// Only these, unless empty.
    pub skus: Vec<Sku>,
    /// Only those whose SKU or name contains this, in any letter case.
    pub search: Option<String>,
    pub after: Option<Sku>,
}

/// SKUs in byte order, and the rows of their pools and members.
pub struct Listing {
    pub stocks: Vec<Stock>,
    pub pools: Map<Sku, Stock>,
}

pub async fn list(db: &mut PgConnection, filter: &Filter, limit: i64) -> sqlx::Result<Listing> {
    let mut sql = QueryBuilder::<Postgres>::new(concat!(
        "SELECT ",
        stock_columns!(),
        " FROM stock WHERE true"
    ));
    if !filter.skus.is_empty() {
        sql.push(" AND sku = ANY(")
            .push_bind(&filter.skus)
            .push(")");
    }
    if let Some(search) = &filter.search {
        sql.push(
            " AND strpos(lower(concat_ws(E'\\n', sku, rules->>'name') COLLATE \"default\"), lower(",
        );
        sql.push_bind(search).push(")) > 0");
    }
    if let Some(after) = &filter.after {
        sql.push(" AND sku > ").push_bind(after);
    }
    sql.push(" ORDER BY sku LIMIT ").push_bind(limit);
    let stocks: Vec<Stock> = sql.build_query_as().fetch_all(&mut *db).await?;
    let sources: Vec<Sku> = stocks.iter().flat_map(Stock::sources).cloned().collect();
    let mut pools = Map::default();
    load::stocks_and_pools(db, &mut pools, &sources, load::Rows::Read).await?;
    Ok(Listing { stocks, pools })
}

/// For each of `skus`, a stored SKU that is the same but for leading zeros or Unicode form.
pub async fn lookalikes(db: &mut PgConnection, skus: &[&Sku]) -> sqlx::Result<Map<Sku, Sku>> {
    let may_have_one = |sku: &&&Sku| {
        !sku.as_str().is_ascii() || sku.as_str().bytes().all(|byte| byte.is_ascii_digit())
    };
    let skus: Vec<&Sku> = skus.iter().filter(may_have_one).copied().collect();
    if skus.is_empty() {
        return Ok(Map::default());
    }
    let pairs: Vec<(Sku, Sku)> = sqlx::query_as(
        "SELECT new, sku FROM unnest($1::text[]) AS new
         JOIN stock ON normalize(ltrim(sku, '0'), NFKC) = normalize(ltrim(new, '0'), NFKC)",
    )
    .bind(skus)
    .fetch_all(db)
    .await?;
    Ok(pairs.into_iter().collect())
}
