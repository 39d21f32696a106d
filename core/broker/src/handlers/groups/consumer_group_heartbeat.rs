//! ConsumerGroupHeartbeat 0-1. The coordinator sees to it that a regular expression matches only
//! topics that its member may describe.

use millrace_metadata::Operation;
use millrace_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};

use crate::handlers::admin::decision::Failure;
use crate::handlers::{Call, Handler, Reply, Rights, Rule, Target};

fn refuse((error_code, message): Failure) -> ConsumerGroupHeartbeatResponse {
    ConsumerGroupHeartbeatResponse {
        error_code,
        error_message: Some(message),
        ..Default::default()
    }
}

fn check_topics(
    request: &ConsumerGroupHeartbeatRequest,
    rights: &Rights<'_>,
) -> Result<(), Failure> {
    let mut names = request.subscribed_topic_names.iter().flatten();
    Ok(names.try_for_each(|name| rights.check(Operation::Describe, Target::Topic(name)))?)
}

impl Handler for ConsumerGroupHeartbeatRequest {
    const RULE: Rule<Self> =
        Rule::Group(Operation::Read, |it| &it.group_id, |_, failure| refuse(failure));

    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<ConsumerGroupHeartbeatResponse>> + 'static {
        let checked = check_topics(&self, &call.rights());
        let answer = checked.map(|()| call.consult(call.place(&self.group_id), self));
        async move {
            let response = match answer {
                Err(failure) => refuse(failure),
                Ok(answer) => answer.await.unwrap_or_else(|error| ConsumerGroupHeartbeatResponse {
                    error_code: error.code,
                    error_message: error.message,
                    ..Default::default()
                }),
            };
            response.into()
        }
    }
}
