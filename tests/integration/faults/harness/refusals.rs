//! Guarantee 2: each `insufficient_stock` is checked against the levels in the feed.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use serde_json::Value;

use super::catalogue::{CHOICE, MEMBERS, units_of_hall};
use super::history::Operation;
use super::replay::{Replay, list, number, text, units};

/// A refusal must fit a level that the SKU really had while the request was under way: after
/// every order that had been answered before it was sent, and decided before its own answer.
pub fn never_undersold(history: &[Operation], replay: &Replay, found: &mut Vec<String>) {
    let floors = floors(history, replay);
    let is_refusal = |operation: &&Operation| operation.answer["code"] == "insufficient_stock";
    for operation in history.iter().filter(is_refusal) {
        let (answer, sku) = (&operation.answer, text(&operation.answer["sku"]));
        let floors = floors.get(sku).map_or(&[][..], Vec::as_slice);
        let floor = floors[..floors.partition_point(|(at, _)| *at < operation.first_sent)].last();
        let floor = floor.map_or(0, |(_, floor)| *floor);
        let past = &replay.stocks[sku].past;
        let since = &past[past.partition_point(|(place, ..)| *place < floor)..];
        let mut levels = since
            .iter()
            .take_while(|(_, decided, _)| *decided <= operation.answered)
            .map(|(.., level)| *level);
        let fits_a_level = match operation.request.order_action() {
            None if sku != CHOICE => levels.any(|level| answer["available"] == level),
            // The figures depend on the order's other lines, and on the units that it had.
            edit => {
                let states = edit.into_iter().flat_map(|(id, _)| replay.past(id));
                let own = states
                    .map(|event| taken(&event["data"]["items"], sku))
                    .min();
                let wanted = wanted(&operation.request.body["items"], sku);
                levels.any(|level| level + own.unwrap_or(0) < wanted)
            }
        };
        if answer["available"].as_i64() >= answer["requested"].as_i64() || !fits_a_level {
            found.push(format!(
                "2 the stock was never as low as {operation:?} says"
            ));
        }
    }
}

/// By SKU and time: the latest place in the feed of an order that had been answered by then.
/// Only orders on the SKU itself count, as the feed orders changes per SKU.
fn floors<'a>(
    history: &'a [Operation],
    replay: &Replay,
) -> HashMap<&'a str, Vec<(DateTime<Utc>, usize)>> {
    let placed = history.iter().filter(|operation| operation.is_placement());
    let mut known = Vec::from_iter(placed.filter_map(|it| Some((it, replay.place_in_feed(it)?))));
    known.sort_by_key(|(order, _)| order.answered);
    let mut floors = HashMap::<_, Vec<(_, usize)>>::new();
    for (order, place) in known {
        for (sku, _) in units(&order.answer["items"]) {
            let floors = floors.entry(sku).or_default();
            let floor = floors.last().map_or(0, |(_, floor)| *floor);
            floors.push((order.answered, floor.max(place)));
        }
    }
    floors
}

fn taken(items: &Value, sku: &str) -> i64 {
    let of_sku = units(items).filter(|(taken, _)| *taken == sku);
    of_sku.map(|(_, units)| units).sum()
}

/// The most that `items` can need of `sku`, or of the stock behind it.
fn wanted(items: &Value, sku: &str) -> i64 {
    let each = |named: &str| match (sku, named) {
        _ if sku == named => 1,
        (CHOICE, _) => {
            units_of_hall(named).max((named == "hall" || MEMBERS.contains(&named)).into())
        }
        ("hall", CHOICE) => 1,
        ("hall", _) => units_of_hall(named),
        (_, CHOICE) => MEMBERS.contains(&sku).into(),
        _ => 0,
    };
    let need = |item: &Value| number(&item["quantity"]) * each(text(&item["sku"]));
    list(items).iter().map(need).sum()
}
