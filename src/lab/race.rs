//! Sets a sale up, lets two workers race for its last tickets, and counts what they left.

use std::time::Instant;

use anyhow::Context;
use redis::AsyncCommands;
use sqlx::PgPool;

use super::{
    report::Run,
    scenarios::{Scenario, source},
    stage::{Stage, TICKETS, Variant, WAIT_MAX},
    worker::{Fault, Worker, Write},
};
use crate::{
    embedded::{Options, Postgres, Redis},
    txlock::RedisHandle,
};

const SCHEMA: &str = "
    CREATE TABLE stock (sku text PRIMARY KEY, available int8 NOT NULL, version int8 NOT NULL);
    CREATE TABLE orders (id bigserial PRIMARY KEY, sku text NOT NULL, buyer text NOT NULL);
    CREATE TABLE requests (sku text, key text, PRIMARY KEY (sku, key));
    CREATE TABLE outbox (sku text NOT NULL, order_id int8 NOT NULL)";

pub struct Servers {
    pool: PgPool,
    redis: RedisHandle,
    _children: (Postgres, Redis),
}

impl Servers {
    pub async fn start() -> anyhow::Result<Self> {
        let (postgres, redis) = tokio::try_join!(
            Postgres::start(Options::temporary()),
            Redis::start(Options::temporary())
        )?;
        let pool = PgPool::connect(&postgres.create_database("lab").await?).await?;
        sqlx::raw_sql(SCHEMA).execute(&pool).await?;
        Ok(Self {
            pool,
            redis: RedisHandle::open(&redis.url())?.with_timeout(WAIT_MAX),
            _children: (postgres, redis),
        })
    }

    pub async fn play(&self, scenario: &Scenario, variant: Variant) -> anyhow::Result<Run> {
        let sku = format!("{}-{variant:?}", scenario.name).to_lowercase();
        let stage = self.open_sale(sku, variant).await?;
        let run = tokio::time::timeout(WAIT_MAX, race(scenario, &stage)).await;
        let run = run.map_err(anyhow::Error::from).and_then(|run| run);
        run.with_context(|| format!("{} did not run to its end", stage.sku))
    }

    async fn open_sale(&self, sku: String, variant: Variant) -> anyhow::Result<Stage> {
        let insert = sqlx::query("INSERT INTO stock VALUES ($1, $2, 0)");
        insert.bind(&sku).bind(TICKETS).execute(&self.pool).await?;
        Ok(Stage::new(
            variant,
            sku,
            self.pool.clone(),
            self.redis.clone(),
        )?)
    }
}

async fn race(scenario: &Scenario, stage: &Stage) -> anyhow::Result<Run> {
    let [a, b] = ['A', 'B'].map(|name| Worker { stage, name });
    let mut connection = stage.pool.acquire().await?;
    for buyer in scenario.tickets_left..TICKETS {
        let row = a.read(&mut connection).await?;
        let buyer = format!("early-{buyer}");
        a.write(&mut connection, row, &buyer, Write::Blind).await?;
    }
    drop(connection);

    let start = Instant::now();
    let first = async {
        let result = (scenario.a)(a).await;
        stage.a_is_done.cancel();
        stage.b_may_start.cancel();
        result
    };
    let second = async {
        stage.b_may_start.cancelled().await;
        let result = (scenario.b)(b).await;
        stage.b_has_looked.cancel();
        result
    };
    let results: [_; 2] = tokio::join!(first, second).into();
    let mut turned_away = 0;
    for result in results {
        match result {
            Ok(()) | Err(Fault::Declined) => {}
            Err(Fault::GaveUp | Fault::Conflict) => turned_away += 1,
            Err(fault) => return Err(fault.into()),
        }
    }
    judge(scenario, stage, turned_away, start).await
}

/// The verdict does not depend on the variant: it looks only at what is in Postgres and Redis.
async fn judge(
    scenario: &Scenario,
    stage: &Stage,
    turned_away: i64,
    start: Instant,
) -> anyhow::Result<Run> {
    let elapsed_ms = start.elapsed().as_millis() as u64;
    let (left, sold, buyers, commits, raced): (i64, i64, i64, i64, Vec<i64>) = sqlx::query_as(
        "SELECT available, count(*), count(DISTINCT buyer),
                count(DISTINCT orders.xmin::text) FILTER (WHERE buyer NOT LIKE 'early-%'),
                coalesce(array_agg(id) FILTER (WHERE buyer NOT LIKE 'early-%'), '{}')
         FROM stock JOIN orders USING (sku) WHERE sku = $1 GROUP BY available",
    )
    .bind(&stage.sku)
    .fetch_one(&stage.pool)
    .await?;
    let messages: Vec<i64> = stage.redis.clone().lrange(stage.mailbox(), 0, -1).await?;
    let missing =
        |these: &[i64], from: &[i64]| these.iter().filter(|id| !from.contains(id)).count() as i64;
    let announced = if scenario.sends_messages {
        &raced[..]
    } else {
        &[]
    };
    let problems = [
        (sold + left - TICKETS, "sale missing from the stock count"),
        (sold - buyers, "buyer charged twice"),
        (turned_away.min(left), "buyer turned away with stock left"),
        (missing(&messages, &raced), "message about no order"),
        (missing(announced, &messages), "order with no message"),
    ];
    let found = problems.iter().filter(|(count, _)| *count != 0);
    Ok(Run {
        sold,
        left,
        problems: found.map(|(n, what)| format!("{n} {what}")).collect(),
        commits,
        elapsed_ms,
        code: source::branch(stage).context("cannot find the scenario's source")?,
        timeline: stage.take_timeline(start),
    })
}
