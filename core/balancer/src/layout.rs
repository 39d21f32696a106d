//! What a policy is given, and what it gives back.

use std::fmt;
use std::sync::Arc;

use millrace_metadata::{BrokerId, CoreId, PartitionKey, Step};

use crate::Load;

/// One value for each kind of step, from the dearest to the cheapest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PerStep<T> {
    /// Copying a replica to another broker.
    pub brokers: T,
    pub leader: T,
    pub cores: T,
}

impl<T> PerStep<T> {
    pub(crate) fn of(&mut self, step: &Step) -> &mut T {
        match step {
            Step::Core { .. } => &mut self.cores,
            Step::Leader(_) => &mut self.leader,
            _ => &mut self.brokers,
        }
    }
}

/// The cluster as it will be once the moves under way have finished.
#[derive(Clone, Debug, Default)]
pub struct CurrentLayout {
    /// In order of id, with those that hold nothing and those that are away.
    pub brokers: Vec<BrokerLayout>,
    /// By topic name and index.
    pub partitions: Vec<PartitionLayout>,
    /// The positions in `partitions` of those that have lost a replica, or have too few.
    pub awaiting: Vec<usize>,
    /// A broker is briefly away or just back, so the brokers' loads are not their usual ones.
    pub is_disturbed: bool,
    /// Steps for load that the last layout called for were held back. The rest of the way is
    /// worth going even if its gain is small.
    pub is_unfinished: PerStep<bool>,
}

impl CurrentLayout {
    pub fn available_brokers(&self) -> impl Iterator<Item = &BrokerLayout> {
        self.brokers.iter().filter(|broker| broker.state != BrokerState::Away)
    }

    pub fn total_brokers(&self) -> usize {
        self.available_brokers().count()
    }

    pub fn total_partitions(&self) -> usize {
        self.partitions.len()
    }

    /// The broker's position in `brokers`.
    pub fn position(&self, id: BrokerId) -> Option<usize> {
        // Ids are nearly always consecutive.
        let guess = usize::try_from(id.0.checked_sub(self.brokers.first()?.id.0)?).ok()?;
        if self.brokers.get(guess).is_some_and(|broker| broker.id == id) {
            return Some(guess);
        }
        self.brokers.binary_search_by_key(&id, |broker| broker.id).ok()
    }
}

#[derive(Clone, Debug)]
pub struct BrokerLayout {
    pub id: BrokerId,
    pub rack: Option<String>,
    pub cores: u16,
    pub state: BrokerState,
    /// Unknown until it has reported.
    pub disk: Option<Disk>,
    pub load: Load,
    /// The positions of the partitions that it holds.
    pub partitions: Vec<usize>,
}

impl BrokerLayout {
    /// How many more bytes may be planned onto it.
    pub fn room(&self) -> u64 {
        self.disk.map_or(u64::MAX, |disk| disk.free_bytes.saturating_sub(disk.reserve()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BrokerState {
    /// It may receive replicas.
    Open,
    /// It serves, but receives nothing: its disk is nearly full, or a copy to it has stalled.
    Closed,
    /// Down or leaving.
    Away,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Disk {
    /// Less what the copies under way have yet to write.
    pub free_bytes: u64,
    pub total_bytes: u64,
    /// What is held by replicas that are moving away, or have just gone.
    pub departing_bytes: u64,
}

impl Disk {
    /// What no copy may use. With less free than this, a disk is nearly full.
    pub fn reserve(&self) -> u64 {
        (self.total_bytes / 20).min(5 << 30)
    }
}

#[derive(Clone, Debug)]
pub struct PartitionLayout {
    pub key: PartitionKey,
    pub topic: Arc<str>,
    /// The leader first.
    pub replicas: Vec<ReplicaLayout>,
    /// How many replicas it should have. Never fewer than it has.
    pub wanted: usize,
    /// It was placed by hand, or cannot be moved now. Lost replicas may be replaced and missing
    /// ones added, and nothing else may change.
    pub is_fixed: bool,
    /// It carries load worth balancing, or did a moment ago.
    pub is_busy: bool,
    pub leader_load: Load,
    /// That of each follower.
    pub follower_load: Load,
}

impl PartitionLayout {
    pub fn replica_on(&self, broker: BrokerId) -> Option<&ReplicaLayout> {
        self.replicas.iter().find(|replica| replica.place.broker == broker)
    }

    /// What a new replica has to copy.
    pub fn disk_bytes(&self) -> u64 {
        self.leader_load.disk_bytes
    }

    pub fn load(&self, leads: bool) -> Load {
        if leads { self.leader_load } else { self.follower_load }
    }

    pub(crate) fn name(&self) -> String {
        format!("{}-{}", self.topic, self.key.index)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct ReplicaLayout {
    pub place: Place,
    pub state: ReplicaState,
    /// It was moved for load a moment ago, and such a step for load would be held back.
    pub is_cooling: PerStep<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplicaState {
    InSync,
    /// Catching up, or on a broker that is briefly away. It cannot lead.
    Behind,
    /// To be replaced, if there is a broker to spare.
    Lost(Reason),
}

impl ReplicaState {
    pub fn is_lost(self) -> bool {
        matches!(self, Self::Lost(_))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub broker: BrokerId,
    pub core: CoreId,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExpectedLayout {
    /// One for each of the current layout's partitions, in the same order.
    pub assignments: Vec<Assignment>,
}

impl ExpectedLayout {
    /// Everything where it is.
    pub fn unchanged(current: &CurrentLayout) -> Self {
        let assignments = current.partitions.iter().map(|partition| Assignment {
            places: partition.replicas.iter().map(|replica| replica.place).collect(),
            reasons: PerStep::default(),
        });
        Self { assignments: assignments.collect() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assignment {
    /// The leader first.
    pub places: Vec<Place>,
    /// Why it differs from the current layout, where it does.
    pub reasons: PerStep<Reason>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reason {
    Unavailable,
    Leaving,
    Down,
    TooFewReplicas,
    Stalled,
    Racks,
    Disk,
    Counts,
    Topic,
    /// Such a step waits until the imbalance has lasted, and is followed by a cool-down.
    Load,
    #[default]
    Policy,
}

impl Reason {
    /// Whether an operator is waiting for it, so that a pause does not hold it back.
    pub(crate) fn is_requested(self) -> bool {
        matches!(self, Self::Unavailable | Self::Leaving)
    }

    /// Whether it is more than an improvement, and so goes first.
    pub(crate) fn is_repair(self) -> bool {
        !matches!(self, Self::Racks | Self::Counts | Self::Topic | Self::Load | Self::Policy)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Unavailable => "a replica is unavailable",
            Self::Leaving => "a broker is leaving",
            Self::Down => "a broker is down",
            Self::TooFewReplicas => "too few replicas",
            Self::Stalled => "the copy makes no progress",
            Self::Racks => "replicas share a rack",
            Self::Disk => "a disk is nearly full",
            Self::Counts => "uneven counts",
            Self::Topic => "the topic is unevenly spread",
            Self::Load => "uneven load",
            Self::Policy => "the policy's choice",
        })
    }
}
