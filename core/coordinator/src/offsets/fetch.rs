//! Reading offsets.

use std::collections::BTreeSet;

use millrace_protocol::ErrorCode;
use millrace_protocol::messages::offset_fetch::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopics, OffsetFetchResponsePartitions,
    OffsetFetchResponseTopics,
};

use super::Offsets;
use crate::group::{Group, Membership};
use crate::records::OffsetValue;
use crate::request::Reply;
use crate::{Caller, Coordinator, GroupError, Now, Operation};

fn row(partition_index: i32, value: Option<&OffsetValue>) -> OffsetFetchResponsePartitions {
    OffsetFetchResponsePartitions {
        partition_index,
        committed_offset: value.map_or(-1, |value| value.offset),
        committed_leader_epoch: value.map_or(-1, |value| value.leader_epoch),
        metadata: Some(value.map(|value| value.metadata.clone()).unwrap_or_default()),
        ..Default::default()
    }
}

impl Offsets {
    fn fetch_one(&self, topic: &str, index: i32, is_stable: bool) -> OffsetFetchResponsePartitions {
        if is_stable && !self.claims(topic, index).is_empty() {
            let error_code = ErrorCode::UNSTABLE_OFFSET_COMMIT;
            return OffsetFetchResponsePartitions { error_code, ..row(index, None) };
        }
        row(index, self.get(topic, index))
    }

    /// As in Kafka, a partition is not listed until it has a committed offset.
    fn fetch_all(&self, is_stable: bool) -> Vec<OffsetFetchResponseTopics> {
        let topics = self.topics().map(|(name, partitions)| {
            let rows = partitions.keys().map(|index| self.fetch_one(name, *index, is_stable));
            OffsetFetchResponseTopics { name: name.into(), partitions: rows.collect() }
        });
        topics.collect()
    }

    /// A partition is answered once, or four bytes of a request could ask for 4 KiB many times over.
    fn fetch(
        &self,
        asked: &[OffsetFetchRequestTopics],
        is_stable: bool,
    ) -> Vec<OffsetFetchResponseTopics> {
        let mut seen = BTreeSet::new();
        let topics = asked.iter().map(|OffsetFetchRequestTopics { name, partition_indexes }| {
            let indexes = partition_indexes.iter().filter(|index| seen.insert((name, **index)));
            let partitions = indexes.map(|index| self.fetch_one(name, *index, is_stable)).collect();
            OffsetFetchResponseTopics { name: name.clone(), partitions }
        });
        topics.collect()
    }
}

impl Group {
    fn fetch(
        &self,
        request: &OffsetFetchRequestGroup,
        is_stable: bool,
    ) -> Result<Vec<OffsetFetchResponseTopics>, GroupError> {
        if let Membership::Consumer(consumer) = &self.membership {
            let member_id = request.member_id.as_deref().unwrap_or_default();
            consumer.admit_fetch(member_id, request.member_epoch)?;
        }
        Ok(match &request.topics {
            Some(asked) => self.offsets.fetch(asked, is_stable),
            None => self.offsets.fetch_all(is_stable),
        })
    }
}

impl Operation for OffsetFetchRequestGroup {
    type Output = Vec<OffsetFetchResponseTopics>;
    const ONLY_READS: bool = true;

    fn perform(self, to: &mut Coordinator, _: Caller, reply: Reply<Self::Output>, now: Now) {
        to.serve(&self.group_id, reply, now, |group, _| group.fetch(&self, false));
    }
}

/// A fetch with `require_stable`, which refuses each partition that has a pending offset.
#[derive(Clone, Debug)]
pub struct FetchStable(pub OffsetFetchRequestGroup);

impl Operation for FetchStable {
    type Output = Vec<OffsetFetchResponseTopics>;
    const ONLY_READS: bool = true;

    fn perform(self, to: &mut Coordinator, _: Caller, reply: Reply<Self::Output>, now: Now) {
        to.serve(&self.0.group_id, reply, now, |group, _| group.fetch(&self.0, true));
    }
}
