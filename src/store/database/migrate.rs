//! Brings the tables up to date, or checks that they are.

use anyhow::{Context, bail, ensure};
use sqlx::migrate::{MigrateError, Migrator};
use sqlx::{Connection, PgConnection};

use super::schema::{self, Schema};

const MIGRATION_LOCK: i64 = i64::from_be_bytes(*b"stocklkM");

fn migrator() -> Migrator {
    let mut migrator = sqlx::migrate!();
    migrator.set_locking(false);
    migrator
}

pub async fn apply(connection: &mut PgConnection) -> anyhow::Result<()> {
    // sqlx's own lock belongs to a session, which a transaction pooler does not keep.
    let begin = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL client_min_messages = warning";
    let mut transaction = connection.begin_with(begin).await?;
    let db = &mut *transaction;
    sqlx::query(
        "SELECT pg_advisory_xact_lock($1 # hashtextextended(coalesce($2, current_schema(), ''), 0))",
    )
    .bind(MIGRATION_LOCK)
    .bind(Schema::chosen().map(Schema::name))
    .execute(&mut *db)
    .await?;
    if let Some(schema) = Schema::chosen() {
        schema.create_if_missing(db).await?;
        schema.check_in_use(db).await?;
    }
    if schema::is_installed_here(db).await? != Some(true) {
        schema::check_unused_and_private(db).await?;
    }
    match migrator().run_direct(None, db, false).await {
        Err(MigrateError::VersionMissing(version)) => bail!(newer_schema(version)),
        other => other.context("cannot apply the migrations")?,
    }
    Ok(transaction.commit().await?)
}

pub async fn check(db: &mut PgConnection) -> anyhow::Result<()> {
    if let Some(schema) = Schema::chosen() {
        schema.check_in_use(db).await?;
    }
    // A role that only audits or exports may have a schema of its own first in its search path.
    let is_here = schema::is_installed_here(db).await?;
    ensure!(
        is_here.is_some_and(|is_here| is_here || Schema::chosen().is_none()),
        "this is not a stocklock database: check DATABASE_URL and STOCKLOCK_SCHEMA"
    );
    let known = migrator().iter().map(|migration| migration.version).max();
    let applied: Option<i64> = sqlx::query_scalar("SELECT max(version) FROM _sqlx_migrations")
        .fetch_one(db)
        .await?;
    match applied {
        Some(version) if applied > known => bail!(newer_schema(version)),
        _ if applied < known => bail!("the schema is out of date: run `stocklock serve` first"),
        _ => Ok(()),
    }
}

fn newer_schema(version: i64) -> String {
    format!(
        "the database has migration {version}, which is newer than this binary: upgrade stocklock"
    )
}
