//! The results, as Markdown.

use std::fmt::{self, Display};
use std::time::Duration;

/// Of an even number, the greater of the middle two.
pub(crate) fn middle<T>(items: &[T], figure: impl Fn(&T) -> f64) -> &T {
    let mut sorted = Vec::from_iter(items);
    sorted.sort_by(|a, b| figure(a).total_cmp(&figure(b)));
    sorted[sorted.len() / 2]
}

pub(crate) fn median<T>(items: &[T], figure: impl Fn(&T) -> f64) -> f64 {
    figure(middle(items, &figure))
}

/// Each system's median.
pub(crate) fn medians<T>(all: &[(&str, Vec<T>)], figure: impl Fn(&T) -> f64) -> Vec<f64> {
    all.iter().map(|(_, measured)| median(measured, &figure)).collect()
}

/// Three significant figures, with commas between the thousands.
pub(crate) fn rounded(value: f64) -> String {
    if !value.is_finite() {
        return "none".into();
    }
    let magnitude = if value > 0.0 { value.log10().floor() as i32 } else { 0 };
    let unit = 10f64.powi(magnitude - 2);
    let mut text = format!("{:.*}", (2 - magnitude).max(0) as usize, (value / unit).round() * unit);
    let digits = text.find('.').unwrap_or(text.len());
    (1..digits).rev().skip(2).step_by(3).for_each(|at| text.insert(at, ','));
    text
}

/// What Millrace's figure is held to.
pub(crate) enum Target {
    None,
    AtLeast(f64, String),
    AtMost(f64, String),
}

impl Target {
    pub(crate) fn under(limit: f64) -> Self {
        Self::AtMost(limit, String::new())
    }

    /// A multiple of a peer's figure, if the peer was there.
    pub(crate) fn beside(
        bound: fn(f64, String) -> Self,
        factor: f64,
        figure: Option<&f64>,
        words: &str,
    ) -> Self {
        figure.map_or(Self::None, |figure| bound(factor * figure, words.into()))
    }

    fn cells(&self, own: f64) -> String {
        let (sign, bound, words, is_met) = match self {
            Self::None => return " | ".into(),
            Self::AtLeast(bound, words) => ('≥', bound, words, own >= *bound),
            Self::AtMost(bound, words) => ('≤', bound, words, own <= *bound),
        };
        let words = if words.is_empty() { String::new() } else { format!(": {words}") };
        format!("{sign} {}{words} | {}", rounded(*bound), if is_met { "yes" } else { "**no**" })
    }
}

#[derive(Default)]
pub(crate) struct Table {
    limits: Vec<String>,
    compared: Vec<String>,
    alone: Vec<String>,
    pub withheld: Duration,
}

impl Table {
    pub(crate) fn limit(&mut self, what: &str, figure: f64) {
        add(&mut self.limits, format!("| {what} | {} |", rounded(figure)));
    }

    /// `figures` are Millrace's, then those of any peers.
    pub(crate) fn compare(&mut self, what: &str, figures: &[f64], target: Target) {
        let cells = [0, 1, 2].map(|at| figures.get(at).map_or(String::new(), |it| rounded(*it)));
        let row = format!("| {what} | {} | {} |", cells.join(" | "), target.cells(figures[0]));
        add(&mut self.compared, row);
    }

    pub(crate) fn own(&mut self, what: &str, figure: f64, target: Target) {
        add(
            &mut self.alone,
            format!("| {what} | {} | {} |", rounded(figure), target.cells(figure)),
        );
    }
}

fn add(rows: &mut Vec<String>, row: String) {
    eprintln!("  {row}");
    rows.push(row);
}

impl Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (rows, head) in [
            (&self.limits, "| The machine's limit | Measured |\n|---|---:|"),
            (
                &self.compared,
                "| Workload | Millrace | Kafka | Kafka with fsync | Target | Met |\n\
                 |---|---:|---:|---:|---|---|",
            ),
            (&self.alone, "| Workload | Millrace | Target | Met |\n|---|---:|---|---|"),
        ] {
            if !rows.is_empty() {
                writeln!(f, "{head}\n{}\n", rows.join("\n"))?;
            }
        }
        writeln!(f, "A hypervisor withheld the CPUs for {:.1?} in all.", self.withheld)
    }
}
