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
    /// With what it does.
    Acts(&'static str),
    /// Stored. Its promise is kept anyway, or it promises nothing that a client can rely on.
    Inert(&'static str),
    /// Any value but the first field would promise what the second says is missing.
    Only(&'static str, &'static str),
}

const NEVER: &str = "9223372036854775807";
const WEEK: &str = "604800000";
const CODECS: &[&str] = &["uncompressed", "zstd", "lz4", "snappy", "gzip", "producer"];

const AS_SENT: &str = "batches keep their producer's codec";
const NO_THROTTLE: &str = "every replica that is being added is throttled, and no other";
const NO_TIERS: &str = "there is no tiered storage";
const ONE_FORMAT: &str = "only record format 2 is served";
const OWN_FILES: &str = "storage lays out its own files";
const SYNCED: &str = "every write is synced before it is acknowledged";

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

pub(super) const fn row(
    name: &'static str,
    kind: Kind,
    default: &'static str,
    status: Status,
) -> Setting {
    Setting { default: Some(default), ..unlisted(name, kind, status) }
}

pub(super) const fn unlisted(name: &'static str, kind: Kind, status: Status) -> Setting {
    Setting { name, broker_name: None, kind, default: None, status }
}

impl Setting {
    pub(super) fn documentation(&self) -> String {
        match self.status {
            Acts(effect) => effect.into(),
            Inert(reason) => format!("It has no effect, because {reason}."),
            Only(value, reason) => format!("It can only be {value}, because {reason}."),
        }
    }

    const fn or(self, broker_name: &'static str) -> Self {
        Self { broker_name: Some(broker_name), ..self }
    }
}

/// Sorted by name.
#[rustfmt::skip]
pub(super) const SETTINGS: &[Setting] = &[
    row(CLEANUP_POLICY, Policies, "delete",
        Acts("Turns on retention, compaction, both or neither."))
        .or("log.cleanup.policy"),
    row("compression.gzip.level", GzipLevel, "-1", Inert(AS_SENT)).or("compression.gzip.level"),
    row("compression.lz4.level", Integer(1, 17), "9", Inert(AS_SENT)).or("compression.lz4.level"),
    row("compression.type", OneOf(CODECS), "producer", Inert(AS_SENT)).or("compression.type"),
    row("compression.zstd.level", Integer(-131_072, 22), "3", Inert(AS_SENT))
        .or("compression.zstd.level"),
    row(DELETE_RETENTION, Integer(0, LONG), "86400000",
        Acts("How long compaction keeps a tombstone."))
        .or("log.cleaner.delete.retention.ms"),
    row("file.delete.delay.ms", Integer(0, LONG), "60000", Inert(OWN_FILES))
        .or("log.segment.delete.delay.ms"),
    row("flush.messages", Integer(1, LONG), NEVER, Inert(SYNCED)).or("log.flush.interval.messages"),
    row("flush.ms", Integer(0, LONG), NEVER, Inert(SYNCED)).or("log.flush.interval.ms"),
    row("follower.replication.throttled.replicas", Replicas, "", Inert(NO_THROTTLE)),
    row("index.interval.bytes", Integer(0, INT), "4096", Inert(OWN_FILES))
        .or("log.index.interval.bytes"),
    unlisted(SMALL_SEGMENT_BYTES, Integer(1024, INT),
        Acts("Replaces segment.bytes, for tests that need smaller segments.")),
    row("leader.replication.throttled.replicas", Replicas, "", Inert(NO_THROTTLE)),
    row("local.retention.bytes", Integer(-2, LONG), "-2", Inert(NO_TIERS))
        .or("log.local.retention.bytes"),
    row("local.retention.ms", Integer(-2, LONG), "-2", Inert(NO_TIERS))
        .or("log.local.retention.ms"),
    row(MAX_COMPACTION_LAG, Integer(1, LONG), NEVER,
        Acts("The age at which a record is compacted, however clean its log."))
        .or("log.cleaner.max.compaction.lag.ms"),
    // A message of 10 MiB, and 1 MiB for its headers and the batch's framing.
    row(MAX_MESSAGE_BYTES, Integer(0, INT), "11534336",
        Acts("The largest batch, as it is sent."))
        .or("message.max.bytes"),
    unlisted("message.downconversion.enable", Boolean, Inert(ONE_FORMAT)),
    unlisted("message.format.version", Release, Inert(ONE_FORMAT)),
    row(TIMESTAMP_AFTER, Integer(0, LONG), "3600000",
        Acts("How far a timestamp may lie ahead of the broker's clock."))
        .or("log.message.timestamp.after.max.ms"),
    row(TIMESTAMP_BEFORE, Integer(0, LONG), NEVER,
        Acts("How far a timestamp may lie behind the broker's clock."))
        .or("log.message.timestamp.before.max.ms"),
    unlisted(TIMESTAMP_DIFFERENCE, Integer(0, LONG),
        Acts("How far a timestamp may lie from the broker's clock.")),
    row(TIMESTAMP_TYPE, OneOf(&["CreateTime", "LogAppendTime"]), "CreateTime",
        Acts("Whether records keep the producer's timestamp or get the broker's."))
        .or("log.message.timestamp.type"),
    row(MIN_CLEANABLE_RATIO, Ratio, "0.5",
        Acts("The uncompacted share of a log at which compaction starts."))
        .or("log.cleaner.min.cleanable.ratio"),
    row(MIN_COMPACTION_LAG, Integer(0, LONG), "0",
        Acts("How long a record is safe from compaction."))
        .or("log.cleaner.min.compaction.lag.ms"),
    row(MIN_INSYNC_REPLICAS, Integer(1, INT), "1",
        Acts("The in-sync replicas needed to commit a record."))
        .or(MIN_INSYNC_REPLICAS),
    row("preallocate", Boolean, "false", Inert(OWN_FILES)).or("log.preallocate"),
    row("remote.log.copy.disable", Boolean, "false", Inert(NO_TIERS)),
    row("remote.log.delete.on.disable", Boolean, "false", Inert(NO_TIERS)),
    row("remote.storage.enable", Boolean, "false", Only("false", NO_TIERS)),
    row(RETENTION_BYTES, Integer(i64::MIN, LONG), "-1",
        Acts("The size beyond which a partition's oldest records are deleted."))
        .or("log.retention.bytes"),
    row(RETENTION, Integer(-1, LONG), WEEK,
        Acts("The age at which records are deleted."))
        .or("log.retention.ms"),
    row(SEGMENT_BYTES, Integer(1 << 20, INT), "134217728",
        Acts("The size at which a segment file is rolled."))
        .or("log.segment.bytes"),
    row("segment.index.bytes", Integer(4, INT), "10485760", Inert(OWN_FILES))
        .or("log.index.size.max.bytes"),
    row(SEGMENT_JITTER, Integer(0, LONG), "0",
        Acts("The most that is taken off segment.ms."))
        .or("log.roll.jitter.ms"),
    row(SEGMENT_AGE, Integer(1, LONG), WEEK,
        Acts("The age at which a segment file is rolled."))
        .or("log.roll.ms"),
    row("unclean.leader.election.enable", Boolean, "false",
        Only("false", "a replica that is out of sync is elected only by an operator"))
        .or("unclean.leader.election.enable"),
];

pub(super) fn find(name: &str) -> Option<&'static Setting> {
    SETTINGS.binary_search_by_key(&name, |setting| setting.name).ok().map(|at| &SETTINGS[at])
}
