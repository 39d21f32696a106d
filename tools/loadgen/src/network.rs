//! What all of a run's connections share: the clock, the poller, the cluster and its troubles.

use std::time::{Duration, Instant, SystemTime};

use mio::{Registry, Token};

use crate::cluster::{BrokerIndex, Cluster};

const BROKER_BITS: u32 = 24;

/// Whom a connection works for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Owner {
    Scout,
    Producer(usize),
    Consumer(usize),
}

impl Owner {
    pub(crate) fn token(self, broker: BrokerIndex) -> Token {
        let owner = match self {
            Self::Scout => 0,
            Self::Producer(index) => 2 * index + 1,
            Self::Consumer(index) => 2 * index + 2,
        };
        Token(owner << BROKER_BITS | broker)
    }

    pub(crate) fn of(Token(token): Token) -> (Self, BrokerIndex) {
        let owner = match token >> BROKER_BITS {
            0 => Self::Scout,
            odd if odd % 2 == 1 => Self::Producer(odd / 2),
            even => Self::Consumer(even / 2 - 1),
        };
        (owner, token % (1 << BROKER_BITS))
    }
}

#[derive(Debug)]
pub(crate) struct Network {
    pub registry: Registry,
    pub cluster: Cluster,
    /// Something suggests that a leader has moved.
    pub wants_metadata: bool,
    /// The latest passing failure, and when it was.
    pub trouble: Option<(Duration, String)>,
    troubles: u64,
    pub broken_connections: u64,
    started: Instant,
    started_since_epoch: Duration,
}

impl Network {
    pub(crate) fn new(registry: Registry, cluster: Cluster) -> Self {
        Self {
            registry,
            cluster,
            wants_metadata: false,
            trouble: None,
            troubles: 0,
            broken_connections: 0,
            started: Instant::now(),
            started_since_epoch: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
        }
    }

    /// Every time in a run is read from this clock.
    pub(crate) fn now(&self) -> Duration {
        self.started.elapsed()
    }

    /// A time as Kafka's milliseconds since 1970.
    pub(crate) fn timestamp(&self, time: Duration) -> i64 {
        (self.started_since_epoch + time).as_millis() as i64
    }

    pub(crate) fn note_trouble(&mut self, cause: String) {
        self.wants_metadata = true;
        self.trouble = Some((self.now(), cause));
        self.troubles += 1;
    }

    /// A batch is resent only after one of these.
    pub(crate) fn disturbances(&self) -> u64 {
        self.troubles + self.cluster.leader_changes
    }
}
