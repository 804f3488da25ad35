use std::path::PathBuf;

use clap::value_parser;

/// The flags of `stocklock loadtest`.
#[derive(Clone, clap::Args)]
pub struct Args {
    /// The service; repeat it to spread connections over instances that share a database
    #[arg(
        long = "url",
        value_name = "URL",
        default_value = "http://127.0.0.1:8080"
    )]
    pub urls: Vec<String>,

    /// An admin key; `stocklock dev` needs none. Prefer the variable: others can see arguments
    #[arg(
        long,
        value_name = "KEY",
        env = "STOCKLOCK_API_KEY",
        hide_env_values = true
    )]
    pub api_key: Option<String>,

    /// What the buyers do
    #[arg(long, value_enum, default_value_t = Scenario::SellOut)]
    pub scenario: Scenario,

    /// Units of each SKU [default: 20000, shared equally between the SKUs]
    #[arg(long, value_name = "UNITS", value_parser = value_parser!(u32).range(1..=1_000_000_000))]
    pub stock: Option<u32>,

    /// Buyers, who each try one order [default: twice the units on sale]
    #[arg(long, value_name = "COUNT", value_parser = value_parser!(u32).range(1..))]
    pub buyers: Option<u32>,

    /// Connections, each with one request in flight
    #[arg(long, value_name = "COUNT", default_value_t = 256)]
    #[arg(value_parser = value_parser!(u16).range(1..=20_000))]
    pub concurrency: u16,

    /// SKUs to create [default: 100 for many-skus and carts, otherwise 1]
    #[arg(long, value_name = "COUNT", value_parser = value_parser!(u32).range(1..=1_000_000))]
    pub skus: Option<u32>,

    /// How much buyers favour the first SKUs, as a Zipf exponent; 0 spreads them evenly
    #[arg(long, value_name = "EXPONENT", default_value_t = 1.0)]
    pub skew: f64,

    /// Buyers per second; latency then counts from each planned arrival [default: full speed]
    #[arg(long, value_name = "PER_SECOND", value_parser = value_parser!(u32).range(1..))]
    pub rate: Option<u32>,

    /// How long to wait for an answer, and to resend a request whose outcome is unknown
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    #[arg(value_parser = value_parser!(u64).range(1..=3600))]
    pub patience: u64,

    /// Run although the service has webhooks, which then get the events of every test order
    #[arg(long)]
    pub allow_webhooks: bool,

    /// Print the report as JSON
    #[arg(long)]
    pub json: bool,

    /// Also write a self-contained HTML report with plots
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
}

/// What the buyers do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Scenario {
    /// Each buyer orders one unit of one hot SKU
    SellOut,
    /// Each buyer orders one unit of one of many SKUs, some far more popular than others
    ManySkus,
    /// Each buyer orders 2 to 5 lines of 1 to 3 units, all or nothing
    Carts,
    /// Each buyer holds one unit; 70% pay, 15% cancel and 15% let the hold expire
    Holds,
    /// Each buyer sends the same order 5 times at once, on different connections
    RetryStorm,
}
