//! Writing a decision: one statement, with a clause for each kind of row that it has.

use sqlx::postgres::PgBindIterExt;
use sqlx::{PgConnection, Postgres, QueryBuilder};

use super::citus;
use super::codec::{JsonText, StatusEnum};
use crate::domain::{
    BrokenInvariant, Changes, Order, OrderDetails, Recorded, Stock, WorkingSet, to_json,
};
use crate::txlock::outbox::NewEvents;

type Sql = QueryBuilder<Postgres>;

/// Appends a table `u` of `$rows`, sent as one array for each column. In a select list, `unnest`
/// hands over its values one by one; in `FROM` it would first store each array as a table.
macro_rules! unnest {
    ($sql:ident, $rows:expr, |$row:pat_param| { $($column:ident: $value:expr,)+ }) => {
        $sql.push("(SELECT ");
        let mut arrays = $sql.separated(", ");
        $(
            arrays.push("unnest(");
            #[allow(unused_variables)]
            arrays.push_bind_unseparated($rows.iter().map(|$row| $value).bind_iter());
            arrays.push_unseparated(")");
        )+
        $sql.push(concat!(") AS u(", stringify!($($column),+), ")"));
    };
}

/// The inserts wait for the version checks. That also draws the outbox id after the row locks.
const IF_CURRENT: &str = " WHERE (SELECT current FROM checked)";

/// Citus commits an UPDATE of a single shard on its own, before the coordinator's event. After an
/// `INSERT ... SELECT`, even of no rows, it commits them together.
const IN_TWO_PHASES: &str =
    ", two_phases AS (INSERT INTO ledger (sku) SELECT unnest('{}'::text[]))";

/// A decision's changes, ready to be sent.
pub struct Write {
    sql: Sql,
    /// Whether it checks an order that it does not lock.
    matches_orders: bool,
}

impl Write {
    /// It checks every order in `set`, and `stocks_read`, which must have each SKU that changed.
    pub fn new<'a>(
        set: &'a WorkingSet,
        changes: &'a Changes,
        stocks_read: impl Iterator<Item = &'a Stock>,
    ) -> Result<Self, BrokenInvariant> {
        Ok(Self {
            sql: statement(set, changes, stocks_read)?,
            matches_orders: set.orders.keys().any(|id| !changes.orders.contains_key(id)),
        })
    }

    /// Returns false if a row is no longer as it was read. The transaction must then roll back.
    pub async fn run(mut self, db: &mut PgConnection) -> sqlx::Result<bool> {
        if self.matches_orders {
            citus::wait_for_workers(db).await?;
        }
        self.sql.build_query_scalar().fetch_one(db).await
    }
}

fn statement<'a>(
    set: &'a WorkingSet,
    changes: &'a Changes,
    stocks_read: impl Iterator<Item = &'a Stock>,
) -> Result<Sql, BrokenInvariant> {
    let (mut new_stocks, mut old_stocks, mut only_read) = (Vec::new(), Vec::new(), Vec::new());
    for stock in stocks_read {
        if set.unnamed.contains(&stock.sku) && !changes.stocks.contains_key(&stock.sku) {
            only_read.push(stock);
            continue;
        }
        match changes
            .stocks
            .get(&stock.sku)
            .map_or(Some(stock), |change| change.before.as_ref())
        {
            Some(before) => old_stocks.push((before, stock)),
            None => new_stocks.push(stock),
        }
    }
    let checked = old_stocks.iter().map(|(_, stock)| stock).chain(&new_stocks);
    if checked
        .filter(|stock| changes.stocks.contains_key(&stock.sku))
        .count()
        != changes.stocks.len()
    {
        return Err(missing("a changed stock row"));
    }
    old_stocks.sort_unstable_by_key(|(_, stock)| &stock.sku);
    new_stocks.sort_unstable_by_key(|stock| &stock.sku);
    let (mut changed_orders, mut unchanged_orders) = (Vec::new(), Vec::new());
    for order in set.orders.values() {
        match changes.orders.get(&order.id) {
            Some(0) => {}
            Some(version) => changed_orders.push((*version, order)),
            None => unchanged_orders.push(order),
        }
    }

    let mut sql = Sql::new("WITH ");
    let checks = [
        update_stocks(&mut sql, &old_stocks),
        match_stocks(&mut sql, &only_read),
        update_orders(&mut sql, &changed_orders),
        match_orders(&mut sql, &unchanged_orders),
        upsert_counts(&mut sql, changes),
    ];
    sql.push("checked AS MATERIALIZED (SELECT true");
    for (clause, rows) in checks.into_iter().filter(|(_, rows)| *rows > 0) {
        sql.push(format_args!(" AND (SELECT count(*) FROM {clause}) = "))
            .push_bind(rows as i64);
    }
    sql.push(" AS current)");
    insert_stocks(&mut sql, &new_stocks);
    insert_receipts(&mut sql, set, changes)?;
    upsert_customer_units(&mut sql, set, changes)?;
    insert_ledger(&mut sql, set, changes)?;
    if !changed_orders.is_empty() {
        sql.push(IN_TWO_PHASES);
    }
    insert_level_checks(&mut sql, changes);
    insert_events(&mut sql, set, changes);
    sql.push(" SELECT current FROM checked");
    Ok(sql)
}

