//! The six guarantees. Each violation starts with the number of the one that it breaks.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use reqwest::Method;
use serde_json::Value;
use stocklock::txlock::RedisHandle;

use super::history::Operation;
use super::replay::{Replay, text};
use super::workload::{SKUS, Shop};
use crate::servers::eventually;
use crate::support::{Api, Deployment, rush};

pub async fn all(shop: &Shop, deployment: &Deployment, history: &[Operation]) -> Vec<String> {
    let short_holds = "SELECT count(*) FROM orders WHERE status = 'held' AND expires_at < now() + interval '1 minute'";
    eventually("the short holds have expired", async || {
        deployment.count(short_holds).await == 0
    })
    .await;
    // An instance of its own has no connection that a fault has left behind.
    let api = &deployment.start().await;
    let events = api.all("/v1/events?limit=1000").await;
    let orders = api.all("/v1/orders?limit=1000").await;
    let mut replay = Replay::of(&events);
    let mut found = std::mem::take(&mut replay.violations);

    never_oversold(api, &replay, &mut found).await;
    never_undersold(history, &replay, &mut found);
    answers_are_durable(api, history, &orders, &replay, &mut found).await;
    same_key_same_answer(shop, history, &orders, &mut found).await;
    events_match_changes(history, &events, &orders, &replay, &mut found);
    batches_keep_their_order(history, &replay, &mut found);
    if found.is_empty() {
        stream_equals_feed(deployment, &events, &mut found).await;
    }
    found
}

async fn never_oversold(api: &Api, replay: &Replay<'_>, found: &mut Vec<String>) {
    for sku in SKUS {
        let ([total, available, held, sold, _], stock) =
            (api.counters(sku).await, &replay.stocks[sku]);
        if [total, held, sold] != [stock.total, stock.held, stock.sold]
            || available != total - held - sold
            || available < 0
        {
            found.push(format!(
                "1 the counters of {sku} differ from what its orders took"
            ));
        }
    }
    let audit = api.get("/v1/audit").await;
    if audit["ok"] != true {
        found.push(format!("1 the audit found {:.1000}", audit.text));
    }
}

fn place_in_feed(operation: &Operation, replay: &Replay) -> Option<usize> {
    Some(replay.orders.get(text(&operation.answer["id"]))?.first()?.0)
}

/// A refusal must quote a level that the SKU really had while the request was under way: after
/// every order that had been answered before it was sent, and decided before its own answer.
fn never_undersold(history: &[Operation], replay: &Replay, found: &mut Vec<String>) {
    let placed = history.iter().filter(|operation| operation.is_placement());
    let mut known: Vec<_> = placed
        .filter_map(|order| Some((order.answered, place_in_feed(order, replay)?, order)))
        .collect();
    known.sort_by_key(|(answered, ..)| *answered);
    for sku in SKUS {
        // Only orders on the SKU itself, as the feed orders changes per SKU.
        let of_sku = known
            .iter()
            .filter(|(.., order)| order.answer["items"][0]["sku"] == sku);
        let floors: Vec<_> = of_sku
            .scan(0, |floor, (answered, place, _)| {
                *floor = *place.max(floor);
                Some((*answered, *floor))
            })
            .collect();
        let past = &replay.stocks[sku].past;
        let refusals = history
            .iter()
            .filter(|o| o.answer["code"] == "insufficient_stock" && o.answer["sku"] == sku);
        for Operation {
            answer,
            first_sent,
            answered,
            ..
        } in refusals
        {
            let floor = floors[..floors.partition_point(|(at, _)| at < first_sent)]
                .last()
                .map_or(0, |(_, floor)| *floor);
            let since = &past[past.partition_point(|(place, ..)| *place < floor)..];
            let mut possible = since
                .iter()
                .take_while(|(_, decided, _)| decided <= answered);
            if answer["available"].as_i64() >= answer["requested"].as_i64()
                || !possible.any(|(.., left)| answer["available"] == *left)
            {
                found.push(format!("2 the stock was never as low as {answer} says"));
            }
        }
    }
}

/// The event that a transition's 200 promises, for the order that it is about.
fn promise(operation: &Operation) -> Option<(&str, &'static str)> {
    let (id, action) = operation
        .request
        .path
        .strip_prefix("/v1/orders/")?
        .split_once('/')?;
    let event = match (action, operation.status) {
        ("confirm", 200) => "order.confirmed",
        ("confirm", 409) => "order.confirm_refused",
        ("cancel", 200) => "order.cancelled",
        ("extend", 200) => "order.extended",
        ("ship", 200) => "order.shipped",
        ("refunds", 200) => "order.refunded",
        _ => return None,
    };
    Some((id, event))
}

async fn answers_are_durable(
    api: &Api,
    history: &[Operation],
    orders: &[Value],
    replay: &Replay<'_>,
    found: &mut Vec<String>,
) {
    let stored: HashSet<&str> = orders.iter().map(|order| text(&order["id"])).collect();
    let mut adjustments: HashMap<String, usize> = HashMap::new();
    for sku in SKUS {
        for movement in api
            .all(&format!("/v1/stock/{sku}/movements?limit=1000"))
            .await
        {
            *adjustments
                .entry(text(&movement["reason"]).into())
                .or_default() += 1;
        }
    }
    for operation in history {
        let Operation {
            request,
            status,
            answer,
            ..
        } = operation;
        let is_kept = match promise(operation) {
            Some((id, event)) => replay
                .orders
                .get(id)
                .is_some_and(|past| past.iter().any(|(_, e)| e["type"] == event)),
            None if *status == 201 => stored.contains(text(&answer["id"])),
            None if request.path.ends_with("adjustments") => {
                adjustments.get(&request.key) == (*status == 200).then_some(&1)
            }
            None => [200, 409].contains(status),
        };
        if !is_kept {
            found.push(format!("3 the final state does not bear out {operation:?}"));
        }
    }
}

