//! Metrics as they are at one moment, and their OpenMetrics text.

use std::fmt;

use millrace_metadata::message::Latencies;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

/// A sample's value.
#[derive(Clone, Copy, Debug)]
pub enum Number {
    Whole(i64),
    Real(f64),
}

macro_rules! whole_numbers {
    ($($type:ty),*) => {$(
        impl From<$type> for Number {
            fn from(value: $type) -> Self {
                Self::Whole(i128::from(value).min(i64::MAX.into()) as i64)
            }
        }
    )*};
}

whole_numbers!(bool, u16, u32, u64, i32, i64);

impl From<usize> for Number {
    fn from(value: usize) -> Self {
        (value as u64).into()
    }
}

impl From<f64> for Number {
    fn from(value: f64) -> Self {
        Self::Real(value)
    }
}

#[derive(Debug)]
enum Sample {
    Gauge(Number),
    Counter(Number),
    Histogram(Box<Latencies>),
}

type Labels = Vec<(&'static str, String)>;

#[derive(Debug)]
struct Family {
    name: &'static str,
    help: &'static str,
    /// All of one kind.
    rows: Vec<(Labels, Sample)>,
}

/// Names get `millrace_` before them, unless they begin with `process_`, and those of counters
/// get `_total` after. Label values may be anything. A family with no rows is left out.
#[derive(Debug, Default)]
pub struct Exposition(Vec<Family>);

impl Exposition {
    pub fn gauge(&mut self, name: &'static str, help: &'static str, value: impl Into<Number>) {
        self.gauges(name, help, [], [([], value)]);
    }

    pub fn counter(&mut self, name: &'static str, help: &'static str, value: impl Into<Number>) {
        self.counters(name, help, [], [([], value)]);
    }

    pub fn gauges<const N: usize>(
        &mut self,
        name: &'static str,
        help: &'static str,
        keys: [&'static str; N],
        rows: impl IntoIterator<Item = ([String; N], impl Into<Number>)>,
    ) {
        self.add(name, help, keys, rows, |value| Sample::Gauge(value.into()));
    }

    pub fn counters<const N: usize>(
        &mut self,
        name: &'static str,
        help: &'static str,
        keys: [&'static str; N],
        rows: impl IntoIterator<Item = ([String; N], impl Into<Number>)>,
    ) {
        self.add(name, help, keys, rows, |value| Sample::Counter(value.into()));
    }

    /// In seconds.
    pub fn histograms<const N: usize>(
        &mut self,
        name: &'static str,
        help: &'static str,
        keys: [&'static str; N],
        rows: impl IntoIterator<Item = ([String; N], Latencies)>,
    ) {
        self.add(name, help, keys, rows, |times| Sample::Histogram(Box::new(times)));
    }

    pub fn encode(self) -> String {
        let (mut registry, mut encoded) = (Registry::default(), String::new());
        registry.register_collector(Box::new(self));
        text::encode(&mut encoded, &registry).expect("a string takes all that is written");
        encoded
    }

    pub(crate) fn append(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    fn add<const N: usize, T>(
        &mut self,
        name: &'static str,
        help: &'static str,
        keys: [&'static str; N],
        rows: impl IntoIterator<Item = ([String; N], T)>,
        sample: impl Fn(T) -> Sample,
    ) {
        let labels = |values: [String; N]| keys.into_iter().zip(values.map(escape)).collect();
        let rows = rows.into_iter().map(|(values, value)| (labels(values), sample(value)));
        self.0.push(Family { name, help, rows: rows.collect() });
    }
}

/// prometheus-client writes a label's value as it is, so a quote in it could forge a series.
///
/// The format can escape no control character but a line feed. The others become text, such as
/// `\u{1b}`. So does a backslash that would look like that, or two names could become one.
fn escape(value: String) -> String {
    if value.bytes().all(|byte| matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\')) {
        return value;
    }
    let mut escaped = String::new();
    for (at, character) in value.char_indices() {
        match character {
            '"' => escaped += r#"\""#,
            '\n' => escaped += r"\n",
            _ if character.is_control() || value[at..].starts_with(r"\u{") => {
                escaped.push('\\');
                escaped.extend(character.escape_unicode());
            }
            '\\' => escaped += r"\\",
            _ => escaped.push(character),
        }
    }
    escaped
}

impl Sample {
    fn kind(&self) -> MetricType {
        match self {
            Self::Gauge(_) => MetricType::Gauge,
            Self::Counter(_) => MetricType::Counter,
            Self::Histogram(_) => MetricType::Histogram,
        }
    }

    fn encode(&self, to: &mut MetricEncoder<'_>) -> fmt::Result {
        match self {
            Self::Gauge(Number::Whole(value)) => to.encode_gauge(value),
            Self::Gauge(Number::Real(value)) => to.encode_gauge(value),
            Self::Counter(Number::Whole(value)) => {
                to.encode_counter::<NoLabelSet, _, u64>(&value.unsigned_abs(), None)
            }
            Self::Counter(Number::Real(value)) => {
                to.encode_counter::<NoLabelSet, _, u64>(value, None)
            }
            Self::Histogram(times) => {
                let seconds = |micros: u64| micros as f64 / 1e6;
                // The library writes the greatest number as +Inf.
                let bounds = Latencies::BOUNDS_MICROS.map(seconds).into_iter().chain([f64::MAX]);
                let buckets = Vec::from_iter(bounds.zip(times.counts));
                let (sum, count) = (seconds(times.sum_micros), times.count());
                to.encode_histogram::<NoLabelSet>(sum, count, &buckets, None)
            }
        }
    }
}

impl Collector for Exposition {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for Family { name, help, rows } in &self.0 {
            let Some((_, first)) = rows.first() else { continue };
            let prefix = if name.starts_with("process_") { "" } else { "millrace_" };
            let name = format!("{prefix}{name}");
            let mut family = encoder.encode_descriptor(&name, help, None, first.kind())?;
            for (labels, sample) in rows {
                match labels.is_empty() {
                    true => sample.encode(&mut family)?,
                    false => sample.encode(&mut family.encode_family(labels)?)?,
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use expect_test::expect;

    use super::*;

    #[test]
    fn names_stay_in_their_labels_and_stay_distinct() {
        let names = ["a\"} 1\nforged 2", "c:\\", "\u{1b}[2J\r\u{9b}", "\u{1b}", r"\u{1b}", "é"];
        let mut out = Exposition::default();
        out.gauges("lag", "Lag.", ["group"], names.map(|name| ([name.to_owned()], -1)));
        out.gauges("none", "None.", ["group"], Vec::<(_, u64)>::new());
        out.counter("process_time", "Time.", 0.5);
        out.counter("bytes", "Bytes.", u64::MAX);
        expect![[r#"
            # HELP millrace_lag Lag.
            # TYPE millrace_lag gauge
            millrace_lag{group="a\"} 1\nforged 2"} -1
            millrace_lag{group="c:\\"} -1
            millrace_lag{group="\\u{1b}[2J\\u{d}\\u{9b}"} -1
            millrace_lag{group="\\u{1b}"} -1
            millrace_lag{group="\\u{5c}u{1b}"} -1
            millrace_lag{group="é"} -1
            # HELP process_time Time.
            # TYPE process_time counter
            process_time_total 0.5
            # HELP millrace_bytes Bytes.
            # TYPE millrace_bytes counter
            millrace_bytes_total 9223372036854775807
            # EOF
        "#]]
        .assert_eq(&out.encode());
    }
}
