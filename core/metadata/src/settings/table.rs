//! All the topic settings of Kafka 4.1: their types, our defaults, and what each does here.

use Kind::{Boolean, GzipLevel, Integer, OneOf, Policies, Ratio, Replicas};
use Status::{Acts, Inert, Only};

#[derive(Debug)]
pub(super) struct Setting {
    pub(super) name: &'static str,
    pub(super) kind: Kind,
    pub(super) default: &'static str,
    pub(super) status: Status,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    Boolean,
    /// From the first to the second, inclusive.
    Integer(i64, i64),
    /// -1, or from 1 to 9.
    GzipLevel,
    /// From 0 to 1.
    Ratio,
    OneOf(&'static [&'static str]),
    /// A list of `compact` and `delete`.
    Policies,
    /// `*`, or a list of `partition:broker`.
    Replicas,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Status {
    Acts,
    /// Stored. Its promise is kept anyway, or it tunes a feature that cannot be turned on.
    Inert,
    /// Any value but these would promise what the second field says is missing.
    Only(&'static [&'static str], &'static str),
}

const INT: i64 = i32::MAX as i64;
const LONG: i64 = i64::MAX;
const NEVER: &str = "9223372036854775807";

const NO_RETENTION: &str = "records are kept until their topic is deleted";
const NO_THROTTLE: &str = "replication is not throttled";
const CODECS: &[&str] = &["uncompressed", "zstd", "lz4", "snappy", "gzip", "producer"];

pub(super) const MAX_MESSAGE_BYTES: &str = "max.message.bytes";
pub(super) const MIN_INSYNC_REPLICAS: &str = "min.insync.replicas";
pub(super) const SEGMENT_BYTES: &str = "segment.bytes";
pub(super) const TIMESTAMP_AFTER: &str = "message.timestamp.after.max.ms";
pub(super) const TIMESTAMP_BEFORE: &str = "message.timestamp.before.max.ms";
pub(super) const TIMESTAMP_TYPE: &str = "message.timestamp.type";

const fn row(name: &'static str, kind: Kind, default: &'static str, status: Status) -> Setting {
    Setting { name, kind, default, status }
}

/// Sorted by name.
#[rustfmt::skip]
pub(super) const SETTINGS: &[Setting] = &[
    row("cleanup.policy", Policies, "delete", Only(&["delete", ""], "logs are not compacted")),
    row("compression.gzip.level", GzipLevel, "-1", Inert),
    row("compression.lz4.level", Integer(1, 17), "9", Inert),
    row("compression.type", OneOf(CODECS), "producer",
        Only(&["producer"], "batches are stored as their producer compressed them")),
    row("compression.zstd.level", Integer(-131_072, 22), "3", Inert),
    row("delete.retention.ms", Integer(0, LONG), "86400000", Inert),
    row("file.delete.delay.ms", Integer(0, LONG), "60000", Inert),
    row("flush.messages", Integer(1, LONG), NEVER, Inert),
    row("flush.ms", Integer(0, LONG), NEVER, Inert),
    row("follower.replication.throttled.replicas", Replicas, "", Only(&[""], NO_THROTTLE)),
    row("index.interval.bytes", Integer(0, INT), "4096", Inert),
    row("leader.replication.throttled.replicas", Replicas, "", Only(&[""], NO_THROTTLE)),
    row("local.retention.bytes", Integer(-2, LONG), "-2", Only(&["-2", "-1"], NO_RETENTION)),
    row("local.retention.ms", Integer(-2, LONG), "-2", Only(&["-2", "-1"], NO_RETENTION)),
    row("max.compaction.lag.ms", Integer(1, LONG), NEVER, Inert),
    // A message of 10 MiB, and 1 MiB for its headers and the batch's framing.
    row(MAX_MESSAGE_BYTES, Integer(0, INT), "11534336", Acts),
    row(TIMESTAMP_AFTER, Integer(0, LONG), "3600000", Acts),
    row(TIMESTAMP_BEFORE, Integer(0, LONG), NEVER, Acts),
    row(TIMESTAMP_TYPE, OneOf(&["CreateTime", "LogAppendTime"]), "CreateTime", Acts),
    row("min.cleanable.dirty.ratio", Ratio, "0.5", Inert),
    row("min.compaction.lag.ms", Integer(0, LONG), "0", Inert),
    row(MIN_INSYNC_REPLICAS, Integer(1, INT), "1", Acts),
    row("preallocate", Boolean, "false", Inert),
    row("remote.log.copy.disable", Boolean, "false", Inert),
    row("remote.log.delete.on.disable", Boolean, "false", Inert),
    row("remote.storage.enable", Boolean, "false", Only(&["false"], "there is no tiered storage")),
    row("retention.bytes", Integer(i64::MIN, LONG), "-1", Only(&["-1", NEVER], NO_RETENTION)),
    row("retention.ms", Integer(-1, LONG), "-1", Only(&["-1", NEVER], NO_RETENTION)),
    row(SEGMENT_BYTES, Integer(1 << 20, INT), "134217728", Acts),
    row("segment.index.bytes", Integer(4, INT), "10485760", Inert),
    row("segment.jitter.ms", Integer(0, LONG), "0", Inert),
    row("segment.ms", Integer(1, LONG), NEVER, Only(&[NEVER], "segments roll only by size")),
    row("unclean.leader.election.enable", Boolean, "false",
        Only(&["false"], "a replica that is out of sync is never elected")),
];

pub(super) fn find(name: &str) -> Option<&'static Setting> {
    SETTINGS.binary_search_by_key(&name, |setting| setting.name).ok().map(|at| &SETTINGS[at])
}

impl Kind {
    /// The one spelling of a valid value, which is what gets compared and stored.
    pub(super) fn normalise(self, value: &str) -> Option<String> {
        let value = value.trim();
        let integer = || value.parse::<i64>().ok();
        let items = || value.split(',').map(str::trim).filter(|_| !value.is_empty());
        let list = |valid: bool| valid.then(|| items().collect::<Vec<_>>().join(","));
        match self {
            Boolean => value.to_ascii_lowercase().parse::<bool>().ok().map(|on| on.to_string()),
            Integer(min, max) => {
                integer().filter(|n| (min..=max).contains(n)).map(|n| n.to_string())
            }
            GzipLevel => integer().filter(|n| matches!(n, -1 | 1..=9)).map(|n| n.to_string()),
            Ratio => value
                .parse::<f64>()
                .ok()
                .filter(|n| (0.0..=1.0).contains(n))
                .map(|n| format!("{n:?}")),
            OneOf(choices) => choices.contains(&value).then(|| value.to_owned()),
            Policies => list(items().all(|item| matches!(item, "compact" | "delete"))),
            Replicas => {
                let number = |text: &str| text.parse::<u32>().is_ok();
                let pair =
                    |item: &str| item.split_once(':').is_some_and(|(a, b)| number(a) && number(b));
                list(value == "*" || items().all(pair))
            }
        }
    }

    pub(super) fn describe(self) -> String {
        match self {
            Boolean => "true or false".into(),
            Integer(i64::MIN, LONG) => "an integer".into(),
            Integer(min, LONG) => format!("an integer, at least {min}"),
            Integer(min, max) => format!("an integer from {min} to {max}"),
            GzipLevel => "-1, or an integer from 1 to 9".into(),
            Ratio => "a number from 0 to 1".into(),
            OneOf(choices) => format!("one of {}", choices.join(", ")),
            Policies => "a list of compact and delete".into(),
            Replicas => "*, or a list of partition:broker".into(),
        }
    }
}
