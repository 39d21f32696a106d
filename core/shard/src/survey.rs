//! What operators ask about a core's partitions.

use millrace_metadata::ReplicaId;
use millrace_protocol::ErrorCode;
use millrace_replica::LastWrite;
use millrace_storage::Disk;

use crate::partition::log_id;
use crate::{LogSummary, Shard};

impl<D: Disk> Shard<D> {
    pub(crate) fn survey(&self) -> Vec<LogSummary> {
        let summaries = self.partitions.values().filter_map(|partition| {
            let log = self.store.log(log_id(partition.id))?;
            Some(LogSummary {
                replica: partition.id,
                bytes: log.bytes(),
                end: log.end(),
                high_watermark: partition.replica.high_watermark(),
                stable: partition.stable(log),
                leads: partition.replica.leader().is_some(),
                traffic: partition.traffic,
            })
        });
        summaries.collect()
    }

    /// As in Kafka, a follower answers too.
    pub(crate) fn producers(
        &self,
        replicas: &[ReplicaId],
    ) -> Vec<Result<Vec<LastWrite>, ErrorCode>> {
        let of = |id: &ReplicaId| match self.store.log(log_id(*id)) {
            Some(log) => Ok(log.state().ledger.last_writes().collect()),
            None if self.partitions.get(id).is_some_and(|partition| partition.offline) => {
                Err(ErrorCode::KAFKA_STORAGE_ERROR)
            }
            None => Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
        };
        replicas.iter().map(of).collect()
    }
}