fn missing(what: &str) -> BrokenInvariant {
    BrokenInvariant(format!("{what} is not among the rows to write"))
}

/// A row that was only read is updated to itself, which checks and locks it.
/// Every other column is compared too, so that an edit by hand is noticed.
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
            rules: (before.rules_json != after.rules_json).then_some(&*after.rules_json),
            old_version: before.version,
            old_total: before.counters.total,
            old_held: before.counters.held,
            old_sold: before.counters.sold,
            old_shipped: before.counters.shipped,
            old_rules: &*before.rules_json,
        });
        sql.push(
            " WHERE s.sku = u.sku AND (s.version, s.total, s.held, s.sold, s.shipped, s.rules)
                IS NOT DISTINCT FROM (u.old_version, u.old_total, u.old_held, u.old_sold, u.old_shipped, u.old_rules::jsonb)
              AND s.sku = ANY(",
        );
        sql.push_bind(rows.iter().map(|(_, stock)| &stock.sku).bind_iter());
        sql.push(") RETURNING 1), ");
    }
    ("stocks", rows.len())
}

/// The same comparison, without the cost of a lock and a new row version.
fn match_stocks(sql: &mut Sql, rows: &[&Stock]) -> (&'static str, usize) {
    if !rows.is_empty() {
        sql.push("matched AS (SELECT 1 FROM stock s, ");
        unnest!(sql, rows, |stock| {
            sku: &stock.sku,
            version: stock.version,
            total: stock.counters.total,
            held: stock.counters.held,
            sold: stock.counters.sold,
            rules: &*stock.rules_json,
        });
        sql.push(
            " WHERE s.sku = u.sku AND (s.version, s.total, s.held, s.sold, s.rules)
                IS NOT DISTINCT FROM (u.version, u.total, u.held, u.sold, u.rules::jsonb)
              AND s.sku = ANY(",
        );
        sql.push_bind(rows.iter().map(|stock| &stock.sku).bind_iter());
        sql.push(")), ");
    }
    ("matched", rows.len())
}

fn update_orders(sql: &mut Sql, rows: &[(i32, &Order)]) -> (&'static str, usize) {
    if !rows.is_empty() {
        sql.push(
            "changed AS (UPDATE receipts r SET status = u.status, customer = u.customer, reference = u.reference,
             lines = u.lines, details = u.details, expires_at = u.expires_at, version = u.version, events = u.events FROM ",
        );
        unnest!(sql, rows, |(old_version, order)| {
            id: order.id,
            status: StatusEnum(order.status),
            customer: order.customer.as_ref(),
            reference: order.reference.as_ref(),
            lines: JsonText(to_json(&order.lines)),
            details: details(order).map(JsonText),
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
        sql.push("unchanged AS (SELECT 1 FROM receipts r, ");
        unnest!(sql, rows, |order| {
            id: order.id,
            version: order.version,
        });
        sql.push(" WHERE r.id = u.id AND r.version = u.version AND r.id = ANY(");
        sql.push_bind(rows.iter().map(|order| order.id).bind_iter());
        sql.push(")), ");
    }
    ("unchanged", rows.len())
}

/// Each row's own version is checked, as its stock row may be neither locked nor written.
fn upsert_counts(sql: &mut Sql, changes: &Changes) -> (&'static str, usize) {
    let mut rows: Vec<_> = changes.counts.iter().collect();
    rows.sort_unstable_by_key(|(sku, _)| *sku);
    if !rows.is_empty() {
        sql.push(
            "counts AS (INSERT INTO stock_counts AS c (sku, counted_at, version) SELECT * FROM ",
        );
        unnest!(sql, rows, |(sku, count)| {
            sku: *sku,
            counted_at: count.at,
            version: count.version,
        });
        sql.push(
            " ON CONFLICT (sku) DO UPDATE SET counted_at = excluded.counted_at, version = excluded.version
              WHERE c.version = excluded.version - 1 RETURNING 1), ",
        );
    }
    ("counts", rows.len())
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
        rules: &*stock.rules_json,
    });
    sql.push(IF_CURRENT).push(")");
}

