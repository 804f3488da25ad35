//! Private servers, a fresh database for each case, and the one load generator.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, PgPool};
use stocklock::embedded::{Options, Postgres, Redis};
use stocklock::loadtest::driver::{Call, Connection, Limit, Plan, Stats, Target, drive};
use stocklock::txlock::RedisHandle;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::report::Sample;
use crate::{baselines, cpu, delay};

pub const API_KEY: &str = "benchmark-key-0123456789";
pub const PLENTY: i64 = 1_000_000_000;
pub const MANY_SKUS: u64 = 10_000;
pub const CONNECTIONS: usize = 256;

/// Where a case's Postgres is.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Near,
    /// Behind a delay proxy, as is Redis.
    Distant,
    Citus,
}

pub struct Rig {
    postgres: Postgres,
    /// A coordinator with its workers.
    pub citus: Option<Postgres>,
    pub redis: Redis,
    admin: PgPool,
    pub duration: Duration,
    pub best_pool_sizes: RefCell<HashMap<String, usize>>,
    /// Another build of stocklock, for the cases that end in `before`.
    pub before: Option<PathBuf>,
    cases: Cell<u32>,
    /// The ports of the proxies to Postgres and Redis.
    distant_ports: [u16; 2],
    /// The processes of Postgres and Redis.
    pids: [Option<u32>; 2],
}

impl Rig {
    pub async fn start(duration: Duration, before: Option<PathBuf>) -> anyhow::Result<Self> {
        let postgres = Postgres::start(Options::temporary()).await?;
        // Redis holds nothing that Postgres cannot give back, and its baseline is the undurable one.
        let redis = Redis::start(Options::temporary().set("appendonly", "no")).await?;
        let admin = PgPool::connect(&postgres.url()).await?;
        let backend: i32 = sqlx::query_scalar("SELECT pg_backend_pid()")
            .fetch_one(&admin)
            .await?;
        let info: redis::InfoDict = redis::cmd("INFO")
            .query_async(&mut RedisHandle::open(&redis.url())?)
            .await?;
        Ok(Self {
            pids: [cpu::parent(backend.cast_unsigned()), info.get("process_id")],
            distant_ports: [delay::start(postgres.port())?, delay::start(redis.port())?],
            before,
            postgres,
            citus: None,
            redis,
            admin,
            duration,
            best_pool_sizes: RefCell::default(),
            cases: Cell::new(0),
        })
    }

    /// Clears away the case before, so that it leaves no work for this one to pay for.
    pub async fn stage(&self, place: Place) -> anyhow::Result<Stage> {
        let case = self.cases.replace(self.cases.get() + 1);
        for postgres in self.citus.iter().chain([&self.postgres]) {
            postgres.drop_database(&format!("case{case}")).await?;
        }
        sqlx::raw_sql("CHECKPOINT").execute(&self.admin).await?;
        let (postgres, pids) = match place {
            // The processes of the coordinator alone would understate the cost.
            Place::Citus => (
                self.citus.as_ref().context("give --citus")?,
                [None, self.pids[1]],
            ),
            _ => (&self.postgres, self.pids),
        };
        let mut redis = RedisHandle::open(&self.redis.url())?.with_timeout(Duration::from_secs(60));
        redis::cmd("FLUSHALL").exec_async(&mut redis).await?;
        let database_url = postgres
            .create_database(&format!("case{}", case + 1))
            .await?;
        let address = |url: &str, port| {
            let mut url: reqwest::Url = url.parse()?;
            ensure!(place != Place::Distant || url.set_port(Some(port)).is_ok());
            Ok(url.to_string())
        };
        Ok(Stage {
            pids,
            place,
            program: env!("CARGO_BIN_EXE_stocklock").into(),
            db: PgPool::connect_lazy(&database_url)?,
            redis,
            urls: [
                (
                    "DATABASE_URL",
                    address(&database_url, self.distant_ports[0])?,
                ),
                (
                    "REDIS_URL",
                    address(&self.redis.url(), self.distant_ports[1])?,
                ),
            ],
            duration: self.duration,
            servers: Vec::new(),
            targets: Vec::new(),
            url: String::new(),
        })
    }
}

