//! AlterPartitionReassignments 0-1. A reassignment is made by hand, so it pins its partition.

use millrace_metadata::{
    BrokerId, Cluster, Operation, Partition, PartitionKey, RearrangeError, Rearrangement, Step,
};
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::alter_partition_reassignments::{
    ReassignablePartition, ReassignablePartitionResponse, ReassignableTopicResponse,
};
use millrace_protocol::messages::{
    AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse,
};

use super::decision::{Failure, Refusal, decide, status};
use crate::handlers::{Call, Handler, Reply, Rule};

impl Refusal for RearrangeError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::UnknownPartition => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
            Self::Stale => ErrorCode::OPERATION_NOT_ATTEMPTED,
            Self::NotMoving => ErrorCode::NO_REASSIGNMENT_IN_PROGRESS,
            _ => ErrorCode::INVALID_REPLICA_ASSIGNMENT,
        }
    }
}

pub(super) fn find_partition<'a>(
    cluster: &'a Cluster,
    topic: &str,
    index: i32,
) -> Result<(PartitionKey, &'a Partition), Failure> {
    let key = cluster.topic(topic).map(|topic| PartitionKey { topic: topic.id, index });
    key.and_then(|key| Some((key, cluster.partition(key)?)))
        .ok_or_else(|| RearrangeError::UnknownPartition.failure())
}

fn translate(
    cluster: &Cluster,
    topic: &str,
    asked: &ReassignablePartition,
    may_resize: bool,
) -> Result<Rearrangement, Failure> {
    let (key, partition) = find_partition(cluster, topic, asked.partition_index)?;
    let manual = |epoch, step| Rearrangement { partition: key, epoch, step, is_manual: true };
    let Some(brokers) = &asked.replicas else { return Ok(manual(None, Step::Cancel)) };
    let (old, new) = (partition.target().len(), brokers.len());
    if !may_resize && old != new {
        let message = format!("the request forbids a change from {old} replicas to {new}");
        return Err((ErrorCode::INVALID_REPLICATION_FACTOR, message));
    }
    // The size was compared with this broker's metadata, which may be behind.
    let epoch = (!may_resize).then_some(partition.epoch);
    Ok(manual(epoch, Step::Replicas(brokers.iter().map(|&id| (BrokerId(id), None)).collect())))
}

fn refuse(
    request: AlterPartitionReassignmentsRequest,
    (error_code, message): Failure,
) -> AlterPartitionReassignmentsResponse {
    let row = |asked: &ReassignablePartition| ReassignablePartitionResponse {
        partition_index: asked.partition_index,
        error_code,
        error_message: None,
    };
    let responses = request.topics.into_iter().map(|topic| ReassignableTopicResponse {
        name: topic.name,
        partitions: topic.partitions.iter().map(row).collect(),
    });
    AlterPartitionReassignmentsResponse {
        error_code,
        error_message: Some(message),
        responses: responses.collect(),
        ..Default::default()
    }
}

impl Handler for AlterPartitionReassignmentsRequest {
    const RULE: Rule<Self> = Rule::Cluster(Operation::Alter, refuse);

    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<AlterPartitionReassignmentsResponse>> + 'static {
        let (core, cluster) = (call.core(), &call.core().cluster());
        let may_resize = self.allow_replication_factor_change;
        let rows = self.topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(move |asked| {
                (asked.partition_index, translate(cluster, &topic.name, asked, may_resize))
            })
        });
        let results = decide(core, rows, |steps| core.shared.admin.rearrange(steps)).await;
        let mut rows = results.into_iter().map(|(partition_index, result)| {
            let (error_code, error_message) = status(result);
            ReassignablePartitionResponse { partition_index, error_code, error_message }
        });
        let responses = self.topics.into_iter().map(|topic| ReassignableTopicResponse {
            name: topic.name,
            partitions: rows.by_ref().take(topic.partitions.len()).collect(),
        });
        let response = AlterPartitionReassignmentsResponse {
            allow_replication_factor_change: may_resize,
            responses: responses.collect(),
            ..Default::default()
        };
        std::future::ready(response.into())
    }
}
