use std::time::Duration;

use sqlx::PgPool;
use stocklock::txlock::Tx;

/// Longer than any step takes, even on a busy machine.
pub const LONG: Duration = Duration::from_secs(60);

/// A pool on `url`, whose database gets an empty `notes` table.
pub async fn notes_at(url: &str) -> PgPool {
    let pool = PgPool::connect(url).await.unwrap();
    let table = "CREATE TABLE notes (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)";
    sqlx::query(table).execute(&pool).await.unwrap();
    pool
}

pub async fn notes_pool() -> PgPool {
    notes_at(&crate::servers::database().await).await
}

pub async fn write(tx: &Tx, n: i32) -> sqlx::Result<()> {
    let insert = sqlx::query("INSERT INTO notes VALUES ($1)").bind(n);
    insert.execute(&mut *tx.connection().await?).await.map(drop)
}

pub async fn notes(pool: &PgPool) -> Vec<i32> {
    let select = sqlx::query_scalar("SELECT n FROM notes ORDER BY n");
    select.fetch_all(pool).await.unwrap()
}
