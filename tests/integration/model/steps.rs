//! The commands of a random sequence, and their JSON.

use proptest::collection::vec;
use proptest::option::weighted;
use proptest::prelude::*;
use serde_json::{Value, json};

/// SKUs are numbers below this, so that commands meet.
pub const SKUS: u8 = 5;

pub type Lines = Vec<(u8, i64)>;

#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    Total(i64),
    PerOrder(Option<i64>),
    PerCustomer(Option<i64>),
    Paused(bool),
    Ended(bool),
    /// With `ignore_earlier_sales`.
    Draws(Lines, bool),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Confirm(Option<u8>),
    Cancel,
    Ship,
    Refund(Option<Lines>, bool),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    Create(u8, i64),
    Edit(u8, Edit),
    Adjust(u8, i64),
    /// Units vanish from the shelf, or turn up on it, and nobody tells the service.
    Drift(u8, i64),
    /// Somebody counts the shelf, and notes the time.
    TakeCount(u8),
    /// Posts one of the counts taken so far, counted back from the latest.
    PostCount(usize),
    Place {
        lines: Lines,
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

fn action() -> impl Strategy<Value = Action> {
    prop_oneof![
        3 => weighted(0.8, 0..2u8).prop_map(Action::Confirm),
        1 => Just(Action::Cancel),
        3 => Just(Action::Ship),
        2 => (weighted(0.7, lines(1)), any::<bool>()).prop_map(|(lines, restock)| Action::Refund(lines, restock)),
    ]
}

pub fn ops(count: usize) -> impl Strategy<Value = Vec<Op>> {
    let edit = prop_oneof![
        (0..40i64).prop_map(Edit::Total),
        weighted(0.4, 2..6i64).prop_map(Edit::PerOrder),
        weighted(0.5, 3..12i64).prop_map(Edit::PerCustomer),
        prop::bool::weighted(0.15).prop_map(Edit::Paused),
        prop::bool::weighted(0.15).prop_map(Edit::Ended),
        (
            prop_oneof![1 => Just(vec![]), 3 => lines(2)],
            prop::bool::weighted(0.7)
        )
            .prop_map(|(lines, ignore)| Edit::Draws(lines, ignore)),
    ];
    let op = prop_oneof![
        2 => (0..SKUS, 0..30i64).prop_map(|(sku, total)| Op::Create(sku, total)),
        8 => (0..SKUS, edit).prop_map(|(sku, edit)| Op::Edit(sku, edit)),
        3 => (0..SKUS, prop_oneof![-5..0i64, 1..15i64]).prop_map(|(sku, delta)| Op::Adjust(sku, delta)),
        2 => (0..SKUS, -9..6i64).prop_map(|(sku, units)| Op::Drift(sku, units)),
        3 => (0..SKUS).prop_map(Op::TakeCount),
        4 => (0..6usize).prop_map(Op::PostCount),
        14 => (lines(2), weighted(0.9, 0..3u8), any::<bool>()).prop_map(|(lines, customer, hold)| Op::Place { lines, customer, hold }),
        10 => (0..4usize, action()).prop_map(|(order, action)| Op::Act(order, action)),
        3 => (0..3usize, weighted(0.7, action())).prop_map(|(order, action)| Op::Lapse(order, action)),
        2 => (0..10usize).prop_map(Op::Repeat),
    ];
    vec(op, 1..=count).prop_map(|ops| {
        (1..SKUS)
            .map(|sku| Op::Create(sku, 20))
            .chain(ops)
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

/// A request as the API takes it. An order is named by the key that placed it.
#[derive(Clone, Debug, PartialEq)]
pub enum Call {
    Create(Value),
    Patch(String, Value),
    Adjust(String, Value),
    /// The SKU, the units, and the step at which they were counted.
    Count(String, i64, usize),
    Place(Value),
    Order(usize, &'static str, Value),
}

impl Action {
    pub fn call(&self, order: usize) -> Call {
        let (name, body) = match self {
            Self::Confirm(payment) => (
                "confirm",
                json!({"payment_reference": payment.map(|n| format!("pay-{n}"))}),
            ),
            Self::Cancel => ("cancel", json!({})),
            Self::Ship => ("ship", json!({})),
            Self::Refund(None, restock) => ("refunds", json!({"restock": restock})),
            Self::Refund(Some(lines), restock) => (
                "refunds",
                json!({"items": items(lines), "restock": restock}),
            ),
        };
        Call::Order(order, name, body)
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
                    Edit::Ended(ended) => {
                        json!({"sale_ends_at": ended.then_some("2001-01-01T00:00:00Z")})
                    }
                    Edit::Draws(lines, ignore) => {
                        json!({"draws_from": items(lines), "ignore_earlier_sales": ignore})
                    }
                },
            ),
            Self::Adjust(number, delta) => Call::Adjust(sku(*number), json!({"delta": delta})),
            Self::Place {
                lines,
                customer,
                hold,
            } => Call::Place(json!({
                "items": items(lines), "customer": customer.map(|n| format!("c{n}")), "hold_seconds": hold.then_some(3600)
            })),
            _ => unreachable!(),
        }
    }
}
