//! `Admin`, and what the tests of the commands built on it share.

mod cluster;
mod groups;
mod lost;
mod topics;
mod transactions;
mod writer;

use std::fmt::Debug;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use millrace_client::{
    Admin, Client, ErrorKind, NewTopic, Producer, ProducerConfig, Record, Result, TopicPartition,
};
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::{ConsumerGroupHeartbeatRequest, FindCoordinatorRequest};

pub(crate) use self::writer::Writer;
use super::unique;
use crate::process::until;

/// A topic whose record at offset `n` was written `n` seconds after `first_ms`.
pub(crate) struct Filled {
    pub name: String,
    pub first_ms: i64,
}

impl Filled {
    /// With a partition of each of these lengths.
    pub(crate) async fn create(client: &Client, lengths: &[i64]) -> Self {
        let name = unique("filled");
        let topic = NewTopic::new(&name).partitions(lengths.len() as i32).replicas(1);
        Admin::new(client).create_topic(topic).await.unwrap();
        let first_ms = UNIX_EPOCH.elapsed().unwrap().as_millis() as i64 - 3_600_000;
        let record = |partition, offset: i64| {
            Record::new(&*name, "x").partition(partition).timestamp_ms(first_ms + 1000 * offset)
        };
        let partitions = (0..).zip(lengths);
        let records = partitions.flat_map(|(id, length)| (0..*length).map(move |n| record(id, n)));
        let producer = Producer::new(client, ProducerConfig::new()).unwrap();
        for receipt in producer.send_batch(records).await {
            receipt.unwrap();
        }
        Self { name, first_ms }
    }

    pub(crate) fn at(&self, partition: i32) -> TopicPartition {
        TopicPartition::new(&*self.name, partition)
    }

    fn time(&self, after_first_ms: i64) -> SystemTime {
        UNIX_EPOCH + Duration::from_millis((self.first_ms + after_first_ms) as u64)
    }
}

/// Gives a group on a lone broker a static KIP-848 member, which has every partition of `topic`
/// until its session ends.
pub(crate) fn join(address: &str, group: &str, instance: &str, topic: &str) {
    let mut client = crate::client::Client::connect(address);
    let find =
        FindCoordinatorRequest { coordinator_keys: vec![group.into()], ..Default::default() };
    let mut heartbeat = ConsumerGroupHeartbeatRequest {
        group_id: group.into(),
        member_id: "first".into(),
        instance_id: Some(instance.into()),
        rebalance_timeout_ms: 60_000,
        subscribed_topic_names: Some(vec![topic.into()]),
        topic_partitions: Some(Vec::new()),
        ..Default::default()
    };
    until("the member has its partitions", || {
        client.call(&find);
        let answer = client.call(&heartbeat);
        if answer.error_code == ErrorCode::NONE {
            heartbeat.member_epoch = answer.member_epoch;
        }
        answer.assignment.filter(|it| !it.topic_partitions.is_empty())
    });
}

#[track_caller]
fn refused<T: Debug>(result: Result<T>, kind: ErrorKind, words: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(words), "{words:?} is not in: {error}");
}

async fn ranges(admin: &Admin, topic: &str) -> Vec<Option<(i64, i64)>> {
    let partitions = admin.describe_topic(topic).await.unwrap().partitions;
    partitions.iter().map(|it| it.start_offset.zip(it.end_offset)).collect()
}
