//! The servers that stocklock is compared with. Each takes the same request and gives the same
//! answer, and is as lean as its design allows: no API key, metrics, ledger or relay.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use axum::{Json, Router};
use futures_util::future::try_join_all;
use sqlx::{Connection, Executor, PgConnection, PgPool};
use stocklock::domain::{NewOrder, Order, to_json};
use stocklock::store::citus::DEFAULT_SHARDS;
use stocklock::txlock::{LockOptions, LockRequest, Locks, RedisHandle, Transactions, TxOptions};
use tokio::sync::Semaphore;
use uuid::Uuid;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Kind {
    Classic,
    Sql,
    SkipLocked,
    Redis,
    Noop,
}

/// The key is a unique column of the order, which is cheaper than a row of its own.
pub const SCHEMA: &str = "
    CREATE TABLE stock (sku text PRIMARY KEY, available bigint NOT NULL CHECK (available >= 0),
        version bigint NOT NULL DEFAULT 0) WITH (fillfactor = 70);
    CREATE TABLE orders (id uuid PRIMARY KEY, key text NOT NULL UNIQUE, sku text NOT NULL,
        quantity bigint NOT NULL, created_at timestamptz NOT NULL DEFAULT now());
    CREATE TABLE outbox (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, event text NOT NULL)";

/// Citus keeps only an order's shard key unique, so the index on its id becomes a plain one.
pub fn distribute() -> String {
    format!(
        "ALTER TABLE orders DROP CONSTRAINT orders_pkey; CREATE INDEX ON orders (id);
         SELECT create_distributed_table('orders', 'key', shard_count => {DEFAULT_SHARDS})"
    )
}

macro_rules! deduct_if {
    ($condition:literal) => {
        concat!(
            "WITH taken AS (UPDATE stock SET available = available - $2, version = version + 1
                WHERE sku = $1 AND ", $condition, " RETURNING sku),
             placed AS (INSERT INTO orders (id, key, sku, quantity) SELECT $3, $4, sku, $2 FROM taken)
             INSERT INTO outbox (event) SELECT $5 FROM taken"
        )
    };
}

/// A row for each unit, so that buyers of one SKU do not wait for each other.
pub const UNITS: &str = "CREATE TABLE units (sku text, id bigint, PRIMARY KEY (sku, id))";

const TAKE_UNITS: &str = "
    WITH taken AS (DELETE FROM units WHERE ctid = ANY(ARRAY(
            SELECT ctid FROM units WHERE sku = $1 ORDER BY id LIMIT $2 FOR UPDATE SKIP LOCKED)) RETURNING 1),
         enough AS (SELECT FROM taken HAVING count(*) = $2),
         placed AS (INSERT INTO orders (id, key, sku, quantity) SELECT $3, $4, $1, $2 FROM enough)
    INSERT INTO outbox (event) SELECT $5 FROM enough";

/// Deducts and remembers the key, but nothing is durable.
const LUA: &str = "
    if redis.call('EXISTS', KEYS[2]) == 1 then return 1 end
    if tonumber(redis.call('GET', KEYS[1])) < tonumber(ARGV[1]) then return 0 end
    redis.call('DECRBY', KEYS[1], ARGV[1])
    redis.call('SET', KEYS[2], ARGV[2])
    return 1";

struct Sale {
    sku: String,
    quantity: i64,
    id: Uuid,
    key: String,
    json: String,
}

impl Sale {
    fn query(
        &self,
        sql: &'static str,
    ) -> sqlx::query::Query<'static, sqlx::Postgres, sqlx::postgres::PgArguments> {
        sqlx::query(sql)
            .bind(&self.sku)
            .bind(self.quantity)
            .bind(self.id)
            .bind(&self.key)
            .bind(&self.json)
    }
}

enum Design {
    /// Requests queue in the process first, so that a hand-over costs no message.
    Classic {
        locks: Locks,
        transactions: Transactions,
        turns: Mutex<HashMap<String, Arc<Semaphore>>>,
    },
    /// Not sqlx's pool, which spends a round trip on each release.
    Sql {
        statement: &'static str,
        free: Semaphore,
        connections: Mutex<Vec<PgConnection>>,
    },
    Redis {
        redis: redis::aio::MultiplexedConnection,
        script: redis::Script,
    },
    Noop,
}

