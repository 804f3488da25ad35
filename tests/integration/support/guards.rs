//! Takes a protection out of a test's database, so that a control can show the race it stops.
//! The service itself has no such switch.

use super::{Deployment, Instance};
use crate::servers::{citus_folder, eventually};

#[derive(Clone, Copy, PartialEq)]
pub enum Guards {
    On,
    NoVersionCheck,
    NoUniqueKeys,
}

/// Gives the checked columns a type for which every comparison with `=` is true.
const NO_VERSION_CHECK: &str = "
    CREATE DOMAIN unchecked AS bigint;
    CREATE DOMAIN unchecked_small AS integer;
    CREATE FUNCTION always(unchecked, bigint) RETURNS boolean IMMUTABLE RETURN true;
    CREATE FUNCTION always(unchecked_small, integer) RETURNS boolean IMMUTABLE RETURN true;
    CREATE OPERATOR = (LEFTARG = unchecked, RIGHTARG = bigint, FUNCTION = always);
    CREATE OPERATOR = (LEFTARG = unchecked_small, RIGHTARG = integer, FUNCTION = always);
    CREATE DOMAIN unchecked_json AS jsonb;
    CREATE FUNCTION always(unchecked_json, jsonb) RETURNS boolean IMMUTABLE RETURN true;
    CREATE OPERATOR = (LEFTARG = unchecked_json, RIGHTARG = jsonb, FUNCTION = always);
    ALTER TABLE stock_counts ALTER version TYPE unchecked;
    ALTER TABLE stock DROP CONSTRAINT never_oversold, ALTER version TYPE unchecked,
        ALTER total TYPE unchecked, ALTER held TYPE unchecked, ALTER sold TYPE unchecked,
        ALTER shipped TYPE unchecked, ALTER rules TYPE unchecked_json;
    ALTER TABLE ledger DROP CONSTRAINT ledger_pkey;
    DROP VIEW orders;
    ALTER TABLE receipts ALTER version TYPE unchecked_small;
    CREATE VIEW orders AS SELECT * FROM receipts WHERE status IS NOT NULL";

/// A key that is used already no longer stops the write.
const NO_UNIQUE_KEYS: &str = "
    CREATE FUNCTION skip_if_used() RETURNS trigger LANGUAGE plpgsql AS
        'DECLARE used boolean; BEGIN EXECUTE format(
            ''SELECT true FROM %s WHERE id = $1'', TG_RELID::regclass) INTO used USING NEW.id; \
         RETURN CASE WHEN used IS NULL THEN NEW END; END';
    CREATE TRIGGER skip_if_used BEFORE INSERT ON receipts FOR EACH ROW EXECUTE FUNCTION skip_if_used()";

impl Deployment {
    /// Call it before any instance starts.
    pub async fn with(guards: Guards) -> Self {
        let deployment = Self::new().await;
        deployment.remove(guards).await;
        deployment
    }

    /// Forces a race: no request can write until every instance has read for one and waits.
    pub async fn while_stock_is_locked<T>(
        &self,
        instances: &[Instance],
        requests: impl Future<Output = T>,
    ) -> T {
        let mut blocker = self.db.begin().await.unwrap();
        sqlx::query("SELECT FROM stock FOR UPDATE")
            .execute(&mut *blocker)
            .await
            .unwrap();
        let release = async {
            for instance in instances {
                let waits = async || instance.metric("queue_depth").await > 0.0;
                eventually("a request waits on each instance", waits).await;
            }
            blocker.rollback().await.unwrap();
        };
        tokio::join!(requests, release).0
    }

    pub async fn remove(&self, guards: Guards) {
        let sql = match guards {
            Guards::On => return,
            Guards::NoVersionCheck => NO_VERSION_CHECK,
            Guards::NoUniqueKeys => NO_UNIQUE_KEYS,
        };
        stocklock::store::Database::open(&self.database_url, 2)
            .await
            .unwrap();
        // Citus takes one statement at a time, and does not pass an operator on to its workers.
        for statement in sql.split(";\n") {
            self.sql(statement).await;
            if statement.contains("CREATE OPERATOR") && citus_folder().is_some() {
                let on_workers = format!("SELECT run_command_on_workers($${statement}$$)");
                self.sql(&on_workers).await;
            }
        }
    }
}
