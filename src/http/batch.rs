//! Many independent orders or commands in one call.

use std::fmt::Write;

use axum::extract::Request;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::auth::{Checkout, Client};
use super::body::read_json;
use super::{App, Role, Routes, State, write};
use crate::domain::{
    self, Answer, Command, KeyedCommand, KeyedOrder, OrderView, Problem, StockView,
};
use crate::engine::Refusals;

const ENTRIES_MAX: usize = 1_000;
const BYTES_MAX: usize = 8 << 20;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(place_batch))
        .routes(routes!(run_commands))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Batch<'a> {
    /// Parsed one by one, so that a bad order fails alone.
    #[serde(borrow, deserialize_with = "domain::list::<1, ENTRIES_MAX, _, _>")]
    #[schema(value_type = Vec<KeyedOrder>, min_items = 1, max_items = 1000)]
    orders: Vec<&'a RawValue>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Commands<'a> {
    /// Parsed one by one, so that a bad command fails alone.
    #[serde(borrow, deserialize_with = "domain::list::<1, ENTRIES_MAX, _, _>")]
    #[schema(value_type = Vec<KeyedCommand>, min_items = 1, max_items = 1000)]
    commands: Vec<&'a RawValue>,
}

/// Describes the response, which is joined from bodies that are JSON already.
#[derive(ToSchema)]
#[expect(dead_code)]
struct BatchResults {
    results: Vec<BatchResult>,
}

#[derive(ToSchema)]
#[expect(dead_code)]
struct BatchResult {
    /// The status that the order or command would have got by itself.
    status: u16,
    #[schema(value_type = ResultBody)]
    body: (),
    /// Present, and true, if the key had been answered before.
    replayed: Option<bool>,
}

/// The order, the SKU that was adjusted, or the problem.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
#[expect(dead_code)]
enum ResultBody<'a> {
    Order(OrderView<'a>),
    Stock(StockView<'a>),
    Problem(Problem),
}

/// Place up to 1,000 orders
///
/// Each order has its own idempotency key and its own result, the same as if they were sent one by one.
#[utoipa::path(post, path = "/v1/orders/batch", tag = "orders", security(("api_key" = ["checkout"])),
    request_body = Batch,
    responses((status = 200, description = "One result per order, in order", body = BatchResults)))]
async fn place_batch(
    app: State,
    Checkout(client): Checkout,
    request: Request,
) -> Result<Answer, Problem> {
    let entries: ParseEntries = |body| Ok(domain::parse::<Batch>(body)?.orders);
    run_all(&app, &client, request, entries, |json| {
        let (key, new) = domain::parse::<KeyedOrder>(json)?.split()?;
        Ok((key, Command::Place(new)))
    })
    .await
}

/// Run up to 1,000 commands
///
/// Each command has its own idempotency key and its own result, the same as if it were sent to its own route.
/// `ship`, `refund` and `adjust` need an admin key.
#[utoipa::path(post, path = "/v1/commands", tag = "orders", security(("api_key" = ["checkout"])),
    request_body = Commands,
    responses((status = 200, description = "One result per command, in order", body = BatchResults)))]
async fn run_commands(
    app: State,
    Checkout(client): Checkout,
    request: Request,
) -> Result<Answer, Problem> {
    let entries: ParseEntries = |body| Ok(domain::parse::<Commands>(body)?.commands);
    run_all(&app, &client, request, entries, |json| {
        domain::parse::<KeyedCommand>(json)?.split(client.role == Role::Admin)
    })
    .await
}

type ParseEntries = fn(&[u8]) -> Result<Vec<&RawValue>, Problem>;

/// `parse` gives an entry's idempotency key and command.
async fn run_all(
    app: &App,
    client: &Client,
    request: Request,
    entries: ParseEntries,
    parse: impl Fn(&[u8]) -> Result<(String, Command), Problem>,
) -> Result<Answer, Problem> {
    let body = read_json(request, BYTES_MAX).await?;
    let _permit = app.batches.enter().await?;
    let entries = entries(body.as_ref())?;
    let parsed = entries.iter().map(|entry| {
        let (key, command) = parse(entry.get().as_bytes())?;
        write::request(app, client, Some(key), command)
    });
    let (requests, refusals) = Refusals::split(parsed);
    let answers = app.engine.submit_all(requests).await?;

    let mut json = String::from(r#"{"results":["#);
    for answer in refusals.merge(answers) {
        let replayed = if answer.replayed {
            r#","replayed":true"#
        } else {
            ""
        };
        let _ = write!(
            json,
            r#"{{"status":{},"body":{}{replayed}}},"#,
            answer.status, answer.body
        );
    }
    json.pop();
    Ok(Answer::new(200, json + "]}"))
}
