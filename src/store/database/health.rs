//! Whether Postgres would take a sale, as far as this instance's connections can tell.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use sqlx::{Executor, PgConnection};

use super::citus;

/// How long a connection that may be read-only is used.
const READ_ONLY_LIFETIME: Duration = Duration::from_secs(1);
const DISK_PROBE_INTERVAL: Duration = Duration::from_secs(2);
/// Longer than the interval, so that the verdict lasts until the next probe.
const DISK_FULL_FOR: Duration = Duration::from_secs(3);

const DISK_FULL: &str = "53100";
const READ_ONLY: &str = "25006";

/// Writes one new page beside the tables that a sale grows, and rolls that back. A write to an
/// existing table could find free space in it, and a TRUNCATE would lock that table on standbys.
const PROBE_DISK: &str = "
    DO $$
    DECLARE
        place text;
    BEGIN
        SET LOCAL synchronous_commit = off;
        FOR place IN
            SELECT DISTINCT coalesce(spcname, '')
            FROM pg_class LEFT JOIN pg_tablespace ON pg_tablespace.oid = reltablespace
            WHERE pg_class.oid = ANY ('{receipts, ledger, outbox}'::regclass[])
        LOOP
            BEGIN
                PERFORM set_config('default_tablespace', place, true);
                EXECUTE format('CREATE TABLE disk_probe_%s AS SELECT 1', pg_backend_pid());
                RAISE SQLSTATE 'UNDO0';
            EXCEPTION WHEN SQLSTATE 'UNDO0' OR insufficient_privilege THEN
            END;
        END LOOP;
    END $$";

const STANDBY_IS_AWAY: &str = "
    SELECT EXISTS (
        SELECT FROM pg_stat_activity
        WHERE datname = current_database() AND wait_event = 'SyncRep'
          AND query_start < now() - interval '5 seconds')";

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WriteFault {
    #[error("Postgres is read-only")]
    ReadOnly,
    #[error("the disk of Postgres is full")]
    DiskFull,
    #[error("commits are waiting for a synchronous standby")]
    StandbyAway,
    #[error("a Citus worker does not answer, or lacks a commit")]
    WorkerAway,
}

/// Shared by all pools of a database.
#[derive(Default)]
pub struct Health(Mutex<LastSeen>);

#[derive(Default)]
struct LastSeen {
    read_only: Option<Instant>,
    disk_full: Option<Instant>,
    disk_probe: Option<Instant>,
}

fn is_within(limit: Duration, moment: Option<Instant>) -> bool {
    moment.is_some_and(|moment| moment.elapsed() < limit)
}

impl Health {
    fn last_seen(&self) -> MutexGuard<'_, LastSeen> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn note_failure(&self, error: &sqlx::Error) {
        let code = error.as_database_error().and_then(|error| error.code());
        match code.as_deref() {
            Some(DISK_FULL) => self.last_seen().disk_full = Some(Instant::now()),
            Some(READ_ONLY) => self.last_seen().read_only = Some(Instant::now()),
            _ => {}
        }
    }

    pub async fn is_read_only(&self, db: &mut PgConnection) -> sqlx::Result<bool> {
        let query = sqlx::query_scalar("SELECT current_setting('transaction_read_only')::bool");
        let is_read_only = query.fetch_one(db).await?;
        if is_read_only {
            self.last_seen().read_only = Some(Instant::now());
        }
        Ok(is_read_only)
    }

    /// Whether to replace a connection of this age. One that reached a standby, or began under
    /// `default_transaction_read_only`, stays so after the address or the setting is corrected.
    pub fn may_be_read_only(&self, age: Duration) -> bool {
        age > READ_ONLY_LIFETIME && is_within(age + READ_ONLY_LIFETIME, self.last_seen().read_only)
    }

    pub async fn write_fault(&self, db: &mut PgConnection) -> sqlx::Result<Option<WriteFault>> {
        if self.is_read_only(db).await? {
            return Ok(Some(WriteFault::ReadOnly));
        }
        if sqlx::query_scalar(STANDBY_IS_AWAY)
            .fetch_one(&mut *db)
            .await?
        {
            return Ok(Some(WriteFault::StandbyAway));
        }
        match citus::wait_for_workers(db).await {
            Err(sqlx::Error::Database(_)) => return Ok(Some(WriteFault::WorkerAway)),
            other => other?,
        }
        if !is_within(DISK_PROBE_INTERVAL, self.last_seen().disk_probe) {
            self.last_seen().disk_probe = Some(Instant::now());
            if let Err(error) = db.execute(PROBE_DISK).await {
                tracing::warn!(%error, "Postgres refused a trial write");
                self.note_failure(&error);
            }
        }
        let is_full = is_within(DISK_FULL_FOR, self.last_seen().disk_full);
        Ok(is_full.then_some(WriteFault::DiskFull))
    }
}
