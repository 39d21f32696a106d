//! Latency against percentile, as SVG.

use std::path::Path;

use millrace_bench::Result;
use millrace_loadgen::{Curve, Latency};
use plotters::prelude::*;

use crate::table::middle;

/// Told apart in every common kind of colour blindness.
const COLOURS: [RGBColor; 3] = [RGBColor(0, 114, 178), RGBColor(213, 94, 0), RGBColor(90, 90, 90)];
const PERCENTILES: [&str; 5] = ["min", "p90", "p99", "p99.9", "p99.99"];

/// Draws each system's round with the median p99, unless that round has no latencies.
pub(crate) fn latencies<T>(
    path: &Path,
    title: &str,
    all: &[(&str, Vec<T>)],
    latency: impl Fn(&T) -> Option<Latency>,
) -> Result<()> {
    let p99 = |round: &T| latency(round).map_or(f64::INFINITY, |it| it.p99_us as f64);
    let milliseconds = |us: u64| us.max(1) as f64 / 1e3;
    let curves = Vec::from_iter(all.iter().filter_map(|(name, rounds)| {
        Some((name, latency(middle(rounds, p99))?.curve.0.map(milliseconds)))
    }));
    let decades = curves.iter().flat_map(|(_, curve)| curve.map(f64::log10));
    let low = decades.clone().fold(0.0, f64::min).floor();
    let high = decades.fold(1.0, f64::max).ceil();

    let area = SVGBackend::new(path, (720, 400)).into_drawing_area();
    area.fill(&WHITE)?;
    // Inside the chart, a legend could hide a curve.
    let (above, legend) = area.split_vertically(372);
    let mut chart = ChartBuilder::on(&above)
        .caption(title, ("sans-serif", 20))
        .margin(12)
        .margin_right(30)
        .x_label_area_size(28)
        .y_label_area_size(64)
        .build_cartesian_2d(0.0..4.0, (10f64.powf(low)..10f64.powf(high)).log_scale())?;
    chart
        .configure_mesh()
        .x_labels(PERCENTILES.len())
        .x_max_light_lines(0)
        .y_max_light_lines(0)
        .x_label_formatter(&|nines: &f64| PERCENTILES[nines.round() as usize].into())
        .y_label_formatter(&|ms| format!("{} ms", (ms * 1e3).round() / 1e3))
        .label_style(("sans-serif", 15))
        .draw()?;
    for (((name, curve), colour), x) in curves.into_iter().zip(COLOURS).zip([200, 320, 420]) {
        let points = curve.into_iter().enumerate().map(|(at, ms)| (Curve::nines(at), ms));
        let style = colour.stroke_width(2);
        chart.draw_series(LineSeries::new(points, style))?;
        legend.draw(&PathElement::new([(x, 8), (x + 20, 8)], style))?;
        legend.draw(&Text::new(*name, (x + 28, 3), ("sans-serif", 15)))?;
    }
    Ok(area.present()?)
}
