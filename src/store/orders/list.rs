//! Reading orders through the indexes of `receipts`.

use std::ops::RangeInclusive;

use sqlx::postgres::PgRow;
use sqlx::{FromRow, Postgres, QueryBuilder, Row};
use uuid::Uuid;

use crate::domain::{Label, Order, Sku, Status, Time};
use crate::store::Pool;
use crate::store::codec::order_columns;

const SELECT: &str = concat!("SELECT ", order_columns!(), ", seq FROM receipts WHERE ");

#[derive(Default)]
pub struct Filter {
    pub sku: Option<Sku>,
    pub customer: Option<Label>,
    pub reference: Option<Label>,
    pub payment_reference: Option<Label>,
    pub status: Option<Status>,
    pub created_after: Option<Time>,
    pub created_before: Option<Time>,
}

impl Filter {
    /// The conditions that have a narrow index, each with its column.
    pub fn labels(&self) -> impl Iterator<Item = (&'static str, &Label)> {
        let payment = r#"(details->>'payment_reference') COLLATE "C""#;
        let columns = [
            ("customer", &self.customer),
            ("reference", &self.reference),
            (payment, &self.payment_reference),
        ];
        columns
            .into_iter()
            .filter_map(|(column, label)| Some((column, label.as_ref()?)))
    }

    fn push_times(&self, sql: &mut QueryBuilder<Postgres>) {
        if let Some(time) = self.created_after {
            sql.push(" AND created_at > ").push_bind(time);
        }
        if let Some(time) = self.created_before {
            sql.push(" AND created_at < ").push_bind(time);
        }
    }

    fn push_status_as_text(&self, sql: &mut QueryBuilder<Postgres>) {
        // As text, so that the planner does not take the wide index on status.
        if let Some(status) = self.status {
            sql.push(" AND concat(status) = ").push_bind(status);
        }
    }
}

/// The part of a sequence of numbers that is still to be read, and from which end.
#[derive(Clone, Copy)]
pub struct Span {
    pub low: i64,
    pub high: i64,
    pub is_newest_first: bool,
}

impl Span {
    pub fn all(is_newest_first: bool) -> Self {
        Self {
            low: 1,
            high: i64::MAX,
            is_newest_first,
        }
    }

    pub fn contains(self, number: i64) -> bool {
        (self.low..=self.high).contains(&number)
    }

    pub fn narrow(&mut self, to: RangeInclusive<i64>) {
        (self.low, self.high) = (self.low.max(*to.start()), self.high.min(*to.end()));
    }

    /// Leaves out `number` and all that is read before it.
    pub fn pass(&mut self, number: i64) {
        self.narrow(match self.is_newest_first {
            true => 1..=number.saturating_sub(1),
            false => number.saturating_add(1)..=i64::MAX,
        });
    }

    /// Leaves out all that is read after `number`.
    pub fn end_at(&mut self, number: i64) {
        self.narrow(match self.is_newest_first {
            true => number..=i64::MAX,
            false => 1..=number,
        });
    }

    pub(super) fn push_order(self, sql: &mut QueryBuilder<Postgres>, column: &str, limit: usize) {
        let direction = if self.is_newest_first { "DESC" } else { "ASC" };
        sql.push(format_args!(" ORDER BY {column} {direction} LIMIT {limit}"));
    }

    pub(super) fn push_seqs(self, sql: &mut QueryBuilder<Postgres>) {
        sql.push(" AND seq >= ").push_bind(self.low);
        sql.push(" AND seq <= ").push_bind(self.high);
    }
}

pub struct Listed {
    /// Its place among all orders, as they were placed.
    pub seq: i64,
    pub order: Order,
}

impl FromRow<'_, PgRow> for Listed {
    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        Ok(Self {
            seq: row.try_get("seq")?,
            order: Order::from_row(row)?,
        })
    }
}

/// The first orders in `seqs` that meet all of `filter` but its SKU.
pub async fn page(
    pool: &Pool,
    filter: &Filter,
    seqs: Span,
    limit: usize,
) -> sqlx::Result<Vec<Listed>> {
    let mut sql = QueryBuilder::<Postgres>::new("");
    if filter.labels().next().is_some() {
        sql.push(SELECT).push("true");
        for (column, label) in filter.labels() {
            sql.push(format_args!(" AND {column} = ")).push_bind(label);
        }
        if let Some(customer) = &filter.customer {
            // Its index has the hash.
            sql.push(" AND hashtext(customer) = hashtext(")
                .push_bind(customer)
                .push(")");
        }
        filter.push_status_as_text(&mut sql);
        filter.push_times(&mut sql);
        seqs.push_seqs(&mut sql);
    } else {
        // There is no index on `seq` alone: merge a page of each status.
        let is_wanted = |status: &Status| filter.status.is_none_or(|wanted| wanted == *status);
        sql.push("SELECT * FROM (");
        for (n, status) in Status::ALL.into_iter().filter(is_wanted).enumerate() {
            let (union, status) = (if n > 0 { " UNION ALL " } else { "" }, status.name());
            sql.push(format_args!("{union}({SELECT}status = '{status}'"));
            filter.push_times(&mut sql);
            seqs.push_seqs(&mut sql);
            seqs.push_order(&mut sql, "seq", limit);
            sql.push(")");
        }
        sql.push(") AS pages");
    }
    seqs.push_order(&mut sql, "seq", limit);
    pool.run(async |db| sql.build_query_as().fetch_all(db).await)
        .await
}

/// Those of `ids` that are in `seqs` and have the status and the time that `filter` asks for.
pub async fn among(
    pool: &Pool,
    ids: Vec<Uuid>,
    filter: &Filter,
    seqs: Span,
) -> sqlx::Result<Vec<Listed>> {
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let mut sql = QueryBuilder::<Postgres>::new(SELECT);
    sql.push("id = ANY(").push_bind(ids).push(")");
    sql.push(" AND lines IS NOT NULL");
    filter.push_status_as_text(&mut sql);
    filter.push_times(&mut sql);
    seqs.push_seqs(&mut sql);
    pool.run(async |db| sql.build_query_as().fetch_all(db).await)
        .await
}

/// Whether `seqs` has fewer than `count` orders with `status`.
pub async fn has_fewer(pool: &Pool, status: Status, seqs: Span, count: i64) -> sqlx::Result<bool> {
    let mut sql = QueryBuilder::<Postgres>::new(format!(
        "SELECT count(*) < {count} FROM (SELECT seq FROM receipts WHERE status = '{}'",
        status.name()
    ));
    seqs.push_seqs(&mut sql);
    seqs.push_order(&mut sql, "seq", count.try_into().unwrap_or_default());
    sql.push(") AS found");
    pool.run(async |db| sql.build_query_scalar().fetch_one(db).await)
        .await
}
