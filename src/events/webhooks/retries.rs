//! The later tries of the events that a webhook has set aside.

use std::time::Duration;

use futures_util::future::join_all;
use uuid::Uuid;

use super::PARALLEL_REQUESTS;
use super::courier::Courier;
use crate::events::outage::Outage;
use crate::store::Pool;
use crate::store::events::webhooks::{self as stored, Failure};

const POLL: Duration = Duration::from_millis(500);

pub async fn run(id: Uuid, pool: Pool, courier: Courier) {
    let mut outage = Outage::of(format!("retrying for the webhook {id}"));
    loop {
        if outage.watch(round(id, &pool, &courier).await) != Some(true) {
            tokio::time::sleep(POLL).await;
        }
    }
}

/// Sends each event alone, so that the one which spoiled a batch is found.
/// Returns whether any was accepted.
async fn round(id: Uuid, pool: &Pool, courier: &Courier) -> sqlx::Result<bool> {
    let due = stored::due(pool, id, PARALLEL_REQUESTS as i64).await?;
    if due.is_empty() {
        return Ok(false);
    }
    let Some(hook) = stored::get(pool, id).await? else {
        return Ok(false);
    };
    let send = async |it: &Failure| courier.send(&hook, &[(&it.event_id, &it.event)]).await;
    let results = join_all(due.iter().map(send)).await;
    let (mut delivered, mut undelivered) = (Vec::new(), Vec::new());
    for (event, result) in due.iter().zip(results) {
        match result {
            Ok(()) => delivered.push(event.position),
            Err(miss) => {
                undelivered.push(courier.after_miss(event.position, event.attempts + 1, &miss));
            }
        }
    }
    stored::record(pool, id, &delivered, &undelivered).await?;
    Ok(!delivered.is_empty())
}
