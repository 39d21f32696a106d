//! A topic behind a relay, with producers for it and a check of what they have committed.

use std::fmt::Debug;
use std::ops::Range;
use std::time::Duration;

use millrace_client::{
    Client, ClientConfig, ConsumerConfig, Error, ErrorKind, Isolation, ProducerConfig, Remedy,
    Transaction, TransactionalProducer,
};

use super::relay::Relay;
use crate::library::consumer::topic::{Topic, number};
use crate::library::{Server, block_on};

const PARTITIONS: i32 = 3;
/// A position can move with no message, which does not end a poll.
pub(super) const GLANCE: Duration = Duration::from_millis(10);

pub(super) struct Scene {
    /// Its client goes past the relay, and its name is also the transactional id.
    pub topic: Topic,
    pub relay: Relay,
    pub is_first_protocol: bool,
}

/// Runs a test under each protocol.
pub(super) fn under_both(test: impl AsyncFn(&Scene)) {
    let server = Server::start();
    for is_first_protocol in [false, true] {
        block_on(async { test(&Scene::new(&server, is_first_protocol).await).await });
    }
}

impl Scene {
    pub(super) async fn new(server: &Server, is_first_protocol: bool) -> Self {
        println!("under the {} protocol", if is_first_protocol { "first" } else { "second" });
        let topic = Topic::create(&server.client().await, PARTITIONS).await;
        let relay = Relay::start(server.address(), is_first_protocol).await;
        Self { topic, relay, is_first_protocol }
    }

    pub(super) async fn producer(&self) -> TransactionalProducer {
        self.producer_with(ProducerConfig::new()).await
    }

    pub(super) async fn producer_with(&self, config: ProducerConfig) -> TransactionalProducer {
        let client = Client::connect(&*self.relay.address).await.unwrap();
        TransactionalProducer::init(&client, &self.topic.name, config).await.unwrap()
    }

    /// One that soon gives up on its coordinator, though not on a record.
    pub(super) async fn hasty_producer(&self) -> TransactionalProducer {
        let hasty =
            ClientConfig::new(&self.relay.address).retry_timeout(Duration::from_millis(300));
        let client = Client::connect(hasty).await.unwrap();
        let config = ProducerConfig::new().delivery_timeout(Duration::from_secs(60));
        loop {
            match TransactionalProducer::init(&client, &self.topic.name, config.clone()).await {
                Err(error) if error.is_retriable() => {}
                producer => return producer.unwrap(),
            }
        }
    }
}

pub(super) fn committed() -> ConsumerConfig {
    ConsumerConfig::new().isolation(Isolation::Committed).auto_commit(None)
}

/// Gives every partition the numbers, and waits for none of them.
pub(super) async fn enqueue(transaction: &Transaction<'_>, topic: &Topic, numbers: Range<i64>) {
    for number in numbers {
        for partition in 0..topic.partitions {
            transaction.enqueue(topic.record(partition, number.to_string())).await.unwrap();
        }
    }
}

pub(super) async fn send(transaction: &Transaction<'_>, topic: &Topic, number: i64) {
    for partition in 0..topic.partitions {
        transaction.send(topic.record(partition, number.to_string())).await.unwrap();
    }
}

/// An open transaction, in which every partition has acknowledged the number.
pub(super) async fn written<'a>(
    producer: &'a mut TransactionalProducer,
    topic: &Topic,
    number: i64,
) -> Transaction<'a> {
    let transaction = producer.begin().await.unwrap();
    send(&transaction, topic, number).await;
    transaction
}

/// What each partition shows a reader of committed records, once no transaction is open.
pub(super) async fn contents(topic: &Topic) -> Vec<Vec<i64>> {
    let mut consumer = topic.consumer(committed()).await;
    let everything = consumer.assignment();
    let ends = topic.consumer(ConsumerConfig::new()).await.end_offsets(&everything).await.unwrap();
    let (mut messages, mut found) = (Vec::new(), vec![Vec::new(); everything.len()]);
    for (partition, end) in everything.iter().zip(ends) {
        while consumer.position(partition).await.unwrap() < end {
            messages.extend(consumer.poll(GLANCE).await.unwrap());
        }
    }
    for message in &messages {
        found[message.partition() as usize].push(number(message));
    }
    found
}

pub(super) async fn check_committed(topic: &Topic, expected: impl IntoIterator<Item = i64>) {
    assert_eq!(contents(topic).await, vec![Vec::from_iter(expected); topic.partitions as usize]);
}

#[track_caller]
pub(super) fn check_failure<T: Debug>(result: Result<T, Error>, kind: ErrorKind, remedy: Remedy) {
    let error = result.unwrap_err();
    assert_eq!((error.kind(), error.remedy()), (kind, Some(remedy)), "{error}");
}
