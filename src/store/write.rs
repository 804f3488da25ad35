//! Writing a decision: one statement, with a clause for each kind of row that it has.

use sqlx::postgres::PgBindIterExt;
use sqlx::{PgConnection, Postgres, QueryBuilder};

use crate::domain::{Books, Changes, Order, OrderDetails, Receipt, Recorded, Stock, to_json};

type Sql = QueryBuilder<Postgres>;

/// Appends `unnest(...) AS u(...)`, with one array for each column of `$rows`.
macro_rules! unnest {
    ($sql:ident, $rows:expr, |$row:pat_param| { $($column:ident: $value:expr,)+ }) => {
        $sql.push("unnest(");
        let mut arrays = $sql.separated(", ");
        $(
            #[allow(unused_variables)]
            arrays.push_bind($rows.iter().map(|$row| $value).bind_iter());
        )+
        $sql.push(concat!(") AS u(", stringify!($($column),+), ")"));
    };
}

/// The inserts wait for the version checks. That also draws the outbox id after the row locks.
const IF_CURRENT: &str = " WHERE (SELECT current FROM checked)";

/// A decision's changes, ready to be sent.
pub struct Write(Sql);

impl Write {
    /// It checks every order in `books`, and `stocks_read`, which must have each SKU that changed.
    pub fn new<'a>(
        books: &'a Books,
        changes: &'a Changes,
        stocks_read: impl Iterator<Item = &'a Stock>,
    ) -> Self {
        Self(statement(books, changes, stocks_read))
    }

    /// Returns false if a row is no longer as it was read. The transaction must then roll back.
    pub async fn run(mut self, db: &mut PgConnection) -> sqlx::Result<bool> {
        self.0.build_query_scalar().fetch_one(db).await
    }
}

fn statement<'a>(
    books: &'a Books,
    changes: &'a Changes,
    stocks_read: impl Iterator<Item = &'a Stock>,
) -> Sql {
    let (mut new_stocks, mut old_stocks) = (Vec::new(), Vec::new());
    for stock in stocks_read {
        match changes
            .stocks
            .get(&stock.sku)
            .map_or(Some(stock), |change| change.before.as_ref())
        {
            Some(before) => old_stocks.push((before, stock)),
            None => new_stocks.push(stock),
        }
    }
    old_stocks.sort_unstable_by_key(|(_, stock)| &stock.sku);
    new_stocks.sort_unstable_by_key(|stock| &stock.sku);
    let (mut changed_orders, mut unchanged_orders) = (Vec::new(), Vec::new());
    for order in books.orders.values() {
        match changes.orders.get(&order.id) {
            Some(0) => {}
            Some(version) => changed_orders.push((*version, order)),
            None => unchanged_orders.push(order),
        }
    }

    let mut sql = Sql::new("WITH ");
    let checks = [
        update_stocks(&mut sql, &old_stocks),
        update_orders(&mut sql, &changed_orders),
        match_orders(&mut sql, &unchanged_orders),
    ];
    sql.push("checked AS MATERIALIZED (SELECT true");
    for (clause, rows) in checks.into_iter().filter(|(_, rows)| *rows > 0) {
        sql.push(format_args!(" AND (SELECT count(*) FROM {clause}) = "))
            .push_bind(rows as i64);
    }
    sql.push(" AS current)");
    insert_stocks(&mut sql, &new_stocks);
    insert_receipts(&mut sql, books, changes);
    add_customer_units(&mut sql, changes);
    insert_ledger(&mut sql, books, changes);
    insert_events(&mut sql, books, changes);
    sql.push(" SELECT current FROM checked");
    sql
}

