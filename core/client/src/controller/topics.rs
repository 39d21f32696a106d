//! A cluster's three topics: creating them, checking them, and writing to them.

use std::time::Duration;

use super::ControllerConfig;
use super::config::invalid;
use super::records::Body;
use crate::{
    Admin, Client, ErrorKind, NewTopic, Producer, ProducerConfig, Record, Result, TopicPartition,
};

type Settings = &'static [(&'static str, &'static str)];

/// Commands wait here for a leader, for as long as the broker's default retention allows.
const COMMANDS: Settings = &[("cleanup.policy", "delete")];
/// Short segments, since the active one is never compacted and every new reader reads it all.
const ASSIGNMENTS: Settings = &[
    ("cleanup.policy", "compact"),
    ("segment.ms", "600000"),
    ("segment.bytes", "8388608"),
    ("max.message.bytes", "4194304"),
];
/// A heartbeat matters for one lease.
const CONTROL: Settings =
    &[("cleanup.policy", "delete"), ("retention.ms", "3600000"), ("segment.ms", "600000")];

pub(super) fn only_partition(topic: &str) -> TopicPartition {
    TopicPartition::new(topic, 0)
}

/// Connects, and creates the topics that are missing.
pub(super) async fn open(config: &ControllerConfig) -> Result<Client> {
    let client = Client::connect(config.connection.clone()).await?;
    prepare(&client, config).await?;
    Ok(client)
}

pub(super) async fn prepare(client: &Client, config: &ControllerConfig) -> Result<()> {
    prepare_one(client, &config.command_topic, COMMANDS).await?;
    prepare_one(client, &config.assignment_topic, ASSIGNMENTS).await?;
    prepare_one(client, &config.control_topic, CONTROL).await
}

async fn prepare_one(client: &Client, name: &str, settings: Settings) -> Result<()> {
    let admin = Admin::new(client);
    // Asking first needs no right to create topics that exist.
    match check_partitions(client, name).await {
        Err(error) if error.kind() == ErrorKind::TopicNotFound => {}
        checked => return checked.and(check_policy(&admin, name, settings).await),
    }
    let topic = NewTopic::new(name).partitions(1);
    match admin.create_topic(settings.iter().fold(topic, |t, (k, v)| t.setting(*k, *v))).await {
        Err(error) if error.kind() != ErrorKind::TopicExists => return Err(error),
        _ => {}
    }
    // Another process may have been first, and a broker may be yet to hear of it.
    let deadline = tokio::time::Instant::now() + client.config().retry_timeout;
    loop {
        match check_partitions(client, name).await {
            Err(error)
                if error.kind() == ErrorKind::TopicNotFound
                    && tokio::time::Instant::now() < deadline => {}
            checked => return checked,
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// One partition is what makes one leader, and one order of records.
pub(super) async fn check_partitions(client: &Client, name: &str) -> Result<()> {
    match client.retrying(|| client.refresh(name)).await?.partitions.len() {
        1 => Ok(()),
        count => Err(invalid(format!(
            "topic {name} has {count} partitions, and a cluster of tasks needs exactly 1: \
             name another topic"
        ))),
    }
}

/// Retention would take the only assignment, and compaction a heartbeat that is yet to be read.
async fn check_policy(admin: &Admin, name: &str, wanted: Settings) -> Result<()> {
    let (key, wanted) = wanted[0];
    let settings = match admin.topic_settings(name).await {
        Err(error) if error.kind() == ErrorKind::NotAuthorized => return Ok(()),
        settings => settings?,
    };
    match settings.iter().find(|setting| setting.name == key).and_then(|s| s.value.as_deref()) {
        Some(policy) if policy != wanted => Err(invalid(format!(
            "topic {name} has {key}={policy}, and a cluster of tasks needs {key}={wanted}: \
             alter it, or name another topic"
        ))),
        _ => Ok(()),
    }
}

/// Writes a cluster's records to one topic.
#[derive(Clone, Debug)]
pub(super) struct Writer {
    producer: Producer,
    topic: String,
    pub(super) cluster: String,
}

impl Writer {
    pub(super) fn new(client: &Client, config: &ControllerConfig, topic: &str) -> Result<Self> {
        let settings = ProducerConfig::new()
            .linger(Duration::ZERO)
            .delivery_timeout(client.config().retry_timeout)
            .create_topics(false);
        let producer = Producer::new(client, settings)?;
        Ok(Self { producer, topic: topic.into(), cluster: config.cluster.clone() })
    }

    /// Returns the record's offset.
    pub(super) async fn write(&self, key: String, body: &Body) -> Result<i64> {
        let record = Record::new(self.topic.as_str(), body.encode(&self.cluster));
        Ok(self.producer.send(record.key(key).partition(0)).await?.offset())
    }

    pub(super) async fn remove(&self, keys: Vec<String>) -> Result<()> {
        let tombstone = |key| Record::tombstone(self.topic.as_str(), key).partition(0);
        let tombstones: Vec<_> = keys.into_iter().map(tombstone).collect();
        self.producer.send_batch(tombstones).await.into_iter().try_for_each(|sent| sent.map(drop))
    }
}
