//! The private child servers.

mod dev;

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use redis::TypedCommands;
use sqlx::{Connection, PgConnection};
use stocklock::embedded::{Folder, Options, Postgres, Redis};

use crate::servers::{self, PgBouncer, PostgresPair, RedisPair, eventually};

async fn execute(url: &str, sql: &'static str) {
    let mut connection = PgConnection::connect(url).await.unwrap();
    sqlx::raw_sql(sql).execute(&mut connection).await.unwrap();
}

async fn text(url: &str, sql: &'static str) -> sqlx::Result<String> {
    // As in the service: a default PgBouncer refuses this parameter.
    let options = url.parse::<sqlx::postgres::PgConnectOptions>()?;
    let options = options.extra_float_digits(None);
    sqlx::query_scalar(sql)
        .fetch_one(&mut PgConnection::connect_with(&options).await?)
        .await
}

fn connect(url: String) -> redis::RedisResult<redis::Connection> {
    redis::Client::open(url)?.get_connection()
}

fn is_listening(port: u16) -> bool {
    std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()
}

fn is_private(path: &Path) -> bool {
    path.metadata().unwrap().permissions().mode() & 0o077 == 0
}

#[tokio::test]
async fn test_databases_are_isolated() {
    let (one, other) = (servers::database().await, servers::database().await);
    execute(&one, "CREATE TABLE notes AS SELECT 'mine' AS note").await;
    assert_eq!(text(&one, "SELECT note FROM notes").await.unwrap(), "mine");
    assert!(text(&other, "SELECT note FROM notes").await.is_err());
    assert_eq!(text(&one, "SHOW fsync").await.unwrap(), "on");
}

#[tokio::test]
async fn postgres_keeps_commits_through_a_crash() {
    let mut postgres = servers::postgres().await;
    let url = postgres.create_database("odd \"name\"").await.unwrap();
    execute(&url, "CREATE TABLE notes AS SELECT 'kept' AS note").await;
    let mut open = PgConnection::connect(&url).await.unwrap();

    postgres.kill().await.unwrap();
    assert_eq!(postgres.pid(), None);
    assert!(open.ping().await.is_err());

    postgres.restart().await.unwrap();
    assert_eq!(text(&url, "SELECT note FROM notes").await.unwrap(), "kept");
}

#[tokio::test]
async fn a_kept_folder_serves_one_owner_at_a_time() {
    let parent = Folder::temporary().unwrap();
    let options = Options::in_dir(parent.path().join("a b/postgres")).set("work_mem", "7MB");
    let first = Postgres::start(options.clone()).await.unwrap();
    let url = first.create_database("shop").await.unwrap();
    execute(&url, "CREATE TABLE notes AS SELECT 'kept' AS note").await;
    assert_eq!(text(&url, "SHOW work_mem").await.unwrap(), "7MB");

    let refusal = Postgres::start(options.clone())
        .await
        .err()
        .unwrap()
        .to_string();
    assert!(refusal.contains("already using"), "{refusal}");

    drop(first);
    let second = Postgres::start(options).await.unwrap();
    let url = second.create_database("shop").await.unwrap();
    assert_eq!(text(&url, "SELECT note FROM notes").await.unwrap(), "kept");
}

#[tokio::test]
async fn nobody_logs_in_without_the_password() {
    let postgres = servers::shared_postgres().await;
    let guess = postgres.url().replace(postgres.credentials().1, "guess");
    let refusal = text(&guess, "SELECT ''").await.unwrap_err().to_string();
    assert!(
        refusal.contains("password authentication failed"),
        "{refusal}"
    );

    let redis = servers::redis().await;
    let anonymous = connect(format!("redis://127.0.0.1:{}", redis.port()));
    assert!(
        anonymous
            .and_then(|mut connection| connection.get("key"))
            .is_err()
    );

    for folder in [postgres.folder(), redis.folder()] {
        for entry in folder.path().read_dir().unwrap() {
            let path = entry.unwrap().path();
            assert!(is_private(&path), "{path:?} is open to others");
        }
    }
}

#[tokio::test]
async fn redis_keeps_its_data_and_leaves_nothing_behind() {
    let mut redis = servers::redis().await;
    connect(redis.url()).unwrap().set("note", "kept").unwrap();
    redis.stop().await.unwrap();
    assert!(!is_listening(redis.port()));
    redis.restart().await.unwrap();
    assert_eq!(
        connect(redis.url()).unwrap().get("note").unwrap().unwrap(),
        "kept"
    );

    let (port, folder) = (redis.port(), redis.folder().path().to_owned());
    redis.signal(nix::sys::signal::SIGSTOP).unwrap();
    drop(redis);
    eventually("the port closes", async || !is_listening(port)).await;
    assert!(!folder.exists());
}

#[tokio::test]
async fn a_failed_start_quotes_the_server() {
    let options = Options::temporary().set("no-such-setting", "1");
    let error = Redis::start(options).await.err().unwrap().to_string();
    assert!(error.contains("no-such-setting"), "{error}");
}

#[tokio::test]
async fn a_promoted_standby_has_every_commit() {
    let mut pair = PostgresPair::start().await;
    execute(
        &pair.primary.url(),
        "CREATE TABLE notes AS SELECT 'kept' AS note",
    )
    .await;
    pair.primary.kill().await.unwrap();
    pair.promote().await;
    let note = text(&pair.standby.url(), "DELETE FROM notes RETURNING note").await;
    assert_eq!(note.unwrap(), "kept");
}

#[tokio::test]
async fn sentinel_promotes_the_replica() {
    let mut pair = RedisPair::start().await;
    assert!(
        connect(pair.replica.url())
            .unwrap()
            .set("note", "refused")
            .is_err()
    );
    pair.primary.kill().await.unwrap();
    pair.failed_over().await;
    connect(pair.replica.url())
        .unwrap()
        .set("note", "accepted")
        .unwrap();
}

#[tokio::test]
async fn pgbouncer_runs_prepared_statements() {
    let pooler = PgBouncer::start(servers::shared_postgres().await).await;
    let url = pooler.pooled(&servers::database().await);
    // Both clients give their statement the same name, on the same server connection.
    assert_eq!(text(&url, "SELECT 'one'").await.unwrap(), "one");
    assert_eq!(text(&url, "SELECT 'two'").await.unwrap(), "two");
}

#[cfg(feature = "zookeeper")]
#[tokio::test]
async fn zookeeper_serves_clients() {
    let address = servers::shared_zookeeper().await.address();
    let client = zookeeper_client::Client::connect(&address).await.unwrap();
    assert!(client.check_stat("/zookeeper").await.unwrap().is_some());
}

#[cfg(feature = "rabbitmq")]
#[tokio::test]
async fn rabbitmq_keeps_durable_queues_through_a_restart() {
    use lapin::options::QueueDeclareOptions;

    async fn declare(url: &str, passive: bool) -> lapin::Result<lapin::Queue> {
        let connection = lapin::Connection::connect(url, Default::default()).await?;
        let options = QueueDeclareOptions {
            passive,
            durable: true,
            ..Default::default()
        };
        let channel = connection.create_channel().await?;
        channel
            .queue_declare("kept".into(), options, Default::default())
            .await
    }

    let mut rabbit = servers::RabbitMq::start().await;
    assert!(declare(&rabbit.url(), true).await.is_err());
    declare(&rabbit.url(), false).await.unwrap();
    rabbit.server.restart().await.unwrap();
    declare(&rabbit.url(), true).await.unwrap();
}
