//! The commands of a random sequence, and their JSON.

use proptest::collection::vec;
use proptest::option::weighted;
use proptest::prelude::*;
use serde_json::{Value, json};

/// SKUs are numbers below this, so that commands meet.
pub const SKUS: u8 = 5;

/// The next numbers, up to this one, are choices.
pub const SKUS_AND_CHOICES: u8 = 7;

pub type Lines = Vec<(u8, i64)>;

/// A line of an order. `prefer` and `split` are sent only for a choice.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Item {
    pub sku: u8,
    pub quantity: i64,
    pub prefer: Option<u8>,
    pub split: bool,
}

/// Units of an order to ship or refund.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Part {
    /// In an [`Op`], this counts through the order's SKUs; the model puts the SKU in its place.
    pub sku: u8,
    pub quantity: i64,
    /// How many of a refund's units had shipped.
    pub shipped: Option<i64>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    Total(i64),
    PerOrder(Option<i64>),
    PerCustomer(Option<i64>),
    Paused(bool),
    Ended(bool),
    Archived(bool),
    Members(Vec<u8>),
    /// With `ignore_earlier_sales`.
    Draws(Lines, bool),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// The payment, and its revision. In an [`Op`], that counts back from the order's.
    Confirm(Option<u8>, Option<i64>),
    Cancel,
    /// With the shipment's reference.
    Ship(Option<Part>, Option<u8>),
    Refund {
        part: Option<Part>,
        restock: Option<bool>,
        to: Option<u8>,
    },
    Edit {
        items: Option<Vec<Item>>,
        /// In an [`Op`]: the model adds the order's first item, with this many units more.
        first_item_gains: Option<i64>,
        customer: Option<u8>,
        is_by_admin: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    Create(u8, i64),
    Edit(u8, Edit),
    Adjust(u8, i64),
    CreateChoice(u8, Vec<u8>),
    Transfer(u8, u8, i64),
    /// Units vanish from the shelf, or turn up on it, and nobody tells the service.
    Drift(u8, i64),
    /// Somebody counts the shelf, and notes the time.
    TakeCount(u8),
    /// Posts one of the counts taken so far, counted back from the latest.
    PostCount(usize),
    Place {
        items: Vec<Item>,
        customer: Option<u8>,
        hold: bool,
    },
    /// On one of the orders placed so far, counted back from the latest.
    Act(usize, Action),
    /// That order's hold runs out. The action, if any, may come before the sweep.
    Lapse(usize, Option<Action>),
    /// Sends an earlier request again, counted back from the latest.
    Repeat(usize),
}

fn lines(most: usize) -> impl Strategy<Value = Lines> {
    vec((0..SKUS, 1..4i64), 1..=most)
}

/// No choice is named twice.
fn order_items() -> impl Strategy<Value = Vec<Item>> {
    let sku = prop_oneof![3 => 0..SKUS, 2 => SKUS..SKUS_AND_CHOICES];
    let quantity = prop_oneof![6 => 1..4i64, 1 => 4..12i64];
    let parts = (
        sku,
        quantity,
        weighted(0.2, 1..SKUS),
        prop::bool::weighted(0.8),
    );
    let item = parts.prop_map(|(sku, quantity, prefer, split)| Item {
        sku,
        quantity,
        prefer,
        split,
    });
    vec(item, 1..=2).prop_map(|mut items| {
        items.dedup_by(|a, b| a.sku == b.sku && a.sku >= SKUS);
        items
    })
}

fn action() -> impl Strategy<Value = Action> {
    let part = || {
        (0..3u8, 1..3i64, weighted(0.25, 0..2i64)).prop_map(|(sku, quantity, shipped)| Part {
            sku,
            quantity,
            shipped,
        })
    };
    let revision = weighted(0.8, prop_oneof![5 => Just(0), 1 => Just(1)]);
    let restock = weighted(0.85, any::<bool>());
    let edit = (
        weighted(0.6, order_items()),
        weighted(0.6, -2..4i64),
        weighted(0.3, 0..3u8),
        prop::bool::weighted(0.7),
    );
    prop_oneof![
        3 => (weighted(0.8, 0..2u8), revision).prop_map(|(payment, revision)| Action::Confirm(payment, revision)),
        1 => Just(Action::Cancel),
        1 => weighted(0.5, 0..3u8).prop_map(|reference| Action::Ship(None, reference)),
        3 => (part(), weighted(0.95, 0..3u8)).prop_map(|(part, reference)| Action::Ship(Some(part), reference)),
        3 => (weighted(0.8, part()), restock, weighted(0.25, 0..SKUS)).prop_map(|(part, restock, to)| Action::Refund { part, restock, to }),
        4 => edit.prop_map(|(items, first_item_gains, customer, is_by_admin)| Action::Edit { items, first_item_gains, customer, is_by_admin }),
    ]
}

