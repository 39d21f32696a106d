//! The answer to a batch that is out of order only because the one before it was refused, or
//! went to another leader.
//!
//! On OUT_OF_ORDER_SEQUENCE_NUMBER librdkafka raises its epoch and numbers afresh all that it has
//! in flight, in every partition. Whatever was written but not yet answered is then written twice.

use std::time::{Duration, Instant};

use millrace_metadata::ReplicaId;
use millrace_protocol::{ErrorCode, LeaderEpoch};
use millrace_storage::Disk;

use crate::{Appended, Refusal, Shard};

/// For how long the batches that were sent behind a refused one may still arrive. After that a gap
/// is the producer's own, or records were lost, and it must be told.
pub(crate) const WAKE: Duration = Duration::from_secs(5);

/// When a partition last refused a batch that its producer will send again, or first saw that
/// somebody else had.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LastRefusal {
    epoch: LeaderEpoch,
    at: Instant,
}

impl<D: Disk> Shard<D> {
    /// `follows_gap` tells of a refusal by the connection, before the replica was led here.
    pub(crate) fn excuse_gap(
        &mut self,
        (id, follows_gap): (ReplicaId, bool),
        result: Result<Appended, Refusal>,
        now: Instant,
    ) -> Result<Appended, Refusal> {
        let code = match &result {
            Err(Refusal { code, .. }) if *code != ErrorCode::REQUEST_TIMED_OUT => *code,
            _ => return result,
        };
        let Some(partition) = self.partitions.get_mut(&id) else { return result };
        let (epoch, last) = (partition.replica.epoch(), &mut partition.last_refusal);
        let has_changed_hands = epoch.0 > 0
            && partition.replica.leader().is_some_and(|leader| !leader.followers.is_empty());
        let is_gap = code == ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER;
        let is_refusal = match code {
            ErrorCode::NOT_LEADER_OR_FOLLOWER
            | ErrorCode::NOT_ENOUGH_REPLICAS
            | ErrorCode::KAFKA_STORAGE_ERROR => true,
            _ => {
                is_gap
                    && (follows_gap || has_changed_hands)
                    && last.is_none_or(|last| last.epoch != epoch)
            }
        };
        if is_refusal {
            *last = Some(LastRefusal { epoch, at: now });
        }
        let is_excused = last.is_some_and(|last| now < last.at + WAKE);
        if is_gap && is_excused {
            // Every client retries on this code, and knows that nothing was written.
            let message = Some("an earlier batch of this producer must come again first".into());
            return Err(Refusal { code: ErrorCode::NOT_ENOUGH_REPLICAS, message });
        }
        result
    }
}
