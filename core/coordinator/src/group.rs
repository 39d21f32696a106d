//! A group: its offsets, and its members under either protocol.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Instant;

use millrace_metadata::Cluster;
use millrace_protocol::ErrorCode;

use crate::TopicChanges;
use crate::classic::ClassicGroup;
use crate::consumer::ConsumerGroup;
use crate::limits::{GROUP_OVERHEAD_BYTES, ID_BYTES};
use crate::offsets::Offsets;
use crate::roster::Tenant;
use crate::scope::Scope;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupType {
    Classic,
    Consumer,
}

/// As Kafka names it.
impl fmt::Display for GroupType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Classic => "classic",
            Self::Consumer => "consumer",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupState {
    Empty,
    PreparingRebalance,
    CompletingRebalance,
    Reconciling,
    Stable,
}

/// As Kafka names it.
impl fmt::Display for GroupState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}"))
    }
}

#[derive(Debug)]
pub(crate) enum Membership {
    /// Also a group that only stores offsets.
    Classic(ClassicGroup),
    Consumer(ConsumerGroup),
}

impl Default for Membership {
    fn default() -> Self {
        Self::Classic(ClassicGroup::default())
    }
}

/// The topics that a group's members read.
pub(crate) enum Subscribed {
    Topics(BTreeSet<String>),
    /// The members speak a protocol that the broker cannot read, so any topic may be in use.
    Unknown,
}

impl Subscribed {
    pub(crate) fn contains(&self, topic: &str) -> bool {
        match self {
            Self::Topics(topics) => topics.contains(topic),
            Self::Unknown => true,
        }
    }
}

/// Members need a name for their group. Offsets alone do not.
pub(crate) fn check_id(group_id: &str) -> Result<(), ErrorCode> {
    let is_valid = (1..=ID_BYTES).contains(&group_id.len());
    is_valid.then_some(()).ok_or(ErrorCode::INVALID_GROUP_ID)
}

#[derive(Debug, Default)]
pub(crate) struct Group {
    pub membership: Membership,
    pub offsets: Offsets,
    pub next_sweep: Option<Instant>,
    membership_bytes: usize,
}

impl Tenant for Group {
    fn exists(&self) -> bool {
        self.exists()
    }

    fn end_step(&mut self, scope: &mut Scope<'_>) -> usize {
        self.plan_sweep(scope);
        if scope.is_resized {
            self.membership_bytes = match &self.membership {
                Membership::Classic(classic) => classic.bytes(),
                Membership::Consumer(consumer) => consumer.bytes(),
            };
        }
        GROUP_OVERHEAD_BYTES + scope.id.len() + self.membership_bytes + self.offsets.bytes()
    }
}

impl Group {
    pub(crate) fn exists(&self) -> bool {
        match &self.membership {
            Membership::Classic(classic) => classic.exists() || !self.offsets.is_empty(),
            Membership::Consumer(_) => true,
        }
    }

    pub(crate) fn state(&self) -> GroupState {
        match &self.membership {
            Membership::Classic(classic) => classic.state(),
            Membership::Consumer(consumer) => consumer.state(),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.state() == GroupState::Empty
    }

    pub(crate) fn subscribed(&self, cluster: &Cluster) -> Subscribed {
        match &self.membership {
            Membership::Classic(classic) => classic.subscribed(),
            Membership::Consumer(consumer) => consumer.subscribed(cluster),
        }
    }

    /// The classic group that a member claims to be in.
    pub(crate) fn classic(&mut self, scope: &Scope<'_>) -> Result<&mut ClassicGroup, ErrorCode> {
        check_id(scope.id)?;
        match &mut self.membership {
            Membership::Classic(classic) => Ok(classic),
            Membership::Consumer(_) => Err(ErrorCode::UNKNOWN_MEMBER_ID),
        }
    }

    /// Removes an empty group's records, other than its offsets.
    pub(crate) fn erase_membership(&mut self, scope: &mut Scope<'_>) {
        match std::mem::take(&mut self.membership) {
            Membership::Classic(classic) => classic.erase(scope),
            Membership::Consumer(consumer) => consumer.erase(scope),
        }
    }

    pub(crate) fn may_use(&self, changes: &TopicChanges) -> bool {
        self.offsets.names().any(|name| changes.names.contains(name))
            || matches!(&self.membership, Membership::Consumer(group) if group.may_use(changes))
    }

    pub(crate) fn handle_topics(&mut self, changes: &TopicChanges, scope: &mut Scope<'_>) {
        self.offsets.remove_orphans(scope);
        if let Membership::Consumer(consumer) = &mut self.membership {
            consumer.handle_topics(changes, scope);
        }
    }

    pub(crate) fn handle_time(&mut self, scope: &mut Scope<'_>) {
        match &mut self.membership {
            Membership::Classic(classic) => classic.handle_time(scope),
            Membership::Consumer(consumer) => consumer.handle_time(scope),
        }
        if self.next_sweep.take_if(|at| scope.has_passed(*at)).is_some() {
            self.sweep(scope);
        }
    }
}