/// One case's database and servers.
pub struct Stage {
    place: Place,
    pub db: PgPool,
    pub redis: RedisHandle,
    urls: [(&'static str, String); 2],
    pub duration: Duration,
    pub program: PathBuf,
    pids: [Option<u32>; 2],
    servers: Vec<Child>,
    pub targets: Vec<Target>,
    /// Of the latest server.
    pub url: String,
}

impl Stage {
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .envs(self.urls.clone())
            .current_dir(env!("CARGO_TARGET_TMPDIR"));
        command.stdout(Stdio::piped()).kill_on_drop(true);
        command
    }

    async fn start(&mut self, command: &mut Command) -> anyhow::Result<()> {
        let mut server = command.spawn()?;
        let mut lines = BufReader::new(server.stdout.take().context("no output")?).lines();
        let line = lines
            .next_line()
            .await?
            .context("the server did not start")?;
        self.url = line.trim_start_matches("Listening on ").into();
        self.targets.push(Target::new(&self.url, Some(API_KEY))?);
        self.servers.push(server);
        Ok(())
    }

    /// `stocklock serve` with default settings but for `flags`, and the SKU `hot`.
    pub async fn stocklock(mut self, instances: usize, flags: &[&str]) -> anyhow::Result<Self> {
        if self.place == Place::Citus {
            let output = self
                .command(&self.program)
                .arg("distribute")
                .output()
                .await?;
            ensure!(output.status.success(), "{output:?}");
        }
        for _ in 0..instances {
            let mut command = self.command(&self.program);
            command.args([
                "serve",
                "--listen",
                "127.0.0.1:0",
                "--log",
                "warn",
                "--admin-keys",
                API_KEY,
            ]);
            self.start(command.args(flags)).await?;
        }
        self.create(json!({"sku": "hot", "total": PLENTY})).await?;
        Ok(self)
    }

    pub async fn baseline(mut self, kind: &str, pool_size: usize) -> anyhow::Result<Self> {
        self.sql(baselines::SCHEMA).await?;
        if self.place == Place::Citus {
            self.sql(&baselines::distribute()).await?;
        }
        let skus = format!(
            "SELECT 'hot' UNION ALL SELECT 'sku-' || n FROM generate_series(1, {MANY_SKUS}) AS n"
        );
        self.sql(&format!(
            "INSERT INTO stock SELECT *, {PLENTY} FROM ({skus}) AS s; ANALYZE stock"
        ))
        .await?;
        if kind == "skip-locked" {
            let (table, count) = (baselines::UNITS, 30_000 * (self.duration.as_secs() + 1));
            self.sql(&format!(
                "{table}; INSERT INTO units SELECT 'hot', generate_series(1, {count})"
            ))
            .await?;
            self.sql("VACUUM ANALYZE units").await?;
        }
        redis::cmd("SET")
            .arg("hot")
            .arg(PLENTY)
            .exec_async(&mut self.redis)
            .await?;
        let mut command = self.command(std::env::current_exe()?);
        self.start(
            command
                .args(["--baseline", kind])
                .env("POOL_SIZE", pool_size.to_string()),
        )
        .await?;
        Ok(self)
    }

    pub async fn sql(&self, sql: &str) -> anyhow::Result<()> {
        Ok(sqlx::raw_sql(AssertSqlSafe(sql))
            .execute(&self.db)
            .await
            .map(drop)?)
    }

    pub async fn number(&self, sql: &str) -> anyhow::Result<f64> {
        let sql = AssertSqlSafe(format!("SELECT ({sql})::float8"));
        Ok(sqlx::query_scalar(sql).fetch_one(&self.db).await?)
    }

    pub async fn call(&self, call: Call) -> anyhow::Result<Value> {
        let mut connection = Connection::open(self.targets[0].clone()).await?;
        let answer = connection.send(&call, Duration::from_secs(1800)).await?;
        ensure!(answer.status.is_success(), "{call}: {answer}");
        Ok(serde_json::from_slice(&answer.body).unwrap_or_default())
    }

    pub async fn create(&self, stock: Value) -> anyhow::Result<()> {
        self.call(Call::post("/v1/stock", stock.to_string()))
            .await
            .map(drop)
    }

    pub fn plan(&self, connections: usize, limit: Limit) -> Plan {
        Plan::new(self.targets.clone(), connections, limit)
    }

    /// A second of warm-up, then the timed run. Every answer must have `status`.
    pub async fn load(
        &self,
        connections: usize,
        status: u16,
        make: impl Fn(u64) -> Call + Clone + Send + Sync + 'static,
    ) -> anyhow::Result<Sample> {
        let plan = |duration| self.plan(connections, Limit::Duration(duration));
        drive(&plan(Duration::from_secs(1)), make.clone(), |_, _| {}).await?;
        let before = self.cpu();
        let stats = drive(&plan(self.duration), make, |_, _| {}).await?;
        Ok(self.with_cpu(self.sample(&stats, status)?, before, stats.total()))
    }

    /// Microseconds so far. The generator's include the delay proxies.
    pub fn cpu(&self) -> [(&'static str, Option<f64>); 5] {
        let servers = self
            .servers
            .iter()
            .map(|server| cpu::of_process(server.id()?));
        [
            ("server µs", servers.sum()),
            ("Postgres µs", self.pids[0].and_then(cpu::of_family)),
            ("Redis µs", self.pids[1].and_then(cpu::of_process)),
            ("generator µs", cpu::of_process(std::process::id())),
            ("idle µs", cpu::idle()),
        ]
    }

    /// Adds the CPU time since `before`, for each of `count` requests.
    pub fn with_cpu(
        &self,
        mut sample: Sample,
        before: [(&str, Option<f64>); 5],
        count: u64,
    ) -> Sample {
        for ((name, before), (_, after)) in before.into_iter().zip(self.cpu()) {
            if let Some((before, after)) = before.zip(after) {
                sample = sample.with(name, (after - before) / count as f64);
            }
        }
        sample
    }

    pub fn sample(&self, stats: &Stats, status: u16) -> anyhow::Result<Sample> {
        ensure!(
            stats.count(status) == stats.total(),
            "answers other than {status}: {:?}",
            stats.statuses
        );
        let milliseconds = |quantile| stats.latency_at(quantile).as_secs_f64() * 1e3;
        let sample = Sample::default().with("per second", stats.per_second(status));
        Ok(sample
            .with("p50 ms", milliseconds(0.5))
            .with("p99 ms", milliseconds(0.99))
            .with("MB", self.resident_mb()?))
    }

    pub fn signal(&self, server: usize, signal: Signal) -> anyhow::Result<()> {
        let pid = self.servers[server].id().context("the server has ended")?;
        Ok(kill(Pid::from_raw(pid.cast_signed()), signal)?)
    }

    pub fn resident_mb(&self) -> anyhow::Result<f64> {
        let pid = self.servers[0]
            .id()
            .context("the server has ended")?
            .to_string();
        let output = std::process::Command::new("ps")
            .args(["-o", "rss=", "-p", &pid])
            .output()?;
        Ok(String::from_utf8(output.stdout)?.trim().parse::<f64>()? / 1024.0)
    }

    pub async fn audit(&self) -> anyhow::Result<()> {
        let report = self.call(Call::get("/v1/audit")).await?;
        ensure!(report["ok"] == true, "the audit failed: {report}");
        Ok(())
    }
}
