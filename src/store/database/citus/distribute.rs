//! Moves orders and the ledger to the workers.

use anyhow::{Context, ensure};
use sqlx::{Connection, FromRow, PgConnection};

use crate::store::database::{connect_first, migrate};

/// A group pays a round trip for each shard that it writes to.
pub const DEFAULT_SHARDS: u16 = 8;

/// Each table that grows without bound, and the column that chooses a row's shard.
/// All that a stock row's version guards stays beside that row, on the coordinator.
const TABLES: [(&str, &str); 2] = [("receipts", "id"), ("ledger", "sku")];

const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = 0; \
    SET LOCAL client_min_messages = warning; SET LOCAL citus.shard_replication_factor = 1; \
    SET LOCAL citus.multi_shard_modify_mode = sequential";

#[derive(FromRow)]
pub struct Table {
    pub name: String,
    /// False if it was distributed before.
    pub is_new: bool,
    pub shards: i64,
    pub workers: i64,
}

/// Brings the schema up to date, and distributes the tables that are not yet, all or none.
pub async fn distribute(url: &str, shards: u16) -> anyhow::Result<Vec<Table>> {
    let (mut db, ..) = connect_first(url).await?;
    check_cluster(&mut db)
        .await
        .context("nothing was changed")?;
    migrate::apply(&mut db).await?;

    let mut transaction = db.begin_with(BEGIN).await?;
    // In the order of a write. It also keeps a second run waiting.
    let lock = sqlx::query("LOCK TABLE stock IN EXCLUSIVE MODE");
    lock.execute(&mut *transaction).await?;
    let mut tables = Vec::new();
    for (name, column) in TABLES {
        let table = distribute_table(&mut transaction, name, column, shards).await;
        tables.push(table.with_context(|| format!("cannot distribute {name}"))?);
    }
    transaction.commit().await?;
    db.close().await?;
    Ok(tables)
}

async fn check_cluster(db: &mut PgConnection) -> anyhow::Result<()> {
    let (is_available, is_created): (bool, bool) = sqlx::query_as(
        "SELECT EXISTS (SELECT FROM pg_available_extensions WHERE name = 'citus'),
                EXISTS (SELECT FROM pg_extension WHERE extname = 'citus')",
    )
    .fetch_one(&mut *db)
    .await?;
    ensure!(
        is_available,
        "this Postgres does not have the Citus extension. DATABASE_URL must lead to the \
         coordinator of a Citus cluster"
    );
    ensure!(
        is_created,
        "this database does not have the Citus extension. Run `CREATE EXTENSION citus` in it, on \
         the coordinator and on each worker"
    );
    let (is_coordinator, has_workers, recovers, role): (bool, bool, bool, String) = sqlx::query_as(
        "SELECT (SELECT groupid = 0 FROM pg_dist_local_group),
                EXISTS (SELECT FROM pg_dist_node
                        WHERE groupid <> 0 AND isactive AND shouldhaveshards AND noderole = 'primary'),
                has_function_privilege('recover_prepared_transactions()', 'EXECUTE') OR (
                    SELECT setting::int BETWEEN 1 AND 2000 FROM pg_settings WHERE name = 'citus.recover_2pc_interval'),
                quote_ident(current_user)",
    )
    .fetch_one(db)
    .await?;
    ensure!(
        is_coordinator,
        "DATABASE_URL leads to a Citus worker, and must lead to the coordinator"
    );
    ensure!(
        has_workers,
        "this Citus cluster has no workers. Add each with `SELECT citus_add_node('HOST', 5432)`"
    );
    ensure!(
        recovers,
        "sales would resume up to a minute late after a node fails. As a superuser, run `GRANT \
         EXECUTE ON FUNCTION recover_prepared_transactions TO {role}`, or set \
         citus.recover_2pc_interval to 1s"
    );
    Ok(())
}

async fn distribute_table(
    db: &mut PgConnection,
    name: &str,
    column: &str,
    shards: u16,
) -> sqlx::Result<Table> {
    // Citus would otherwise tie it to another application's table, or fail on that one's collation.
    let created = sqlx::query(
        "SELECT create_distributed_table($1::regclass, $2, colocate_with => 'none', shard_count => $3)
         WHERE NOT EXISTS (SELECT FROM pg_dist_partition WHERE logicalrelid = $1::regclass AND partmethod = 'h')",
    );
    let created = created.bind(name).bind(column).bind(i32::from(shards));
    let is_new = created.fetch_optional(&mut *db).await?.is_some();
    if is_new {
        // The rows were copied. Citus would keep the originals, unread.
        let free = sqlx::query("SELECT truncate_local_data_after_distributing_table($1::regclass)");
        free.bind(name).execute(&mut *db).await?;
    }
    sqlx::query_as(
        "SELECT $1 AS name, $2 AS is_new, count(*) AS shards, count(DISTINCT groupid) AS workers
         FROM pg_dist_shard JOIN pg_dist_placement USING (shardid) WHERE logicalrelid = $1::regclass",
    )
    .bind(name)
    .bind(is_new)
    .fetch_one(db)
    .await
}
