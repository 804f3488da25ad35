//! The later tries of the events that a webhook has set aside.

use std::sync::Arc;

use futures_util::future::join_all;
use tokio::sync::Notify;
use uuid::Uuid;

use super::client::WebhookClient;
use crate::store::Pool;
use crate::store::events::webhooks::{self as stored, Failure};
use crate::txlock::outage::Outage;

const CONCURRENCY_MAX: i32 = 16;

#[derive(Clone)]
pub struct Retries {
    pub id: Uuid,
    pub pool: Pool,
    pub client: WebhookClient,
    pub due: Arc<Notify>,
}

impl Retries {
    pub async fn run(self) {
        let mut outage = Outage::of(format!("retrying for the webhook {}", self.id));
        loop {
            self.due.notified().await;
            while outage.watch(self.round().await) == Some(true) {}
        }
    }

    /// Sends each event alone, so that the one which made a batch fail is found.
    /// Returns whether any was accepted.
    async fn round(&self) -> sqlx::Result<bool> {
        let (id, pool, client) = (self.id, &self.pool, &self.client);
        let Some(hook) = stored::get(pool, id).await? else {
            return Ok(false);
        };
        // No more events at once than the first tries send.
        let limit = CONCURRENCY_MAX.min(hook.concurrency() * hook.batch_size);
        let due = stored::due(pool, id, limit.into()).await?;
        if due.is_empty() {
            return Ok(false);
        }
        let send = async |it: &Failure| client.send(&hook, &[(&it.event_id, &it.event)]).await;
        let results = join_all(due.iter().map(send)).await;
        let (mut delivered, mut undelivered) = (Vec::new(), Vec::new());
        for (event, result) in due.iter().zip(results) {
            match result {
                Ok(()) => delivered.push(event.position),
                Err(error) => {
                    let attempts = event.attempts + 1;
                    undelivered.push(client.schedule_retry(event.position, attempts, &error));
                }
            }
        }
        stored::record(pool, id, &delivered, &undelivered).await?;
        Ok(!delivered.is_empty())
    }
}
