//! All the topic settings of Kafka 3 and 4: their types, our defaults, and what each does here.

use Status::{Acts, Inert, Only};

use super::kind::Kind::{Boolean, GzipLevel, Integer, OneOf, Policies, Ratio, Release, Replicas};
use super::kind::{INT, Kind, LONG};

#[derive(Clone, Copy, Debug)]
pub(super) struct Setting {
    pub(super) name: &'static str,
    /// The name of its cluster-wide default, if it can have one.
    pub(super) broker_name: Option<&'static str>,
    pub(super) kind: Kind,
    /// `None` for a setting that Kafka 4 does not list. Tools copy what is listed to other
    /// clusters, so it is listed only where it was given.
    pub(super) default: Option<&'static str>,
    pub(super) status: Status,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Status {
    Acts,
    /// Stored. Its promise is kept anyway, or it promises nothing that a client can rely on.
    Inert,
    /// Any value but the first field would promise what the second says is missing.
    Only(&'static str, &'static str),
}

const NEVER: &str = "9223372036854775807";
const WEEK: &str = "604800000";
const CODECS: &[&str] = &["uncompressed", "zstd", "lz4", "snappy", "gzip", "producer"];

pub(crate) const CLEANUP_POLICY: &str = "cleanup.policy";
pub(super) const DELETE_RETENTION: &str = "delete.retention.ms";
pub(super) const MAX_COMPACTION_LAG: &str = "max.compaction.lag.ms";
pub(super) const MAX_MESSAGE_BYTES: &str = "max.message.bytes";
pub(super) const MIN_CLEANABLE_RATIO: &str = "min.cleanable.dirty.ratio";
pub(super) const MIN_COMPACTION_LAG: &str = "min.compaction.lag.ms";
pub(super) const MIN_INSYNC_REPLICAS: &str = "min.insync.replicas";
pub(super) const RETENTION: &str = "retention.ms";
pub(super) const RETENTION_BYTES: &str = "retention.bytes";
pub(super) const SEGMENT_AGE: &str = "segment.ms";
pub(crate) const SEGMENT_BYTES: &str = "segment.bytes";
pub(super) const SEGMENT_JITTER: &str = "segment.jitter.ms";
pub(super) const SMALL_SEGMENT_BYTES: &str = "internal.segment.bytes";
pub(super) const TIMESTAMP_AFTER: &str = "message.timestamp.after.max.ms";
pub(super) const TIMESTAMP_BEFORE: &str = "message.timestamp.before.max.ms";
pub(super) const TIMESTAMP_DIFFERENCE: &str = "message.timestamp.difference.max.ms";
pub(super) const TIMESTAMP_TYPE: &str = "message.timestamp.type";

const fn row(name: &'static str, kind: Kind, default: &'static str, status: Status) -> Setting {
    Setting { default: Some(default), ..unlisted(name, kind, status) }
}

pub(super) const fn unlisted(name: &'static str, kind: Kind, status: Status) -> Setting {
    Setting { name, broker_name: None, kind, default: None, status }
}

impl Setting {
    const fn or(self, broker_name: &'static str) -> Self {
        Self { broker_name: Some(broker_name), ..self }
    }
}

/// Sorted by name.
#[rustfmt::skip]
pub(super) const SETTINGS: &[Setting] = &[
    row(CLEANUP_POLICY, Policies, "delete", Acts).or("log.cleanup.policy"),
    row("compression.gzip.level", GzipLevel, "-1", Inert).or("compression.gzip.level"),
    row("compression.lz4.level", Integer(1, 17), "9", Inert).or("compression.lz4.level"),
    row("compression.type", OneOf(CODECS), "producer", Inert).or("compression.type"),
    row("compression.zstd.level", Integer(-131_072, 22), "3", Inert).or("compression.zstd.level"),
    row(DELETE_RETENTION, Integer(0, LONG), "86400000", Acts).or("log.cleaner.delete.retention.ms"),
    row("file.delete.delay.ms", Integer(0, LONG), "60000", Inert).or("log.segment.delete.delay.ms"),
    row("flush.messages", Integer(1, LONG), NEVER, Inert).or("log.flush.interval.messages"),
    row("flush.ms", Integer(0, LONG), NEVER, Inert).or("log.flush.interval.ms"),
    row("follower.replication.throttled.replicas", Replicas, "", Inert),
    row("index.interval.bytes", Integer(0, INT), "4096", Inert).or("log.index.interval.bytes"),
    unlisted(SMALL_SEGMENT_BYTES, Integer(1024, INT), Acts),
    row("leader.replication.throttled.replicas", Replicas, "", Inert),
    row("local.retention.bytes", Integer(-2, LONG), "-2", Inert).or("log.local.retention.bytes"),
    row("local.retention.ms", Integer(-2, LONG), "-2", Inert).or("log.local.retention.ms"),
    row(MAX_COMPACTION_LAG, Integer(1, LONG), NEVER, Acts).or("log.cleaner.max.compaction.lag.ms"),
    // A message of 10 MiB, and 1 MiB for its headers and the batch's framing.
    row(MAX_MESSAGE_BYTES, Integer(0, INT), "11534336", Acts).or("message.max.bytes"),
    unlisted("message.downconversion.enable", Boolean, Inert),
    unlisted("message.format.version", Release, Inert),
    row(TIMESTAMP_AFTER, Integer(0, LONG), "3600000", Acts)
        .or("log.message.timestamp.after.max.ms"),
    row(TIMESTAMP_BEFORE, Integer(0, LONG), NEVER, Acts).or("log.message.timestamp.before.max.ms"),
    unlisted(TIMESTAMP_DIFFERENCE, Integer(0, LONG), Acts),
    row(TIMESTAMP_TYPE, OneOf(&["CreateTime", "LogAppendTime"]), "CreateTime", Acts)
        .or("log.message.timestamp.type"),
    row(MIN_CLEANABLE_RATIO, Ratio, "0.5", Acts).or("log.cleaner.min.cleanable.ratio"),
    row(MIN_COMPACTION_LAG, Integer(0, LONG), "0", Acts).or("log.cleaner.min.compaction.lag.ms"),
    row(MIN_INSYNC_REPLICAS, Integer(1, INT), "1", Acts).or(MIN_INSYNC_REPLICAS),
    row("preallocate", Boolean, "false", Inert).or("log.preallocate"),
    row("remote.log.copy.disable", Boolean, "false", Inert),
    row("remote.log.delete.on.disable", Boolean, "false", Inert),
    row("remote.storage.enable", Boolean, "false", Only("false", "there is no tiered storage")),
    row(RETENTION_BYTES, Integer(i64::MIN, LONG), "-1", Acts).or("log.retention.bytes"),
    row(RETENTION, Integer(-1, LONG), WEEK, Acts).or("log.retention.ms"),
    row(SEGMENT_BYTES, Integer(1 << 20, INT), "134217728", Acts).or("log.segment.bytes"),
    row("segment.index.bytes", Integer(4, INT), "10485760", Inert).or("log.index.size.max.bytes"),
    row(SEGMENT_JITTER, Integer(0, LONG), "0", Acts).or("log.roll.jitter.ms"),
    row(SEGMENT_AGE, Integer(1, LONG), WEEK, Acts).or("log.roll.ms"),
    row("unclean.leader.election.enable", Boolean, "false",
        Only("false", "a replica that is out of sync is elected only by an operator"))
        .or("unclean.leader.election.enable"),
];

pub(super) fn find(name: &str) -> Option<&'static Setting> {
    SETTINGS.binary_search_by_key(&name, |setting| setting.name).ok().map(|at| &SETTINGS[at])
}
