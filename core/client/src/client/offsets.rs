//! Looking offsets up: a partition's own, and those that a group has committed.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::try_join_all;
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::list_offsets::{ListOffsetsPartition, ListOffsetsTopic};
use millrace_protocol::messages::offset_fetch::OffsetFetchRequestTopic;
use millrace_protocol::messages::{ListOffsetsRequest, OffsetFetchRequest};

use super::{Client, TopicView};
use crate::connection::Call;
use crate::error::check;
use crate::partition::by_topic;
use crate::{Error, ErrorKind, Isolation, Result, TopicPartition};

/// A request may name a partition only once, so a second question about one goes in a later round.
type Questions = BTreeMap<(i32, usize), BTreeMap<TopicPartition, (usize, ListOffsetsPartition)>>;

impl Client {
    /// For each partition, the first offset at or after a time in milliseconds, or -1 if there is
    /// none. A time of -1 means the end, and -2 the start.
    pub(crate) async fn list_offsets(&self, asked: &[(TopicPartition, i64)]) -> Result<Vec<i64>> {
        self.visible_offsets(Isolation::Uncommitted, asked).await
    }

    /// Like [`Self::list_offsets`], in as much of each log as `isolation` lets a consumer read.
    pub(crate) async fn visible_offsets(
        &self,
        isolation: Isolation,
        asked: &[(TopicPartition, i64)],
    ) -> Result<Vec<i64>> {
        self.retrying(|| async {
            let questions = self.address_questions(asked).await?;
            let answers = questions
                .iter()
                .map(|(&(leader, _), rows)| self.ask_leader(leader, isolation, rows));
            let answers = try_join_all(answers).await.inspect_err(|_| {
                asked.iter().for_each(|(partition, _)| self.invalidate(&partition.topic));
            })?;
            let by_place: BTreeMap<_, _> = answers.into_iter().flatten().collect();
            if by_place.len() < asked.len() {
                return Err(Error::new(ErrorKind::Protocol, "a broker left out an offset"));
            }
            Ok(by_place.into_values().collect())
        })
        .await
    }

    async fn address_questions(&self, asked: &[(TopicPartition, i64)]) -> Result<Questions> {
        let mut views = BTreeMap::<&str, Arc<TopicView>>::new();
        let (mut questions, mut rounds) = (Questions::new(), BTreeMap::new());
        for (place, (name, timestamp)) in asked.iter().enumerate() {
            let TopicPartition { topic, partition } = name;
            if !views.contains_key(&**topic) {
                views.insert(topic, self.topic(topic).await?);
            }
            if views[&**topic].partition(*partition).is_err() {
                views.insert(topic, self.refresh(topic).await?);
            }
            let view = &views[&**topic];
            let row = ListOffsetsPartition {
                partition_index: *partition,
                current_leader_epoch: view.partition(*partition)?.leader_epoch,
                timestamp: *timestamp,
            };
            let round = *rounds.entry(name).and_modify(|round| *round += 1).or_insert(0);
            let rows = questions.entry((view.leader(*partition)?, round)).or_default();
            rows.insert(name.clone(), (place, row));
        }
        Ok(questions)
    }

    async fn ask_leader(
        &self,
        leader: i32,
        isolation: Isolation,
        rows: &BTreeMap<TopicPartition, (usize, ListOffsetsPartition)>,
    ) -> Result<Vec<(usize, i64)>> {
        let topics = by_topic(rows.iter().map(|(name, (_, row))| (name, row.clone())));
        let request = ListOffsetsRequest {
            replica_id: -1,
            isolation_level: isolation.level(),
            topics: topics
                .map(|(name, partitions)| ListOffsetsTopic { name, partitions })
                .collect(),
            timeout_ms: self.config().request_timeout.as_millis() as i32,
        };
        let mut answers = Vec::new();
        for topic in self.connection(leader).await?.send(&request).await?.topics {
            let topic_name: Arc<str> = topic.name.into();
            for row in topic.partitions {
                let name = TopicPartition::new(topic_name.clone(), row.partition_index);
                let what = format_args!("cannot find an offset in {name}");
                // The leader may not have heard of a new topic yet. Metadata says if it is gone.
                check(row.error_code, what, None).map_err(|error| match row.error_code {
                    ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => {
                        error.reworded(ErrorKind::Unavailable, &error)
                    }
                    _ => error,
                })?;
                answers.extend(rows.get(&name).map(|&(place, _)| (place, row.offset)));
            }
        }
        Ok(answers)
    }

    /// The offsets that a group has committed, for these partitions or for all.
    pub(crate) async fn committed_offsets(
        &self,
        group: &str,
        partitions: Option<&[TopicPartition]>,
    ) -> Result<BTreeMap<TopicPartition, i64>> {
        self.fetch_offsets(group, partitions, false).await
    }

    /// Like [`Self::committed_offsets`], once no open transaction is about to change them.
    pub(crate) async fn stable_offsets(
        &self,
        group: &str,
        partitions: &[TopicPartition],
    ) -> Result<BTreeMap<TopicPartition, i64>> {
        if partitions.is_empty() {
            return Ok(BTreeMap::new());
        }
        self.fetch_offsets(group, Some(partitions), true).await
    }

    async fn fetch_offsets(
        &self,
        group: &str,
        partitions: Option<&[TopicPartition]>,
        require_stable: bool,
    ) -> Result<BTreeMap<TopicPartition, i64>> {
        let topics = partitions.map(|partitions| {
            by_topic(partitions.iter().map(|name| (name, name.partition)))
                .map(|(name, partition_indexes)| OffsetFetchRequestTopic {
                    name,
                    partition_indexes,
                })
                .collect()
        });
        let request = OffsetFetchRequest {
            group_id: group.to_owned(),
            topics,
            require_stable,
            ..Default::default()
        };
        let what = format!("cannot read the offsets of group {group}");
        self.retrying(|| async {
            let coordinator = self.connection(self.coordinator(group).await?).await?;
            let call = Call { max_version: 7, ..Call::default() };
            let response = coordinator.send_with(&request, call).await?;
            check(response.error_code, &what, None)?;
            let mut offsets = BTreeMap::new();
            for topic in response.topics {
                let name: Arc<str> = topic.name.into();
                for row in topic.partitions {
                    let is_pending = row.error_code == ErrorCode::UNSTABLE_OFFSET_COMMIT;
                    let detail = is_pending.then_some("an open transaction holds them");
                    check(row.error_code, &what, detail)?;
                    if row.committed_offset >= 0 {
                        let partition = TopicPartition::new(name.clone(), row.partition_index);
                        offsets.insert(partition, row.committed_offset);
                    }
                }
            }
            Ok(offsets)
        })
        .await
    }
}