/// A row that was only read is updated to itself, which checks and locks it.
/// The counters are compared too, so that an edit by hand is never overwritten.
fn update_stocks(sql: &mut Sql, rows: &[(&Stock, &Stock)]) -> (&'static str, usize) {
    if !rows.is_empty() {
        sql.push(
            "stocks AS (UPDATE stock s SET total = u.total, held = u.held, sold = u.sold,
             shipped = u.shipped, version = u.version, rules = coalesce(u.rules::jsonb, s.rules) FROM ",
        );
        unnest!(sql, rows, |(before, after)| {
            sku: &after.sku,
            total: after.counters.total,
            held: after.counters.held,
            sold: after.counters.sold,
            shipped: after.counters.shipped,
            version: after.version,
            rules: (before.rules != after.rules).then(|| to_json(&after.rules)),
            old_version: before.version,
            old_total: before.counters.total,
            old_held: before.counters.held,
            old_sold: before.counters.sold,
        });
        sql.push(
            " WHERE s.sku = u.sku AND (s.version, s.total, s.held, s.sold)
                IS NOT DISTINCT FROM (u.old_version, u.old_total, u.old_held, u.old_sold)
              AND s.sku = ANY(",
        );
        sql.push_bind(rows.iter().map(|(_, stock)| &stock.sku).bind_iter());
        sql.push(") RETURNING 1), ");
    }
    ("stocks", rows.len())
}

fn update_orders(sql: &mut Sql, rows: &[(i32, &Order)]) -> (&'static str, usize) {
    if !rows.is_empty() {
        sql.push(
            "changed AS (UPDATE receipts r SET status = u.status::order_status, lines = u.lines::json,
             details = u.details::json, expires_at = u.expires_at, version = u.version, events = u.events FROM ",
        );
        unnest!(sql, rows, |(old_version, order)| {
            id: order.id,
            status: order.status,
            lines: to_json(&order.lines),
            details: details(order),
            expires_at: order.expires_at,
            version: order.version,
            events: order.events,
            old_version: *old_version,
        });
        sql.push(" WHERE r.id = u.id AND r.version = u.old_version AND r.id = ANY(");
        sql.push_bind(rows.iter().map(|(_, order)| order.id).bind_iter());
        sql.push(") RETURNING 1), ");
    }
    ("changed", rows.len())
}

fn match_orders(sql: &mut Sql, rows: &[&Order]) -> (&'static str, usize) {
    if !rows.is_empty() {
        sql.push("unchanged AS (SELECT FROM ");
        unnest!(sql, rows, |order| {
            id: order.id,
            version: order.version,
        });
        sql.push(" WHERE u.version = (SELECT version FROM receipts r WHERE r.id = u.id)), ");
    }
    ("unchanged", rows.len())
}

fn insert_stocks(sql: &mut Sql, rows: &[&Stock]) {
    if rows.is_empty() {
        return;
    }
    sql.push(
        ", new_stocks AS (INSERT INTO stock (sku, total, held, sold, shipped, version, rules)
         SELECT sku, total, held, sold, shipped, version, rules::jsonb FROM ",
    );
    unnest!(sql, rows, |stock| {
        sku: &stock.sku,
        total: stock.counters.total,
        held: stock.counters.held,
        sold: stock.counters.sold,
        shipped: stock.counters.shipped,
        version: stock.version,
        rules: to_json(&stock.rules),
    });
    sql.push(IF_CURRENT).push(")");
}

/// A key that is already used fails the statement on the primary key.
fn insert_receipts(sql: &mut Sql, books: &Books, changes: &Changes) {
    let (mut orders, mut answers) = (Vec::new(), Vec::new());
    for id in &changes.receipts {
        match (books.receipts.get(id), books.orders.get(id)) {
            (
                Some(Receipt {
                    fingerprint,
                    recorded: Recorded::Answer { status, body },
                }),
                _,
            ) => {
                answers.push((*id, *fingerprint, status.cast_signed(), body.as_str()));
            }
            (Some(receipt), Some(order)) => orders.push((receipt.fingerprint, order)),
            _ => {}
        }
    }
    if !orders.is_empty() {
        sql.push(
            ", new_orders AS (INSERT INTO receipts (id, fingerprint, status, customer, reference,
                lines, details, expires_at, version, events, created_at)
             SELECT id, fingerprint, status::order_status, customer, reference,
                lines::json, details::json, expires_at, version, events, ",
        );
        sql.push_bind(books.now).push(" FROM ");
        unnest!(sql, orders, |(fingerprint, order)| {
            id: order.id,
            fingerprint: *fingerprint,
            status: order.status,
            customer: order.customer.as_ref(),
            reference: order.reference.as_ref(),
            lines: to_json(&order.lines),
            details: details(order),
            expires_at: order.expires_at,
            version: order.version,
            events: order.events,
        });
        sql.push(IF_CURRENT).push(")");
    }
    if !answers.is_empty() {
        sql.push(
            ", new_answers AS (INSERT INTO receipts (id, fingerprint, answer_status, answer, created_at)
             SELECT u.*, ",
        );
        sql.push_bind(books.now).push(" FROM ");
        unnest!(sql, answers, |(id, fingerprint, status, body)| {
            id: *id,
            fingerprint: *fingerprint,
            status: *status,
            body: *body,
        });
        sql.push(IF_CURRENT).push(")");
    }
}

fn add_customer_units(sql: &mut Sql, changes: &Changes) {
    if changes.customer_units.is_empty() {
        return;
    }
    sql.push(", counted AS (INSERT INTO customer_units AS c (customer, sku, units) SELECT * FROM ");
    unnest!(sql, changes.customer_units, |((customer, sku), units)| {
        customer: customer,
        sku: sku,
        units: *units,
    });
    sql.push(IF_CURRENT);
    sql.push(" ON CONFLICT (customer, sku) DO UPDATE SET units = c.units + excluded.units)");
}

fn insert_ledger(sql: &mut Sql, books: &Books, changes: &Changes) {
    let moved = changes.stocks.iter();
    let mut rows: Vec<_> = moved
        .filter_map(|(sku, change)| Some((books.stocks.get(sku)?, change)))
        .collect();
    if rows.is_empty() {
        return;
    }
    rows.sort_unstable_by_key(|(stock, _)| &stock.sku);
    sql.push(
        ", movements AS (INSERT INTO ledger (sku, version, total, held, sold, shipped, movements, at)
         SELECT sku, version, total, held, sold, shipped, movements::json, ",
    );
    sql.push_bind(books.now).push(" FROM ");
    unnest!(sql, rows, |(stock, change)| {
        sku: &stock.sku,
        version: stock.version,
        total: stock.counters.total,
        held: stock.counters.held,
        sold: stock.counters.sold,
        shipped: stock.counters.shipped,
        movements: to_json(&change.movements),
    });
    sql.push(IF_CURRENT).push(")");
}

fn insert_events(sql: &mut Sql, books: &Books, changes: &Changes) {
    if changes.event_count == 0 {
        return;
    }
    sql.push(", events AS (INSERT INTO outbox (at, event_count, events) SELECT ");
    sql.separated(", ")
        .push_bind(books.now)
        .push_bind(changes.event_count)
        .push_bind(&changes.events);
    sql.push(IF_CURRENT).push(")");
}

fn details(order: &Order) -> Option<String> {
    (order.details != OrderDetails::default()).then(|| to_json(&order.details))
}
