//! Which topics there are, where their partitions live, and which offsets they hold.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join, join_all};
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::list_offsets::{ListOffsetsPartition, ListOffsetsTopic};
use millrace_protocol::messages::metadata::{MetadataRequestTopic, MetadataResponseTopic};
use millrace_protocol::messages::{ListOffsetsRequest, MetadataRequest};
use tokio::time::{Instant, sleep};

use super::{Admin, only};
use crate::backoff::Backoff;
use crate::client::TopicView;
use crate::error::check;
use crate::partition::by_topic;
use crate::{Error, ErrorKind, Result, TopicPartition};

/// How long a named leader that gives no offsets is asked again. That covers a hand-over, and
/// keeps a description prompt during an outage, which is when it is wanted most.
const LEADER_PATIENCE: Duration = Duration::from_secs(1);

/// A topic in a list of topics.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TopicSummary {
    /// The topic's name.
    pub name: String,
    /// Whether the brokers keep it for themselves, as they do `__consumer_offsets`.
    pub is_internal: bool,
    /// How many partitions it has.
    pub partitions: usize,
    /// The most replicas that any of them has.
    pub replicas: usize,
}

/// A topic and its partitions.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TopicDescription {
    /// The topic's name.
    pub name: String,
    /// Whether the brokers keep it for themselves, as they do `__consumer_offsets`.
    pub is_internal: bool,
    /// In order of id.
    pub partitions: Vec<PartitionDescription>,
}

/// Where a partition lives, and which offsets it holds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PartitionDescription {
    /// The partition's number.
    pub id: i32,
    /// The broker that leads it, or `None` while it is offline.
    pub leader: Option<i32>,
    /// The brokers that hold it, the preferred leader first.
    pub replicas: Vec<i32>,
    /// Those of them that are in sync.
    pub in_sync: Vec<i32>,
    /// The first offset that can be read, or `None` if no leader answered.
    pub start_offset: Option<i64>,
    /// The offset after the last committed record, or `None` if no leader answered.
    pub end_offset: Option<i64>,
}

/// Asks about topics without creating them.
pub(super) fn metadata_request<'a>(names: impl IntoIterator<Item = &'a str>) -> MetadataRequest {
    let topic = |name: &str| MetadataRequestTopic { name: Some(name.into()), ..Default::default() };
    let topics = Some(names.into_iter().map(topic).collect());
    MetadataRequest { topics, allow_auto_topic_creation: false, ..Default::default() }
}

fn outline(topic: MetadataResponseTopic) -> Result<TopicDescription> {
    let name = topic.name.unwrap_or_default();
    if topic.error_code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION {
        let error = Error::new(ErrorKind::TopicNotFound, format!("topic {name} does not exist"));
        return Err(error.with_kafka_code(topic.error_code));
    }
    check(topic.error_code, format_args!("cannot describe topic {name:?}"), None)?;
    let partitions = topic.partitions.into_iter().map(|row| PartitionDescription {
        id: row.partition_index,
        leader: (row.leader_id >= 0).then_some(row.leader_id),
        replicas: row.replica_nodes,
        in_sync: row.isr_nodes,
        start_offset: None,
        end_offset: None,
    });
    let mut partitions = Vec::from_iter(partitions);
    partitions.sort_by_key(|partition| partition.id);
    Ok(TopicDescription { name, is_internal: topic.is_internal, partitions })
}

fn summarize(topic: MetadataResponseTopic) -> TopicSummary {
    let replicas = topic.partitions.iter().map(|row| row.replica_nodes.len()).max();
    TopicSummary {
        name: topic.name.unwrap_or_default(),
        is_internal: topic.is_internal,
        partitions: topic.partitions.len(),
        replicas: replicas.unwrap_or(0),
    }
}

/// Start and end offsets.
type Ranges = BTreeMap<TopicPartition, (i64, i64)>;

impl Admin {
    /// Every topic, internal ones too, in order of name.
    pub async fn list_topics(&self) -> Result<Vec<TopicSummary>> {
        let request = MetadataRequest { topics: None, ..metadata_request([]) };
        let response = self.client.retrying(|| self.client.metadata(&request)).await?;
        let mut topics = Vec::from_iter(response.topics.into_iter().map(summarize));
        topics.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(topics)
    }

