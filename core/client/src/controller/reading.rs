//! Reading a cluster's records, and following its assignment topic.

use std::time::{Duration, Instant};

use super::ControllerConfig;
use super::ledger::{Entry, Ledger};
use super::records::Body;
use super::topics::only_partition;
use crate::{
    Client, Consumer, ConsumerConfig, Error, ErrorKind, Message, OffsetReset, Result,
    TopicPartition,
};

/// After these, warnings grow rarer, since a wrong topic may hold millions of records.
const ALL_WARNINGS: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Channel {
    Commands,
    Assignments,
    Control,
}

#[derive(Debug)]
pub(super) struct Decoder {
    cluster: String,
    skipped: u64,
}

impl Decoder {
    pub(super) fn new(config: &ControllerConfig) -> Self {
        Self { cluster: config.cluster.clone(), skipped: 0 }
    }

    /// `None` for another cluster's record, and with a warning for one that makes no sense here.
    pub(super) fn decode(&mut self, channel: Channel, message: &Message) -> Option<Body> {
        let value = message.value().map_or(&[][..], |value| value);
        let problem = match Body::decode(&self.cluster, value) {
            Ok(None) => return None,
            Ok(Some(body)) if channel_of(&body) == channel => return Some(body),
            Ok(Some(_)) => "it belongs on another topic".into(),
            Err(problem) => problem,
        };
        self.skipped += 1;
        if self.skipped <= ALL_WARNINGS || self.skipped.is_power_of_two() {
            // The parser quotes the record.
            let problem: String = problem.chars().take(200).flat_map(char::escape_debug).collect();
            let (topic, offset, count) = (message.topic(), message.offset(), self.skipped);
            tracing::warn!("Skipped record {offset} of {topic} ({count} so far): {problem}");
        }
        None
    }
}

fn channel_of(body: &Body) -> Channel {
    match body {
        Body::Start { .. } | Body::Stop { .. } => Channel::Commands,
        Body::Claim | Body::Assignment(_) => Channel::Assignments,
        Body::Heartbeat(_) | Body::Leave { .. } => Channel::Control,
    }
}

/// A consumer of a topic's only partition, outside any group.
pub(super) async fn follow(client: &Client, topic: &str) -> Result<Consumer> {
    let config = ConsumerConfig::new().offset_reset(OffsetReset::Earliest);
    let mut consumer = Consumer::new(client, config)?;
    consumer.assign([only_partition(topic)]).await?;
    Ok(consumer)
}

#[derive(Debug)]
pub(super) struct LedgerReader {
    pub(super) ledger: Ledger,
    consumer: Consumer,
    partition: TopicPartition,
    decoder: Decoder,
    patience: Duration,
}

impl LedgerReader {
    pub(super) async fn new(client: &Client, config: &ControllerConfig) -> Result<Self> {
        Ok(Self {
            ledger: Ledger::default(),
            consumer: follow(client, &config.assignment_topic).await?,
            partition: only_partition(&config.assignment_topic),
            decoder: Decoder::new(config),
            patience: client.config().retry_timeout,
        })
    }

    /// Reads at least to the end that the topic has now.
    pub(super) async fn refresh(&mut self) -> Result<()> {
        self.learn_end().await?;
        let mut progressed = Instant::now();
        while !self.ledger.is_caught_up() {
            let before = self.ledger.position();
            self.read(Duration::from_millis(250)).await?;
            if self.ledger.needs_end() {
                self.learn_end().await?;
            }
            if self.ledger.position() > before {
                progressed = Instant::now();
            } else if progressed.elapsed() > self.patience {
                let message = format!("reading {} makes no progress", self.partition.topic);
                return Err(Error::new(ErrorKind::TimedOut, message));
            }
        }
        Ok(())
    }

    /// Takes the records that arrive within `timeout`.
    pub(super) async fn read(&mut self, timeout: Duration) -> Result<()> {
        for message in self.consumer.poll(timeout).await? {
            let entry = self.entry(&message);
            self.ledger.handle_record(message.offset(), entry);
        }
        self.ledger.handle_position(self.consumer.position(&self.partition).await?);
        Ok(())
    }

    fn entry(&mut self, message: &Message) -> Option<Entry> {
        let key = String::from_utf8_lossy(message.key().map_or(&[][..], |key| key)).into_owned();
        if message.value().is_none() {
            return Some(Entry::Tombstone { key });
        }
        match self.decoder.decode(Channel::Assignments, message)? {
            Body::Assignment(snapshot) => Some(Entry::Assignment { key, snapshot }),
            Body::Claim => Some(Entry::Claim { key }),
            _ => None,
        }
    }

    async fn learn_end(&mut self) -> Result<()> {
        let ends = self.consumer.end_offsets(std::slice::from_ref(&self.partition)).await?;
        if ends[0] < self.ledger.position() {
            let message = format!(
                "topic {} has lost records, so its tokens fence nothing: restart every leader \
                 and worker",
                self.partition.topic
            );
            return Err(Error::new(ErrorKind::OffsetOutOfRange, message));
        }
        self.ledger.handle_end(ends[0]);
        Ok(())
    }
}
