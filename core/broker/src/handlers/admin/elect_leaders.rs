//! ElectLeaders 0-2. A replica that has every committed record is elected without being asked for,
//! so an unclean election could only lose some. That is left to the console, which shows the loss.

use millrace_metadata::{
    Cluster, Operation, Partition, RearrangeError, Rearrangement, Step, Topic,
};
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::elect_leaders::{
    PartitionResult, ReplicaElectionResult, TopicPartitions,
};
use millrace_protocol::messages::{ElectLeadersRequest, ElectLeadersResponse};

use super::alter_partition_reassignments::find_partition;
use super::decision::{Failure, Refusal, decide, invalid, status};
use crate::handlers::metadata::PARTITION_BYTES;
use crate::handlers::{Call, Handler, Reply, Rule};

const PREFERRED: i8 = 0;
const UNCLEAN: i8 = 1;

fn is_needed(election: i8, partition: &Partition) -> bool {
    match election {
        PREFERRED => partition.leader != partition.target().first().copied(),
        _ => partition.leader.is_none(),
    }
}

/// A request for every partition is answered only for those that need the election.
fn all_in_need(cluster: &Cluster, election: i8) -> Vec<TopicPartitions> {
    let in_need = |topic: &Topic| {
        let partitions = topic.partitions().iter().filter(|each| is_needed(election, each));
        let partitions = partitions.map(|each| each.index).collect();
        TopicPartitions { topic: topic.name.to_string(), partitions }
    };
    cluster.topics().map(|topic| in_need(topic)).collect()
}

fn translate(
    cluster: &Cluster,
    election: i8,
    topic: &str,
    index: i32,
) -> Result<Rearrangement, Failure> {
    if !matches!(election, PREFERRED | UNCLEAN) {
        return Err(invalid(format!("{election} is not a type of election")));
    }
    let (key, partition) = find_partition(cluster, topic, index)?;
    if !is_needed(election, partition) {
        let message = "the partition has the leader that was asked for";
        return Err((ErrorCode::ELECTION_NOT_NEEDED, message.into()));
    }
    if election == UNCLEAN {
        let message = "no live replica has every committed record: to accept the loss, use ELECT \
                       in the observer's console";
        return Err((ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE, message.into()));
    }
    // It places nothing, so it does not pin. The epoch keeps it from restoring an old preference.
    let step = Step::Leader(partition.target()[0]);
    Ok(Rearrangement { partition: key, epoch: Some(partition.epoch), step, is_manual: false })
}

fn respond((partition_id, result): (i32, Result<(), Failure>)) -> PartitionResult {
    let (mut error_code, error_message) = status(result);
    if [ErrorCode::INVALID_REPLICA_ASSIGNMENT, RearrangeError::Stale.code()].contains(&error_code) {
        error_code = ErrorCode::PREFERRED_LEADER_NOT_AVAILABLE;
    }
    PartitionResult { partition_id, error_code, error_message }
}

fn refuse(request: ElectLeadersRequest, failure: Failure) -> ElectLeadersResponse {
    let row = |index| respond((index, Err(failure.clone())));
    let results =
        request.topic_partitions.into_iter().flatten().map(|asked| ReplicaElectionResult {
            topic: asked.topic,
            partition_result: asked.partitions.into_iter().map(row).collect(),
        });
    ElectLeadersResponse {
        throttle_time_ms: 0,
        error_code: failure.0,
        replica_election_results: results.collect(),
    }
}

impl Handler for ElectLeadersRequest {
    const RULE: Rule<Self> = Rule::Cluster(Operation::Alter, refuse);

    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<ElectLeadersResponse>> + 'static {
        let (core, cluster, election) = (call.core(), &call.core().cluster(), self.election_type);
        let topics = self.topic_partitions.unwrap_or_else(|| all_in_need(cluster, election));
        let rows = topics.iter().flat_map(|TopicPartitions { topic, partitions }| {
            partitions.iter().map(move |&at| (at, translate(cluster, election, topic, at)))
        });
        let results = decide(core, rows, |steps| core.shared.admin.rearrange(steps)).await;
        async move {
            let memory =
                call.reserve_response((2 * topics.len() + results.len()) * PARTITION_BYTES).await;
            let mut rows = results.into_iter().map(respond);
            let results = topics.into_iter().map(|asked| ReplicaElectionResult {
                topic: asked.topic,
                partition_result: rows.by_ref().take(asked.partitions.len()).collect(),
            });
            let response = ElectLeadersResponse {
                throttle_time_ms: 0,
                error_code: match election {
                    PREFERRED | UNCLEAN => ErrorCode::NONE,
                    _ => ErrorCode::INVALID_REQUEST,
                },
                replica_election_results: results.collect(),
            };
            Reply::Send(response, memory)
        }
    }
}
