//! Reading offsets.

use std::collections::BTreeSet;

use millrace_protocol::messages::offset_fetch::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopics, OffsetFetchResponsePartitions,
    OffsetFetchResponseTopics,
};

use super::Offsets;
use crate::group::Membership;
use crate::records::OffsetValue;
use crate::request::Reply;
use crate::{Caller, Coordinator, Now, Operation};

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
    fn fetch_all(&self) -> Vec<OffsetFetchResponseTopics> {
        let topics = self.topics().map(|(name, partitions)| OffsetFetchResponseTopics {
            name: name.into(),
            partitions: partitions.iter().map(|(index, value)| row(*index, Some(value))).collect(),
        });
        topics.collect()
    }

    /// A partition is answered once, or four bytes of a request could ask for 4 KiB many times over.
    fn fetch(&self, asked: &[OffsetFetchRequestTopics]) -> Vec<OffsetFetchResponseTopics> {
        let mut seen = BTreeSet::new();
        let topics = asked.iter().map(|OffsetFetchRequestTopics { name, partition_indexes }| {
            let indexes = partition_indexes.iter().filter(|index| seen.insert((name, **index)));
            let partitions = indexes.map(|index| row(*index, self.get(name, *index))).collect();
            OffsetFetchResponseTopics { name: name.clone(), partitions }
        });
        topics.collect()
    }
}

impl Operation for OffsetFetchRequestGroup {
    type Output = Vec<OffsetFetchResponseTopics>;
    const ONLY_READS: bool = true;

    fn perform(self, to: &mut Coordinator, _: Caller, reply: Reply<Self::Output>, now: Now) {
        to.serve(&self.group_id, reply, now, |group, _| {
            if let Membership::Consumer(consumer) = &group.membership {
                let member_id = self.member_id.as_deref().unwrap_or_default();
                consumer.admit_fetch(member_id, self.member_epoch)?;
            }
            Ok(match &self.topics {
                Some(asked) => group.offsets.fetch(asked),
                None => group.offsets.fetch_all(),
            })
        });
    }
}
