//! The event feed, in pages or as server-sent events.

use std::convert::Infallible;

use axum::http::HeaderMap;
use axum::http::header::ACCEPT;
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use crate::domain::{Answer, Code, EventType, OrderEvent, Problem, StockView, Time};
use crate::events::{Events, Page, Types};
use crate::http::auth::Admin;
use crate::http::extract::Query;
use crate::http::paging::{Limit, position};
use crate::http::{Routes, State};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_events))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct FeedQuery {
    /// The `next` of an earlier page, or an event's `sequence`. Without it, the oldest event kept.
    after: Option<String>,
    /// Only events of these types; repeat it for several.
    #[serde(default, rename = "type")]
    #[param(inline)]
    types: Vec<EventType>,
    #[serde(default)]
    #[param(value_type = i64, minimum = 1, maximum = 1000, default = 100)]
    limit: Limit,
}

/// Describes the response, which is joined from events that are JSON already.
#[derive(ToSchema)]
#[expect(dead_code)]
struct EventPage {
    data: Vec<CloudEvent>,
    /// Pass it as `after` to go on. Never null.
    next: String,
    /// Whether the feed already goes on after `next`. With a type filter, an empty page can have more.
    has_more: bool,
}

/// A CloudEvents 1.0 event.
#[derive(ToSchema)]
#[expect(dead_code)]
struct CloudEvent {
    specversion: String,
    /// The same in every delivery of this event.
    id: String,
    /// Names the database.
    source: String,
    r#type: EventType,
    /// The order's id, or the SKU.
    subject: String,
    time: Time,
    /// The position in the feed, as 20 digits.
    sequence: String,
    /// The W3C `traceparent` header of the request that caused it, if it had one.
    traceparent: Option<String>,
    #[schema(value_type = EventData)]
    data: (),
}

/// The order or the stock, after the change.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
#[expect(dead_code)]
enum EventData<'a> {
    Order(OrderEvent<'a>),
    Stock(StockView<'a>),
}

/// Read the event feed
///
/// A reader that follows `next` misses nothing. With `Accept: text/event-stream` the answer is an
/// endless stream, which resumes by `Last-Event-ID`.
#[utoipa::path(get, path = "/v1/events", tag = "events", security(("api_key" = ["admin"])),
    params(FeedQuery),
    responses(
        (status = 200, description = "Events, oldest first",
            content((EventPage = "application/json"), (String = "text/event-stream"))),
        (status = 410, description = "`cursor_expired`", body = Problem, content_type = "application/problem+json")))]
async fn list_events(
    app: State,
    _: Admin,
    headers: HeaderMap,
    Query(query): Query<FeedQuery>,
) -> Result<Response, Problem> {
    let header = |name| Some(String::from_utf8_lossy(headers.get(name)?.as_bytes()));
    let is_stream = header(ACCEPT.as_str()).is_some_and(|it| it.contains("text/event-stream"));
    let bad_id = |_| Code::InvalidRequest.because("Last-Event-ID: must be the id of a message");
    let after = match header("last-event-id").filter(|id| is_stream && !id.is_empty()) {
        Some(id) => Some(position(Some(&id)).map_err(bad_id)?),
        None => query.after.map(|it| position(Some(&it))).transpose()?,
    };
    let (feed, types) = (&app.events.feed, Types::new(&query.types));
    let page = async {
        // A client that has had its answer must find its event.
        feed.sequence().await?;
        feed.page(after, &types, query.limit.get() as usize).await
    };
    let page = match page.await {
        Ok(page) if is_stream => return Ok(follow(&app.events, after, Some(page), types)),
        // After any status but 200, a browser's EventSource never connects again.
        Err(problem) if is_stream && problem.code.status() == 503 => {
            return Ok(follow(&app.events, after, None, types));
        }
        page => page?,
    };
    let events: Vec<&str> = page.events.iter().map(|(_, json)| json.as_str()).collect();
    let (data, next, has_more) = (events.join(","), page.next, page.has_more);
    let json = format!(r#"{{"data":[{data}],"next":"{next}","has_more":{has_more}}}"#);
    Ok(Answer::new(200, json).into_response())
}

/// The stream ends if its cursor is invalid. The client then reconnects, and gets that as a status.
fn follow(events: &Events, after: Option<i64>, first: Option<Page>, types: Types) -> Response {
    let next = first.as_ref().map(|page| page.next);
    let later = events
        .feed
        .clone()
        .follow(next.or(after), next.is_some(), types);
    let mut last_id = after.unwrap_or(0);
    let messages = stream::iter(first).chain(later).flat_map(move |page| {
        let message = |id: i64| sse::Event::default().id(id.to_string());
        // A message without data moves the client's `Last-Event-ID` past filtered events.
        let skip = (page.events.is_empty() && page.next > last_id).then(|| message(page.next));
        last_id = page.events.last().map_or(page.next, |(id, _)| *id);
        let events = page.events.into_iter();
        stream::iter(
            events
                .map(move |(id, json)| message(id).data(json))
                .chain(skip),
        )
    });
    // Some clients and proxies pass on nothing before the first byte of the body.
    let messages = stream::iter([sse::Event::default().comment("open")])
        .chain(messages)
        .map(Ok::<_, Infallible>)
        .take_until(events.shutdown.clone().cancelled_owned());
    let stream = Sse::new(messages).keep_alive(KeepAlive::default());
    ([("x-accel-buffering", "no")], stream).into_response()
}
