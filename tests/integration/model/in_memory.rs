//! The decision function against the model, one by one and in random groups.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use stocklock::domain::{
    Answer, Cause, Command, IdempotencyKey, KeyedCommand, Request, Sku, Status, Time, Transition,
    WorkingSet, decide, parse, to_json,
};
use stocklock::txlock::outbox::EventLine;
use uuid::Uuid;

use super::shop::{Shop, Step, shown};
use super::steps::{Call, ops};

fn order_id(key: usize) -> Uuid {
    IdempotencyKey::derive(&[0; 32], "client", &key.to_string(), &())
        .unwrap()
        .id
}

/// The clock moves only when a step notes the time.
fn time_of(step: usize) -> Time {
    Time::parse("2030-01-01T00:00:00Z")
        .unwrap()
        .plus_seconds(step as i64)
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
        Call::Transfer(json) => Command::Transfer(body(json)),
        Call::Count(sku, units, step) => Command::Adjust(
            Sku::new(sku).unwrap(),
            body(&json!({"counted": units, "counted_at": time_of(*step)})),
        ),
        _ => {
            let json = call.as_command(key, |order| order_id(order).to_string());
            let command: KeyedCommand = body(&json.unwrap());
            command.split(call.is_by_admin()).unwrap().1
        }
    };
    Request {
        key: IdempotencyKey::derive(&[0; 32], "client", &key.to_string(), &command).ok(),
        ..command.into()
    }
}

#[derive(Default)]
struct Run {
    rows: WorkingSet,
    /// Stands in for the ledger: what entered or left each shelf, and when.
    ledger: Vec<(Sku, Time, i64)>,
    group: Vec<Request>,
    answers: Vec<Answer>,
    events: String,
}

