//! The outbox as an application uses it, on the toolkit's own schema.

use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};
use sqlx::PgPool;
use stocklock::txlock::outbox::*;
use stocklock::txlock::*;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::groups::{payment, wallet};
use super::support::*;
use crate::servers::{self, eventually};

const CHILD_URLS: &str = "WALLET_TEST_URLS";
const COMMITTED: &str = "100 payments are committed";

async fn pay_and_wait_for_the_kill(database: &str, redis: &str) {
    let handle = RedisHandle::open(redis).unwrap();
    let (pool, outbox) = wallet::open(database, &handle).await.unwrap();
    let wallets = wallet::in_groups(locks_at(redis, patient()), Transactions::new(pool), outbox);
    for _ in 0..4 {
        let paid = wallets.submit((0..25).map(|_| payment("shop")).collect());
        assert!(paid.await.iter().all(|it| matches!(it, Ok(Some(_)))));
    }
    println!("{COMMITTED}");
    tokio::time::sleep(LONG).await;
}

/// The test binary runs this same test as the process to kill.
#[tokio::test]
async fn a_wallet_that_is_killed_between_commit_and_publish_loses_no_event() {
    if let Ok(urls) = std::env::var(CHILD_URLS) {
        let (database, redis) = urls.split_once(' ').unwrap();
        return pay_and_wait_for_the_kill(database, redis).await;
    }
    let (database, redis) = (servers::database().await, servers::redis().await);
    // Locks work, but nothing can be published while this is not a stream.
    redis.query::<()>(&["SET", "wallet:events", "x"]).unwrap();
    let mut child = tokio::process::Command::new(std::env::current_exe().unwrap());
    child.args([
        "--nocapture",
        "killed_between_commit_and_publish_loses_no_event",
    ]);
    child.env(CHILD_URLS, format!("{database} {}", redis.url()));
    let mut child = child
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    while !lines
        .next_line()
        .await
        .unwrap()
        .unwrap()
        .ends_with(COMMITTED)
    {}
    child.kill().await.unwrap();
    assert_eq!(
        redis.query::<String>(&["GETDEL", "wallet:events"]).unwrap(),
        "x"
    );

    let handle = RedisHandle::open(&redis.url()).unwrap();
    let _restarted = wallet::open(&database, &handle).await.unwrap();
    let has_all = async || redis.query::<u32>(&["XLEN", "wallet:events"]).unwrap() >= 100;
    eventually("the events are published", has_all).await;
    let entries: Vec<(String, [String; 2])> =
        redis.query(&["XRANGE", "wallet:events", "-", "+"]).unwrap();
    assert_eq!(entries.len(), 100);
    for (n, (_, [_, event])) in (1..).zip(entries) {
        let event: Value = serde_json::from_str(&event).unwrap();
        assert_eq!(event["sequence"], format!("{n:020}"));
        assert_eq!(event["data"]["balance"], 1_000_000_000 - n);
    }
}

/// Fails until the log has an entry.
struct LogSink(Log);

impl Sink for LogSink {
    type Error = &'static str;

    async fn deliver(&mut self, batch: &Batch, progress: &Progress) -> Result<(), Self::Error> {
        if self.0.entries().is_empty() {
            return Err("closed");
        }
        for event in batch.events() {
            let json: Value = serde_json::from_str(&event.to_json()).unwrap();
            self.0
                .push(json!([event.position, json["subject"], json["data"]]));
        }
        progress.move_to(batch.end());
        Ok(())
    }
}

async fn outbox_database() -> PgPool {
    let pool = PgPool::connect(&servers::database().await).await.unwrap();
    sqlx::raw_sql(SCHEMA).execute(&pool).await.unwrap();
    pool
}

#[tokio::test]
async fn a_sink_gets_only_what_committed_and_pruning_waits_for_it() {
    let (pool, log) = (outbox_database().await, Log::default());
    let options = OutboxOptions {
        retention: Duration::from_nanos(1),
        ..OutboxOptions::default()
    };
    let outbox = Outbox::start(pool.clone(), options).await.unwrap();
    outbox.add_sink("log", LogSink(log.clone())).await.unwrap();
    let transactions = Transactions::new(pool.clone());
    for (subject, commits) in [("a\"", true), ("undone", false), ("é", true)] {
        let result = transactions.run(async |tx| {
            let mut events = NewEvents::default();
            outbox.append(&tx, &events).await?;
            for (event_type, subject) in [("a\tb", "s"), ("a\"", "s"), ("t", "a\nb")] {
                events.push(event_type, subject, &json!(1)).unwrap_err();
            }
            events.push("noted", subject, &json!("a\tb\n"))?;
            outbox.append(&tx, &events).await?;
            if commits { Ok(()) } else { fails().await }
        });
        assert_eq!(result.await.is_ok(), commits);
    }
    let count = async |sql| {
        sqlx::query_scalar::<_, i64>(sql)
            .fetch_one(&pool)
            .await
            .unwrap()
    };
    let failing = "SELECT count(*) FROM sinks WHERE error = 'closed'";
    eventually("the error is stored", async || count(failing).await == 1).await;
    assert_eq!(count("SELECT count(*) FROM outbox").await, 2);

    log.push("open");
    let is_pruned = async || count("SELECT count(*) FROM outbox").await == 0;
    eventually("the events are pruned", is_pruned).await;
    let expected = ["open", r#"[1,"a\"","a\tb\n"]"#, r#"[2,"é","a\tb\n"]"#];
    assert_eq!(log.entries(), expected);
}

#[tokio::test]
async fn the_schema_for_applications_is_the_one_that_the_service_migrates_to() {
    let definitions = "
        SELECT pg_get_functiondef(oid) FROM pg_proc
        WHERE proname IN ('sequence_events', 'read_events', 'prune_events')
        UNION ALL SELECT concat_ws(' ', table_name, column_name, data_type, is_nullable, column_default)
        FROM information_schema.columns WHERE table_name IN ('outbox', 'feed', 'sinks')
        UNION ALL SELECT indexdef FROM pg_indexes WHERE tablename IN ('outbox', 'feed', 'sinks')
        ORDER BY 1";
    let list = async |pool| {
        sqlx::query_scalar::<_, String>(definitions)
            .fetch_all(pool)
            .await
            .unwrap()
    };
    let (toolkit, (service, _instance)) =
        tokio::join!(outbox_database(), crate::support::one_instance());
    assert!(list(&toolkit).await.len() > 20);
    assert_eq!(list(&toolkit).await, list(&service.db).await);
}
