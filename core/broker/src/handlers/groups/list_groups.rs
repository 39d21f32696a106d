//! ListGroups 0-5: the groups that this broker coordinates. It fails as a whole while any of its
//! coordinators cannot answer, so that a list is never silently short.

use millrace_coordinator::Summarize;
use millrace_metadata::{OFFSETS_TOPIC, Operation};
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::list_groups::ListedGroup;
use millrace_protocol::messages::{ListGroupsRequest, ListGroupsResponse};

use crate::handlers::consult::listing_error;
use crate::handlers::{Call, Handler, Reply, Rule, Target};

fn passes(filter: &[String], value: &str) -> bool {
    filter.is_empty() || filter.iter().any(|wanted| wanted.trim().eq_ignore_ascii_case(value))
}

async fn list(call: &Call) -> Result<Vec<ListedGroup>, ErrorCode> {
    let ask = |place| call.consult(Some(place), Summarize { with_offsets: false });
    let answers: Vec<_> = call.places(OFFSETS_TOPIC).into_iter().map(ask).collect();
    let rights = call.rights();
    let sees_all = rights.allow(Operation::Describe, Target::Cluster);
    let mut groups = Vec::new();
    for answer in answers {
        let mut summaries = answer.await.map_err(|error| listing_error(&error))?;
        summaries.retain(|it| sees_all || rights.allow(Operation::Describe, Target::Group(&it.id)));
        groups.extend(summaries.into_iter().map(|summary| ListedGroup {
            group_id: summary.id,
            protocol_type: summary.protocol_type,
            group_state: summary.state.to_string(),
            group_type: summary.group_type.to_string(),
        }));
    }
    Ok(groups)
}

impl Handler for ListGroupsRequest {
    const RULE: Rule<Self> = Rule::EachItem;

    async fn handle(self, call: Call) -> impl Future<Output = Reply<ListGroupsResponse>> + 'static {
        async move {
            let build = async || match list(&call).await {
                Ok(mut groups) => {
                    groups.retain(|group| {
                        passes(&self.states_filter, &group.group_state)
                            && passes(&self.types_filter, &group.group_type)
                    });
                    ListGroupsResponse { groups, ..Default::default() }
                }
                Err(error_code) => ListGroupsResponse { error_code, ..Default::default() },
            };
            let size = |response: &ListGroupsResponse| {
                let names = |it: &ListedGroup| it.group_id.len() + it.protocol_type.len();
                response.groups.iter().map(|it| size_of_val(it) + 2 * names(it)).sum()
            };
            let (response, memory) = call.build_response(build, size).await;
            Reply::Send(response, memory)
        }
    }
}
