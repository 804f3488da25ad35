//! Listing SKUs.

use sqlx::{PgConnection, Postgres, QueryBuilder};

use super::codec::stock_columns;
use super::load;
use crate::domain::{Map, SaleState, Sku, Stock, StockView, Time};

/// Rows per query while looking for those in one state, which only their pools can tell.
const SCAN_ROWS: i64 = 2_000;

#[derive(Default)]
pub struct Filter {
    /// Only these, unless empty.
    pub skus: Vec<Sku>,
    /// Only those whose SKU or name contains this, in any letter case.
    pub search: Option<String>,
    pub sale_state: Option<SaleState>,
    /// Whether archived SKUs are listed too.
    pub archived: bool,
    pub after: Option<Sku>,
}

/// SKUs in byte order, after any that is exactly what was searched for.
#[derive(Default)]
pub struct Listing {
    pub stocks: Vec<Stock>,
    /// Their pools and members.
    sources: Map<Sku, Stock>,
    now: Time,
}

impl Listing {
    pub fn view<'a>(&'a self, stock: &'a Stock) -> StockView<'a> {
        stock.view(&self.sources, self.now)
    }
}

pub async fn list(db: &mut PgConnection, filter: &Filter, limit: i64) -> sqlx::Result<Listing> {
    let spellings = filter
        .search
        .iter()
        .flat_map(|it| [it.clone(), it.to_lowercase(), it.to_uppercase()]);
    let exact = Vec::from_iter(spellings.filter_map(|text| Sku::new(&text).ok()));
    let mut after = filter.after.clone();
    let mut in_exact = !exact.is_empty() && after.as_ref().is_none_or(|sku| exact.contains(sku));
    let step = filter.sale_state.map_or(limit, |_| limit.max(SCAN_ROWS));
    let mut listing = Listing {
        now: load::clock(db).await?,
        ..Listing::default()
    };
    while (listing.stocks.len() as i64) < limit {
        let mut sql = select(filter);
        if !exact.is_empty() {
            sql.push(if in_exact {
                " AND sku = ANY("
            } else {
                " AND sku <> ALL("
            });
            sql.push_bind(&exact).push(")");
        }
        if let Some(after) = &after {
            sql.push(" AND sku > ").push_bind(after);
        }
        sql.push(" ORDER BY sku LIMIT ").push_bind(step);
        let mut stocks: Vec<Stock> = sql.build_query_as().fetch_all(&mut *db).await?;
        after = stocks.get(step as usize - 1).map(|last| last.sku.clone());

        let sources: Vec<Sku> = stocks.iter().flat_map(Stock::sources).cloned().collect();
        load::stocks_and_pools(db, &mut listing.sources, &sources, load::Rows::Read).await?;
        if let Some(state) = filter.sale_state {
            stocks.retain(|stock| stock.sale_state(&listing.sources, listing.now).0 == state);
        }
        listing.stocks.extend(stocks);
        if after.is_none() && !std::mem::take(&mut in_exact) {
            break;
        }
    }
    listing.stocks.truncate(limit as usize);
    Ok(listing)
}

/// The rows that may pass `filter`, wherever the page starts.
fn select(filter: &Filter) -> QueryBuilder<Postgres> {
    let mut sql = QueryBuilder::new(concat!(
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
    if !filter.archived && filter.sale_state != Some(SaleState::Archived) {
        sql.push(" AND rules->'archived' IS DISTINCT FROM 'true'");
    }
    if let Some(state) = filter.sale_state {
        let by_itself = match state {
            SaleState::Open => "total > held + sold",
            SaleState::SoldOut => "total = held + sold",
            SaleState::NotStarted => "rules ? 'sale_starts_at'",
            SaleState::Ended => "rules ? 'sale_ends_at'",
            SaleState::Paused => "rules ? 'paused'",
            SaleState::Archived => "rules ? 'archived'",
        };
        sql.push(format_args!(
            " AND ({by_itself} OR rules ?| '{{draws_from,choose_from}}')"
        ));
    }
    sql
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
