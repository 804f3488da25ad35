use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use sqlx::PgPool;
use stocklock::{embedded::Redis, txlock::*};
use tokio::{sync::oneshot, task::JoinHandle};

/// Longer than any step takes, even on a busy machine.
pub const LONG: Duration = Duration::from_secs(60);

/// Options under which nothing expires or times out by chance.
pub fn patient() -> LockOptions {
    LockOptions {
        prefix: format!("test{:x}:", rand::random::<u64>()),
        ttl: LONG,
        max_hold: 10 * LONG,
        timeout: LONG,
        ..LockOptions::default()
    }
}

pub fn locks_at(url: &str, options: LockOptions) -> Locks {
    Locks::redis(RedisHandle::open(url).unwrap(), options).unwrap()
}

pub async fn redis_locks() -> (Redis, Locks) {
    let redis = crate::servers::redis().await;
    let locks = locks_at(&redis.url(), patient());
    (redis, locks)
}

pub fn queue_for(keys: &[&str]) -> LockRequest {
    LockRequest::new(keys.iter().copied()).wait(LONG)
}

/// Takes and releases the lock, as another owner than the calling code.
pub async fn touch(locks: &Locks, request: LockRequest) -> Result<Lease, LockError> {
    let locks = locks.clone();
    let task = async move { locks.run(request, async |lease| Ok(lease)).await };
    tokio::spawn(task).await.unwrap()
}

pub async fn is_free(locks: &Locks, key: &str) -> bool {
    match touch(locks, LockRequest::new([key])).await {
        Ok(_) => true,
        Err(LockError::Busy(_)) => false,
        Err(error) => panic!("{error}"),
    }
}

/// A task that holds a lock until told to let go.
pub struct Holder {
    pub lease: Lease,
    pub task: JoinHandle<Result<(), LockError>>,
    stop: oneshot::Sender<()>,
}

impl Holder {
    pub async fn start(locks: &Locks, request: LockRequest) -> Self {
        let (locks, (taken, lease), (stop, stopped)) =
            (locks.clone(), oneshot::channel(), oneshot::channel());
        let work = |lease| async {
            taken.send(lease).unwrap();
            let _ = stopped.await;
            Ok(())
        };
        let task = tokio::spawn(async move { locks.run(request, work).await });
        match lease.await {
            Ok(lease) => Self { lease, task, stop },
            Err(_) => panic!("not taken: {:?}", task.await),
        }
    }

    pub async fn release(self) {
        drop(self.stop);
        self.task.await.unwrap().unwrap();
    }
}

/// Records the order in which things happen.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    pub fn push(&self, entry: impl ToString) {
        self.0.lock().unwrap().push(entry.to_string());
    }

    pub fn action(&self, entry: &'static str) -> impl Action + use<> {
        let log = self.clone();
        async move {
            log.push(entry);
            Ok(())
        }
    }

    /// Adds one action of each kind that depends on the outcome.
    pub fn watch(&self, tx: &Tx) {
        tx.after_commit(self.action("after commit"));
        tx.after_rollback(self.action("after rollback"));
        let log = self.clone();
        tx.after_completion(move |outcome| async move {
            log.push(format!("{outcome:?}"));
            Ok(())
        });
    }

    pub fn entries(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }
}

pub async fn fails<T>() -> sqlx::Result<T> {
    Err(sqlx::Error::RowNotFound)
}

/// A pool on a new database with an empty `notes` table, and the database's URL.
pub async fn notes_database() -> (PgPool, String) {
    let url = crate::servers::database().await;
    let pool = PgPool::connect(&url).await.unwrap();
    let table = "CREATE TABLE notes (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)";
    sqlx::query(table).execute(&pool).await.unwrap();
    (pool, url)
}

pub async fn transactions() -> (PgPool, Transactions) {
    let (pool, _) = notes_database().await;
    (pool.clone(), Transactions::new(pool))
}

pub async fn write(tx: &Tx, n: i32) -> sqlx::Result<()> {
    let insert = sqlx::query("INSERT INTO notes VALUES ($1)").bind(n);
    insert.execute(&mut *tx.connection().await?).await.map(drop)
}

pub async fn notes(pool: &PgPool) -> Vec<i32> {
    let select = sqlx::query_scalar("SELECT n FROM notes ORDER BY n");
    select.fetch_all(pool).await.unwrap()
}
