//! The private child servers.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use redis::TypedCommands;
use sqlx::{Connection, PgConnection};
use stocklock::embedded::{Folder, Options, Postgres, Redis};

use crate::servers::{self, eventually};

async fn execute(url: &str, sql: &'static str) {
    let mut connection = PgConnection::connect(url).await.unwrap();
    sqlx::raw_sql(sql).execute(&mut connection).await.unwrap();
}

async fn text(url: &str, sql: &'static str) -> sqlx::Result<String> {
    sqlx::query_scalar(sql)
        .fetch_one(&mut PgConnection::connect(url).await?)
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
