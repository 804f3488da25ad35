//! Reconciles counters, orders, ledger and events in one snapshot.
//!
//! Each query returns `(sku, order id, what, found, expected)` for the rows that disagree.

use futures_util::FutureExt;
use serde::Serialize;
use sqlx::{AssertSqlSafe, PgConnection};
use utoipa::ToSchema;

use super::{Pool, citus};

const FINDINGS_PER_CHECK_MAX: usize = 100;

/// Each check's name and query. Those that need what the orders hold start with `taken.sql`.
const CHECKS: &[(&str, &str)] = &[
    (
        "counters",
        concat!(include_str!("taken.sql"), include_str!("counters.sql")),
    ),
    (
        "customers",
        concat!(include_str!("taken.sql"), include_str!("customers.sql")),
    ),
    ("ledger", include_str!("ledger.sql")),
    ("order_events", include_str!("order_events.sql")),
    ("stock_events", include_str!("stock_events.sql")),
    ("feed", include_str!("feed.sql")),
];

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Audit, examples(json!({"ok": true, "problems": []})))]
pub struct Report {
    pub ok: bool,
    /// At most 100 for each check.
    pub problems: Vec<Mismatch>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Mismatch {
    pub check: &'static str,
    pub sku: Option<String>,
    pub order_id: Option<String>,
    pub found: i64,
    pub expected: i64,
    /// `found - expected`.
    pub difference: i64,
    pub detail: String,
}

type Disagreement = (Option<String>, Option<String>, String, i64, i64);

pub async fn audit(pool: &Pool) -> sqlx::Result<Report> {
    // Parallel workers would take the cores that a sale needs.
    let begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; \
        SET LOCAL work_mem = '64MB'; SET LOCAL enable_nestloop = off; SET LOCAL jit = off; \
        SET LOCAL max_parallel_workers_per_gather = 0; SET LOCAL statement_timeout = 0; \
        SET LOCAL citus.max_intermediate_result_size = -1";
    let problems = citus::in_one_snapshot(pool, begin, |db| check_all(db).boxed()).await?;
    Ok(Report {
        ok: problems.is_empty(),
        problems,
    })
}

async fn check_all(db: &mut PgConnection) -> sqlx::Result<Vec<Mismatch>> {
    let mut problems = Vec::new();
    for (check, query) in CHECKS {
        let limited = AssertSqlSafe(format!(
            "{query} ORDER BY 1, 2, 3 LIMIT {FINDINGS_PER_CHECK_MAX}"
        ));
        let rows: Vec<Disagreement> = sqlx::query_as(limited).fetch_all(&mut *db).await?;
        problems.extend(rows.into_iter().map(|row| mismatch(check, row)));
    }
    Ok(problems)
}

fn mismatch(check: &'static str, (sku, order_id, what, found, expected): Disagreement) -> Mismatch {
    let difference = found.saturating_sub(expected);
    let subject = match (&order_id, &sku) {
        (Some(id), _) => format!("order {id}: "),
        (None, Some(sku)) => format!("SKU {sku}: "),
        (None, None) => String::new(),
    };
    let detail = format!("{subject}{what}: found {found}, expected {expected} ({difference:+})");
    Mismatch {
        check,
        sku,
        order_id,
        found,
        expected,
        difference,
        detail,
    }
}
