//! CreatePartitions 0-3. Gaps count as partitions, as they do in Metadata, and are left as they are.

use millrace_metadata::{BrokerId, GrowError, Growth};
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::create_partitions::{
    CreatePartitionsAssignment, CreatePartitionsTopic, CreatePartitionsTopicResult,
};
use millrace_protocol::messages::{CreatePartitionsRequest, CreatePartitionsResponse};

use super::decision::{Refusal, decide, invalid, mentions, status};
use crate::handlers::{Call, Handler, Reply};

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

fn translate(CreatePartitionsTopic { name, count, assignments }: CreatePartitionsTopic) -> Growth {
    let brokers =
        |each: CreatePartitionsAssignment| each.broker_ids.into_iter().map(BrokerId).collect();
    let assignments = assignments.map(|all| all.into_iter().map(brokers).collect());
    Growth { topic: name, count, assignments }
}

impl Handler for CreatePartitionsRequest {
    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<CreatePartitionsResponse>> + 'static {
        let topics = mentions(self.topics, |topic| topic.name.clone());
        let rows = topics.into_iter().map(|(topic, repeats)| match repeats.is_empty() {
            true => (topic.name.clone(), Ok(translate(topic))),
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