async fn same_key_same_answer(
    shop: &Shop,
    history: &[Operation],
    orders: &[Value],
    found: &mut Vec<String>,
) {
    let granted = history.iter().filter(|operation| operation.status == 201);
    let mut granted: HashSet<&str> = granted
        .map(|operation| operation.request.key.as_str())
        .collect();
    for order in orders
        .iter()
        .filter(|order| !granted.remove(text(&order["reference"])))
    {
        found.push(format!(
            "4 no answer, or an answer for another order, stands behind {order}"
        ));
    }
    let troubled = history
        .iter()
        .enumerate()
        .filter(|(n, operation)| operation.attempts > 1 || n % 20 == 0);
    let troubled: Vec<&Operation> = troubled.map(|(_, operation)| operation).collect();
    let repeats = rush(troubled.len(), |n| {
        troubled[n].request.resolve(&shop.addresses, n)
    })
    .await;
    let repeats = troubled
        .into_iter()
        .zip(repeats)
        .map(|(first, again)| (first, (again.status, again.answer)));
    let twins = history
        .iter()
        .filter_map(|first| Some((first, first.twin.clone()?)));
    for (first, again) in repeats
        .chain(twins)
        .filter(|(first, again)| (first.status, &first.answer) != (again.0, &again.1))
    {
        found.push(format!("4 {again:?} is a second answer to {first:?}"));
    }
}

fn events_match_changes(
    history: &[Operation],
    events: &[Value],
    orders: &[Value],
    replay: &Replay,
    found: &mut Vec<String>,
) {
    let ids: HashSet<&str> = events.iter().map(|event| text(&event["id"])).collect();
    let is_gapless = events
        .iter()
        .zip(1..)
        .all(|(event, position): (_, u64)| text(&event["sequence"]).parse() == Ok(position));
    if ids.len() != events.len() || !is_gapless || replay.orders.len() != orders.len() {
        found.push("5 the feed has a gap, a repeated id, or an order too many or too few".into());
    }
    let mut promised: HashMap<(&str, &str), usize> = HashMap::new();
    history
        .iter()
        .filter_map(promise)
        .for_each(|promise| *promised.entry(promise).or_default() += 1);
    for order in orders {
        let id = text(&order["id"]);
        let past = replay.orders.get(id).map_or(&[][..], Vec::as_slice);
        let asked = |event| promised.get(&(id, event)).copied().unwrap_or(0);
        let is_unasked = |(_, event): &(usize, &Value)| {
            let kind = match text(&event["type"]) {
                "order.payment_recorded" => "order.confirmed",
                kind => kind,
            };
            kind != "order.expired" && !promised.contains_key(&(id, kind))
        };
        let refunds = past
            .iter()
            .filter(|(_, event)| event["type"] == "order.refunded")
            .count();
        let ends_alike = past.last().is_some_and(|(_, last)| {
            ["status", "items"]
                .iter()
                .all(|field| last["data"][field] == order[field])
        });
        if !ends_alike || refunds != asked("order.refunded") || past[1..].iter().any(is_unasked) {
            found.push(format!("5 {past:?} are not the changes of {order}"));
        }
    }
    let edits = history.iter().filter(|o| {
        o.status == 200
            && (o.request.method == Method::PATCH || o.request.path.ends_with("adjustments"))
    });
    if events
        .iter()
        .filter(|event| event["type"] == "stock.changed")
        .count()
        > edits.count()
    {
        found.push("5 there are more stock changes than were asked for".into());
    }
}

fn batches_keep_their_order(history: &[Operation], replay: &Replay, found: &mut Vec<String>) {
    let places: HashMap<&str, usize> = history
        .iter()
        .filter(|operation| operation.is_placement())
        .filter_map(|order| Some((order.request.key.as_str(), place_in_feed(order, replay)?)))
        .collect();
    for operation in history {
        let earlier = operation.follows.as_deref().and_then(|key| places.get(key));
        if places
            .get(operation.request.key.as_str())
            .is_some_and(|place| Some(place) < earlier)
        {
            found.push(format!("6 {operation:?} overtook the order before it"));
        }
    }
}

/// Delivery is at least once: without its repeats, the stream is the feed.
async fn stream_equals_feed(deployment: &Deployment, events: &[Value], found: &mut Vec<String>) {
    let mut redis = RedisHandle::open(&deployment.redis.url())
        .unwrap()
        .with_timeout(Duration::from_secs(60));
    let mut read = async |command: &str, range: &[&str]| {
        let entries: Vec<(String, Vec<String>)> = redis::cmd(command)
            .arg("stocklock:events")
            .arg(range)
            .query_async(&mut redis)
            .await
            .unwrap();
        entries
            .iter()
            .map(|(_, fields)| serde_json::from_str(fields.last().unwrap()).unwrap())
            .collect::<Vec<Value>>()
    };
    eventually("the stream has caught up", async || {
        read("XREVRANGE", &["+", "-", "COUNT", "1"]).await.first() == events.last()
    })
    .await;
    let (mut stream, mut seen) = (read("XRANGE", &["-", "+"]).await, HashSet::new());
    stream.retain(|event| seen.insert(text(&event["id"]).to_owned()));
    if stream != events {
        found.push(format!(
            "5 the stream has {} events and the feed {}, or they differ",
            stream.len(),
            events.len()
        ));
    }
}
