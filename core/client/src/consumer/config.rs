//! A consumer's settings, and the places that it can seek to.

use std::str::FromStr;
use std::time::{Duration, SystemTime};

use crate::client::check_group_id;
use crate::{Error, ErrorKind, Result};

/// Brokers take times as milliseconds in 32 bits.
const LONGEST: Duration = Duration::from_millis(i32::MAX as u64);
const SHORTEST: Duration = Duration::from_millis(10);

/// How a group's partitions are divided. All of its members must choose alike.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Assignor {
    /// Cuts each topic into consecutive ranges, so topics of one size are divided alike.
    #[default]
    Range,
    /// Deals the partitions of all topics out in turn.
    RoundRobin,
}

impl Assignor {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Range => "range",
            Self::RoundRobin => "roundrobin",
        }
    }
}

/// Reads `range`, `roundrobin` or `round-robin`.
impl FromStr for Assignor {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "range" => Ok(Self::Range),
            "roundrobin" | "round-robin" => Ok(Self::RoundRobin),
            _ => Err(invalid(format!("{name:?} is not an assignor: use range or roundrobin"))),
        }
    }
}

/// Where to read a partition that has no committed offset, or whose position is not in its log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OffsetReset {
    /// From its oldest record.
    #[default]
    Earliest,
    /// From the next record to be written.
    Latest,
    /// Nowhere: polls fail with [`ErrorKind::NoOffset`] or [`ErrorKind::OffsetOutOfRange`] until
    /// the application seeks.
    Fail,
}

impl OffsetReset {
    /// The time that stands for it in ListOffsets.
    pub(super) fn timestamp(self) -> Option<i64> {
        match self {
            Self::Earliest => Some(START),
            Self::Latest => Some(END),
            Self::Fail => None,
        }
    }
}

/// Which records of transactions are read. Records from outside any are read under both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Isolation {
    /// All, as soon as they are replicated, even if their transaction is open or aborted.
    #[default]
    Uncommitted,
    /// Only those of committed transactions. A partition then ends at its stable offset, where
    /// its oldest open transaction begins.
    Committed,
}

impl Isolation {
    /// Its number on the wire.
    pub(crate) fn level(self) -> i8 {
        i8::from(self == Self::Committed)
    }
}

pub(super) const START: i64 = -2;
pub(super) const END: i64 = -1;

/// A place in a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Position {
    /// The oldest record.
    Start,
    /// The next record to be written, or with [`Isolation::Committed`] the stable offset.
    End,
    /// The record with this offset, or the next one if it was compacted away.
    Offset(i64),
    /// The first record that is not older than this, or the end if there is none.
    Time(SystemTime),
}

/// The settings of a [`Consumer`](super::Consumer).
#[derive(Clone, Debug)]
#[must_use]
pub struct ConsumerConfig {
    pub(crate) group: Option<String>,
    pub(crate) assignor: Assignor,
    pub(crate) auto_commit: Option<Duration>,
    pub(crate) offset_reset: OffsetReset,
    pub(crate) isolation: Isolation,
    pub(crate) session_timeout: Duration,
    pub(crate) max_poll_interval: Duration,
    pub(crate) max_poll_records: usize,
}

impl ConsumerConfig {
    /// The defaults, with no group.
    pub fn new() -> Self {
        Self {
            group: None,
            assignor: Assignor::default(),
            auto_commit: Some(Duration::from_secs(5)),
            offset_reset: OffsetReset::default(),
            isolation: Isolation::default(),
            session_timeout: Duration::from_secs(45),
            max_poll_interval: Duration::from_secs(300),
            max_poll_records: 500,
        }
    }

    /// The group that holds the committed offsets, and that subscribing joins.
    pub fn group(mut self, id: impl Into<String>) -> Self {
        self.group = Some(id.into());
        self
    }

    /// How the group divides partitions. The default is [`Assignor::Range`].
    pub fn assignor(mut self, assignor: Assignor) -> Self {
        self.assignor = assignor;
        self
    }

    /// How often a poll commits what earlier polls returned: every 5 s by default, and never with
    /// `None`. Unless it is `None`, a rebalance and closing commit too.
    pub fn auto_commit(mut self, interval: Option<Duration>) -> Self {
        self.auto_commit = interval;
        self
    }

    /// The default is [`OffsetReset::Earliest`].
    pub fn offset_reset(mut self, reset: OffsetReset) -> Self {
        self.offset_reset = reset;
        self
    }

    /// The default is [`Isolation::Uncommitted`].
    pub fn isolation(mut self, isolation: Isolation) -> Self {
        self.isolation = isolation;
        self
    }

    /// How long the group waits for a silent member before it moves its partitions: 45 s by
    /// default. Heartbeats go five times as often, and at least once a second.
    pub fn session_timeout(mut self, timeout: Duration) -> Self {
        self.session_timeout = timeout;
        self
    }

    /// How long the application may go without polling before the consumer leaves its group:
    /// 5 minutes by default.
    pub fn max_poll_interval(mut self, interval: Duration) -> Self {
        self.max_poll_interval = interval;
        self
    }

    /// The most messages that one poll returns: 500 by default. It also stops after 16 MiB.
    pub fn max_poll_records(mut self, count: usize) -> Self {
        self.max_poll_records = count;
        self
    }

    pub(super) fn checked(mut self) -> Result<Self> {
        self.group.as_deref().map(check_group_id).transpose()?;
        if self.max_poll_records == 0 {
            return Err(invalid("max_poll_records must be at least 1"));
        }
        if self.session_timeout.min(self.max_poll_interval) < SHORTEST {
            let names = "session_timeout and max_poll_interval";
            return Err(invalid(format!("{names} must be at least {SHORTEST:?}")));
        }
        self.session_timeout = self.session_timeout.min(LONGEST);
        self.max_poll_interval = self.max_poll_interval.min(LONGEST);
        self.auto_commit = self.auto_commit.map(|interval| interval.clamp(SHORTEST, LONGEST));
        Ok(self)
    }
}

impl Default for ConsumerConfig {
    fn default() -> Self {
        Self::new()
    }
}

pub(super) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidArgument, message.into())
}
