//! Many independent orders in one call.

use std::fmt::Write;

use axum::extract::Request;
use serde::Deserialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::auth::{Checkout, Client};
use super::body::read_json;
use super::{App, Routes, State, write};
use crate::domain::{self, Answer, Command, KeyedOrder, Problem};

const MOST_ORDERS: usize = 1_000;
const MOST_BYTES: usize = 8 << 20;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(place_batch))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"orders": [
    {"idempotency_key": "batch-1-a", "items": [{"sku": "sample-ticket", "quantity": 1}]},
    {"idempotency_key": "batch-1-b", "items": [{"sku": "sample-ticket", "quantity": 2}]}
]})))]
struct Batch<'a> {
    /// Parsed one by one, so that a bad order fails alone.
    #[serde(borrow, deserialize_with = "domain::list::<1, MOST_ORDERS, _, _>")]
    #[schema(value_type = Vec<KeyedOrder>, min_items = 1, max_items = 1000)]
    orders: Vec<&'a RawValue>,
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
    /// The status that the order would have got by itself.
    status: u16,
    /// The order, or the problem.
    #[schema(value_type = Object)]
    body: (),
    /// Present, and true, if the key had been answered before.
    replayed: Option<bool>,
}

/// Place up to 1,000 orders
///
/// Each order has its own key and its own result, the same as if they were sent one by one.
#[utoipa::path(post, path = "/v1/orders/batch", tag = "orders", security(("api_key" = ["checkout"])),
    request_body = Batch,
    responses((status = 200, description = "One result per order, in order", body = BatchResults)))]
async fn place_batch(
    app: State,
    Checkout(client): Checkout,
    request: Request,
) -> Result<Answer, Problem> {
    let body = read_json(request, MOST_BYTES).await?;
    let _turn = app.batches.enter().await?;
    let Batch { orders } = domain::parse(body.as_ref())?;
    let mut requests = Vec::with_capacity(orders.len());
    let parsed = orders.iter().map(|order| parse_order(&app, &client, order));
    let refusals: Vec<Option<Problem>> = parsed
        .map(|order| order.map(|order| requests.push(order)).err())
        .collect();
    let mut answers = app.engine.submit_all(requests).await?.into_iter();

    let mut json = String::from(r#"{"results":["#);
    for answer in refusals
        .into_iter()
        .filter_map(|refusal| refusal.map(Answer::from).or_else(|| answers.next()))
    {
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

fn parse_order(app: &App, client: &Client, json: &RawValue) -> Result<domain::Request, Problem> {
    let (key, new) = domain::parse::<KeyedOrder>(json.get().as_bytes())?.split()?;
    write::request(app, client, Some(key), Command::Place(new))
}