impl Run {
    fn of(steps: &[Step], mut ends_group: impl FnMut() -> bool) -> Self {
        let mut run = Self::default();
        run.rows.now = time_of(0);
        for step in steps {
            match step {
                Step::Send { key, call, .. } => run.group.push(request(*key, call)),
                Step::Sweep(key) => run
                    .group
                    .push(Command::Order(order_id(*key), Transition::Expire).into()),
                Step::NoteTime(step) => {
                    run.commit();
                    run.rows.now = time_of(step + 1);
                }
                Step::Backdate(key) => {
                    run.commit();
                    run.rows.orders.get_mut(&order_id(*key)).unwrap().expires_at =
                        Some(run.rows.now);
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
        let wanted = self.rows.customer_units_for(self.group.iter()).into_iter();
        self.rows.customer_units = wanted
            .map(|(customer, sku)| {
                let live = self.rows.orders.values().filter(|order| {
                    order.customer.as_ref() == Some(&customer)
                        && !matches!(order.status, Status::Cancelled | Status::Expired)
                });
                let units = live.flat_map(|order| &order.lines).flat_map(|line| {
                    let taken = line.counts_for().filter(|(taken, _)| **taken == sku);
                    taken.map(|(_, each)| each * line.remaining())
                });
                let units = units.sum();
                ((customer, sku), units)
            })
            .collect();
        for (sku, count) in self
            .group
            .iter()
            .filter_map(|request| request.command.count())
        {
            let time = count.time().unwrap();
            let since = self
                .ledger
                .iter()
                .filter(|(of, at, _)| of == sku && *at > time);
            let units = since.map(|(.., units)| units).sum();
            self.rows.shelf_changes.insert((sku.clone(), time), units);
        }
        let decision = decide(&mut self.rows, self.group.iter()).unwrap();
        for (sku, change) in &decision.changes.stocks {
            let moved = change
                .movements
                .iter()
                .filter(|it| it.cause != Cause::Counted);
            self.ledger
                .extend(moved.map(|it| (sku.clone(), self.rows.now, it.change.on_hand())));
        }
        let sent = self
            .group
            .drain(..)
            .zip(decision.outcomes)
            .filter(|(request, _)| request.key.is_some());
        self.answers
            .extend(sent.map(|(_, outcome)| outcome.answer()));
        self.events += &decision.changes.events;
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_time: 5_000, ..Default::default() })]

    #[test]
    fn any_grouping_gives_the_models_results(ops in ops(120), ends in prop::collection::vec(prop::bool::weighted(0.15), 50)) {
        let shop = Shop::after(&ops);
        let alone = Run::of(&shop.steps, || true);
        let mut ends = ends.into_iter().cycle();
        let grouped = Run::of(&shop.steps, || ends.next().unwrap());
        prop_assert_eq!((&alone.answers, &alone.events), (&grouped.answers, &grouped.events));
        prop_assert_eq!((&alone.rows.stocks, &alone.rows.orders), (&grouped.rows.stocks, &grouped.rows.orders));

        let sent = shop.steps.iter().filter(|step| matches!(step, Step::Send { .. }));
        for (step, answer) in sent.zip(&alone.answers) {
            step.assert_answered(&serde_json::from_str(&answer.body).unwrap(), Some(answer.replayed));
        }
        let stocked = alone.rows.stocks.values().filter(|stock| !stock.is_choice());
        let counters: BTreeMap<_, _> = stocked.clone().map(|stock| {
            let c = stock.counters;
            (stock.sku.to_string(), [c.total, c.available(), c.held, c.sold, c.shipped])
        }).collect();
        prop_assert_eq!(counters, shop.counters());
        let on_hand = stocked.map(|stock| (stock.sku.to_string(), stock.counters.on_hand()));
        prop_assert_eq!(on_hand.collect::<BTreeMap<_, _>>(), shop.shelves());
        for (key, expected) in shop.orders() {
            let order = to_json(&alone.rows.orders[&order_id(key)].view());
            prop_assert_eq!(shown(&serde_json::from_str(&order).unwrap()), expected);
        }
        let types = alone.events.lines().map(|line| EventLine::parse(line).unwrap().event_type);
        prop_assert_eq!(types.filter(|name| name.starts_with("order.")).collect::<Vec<_>>(), shop.events);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// Each of four SKUs has a total, and what it draws from two pools. Any of the six may be a member.
    #[test]
    fn a_line_on_a_choice_gets_exactly_its_orderable(
        pools in [0..40i64, 0..40i64],
        skus in prop::array::uniform4((0..20i64, [0..4i64, 0..4i64])),
        members in prop::sample::subsequence(vec!["p0", "p1", "s0", "s1", "s2", "s3"], 1..=6).prop_shuffle(),
    ) {
        let pools = (0..).zip(pools).map(|(n, total)| json!({"sku": format!("p{n}"), "total": total}));
        let skus = (0..).zip(skus).map(|(n, (total, each))| {
            let draws = (0..).zip(each).filter(|(_, each)| *each > 0);
            let draws = draws.map(|(pool, each)| json!({"sku": format!("p{pool}"), "quantity": each}));
            json!({"sku": format!("s{n}"), "total": total, "draws_from": Vec::from_iter(draws)})
        });
        let creates = pools.chain(skus).chain([json!({"sku": "any", "choose_from": members})]);
        let creates = Vec::from_iter((0..).zip(creates).map(|(key, it)| request(key, &Call::Create(it))));
        let mut rows = WorkingSet::default();
        let created = decide(&mut rows, creates.iter()).unwrap().outcomes;
        let choice: Value = serde_json::from_str(&created[6].answer().body).unwrap();
        let orderable = choice["orderable"].as_i64().unwrap();

        let mut buy = |quantity: i64| {
            let order = json!({"items": [{"sku": "any", "quantity": quantity}]});
            let command = Command::Place(parse(order.to_string().as_bytes()).unwrap());
            let key = IdempotencyKey::derive(&[0; 32], "buyer", &quantity.to_string(), &command).ok();
            let request = Request { key, ..command.into() };
            decide(&mut rows, [&request].into_iter()).unwrap().outcomes[0].answer()
        };
        let refusal: Value = serde_json::from_str(&buy(orderable + 1).body).unwrap();
        prop_assert_eq!(&refusal["available"], orderable);
        prop_assert!(orderable == 0 || buy(orderable).status == 201);
    }
}
