//! The requests before and after the measured run: set-up and checks.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, ensure};
use hyper::StatusCode;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::Args;
use super::driver::{Answer, Call, Client, Connection, Limit, Plan, Target, Visitor, drive_visits};
use super::workload::Workload;

/// An audit reads the whole database, not only this run's part.
const AUDIT_TIMEOUT: Duration = Duration::from_secs(900);

pub struct Service {
    pub targets: Vec<Target>,
    pub retry_timeout: Duration,
    connections: usize,
}

#[derive(Deserialize, PartialEq, Eq)]
pub struct Counters {
    pub total: i64,
    pub available: i64,
    pub held: i64,
    pub sold: i64,
}

impl std::fmt::Display for Counters {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self {
            total,
            available,
            held,
            sold,
        } = self;
        write!(
            f,
            "total {total}, available {available}, held {held}, sold {sold}"
        )
    }
}

#[derive(Deserialize)]
pub struct Audit {
    pub ok: bool,
    pub problems: Vec<serde_json::Value>,
}

#[derive(Deserialize)]
struct Page {
    data: Vec<IgnoredAny>,
}

impl Service {
    pub fn new(args: &Args) -> anyhow::Result<Self> {
        let key = args.api_key.as_deref().filter(|key| !key.is_empty());
        let targets = args
            .urls
            .iter()
            .map(|url| Target::new(url, key).context("--url"));
        let targets = targets.collect::<anyhow::Result<Vec<_>>>()?;
        let connections = args.concurrency.into();
        ensure!(
            connections >= targets.len(),
            "--concurrency must be at least the number of URLs"
        );
        Ok(Self {
            targets,
            retry_timeout: Duration::from_secs(args.patience),
            connections,
        })
    }

    pub fn plan(&self, visits: u64) -> Plan {
        let connections = self
            .connections
            .min(visits.try_into().unwrap_or(usize::MAX));
        let plan = Plan::new(self.targets.clone(), connections, Limit::Count(visits));
        Plan {
            timeout: self.retry_timeout,
            ..plan
        }
    }

    pub async fn check_reachable(&self) -> anyhow::Result<()> {
        for target in &self.targets {
            ask(target, "/healthz", self.retry_timeout)
                .await
                .with_context(|| {
                    format!("cannot reach {target}. Start the service with `stocklock dev`, or pass --url")
                })?;
        }
        Ok(())
    }

    pub async fn check_no_webhooks(&self) -> anyhow::Result<()> {
        let target = self.targets.first().context("no URL")?;
        let answer = ask(target, "/v1/webhooks?limit=1", self.retry_timeout).await?;
        check_key(&answer)?;
        if answer.status == StatusCode::NOT_FOUND {
            return Ok(());
        }
        ensure!(
            parse::<Page>("GET /v1/webhooks", &answer)?.data.is_empty(),
            "this service has webhooks, and their receivers would take the test's orders for real \
             ones. Use a staging copy, or pass --allow-webhooks"
        );
        Ok(())
    }

    pub async fn create_skus(&self, workload: &Workload) -> anyhow::Result<()> {
        let calls = (0..workload.skus).map(|number| {
            let sku = workload.sku(number);
            let body = json!({"sku": sku, "name": "Load test", "total": workload.stock});
            Call::post("/v1/stock", body.to_string()).key(format!("create-{sku}"))
        });
        for answer in self.send_all(calls.collect()).await? {
            check_key(&answer)?;
            ensure!(
                answer.status == StatusCode::CREATED,
                "POST /v1/stock answered {answer}"
            );
        }
        Ok(())
    }

    /// Indexed by SKU number.
    pub async fn counters(&self, workload: &Workload) -> anyhow::Result<Vec<Counters>> {
        let calls = (0..workload.skus).map(|n| Call::get(format!("/v1/stock/{}", workload.sku(n))));
        let answers = self.send_all(calls.collect()).await?;
        answers
            .iter()
            .map(|answer| parse("GET /v1/stock/{sku}", answer))
            .collect()
    }

    pub async fn audit(&self) -> anyhow::Result<Audit> {
        let target = self.targets.first().context("no URL")?;
        parse(
            "GET /v1/audit",
            &ask(target, "/v1/audit", AUDIT_TIMEOUT).await?,
        )
    }

    /// The final answer to each call, in order.
    pub async fn send_all(&self, calls: Vec<Call>) -> anyhow::Result<Vec<Answer>> {
        let plan = self.plan(calls.len() as u64);
        let list = Arc::new(CallList {
            answers: calls.iter().map(|_| OnceLock::new()).collect(),
            calls,
            retry_timeout: self.retry_timeout,
            stop: plan.stop.clone(),
        });
        drive_visits(&plan, list.clone()).await?;
        let list = Arc::into_inner(list).context("a request is still in flight")?;
        // Calls are skipped only after a failure, which is among the answers.
        list.answers
            .into_iter()
            .filter_map(OnceLock::into_inner)
            .collect()
    }
}

struct CallList {
    calls: Vec<Call>,
    answers: Vec<OnceLock<anyhow::Result<Answer>>>,
    retry_timeout: Duration,
    stop: CancellationToken,
}

impl Visitor for CallList {
    async fn visit(&self, number: u64, client: &mut Client) {
        let result = client
            .send_with_retries(&self.calls[number as usize], self.retry_timeout)
            .await;
        if result.is_err() {
            self.stop.cancel();
        }
        // A copy, because the body would pin its connection's whole read buffer.
        let result = result.map(|answer| Answer {
            body: answer.body.to_vec().into(),
            ..answer
        });
        let _ = self.answers[number as usize].set(result);
    }
}

fn check_key(answer: &Answer) -> anyhow::Result<()> {
    ensure!(
        ![StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&answer.status),
        "the load test needs an admin key in STOCKLOCK_API_KEY or --api-key: {answer}"
    );
    Ok(())
}

fn parse<T: DeserializeOwned>(request: &str, answer: &Answer) -> anyhow::Result<T> {
    let body = serde_json::from_slice(&answer.body)
        .ok()
        .filter(|_| answer.status.is_success());
    body.with_context(|| format!("{request} answered {answer}"))
}

async fn ask(target: &Target, path: &'static str, limit: Duration) -> anyhow::Result<Answer> {
    Connection::open(target.clone())
        .await?
        .send(&Call::get(path), limit)
        .await
}
