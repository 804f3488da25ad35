//! Webhooks: each is a sink with a relay of its own.

mod courier;
mod retries;
mod sink;
mod targets;

use std::time::Duration;

use tokio_util::sync::DropGuard;
use uuid::Uuid;

pub use courier::new_secret;
pub use targets::Targets;

use self::courier::Courier;
use self::sink::WebhookSink;
use super::outage::Outage;
use super::{Events, Settings};
use crate::domain::Map;
use crate::store::events::webhooks as stored;

/// To one webhook, for first tries and again for retries.
const PARALLEL_REQUESTS: usize = 16;
const POLL: Duration = Duration::from_millis(500);

/// Keeps one relay running for each webhook in the database.
pub async fn supervise(events: Events, settings: Settings) {
    let mut outage = Outage::of("starting webhooks");
    let mut supervisor = Supervisor {
        events,
        settings,
        courier: None,
        running: Map::default(),
    };
    loop {
        outage.watch(supervisor.step().await);
        tokio::time::sleep(POLL).await;
    }
}

struct Supervisor {
    events: Events,
    settings: Settings,
    /// Made for the first webhook, as it loads the system's certificates.
    courier: Option<Courier>,
    running: Map<Uuid, DropGuard>,
}

impl Supervisor {
    async fn step(&mut self) -> anyhow::Result<()> {
        let events = &self.events;
        let ids = stored::ids(&events.feed.pool).await?;
        self.running.retain(|id, _| ids.contains(id));
        for id in ids {
            if self.running.contains_key(&id) {
                continue;
            }
            let courier = match &mut self.courier {
                Some(courier) => courier,
                none => none.insert(Courier::new(&self.settings, events.targets.clone())?),
            };
            let sink = WebhookSink::new(id, events.feed.pool.clone(), courier.clone());
            let stop = events.shutdown.child_token();
            events.relay(id.to_string(), sink, stop.clone());
            self.running.insert(id, stop.drop_guard());
        }
        Ok(())
    }
}
