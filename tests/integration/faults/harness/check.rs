//! The six guarantees. Each violation starts with the number of the one that it breaks.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use serde_json::Value;
use stocklock::txlock::RedisHandle;

use super::catalogue::{BUSY_SKUS, CHOICE};
use super::history::Operation;
use super::ledger::Ledger;
use super::refusals::never_undersold;
use super::replay::{Replay, list, number, text, units};
use super::workload::Shop;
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

    assert_all_kinds_succeeded(history);
    never_oversold(api, &replay, &mut found).await;
    never_undersold(history, &replay, &mut found);
    let ledger = Ledger::read(api, replay.stocks.keys().copied()).await;
    answers_are_durable(history, &orders, &replay, &ledger, &mut found);
    only_what_was_paid_is_confirmed(history, &replay, &mut found);
    reports_match_the_events(api, &orders, &replay, &mut found).await;
    same_key_same_answer(shop, history, &orders, &mut found).await;
    events_match_changes(history, &events, &orders, &replay, &mut found);
    batches_keep_their_order(history, &replay, &mut found);
    if found.is_empty() {
        stream_equals_feed(deployment, &events, &mut found).await;
    }
    found
}

/// A run in which a kind of command never works would check nothing about it.
fn assert_all_kinds_succeeded(history: &[Operation]) {
    let granted = history.iter().filter(|operation| operation.status < 300);
    let fields = granted.flat_map(|it| it.request.body.as_object().unwrap().keys());
    let fields: HashSet<&str> = fields.map(String::as_str).collect();
    for field in [
        "delta",
        "counted",
        "from",
        "archived",
        "shipment_reference",
        "restock",
    ] {
        assert!(fields.contains(field), "no request with {field} succeeded");
    }
}

