//! What connections ask of the core that owns a partition. All of it can cross cores.

use std::time::{Duration, Instant};

use futures_channel::oneshot::Sender;
use millrace_metadata::ReplicaId;
use millrace_protocol::batch::Aborted;
use millrace_protocol::{ErrorCode, LeaderEpoch, Offset};
use millrace_replica::LastWrite;
use millrace_storage::{Damage, Extent, Incoming, Slices};

use crate::groups::GroupCommand;
use crate::transactions::TransactionCommand;
use crate::{Handover, Writer};

/// The time, by both clocks.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub instant: Instant,
    /// Milliseconds since 1970, for log-append time.
    pub timestamp: i64,
}

/// `F` is the disk's type of open file.
#[derive(Debug)]
pub enum Command<F> {
    Produce(Produce),
    Fetch(Fetch<F>),
    /// Forgets a watcher.
    Unwatch(WatcherId),
    Locate(Locate),
    Search(Search<F>),
    Delete(Vec<Deletion>),
    /// The producers that each of these partitions remembers.
    Producers(Vec<ReplicaId>, Sender<Vec<Result<Vec<LastWrite>, ErrorCode>>>),
    /// All the core's open logs.
    Survey(Sender<Vec<LogSummary>>),
    Group(GroupCommand),
    Transaction(TransactionCommand),
    Handover(Handover),
    /// A cold read met this. A core that does not have the log ignores it.
    Damage(Box<Damage>),
    /// A replica's last epoch and durable end, whatever its role, for a forced election.
    LogEnd(ReplicaId, Sender<Option<(LeaderEpoch, Offset)>>),
}

/// Appends are made in the order in which their commands arrive.
#[derive(Debug)]
pub struct Produce {
    pub appends: Vec<Append>,
    pub acks: Acks,
    /// How long to wait for followers.
    pub timeout: Duration,
    /// Needed if any batch is transactional.
    pub writer: Option<Writer>,
    /// One result for each append.
    pub reply: Sender<Vec<Result<Appended, Refusal>>>,
}

/// Who must have synced an append before it is acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acks {
    Leader,
    All,
}

/// A batch that has been validated.
#[derive(Debug)]
pub struct Append {
    pub replica: ReplicaId,
    pub incoming: Incoming,
    pub max_timestamp: i64,
    /// An earlier batch of its producer was refused before it reached the shard.
    pub follows_gap: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Appended {
    pub base: Offset,
    /// Set if the topic uses log-append time.
    pub append_time: Option<i64>,
    pub log_start: Offset,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub code: ErrorCode,
    pub message: Option<String>,
}

impl From<ErrorCode> for Refusal {
    fn from(code: ErrorCode) -> Self {
        Self { code, message: None }
    }
}

/// Names a consumer's standing interest in partitions. It is unique within a broker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WatcherId(pub u64);

/// Updates a watcher, making it if need be, and reads those of its partitions that have news.
/// The cost follows the partitions that changed, not the number watched.
#[derive(Debug)]
pub struct Fetch<F> {
    pub watcher: WatcherId,
    pub wanted: Vec<Wanted>,
    /// Applied after `wanted`.
    pub forget: Vec<ReplicaId>,
    /// The limit on records; only the first batch may exceed it.
    pub max_bytes: usize,
    /// The limit on the memory that the reply keeps alive, after its first partition.
    pub max_memory_bytes: usize,
    /// The reply waits for this many bytes or an error, or until the watcher's next fetch.
    pub min_bytes: usize,
    pub reply: Sender<Views<F>>,
}

pub type Views<F> = Vec<(ReplicaId, Result<View<F>, ErrorCode>)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wanted {
    pub replica: ReplicaId,
    pub offset: Offset,
    pub max_bytes: usize,
    pub epoch: Option<LeaderEpoch>,
    pub isolation: Isolation,
}

/// How far a reader may see.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Isolation {
    /// Up to the watermark.
    #[default]
    Uncommitted,
    /// Up to the stable offset, before which every transaction is decided.
    Committed,
}