pub fn ops(count: usize) -> impl Strategy<Value = Vec<Op>> {
    let edit = prop_oneof![
        (0..40i64).prop_map(Edit::Total),
        weighted(0.4, 2..6i64).prop_map(Edit::PerOrder),
        weighted(0.5, 3..12i64).prop_map(Edit::PerCustomer),
        prop::bool::weighted(0.15).prop_map(Edit::Paused),
        prop::bool::weighted(0.15).prop_map(Edit::Ended),
        prop::bool::weighted(0.15).prop_map(Edit::Archived),
        (
            prop_oneof![1 => Just(vec![]), 3 => lines(2)],
            prop::bool::weighted(0.7)
        )
            .prop_map(|(lines, ignore)| Edit::Draws(lines, ignore)),
    ];
    let members = prop::sample::subsequence(Vec::from_iter(0..SKUS), 1..=4).prop_shuffle();
    let rule = prop_oneof![
        weighted(0.4, 2..6i64).prop_map(Edit::PerOrder),
        weighted(0.5, 3..12i64).prop_map(Edit::PerCustomer),
        prop::bool::weighted(0.15).prop_map(Edit::Paused),
        prop::bool::weighted(0.15).prop_map(Edit::Ended),
        prop::bool::weighted(0.15).prop_map(Edit::Archived),
        members.prop_map(Edit::Members),
        Just(Edit::Members(vec![1, SKUS])),
    ];
    let op = prop_oneof![
        3 => (SKUS..SKUS_AND_CHOICES, rule).prop_map(|(sku, edit)| Op::Edit(sku, edit)),
        2 => (0..=SKUS, 0..=SKUS, 1..12i64).prop_map(|(from, to, units)| Op::Transfer(from, to, units)),
        2 => (0..SKUS, 0..30i64).prop_map(|(sku, total)| Op::Create(sku, total)),
        8 => (0..SKUS, edit).prop_map(|(sku, edit)| Op::Edit(sku, edit)),
        3 => (0..SKUS, prop_oneof![-5..0i64, 1..15i64]).prop_map(|(sku, delta)| Op::Adjust(sku, delta)),
        2 => (0..SKUS, -9..6i64).prop_map(|(sku, units)| Op::Drift(sku, units)),
        3 => (0..SKUS).prop_map(Op::TakeCount),
        4 => (0..6usize).prop_map(Op::PostCount),
        14 => (order_items(), weighted(0.9, 0..3u8), any::<bool>()).prop_map(|(items, customer, hold)| Op::Place { items, customer, hold }),
        18 => (0..4usize, action()).prop_map(|(order, action)| Op::Act(order, action)),
        3 => (0..3usize, weighted(0.7, action())).prop_map(|(order, action)| Op::Lapse(order, action)),
        2 => (0..10usize).prop_map(Op::Repeat),
    ];
    // Chance alone seldom takes one order through all its stages.
    let story = (
        order_items(),
        0..3u8,
        -1..3i64,
        0..2i64,
        vec(action(), 0..4),
    )
        .prop_map(|(items, customer, gain, stale, more)| {
            let edit = Action::Edit {
                items: None,
                first_item_gains: Some(gain),
                customer: None,
                is_by_admin: false,
            };
            let actions = [
                edit,
                Action::Confirm(Some(0), Some(stale)),
                Action::Confirm(Some(1), Some(0)),
            ];
            let place = Op::Place {
                items,
                customer: Some(customer),
                hold: true,
            };
            let actions = actions
                .into_iter()
                .chain(more)
                .map(|action| Op::Act(0, action));
            Vec::from_iter([place].into_iter().chain(actions))
        });
    let ops = prop_oneof![15 => op.prop_map(|op| vec![op]), 1 => story];
    vec(ops, 1..=count).prop_map(|ops| {
        (1..SKUS)
            .map(|sku| Op::Create(sku, 20))
            .chain([
                Op::CreateChoice(SKUS, vec![1, 2, 3]),
                Op::CreateChoice(SKUS + 1, vec![4, 2]),
            ])
            .chain(ops.concat())
            .collect()
    })
}

pub fn sku(number: u8) -> String {
    format!("sku-{number}")
}

fn items(lines: &Lines) -> Value {
    lines
        .iter()
        .map(|(number, quantity)| json!({"sku": sku(*number), "quantity": quantity}))
        .collect()
}

fn skus(numbers: &[u8]) -> Value {
    numbers.iter().copied().map(sku).collect()
}

fn ordered(items: &[Item]) -> Value {
    let line = |item: &Item| {
        let mut line = json!({"sku": sku(item.sku), "quantity": item.quantity});
        if item.sku >= SKUS {
            line["prefer"] = item.prefer.map(|member| skus(&[member])).into();
            line["split"] = (!item.split).then_some(false).into();
        }
        without_nulls(line)
    };
    items.iter().map(line).collect()
}

