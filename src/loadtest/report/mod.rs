//! The result of a run, as text, JSON or HTML.

mod plots;

use std::collections::BTreeMap;
use std::io::Write;

use askama::Template;
use chrono::{DateTime, SubsecRound, Utc};
use indicatif::HumanCount;
use serde::Serialize;

use super::Args;
use super::checks::Check;
use super::driver::{NO_ANSWER, Stats};
use super::ledger::Ledger;
use super::service::Service;
use super::workload::Workload;

#[derive(Serialize)]
pub struct Report {
    pub ok: bool,
    finished_at: DateTime<Utc>,
    /// Units that buyers were told they had bought, of all SKUs.
    sold: u64,
    scenario: String,
    urls: Vec<String>,
    sku_prefix: String,
    skus: u32,
    stock: u32,
    buyers: u64,
    concurrency: u16,
    rate: Option<u32>,
    seconds: f64,
    orders: u64,
    orders_per_second: f64,
    refusals: u64,
    refusals_per_second: f64,
    requests: u64,
    /// Requests by HTTP status; 0 stands for no answer.
    statuses: BTreeMap<u16, u64>,
    latency_ms: Latency,
    checks: Vec<Check>,
}

#[derive(Serialize)]
struct Latency {
    p50: f64,
    p90: f64,
    p99: f64,
    p999: f64,
    max: f64,
}

#[derive(Template)]
#[template(path = "loadtest-report.html")]
struct Page<'a> {
    report: &'a Report,
    plots: [plots::Plot; 3],
}

impl Report {
    pub fn new(
        args: &Args,
        service: &Service,
        workload: &Workload,
        ledger: &Ledger,
        stats: &Stats,
        checks: Vec<Check>,
    ) -> Self {
        let (orders, refusals) = (
            ledger.placed().count() as u64,
            ledger.refused().count() as u64,
        );
        // A replayed answer is a request, but not another order.
        let per_second = |status, distinct: u64| {
            (stats.per_second(status) * distinct as f64 / stats.count(status).max(1) as f64).round()
        };
        let at = |quantile| stats.latency_at(quantile).as_micros() as f64 / 1000.0;
        Self {
            ok: checks.iter().all(|check| check.ok),
            finished_at: Utc::now().trunc_subsecs(0),
            sold: ledger.units(workload).iter().map(|units| units.sold).sum(),
            scenario: args.scenario.to_string(),
            urls: service.targets.iter().map(ToString::to_string).collect(),
            sku_prefix: workload.name.clone(),
            skus: workload.skus,
            stock: workload.stock,
            buyers: workload.buyers,
            concurrency: args.concurrency,
            rate: args.rate,
            seconds: stats.elapsed.as_secs_f64(),
            orders,
            orders_per_second: per_second(201, orders),
            refusals,
            refusals_per_second: per_second(409, refusals),
            requests: stats.total(),
            statuses: stats
                .statuses
                .iter()
                .map(|(&status, tally)| (status, tally.count))
                .collect(),
            latency_ms: Latency {
                p50: at(0.5),
                p90: at(0.9),
                p99: at(0.99),
                p999: at(0.999),
                max: at(1.0),
            },
            checks,
        }
    }

    pub fn write_json(&self, out: &mut impl Write) -> anyhow::Result<()> {
        serde_json::to_writer_pretty(&mut *out, self)?;
        Ok(writeln!(out)?)
    }

    pub fn write_text(&self, out: &mut impl Write) -> anyhow::Result<()> {
        writeln!(out, "{}\n", self.headline())?;
        for (label, text) in self.facts() {
            writeln!(out, "{label:<10}{text}")?;
        }
        writeln!(out)?;
        for check in &self.checks {
            let mark = if check.ok { "ok" } else { "FAILED" };
            writeln!(
                out,
                "{mark:<10}{:<15}{}",
                check.name.replace('_', " "),
                check.detail
            )?;
        }
        Ok(writeln!(out, "\n{}", self.verdict())?)
    }

    pub fn html(&self, stats: &Stats) -> anyhow::Result<String> {
        let plots = plots::draw(stats)?;
        Ok(Page {
            report: self,
            plots,
        }
        .render()?)
    }

    fn headline(&self) -> String {
        let total = u64::from(self.stock) * u64::from(self.skus);
        let rest = if self.sold > total {
            "too many"
        } else {
            "left"
        };
        let [sold, total, difference] =
            [self.sold, total, total.abs_diff(self.sold)].map(HumanCount);
        format!("{sold} of {total} sold, {difference} {rest}")
    }

    fn verdict(&self) -> &'static str {
        if self.ok {
            "PASS: everything adds up"
        } else {
            "FAIL: not everything adds up"
        }
    }

    fn facts(&self) -> [(&'static str, String); 8] {
        let pace = self
            .rate
            .map_or("full speed".into(), |rate| format!("{rate} buyers/s"));
        let stock = HumanCount(self.stock.into());
        let stock = match self.skus {
            1 => format!("{stock} units of {}-0", self.sku_prefix),
            skus => format!("{stock} units each of {skus} SKUs, {}-*", self.sku_prefix),
        };
        let speed = |count, per_second: f64| {
            format!(
                "{} at {}/s",
                HumanCount(count),
                HumanCount(per_second as u64)
            )
        };
        let statuses = self.statuses.iter().map(|(&status, &count)| match status {
            NO_ANSWER => format!("{} unanswered", HumanCount(count)),
            _ => format!("{} x {status}", HumanCount(count)),
        });
        let statuses = statuses.collect::<Vec<_>>().join(", ");
        let Latency {
            p50,
            p90,
            p99,
            p999,
            max,
        } = self.latency_ms;
        let (buyers, requests) = (HumanCount(self.buyers), HumanCount(self.requests));
        [
            ("Date", self.finished_at.to_string()),
            (
                "Scenario",
                format!("{}: {buyers} buyers for {stock}", self.scenario),
            ),
            ("Service", self.urls.join(", ")),
            ("Load", format!("{} connections, {pace}", self.concurrency)),
            ("Orders", speed(self.orders, self.orders_per_second)),
            ("Refusals", speed(self.refusals, self.refusals_per_second)),
            (
                "Requests",
                format!("{requests} in {:.2} s: {statuses}", self.seconds),
            ),
            (
                "Latency",
                format!(
                    "p50 {p50:.1}, p90 {p90:.1}, p99 {p99:.1}, p99.9 {p999:.1}, max {max:.1} ms"
                ),
            ),
        ]
    }
}
