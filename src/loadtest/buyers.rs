//! Sends each buyer's requests and writes the answers into the ledger.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{bail, ensure};
use hyper::StatusCode;
use indicatif::{ProgressBar, ProgressStyle};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::Args;
use super::driver::{Answer, Call, Client, Plan, Stats, Visitor, drive_visits};
use super::ledger::{Ledger, Outcome};
use super::service::Service;
use super::workload::{Intent, Workload};

/// How many idempotency keys are sent once more after the run.
const RESENT_KEYS: u64 = 200;

const NOT_IN_IDS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

pub struct Buyers {
    workload: Arc<Workload>,
    ledger: Mutex<Ledger>,
    retry_timeout: Duration,
    progress: ProgressBar,
    stop: CancellationToken,
}

/// The fields that matter, of an order or a problem.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Reply<'a> {
    #[serde(borrow)]
    id: Cow<'a, str>,
    #[serde(borrow)]
    code: Cow<'a, str>,
}

impl Buyers {
    pub fn new(workload: Arc<Workload>, args: &Args) -> Self {
        let template = "{bar:40} {human_pos}/{human_len} buyers, {eta} left";
        let style = ProgressStyle::with_template(template);
        let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
        Self {
            ledger: Mutex::new(Ledger::new(workload.buyers)),
            retry_timeout: Duration::from_secs(args.patience),
            progress: ProgressBar::new(workload.buyers).with_style(style),
            stop: CancellationToken::new(),
            workload,
        }
    }

    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The measured part of the test. `rate` is in buyers per second.
    pub async fn run(
        self: &Arc<Self>,
        service: &Service,
        rate: Option<u32>,
    ) -> anyhow::Result<Stats> {
        let copies = self.workload.copies();
        let plan = Plan {
            rate: rate.map(|rate| f64::from(rate) * copies as f64),
            stop: self.stop.clone(),
            ..service.plan(self.workload.buyers * copies)
        };
        let stats = drive_visits(&plan, self.clone()).await;
        self.progress.finish_and_clear();
        stats
    }

    /// Sends an even sample of the orders again, to see whether their idempotency keys are remembered.
    pub async fn resend_some(&self, service: &Service) -> anyhow::Result<()> {
        let (workload, count) = (self.workload.clone(), self.workload.buyers.min(RESENT_KEYS));
        let buyers: Vec<_> = (0..count).map(|n| n * workload.buyers / count).collect();
        let calls = buyers
            .iter()
            .map(|&buyer| workload.order(buyer, &workload.cart(buyer)));
        for (&buyer, answer) in buyers.iter().zip(service.send_all(calls.collect()).await?) {
            self.record(buyer, &answer)?;
        }
        Ok(())
    }

    async fn shop(&self, buyer: u64, client: &mut Client) -> anyhow::Result<()> {
        let cart = self.workload.cart(buyer);
        let answer = client
            .send_with_retries(&self.workload.order(buyer, &cart), self.retry_timeout)
            .await?;
        let Some(id) = self.record(buyer, &answer)? else {
            return Ok(());
        };
        let step = match cart.intent {
            Intent::Buy | Intent::HoldAndLeave => return Ok(()),
            Intent::HoldAndPay => "confirm",
            Intent::HoldAndCancel => "cancel",
        };
        let id = utf8_percent_encode(&id, NOT_IN_IDS);
        let call = Call::post(format!("/v1/orders/{id}/{step}"), "");
        let answer = client.send_with_retries(&call, self.retry_timeout).await?;
        ensure!(answer.status == StatusCode::OK, "{call} answered {answer}");
        Ok(())
    }

    /// Returns the order's id, if there is an order.
    fn record<'a>(&self, buyer: u64, answer: &'a Answer) -> anyhow::Result<Option<Cow<'a, str>>> {
        let reply: Reply = serde_json::from_slice(&answer.body).unwrap_or_default();
        let outcome = match answer.status {
            StatusCode::CREATED if !reply.id.is_empty() => Outcome::placed(&reply.id),
            StatusCode::CONFLICT if reply.code == "insufficient_stock" => Outcome::Refused,
            _ => bail!("POST /v1/orders answered {answer}"),
        };
        self.ledger().record(buyer, outcome);
        Ok((outcome != Outcome::Refused).then_some(reply.id))
    }
}

impl Visitor for Buyers {
    async fn visit(&self, number: u64, client: &mut Client) {
        let copies = self.workload.copies();
        if let Err(error) = self.shop(number / copies, client).await {
            self.ledger()
                .failure
                .get_or_insert_with(|| format!("{error:#}"));
            self.stop.cancel();
        }
        if number.is_multiple_of(copies) {
            self.progress.inc(1);
        }
    }
}
