use std::time::Duration;

use plotters::prelude::*;

use crate::loadtest::driver::{Stats, TICK, Tick};

const GREEN: RGBColor = RGBColor(0x0f, 0x8a, 0x5f);
const AMBER: RGBColor = RGBColor(0xc2, 0x7a, 0x00);
const RED: RGBColor = RGBColor(0xc9, 0x2a, 0x3a);
const BLUE: RGBColor = RGBColor(0x2f, 0x62, 0xd9);
const GRID: RGBColor = RGBColor(0xe4, 0xe7, 0xec);

/// Narrow enough that a phone shows its labels at nearly full size.
const SIZE: (u32, u32) = (420, 240);
/// Longer runs are plotted in coarser steps.
const POINTS_MAX: usize = 300;

pub struct Plot {
    pub title: &'static str,
    pub svg: String,
    /// Each line's name and colour. The page shows them above the plot, where they hide no data.
    pub legend: Vec<(&'static str, RGBColor)>,
}

type Series = (&'static str, RGBColor, Vec<(f64, f64)>);

pub fn draw(stats: &Stats) -> anyhow::Result<[Plot; 3]> {
    let steps = steps(stats);
    let per_second = |count: fn(&Tick) -> u64| {
        steps
            .iter()
            .map(|step| (step.middle, count(&step.sum) as f64 / step.seconds))
            .collect()
    };
    let throughput = [
        ("accepted (2xx)", GREEN, per_second(|tick| tick.accepted)),
        ("refused (409)", AMBER, per_second(|tick| tick.refused)),
        ("failed", RED, per_second(|tick| tick.failed)),
    ];

    let busy = || steps.iter().filter(|step| step.requests() > 0);
    let mean = |step: &Step| (step.middle, ms(step.sum.waited) / step.requests() as f64);
    let latency = [
        (
            "slowest",
            AMBER,
            busy()
                .map(|step| (step.middle, ms(step.sum.slowest)))
                .collect(),
        ),
        ("mean", BLUE, busy().map(mean).collect()),
    ];

    // The axis counts nines: 1 is the 90th percentile, 2 the 99th.
    let quantile = |nines: f64| 1.0 - 0.1_f64.powf(nines);
    let nines = (0..=200).map(|step| f64::from(step) / 50.0);
    let points = nines.map(|nines| (nines, ms(stats.latency_at(quantile(nines)))));
    let percentiles = [("latency", BLUE, points.collect())];

    let number = |x: f64| format!("{}", (x * 100.0).round() / 100.0);
    let seconds = |x: &f64| format!("{} s", number(*x));
    let percentile = |x: &f64| format!("p{}", number(100.0 * quantile(*x)));
    Ok([
        plot("Answers per second", &throughput, 6, &seconds)?,
        plot("Latency over time, in milliseconds", &latency, 6, &seconds)?,
        plot(
            "Latency by percentile, in milliseconds",
            &percentiles,
            5,
            &percentile,
        )?,
    ])
}

struct Step {
    middle: f64,
    seconds: f64,
    sum: Tick,
}

impl Step {
    fn requests(&self) -> u64 {
        self.sum.accepted + self.sum.refused + self.sum.failed
    }
}

fn steps(stats: &Stats) -> Vec<Step> {
    let ticks = stats.timeline.len().div_ceil(POINTS_MAX).max(1);
    let length = TICK.as_secs_f64() * ticks as f64;
    let step = |(index, ticks): (usize, &[Tick])| {
        let start = index as f64 * length;
        // The last step is short, but a sliver of time would make its rate mere noise.
        let seconds = (stats.elapsed.as_secs_f64() - start).clamp(length / 5.0, length);
        let sum = ticks.iter().fold(Tick::default(), |sum, tick| Tick {
            accepted: sum.accepted + tick.accepted,
            refused: sum.refused + tick.refused,
            failed: sum.failed + tick.failed,
            waited: sum.waited + tick.waited,
            slowest: sum.slowest.max(tick.slowest),
        });
        Step {
            middle: start + seconds / 2.0,
            seconds,
            sum,
        }
    };
    stats.timeline.chunks(ticks).enumerate().map(step).collect()
}

fn ms(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1000.0
}

fn plot(
    title: &'static str,
    series: &[Series],
    x_labels: usize,
    x_label: &dyn Fn(&f64) -> String,
) -> anyhow::Result<Plot> {
    let points = series.iter().flat_map(|(_, _, points)| points);
    let (right, top) = points.fold((0.1, 1.0), |(right, top), &(x, y)| {
        (x.max(right), y.max(top))
    });
    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
        let mut chart = ChartBuilder::on(&area)
            .margin(10)
            .margin_right(30)
            .x_label_area_size(28)
            .y_label_area_size(60)
            .build_cartesian_2d(0.0..right, 0.0..top * 1.05)?;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(GRID)
            .axis_style(GRID)
            .label_style(("sans-serif", 17))
            .x_labels(x_labels)
            .x_label_formatter(x_label)
            .y_labels(6)
            .y_label_formatter(&|y| format!("{}", (y * 10.0).round() / 10.0))
            .draw()?;
        for &(_, colour, ref points) in series {
            let style = colour.filled().stroke_width(2);
            let dot = if points.len() < 30 { 3 } else { 0 };
            chart.draw_series(LineSeries::new(points.iter().copied(), style).point_size(dot))?;
        }
        area.present()?;
    }
    let legend = series.iter().map(|&(name, colour, _)| (name, colour));
    Ok(Plot {
        title,
        svg,
        legend: legend.collect(),
    })
}
