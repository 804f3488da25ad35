//! Reading the rolled-up sales.

use serde::{Deserialize, Serialize};
use sqlx::{Connection, FromRow};
use utoipa::ToSchema;

use super::rollup::{self, BEGIN_READ, Tail};
use crate::domain::{Map, Sku, Time};
use crate::store::Pool;

#[derive(Clone, Copy, Default, PartialEq, Eq, FromRow, Serialize, ToSchema)]
#[schema(as = SalesUnits)]
pub struct Units {
    /// Units confirmed. An exchange subtracts the units that it gives back.
    pub sold: i64,
    pub refunded: i64,
    /// Units of holds that ran out.
    pub expired: i64,
}

impl std::ops::AddAssign for Units {
    fn add_assign(&mut self, other: Self) {
        self.sold = self.sold.saturating_add(other.sold);
        self.refunded = self.refunded.saturating_add(other.refunded);
        self.expired = self.expired.saturating_add(other.expired);
    }
}

/// The sales of one SKU in one period.
#[derive(FromRow, Serialize, ToSchema)]
#[schema(as = Sales)]
pub struct Row {
    pub sku: Sku,
    /// When the period starts.
    pub period: Time,
    #[sqlx(flatten)]
    #[serde(flatten)]
    #[schema(inline)]
    pub units: Units,
}

#[derive(Clone, Copy, Default, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Period {
    Minute,
    Hour,
    #[default]
    Day,
}

impl Period {
    fn name(self) -> &'static str {
        match self {
            Self::Minute => "minute",
            Self::Hour => "hour",
            Self::Day => "day",
        }
    }
}

pub struct Scope {
    /// All, if empty.
    pub skus: Vec<Sku>,
    /// The minutes that start at or after this time, and before `to`.
    pub from: Option<Time>,
    pub to: Option<Time>,
    pub by: Period,
    pub time_zone: String,
}

/// Up to `limit` rows, and in the same snapshot the parts of the ledger that they lack.
pub async fn rolled_up(
    pool: &Pool,
    scope: &Scope,
    skus: Option<&[Sku]>,
    limit: i64,
) -> sqlx::Result<(Vec<Row>, Vec<Tail>)> {
    let query = sqlx::query_as(
        "SELECT sku, date_trunc($4, minute, $5) AS period, sum(sold)::bigint AS sold,
                sum(refunded)::bigint AS refunded, sum(expired)::bigint AS expired
         FROM sales
         WHERE ($1::text[] IS NULL OR sku = ANY($1)) AND (sold, refunded, expired) <> (0, 0, 0)
           AND minute >= coalesce($2, '-infinity') AND minute < coalesce($3, 'infinity')
         GROUP BY 1, 2 LIMIT $6",
    )
    .bind(skus)
    .bind(scope.from)
    .bind(scope.to)
    .bind(scope.by.name())
    .bind(&scope.time_zone)
    .bind(limit);
    pool.run(async |db| {
        let mut db = db.begin_with(BEGIN_READ).await?;
        let rows = query.fetch_all(&mut *db).await?;
        let tails = rollup::tails(&mut db, skus, 1).await?;
        db.commit().await.map(|()| (rows, tails))
    })
    .await
}

/// The start of each minute's period, or `None` if Postgres does not know the time zone.
pub async fn periods(
    pool: &Pool,
    scope: &Scope,
    minutes: Vec<Time>,
) -> sqlx::Result<Option<Map<Time, Time>>> {
    const INVALID_PARAMETER: &str = "22023";
    let query = sqlx::query_as(
        "SELECT minute, date_trunc($2, minute, $3) FROM unnest($1::timestamptz[]) AS minute",
    );
    let query = query
        .bind(minutes)
        .bind(scope.by.name())
        .bind(&scope.time_zone);
    match pool.run(async |db| query.fetch_all(db).await).await {
        Err(sqlx::Error::Database(error)) if error.code().as_deref() == Some(INVALID_PARAMETER) => {
            Ok(None)
        }
        found => Ok(Some(Map::from_iter::<Vec<(Time, Time)>>(found?))),
    }
}
