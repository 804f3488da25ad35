//! Medians and ranges, the ratios that have a target, and the chart.

use std::fmt::{self, Write};
use std::path::Path;

use plotters::prelude::*;

const RATE: &str = "per second";

/// What it says, the figure, the figure it is divided by, and the target for that ratio.
type Ratio = (
    &'static str,
    (&'static str, &'static str),
    (&'static str, &'static str),
    Goal,
);

enum Goal {
    AtLeast(f64),
    AtMost(f64),
}

use Goal::{AtLeast, AtMost};

const HOT: (&str, &str) = ("hot/stocklock", RATE);

#[rustfmt::skip]
const RATIOS: &[Ratio] = &[
    ("One hot SKU, to classic", HOT, ("hot/classic", RATE), AtLeast(30.0)),
    ("One hot SKU, to SQL", HOT, ("hot/sql", RATE), AtLeast(8.0)),
    ("One hot SKU, to SKIP LOCKED", HOT, ("hot/skip-locked", RATE), AtLeast(4.0)),
    ("One hot SKU, to Redis", HOT, ("hot/redis", RATE), AtLeast(1.0)),
    ("One hot SKU, to the build before", HOT, ("hot/before", RATE), AtLeast(0.95)),
    ("One hot SKU at 2 ms, to SKIP LOCKED", ("hot-2ms/stocklock", RATE), ("hot-2ms/skip-locked", RATE), AtLeast(3.0)),
    ("One hot SKU on Citus, to SQL", ("hot-citus/stocklock", RATE), ("hot-citus/sql", RATE), AtLeast(5.0)),
    ("10,000 SKUs at 2 ms, to SQL", ("uniform-2ms/stocklock", RATE), ("uniform-2ms/sql", RATE), AtLeast(3.0)),
    ("Two instances at 2 ms, one hot SKU, to one", ("hot-2ms/2", RATE), ("hot-2ms/stocklock", RATE), AtLeast(0.9)),
    ("Two instances at 2 ms, 10,000 SKUs, to one", ("uniform-2ms/2", RATE), ("uniform-2ms/stocklock", RATE), AtLeast(0.9)),
    ("1% repeats and 1% unknown SKUs, to hot", ("mixed/stocklock", RATE), HOT, AtLeast(0.9)),
    ("With 200 idle SSE readers, to hot", ("idle-readers/stocklock", RATE), HOT, AtLeast(0.9)),
    ("With 50 idle webhooks, to hot", ("idle-webhooks/stocklock", RATE), HOT, AtLeast(0.9)),
    ("Its p99, to classic's", ("hot/stocklock", "p99 ms"), ("hot/classic", "p99 ms"), AtMost(0.1)),
    ("Holds with a customer limit, to hot", ("holds/stocklock", RATE), HOT, AtLeast(0.7)),
    ("Confirm, to hot", ("confirm/stocklock", RATE), HOT, AtLeast(0.6)),
    ("Cancel, to hot", ("cancel/stocklock", RATE), HOT, AtLeast(0.6)),
    ("Edits, to hot", ("edits/stocklock", RATE), HOT, AtLeast(0.6)),
    ("A choice of three warehouses, to hot", ("warehouses/stocklock", RATE), HOT, AtLeast(0.6)),
    ("Any 3 of 1,000 seats, to hot", ("seats/stocklock", RATE), HOT, AtLeast(0.25)),
    ("Sold-out refusals, to hot", ("refusals/stocklock", RATE), HOT, AtLeast(1.0)),
    ("Replays, to hot", ("replays/stocklock", RATE), HOT, AtLeast(1.0)),
    ("10,000 SKUs, uniform, to SQL", ("uniform/stocklock", RATE), ("uniform/sql", RATE), AtLeast(3.0)),
    ("10,000 SKUs, Zipf, to SQL", ("zipf/stocklock", RATE), ("zipf/sql", RATE), AtLeast(3.0)),
    ("Three-line carts on a pool, to hot", ("carts/stocklock", RATE), HOT, AtLeast(0.5)),
    ("Two instances, to hot", ("instances/2", RATE), HOT, AtLeast(0.7)),
    ("Three instances, to hot", ("instances/3", RATE), HOT, AtLeast(0.7)),
    ("Three instances with Redis frozen, to healthy", ("frozen-redis/3", RATE), ("instances/3", RATE), AtLeast(0.5)),
    ("10,000 connections, to hot", ("crowd/stocklock", RATE), HOT, AtLeast(0.8)),
    ("One client's p50, to classic's", ("lone/stocklock", "p50 ms"), ("lone/classic", "p50 ms"), AtMost(1.0)),
    ("16 clients, to SQL", ("sixteen/stocklock", RATE), ("sixteen/sql", RATE), AtLeast(2.0)),
    ("Batches, to a bare insert", ("batch/stocklock", RATE), ("batch/insert", RATE), AtLeast(0.7)),
    ("Stock reads, to no-op", ("reads/stocklock", RATE), ("reads/noop", RATE), AtLeast(0.6)),
    ("Reads' p99 in a rush, to orders'", ("rush-reads/stocklock", "p99 ms"), ("rush-reads/stocklock", "orders' p99 ms"), AtMost(1.0)),
    ("Queue consumer, to hot", ("queue/stocklock", RATE), HOT, AtLeast(1.0)),
    ("Import's time, to COPY's", ("import/stocklock", "seconds"), ("import/copy", "seconds"), AtMost(10.0)),
    ("5 million orders stored, to hot", ("large", RATE), HOT, AtLeast(0.8)),
    ("A page of the hot SKU's orders, at 5 million to 100,000", ("large", "hot SKU's orders ms at 5M"), ("large", "hot SKU's orders ms at 0.1M"), AtMost(1.5)),
    ("A look-up by payment, at 5 million to 100,000", ("large", "payment ms at 5M"), ("large", "payment ms at 0.1M"), AtMost(1.5)),
    ("A day's report, at 5 million to 100,000", ("large", "day's report ms at 5M"), ("large", "day's report ms at 0.1M"), AtMost(1.5)),
];

