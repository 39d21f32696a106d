//! A topic of numbered records, and reading it.

use std::ops::Range;
use std::time::Duration;

use millrace_client::{
    Admin, Client, Consumer, ConsumerConfig, Error, Message, NewTopic, Producer, ProducerConfig,
    Record, TopicPartition,
};

use crate::library::unique;
use crate::process::PATIENCE;

pub(in crate::library) struct Topic {
    pub client: Client,
    pub name: String,
    pub partitions: i32,
}

impl Topic {
    pub(in crate::library) async fn create(client: &Client, partitions: i32) -> Self {
        Self::create_with(client, partitions, |topic| topic).await
    }

    pub(in crate::library) async fn create_with(
        client: &Client,
        partitions: i32,
        adjust: impl FnOnce(NewTopic) -> NewTopic,
    ) -> Self {
        let topic = Self { client: client.clone(), name: unique("consumed"), partitions };
        let new = NewTopic::new(&topic.name).partitions(partitions);
        topic.admin().create_topic(adjust(new)).await.unwrap();
        topic
    }

    /// Creates it under its name, after it was deleted.
    pub(in crate::library) async fn recreate(&self) {
        let new = NewTopic::new(&self.name).partitions(self.partitions);
        self.admin().create_topic(new).await.unwrap();
    }

    pub(in crate::library) async fn delete(&self) {
        self.admin().delete_topic(&self.name).await.unwrap();
    }

    pub(in crate::library) fn admin(&self) -> Admin {
        Admin::new(&self.client)
    }

    pub(in crate::library) fn at(&self, partition: i32) -> TopicPartition {
        TopicPartition::new(&*self.name, partition)
    }

    pub(in crate::library) fn record(&self, partition: i32, value: impl Into<Vec<u8>>) -> Record {
        Record::new(&*self.name, value.into()).partition(partition)
    }

    pub(in crate::library) async fn send(&self, config: ProducerConfig, records: Vec<Record>) {
        let producer = Producer::new(&self.client, config).unwrap();
        for result in producer.send_batch(records).await {
            result.unwrap();
        }
    }

    /// Writes the numbers to every partition.
    pub(in crate::library) async fn write(&self, numbers: Range<i64>) {
        let records = (0..self.partitions).flat_map(|partition| {
            numbers.clone().map(move |number| self.record(partition, number.to_string()))
        });
        self.send(ProducerConfig::new(), records.collect()).await;
    }

    /// A consumer that is assigned every partition.
    pub(in crate::library) async fn consumer(&self, config: ConsumerConfig) -> Consumer {
        let mut consumer = Consumer::new(&self.client, config).unwrap();
        consumer.assign((0..self.partitions).map(|partition| self.at(partition))).await.unwrap();
        consumer
    }

    /// The committed offsets of a group that has the topic's name.
    pub(in crate::library) async fn committed(&self) -> Vec<i64> {
        self.admin().committed_offsets(&self.name).await.unwrap().into_values().collect()
    }

    pub(in crate::library) fn group(&self) -> ConsumerConfig {
        ConsumerConfig::new().group(&self.name)
    }
}

pub(in crate::library) fn number(message: &Message) -> i64 {
    str::from_utf8(message.value().unwrap()).unwrap().parse().unwrap()
}

pub(in crate::library) fn numbers<'a>(messages: impl IntoIterator<Item = &'a Message>) -> Vec<i64> {
    messages.into_iter().map(number).collect()
}

/// Polls until it has at least `count`.
pub(in crate::library) async fn read(consumer: &mut Consumer, count: usize) -> Vec<Message> {
    let mut messages = Vec::new();
    while messages.len() < count {
        let more = consumer.poll(PATIENCE).await.unwrap();
        assert!(!more.is_empty(), "only {} of {count} messages came", messages.len());
        messages.extend(more);
    }
    messages
}

/// The next messages of each of the topic's partitions are exactly these numbers.
pub(in crate::library) async fn check_next(
    consumer: &mut Consumer,
    topic: &Topic,
    expected: Range<i64>,
) {
    let messages = read(consumer, expected.clone().count() * topic.partitions as usize).await;
    for partition in 0..topic.partitions {
        let found = numbers(messages.iter().filter(|message| message.partition() == partition));
        assert_eq!(found, Vec::from_iter(expected.clone()), "in partition {partition}");
    }
}

pub(in crate::library) async fn failure(consumer: &mut Consumer) -> Error {
    consumer.poll(PATIENCE).await.unwrap_err()
}

/// A poll that must bring no message.
pub(in crate::library) async fn idle(consumer: &mut Consumer) {
    let messages = consumer.poll(Duration::from_millis(10)).await.unwrap();
    assert!(messages.is_empty(), "{messages:?}");
}
