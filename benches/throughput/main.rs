//! Measures stocklock beside its baselines, on private servers, and prints Markdown tables.
//! `docs/benchmarks.md` describes the method.

mod baselines;
mod bystanders;
mod cases;
mod changes;
mod chores;
mod cpu;
mod delay;
mod orders;
mod outages;
mod report;
mod rig;
mod scale;
mod side_work;

use std::path::PathBuf;
use std::time::Duration;

use clap::Parser;
use stocklock::embedded::{Options, Postgres};

use report::Results;
use rig::Rig;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Args {
    /// Cases to run, by the start of their name; `all` for each but `large` and `soak`
    #[arg(default_value = "hot/")]
    cases: Vec<String>,
    /// How many times to go through the cases
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    /// How long each case is timed, after one second of warm-up
    #[arg(long, default_value_t = 5)]
    seconds: u64,
    /// Write a chart of the hot-SKU rates to this SVG file
    #[arg(long)]
    chart: Option<PathBuf>,
    /// Another build of stocklock, to run in the cases that end in `before`
    #[arg(long)]
    before: Option<PathBuf>,
    /// The folder of a Postgres that has Citus, for the cases with `-citus`
    #[arg(long)]
    citus: Option<PathBuf>,
    /// Be a baseline server; the benchmark starts itself this way
    #[arg(long, hide = true)]
    baseline: Option<baselines::Kind>,
    /// Cargo passes it
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    if let Some(kind) = args.baseline {
        return tokio::runtime::Runtime::new()?.block_on(baselines::serve(kind));
    }
    // One thread is the cheapest generator, and it shares the cores with all that it measures.
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(measure(args))
}

async fn measure(args: Args) -> anyhow::Result<()> {
    stocklock::choose_tls_provider();
    let is_wanted = |name: &&str| {
        let matches =
            |wanted: &String| name.starts_with(wanted) || wanted == "all" && name.contains('/');
        args.cases.iter().any(matches)
            && (args.before.is_some() || !name.ends_with("/before"))
            && (args.citus.is_some() || !name.contains("-citus/"))
    };
    let names: Vec<&str> = cases::NAMES.iter().copied().filter(is_wanted).collect();
    anyhow::ensure!(
        !names.is_empty(),
        "the cases are: {}",
        cases::NAMES.join(", ")
    );
    let mut rig = Rig::start(Duration::from_secs(args.seconds), args.before.clone()).await?;
    if let Some(folder) = &args.citus {
        rig.citus = Some(Postgres::start_citus(folder, Options::temporary(), 2).await?);
    }
    let mut results = Results::default();
    for round in 1..=args.rounds {
        // The long cases, which have no slash, run once.
        for name in names.iter().filter(|name| round == 1 || name.contains('/')) {
            let sample = cases::run(&rig, name).await?;
            eprintln!("round {round}  {name:<28} {sample}");
            results.add(name, sample);
        }
    }
    println!("{}", results.markdown());
    args.chart.map_or(Ok(()), |path| results.chart(&path))
}