/// What it says, the figure, and the target for that figure itself.
#[rustfmt::skip]
const FIGURES: &[(&str, (&str, &str), Goal)] = &[
    ("Attempts per buyer of any 3 seats", ("seats/stocklock", "attempts per buyer"), AtMost(1.0)),
    ("Seconds to refund 20,000 orders by SKU", ("refund-by-sku/stocklock", "seconds"), AtMost(5.0)),
    ("Calls to refund 20,000 orders by SKU", ("refund-by-sku/stocklock", "calls"), AtMost(50.0)),
];

/// The named figures of one run of one case.
#[derive(Default)]
pub struct Sample(Vec<(String, f64)>);

impl Sample {
    pub fn with(mut self, name: &str, value: f64) -> Self {
        match self.0.iter_mut().find(|(known, _)| known == name) {
            Some(figure) => figure.1 = value,
            None => self.0.push((name.into(), value)),
        }
        self
    }

    pub fn get(&self, name: &str) -> f64 {
        self.0
            .iter()
            .find(|(known, _)| known == name)
            .map_or(f64::NAN, |(_, value)| *value)
    }
}

fn round(value: f64) -> String {
    let decimals = if value >= 100.0 || value.fract() == 0.0 {
        0
    } else if value >= 10.0 {
        1
    } else {
        2
    };
    format!("{value:.decimals$}")
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let figures: Vec<String> = self
            .0
            .iter()
            .map(|(name, value)| format!("{name} {}", round(*value)))
            .collect();
        f.write_str(&figures.join(", "))
    }
}

