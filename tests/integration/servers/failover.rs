//! Primaries with a second server that can take over.

use std::collections::HashMap;

use sqlx::{Connection, PgConnection};
use stocklock::embedded::{Options, Postgres, Redis, Sentinel};

use super::eventually;

/// A Postgres whose commits wait for its standby.
pub struct PostgresPair {
    pub primary: Postgres,
    pub standby: Postgres,
}

impl PostgresPair {
    pub async fn start() -> Self {
        let small = Options::temporary().set("shared_buffers", "32MB");
        let waiting = small.clone().set("synchronous_standby_names", "*");
        let primary = Postgres::start(waiting).await.unwrap();
        let standby = primary.start_standby(small).await.unwrap();
        let in_step = "SELECT EXISTS (SELECT FROM pg_stat_replication WHERE sync_state = 'sync')";
        eventually("the standby is synchronous", async || {
            ask(&primary, in_step).await
        })
        .await;
        Self { primary, standby }
    }

    /// Returns once the standby accepts writes.
    pub async fn promote(&self) {
        assert!(ask(&self.standby, "SELECT pg_promote()").await);
    }
}

async fn ask(server: &Postgres, question: &'static str) -> bool {
    let mut connection = PgConnection::connect(&server.url()).await.unwrap();
    sqlx::query_scalar(question)
        .fetch_one(&mut connection)
        .await
        .unwrap()
}

/// A Redis, its replica and a Sentinel, all with one password.
pub struct RedisPair {
    pub sentinel: Sentinel,
    pub replica: Redis,
    pub primary: Redis,
}

impl RedisPair {
    /// Returns once the Sentinel could promote the replica.
    pub async fn start() -> Self {
        let primary = super::redis().await;
        let replica = primary.start_replica(Options::temporary()).await.unwrap();
        eventually("the replica is online", async || {
            query::<String>(primary.url(), &["INFO", "replication"]).contains("state=online")
        })
        .await;
        let sentinel = Sentinel::start(&primary).await.unwrap();
        eventually("the Sentinel knows the replica", async || {
            let replicas: Vec<HashMap<String, String>> =
                query(sentinel.url(), &["SENTINEL", "REPLICAS", Sentinel::SERVICE]);
            replicas
                .iter()
                .any(|replica| replica["master-link-status"] == "ok")
        })
        .await;
        Self {
            sentinel,
            replica,
            primary,
        }
    }

    /// Waits until the Sentinel names the former replica as the primary.
    pub async fn failed_over(&self) {
        eventually("the replica is promoted", async || {
            let command = ["SENTINEL", "GET-MASTER-ADDR-BY-NAME", Sentinel::SERVICE];
            query::<(String, u16)>(self.sentinel.url(), &command).1 == self.replica.port()
        })
        .await;
    }
}

fn query<T: redis::FromRedisValue>(url: String, command: &[&str]) -> T {
    let mut connection = redis::Client::open(url).unwrap().get_connection().unwrap();
    redis::Cmd::new()
        .arg(command)
        .query(&mut connection)
        .unwrap()
}