async fn never_oversold(api: &Api, replay: &Replay<'_>, found: &mut Vec<String>) {
    let skus = Vec::from_iter(replay.stocks.keys());
    let counters = rush(skus.len(), |n| api.counters(skus[n])).await;
    for (sku, [total, available, held, sold, _]) in skus.into_iter().zip(counters) {
        if [total, held, sold] != replay.counters(sku)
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

/// The event that a transition's answer promises, for the order that it is about.
fn promise(operation: &Operation) -> Option<(&str, &'static str)> {
    let (id, action) = operation.request.order_action()?;
    let event = match (action, operation.status) {
        ("confirm", 200) => "order.confirmed",
        ("confirm", 409) => "order.confirm_refused",
        ("cancel", 200) => "order.cancelled",
        ("extend", 200) => "order.extended",
        ("ship", 200) => "order.shipped",
        ("refunds", 200) => "order.refunded",
        ("edit", 200) => "order.edited",
        _ => return None,
    };
    Some((id, event))
}

fn is_same_content(one: &Value, other: &Value) -> bool {
    let fields = ["items", "revision", "customer"];
    fields.iter().all(|field| one[field] == other[field])
}

/// Whether `order` has the customer and the units that `request` names.
fn is_as_asked(request: &Value, order: &Value) -> bool {
    let (asked, items) = (list(&request["items"]), list(&order["items"]));
    let names =
        |line: &Value, item: &Value| [&item["sku"], &item["chosen_for"]].contains(&&line["sku"]);
    let (named, others): (Vec<&Value>, Vec<&Value>) = items
        .iter()
        .partition(|item| asked.iter().any(|line| names(line, item)));
    let quantity = |item: &Value| number(&item["quantity"]);
    let is_covered = |line: &Value| {
        let of_line = items.iter().filter(|item| names(line, item));
        of_line.map(quantity).sum::<i64>() >= quantity(line)
    };
    let has_the_items = asked.iter().all(is_covered)
        && asked.iter().map(quantity).sum::<i64>() == named.into_iter().map(quantity).sum::<i64>()
        && others
            .iter()
            .all(|item| item["quantity"] == item["refunded"]);
    (request["customer"].is_null() || request["customer"] == order["customer"])
        && (asked.is_empty() || has_the_items)
}

fn answers_are_durable(
    history: &[Operation],
    orders: &[Value],
    replay: &Replay,
    ledger: &Ledger,
    found: &mut Vec<String>,
) {
    let stored: HashMap<&str, &Value> = orders.iter().map(|it| (text(&it["id"]), it)).collect();
    for operation in history {
        let Operation {
            request,
            status,
            answer,
            ..
        } = operation;
        let was_as_answered = || {
            let mut past = replay.past(text(&answer["id"]));
            is_as_asked(&request.body, answer)
                && past.any(|it| is_same_content(&it["data"], answer))
        };
        let is_kept = match promise(operation) {
            // An edit that changes nothing has no event.
            Some((_, "order.edited")) => was_as_answered(),
            Some((id, event)) => replay.past(id).any(|it| it["type"] == event),
            None if *status == 201 => stored.contains_key(text(&answer["id"])) && was_as_answered(),
            None => [200, 409].contains(status) && ledger.bears_out(operation),
        };
        let parcels_are_right = request.order_action().is_none_or(|(id, _)| {
            let reference = &request.body["shipment_reference"];
            let parcels = stored.get(id).map_or(&[][..], |it| list(&it["shipments"]));
            let parcels = parcels
                .iter()
                .filter(|it| it["shipment_reference"] == *reference);
            reference.is_null() || parcels.count() == usize::from(*status == 200)
        });
        if !is_kept || !parcels_are_right {
            found.push(format!("3 the final state does not bear out {operation:?}"));
        }
    }
}

/// A hold is confirmed only at a revision that a successful payment named.
fn only_what_was_paid_is_confirmed(
    history: &[Operation],
    replay: &Replay,
    found: &mut Vec<String>,
) {
    let paid = history.iter().filter_map(|operation| {
        let (id, _) = promise(operation).filter(|(_, event)| *event == "order.confirmed")?;
        let body = &operation.request.body;
        let revision = body["revision"].as_i64().unwrap_or(1);
        Some((id, text(&body["payment_reference"]), revision))
    });
    let paid: HashSet<_> = paid.collect();
    for id in replay.orders.keys() {
        for event in replay.past(id).skip(1) {
            let order = &event["data"];
            let payment = (
                *id,
                text(&order["payment_reference"]),
                number(&order["revision"]),
            );
            if event["type"] == "order.confirmed" && !paid.contains(&payment) {
                found.push(format!("6 nobody paid for {event}"));
            }
        }
    }
}

/// The summaries behind them were written while the faults struck.
async fn reports_match_the_events(
    api: &Api,
    orders: &[Value],
    replay: &Replay<'_>,
    found: &mut Vec<String>,
) {
    let report = api.get("/v1/reports/sales").await.expect(200);
    let mut kept = HashMap::<&str, i64>::new();
    for row in list(&report["data"]) {
        *kept.entry(text(&row["sku"])).or_default() +=
            number(&row["sold"]) - number(&row["refunded"]);
    }
    for (sku, stock) in replay.stocks.iter().filter(|(sku, _)| **sku != CHOICE) {
        if kept.get(sku).copied().unwrap_or(0) != stock.sold {
            found.push(format!(
                "5 the sales report of {sku} differs from its events"
            ));
        }
    }
    for sku in [BUSY_SKUS[0], CHOICE, "item-1"] {
        let path = format!("/v1/orders?sku={sku}&sort=newest&limit=1000");
        let has_sku = |order: &&Value| units(&order["items"]).any(|(taken, _)| taken == sku);
        let expected = orders
            .iter()
            .rev()
            .filter(has_sku)
            .map(|order| &order["id"]);
        if !api
            .all(&path)
            .await
            .iter()
            .map(|order| &order["id"])
            .eq(expected)
        {
            found.push(format!(
                "5 the list of {sku} differs from the list of all orders"
            ));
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
    let mut edits = HashMap::<&str, Vec<&Value>>::new();
    for operation in history {
        if let Some((id, "order.edited")) = promise(operation) {
            edits.entry(id).or_default().push(&operation.answer);
        }
    }
    for order in orders {
        let id = text(&order["id"]);
        let past = replay.orders.get(id).map_or(&[][..], Vec::as_slice);
        let asked = |event| promised.get(&(id, event)).copied().unwrap_or(0);
        let is_unasked = |(_, event): &(usize, &Value)| {
            let kind = match text(&event["type"]) {
                "order.payment_recorded" => "order.confirmed",
                kind => kind,
            };
            let mut answers = edits.get(id).into_iter().flatten();
            match kind {
                "order.expired" => false,
                "order.edited" => !answers.any(|answer| is_same_content(answer, &event["data"])),
                _ => !promised.contains_key(&(id, kind)),
            }
        };
        let emitted = |kind: &str| past.iter().filter(|(_, it)| it["type"] == kind).count();
        let ends_alike = past.last().is_some_and(|(_, last)| {
            ["status", "items", "revision", "customer", "shipments"]
                .iter()
                .all(|field| last["data"][field] == order[field])
        });
        if !ends_alike
            || emitted("order.refunded") != asked("order.refunded")
            || emitted("order.edited") > asked("order.edited")
            || emitted("order.shipped") > asked("order.shipped")
            || past[1..].iter().any(is_unasked)
        {
            found.push(format!("5 {past:?} are not the changes of {order}"));
        }
    }
    let stock_changes = history.iter().map(
        |Operation {
             request,
             status,
             answer,
             ..
         }| {
            let is_short_count =
                answer["code"] == "below_committed" && !request.body["counted"].is_null();
            match *status == 200 || is_short_count {
                true if request.path == "/v1/transfers" => 2,
                true if request.path.starts_with("/v1/stock/") => 1,
                _ => 0,
            }
        },
    );
    if events
        .iter()
        .filter(|event| event["type"] == "stock.changed")
        .count()
        > stock_changes.sum()
    {
        found.push("5 there are more stock changes than were asked for".into());
    }
}

fn batches_keep_their_order(history: &[Operation], replay: &Replay, found: &mut Vec<String>) {
    let places: HashMap<&str, usize> = history
        .iter()
        .filter(|operation| operation.is_placement())
        .filter_map(|order| Some((order.request.key.as_str(), replay.place_in_feed(order)?)))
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
