//! What each buyer wants. It follows from the buyer's number, so it need not be stored.

use std::fmt::Write;

use anyhow::{Context, ensure};
use rand::distr::{Alphanumeric, Distribution, SampleString};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rand_distr::Zipf;

use super::driver::Call;
use super::{Args, Scenario};

/// The ledger keeps 17 bytes for each buyer.
const BUYERS_MAX: u64 = 50_000_000;

pub struct Workload {
    /// The prefix of every SKU and idempotency key, so that a run touches only its own data.
    pub name: String,
    pub skus: u32,
    pub stock: u32,
    pub buyers: u64,
    scenario: Scenario,
    popularity: Zipf<f64>,
}

pub struct Cart {
    /// No SKU appears twice.
    pub lines: Vec<Line>,
    pub intent: Intent,
}

pub struct Line {
    pub sku: u32,
    pub quantity: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    Buy,
    HoldAndPay,
    HoldAndCancel,
    HoldAndLeave,
}

impl Intent {
    pub fn ends_in_a_sale(self) -> bool {
        matches!(self, Self::Buy | Self::HoldAndPay)
    }
}

impl Workload {
    pub fn new(args: &Args) -> anyhow::Result<Self> {
        let skus = args.skus.unwrap_or(match args.scenario {
            Scenario::ManySkus | Scenario::Carts => 100,
            _ => 1,
        });
        let stock = args.stock.unwrap_or((20_000 / skus.max(1)).max(1));
        let buyers = args
            .buyers
            .map_or(2 * u64::from(stock) * u64::from(skus), u64::from);
        ensure!(
            buyers <= BUYERS_MAX,
            "{buyers} buyers are too many: set --buyers to {BUYERS_MAX} or fewer"
        );
        let popularity = Zipf::new(skus.into(), args.skew)
            .ok()
            .filter(|_| args.skew <= 10.0);
        let popularity = popularity.context("--skew must be from 0 to 10")?;
        let name = format!(
            "loadtest-{}",
            Alphanumeric.sample_string(&mut rand::rng(), 10)
        );
        Ok(Self {
            name,
            skus,
            stock,
            buyers,
            scenario: args.scenario,
            popularity,
        })
    }

    /// How many times each buyer sends the order.
    pub fn copies(&self) -> u64 {
        if self.scenario == Scenario::RetryStorm {
            5
        } else {
            1
        }
    }

    pub fn has_holds(&self) -> bool {
        self.scenario == Scenario::Holds
    }

    pub fn sku(&self, number: u32) -> String {
        format!("{}-{number}", self.name)
    }

    pub fn cart(&self, buyer: u64) -> Cart {
        let mut rng = SmallRng::seed_from_u64(buyer);
        let (picks, most) = if self.scenario == Scenario::Carts {
            (rng.random_range(2..=5), 3)
        } else {
            (1, 1)
        };
        let mut lines = Vec::<Line>::with_capacity(picks);
        for _ in 0..picks {
            let sku = if self.skus == 1 {
                0
            } else {
                self.popularity.sample(&mut rng) as u32 - 1
            };
            let quantity = rng.random_range(1..=most);
            match lines.iter_mut().find(|line| line.sku == sku) {
                Some(line) => line.quantity += quantity,
                None => lines.push(Line { sku, quantity }),
            }
        }
        let intent = match rng.random_range(0..100) {
            _ if !self.has_holds() => Intent::Buy,
            0..70 => Intent::HoldAndPay,
            70..85 => Intent::HoldAndCancel,
            _ => Intent::HoldAndLeave,
        };
        Cart { lines, intent }
    }

    /// Written by hand for speed; no part of it needs escaping.
    pub fn order(&self, buyer: u64, cart: &Cart) -> Call {
        let mut body = String::with_capacity(40 + 64 * cart.lines.len());
        body.push_str(r#"{"items":["#);
        for Line { sku, quantity } in &cart.lines {
            let _ = write!(
                body,
                r#"{{"sku":"{}-{sku}","quantity":{quantity}}},"#,
                self.name
            );
        }
        body.pop();
        body.push_str(match cart.intent {
            Intent::Buy => "]}",
            Intent::HoldAndPay | Intent::HoldAndCancel => r#"],"hold_seconds":86400}"#,
            Intent::HoldAndLeave => r#"],"hold_seconds":1}"#,
        });
        Call::post("/v1/orders", body).key(format!("{}-{buyer}", self.name))
    }
}
