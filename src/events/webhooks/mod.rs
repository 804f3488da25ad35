//! Webhooks: each is a sink with a relay of its own.

mod client;
mod retries;
mod sink;
mod targets;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio_util::sync::DropGuard;
use uuid::Uuid;

pub use client::new_secret;
pub use targets::Targets;

use self::client::WebhookClient;
use self::retries::Retries;
use self::sink::WebhookSink;
use super::{Events, Settings, Types};
use crate::domain::Map;
use crate::store::events::webhooks as stored;
use crate::txlock::outage::Outage;

const POLL: Duration = Duration::from_millis(500);

/// Keeps one relay running for each webhook in the database, and tells it when retries are due.
pub async fn supervise(events: Events, settings: Settings) {
    let mut outage = Outage::of("starting webhooks");
    let mut supervisor = Supervisor {
        events,
        settings,
        client: None,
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
    client: Option<WebhookClient>,
    running: Map<Uuid, Running>,
}

struct Running {
    retries_due: Arc<Notify>,
    _stop: DropGuard,
}

impl Supervisor {
    async fn step(&mut self) -> anyhow::Result<()> {
        let hooks = stored::summaries(&self.events.pool).await?;
        let hooks = Map::from_iter(hooks.into_iter().map(|hook| (hook.id, hook)));
        self.running.retain(|id, _| hooks.contains_key(id));
        for (id, hook) in hooks {
            match self.running.get(&id) {
                Some(running) if hook.has_due_retries => running.retries_due.notify_one(),
                Some(_) => {}
                None => self.start(id, Types::new(&hook.types))?,
            }
        }
        Ok(())
    }

    fn start(&mut self, id: Uuid, types: Types) -> anyhow::Result<()> {
        let events = &self.events;
        let client = match &mut self.client {
            Some(client) => client,
            none => none.insert(WebhookClient::new(&self.settings, events.targets.clone())?),
        };
        let retries = Retries {
            id,
            pool: events.pool.clone(),
            client: client.clone(),
            due: Arc::default(),
        };
        let stop = events.shutdown.child_token();
        let running = Running {
            retries_due: retries.due.clone(),
            _stop: stop.clone().drop_guard(),
        };
        events
            .outbox
            .relay(&id.to_string(), WebhookSink::new(types, retries), stop);
        self.running.insert(id, running);
        Ok(())
    }
}
