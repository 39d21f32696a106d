//! AddPartitionsToTxn 0-3; later versions pass only between Kafka's brokers. It adds all its
//! partitions or none: if one is denied or unknown, the others are not attempted.

use millrace_coordinator::AddPartitions;
use millrace_metadata::Operation;
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::add_partitions_to_txn::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnTopic, AddPartitionsToTxnTopicResult,
};
use millrace_protocol::messages::{AddPartitionsToTxnRequest, AddPartitionsToTxnResponse};

use crate::handlers::{Call, Handler, Reply, Rule, route};

fn rows(
    topic: &AddPartitionsToTxnTopic,
    code: impl Fn(i32) -> ErrorCode,
) -> AddPartitionsToTxnTopicResult {
    let rows = topic.partitions.iter().map(|&partition_index| AddPartitionsToTxnPartitionResult {
        partition_index,
        partition_error_code: code(partition_index),
    });
    AddPartitionsToTxnTopicResult { name: topic.name.clone(), results_by_partition: rows.collect() }
}

fn respond(topics: Vec<AddPartitionsToTxnTopicResult>) -> AddPartitionsToTxnResponse {
    AddPartitionsToTxnResponse { results_by_topic_v3_and_below: topics, throttle_time_ms: 0 }
}

fn answer_all(request: &AddPartitionsToTxnRequest, code: ErrorCode) -> AddPartitionsToTxnResponse {
    respond(request.v3_and_below_topics.iter().map(|topic| rows(topic, |_| code)).collect())
}

/// The response, if any partition cannot be added.
fn objection(
    request: &AddPartitionsToTxnRequest,
    call: &Call,
) -> Option<AddPartitionsToTxnResponse> {
    let (cluster, rights) = (call.core().cluster(), call.rights());
    let topics = request.v3_and_below_topics.iter().map(|asked| {
        let topic = route::allowed_by_name(&cluster, &rights, Operation::Write, &asked.name);
        rows(asked, |index| match topic {
            // As in Kafka, no right reaches an internal topic.
            Ok(topic) if topic.is_internal() => ErrorCode::TOPIC_AUTHORIZATION_FAILED,
            Ok(topic) if topic.partition(index).is_some() => ErrorCode::OPERATION_NOT_ATTEMPTED,
            Ok(_) => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
            Err(code) => code,
        })
    });
    let topics = Vec::from_iter(topics);
    let is_refused = (topics.iter().flat_map(|topic| &topic.results_by_partition))
        .any(|row| row.partition_error_code != ErrorCode::OPERATION_NOT_ATTEMPTED);
    is_refused.then(|| respond(topics))
}

impl Handler for AddPartitionsToTxnRequest {
    const RULE: Rule<Self> = Rule::Transaction(
        Operation::Write,
        |it| &it.v3_and_below_transactional_id,
        |request, (code, _)| answer_all(&request, code),
    );

    fn goes_alone(&self) -> bool {
        true
    }

    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<AddPartitionsToTxnResponse>> + 'static {
        async move {
            if let Some(response) = objection(&self, &call) {
                return response.into();
            }
            let partitions = (self.v3_and_below_topics.iter()).flat_map(|topic| {
                topic.partitions.iter().map(|index| (topic.name.clone(), *index))
            });
            let id = &self.v3_and_below_transactional_id;
            let operation = AddPartitions {
                transactional_id: id.clone(),
                producer_id: self.v3_and_below_producer_id,
                producer_epoch: self.v3_and_below_producer_epoch,
                partitions: partitions.collect(),
            };
            let error = call.consult_transaction(id, operation).await.err();
            answer_all(&self, error.map(|error| error.code).unwrap_or_default()).into()
        }
    }
}
