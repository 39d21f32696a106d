//! Committing offsets.

use millrace_protocol::ErrorCode;
use millrace_protocol::messages::offset_commit::{
    OffsetCommitRequestPartition, OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use millrace_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};

use super::{bytes_of, identify};
use crate::group::{Group, Membership};
use crate::records::{Key, OffsetValue};
use crate::request::Reply;
use crate::scope::Scope;
use crate::{Caller, Coordinator, Now, Operation};

/// The first version that knows of the consumer protocol and its errors.
const CONSUMER_PROTOCOL_VERSION: i16 = 9;

impl Group {
    /// Whether the sender may commit at all.
    fn admit_commit(
        &mut self,
        request: &OffsetCommitRequest,
        version: i16,
        scope: &mut Scope<'_>,
    ) -> Result<(), ErrorCode> {
        let (id, epoch) = (&request.member_id, request.generation_id_or_member_epoch);
        let is_old = version < CONSUMER_PROTOCOL_VERSION;
        if epoch >= 0 && !self.exists() {
            return Err(match is_old {
                true => ErrorCode::ILLEGAL_GENERATION,
                false => ErrorCode::GROUP_ID_NOT_FOUND,
            });
        }
        match &mut self.membership {
            Membership::Classic(classic) => {
                classic.admit_commit(id, request.group_instance_id.as_deref(), epoch, scope)
            }
            Membership::Consumer(consumer) => consumer.admit_commit(id, epoch, is_old),
        }
    }

    /// A member's epoch may have risen while its commit was on its way. That does no harm for
    /// partitions that it had already (KIP-1251).
    pub(super) fn check_ownership<'a>(
        &self,
        member_id: &str,
        epoch: i32,
        partitions: impl Iterator<Item = (&'a str, i32)>,
        scope: &Scope<'_>,
    ) -> Result<(), ErrorCode> {
        let Membership::Consumer(consumer) = &self.membership else { return Ok(()) };
        let slots = partitions.filter_map(|(topic, index)| {
            Some((identify(scope.cluster, topic, index).ok()?.0, index))
        });
        consumer.check_ownership(member_id, epoch, slots)
    }

    fn store_offset(
        &mut self,
        topic: &str,
        index: i32,
        value: OffsetValue,
        scope: &mut Scope<'_>,
    ) -> Result<(), ErrorCode> {
        if value.metadata.len() > scope.config.offset_metadata_bytes {
            return Err(ErrorCode::OFFSET_METADATA_TOO_LARGE);
        }
        let replaced = self.offsets.get(topic, index).map_or(0, bytes_of);
        if bytes_of(&value) > replaced + scope.free_bytes {
            return Err(ErrorCode::INVALID_COMMIT_OFFSET_SIZE);
        }
        if let Membership::Classic(classic) = &mut self.membership {
            classic.save_once(scope);
        }
        scope.write(Key::Offset(topic, index), &value);
        let before = self.offsets.bytes();
        self.offsets.insert(topic, index, value);
        if !self.offsets.pending.is_empty() {
            self.offsets.pending.overtake(&(topic.to_owned(), index));
        }
        scope.free_bytes = (scope.free_bytes + before).saturating_sub(self.offsets.bytes());
        Ok(())
    }

    fn commit(
        &mut self,
        request: OffsetCommitRequest,
        version: i16,
        scope: &mut Scope<'_>,
    ) -> OffsetCommitResponse {
        let (id, epoch) = (&request.member_id, request.generation_id_or_member_epoch);
        let partitions = request.topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|row| (topic.name.as_str(), row.partition_index))
        });
        let admitted = (self.admit_commit(&request, version, scope))
            .and_then(|()| self.check_ownership(id, epoch, partitions, scope));
        let commit_timestamp = scope.now.timestamp;
        let expire_timestamp = match request.retention_time_ms {
            ..0 => -1,
            retention => commit_timestamp.saturating_add(retention),
        };
        let mut store = |topic: &str, row: OffsetCommitRequestPartition| {
            let (topic_id, first_epoch) = identify(scope.cluster, topic, row.partition_index)?;
            admitted?;
            let value = OffsetValue {
                offset: row.committed_offset,
                leader_epoch: row.committed_leader_epoch,
                metadata: row.committed_metadata.unwrap_or_default(),
                commit_timestamp,
                topic_id,
                first_epoch,
                expire_timestamp,
            };
            self.store_offset(topic, row.partition_index, value, scope)
        };
        let topics = request.topics.into_iter().map(|topic| {
            let rows = topic.partitions.into_iter().map(|row| OffsetCommitResponsePartition {
                partition_index: row.partition_index,
                error_code: store(&topic.name, row).err().unwrap_or_default(),
            });
            OffsetCommitResponseTopic { partitions: rows.collect(), name: topic.name }
        });
        OffsetCommitResponse { topics: topics.collect(), throttle_time_ms: 0 }
    }
}

impl Operation for OffsetCommitRequest {
    type Output = OffsetCommitResponse;

    fn perform(mut self, to: &mut Coordinator, by: Caller, reply: Reply<Self::Output>, now: Now) {
        let id = std::mem::take(&mut self.group_id);
        to.serve(&id, reply, now, |group, scope| Ok(group.commit(self, by.version, scope)));
    }
}
