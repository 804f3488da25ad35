//! Finding a customer's orders, and removing the copies of the customer's value.

use sqlx::{Connection, PgConnection};
use uuid::Uuid;

use super::Pool;
use super::begin::synchronous_commit;
use super::citus;
use crate::domain::{Label, to_json};

pub async fn orders(
    db: &mut PgConnection,
    customer: &Label,
    limit: i64,
) -> sqlx::Result<Vec<Uuid>> {
    citus::wait_for_workers(db).await?;
    let query = sqlx::query_scalar(
        "SELECT id FROM receipts WHERE hashtext(customer) = hashtext($1) AND customer = $1 LIMIT $2",
    );
    query.bind(customer).bind(limit).fetch_all(db).await
}

/// Call it once no order has the customer. It reads every stored answer, as an index on them would
/// slow each write down.
pub async fn erase_copies(pool: &Pool, customer: &Label) -> sqlx::Result<()> {
    const BEGIN: &str = concat!(
        "BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE; SELECT ",
        synchronous_commit!(),
        "; SET LOCAL statement_timeout = 300000; SET LOCAL lock_timeout = 5000; SET LOCAL jit = off"
    );
    // Inside any JSON string these quotes would be escaped, so only the field itself matches.
    let field = format!(r#""customer":{}"#, to_json(customer));
    let mut connection = pool.connect().await?;
    citus::wait_for_workers(&mut connection).await?;
    let mut db = connection.begin_with(BEGIN).await?;
    for sql in [
        r#"UPDATE receipts SET answer = replace(answer, $1, '"customer":null') WHERE strpos(answer, $1) > 0"#,
        r#"UPDATE webhook_failures SET event = replace(event, $1, '"customer":null') WHERE strpos(event, $1) > 0"#,
    ] {
        sqlx::query(sql).bind(&field).execute(&mut *db).await?;
    }
    // A current counter above 0 belongs to an order that was placed meanwhile.
    let counters = sqlx::query(
        "DELETE FROM customer_units c WHERE customer = $1 AND (units = 0 OR NOT EXISTS (
             SELECT FROM stock s WHERE s.sku = c.sku
                AND (rules->'tracking'->'limit_epoch'->>'version')::bigint = c.epoch))",
    );
    counters.bind(customer).execute(&mut *db).await?;
    db.commit().await?;
    connection.close().await
}
