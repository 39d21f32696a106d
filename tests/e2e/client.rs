//! A blocking Kafka client that sends exactly what a test asks for.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;

use bytes::{Buf, Bytes};
use millrace_protocol::batch::{self, BatchBuilder};
use millrace_protocol::messages::create_topics::{CreatableTopic, CreatableTopicConfig};
use millrace_protocol::messages::fetch::{FetchPartition, FetchTopic, PartitionData};
use millrace_protocol::messages::metadata::MetadataResponsePartition;
use millrace_protocol::messages::produce::{PartitionProduceData, TopicProduceData};
use millrace_protocol::messages::*;
use millrace_protocol::{ErrorCode, Output, Request, decode_response, encode_request};

use crate::process::{PATIENCE, until};

pub(crate) struct Client<S = TcpStream>(pub S);

/// The newest version that names topics.
fn version<R: Request>() -> i16 {
    (*R::VERSIONS.end()).min(12)
}

pub(crate) fn frame<R: Request>(request: &R) -> Bytes {
    let mut output = Output::new();
    encode_request(&mut output, version::<R>(), 0, Some("test"), request);
    output.copy_to_bytes(output.len())
}

pub(crate) fn batch_of(value: &[u8]) -> Bytes {
    let mut builder = BatchBuilder::new();
    builder.push(0, None, Some(value), &[]);
    builder.finish()
}

pub(crate) fn produce(topic: &str, index: i32, batch: Bytes) -> ProduceRequest {
    let partition_data = vec![PartitionProduceData { index, records: Some(batch) }];
    let topic_data =
        vec![TopicProduceData { name: topic.into(), partition_data, ..Default::default() }];
    ProduceRequest { acks: -1, timeout_ms: 60_000, topic_data, ..Default::default() }
}

pub(crate) fn fetch(
    topic: &str,
    partition: i32,
    fetch_offset: i64,
    max_wait_ms: i32,
) -> FetchRequest {
    let partition_max_bytes = 1 << 20;
    let partitions =
        vec![FetchPartition { partition, fetch_offset, partition_max_bytes, ..Default::default() }];
    let topics = vec![FetchTopic { topic: topic.into(), partitions, ..Default::default() }];
    FetchRequest { max_wait_ms, min_bytes: 1, topics, ..Default::default() }
}

pub(crate) fn outcome(mut response: ProduceResponse) -> (ErrorCode, i64) {
    let row = response.responses.remove(0).partition_responses.remove(0);
    (row.error_code, row.base_offset)
}

impl Client {
    pub(crate) fn connect(address: &str) -> Self {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_nodelay(true).unwrap();
        Self(stream)
    }
}

impl<S: Read + Write> Client<S> {
    pub(crate) fn send<R: Request>(&mut self, request: &R) {
        self.0.write_all(&frame(request)).and_then(|()| self.0.flush()).unwrap();
    }

