//! The flags, and which of their combinations make sense.

use std::time::Duration;

use clap::{Parser, ValueEnum};
use millrace_protocol::batch::Compression;

use crate::payload::LABEL_BYTES;
use crate::{Access, Error, Preset};

const DEFAULT_DURATION: Duration = Duration::from_secs(10);
/// The default `batch.size` of Kafka's own producer.
const DEFAULT_BATCH_BYTES: usize = 16 << 10;
/// With the limit on a request, this keeps frames under the 100 MiB that brokers accept.
pub(crate) const MAX_BATCH_BYTES: usize = 64 << 20;
/// Each producer or consumer is at least one socket.
const MAX_CLIENTS: usize = 100_000;
/// One a nanosecond, which is the schedule's resolution.
const MAX_RATE: u64 = 1_000_000_000;
/// The last records must be sent before they would count as unsent.
const MAX_LINGER: Duration = Duration::from_millis(500);
/// The flags that a named workload decides.
const SHAPE: [&str; 15] = [
    "topic",
    "partitions",
    "producers",
    "consumers",
    "rate",
    "linger",
    "record_size",
    "batch_records",
    "partitions_per_request",
    "in_flight",
    "keys",
    "acks",
    "compression",
    "records",
    "verify",
];

/// Load and latency against any Kafka-protocol address.
#[derive(Clone, Debug, Parser)]
#[command(name = "loadgen", version)]
pub struct Options {
    /// Brokers to start from, as HOST:PORT, separated by commas
    #[arg(value_name = "ADDRESS", default_value = "localhost:9092", value_delimiter = ',')]
    pub addresses: Vec<String>,

    /// The topic, which is created unless it exists
    #[arg(long, value_name = "NAME", default_value = "loadgen", help_heading = "Topic")]
    pub topic: String,
    /// Its partitions [default: as many as it has, or 16]
    #[arg(long, value_name = "N", help_heading = "Topic")]
    pub partitions: Option<usize>,
    /// Replicas of a new topic [default: the broker's]
    #[arg(long, value_name = "N", help_heading = "Topic")]
    pub replication_factor: Option<i16>,
    /// A setting of a new topic; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = setting, help_heading = "Topic")]
    pub topic_config: Vec<(String, String)>,
    /// Delete the topic after a successful run
    #[arg(long, help_heading = "Topic")]
    pub delete_topic: bool,

    /// Producers, each writing to every partition; 0 reads what the topic already holds
    #[arg(long, value_name = "N", default_value_t = 1, help_heading = "Load")]
    pub producers: usize,
    /// Consumers, which share the partitions
    #[arg(long, value_name = "N", default_value_t = 1, help_heading = "Load")]
    pub consumers: usize,
    /// Records a second, over all producers [default: flat out]
    #[arg(long, value_name = "N", help_heading = "Load")]
    pub rate: Option<u64>,
    /// With a rate, send what has fallen due only this often. The wait counts as latency
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = time, help_heading = "Load")]
    pub linger: Duration,
    /// The size of a record's value, such as 100, 1KiB or 10MiB
    #[arg(long, value_name = "SIZE", default_value = "1KiB", value_parser = size, help_heading = "Load")]
    pub record_size: usize,
    /// The most records in a batch [default: as many as fit in 16 KiB]
    #[arg(long, value_name = "N", help_heading = "Load")]
    pub batch_records: Option<usize>,
    /// The most partitions, with one batch each, in a request
    #[arg(long, value_name = "N", default_value_t = 64, help_heading = "Load")]
    pub partitions_per_request: usize,
    /// The most unanswered requests on a producer's connection
    #[arg(long, value_name = "N", default_value_t = 5, help_heading = "Load")]
    pub in_flight: usize,
    /// Distinct 8-byte keys in each partition; 0 for records without keys
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = "Load")]
    pub keys: u32,
    /// Who must have a record before it is acknowledged
    #[arg(long, default_value = "all", help_heading = "Load")]
    pub acks: Acks,
    /// none, gzip, snappy, lz4 or zstd
    #[arg(long, value_name = "CODEC", default_value = "none", value_parser = codec, help_heading = "Load")]
    pub compression: Compression,

    /// A standard load, on a topic of its own that is deleted afterwards
    #[arg(long, value_name = "NAME", conflicts_with_all = SHAPE, help_heading = "Load")]
    pub workload: Option<Preset>,
    /// The producers are not idempotent, and unless there are consumers they send one batch over
    /// and over. What was acknowledged is compared with the topic's end offsets.
    #[arg(skip)]
    pub is_bare: bool,
    /// One record at a time, each this long after the last was acknowledged.
    #[arg(skip)]
    pub pause: Option<Duration>,

    /// How long to measure, such as 500ms, 30s or 5m [default: 10s, unless the records are counted]
    #[arg(long, value_name = "TIME", value_parser = time, help_heading = "Run")]
    pub duration: Option<Duration>,
    /// How long to run before measuring
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = time, help_heading = "Run")]
    pub warm_up: Duration,
    /// Stop after this many records, those of the warm-up included
    #[arg(long, value_name = "N", help_heading = "Run")]
    pub records: Option<u64>,
    /// Give up after this long without progress
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = time, help_heading = "Run")]
    pub timeout: Duration,
    /// Fail unless each acknowledged record is read once, in order and intact
    #[arg(long, help_heading = "Run")]
    pub verify: bool,
    /// Print the report as one line of JSON
    #[arg(long, help_heading = "Run")]
    pub json: bool,
    /// Show no progress
    #[arg(long, help_heading = "Run")]
    pub quiet: bool,

    #[command(flatten)]
    pub access: Access,
}

