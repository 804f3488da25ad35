//! Listing orders, and finding the holds that have run out.

use sqlx::{FromRow, PgConnection, Postgres, QueryBuilder, Row};
use uuid::Uuid;

use super::codec::order_columns;
use crate::domain::{Label, Order, Status};

pub struct Filter {
    pub customer: Option<Label>,
    pub reference: Option<Label>,
    pub status: Option<Status>,
    pub after: i64,
}

/// Orders as they were placed, oldest first, each with its place in that order.
pub async fn list(
    db: &mut PgConnection,
    filter: &Filter,
    limit: i64,
) -> sqlx::Result<Vec<(i64, Order)>> {
    let mut sql =
        QueryBuilder::<Postgres>::new(concat!("SELECT ", order_columns!(), ", seq FROM "));
    let statuses = filter
        .status
        .as_ref()
        .map_or(&Status::ALL[..], std::slice::from_ref);
    let labels = [
        ("customer", &filter.customer),
        ("reference", &filter.reference),
    ];
    if labels.iter().any(|(_, label)| label.is_some()) {
        // Compared as text, so that the planner takes the narrow index and not the one on status.
        sql.push("receipts WHERE status::text = ANY(")
            .push_bind(statuses)
            .push(")");
        for (column, label) in labels.iter().filter(|(_, label)| label.is_some()) {
            sql.push(format_args!(" AND {column} = ")).push_bind(label);
        }
        sql.push(" AND seq > ").push_bind(filter.after);
    } else {
        // There is no index on `seq` alone: merge a page of each status.
        sql.push("unnest(")
            .push_bind(statuses)
            .push("::order_status[]) AS s(wanted), LATERAL (");
        sql.push("SELECT * FROM receipts WHERE status = wanted AND seq > ")
            .push_bind(filter.after);
        sql.push(" ORDER BY seq LIMIT ")
            .push_bind(limit)
            .push(") AS page");
    }
    sql.push(" ORDER BY seq LIMIT ").push_bind(limit);
    let rows = sql.build().fetch_all(db).await?;
    rows.iter()
        .map(|row| Ok((row.try_get("seq")?, Order::from_row(row)?)))
        .collect()
}

/// Held orders whose time has come, the longest overdue first, and by how many seconds that one is.
pub async fn overdue(db: &mut PgConnection, limit: i64) -> sqlx::Result<(Vec<Uuid>, f64)> {
    sqlx::query_as(
        "SELECT coalesce(array_agg(id ORDER BY expires_at), '{}'), coalesce(date_part('epoch', now() - min(expires_at)), 0)
         FROM (SELECT id, expires_at FROM receipts WHERE status = 'held' AND expires_at <= now()
               ORDER BY expires_at LIMIT $1) AS overdue",
    )
    .bind(limit)
    .fetch_one(db)
    .await
}
