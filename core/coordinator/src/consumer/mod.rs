//! The consumer protocol (KIP-848): the coordinator sets a target for each member, and leads each
//! there by its own heartbeats. A partition is given only after its last owner has let go of it.

mod check;
mod heartbeat;
mod member;
mod pattern;
mod stored;
pub(crate) mod subscription;
mod target;

use std::collections::{BTreeMap, BTreeSet};

use millrace_metadata::Cluster;
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::consumer_group_describe::{
    Assignment, DescribedGroup, Member as DescribedMember, TopicPartitions,
};

use self::member::{Member, Stage, by_topic};
use self::pattern::Pattern;
use crate::GroupState;
use crate::assignors::Slot;
use crate::group::Subscribed;
use crate::scope::Scope;

#[derive(Debug, Default)]
pub(crate) struct ConsumerGroup {
    pub emptied_timestamp: i64,
    /// Rises with each change of members, subscriptions or partitions. The targets are always for it.
    epoch: i32,
    members: BTreeMap<String, Member>,
    /// Every partition that some member has been given and has not let go of.
    held: BTreeSet<Slot>,
    /// By their text.
    patterns: BTreeMap<String, Pattern>,
}

impl ConsumerGroup {
    pub(crate) fn member_count(&self) -> usize {
        self.members.len()
    }

    pub(crate) fn state(&self) -> GroupState {
        let is_settled =
            |member: &Member| member.stage == Stage::Settled && member.epoch == self.epoch;
        match self.members.values().all(is_settled) {
            _ if self.members.is_empty() => GroupState::Empty,
            true => GroupState::Stable,
            false => GroupState::Reconciling,
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        let members = self.members.iter().map(|(id, member)| id.len() + member.bytes());
        members.chain(self.patterns.values().map(Pattern::bytes)).sum()
    }

    pub(crate) fn subscribed(&self, cluster: &Cluster) -> Subscribed {
        let profiles = self.members.values().map(|member| &member.profile);
        let sets = subscription::alike(profiles, cluster).into_iter();
        let distinct: BTreeSet<_> =
            sets.flat_map(|(profile, _)| self.topics_of(profile, cluster)).collect();
        Subscribed::Topics(distinct.into_iter().map(String::from).collect())
    }

    /// An empty group takes commits from anyone.
    pub(crate) fn admit_commit(&self, id: &str, epoch: i32, is_old: bool) -> Result<(), ErrorCode> {
        match self.members.get(id) {
            None if epoch < 0 && self.members.is_empty() => Ok(()),
            None => Err(ErrorCode::UNKNOWN_MEMBER_ID),
            Some(_) if is_old => Err(ErrorCode::UNSUPPORTED_VERSION),
            Some(member) if epoch > member.epoch => Err(ErrorCode::STALE_MEMBER_EPOCH),
            Some(_) => Ok(()),
        }
    }

    /// Under an earlier epoch, a member speaks only for the partitions that it has held since.
    pub(crate) fn check_ownership(
        &self,
        id: &str,
        epoch: i32,
        mut slots: impl Iterator<Item = Slot>,
    ) -> Result<(), ErrorCode> {
        let Some(member) = self.members.get(id).filter(|member| member.epoch != epoch) else {
            return Ok(());
        };
        let since = |slot| member.assigned.get(&slot).or_else(|| member.revoking.get(&slot));
        let has_held_all = slots.all(|slot| since(slot).is_some_and(|since| *since <= epoch));
        has_held_all.then_some(()).ok_or(ErrorCode::STALE_MEMBER_EPOCH)
    }

    /// An operator gives no id and no epoch.
    pub(crate) fn admit_fetch(&self, id: &str, epoch: i32) -> Result<(), ErrorCode> {
        match self.members.get(id) {
            None if id.is_empty() && epoch < 0 => Ok(()),
            None => Err(ErrorCode::UNKNOWN_MEMBER_ID),
            Some(member) if member.epoch != epoch => Err(ErrorCode::STALE_MEMBER_EPOCH),
            Some(_) => Ok(()),
        }
    }

    /// Removes the members that fell silent, or that took too long to let go of partitions.
    pub(crate) fn handle_time(&mut self, scope: &mut Scope<'_>) {
        let late = self.members.iter().filter(|(_, member)| {
            scope.has_passed(member.session_deadline)
                || matches!(member.stage, Stage::Revoking(deadline) if scope.has_passed(deadline))
        });
        let late: Vec<_> = late.map(|(id, _)| id.clone()).collect();
        if !late.is_empty() {
            self.expel(&late, scope);
        }
    }

    fn expel(&mut self, ids: &[String], scope: &mut Scope<'_>) {
        if ids.len() == self.members.len() {
            self.emptied_timestamp = scope.now.timestamp;
        }
        self.raise_epoch(scope);
        for id in ids {
            let member = self.members.remove(id).expect("only members are expelled");
            member.slots().for_each(|slot| _ = self.held.remove(slot));
            Member::erase(id, scope);
        }
        self.retarget(scope);
    }

    pub(crate) fn describe(&self, scope: &Scope<'_>) -> DescribedGroup {
        let show = |slots: &mut dyn Iterator<Item = &Slot>| {
            let topics = by_topic(slots).into_iter().filter_map(|(topic_id, partitions)| {
                let topic_name = scope.cluster.topic_by_id(topic_id)?.name.to_string();
                Some(TopicPartitions { topic_id, topic_name, partitions })
            });
            Assignment { topic_partitions: topics.collect() }
        };
        let members = self.members.iter().map(|(id, member)| {
            let profile = member.profile.clone();
            DescribedMember {
                member_id: id.clone(),
                instance_id: profile.instance_id,
                rack_id: profile.rack_id,
                member_epoch: member.epoch,
                client_id: profile.client_id,
                client_host: profile.client_host,
                subscribed_topic_names: profile.topics,
                subscribed_topic_regex: profile.pattern,
                assignment: show(&mut member.assigned.keys()),
                target_assignment: show(&mut member.target.iter()),
                member_type: 1,
            }
        });
        DescribedGroup {
            group_id: scope.id.into(),
            group_state: self.state().to_string(),
            group_epoch: self.epoch,
            assignment_epoch: self.epoch,
            assignor_name: self.assignor().name().into(),
            members: members.collect(),
            ..Default::default()
        }
    }
}