/// A partition as a consumer sees it.
#[derive(Debug)]
pub struct View<F> {
    pub start: Offset,
    /// `None` while an earlier leader may have shown a higher one.
    pub high_watermark: Option<Offset>,
    /// Known whenever the watermark is.
    pub stable: Option<Offset>,
    pub data: Option<Data<F>>,
    /// For [`Isolation::Committed`], by first offset. It may go on past the data.
    pub aborted: Vec<Aborted>,
}

#[derive(Debug)]
pub enum Data<F> {
    Cached(Slices),
    /// For the asking core to read.
    Cold(Box<Extent<F>>),
}

impl<F> Data<F> {
    /// Exact for cached batches, and an estimate for cold ones.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Cached(slices) => slices.bytes,
            Self::Cold(extent) => extent.expected_bytes(),
        }
    }

    /// The memory held until the batches have been sent.
    pub fn memory_bytes(&self) -> usize {
        match self {
            Self::Cached(slices) => slices.pinned_bytes,
            Self::Cold(extent) => extent.buffer_bytes(),
        }
    }
}

/// Asks where partitions start and end.
#[derive(Debug)]
pub struct Locate {
    pub partitions: Vec<Located>,
    pub reply: Sender<Vec<Result<Edges, ErrorCode>>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Located {
    pub replica: ReplicaId,
    /// The epoch that the client believes to be current.
    pub epoch: Option<LeaderEpoch>,
    /// An epoch whose end is wanted too.
    pub end_of: Option<LeaderEpoch>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edges {
    pub start: (Offset, LeaderEpoch),
    /// An error while a new leader's may still be below one that was shown before.
    pub high_watermark: Result<(Offset, LeaderEpoch), ErrorCode>,
    pub stable: Result<(Offset, LeaderEpoch), ErrorCode>,
    /// The newest epoch up to `end_of`, and where it ends.
    pub epoch_end: Option<(LeaderEpoch, Offset)>,
}

/// Asks for the committed batches in which to look for a time.
#[derive(Debug)]
pub struct Search<F> {
    pub replica: ReplicaId,
    pub epoch: Option<LeaderEpoch>,
    pub isolation: Isolation,
    /// `None` stands for the greatest in the log.
    pub timestamp: Option<i64>,
    /// Whether a deleted record will do, if its segment is still in use.
    pub takes_deleted: bool,
    /// Where the previous step ended.
    pub resume: Option<Offset>,
    /// `None` if no committed record is new enough.
    pub reply: Sender<Result<Option<Searched<F>>, ErrorCode>>,
}

#[derive(Debug)]
pub struct Searched<F> {
    pub timestamp: i64,
    /// The first batch may hold deleted records before this offset.
    pub from: Offset,
    pub data: Data<F>,
}

/// Moves a partition's start forward.
#[derive(Debug)]
pub struct Deletion {
    pub replica: ReplicaId,
    /// `None` stands for the watermark.
    pub before: Option<Offset>,
    /// The start, once it is durable on every in-sync replica.
    pub reply: Sender<Result<Offset, ErrorCode>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogSummary {
    pub replica: ReplicaId,
    pub bytes: u64,
    pub end: Offset,
    pub high_watermark: Offset,
    pub stable: Offset,
    pub leads: bool,
    pub traffic: Traffic,
}

/// What a replica has done since its broker started, on whichever cores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    pub bytes_in: u64,
    /// To consumers and to followers.
    pub bytes_out: u64,
    /// Batches appended, and reads served.
    pub requests: u64,
}

impl Traffic {
    pub(crate) fn count_in(&mut self, bytes: usize) {
        self.bytes_in += bytes as u64;
        self.requests += 1;
    }

    pub(crate) fn count_out(&mut self, bytes: usize) {
        self.bytes_out += bytes as u64;
        self.requests += 1;
    }
}
