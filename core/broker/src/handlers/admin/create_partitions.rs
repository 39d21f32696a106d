//! CreatePartitions 0-3. Gaps count as partitions, as they do in Metadata, and are left as they are.

use millrace_metadata::{BrokerId, GrowError, Growth, Operation};
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::create_partitions::{
    CreatePartitionsAssignment, CreatePartitionsTopic, CreatePartitionsTopicResult,
};
use millrace_protocol::messages::{CreatePartitionsRequest, CreatePartitionsResponse};

use super::decision::{Failure, Refusal, decide, invalid, mentions, status};
use crate::handlers::{Call, Handler, Reply, Rights, Rule, Target};

impl Refusal for GrowError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::UnknownTopic => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
            Self::Internal => ErrorCode::INVALID_REQUEST,
            Self::AlreadyHas(_) | Self::Shrinks { .. } => ErrorCode::INVALID_PARTITIONS,
            Self::Create(error) => error.code(),
        }
    }
}

fn translate(topic: CreatePartitionsTopic, rights: &Rights<'_>) -> Result<Growth, Failure> {
    let CreatePartitionsTopic { name, count, assignments } = topic;
    rights.check(Operation::Alter, Target::Topic(&name))?;
    let brokers =
        |each: CreatePartitionsAssignment| each.broker_ids.into_iter().map(BrokerId).collect();
    let assignments = assignments.map(|all| all.into_iter().map(brokers).collect());
    Ok(Growth { topic: name, count, assignments })
}

impl Handler for CreatePartitionsRequest {
    const RULE: Rule<Self> = Rule::EachItem;

    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<CreatePartitionsResponse>> + 'static {
        let rights = call.rights();
        let topics = mentions(self.topics, |topic| topic.name.clone());
        let rows = topics.into_iter().map(|(topic, repeats)| match repeats.is_empty() {
            true => (topic.name.clone(), translate(topic, &rights)),
            false => (topic.name, Err(invalid("the request names this topic more than once"))),
        });
        let admin = &call.core().shared.admin;
        let grow = |growths| admin.create_partitions(growths, self.validate_only);
        let results = decide(call.core(), rows, grow).await.into_iter().map(|(name, result)| {
            let (error_code, error_message) = status(result);
            CreatePartitionsTopicResult { name, error_code, error_message }
        });
        let response = CreatePartitionsResponse { results: results.collect(), throttle_time_ms: 0 };
        std::future::ready(response.into())
    }
}
