//! Staying in a group, and leaving it by choice or by silence.

use millrace_protocol::ErrorCode;
use millrace_protocol::messages::leave_group::{MemberIdentity, MemberResponse};
use millrace_protocol::messages::{HeartbeatRequest, LeaveGroupRequest};

use super::member::Member;
use super::{ClassicGroup, Phase};
use crate::group::check_id;
use crate::request::Reply;
use crate::scope::Scope;
use crate::{Caller, Coordinator, Now, Operation};

impl ClassicGroup {
    pub(super) fn current_member(
        &mut self,
        id: &str,
        instance_id: Option<&str>,
        generation: i32,
    ) -> Result<&mut Member, ErrorCode> {
        let is_current = generation == self.generation;
        let member = self.member(id, instance_id)?;
        is_current.then_some(member).ok_or(ErrorCode::ILLEGAL_GENERATION)
    }

    /// An empty group takes commits from anyone. A member's commit counts as a heartbeat.
    pub(crate) fn admit_commit(
        &mut self,
        id: &str,
        instance_id: Option<&str>,
        generation: i32,
        scope: &mut Scope<'_>,
    ) -> Result<(), ErrorCode> {
        if generation < 0 && self.phase == Phase::Empty {
            return Ok(());
        }
        self.current_member(id, instance_id, generation)?.renew(scope);
        if self.phase == Phase::Syncing { Err(ErrorCode::REBALANCE_IN_PROGRESS) } else { Ok(()) }
    }

    /// A transaction's commit comes from a producer, so it is no heartbeat and may come in any phase.
    pub(crate) fn admit_pending(
        &mut self,
        id: &str,
        instance_id: Option<&str>,
        generation: i32,
    ) -> Result<(), ErrorCode> {
        self.current_member(id, instance_id, generation).map(drop)
    }

    fn remove(&mut self, id: &str, scope: &mut Scope<'_>) {
        if let Some(mut member) = self.members.remove(id) {
            member.dismiss(ErrorCode::UNKNOWN_MEMBER_ID, scope);
        }
        self.leader.take_if(|leader| leader == id);
    }

    /// An operator names a static member by its instance alone.
    fn leave(&mut self, who: &MemberIdentity, scope: &mut Scope<'_>) -> Result<(), ErrorCode> {
        if self.pending.remove(&who.member_id).is_some() {
            return Ok(());
        }
        let instance_id = who.group_instance_id.as_deref();
        let by_instance = instance_id.filter(|_| who.member_id.is_empty());
        let id =
            by_instance.and_then(|it| self.id_of_instance(it)).unwrap_or(&who.member_id).clone();
        self.member(&id, instance_id)?;
        self.remove(&id, scope);
        Ok(())
    }

    /// Goes on after members or pending ids may have been removed.
    fn carry_on(&mut self, members_before: usize, scope: &mut Scope<'_>) {
        scope.is_resized = true;
        if self.members.len() < members_before {
            self.rebalance(true, scope);
        } else {
            self.try_end_joining(scope);
        }
    }

    pub(crate) fn handle_time(&mut self, scope: &mut Scope<'_>) {
        self.pending.retain(|_, deadline| !scope.has_passed(*deadline));
        let are_syncs_late = self.sync_deadline.take_if(|at| scope.has_passed(*at)).is_some();
        let gone = self.members.iter().filter(|(_, member)| {
            let waits = member.joining.is_some() || member.syncing.is_some();
            (are_syncs_late && member.owes_sync)
                || (!waits && scope.has_passed(member.session_deadline))
        });
        let gone: Vec<_> = gone.map(|(id, _)| id.clone()).collect();
        let before = self.members.len();
        gone.iter().for_each(|id| self.remove(id, scope));
        self.carry_on(before, scope);
    }
}

impl Operation for HeartbeatRequest {
    type Output = ();
    const ONLY_READS: bool = true;

    fn perform(self, to: &mut Coordinator, _: Caller, reply: Reply<()>, now: Now) {
        to.serve(&self.group_id, reply, now, |group, scope| {
            let classic = group.classic(scope)?;
            let instance_id = self.group_instance_id.as_deref();
            classic.current_member(&self.member_id, instance_id, self.generation_id)?.renew(scope);
            match classic.phase {
                Phase::Joining { .. } => Err(ErrorCode::REBALANCE_IN_PROGRESS.into()),
                Phase::Empty | Phase::Syncing | Phase::Stable => Ok(()),
            }
        });
    }
}

/// Only `members` is read, whatever the version.
impl Operation for LeaveGroupRequest {
    type Output = Vec<MemberResponse>;

    fn perform(self, to: &mut Coordinator, _: Caller, reply: Reply<Self::Output>, now: Now) {
        to.serve(&self.group_id, reply, now, |group, scope| {
            check_id(scope.id)?;
            let mut none = ClassicGroup::default();
            let classic = group.classic(scope).unwrap_or(&mut none);
            let before = classic.members.len();
            let results = self.members.into_iter().map(|who| MemberResponse {
                error_code: classic.leave(&who, scope).err().unwrap_or_default(),
                member_id: who.member_id,
                group_instance_id: who.group_instance_id,
            });
            let results = results.collect();
            classic.carry_on(before, scope);
            Ok(results)
        });
    }
}
