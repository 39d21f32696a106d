//! A group's committed offsets, and how far they lag.

use std::collections::{BTreeMap, BTreeSet};

use millrace_protocol::ErrorCode;
use millrace_protocol::messages::offset_commit::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use millrace_protocol::messages::offset_delete::{
    OffsetDeleteRequestPartition, OffsetDeleteRequestTopic,
};
use millrace_protocol::messages::{
    OffsetCommitRequest, OffsetCommitResponse, OffsetDeleteRequest, OffsetDeleteResponse,
};

use super::Admin;
use super::change::Recipient;
use super::groups::explain;
use crate::error::check;
use crate::partition::by_topic;
use crate::{Error, ErrorKind, Result, TopicPartition};

/// How far a group has read one partition.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PartitionLag {
    /// The partition.
    pub partition: TopicPartition,
    /// The next offset that the group will read, if it has committed one.
    pub committed: Option<i64>,
    /// The partition's end, or `None` if no leader answered.
    pub end_offset: Option<i64>,
    /// The id of the member that has the partition, if any has.
    pub member: Option<String>,
}

impl PartitionLag {
    /// The offsets from the committed one to the end, if both are known. It is never negative.
    pub fn lag(&self) -> Option<i64> {
        Some(self.end_offset?.saturating_sub(self.committed?).max(0))
    }
}

impl Admin {
    /// Every offset that a group has committed. A group that does not exist has none.
    pub async fn committed_offsets(&self, group: &str) -> Result<BTreeMap<TopicPartition, i64>> {
        self.client.committed_offsets(group, None).await
    }

    /// The lag of each partition that a group has an offset for or has assigned, in order. An
    /// offline partition is not waited for.
    pub async fn lag(&self, group: &str) -> Result<Vec<PartitionLag>> {
        let members = self.describe_group(group).await?.members;
        // Before the ends, or an offset that is committed in between could pass its end.
        let committed = self.committed_offsets(group).await?;
        let mut owners = BTreeMap::new();
        for member in &members {
            owners.extend(member.assignment.iter().map(|place| (place, &member.id)));
        }
        let places = BTreeSet::from_iter(committed.keys().chain(owners.keys().copied()));

        let names = BTreeSet::from_iter(places.iter().map(|place| &*place.topic));
        let mut ends = BTreeMap::new();
        // A topic that cannot be described, having just been deleted say, has unknown ends.
        for topic in self.survey(&names).await?.into_iter().flatten() {
            let place = |id| TopicPartition::new(topic.name.as_str(), id);
            ends.extend(topic.partitions.iter().map(|it| (place(it.id), it.end_offset)));
        }
        let rows = places.into_iter().map(|place| PartitionLag {
            partition: place.clone(),
            committed: committed.get(place).copied(),
            end_offset: ends.get(place).copied().flatten(),
            member: owners.get(place).map(|id| id.to_string()),
        });
        Ok(rows.collect())
    }

    /// Commits offsets on behalf of a group, and creates it if need be. They are not compared with
    /// what the partitions hold. Fails with [`ErrorKind::GroupNotEmpty`] while it has members.
    pub async fn set_offsets(
        &self,
        group: &str,
        offsets: impl IntoIterator<Item = (TopicPartition, i64)>,
    ) -> Result<()> {
        let offsets = BTreeMap::from_iter(offsets);
        if let Some((place, offset)) = offsets.iter().find(|(_, offset)| **offset < 0) {
            let message = format!("offset {offset} for {place} is negative");
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        if offsets.is_empty() {
            return Ok(());
        }
        self.check_partitions(offsets.keys().collect()).await?;
        let row = |partition_index, committed_offset| OffsetCommitRequestPartition {
            partition_index,
            committed_offset,
            committed_metadata: Some(String::new()),
            ..Default::default()
        };
        let topics = by_topic(offsets.iter().map(|(place, at)| (place, row(place.partition, *at))))
            .map(|(name, partitions)| OffsetCommitRequestTopic { name, partitions })
            .collect();
        let request = OffsetCommitRequest { group_id: group.into(), topics, ..Default::default() };
        let read = |response: OffsetCommitResponse| {
            response.topics.iter().try_for_each(|topic| {
                let mut rows = topic.partitions.iter();
                rows.try_for_each(|it| check_commit(it.error_code, group, &topic.name))
            })
        };
        self.change(Recipient::Coordinator(group), &request, read, |_| false).await.map(drop)
    }

    /// Removes a group's offsets for some partitions. Fails with [`ErrorKind::GroupNotEmpty`] for a
    /// topic that a member subscribes to, and then those of other topics may have been removed.
    pub async fn delete_offsets(
        &self,
        group: &str,
        partitions: impl IntoIterator<Item = TopicPartition>,
    ) -> Result<()> {
        let places = BTreeSet::from_iter(partitions);
        self.check_partitions(places.iter().collect()).await?;
        // A coordinator that is still loading would cast doubt on a plain refusal.
        self.describe_group(group).await?;
        let row = |partition_index| OffsetDeleteRequestPartition { partition_index };
        let topics = by_topic(places.iter().map(|place| (place, row(place.partition))))
            .map(|(name, partitions)| OffsetDeleteRequestTopic { name, partitions })
            .collect();
        let request = OffsetDeleteRequest { group_id: group.into(), topics };
        let read = |response: OffsetDeleteResponse| {
            let code = response.error_code;
            check(code, format_args!("cannot delete offsets of group {group}"), explain(code))?;
            for topic in response.topics {
                let what = format!("cannot delete the offsets of group {group} for {}", topic.name);
                let mut codes = topic.partitions.iter().map(|row| row.error_code);
                codes.try_for_each(|code| check(code, &what, explain(code)))?;
            }
            Ok(())
        };
        self.change(Recipient::Coordinator(group), &request, read, |_| false).await.map(drop)
    }

    /// A coordinator would refuse only the bad rows, and would not tell a missing partition from a
    /// missing topic.
    async fn check_partitions(&self, places: Vec<&TopicPartition>) -> Result<()> {
        for same_topic in places.chunk_by(|a, b| a.topic == b.topic) {
            let view = self.view(&same_topic[0].topic).await?;
            same_topic.iter().try_for_each(|place| view.partition(place.partition).map(drop))?;
        }
        Ok(())
    }
}

fn check_commit(code: ErrorCode, group: &str, topic: &str) -> Result<()> {
    let what = format_args!("cannot set the offsets of group {group} for {topic}");
    check(code, what, None).map_err(|error| match code {
        // These are how a group with members refuses a commit from outside.
        ErrorCode::UNKNOWN_MEMBER_ID
        | ErrorCode::ILLEGAL_GENERATION
        | ErrorCode::REBALANCE_IN_PROGRESS
        | ErrorCode::STALE_MEMBER_EPOCH => {
            let message =
                format!("group {group} has members: stop them before setting its offsets");
            error.reworded(ErrorKind::GroupNotEmpty, message)
        }
        _ => error,
    })
}