    /// `None` if the broker has closed the connection.
    pub(crate) fn try_receive<R: Request>(&mut self) -> Option<R::Response> {
        let mut size = [0; 4];
        if let Err(error) = self.0.read_exact(&mut size) {
            assert!(
                matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset),
                "{error}"
            );
            return None;
        }
        let mut frame = vec![0; u32::from_be_bytes(size) as usize];
        self.0.read_exact(&mut frame).unwrap();
        Some(decode_response::<R>(frame.into(), version::<R>(), usize::MAX).unwrap().body)
    }

    pub(crate) fn is_closed(&mut self) -> bool {
        self.try_receive::<MetadataRequest>().is_none()
    }

    pub(crate) fn call<R: Request>(&mut self, request: &R) -> R::Response {
        self.send(request);
        self.try_receive::<R>().expect("the connection stays open")
    }

    pub(crate) fn metadata(&mut self) -> MetadataResponse {
        self.call(&MetadataRequest { topics: None, ..Default::default() })
    }

    /// Empty if this broker has not heard of the topic.
    pub(crate) fn partitions(&mut self, topic: &str) -> Vec<MetadataResponsePartition> {
        let found = self.metadata().topics.into_iter().find(|it| it.name.as_deref() == Some(topic));
        found.map_or(Vec::new(), |topic| topic.partitions)
    }

    /// Waits until this broker names a wanted leader for partition 0.
    #[track_caller]
    pub(crate) fn until_leader(&mut self, topic: &str, is_wanted: impl Fn(usize) -> bool) -> usize {
        until("a leader is named", || {
            let leader = self.partitions(topic).first()?.leader_id;
            usize::try_from(leader).ok().filter(|leader| is_wanted(*leader))
        })
    }

    /// Writes to partition 0, once this broker has learned that it leads it.
    #[track_caller]
    pub(crate) fn produce_as_leader(&mut self, topic: &str, value: &[u8]) -> (ErrorCode, i64) {
        until("the broker leads", || {
            (self.partitions(topic).first()?.leader_id == self.metadata().controller_id
                && self.fetch(topic, 0, 0).error_code == ErrorCode::NONE)
                .then_some(())
        });
        self.produce(topic, 0, value)
    }

    pub(crate) fn create(&mut self, name: &str, num_partitions: i32, settings: &[(&str, &str)]) {
        let setting = |(name, value): &(&str, &str)| CreatableTopicConfig {
            name: (*name).into(),
            value: Some((*value).into()),
        };
        let configs = settings.iter().map(setting).collect();
        let (name, replication_factor) = (name.into(), -1);
        let topic = CreatableTopic {
            name,
            num_partitions,
            replication_factor,
            configs,
            ..Default::default()
        };
        let response =
            self.call(&CreateTopicsRequest { topics: vec![topic], ..Default::default() });
        assert_eq!(
            response.topics[0].error_code,
            ErrorCode::NONE,
            "{:?}",
            response.topics[0].error_message
        );
    }

    pub(crate) fn delete(&mut self, name: &str) {
        let topic =
            delete_topics::DeleteTopicState { name: Some(name.into()), ..Default::default() };
        let response =
            self.call(&DeleteTopicsRequest { topics: vec![topic], ..Default::default() });
        assert_eq!(response.responses[0].error_code, ErrorCode::NONE);
    }

    pub(crate) fn produce(
        &mut self,
        topic: &str,
        partition: i32,
        value: &[u8],
    ) -> (ErrorCode, i64) {
        outcome(self.call(&produce(topic, partition, batch_of(value))))
    }

    pub(crate) fn fetch(&mut self, topic: &str, partition: i32, offset: i64) -> PartitionData {
        self.call(&fetch(topic, partition, offset, 0)).responses.remove(0).partitions.remove(0)
    }

    /// Every value in a partition.
    pub(crate) fn values(&mut self, topic: &str, partition: i32) -> Vec<Vec<u8>> {
        self.try_values(topic, partition).unwrap()
    }

    pub(crate) fn try_values(
        &mut self,
        topic: &str,
        partition: i32,
    ) -> Result<Vec<Vec<u8>>, ErrorCode> {
        let mut values = Vec::new();
        loop {
            let row = self.fetch(topic, partition, values.len() as i64);
            if row.error_code.is_error() {
                return Err(row.error_code);
            }
            for (_, bytes) in batch::split(&row.records.concat()) {
                batch::verify(bytes).unwrap();
                batch::visit(bytes, usize::MAX, |record| {
                    values.push(record.value.unwrap().to_vec())
                })
                .unwrap();
            }
            match row.high_watermark {
                // A new leader does not know the end yet.
                -1 if row.records.concat().is_empty() => {
                    return Err(ErrorCode::OFFSET_NOT_AVAILABLE);
                }
                end if end >= 0 && values.len() as i64 >= end => return Ok(values),
                _ => {}
            }
        }
    }
}