fn without_nulls(mut object: Value) -> Value {
    object
        .as_object_mut()
        .unwrap()
        .retain(|_, value| !value.is_null());
    object
}

pub fn customer(number: Option<u8>) -> Option<String> {
    number.map(|number| format!("c{number}"))
}

/// A request as the API takes it. An order is named by the key that placed it.
#[derive(Clone, Debug, PartialEq)]
pub enum Call {
    Create(Value),
    Patch(String, Value),
    Adjust(String, Value),
    /// The SKU, the units, and the step at which they were counted.
    Count(String, i64, usize),
    Place(Value),
    Transfer(Value),
    /// The order, the name of the command, and the body.
    Order(usize, &'static str, Value),
    /// With a checkout key.
    EditAsBuyer(usize, Value),
}

impl Call {
    /// Its entry in `POST /v1/commands`, if there is such a command.
    pub fn as_command(&self, key: usize, id: impl Fn(usize) -> String) -> Option<Value> {
        let with = |body: &Value, field: &str, value: String| {
            let mut body = body.clone();
            body[field] = value.into();
            body
        };
        let (name, body) = match self {
            Self::Place(body) => ("place", body.clone()),
            Self::Adjust(sku, body) => ("adjust", with(body, "sku", sku.clone())),
            Self::Order(order, name, body) => (*name, with(body, "order_id", id(*order))),
            Self::EditAsBuyer(order, body) => ("edit", with(body, "order_id", id(*order))),
            _ => return None,
        };
        Some(json!({"idempotency_key": key.to_string(), name: body}))
    }

    pub fn is_by_admin(&self) -> bool {
        !matches!(self, Self::EditAsBuyer(..))
    }
}

impl Action {
    pub fn call(&self, order: usize) -> Call {
        let parts = |part: &Option<Part>, is_refund: bool| {
            part.map(|part| {
                let shipped = part.shipped.filter(|_| is_refund);
                [without_nulls(
                    json!({"sku": sku(part.sku), "quantity": part.quantity, "shipped": shipped}),
                )]
            })
        };
        let (name, body) = match self {
            Self::Confirm(payment, revision) => (
                "confirm",
                json!({"payment_reference": payment.map(|n| format!("pay-{n}")), "revision": revision}),
            ),
            Self::Cancel => ("cancel", json!({})),
            Self::Ship(part, reference) => (
                "ship",
                json!({"items": parts(part, false), "shipment_reference": reference.map(|n| format!("parcel-{n}"))}),
            ),
            Self::Refund { part, restock, to } => (
                "refund",
                json!({"items": parts(part, true), "restock": restock, "restock_to": to.map(sku)}),
            ),
            Self::Edit {
                items, customer, ..
            } => (
                "edit",
                json!({"items": items.as_deref().map(ordered), "customer": self::customer(*customer)}),
            ),
        };
        match self {
            Self::Edit {
                is_by_admin: false, ..
            } => Call::EditAsBuyer(order, without_nulls(body)),
            _ => Call::Order(order, name, without_nulls(body)),
        }
    }
}

impl Op {
    /// For the operations that name no earlier one.
    pub fn call(&self) -> Call {
        match self {
            Self::Create(number, total) => {
                Call::Create(json!({"sku": sku(*number), "total": total}))
            }
            Self::Edit(number, edit) => Call::Patch(
                sku(*number),
                match edit {
                    Edit::Total(total) => json!({"total": total}),
                    Edit::PerOrder(limit) => json!({"max_per_order": limit}),
                    Edit::PerCustomer(limit) => json!({"max_per_customer": limit}),
                    Edit::Paused(paused) => json!({"paused": paused}),
                    Edit::Archived(archived) => json!({"archived": archived}),
                    Edit::Members(members) => json!({"choose_from": skus(members)}),
                    Edit::Ended(ended) => {
                        json!({"sale_ends_at": ended.then_some("2001-01-01T00:00:00Z")})
                    }
                    Edit::Draws(lines, ignore) => {
                        json!({"draws_from": items(lines), "ignore_earlier_sales": ignore})
                    }
                },
            ),
            Self::Adjust(number, delta) => Call::Adjust(sku(*number), json!({"delta": delta})),
            Self::CreateChoice(number, members) => {
                Call::Create(json!({"sku": sku(*number), "choose_from": skus(members)}))
            }
            Self::Transfer(from, to, units) => {
                Call::Transfer(json!({"from": sku(*from), "to": sku(*to), "quantity": units}))
            }
            Self::Place {
                items,
                customer,
                hold,
            } => Call::Place(json!({
                "items": ordered(items), "customer": self::customer(*customer), "hold_seconds": hold.then_some(3600)
            })),
            _ => unreachable!(),
        }
    }
}
