//! This instance's Prometheus metrics. Every label comes from a fixed list.

use std::array::from_fn;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use strum::EnumCount;

use crate::domain::{Answer, Code, CommandKind};

// A result is an error code, or one of these two.
const OK: usize = Code::ALL.len();
const REPLAYED: usize = OK + 1;

pub struct Metrics {
    commands: Family<[(&'static str, &'static str); 2], Counter>,
    /// The family's counters by command and result, so that counting takes no lock.
    command_counters: [[OnceLock<Counter>; REPLAYED + 1]; CommandKind::COUNT],
    command_duration: Histogram,
    /// By the first digit of the status, from 1.
    responses: [Counter; 5],
    pub connections: Gauge,
    pub group_size: Histogram,
    pub version_conflicts: Counter,
    pub expiry_lag: Gauge<f64, AtomicU64>,
    registry: Registry,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::with_prefix("stocklock");
        macro_rules! register {
            ($name:literal, $help:literal, $metric:expr) => {{
                let metric = $metric;
                registry.register($name, $help, metric.clone());
                metric
            }};
        }
        let responses = register!(
            "http_responses",
            "HTTP responses by status class",
            Family::<[(&str, &str); 1], Counter>::default()
        );
        Self {
            commands: register!(
                "commands",
                "Writes by command and result",
                Family::default()
            ),
            command_counters: from_fn(|_| from_fn(|_| OnceLock::new())),
            command_duration: register!(
                "command_duration_seconds",
                "Time from joining the queue to the answer",
                Histogram::new(exponential_buckets(0.000_25, 2.0, 16))
            ),
            responses: ["1xx", "2xx", "3xx", "4xx", "5xx"]
                .map(|class| responses.get_or_create(&[("status", class)]).clone()),
            connections: register!(
                "http_connections",
                "Open HTTP connections",
                Gauge::default()
            ),
            group_size: register!(
                "group_size",
                "Requests per commit",
                Histogram::new(exponential_buckets(1.0, 2.0, 12))
            ),
            version_conflicts: register!(
                "version_conflicts",
                "Groups decided again because a row had changed",
                Counter::default()
            ),
            expiry_lag: register!(
                "expiry_lag_seconds",
                "How overdue the oldest unswept hold was at the last sweep",
                Gauge::default()
            ),
            registry,
        }
    }
}

impl Metrics {
    pub fn count_command(&self, kind: CommandKind, answer: &Answer, took: Duration) {
        let (index, result) = match answer.code {
            Some(code) => (code as usize, code.name()),
            None if answer.replayed => (REPLAYED, "replayed"),
            None => (OK, "ok"),
        };
        let labels = [("command", kind.into()), ("result", result)];
        let counter = &self.command_counters[kind as usize][index];
        counter
            .get_or_init(|| self.commands.get_or_create(&labels).clone())
            .inc();
        self.command_duration.observe(took.as_secs_f64());
    }

    pub fn count_response(&self, status: u16) {
        self.responses
            .get(usize::from(status / 100).wrapping_sub(1))
            .map(Counter::inc);
    }

    /// The text of these metrics, followed by those of `snapshot`, which are read at each scrape.
    pub fn encode(&self, snapshot: &Registry) -> Result<String, std::fmt::Error> {
        use prometheus_client::encoding::text::{encode, encode_registry};
        let mut text = String::new();
        encode_registry(&mut text, &self.registry)?;
        encode(&mut text, snapshot)?;
        Ok(text)
    }
}