    /// A topic's partitions. One that is offline is described without its offsets, and is not
    /// waited for.
    pub async fn describe_topic(&self, name: &str) -> Result<TopicDescription> {
        only(self.survey(&BTreeSet::from([name])).await?)?
    }

    /// One broker's current view of a topic.
    pub(super) async fn view(&self, name: &str) -> Result<Arc<TopicView>> {
        self.client.retrying(|| self.client.refresh(name)).await
    }

    /// Describes several topics with two requests to each leader.
    pub(super) async fn survey(
        &self,
        names: &BTreeSet<&str>,
    ) -> Result<Vec<Result<TopicDescription>>> {
        let request = metadata_request(names.iter().copied());
        let (mut ranges, mut backoff, mut deadline) = (Ranges::new(), Backoff::new(), None);
        loop {
            let response = self.client.retrying(|| self.client.metadata(&request)).await?;
            let deadline = *deadline.get_or_insert_with(|| Instant::now() + LEADER_PATIENCE);
            let rows = response.topics.into_iter();
            let mut topics = Vec::from_iter(rows.map(outline));

            let mut wanted = BTreeMap::<i32, Vec<TopicPartition>>::new();
            for topic in topics.iter().flatten() {
                for partition in &topic.partitions {
                    let place = TopicPartition::new(topic.name.as_str(), partition.id);
                    if let Some(leader) = partition.leader.filter(|_| !ranges.contains_key(&place))
                    {
                        wanted.entry(leader).or_default().push(place);
                    }
                }
            }
            let mut asked = Vec::new();
            for (leader, places) in &wanted {
                asked.push(self.ranges(*leader, places));
            }
            for answer in join_all(asked).await {
                match answer {
                    Ok(found) => ranges.extend(found),
                    Err(error) if error.is_retriable() => {}
                    Err(error) => return Err(error),
                }
            }

            let is_whole = wanted.values().flatten().all(|place| ranges.contains_key(place));
            if is_whole || Instant::now() >= deadline {
                topics.iter_mut().flatten().for_each(|topic| fill(topic, &ranges));
                return Ok(topics);
            }
            sleep(backoff.next()).await;
        }
    }

    /// Leaves out the partitions that `leader` cannot answer for.
    async fn ranges(&self, leader: i32, places: &[TopicPartition]) -> Result<Ranges> {
        let connection = self.client.connection(leader).await?;
        let request = |timestamp| {
            let row = |partition_index| ListOffsetsPartition {
                partition_index,
                timestamp,
                ..Default::default()
            };
            let topics = by_topic(places.iter().map(|place| (place, row(place.partition))));
            ListOffsetsRequest {
                replica_id: -1,
                timeout_ms: self.broker_timeout_ms(),
                topics: topics
                    .map(|(name, partitions)| ListOffsetsTopic { name, partitions })
                    .collect(),
                ..Default::default()
            }
        };
        // Brokers answer in order, so the end is never before the start.
        let (starts, ends) =
            (request(ListOffsetsPartition::EARLIEST), request(ListOffsetsPartition::LATEST));
        let (starts, ends) = join(connection.send(&starts), connection.send(&ends)).await;
        let [starts, ends] = [starts?, ends?].map(|response| {
            let mut offsets = BTreeMap::new();
            for topic in response.topics {
                for row in topic.partitions.iter().filter(|row| row.error_code == ErrorCode::NONE) {
                    let place = TopicPartition::new(topic.name.as_str(), row.partition_index);
                    offsets.insert(place, row.offset);
                }
            }
            offsets
        });
        let range = |(place, start)| ends.get(&place).map(|end| (place, (start, *end)));
        Ok(starts.into_iter().filter_map(range).collect())
    }
}

fn fill(topic: &mut TopicDescription, ranges: &Ranges) {
    for partition in &mut topic.partitions {
        let range = ranges.get(&TopicPartition::new(topic.name.as_str(), partition.id));
        (partition.start_offset, partition.end_offset) = range.copied().unzip();
    }
}
