//! The state of each sink and queue, for `/v1/status` and for Prometheus.

use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use serde::Serialize;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::queue::{QueueState, QueueStatus};
use crate::store::events::sinks::Overview;

#[derive(Serialize, ToSchema)]
#[schema(as = EventsStatus)]
pub struct Status {
    /// The position of the latest event.
    pub feed_head: i64,
    pub sinks: Vec<SinkStatus>,
    /// The command queues that this instance reads.
    pub queues: Vec<QueueStatus>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SinkState {
    Active,
    /// The last try failed; see `error`.
    Failing,
    /// No running instance is set up for it.
    Unattended,
    /// It gets nothing until it is replayed.
    Disabled,
}

#[derive(Serialize, ToSchema)]
pub struct SinkStatus {
    /// `redis`, `rabbitmq`, or a webhook's id.
    pub name: String,
    pub state: SinkState,
    /// The feed position that it has reached.
    pub position: i64,
    /// Events after that position.
    pub backlog: i64,
    /// The age of the oldest of them.
    pub lag_seconds: f64,
    pub error: Option<String>,
    /// Events before that position which a webhook's receiver has not accepted.
    pub set_aside: i64,
    /// Those of them that are no longer tried.
    pub parked: i64,
}

impl From<Overview> for SinkStatus {
    fn from(sink: Overview) -> Self {
        let state = if sink.record.disabled {
            SinkState::Disabled
        } else if !sink.attended {
            SinkState::Unattended
        } else if sink.record.error.is_some() {
            SinkState::Failing
        } else {
            SinkState::Active
        };
        Self {
            name: sink.name,
            state,
            position: sink.record.position,
            backlog: sink.backlog,
            lag_seconds: sink.lag_seconds,
            error: sink.record.error,
            set_aside: sink.set_aside,
            parked: sink.parked,
        }
    }
}

impl SinkStatus {
    /// A webhook's sink is named by its id.
    pub fn is_webhook(&self) -> bool {
        self.name.parse::<Uuid>().is_ok()
    }

    /// All webhooks share one label, so that the number of series is fixed.
    fn label(&self) -> [(&'static str, String); 1] {
        let kind = if self.is_webhook() {
            "webhooks"
        } else {
            &self.name
        };
        [("sink", kind.into())]
    }

    fn count_if(&self, state: SinkState) -> f64 {
        (self.state == state).into()
    }

    /// A disabled sink is reported as that, and not as ever further behind.
    fn unless_disabled(&self, value: f64) -> f64 {
        value * (1.0 - self.count_if(SinkState::Disabled))
    }
}

impl Status {
    pub fn register(&self, registry: &mut Registry) {
        let head = ConstGauge::new(self.feed_head);
        registry.register("feed_head", "The position of the latest event", head);
        let mut gauge = |name, help, next: fn(f64, &SinkStatus) -> f64| {
            let family = Family::<_, Gauge<f64, AtomicU64>>::default();
            for sink in &self.sinks {
                let gauge = family.get_or_create(&sink.label());
                gauge.set(next(gauge.get(), sink));
            }
            registry.register(name, help, family);
        };
        gauge("sink_backlog", "Events not yet handed over", |sum, sink| {
            sum + sink.unless_disabled(sink.backlog as f64)
        });
        gauge(
            "sink_lag_seconds",
            "The age of the oldest event not yet handed over",
            |most, sink| most.max(sink.unless_disabled(sink.lag_seconds)),
        );
        gauge(
            "sink_failing",
            "Sinks whose last try failed",
            |sum, sink| sum + sink.count_if(SinkState::Failing),
        );
        gauge(
            "sink_set_aside",
            "Events that a receiver has not accepted",
            |sum, sink| sum + sink.set_aside as f64,
        );
        gauge(
            "sink_parked",
            "Events that are no longer tried",
            |sum, sink| sum + sink.parked as f64,
        );
        gauge("sink_disabled", "Sinks that are disabled", |sum, sink| {
            sum + sink.count_if(SinkState::Disabled)
        });

        let failing = Family::<_, Gauge>::default();
        let dead_letters = Family::<_, Counter>::default();
        // Alert rules find their series also where no queue is set up.
        let default = [("queue", "redis")];
        if self.queues.is_empty() {
            failing.get_or_create(&default).set(0);
            dead_letters.get_or_create(&default).inc_by(0);
        }
        for queue in &self.queues {
            let (label, is_failing) = ([("queue", queue.name)], queue.state == QueueState::Failing);
            failing.get_or_create(&label).set(is_failing.into());
            dead_letters
                .get_or_create(&label)
                .inc_by(queue.dead_letters);
        }
        let help = "Whether this instance's consumer of a command queue is failing";
        registry.register("command_queue_failing", help, failing);
        let help = "Queued commands that became dead letters";
        registry.register("command_queue_dead_letters", help, dead_letters);
    }
}
