//! What operators ask about groups.

use millrace_protocol::ErrorCode;
use millrace_protocol::messages::{consumer_group_describe, describe_groups};

use crate::group::{Group, Membership, check_id};
use crate::request::Reply;
use crate::scope::Scope;
use crate::{Caller, Coordinator, GroupError, GroupState, GroupType, Now, Operation};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupSummary {
    pub id: String,
    pub group_type: GroupType,
    /// Such as `consumer` or `connect`. Empty for a group that only stores offsets.
    pub protocol_type: String,
    pub state: GroupState,
    pub members: usize,
    /// By topic and partition.
    pub offsets: Vec<CommittedOffset>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommittedOffset {
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
}

/// Lists every group, in order of id.
#[derive(Clone, Copy, Debug)]
pub struct Summarize {
    pub with_offsets: bool,
}

impl Summarize {
    fn of(self, id: &str, group: &Group) -> GroupSummary {
        let (group_type, protocol_type, members) = match &group.membership {
            Membership::Classic(it) => (GroupType::Classic, &*it.protocol_type, it.member_count()),
            Membership::Consumer(it) => (GroupType::Consumer, "consumer", it.member_count()),
        };
        let topics = group.offsets.topics().filter(|_| self.with_offsets);
        let offsets = topics.flat_map(|(topic, partitions)| {
            partitions.iter().map(|(&partition, value)| CommittedOffset {
                topic: topic.into(),
                partition,
                offset: value.offset,
            })
        });
        GroupSummary {
            id: id.into(),
            group_type,
            protocol_type: protocol_type.into(),
            state: group.state(),
            members,
            offsets: offsets.collect(),
        }
    }
}

impl Operation for Summarize {
    type Output = Vec<GroupSummary>;
    const ONLY_READS: bool = true;

    fn perform(self, coordinator: &mut Coordinator, _: Caller, reply: Reply<Self::Output>, _: Now) {
        let groups = coordinator.groups.iter().map(|(id, group)| self.of(id, group));
        coordinator.groups.outbox.answer(reply, Ok(groups.collect()));
        coordinator.groups.outbox.end_step();
    }
}

/// Admin clients tell the two cases apart by these words.
pub(crate) fn not_found(group: &Group, wanted: GroupType, scope: &Scope<'_>) -> GroupError {
    let id = scope.id;
    let message = match group.exists() {
        true => format!("Group {id} is not a {wanted} group."),
        false => format!("Group {id} not found."),
    };
    GroupError::new(ErrorCode::GROUP_ID_NOT_FOUND, message)
}

#[derive(Debug)]
pub struct DescribeClassic(pub String);

impl Operation for DescribeClassic {
    type Output = describe_groups::DescribedGroup;
    const ONLY_READS: bool = true;

    fn perform(self, to: &mut Coordinator, _: Caller, reply: Reply<Self::Output>, now: Now) {
        to.serve(&self.0, reply, now, |group, scope| match &group.membership {
            Membership::Classic(classic) if group.exists() => Ok(classic.describe(scope)),
            _ => Err(not_found(group, GroupType::Classic, scope)),
        });
    }
}

#[derive(Debug)]
pub struct DescribeConsumer(pub String);

impl Operation for DescribeConsumer {
    type Output = consumer_group_describe::DescribedGroup;
    const ONLY_READS: bool = true;

    fn perform(self, to: &mut Coordinator, _: Caller, reply: Reply<Self::Output>, now: Now) {
        to.serve(&self.0, reply, now, |group, scope| {
            check_id(scope.id)?;
            match &group.membership {
                Membership::Consumer(consumer) => Ok(consumer.describe(scope)),
                Membership::Classic(_) => Err(not_found(group, GroupType::Consumer, scope)),
            }
        });
    }
}

#[derive(Debug)]
pub struct DeleteGroup(pub String);

impl Operation for DeleteGroup {
    type Output = ();

    fn perform(self, to: &mut Coordinator, _: Caller, reply: Reply<()>, now: Now) {
        to.serve(&self.0, reply, now, |group, scope| {
            if !group.exists() {
                return Err(ErrorCode::GROUP_ID_NOT_FOUND.into());
            }
            if !group.is_empty() {
                return Err(ErrorCode::NON_EMPTY_GROUP.into());
            }
            group.offsets.erase_if(scope, |_, _, _| true);
            group.erase_membership(scope);
            Ok(())
        });
    }
}
