//! Handing out the leader's assignment.

use bytes::Bytes;
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::sync_group::SyncGroupRequestAssignment;
use millrace_protocol::messages::{SyncGroupRequest, SyncGroupResponse};

use super::{ClassicGroup, Phase};
use crate::request::Reply;
use crate::scope::Scope;
use crate::{Caller, Coordinator, Now, Operation};

impl ClassicGroup {
    fn admit_sync(&mut self, request: &SyncGroupRequest) -> Result<(), ErrorCode> {
        let instance_id = request.group_instance_id.as_deref();
        self.current_member(&request.member_id, instance_id, request.generation_id)?;
        let differs =
            |claimed: &Option<String>, actual| claimed.is_some() && claimed.as_ref() != actual;
        if differs(&request.protocol_type, Some(&self.protocol_type))
            || differs(&request.protocol_name, self.protocol.as_ref())
        {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        match self.phase {
            Phase::Syncing | Phase::Stable => Ok(()),
            Phase::Empty | Phase::Joining { .. } => Err(ErrorCode::REBALANCE_IN_PROGRESS),
        }
    }

    fn sync(
        &mut self,
        request: SyncGroupRequest,
        reply: Reply<SyncGroupResponse>,
        scope: &mut Scope<'_>,
    ) {
        let member = self.members.get_mut(&request.member_id).expect("it was admitted");
        member.owes_sync = false;
        member.renew(scope);
        if self.phase == Phase::Stable {
            let assignment = member.assignment.clone();
            return scope.answer(reply, Ok(self.sync_response(assignment)));
        }
        member.dismiss(ErrorCode::REBALANCE_IN_PROGRESS, scope);
        member.syncing = Some(reply);
        if self.is_leader(&request.member_id) {
            self.assign(request.assignments, scope);
        }
    }

    fn assign(&mut self, assignments: Vec<SyncGroupRequestAssignment>, scope: &mut Scope<'_>) {
        // The coordinator's memory may be overdrawn, or a group in a full one could not rebalance.
        let room = Self::half_record(scope).min(scope.free_bytes.max(8 * self.profile_bytes()));
        if assignments.iter().map(|each| each.assignment.len()).sum::<usize>() > room {
            for member in self.members.values_mut() {
                member.dismiss(ErrorCode::UNKNOWN_SERVER_ERROR, scope);
            }
            return self.rebalance(false, scope);
        }
        for SyncGroupRequestAssignment { member_id, assignment } in assignments {
            if let Some(member) = self.members.get_mut(&member_id) {
                member.assignment = assignment;
            }
        }
        self.enter(Phase::Stable, scope);
        self.save(scope);
        let common = self.sync_response(Bytes::new());
        for member in self.members.values_mut() {
            if let Some(reply) = member.syncing.take() {
                let assignment = member.assignment.clone();
                scope.answer(reply, Ok(SyncGroupResponse { assignment, ..common.clone() }));
                member.renew(scope);
            }
        }
    }

    fn sync_response(&self, assignment: Bytes) -> SyncGroupResponse {
        SyncGroupResponse {
            protocol_type: Some(self.protocol_type.clone()),
            protocol_name: self.protocol.clone(),
            assignment,
            ..Default::default()
        }
    }
}

impl Operation for SyncGroupRequest {
    type Output = SyncGroupResponse;

    fn perform(mut self, to: &mut Coordinator, _: Caller, reply: Reply<Self::Output>, now: Now) {
        to.step(&std::mem::take(&mut self.group_id), now, |group, scope| {
            match group.classic(scope).and_then(|it| it.admit_sync(&self).map(|()| it)) {
                Ok(classic) => classic.sync(self, reply, scope),
                Err(code) => scope.answer(reply, Err(code.into())),
            }
        });
    }
}
