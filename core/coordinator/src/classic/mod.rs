//! The classic protocol: members join a generation together, and their leader assigns.

mod join;
mod member;
mod rebalance;
mod session;
mod stored;
mod sync;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use millrace_protocol::ErrorCode;
use millrace_protocol::messages::describe_groups::{DescribedGroup, DescribedGroupMember};

use self::member::Member;
use crate::GroupState;
use crate::group::Subscribed;
use crate::limits::ENTRY_OVERHEAD_BYTES;
use crate::scope::Scope;

/// The one protocol type whose metadata a broker can read.
const CONSUMER: &str = "consumer";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Empty,
    /// Waiting for members to join. A group that was empty has none to wait for, and instead waits
    /// until nobody new has come for a moment.
    Joining {
        deadline: Instant,
        quiet_until: Option<Instant>,
    },
    /// Waiting for the leader's assignment.
    Syncing,
    Stable,
}

#[derive(Debug, Default)]
pub(crate) struct ClassicGroup {
    pub protocol_type: String,
    /// When the phase began.
    pub state_timestamp: i64,
    phase: Phase,
    generation: i32,
    protocol: Option<String>,
    leader: Option<String>,
    members: BTreeMap<String, Member>,
    /// Ids that were handed out and have not been joined with, and when each lapses.
    pending: BTreeMap<String, Instant>,
    /// When the members that have not asked for their assignment are removed.
    sync_deadline: Option<Instant>,
    is_stored: bool,
}

impl ClassicGroup {
    pub(crate) fn exists(&self) -> bool {
        self.is_stored || !self.members.is_empty() || self.has_pending()
    }

    pub(crate) fn has_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    pub(crate) fn member_count(&self) -> usize {
        self.members.len()
    }

    pub(crate) fn state(&self) -> GroupState {
        match self.phase {
            Phase::Empty => GroupState::Empty,
            Phase::Joining { .. } => GroupState::PreparingRebalance,
            Phase::Syncing => GroupState::CompletingRebalance,
            Phase::Stable => GroupState::Stable,
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        let pending = self.pending.keys().map(|id| ENTRY_OVERHEAD_BYTES + id.len());
        let assignments = self.members.values().map(|member| member.assignment.len());
        self.profile_bytes() + pending.chain(assignments).sum::<usize>()
    }

    /// What the members take without their assignments, in memory and at most in the record.
    fn profile_bytes(&self) -> usize {
        self.members.iter().map(|(id, member)| id.len() + member.profile.bytes()).sum()
    }

    /// Whether it has members that are not consumers.
    pub(crate) fn has_foreign_members(&self) -> bool {
        !self.members.is_empty() && self.protocol_type != CONSUMER
    }

    pub(crate) fn subscribed(&self) -> Subscribed {
        if self.has_foreign_members() {
            return Subscribed::Unknown;
        }
        let mut topics = BTreeSet::new();
        for member in self.members.values() {
            let Some(named) = member.profile.topics(self.protocol.as_deref()) else {
                return Subscribed::Unknown;
            };
            topics.extend(named);
        }
        Subscribed::Topics(topics)
    }

    fn id_of_instance(&self, instance_id: &str) -> Option<&String> {
        let is_it = |member: &Member| member.profile.instance_id.as_deref() == Some(instance_id);
        self.members.iter().find_map(|(id, member)| is_it(member).then_some(id))
    }

    /// The member that a request claims to be from, unless another has taken its instance over.
    fn member(&mut self, id: &str, instance_id: Option<&str>) -> Result<&mut Member, ErrorCode> {
        let own = self.members.get(id).and_then(|member| member.profile.instance_id.as_deref());
        match instance_id.filter(|claimed| own != Some(claimed)) {
            None => self.members.get_mut(id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID),
            Some(other) if self.id_of_instance(other).is_some() => {
                Err(ErrorCode::FENCED_INSTANCE_ID)
            }
            Some(_) => Err(ErrorCode::UNKNOWN_MEMBER_ID),
        }
    }

    fn is_leader(&self, id: &str) -> bool {
        self.leader.as_deref() == Some(id)
    }

    pub(crate) fn describe(&self, scope: &Scope<'_>) -> DescribedGroup {
        let protocol = self.protocol.as_deref().filter(|_| self.phase == Phase::Stable);
        let members = self.members.iter().map(|(id, member)| DescribedGroupMember {
            member_id: id.clone(),
            group_instance_id: member.profile.instance_id.clone(),
            client_id: member.profile.client_id.clone(),
            client_host: member.profile.host.clone(),
            member_metadata: member.profile.metadata(protocol).cloned().unwrap_or_default(),
            member_assignment: member.assignment.clone(),
        });
        DescribedGroup {
            group_id: scope.id.into(),
            group_state: self.state().to_string(),
            protocol_type: self.protocol_type.clone(),
            protocol_data: protocol.unwrap_or_default().into(),
            members: members.collect(),
            ..Default::default()
        }
    }
}
