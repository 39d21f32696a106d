//! DescribeGroups 0-6, for classic groups. Any other is shown as dead, and from version 6 on is an
//! error too.

use millrace_coordinator::DescribeClassic;
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::describe_groups::DescribedGroup;
use millrace_protocol::messages::{DescribeGroupsRequest, DescribeGroupsResponse};

use crate::handlers::{Call, Handler, Reply};

impl Handler for DescribeGroupsRequest {
    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<DescribeGroupsResponse>> + 'static {
        async move {
            let authorized_operations =
                super::authorized_operations(self.include_authorized_operations);
            let mut groups = Vec::new();
            for (group_id, answer) in call.consult_each(self.groups, DescribeClassic) {
                let group = answer.await.unwrap_or_else(|error| {
                    let is_dead = error.code == ErrorCode::GROUP_ID_NOT_FOUND;
                    DescribedGroup {
                        group_id,
                        group_state: if is_dead { "Dead".into() } else { String::new() },
                        error_code: if is_dead && call.version < 6 {
                            ErrorCode::NONE
                        } else {
                            error.code
                        },
                        error_message: error.message,
                        ..Default::default()
                    }
                });
                groups.push(match group.error_code {
                    ErrorCode::NONE => DescribedGroup { authorized_operations, ..group },
                    _ => group,
                });
            }
            let members = groups.iter().flat_map(|group| &group.members);
            let bytes = members
                .map(|it| size_of_val(it) + it.member_metadata.len() + it.member_assignment.len());
            let memory = call.reserve_response(bytes.sum()).await;
            Reply::Send(DescribeGroupsResponse { groups, throttle_time_ms: 0 }, memory)
        }
    }
}
