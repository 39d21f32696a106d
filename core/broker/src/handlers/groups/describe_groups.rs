//! DescribeGroups 0-6, for classic groups. Any other is shown as dead, and from version 6 on is an
//! error too.

use millrace_coordinator::DescribeClassic;
use millrace_metadata::Operation;
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::describe_groups::DescribedGroup;
use millrace_protocol::messages::{DescribeGroupsRequest, DescribeGroupsResponse};

use crate::handlers::{Call, Handler, Reply, Rule, Target};

async fn describe(request: &DescribeGroupsRequest, call: &Call) -> Vec<DescribedGroup> {
    let (ids, rights) = (request.groups.clone(), call.rights());
    let mut groups = Vec::new();
    for (group_id, answer) in call.consult_each(ids, Operation::Describe, DescribeClassic) {
        let authorized_operations =
            rights.operations(request.include_authorized_operations, Target::Group(&group_id));
        let group = answer.await.unwrap_or_else(|error| {
            let is_dead = error.code == ErrorCode::GROUP_ID_NOT_FOUND;
            DescribedGroup {
                group_id,
                group_state: if is_dead { "Dead".into() } else { String::new() },
                error_code: if is_dead && call.version < 6 { ErrorCode::NONE } else { error.code },
                error_message: error.message,
                ..Default::default()
            }
        });
        groups.push(match group.error_code {
            ErrorCode::NONE => DescribedGroup { authorized_operations, ..group },
            _ => group,
        });
    }
    groups
}

fn size(groups: &[DescribedGroup]) -> usize {
    let members = groups.iter().flat_map(|group| &group.members);
    let bytes = members.map(|it| {
        let names = it.member_id.len() + it.client_id.len();
        size_of_val(it) + 2 * names + it.member_metadata.len() + it.member_assignment.len()
    });
    bytes.sum()
}

impl Handler for DescribeGroupsRequest {
    const RULE: Rule<Self> = Rule::EachItem;

    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<DescribeGroupsResponse>> + 'static {
        async move {
            let build = async || describe(&self, &call).await;
            let (groups, memory) = call.build_response(build, |groups| size(groups)).await;
            Reply::Send(DescribeGroupsResponse { groups, throttle_time_ms: 0 }, memory)
        }
    }
}
