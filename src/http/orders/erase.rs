//! Erasing a customer.

use std::time::Duration;

use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::NoFields;
use crate::domain::{Answer, Command, Label, Problem, Transition};
use crate::http::auth::Admin;
use crate::http::extract::{Id, OptionalJson};
use crate::http::respond::ok;
use crate::http::{Routes, State};
use crate::store::customers;

/// The most that the engine takes at once.
const STEP: i64 = 1_000;
const COPIES_TIMEOUT: Duration = Duration::from_secs(600);

pub fn routes() -> Routes {
    Routes::new().routes(routes!(erase_customer))
}

#[derive(Serialize, ToSchema)]
struct Erased {
    /// How many orders had this customer.
    orders: usize,
}

/// Erase a customer
///
/// Removes the value from orders, stored answers, limit counters and undelivered webhook events.
/// The event feed keeps it until its retention ends. After a 503, send the call again.
#[utoipa::path(post, path = "/v1/customers/{customer}/erase", tag = "orders", security(("api_key" = ["admin"])),
    params(("customer" = String, Path, example = "c-17")),
    responses((status = 200, description = "The customer is erased", body = Erased)))]
async fn erase_customer(
    app: State,
    _: Admin,
    Id(customer): Id<Label>,
    _: OptionalJson<NoFields>,
) -> Result<Answer, Problem> {
    let (database, mut orders) = (&app.engine.database, 0);
    loop {
        let ids = database
            .reads
            .run(async |db| customers::orders(db, &customer, STEP).await)
            .await?;
        let erase = |id: &_| Command::Order(*id, Transition::Erase(customer.clone())).into();
        let answers = app
            .engine
            .submit_all(ids.iter().map(erase).collect())
            .await?;
        if let Some(failure) = answers.into_iter().find(|answer| !answer.is_success()) {
            return Ok(failure);
        }
        orders += ids.len();
        if ids.len() < STEP as usize {
            break;
        }
    }
    // Like an import, this takes a connection of its own for a while.
    let pool = database.writes.clone();
    let erase = async move { customers::erase_copies(&pool, &customer).await };
    app.imports.run(COPIES_TIMEOUT, erase).await?;
    Ok(ok(&Erased { orders }))
}