/// A key that is already used fails the statement on the primary key.
fn insert_receipts(
    sql: &mut Sql,
    set: &WorkingSet,
    changes: &Changes,
) -> Result<(), BrokenInvariant> {
    let (mut orders, mut answers) = (Vec::new(), Vec::new());
    for id in &changes.receipts {
        let receipt = set
            .receipts
            .get(id)
            .ok_or_else(|| missing("a new receipt"))?;
        match &receipt.recorded {
            Recorded::Order(_) => {
                let order = set.orders.get(id).ok_or_else(|| missing("a new order"))?;
                orders.push((receipt.fingerprint, order));
            }
            Recorded::Shortage(shortage) => answers.push((*id, receipt, Some(shortage), None)),
            Recorded::Answer(answer) => answers.push((*id, receipt, None, Some(answer))),
        }
    }
    if !orders.is_empty() {
        sql.push(
            ", new_orders AS (INSERT INTO receipts (id, fingerprint, status, customer, reference,
                lines, details, expires_at, version, events, created_at)
             SELECT id, fingerprint, status::order_status, customer, reference,
                lines::json, details::json, expires_at, version, events, ",
        );
        sql.push_bind(set.now).push(" FROM ");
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
            ", new_answers AS (INSERT INTO receipts (id, fingerprint, prunable, shortage,
                answer_status, answer, answer_etag, created_at)
             SELECT id, fingerprint, prunable, shortage::json, status, body, etag, ",
        );
        sql.push_bind(set.now).push(" FROM ");
        unnest!(sql, answers, |(id, receipt, shortage, answer)| {
            id: *id,
            fingerprint: receipt.fingerprint,
            prunable: receipt.expires,
            shortage: shortage.map(to_json),
            status: answer.map(|answer| answer.status.cast_signed()),
            body: answer.map(|answer| answer.body.as_str()),
            etag: answer.and_then(|answer| answer.etag.as_deref()),
        });
        sql.push(IF_CURRENT).push(")");
    }
    Ok(())
}

fn upsert_customer_units(
    sql: &mut Sql,
    set: &WorkingSet,
    changes: &Changes,
) -> Result<(), BrokenInvariant> {
    let mut rows = Vec::new();
    for pair @ (customer, sku) in &changes.customer_units {
        let found = set.stocks.get(sku).zip(set.customer_units.get(pair));
        let (stock, units) = found.ok_or_else(|| missing("a changed customer counter"))?;
        rows.extend(
            stock
                .limit_epoch()
                .map(|epoch| (customer, sku, *units, epoch.version)),
        );
    }
    if rows.is_empty() {
        return Ok(());
    }
    sql.push(
        ", customers AS (INSERT INTO customer_units (customer, sku, units, epoch) SELECT * FROM ",
    );
    unnest!(sql, rows, |(customer, sku, units, epoch)| {
        customer: *customer,
        sku: *sku,
        units: *units,
        epoch: *epoch,
    });
    sql.push(IF_CURRENT);
    sql.push(" ON CONFLICT (customer, sku) DO UPDATE SET units = excluded.units, epoch = excluded.epoch)");
    Ok(())
}

fn insert_level_checks(sql: &mut Sql, changes: &Changes) {
    if changes.level_checks.is_empty() {
        return;
    }
    sql.push(", levels AS (INSERT INTO level_checks (skus) SELECT array_agg(sku) FROM unnest(");
    sql.push_bind(changes.level_checks.iter().bind_iter());
    sql.push(") WITH ORDINALITY AS u(sku, place)")
        .push(IF_CURRENT);
    // Short rows bound the work of one step of the check.
    sql.push(" GROUP BY place / 20)");
}

fn insert_ledger(
    sql: &mut Sql,
    set: &WorkingSet,
    changes: &Changes,
) -> Result<(), BrokenInvariant> {
    let moved = changes
        .stocks
        .iter()
        .filter(|(_, change)| !change.movements.is_empty());
    let rows = moved.map(|(sku, change)| Some((set.stocks.get(sku)?, change)));
    let mut rows: Vec<_> = rows
        .collect::<Option<_>>()
        .ok_or_else(|| missing("a SKU that moved"))?;
    if rows.is_empty() {
        return Ok(());
    }
    rows.sort_unstable_by_key(|(stock, _)| &stock.sku);
    sql.push(
        ", movements AS (INSERT INTO ledger (sku, version, total, held, sold, shipped, movements, at)
         SELECT sku, version, total, held, sold, shipped, movements::json, ",
    );
    sql.push_bind(set.now).push(" FROM ");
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
    Ok(())
}

fn insert_events(sql: &mut Sql, set: &WorkingSet, changes: &Changes) {
    if changes.event_count == 0 {
        return;
    }
    let events = NewEvents::from_lines(&changes.events, changes.event_count);
    events.push_insert(sql.push(", events AS ("), set.now.get());
    sql.push(IF_CURRENT).push(")");
}

fn details(order: &Order) -> Option<String> {
    (order.details != OrderDetails::default()).then(|| to_json(&order.details))
}
