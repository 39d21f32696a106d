//! Committing offsets within a transaction, and ending it.

use millrace_protocol::ErrorCode;
use millrace_protocol::batch::Marker;
use millrace_protocol::messages::txn_offset_commit::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};
use millrace_protocol::messages::{TxnOffsetCommitRequest, TxnOffsetCommitResponse};

use super::{Claim, identify, pending_bytes_of};
use crate::group::{Group, Membership, check_id};
use crate::outbox::Producer;
use crate::records::{Key, OffsetValue};
use crate::request::Reply;
use crate::scope::Scope;
use crate::{Caller, Coordinator, Now, Operation};

impl Group {
    /// A producer that names its consumer is fenced with it (KIP-447). One that does not, as before
    /// version 3, is fenced only by its own epoch.
    fn admit_pending(
        &mut self,
        request: &TxnOffsetCommitRequest,
        scope: &Scope<'_>,
    ) -> Result<(), ErrorCode> {
        check_id(scope.id)?;
        if request.producer_id < 0 || request.producer_epoch < 0 {
            return Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING);
        }
        let (id, instance_id) = (&request.member_id, request.group_instance_id.as_deref());
        let epoch = request.generation_id;
        if epoch < 0 && (self.is_empty() || (id.is_empty() && instance_id.is_none())) {
            return Ok(());
        }
        if !self.exists() {
            return Err(ErrorCode::ILLEGAL_GENERATION);
        }
        let admitted = match &mut self.membership {
            Membership::Classic(classic) => classic.admit_pending(id, instance_id, epoch),
            Membership::Consumer(consumer) => consumer.admit_commit(id, epoch, false),
        };
        let partitions = request.topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|row| (topic.name.as_str(), row.partition_index))
        });
        match admitted.and_then(|()| self.check_ownership(id, epoch, partitions, scope)) {
            // Producers do not know the consumer protocol's errors.
            Err(ErrorCode::STALE_MEMBER_EPOCH) => Err(ErrorCode::ILLEGAL_GENERATION),
            other => other,
        }
    }

    fn store_pending(
        &mut self,
        topic: &str,
        index: i32,
        value: OffsetValue,
        producer: Producer,
        scope: &mut Scope<'_>,
    ) -> Result<(), ErrorCode> {
        if value.metadata.len() > scope.config.offset_metadata_bytes {
            return Err(ErrorCode::OFFSET_METADATA_TOO_LARGE);
        }
        let own = self.offsets.claims(topic, index).iter().find(|it| it.producer_id == producer.id);
        let replaced = own.map_or(0, |claim| pending_bytes_of(topic, &claim.value));
        let is_known = self.offsets.get(topic, index).is_some();
        let room = if is_known { scope.spare_bytes } else { scope.free_bytes };
        if pending_bytes_of(topic, &value).saturating_sub(replaced) > room {
            return Err(ErrorCode::INVALID_COMMIT_OFFSET_SIZE);
        }
        if let Membership::Classic(classic) = &mut self.membership {
            classic.save_once(scope);
        }
        scope.write_pending(Key::Offset(topic, index), &value, producer);
        let before = self.offsets.bytes();
        let claim = Claim { producer_id: producer.id, value, is_overtaken: false };
        self.offsets.claim(topic, index, claim);
        scope.spend(self.offsets.bytes().saturating_sub(before));
        Ok(())
    }

    fn commit_pending(
        &mut self,
        request: TxnOffsetCommitRequest,
        scope: &mut Scope<'_>,
    ) -> TxnOffsetCommitResponse {
        let admitted = self.admit_pending(&request, scope);
        let producer = Producer { id: request.producer_id, epoch: request.producer_epoch };
        let mut store = |topic: &str, row: TxnOffsetCommitRequestPartition| {
            let (topic_id, first_epoch) = identify(scope.cluster, topic, row.partition_index)?;
            admitted?;
            let value = OffsetValue {
                offset: row.committed_offset,
                leader_epoch: row.committed_leader_epoch,
                metadata: row.committed_metadata.unwrap_or_default(),
                commit_timestamp: scope.now.timestamp,
                topic_id,
                first_epoch,
                ..Default::default()
            };
            self.store_pending(topic, row.partition_index, value, producer, scope)
        };
        let topics = request.topics.into_iter().map(|topic| {
            let rows = topic.partitions.into_iter().map(|row| TxnOffsetCommitResponsePartition {
                partition_index: row.partition_index,
                error_code: store(&topic.name, row).err().unwrap_or_default(),
            });
            TxnOffsetCommitResponseTopic { partitions: rows.collect(), name: topic.name }
        });
        TxnOffsetCommitResponse { topics: topics.collect(), throttle_time_ms: 0 }
    }
}

/// The coordinator's partition must have been enlisted in the producer's transaction.
impl Operation for TxnOffsetCommitRequest {
    type Output = TxnOffsetCommitResponse;

    fn perform(mut self, to: &mut Coordinator, _: Caller, reply: Reply<Self::Output>, now: Now) {
        let id = std::mem::take(&mut self.group_id);
        to.serve(&id, reply, now, |group, scope| Ok(group.commit_pending(self, scope)));
    }
}

/// Writes a marker, which commits or drops its producer's pending offsets in every group.
#[derive(Clone, Copy, Debug)]
pub struct EndOffsets(pub Marker);

impl Operation for EndOffsets {
    type Output = ();

    fn perform(self, to: &mut Coordinator, _: Caller, reply: Reply<()>, now: Now) {
        let Marker { producer_id, commits, .. } = self.0;
        // Even with nothing pending: the log's transaction stays open when its offsets are deleted.
        to.groups.outbox.write_marker(self.0);
        for id in to.pending.of(producer_id) {
            to.step(&id, now, |group, _| group.offsets.end(producer_id, commits));
        }
        to.groups.outbox.answer(reply, Ok(()));
        to.groups.outbox.end_step();
    }
}