pub async fn serve(kind: Kind) -> anyhow::Result<()> {
    let (database_url, redis_url) = (std::env::var("DATABASE_URL")?, std::env::var("REDIS_URL")?);
    let design = match kind {
        Kind::Classic => Design::Classic {
            locks: Locks::redis(RedisHandle::open(&redis_url)?, LockOptions::default())?,
            transactions: Transactions::with_options(
                PgPool::connect(&database_url).await?,
                TxOptions {
                    keep_connections: 8,
                    ..TxOptions::default()
                },
            ),
            turns: Mutex::default(),
        },
        Kind::Sql | Kind::SkipLocked => {
            let size = std::env::var("POOL_SIZE")?.parse()?;
            let connect = async |_| {
                let mut db = PgConnection::connect(&database_url).await?;
                // Otherwise Postgres plans a statement with a variable LIMIT anew each time.
                db.execute("SET plan_cache_mode = force_generic_plan; SET jit = off; SET enable_seqscan = off").await?;
                // Citus cannot run a generic plan.
                db.execute("SELECT set_config('plan_cache_mode', 'force_custom_plan', false) FROM pg_extension WHERE extname = 'citus'").await?;
                Ok::<_, sqlx::Error>(db)
            };
            let connections = try_join_all((0..size).map(connect)).await?;
            Design::Sql {
                statement: match kind {
                    Kind::SkipLocked => TAKE_UNITS,
                    _ => deduct_if!("available >= $2"),
                },
                free: Semaphore::new(size),
                connections: Mutex::new(connections),
            }
        }
        Kind::Redis => Design::Redis {
            redis: redis::Client::open(redis_url)?
                .get_multiplexed_async_connection()
                .await?,
            script: redis::Script::new(LUA),
        },
        Kind::Noop => Design::Noop,
    };
    let fixed_stock = async || {
        Json(serde_json::json!({"sku": "hot", "total": 100, "available": 90, "held": 4, "sold": 6}))
    };
    let routes = Router::new()
        .route("/v1/orders", post(place))
        .route("/v1/stock/{sku}", get(fixed_stock));
    let listener = stocklock::service::listen(([127, 0, 0, 1], 0).into())?;
    println!("Listening on http://{}", listener.local_addr()?);
    let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
    Ok(axum::serve(listener, routes.with_state(Arc::new(design))).await?)
}

async fn place(
    design: State<Arc<Design>>,
    headers: HeaderMap,
    Json(new): Json<NewOrder>,
) -> (StatusCode, String) {
    let id = Uuid::from_u128(rand::random());
    let key = headers
        .get("idempotency-key")
        .and_then(|key| key.to_str().ok());
    let sale = Sale {
        sku: new.items[0].sku.to_string(),
        quantity: new.items[0].quantity.get(),
        id,
        key: key.unwrap_or_default().into(),
        json: to_json(
            &Order::placed(
                id,
                &new,
                stocklock::domain::Line::summed(&new.items),
                chrono::Utc::now().into(),
            )
            .view(),
        ),
    };
    match design.sell(&sale).await {
        Ok(true) => (StatusCode::CREATED, sale.json),
        Ok(false) => (StatusCode::CONFLICT, String::new()),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
    }
}

impl Design {
    async fn sell(&self, sale: &Sale) -> anyhow::Result<bool> {
        match self {
            Self::Classic {
                locks,
                transactions,
                turns,
            } => {
                let turn = turns
                    .lock()
                    .unwrap()
                    .entry(sale.sku.clone())
                    .or_insert_with(|| Arc::new(Semaphore::new(1)))
                    .clone();
                let _turn = turn.acquire().await?;
                let read_then_write = |tx: stocklock::txlock::Tx| async move {
                    let db = &mut *tx.connection().await?;
                    let read =
                        sqlx::query_as("SELECT available, version FROM stock WHERE sku = $1")
                            .bind(&sale.sku);
                    let (available, version): (i64, i64) = read.fetch_one(&mut *db).await?;
                    let write = sale.query(deduct_if!("version = $6")).bind(version);
                    Ok::<_, sqlx::Error>(
                        available >= sale.quantity && write.execute(db).await?.rows_affected() == 1,
                    )
                };
                let key = LockRequest::new([format!("inventory-deduct-{}", sale.sku)])
                    .wait(Duration::from_secs(10));
                Ok(locks
                    .run(key, |_| transactions.run(read_then_write))
                    .await?)
            }
            Self::Sql {
                statement,
                free,
                connections,
            } => {
                let _place = free.acquire().await?;
                let mut db = connections.lock().unwrap().pop().unwrap();
                let written = sale.query(statement).execute(&mut db).await;
                connections.lock().unwrap().push(db);
                Ok(written?.rows_affected() == 1)
            }
            Self::Redis { redis, script } => {
                let mut call = script.key(&sale.sku);
                call.key(&sale.key)
                    .arg(sale.quantity)
                    .arg(sale.id.as_bytes());
                Ok(call.invoke_async(&mut redis.clone()).await?)
            }
            Self::Noop => Ok(true),
        }
    }
}
