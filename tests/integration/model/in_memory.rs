//! The decision function against the model, one by one and in random groups.

use std::collections::{BTreeMap, HashMap};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;
use stocklock::domain::{
    Answer, Books, Command, EventLine, Key, Request, Sku, Time, Transition, decide, parse,
};
use uuid::Uuid;

use super::shop::{Shop, Step};
use super::steps::{Call, ops};

fn order_id(key: usize) -> Uuid {
    Key::derive(&[0; 32], "client", &key.to_string(), &())
        .unwrap()
        .id
}

fn request(key: usize, call: &Call) -> Request {
    fn body<T: serde::de::DeserializeOwned>(json: &Value) -> T {
        parse(json.to_string().as_bytes()).unwrap()
    }
    let command = match call {
        Call::Create(json) => Command::Create(body(json)),
        Call::Patch(sku, json) => Command::Patch {
            sku: Sku::new(sku).unwrap(),
            patch: body(json),
            if_match: None,
        },
        Call::Adjust(sku, json) => Command::Adjust(Sku::new(sku).unwrap(), body(json)),
        Call::Place(json) => Command::Place(body(json)),
        Call::Order(order, action, json) => Command::Order(
            order_id(*order),
            match *action {
                "confirm" => Transition::Confirm(body(json)),
                "ship" => Transition::Ship(body(json)),
                "refunds" => Transition::Refund(body(json)),
                _ => Transition::Cancel,
            },
        ),
    };
    Request {
        key: Key::derive(&[0; 32], "client", &key.to_string(), &command).ok(),
        command,
    }
}

#[derive(Default)]
struct Run {
    books: Books,
    /// Stands in for the table: a group sees only the counters that it asks for.
    customer_units: HashMap<(stocklock::domain::Label, Sku), i64>,
    group: Vec<Request>,
    answers: Vec<Answer>,
    events: String,
}

impl Run {
    fn of(steps: &[Step], mut ends_group: impl FnMut() -> bool) -> Self {
        let mut run = Self::default();
        run.books.now = Time::parse("2030-01-01T00:00:00Z").unwrap();
        for step in steps {
            match step {
                Step::Send { key, call, .. } => run.group.push(request(*key, call)),
                Step::Sweep(key) => run
                    .group
                    .push(Command::Order(order_id(*key), Transition::Expire).into()),
                Step::Backdate(key) => {
                    run.commit();
                    run.books
                        .orders
                        .get_mut(&order_id(*key))
                        .unwrap()
                        .expires_at = Some(run.books.now);
                }
            }
            if ends_group() {
                run.commit();
            }
        }
        run.commit();
        run
    }

    fn commit(&mut self) {
        let wanted = self.books.customer_units_for(self.group.iter()).into_iter();
        self.books.customer_units = wanted
            .filter_map(|key| Some((key.clone(), *self.customer_units.get(&key)?)))
            .collect();
        let decision = decide(&mut self.books, self.group.iter());
        for (key, units) in decision.changes.customer_units {
            *self.customer_units.entry(key).or_default() += units;
        }
        let sent = self
            .group
            .drain(..)
            .zip(decision.answers)
            .filter(|(request, _)| request.key.is_some());
        self.answers.extend(sent.map(|(_, answer)| answer));
        self.events += &decision.changes.events;
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_grouping_gives_the_models_results(ops in ops(120), ends in prop::collection::vec(prop::bool::weighted(0.15), 50)) {
        let shop = Shop::after(&ops);
        let alone = Run::of(&shop.steps, || true);
        let mut ends = ends.into_iter().cycle();
        let grouped = Run::of(&shop.steps, || ends.next().unwrap());
        prop_assert_eq!((&alone.answers, &alone.events), (&grouped.answers, &grouped.events));
        prop_assert_eq!((&alone.books.stocks, &alone.books.orders), (&grouped.books.stocks, &grouped.books.orders));

        let sent = shop.steps.iter().filter(|step| matches!(step, Step::Send { .. }));
        for (step, answer) in sent.zip(&alone.answers) {
            step.assert_answered(&serde_json::from_str(&answer.body).unwrap(), answer.replayed);
        }
        let counters: BTreeMap<_, _> = alone.books.stocks.values().map(|stock| {
            let c = stock.counters;
            (stock.sku.to_string(), [c.total, c.available(), c.held, c.sold, c.shipped])
        }).collect();
        prop_assert_eq!(counters, shop.counters());
        for (key, status) in shop.statuses() {
            prop_assert_eq!(alone.books.orders[&order_id(key)].status.name(), status);
        }
        let types = alone.events.lines().map(|line| EventLine::parse(line).unwrap().event_type);
        prop_assert_eq!(types.filter(|name| name.starts_with("order.")).collect::<Vec<_>>(), shop.events);
    }
}