#[derive(Default)]
pub struct Results(Vec<(&'static str, Vec<Sample>)>);

impl Results {
    pub fn add(&mut self, case: &'static str, sample: Sample) {
        match self.0.iter_mut().find(|(name, _)| *name == case) {
            Some((_, samples)) => samples.push(sample),
            None => self.0.push((case, vec![sample])),
        }
    }

    /// The lowest, the median and the highest.
    fn spread(&self, (case, figure): (&str, &str)) -> Option<[f64; 3]> {
        let (_, samples) = self.0.iter().find(|(name, _)| *name == case)?;
        let mut values: Vec<f64> = samples
            .iter()
            .map(|sample| sample.get(figure))
            .filter(|v| !v.is_nan())
            .collect();
        values.sort_by(f64::total_cmp);
        let (low, high, last) = (*values.first()?, *values.last()?, values.len() - 1);
        Some([
            low,
            values[last / 2].midpoint(values[last.div_ceil(2)]),
            high,
        ])
    }

    pub fn markdown(&self) -> String {
        let mut text = String::from(
            "| Case | Per second, median | Range | Other medians |\n|---|--:|--:|---|\n",
        );
        for (case, samples) in &self.0 {
            let rate = self.spread((case, RATE)).map(|rates| rates.map(round));
            let rate = rate.map_or("|".into(), |[low, median, high]| {
                format!("{median} | {low}-{high}")
            });
            let others = samples[0].0.iter().filter(|(name, _)| name != RATE);
            let medians =
                others.filter_map(|(name, _)| Some((name.clone(), self.spread((case, name))?[1])));
            let _ = writeln!(
                text,
                "| `{case}` | {rate} | {} |",
                Sample(medians.collect())
            );
        }
        text += "\n| Ratio of medians, or median | Measured | Target | Met |\n|---|--:|--:|---|\n";
        let median = |figure| Some(self.spread(figure)?[1]);
        let ratios = RATIOS.iter().filter_map(|(name, figure, base, goal)| {
            Some((name, median(*figure)? / median(*base)?, goal))
        });
        let figures = FIGURES
            .iter()
            .filter_map(|(name, figure, goal)| Some((name, median(*figure)?, goal)));
        for (name, value, goal) in ratios.chain(figures) {
            let (target, is_met) = match goal {
                AtLeast(least) => (format!("≥ {least}"), value >= *least),
                AtMost(most) => (format!("≤ {most}"), value <= *most),
            };
            let _ = writeln!(
                text,
                "| {name} | {} | {target} | {} |",
                round(value),
                if is_met { "yes" } else { "**no**" }
            );
        }
        text
    }

    pub fn chart(&self, path: &Path) -> anyhow::Result<()> {
        let bars = [
            ("hot/classic", "Classic recipe"),
            ("hot/sql", "One SQL statement"),
            ("hot/skip-locked", "SKIP LOCKED"),
            ("hot/stocklock", "stocklock"),
            ("hot/redis", "Redis script, not durable"),
            ("hot/noop", "No work at all"),
        ];
        let bars: Vec<(&str, f64)> = bars
            .iter()
            .filter_map(|(case, label)| Some((*label, self.spread((case, RATE))?[1])))
            .collect();
        let longest = bars.iter().map(|(_, rate)| *rate).fold(1.0, f64::max);
        let area = SVGBackend::new(path, (720, 56 + 36 * bars.len() as u32)).into_drawing_area();
        area.fill(&WHITE)?;
        area.draw(&Text::new(
            "Orders per second on one hot SKU",
            (16, 14),
            ("sans-serif", 22),
        ))?;
        for (top, (label, rate)) in (48..).step_by(36).zip(bars) {
            let end = 210 + (430.0 * rate / longest) as i32;
            let colour = if label == "stocklock" {
                RGBColor(31, 111, 235)
            } else {
                RGBColor(160, 168, 178)
            };
            area.draw(&Text::new(label, (16, top + 6), ("sans-serif", 18)))?;
            area.draw(&Rectangle::new(
                [(210, top), (end, top + 24)],
                colour.filled(),
            ))?;
            area.draw(&Text::new(
                round(rate),
                (end + 8, top + 6),
                ("sans-serif", 18),
            ))?;
        }
        Ok(area.present()?)
    }
}
