//! Decides whether a new connection may stay.
//!
//! A pool counts its connections, but Postgres runs out of backends. The backend of a connection
//! that timed out lives on while it waits for a lock or a standby, or if the close never reached
//! it. So each pool names its backends, and counts them on the server before it keeps another.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use sqlx::{Executor, PgConnection};

use super::citus;
use super::health::Health;

/// A read that was planned on an empty table would go on scanning it as it grows.
const SETTINGS: &str = "SET plan_cache_mode = force_custom_plan; SET jit = off";
/// Not through a pooler, where they would reach other clients. Postgres gives up on a lock just
/// before `Pool::run` would, and parallel workers would take the cores that a sale needs.
const DIRECT_SETTINGS: &str = "SET lock_timeout = 4500; SET max_parallel_workers_per_gather = 0";

/// Ends the surplus backends that have been silent longest, and returns whether that was enough.
///
/// It spares one that may be committing: if that waits for a standby, ending it would show a
/// change that a failover can lose. Behind a pooler, idle backends are the pooler's.
const MAKE_ROOM: &str = "
    WITH others AS MATERIALIZED (
        SELECT pid, state_change,
               state_change < now() - interval '1 second'
               AND (state <> 'active' OR backend_xid IS NULL OR wait_event_type = 'Lock') AS can_end
        FROM pg_stat_activity
        WHERE application_name = $1 AND backend_type = 'client backend' AND pid <> pg_backend_pid()
          AND ($3 OR state <> 'idle')
    ), surplus AS (
        SELECT greatest(count(*) + 1 - $2, 0) AS backends FROM others
    )
    SELECT count(pg_terminate_backend(pid)) = (SELECT backends FROM surplus)
    FROM (SELECT pid FROM others WHERE can_end ORDER BY state_change
          LIMIT (SELECT backends FROM surplus)) AS abandoned";

pub struct Admission {
    /// The `application_name` of these backends, and of no others.
    pub name: String,
    pub backends_max: u32,
    pub must_write: bool,
    /// Whether there is no pooler between.
    pub is_direct: bool,
    pub health: Arc<Health>,
    /// So that a run of refusals is logged once.
    pub is_refusing: AtomicBool,
}

impl Admission {
    /// After an error, a pool closes the connection and tries another until its wait runs out.
    pub async fn admit(&self, db: &mut PgConnection) -> sqlx::Result<()> {
        let result = self.check_and_set_up(db).await;
        let was_refusing = self.is_refusing.swap(result.is_err(), Ordering::Relaxed);
        if let (Err(error), false) = (&result, was_refusing) {
            tracing::warn!(pool = self.name, %error, "cannot use a new connection");
        }
        result
    }

    async fn check_and_set_up(&self, db: &mut PgConnection) -> sqlx::Result<()> {
        let has_room: bool = sqlx::query_scalar(MAKE_ROOM)
            .bind(&self.name)
            .bind(i64::from(self.backends_max))
            .bind(self.is_direct)
            .fetch_one(&mut *db)
            .await?;
        let refusal = |reason| Err(std::io::Error::other(reason).into());
        if !has_room {
            return refusal("earlier connections are still waiting in Postgres");
        }
        if self.health.is_read_only(db).await? && self.must_write {
            return refusal("Postgres is read-only");
        }
        db.execute(SETTINGS).await?;
        citus::set_up(db).await?;
        if self.is_direct {
            db.execute(DIRECT_SETTINGS).await?;
        }
        Ok(())
    }
}
