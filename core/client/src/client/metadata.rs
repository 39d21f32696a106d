//! What the client knows of brokers and leaders.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use millrace_protocol::messages::metadata::{MetadataRequestTopic, MetadataResponseTopic};
use millrace_protocol::messages::{MetadataRequest, MetadataResponse};
use millrace_protocol::{ErrorCode, TopicId};
use rustc_hash::FxHashMap;
use tokio::time::Instant;

use super::Client;
use crate::error::check;
use crate::{Error, ErrorKind, Result};

/// How long it may take to notice that a topic has more partitions.
pub(crate) const MAX_AGE: Duration = Duration::from_secs(30);
const MAX_NAME_BYTES: usize = 249;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Broker {
    pub id: i32,
    pub host: String,
    pub port: i32,
}

impl Broker {
    pub(super) fn address(&self) -> String {
        let Self { host, port, .. } = self;
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PartitionView {
    pub leader: Option<i32>,
    pub leader_epoch: i32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct TopicView {
    pub name: Arc<str>,
    pub id: TopicId,
    /// Never empty.
    pub partitions: Vec<PartitionView>,
}

impl TopicView {
    fn new(name: &str, topic: &MetadataResponseTopic) -> Result<Self> {
        if topic.error_code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION {
            let error =
                Error::new(ErrorKind::TopicNotFound, format!("topic {name} does not exist"));
            return Err(error.with_kafka_code(topic.error_code));
        }
        check(topic.error_code, format_args!("cannot use topic {name:?}"), None)?;
        if topic.partitions.is_empty() {
            return Err(Error::new(ErrorKind::Unavailable, format!("topic {name} is not ready")));
        }
        let mut partitions =
            vec![PartitionView { leader: None, leader_epoch: -1 }; topic.partitions.len()];
        for row in &topic.partitions {
            if let Some(partition) = partitions.get_mut(row.partition_index as usize) {
                partition.leader = Some(row.leader_id).filter(|&id| id >= 0);
                partition.leader_epoch = row.leader_epoch;
            }
        }
        Ok(Self { name: name.into(), id: topic.topic_id, partitions })
    }

    pub(crate) fn partition(&self, partition: i32) -> Result<&PartitionView> {
        self.partitions.get(partition as usize).ok_or_else(|| {
            let (name, last) = (&self.name, self.partitions.len() - 1);
            let message = format!("topic {name} has no partition {partition}, only 0 to {last}");
            Error::new(ErrorKind::InvalidPartition, message)
        })
    }

    pub(crate) fn leader(&self, partition: i32) -> Result<i32> {
        self.partition(partition)?.leader.ok_or_else(|| {
            Error::new(ErrorKind::Unavailable, format!("{}-{partition} has no leader", self.name))
        })
    }
}

#[derive(Debug)]
struct Cached {
    view: Arc<TopicView>,
    fetched: Instant,
    /// Acting on the view has failed.
    is_suspect: bool,
}

#[derive(Debug, Default)]
pub(super) struct Known {
    pub brokers: BTreeMap<i32, Broker>,
    topics: FxHashMap<Arc<str>, Cached>,
}

impl Client {
    pub(crate) fn brokers(&self) -> Vec<Broker> {
        self.0.known.lock().brokers.values().cloned().collect()
    }

    /// Asks any broker, and notes the brokers that it names.
    pub(crate) async fn metadata(&self, request: &MetadataRequest) -> Result<MetadataResponse> {
        let response = self.any_connection().await?.send(request).await?;
        check(response.error_code, "cannot learn the cluster's layout", None)
            .inspect_err(|_| self.doubt())?;
        // A broker that is cut off may name none. The old list is the way to a better informed one.
        if !response.brokers.is_empty() {
            let brokers = response.brokers.iter().map(|row| {
                (row.node_id, Broker { id: row.node_id, host: row.host.clone(), port: row.port })
            });
            self.0.known.lock().brokers = brokers.collect();
        }
        Ok(response)
    }

    /// A topic's leaders, from memory if they are recent and all known.
    pub(crate) async fn topic(&self, name: &str) -> Result<Arc<TopicView>> {
        if let Some(cached) = self.0.known.lock().topics.get(name)
            && !cached.is_suspect
            && cached.fetched.elapsed() < MAX_AGE
        {
            return Ok(cached.view.clone());
        }
        self.refresh(name).await
    }

    /// A topic's leaders, from a broker.
    pub(crate) async fn refresh(&self, name: &str) -> Result<Arc<TopicView>> {
        self.look_up(name, false).await
    }

    pub(crate) async fn look_up(&self, name: &str, may_create: bool) -> Result<Arc<TopicView>> {
        if name.is_empty() || name.len() > MAX_NAME_BYTES {
            let message = format!("a topic's name has 1 to {MAX_NAME_BYTES} characters");
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        let topic = MetadataRequestTopic { name: Some(name.to_owned()), ..Default::default() };
        let request = MetadataRequest {
            topics: Some(vec![topic]),
            allow_auto_topic_creation: may_create,
            ..Default::default()
        };
        let response = self.metadata(&request).await?;
        let row = response.topics.first().ok_or_else(|| {
            Error::new(ErrorKind::Protocol, format!("the broker said nothing of topic {name}"))
        })?;

        let known = &mut self.0.known.lock().topics;
        let before = known.remove(name);
        let view = Arc::new(TopicView::new(name, row)?);
        if before.is_some_and(|before| before.is_suspect && before.view == view) {
            self.doubt();
        }
        let is_suspect = view.partitions.iter().any(|partition| partition.leader.is_none());
        let cached = Cached { view: view.clone(), fetched: Instant::now(), is_suspect };
        known.insert(view.name.clone(), cached);
        Ok(view)
    }

    /// Makes the next [`Self::topic`] ask a broker.
    pub(crate) fn invalidate(&self, name: &str) {
        if let Some(cached) = self.0.known.lock().topics.get_mut(name) {
            cached.is_suspect = true;
        }
    }

    pub(super) fn invalidate_led_by(&self, broker: i32) {
        for cached in self.0.known.lock().topics.values_mut() {
            cached.is_suspect |= cached.view.partitions.iter().any(|it| it.leader == Some(broker));
        }
    }
}
