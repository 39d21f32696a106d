//! What a run measured, as data and as a table.

use std::fmt;

use serde::Serialize;

use crate::Verification;

/// The result of a run. Throughput, latency and the gap leave out the warm-up.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub topic: String,
    pub partitions: usize,
    /// All acknowledged records, those of the warm-up included.
    pub acknowledged: u64,
    /// Records of a fixed rate that fell due and were never sent, because the broker fell behind.
    pub unsent: u64,
    pub produced: Throughput,
    pub consumed: Throughput,
    /// From a record's intended sending to its acknowledgement.
    pub produce: Option<Latency>,
    /// To a response with records, from the later of its request's sending and theirs.
    pub fetch: Option<Latency>,
    /// From a record's intended sending to its arrival at a consumer.
    pub end_to_end: Option<Latency>,
    /// The longest that any partition had records waiting and none acknowledged.
    pub longest_gap_us: u64,
    pub resent_batches: u64,
    pub broken_connections: u64,
    pub leader_changes: u64,
    /// Present with `--verify`.
    pub verification: Option<Verification>,
}

/// Records over the time from the end of the warm-up to the last of them.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Throughput {
    pub records: u64,
    pub seconds: f64,
    pub records_per_s: f64,
    /// Millions of bytes of values, before compression.
    pub mb_per_s: f64,
}

/// Percentiles, to three significant figures.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Latency {
    pub samples: u64,
    pub p50_us: u64,
    pub p90_us: u64,
    pub p99_us: u64,
    pub p999_us: u64,
    pub p9999_us: u64,
    pub max_us: u64,
    #[serde(skip)]
    pub curve: Curve,
}

/// Microseconds at each tenth of a nine, from the minimum to p99.99.
#[derive(Clone, Copy, Debug)]
pub struct Curve(pub [u64; 41]);

impl Curve {
    /// How many nines a point is at: 2 is p99.
    pub fn nines(point: usize) -> f64 {
        point as f64 / 10.0
    }
}

fn milliseconds(microseconds: u64) -> f64 {
    microseconds as f64 / 1e3
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{:12}{:>12}{:>12}{:>12}{:>12}",
            "", "records", "seconds", "records/s", "MB/s"
        )?;
        for (name, flow) in [("produced", self.produced), ("consumed", self.consumed)] {
            let Throughput { records, seconds, records_per_s, mb_per_s } = flow;
            writeln!(f, "{name:12}{records:12}{seconds:12.2}{records_per_s:12.0}{mb_per_s:12.1}")?;
        }

        write!(f, "\n{:12}", "latency, ms")?;
        for heading in ["p50", "p90", "p99", "p99.9", "p99.99", "max"] {
            write!(f, "{heading:>10}")?;
        }
        let rows =
            [("produce", self.produce), ("fetch", self.fetch), ("end to end", self.end_to_end)];
        for (name, latency) in rows {
            let Some(row) = latency else { continue };
            write!(f, "\n{name:12}")?;
            for value in [row.p50_us, row.p90_us, row.p99_us, row.p999_us, row.p9999_us, row.max_us]
            {
                write!(f, "{:10.3}", milliseconds(value))?;
            }
        }
        writeln!(f)?;

        if self.produce.is_some() {
            write!(
                f,
                "\nLongest gap in acknowledgements: {:.3} ms",
                milliseconds(self.longest_gap_us)
            )?;
        }
        for (name, count) in [
            ("Records never sent, since the rate was not met", self.unsent),
            ("Broken connections", self.broken_connections),
            ("Leader changes", self.leader_changes),
            ("Resent batches", self.resent_batches),
        ] {
            if count > 0 {
                write!(f, "\n{name}: {count}")?;
            }
        }
        match &self.verification {
            Some(found) if found.passed() => write!(f, "\nVerified: {found}"),
            Some(_) => write!(f, "\nVerification FAILED"),
            None => Ok(()),
        }
    }
}