/// Kafka's `acks`. The discriminants are the values on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Acks {
    #[value(name = "0")]
    None = 0,
    #[value(name = "1")]
    Leader = 1,
    All = -1,
}

impl Options {
    /// The command line's defaults, for the brokers at `addresses`. The environment has no say.
    pub fn new(addresses: &str) -> Self {
        Self { access: Access::default(), ..Self::parse_from(["loadgen", "--", addresses]) }
    }

    pub(crate) fn records_per_batch(&self) -> usize {
        self.batch_records.unwrap_or((DEFAULT_BATCH_BYTES / self.record_size).max(1))
    }

    /// How long the load lasts, with its warm-up, unless it runs out of records.
    pub(crate) fn time_limit(&self) -> Option<Duration> {
        let endless = self.records.is_none() && self.producers > 0;
        let duration = self.duration.or(endless.then_some(DEFAULT_DURATION))?;
        Some(duration.saturating_add(self.warm_up))
    }

    /// Checked here and not by the parser, since a program can fill in the fields itself.
    pub(crate) fn check(&self) -> Result<(), Error> {
        let refuse = |reason: &str| Err(Error::Options(reason.to_owned()));
        let batch_records = self.batch_records.unwrap_or(1);
        let replicas = self.replication_factor.map_or(1, |factor| factor.max(0) as u64);
        for (flag, value, range) in [
            ("partitions", self.partitions.unwrap_or(1) as u64, 1..=i32::MAX as u64),
            ("replication-factor", replicas, 1..=u64::MAX),
            ("producers", self.producers as u64, 0..=MAX_CLIENTS as u64),
            ("consumers", self.consumers as u64, 0..=MAX_CLIENTS as u64),
            ("rate", self.rate.unwrap_or(1), 1..=MAX_RATE),
            ("record-size", self.record_size as u64, LABEL_BYTES as u64..=MAX_BATCH_BYTES as u64),
            ("batch-records", batch_records as u64, 1..=u64::MAX),
            ("partitions-per-request", self.partitions_per_request as u64, 1..=u64::MAX),
            ("in-flight", self.in_flight as u64, 1..=u64::MAX),
            ("records", self.records.unwrap_or(1), 1..=u64::MAX),
        ] {
            if value < *range.start() {
                return refuse(&format!("--{flag} must be at least {}", range.start()));
            } else if value > *range.end() {
                return refuse(&format!("--{flag} must be at most {}", range.end()));
            }
        }
        if self.addresses.is_empty() {
            return refuse("no broker address was given");
        }
        if let Some(address) = self.addresses.iter().find(|address| !has_port(address)) {
            return refuse(&format!("the address {address:?} is not HOST:PORT"));
        }
        if batch_records.saturating_mul(self.record_size) > MAX_BATCH_BYTES {
            return refuse("--batch-records times --record-size must be at most 64 MiB");
        }
        if self.duration == Some(Duration::ZERO) || self.timeout.is_zero() {
            return refuse("--duration and --timeout must be more than zero");
        }
        if self.producers == 0 && self.consumers == 0 {
            return refuse("there is nothing to do with --producers 0 and --consumers 0");
        }
        if self.producers == 0 && self.rate.is_some() {
            return refuse("--rate paces producers, so it cannot go with --producers 0");
        }
        if !self.linger.is_zero() && self.rate.is_none() {
            return refuse("--linger needs a --rate: flat out, nothing waits to be sent");
        }
        if self.linger > MAX_LINGER {
            return refuse("--linger must be at most 500ms");
        }
        if self.verify && (self.producers == 0 || self.acks == Acks::None) {
            return refuse(
                "--verify needs acknowledgements: give it producers and --acks 1 or all",
            );
        }
        Ok(())
    }
}

fn has_port(address: &str) -> bool {
    address
        .rsplit_once(':')
        .is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok())
}

fn split_unit(text: &str) -> (&str, &str) {
    text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()))
}

fn size(text: &str) -> Result<usize, &'static str> {
    const EXPECTED: &str = "expected a whole number of bytes, KiB or MiB, such as 100 or 1KiB";
    let (number, unit) = split_unit(text);
    let scale = match unit {
        "" | "B" => 1,
        "KiB" => 1 << 10,
        "MiB" => 1 << 20,
        _ => return Err(EXPECTED),
    };
    number.parse::<usize>().ok().and_then(|number| number.checked_mul(scale)).ok_or(EXPECTED)
}

fn time(text: &str) -> Result<Duration, &'static str> {
    const EXPECTED: &str = "expected a number with ms, s, m or h, such as 30s";
    let (number, unit) = split_unit(text);
    let scale = match unit {
        "ms" => 0.001,
        "" | "s" => 1.0,
        "m" => 60.0,
        "h" => 3600.0,
        _ => return Err(EXPECTED),
    };
    let number: f64 = number.parse().map_err(|_| EXPECTED)?;
    Duration::try_from_secs_f64(number * scale).map_err(|_| EXPECTED)
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    let (key, value) = pair.ok_or("expected KEY=VALUE, such as retention.ms=60000")?;
    Ok((key.to_owned(), value.to_owned()))
}

fn codec(text: &str) -> Result<Compression, &'static str> {
    let found = Compression::ALL.into_iter().find(|codec| codec.name() == text);
    found.ok_or("expected none, gzip, snappy, lz4 or zstd")
}
