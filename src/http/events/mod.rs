//! The event feed, sinks and webhooks.

mod feed;
mod sinks;
mod webhooks;

use super::auth::Admin;
use super::write::OptionalKey;
use super::{Routes, State};
use crate::domain::{Answer, Problem};
use crate::events::Operation;

pub fn routes() -> Routes {
    feed::routes()
        .merge(webhooks::routes())
        .merge(sinks::routes())
}

async fn operate(
    app: State,
    Admin(client): Admin,
    OptionalKey(key): OptionalKey,
    operation: Operation,
) -> Result<Answer, Problem> {
    let key = key.map(|key| app.engine.key(&client.name, &key, &operation));
    app.events.operate(operation, key.transpose()?).await
}
