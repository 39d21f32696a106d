//! LeaveGroup 0-5. Below version 3 it is for one member, whose error is the whole response's.

use millrace_metadata::Operation;
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::leave_group::MemberIdentity;
use millrace_protocol::messages::{LeaveGroupRequest, LeaveGroupResponse};

use crate::handlers::{Call, Handler, Reply, Rule};

impl Handler for LeaveGroupRequest {
    const RULE: Rule<Self> = Rule::Group(
        Operation::Read,
        |it| &it.group_id,
        |_, (error_code, _)| LeaveGroupResponse { error_code, ..Default::default() },
    );

    async fn handle(
        mut self,
        call: Call,
    ) -> impl Future<Output = Reply<LeaveGroupResponse>> + 'static {
        let is_for_one = call.version < 3;
        if is_for_one {
            let member_id = std::mem::take(&mut self.member_id);
            self.members = vec![MemberIdentity { member_id, ..Default::default() }];
        }
        let answer = call.consult(call.place(&self.group_id), self);
        async move {
            let (error_code, members) = match answer.await {
                Ok(members) if is_for_one => (members[0].error_code, members),
                Ok(members) => (ErrorCode::NONE, members),
                Err(error) => (error.code, Vec::new()),
            };
            LeaveGroupResponse { error_code, members, throttle_time_ms: 0 }.into()
        }
    }
}
