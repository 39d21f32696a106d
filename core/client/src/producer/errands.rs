//! What the producer asks of brokers.

use std::sync::Arc;

use bytes::Bytes;
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::produce::{PartitionProduceData, TopicProduceData};
use millrace_protocol::messages::{InitProducerIdRequest, ProduceRequest, ProduceResponse};
use rustc_hash::FxHashMap;
use tokio::time::Instant;

use super::parcel::Numbering;
use super::{Acks, Shared};
use crate::backoff::Backoff;
use crate::client::TopicView;
use crate::connection::{Call, Connection};
use crate::error::check;
use crate::partition::by_topic;
use crate::{Error, ErrorKind, Result, TopicPartition};

/// The last version that names topics.
const PRODUCE_VERSION: i16 = 12;
/// The last version that leaves it to the client to add a partition to its transaction.
const FIRST_PROTOCOL_VERSION: i16 = 11;

impl Shared {
    /// Looks a topic up, and waits for one that is being created.
    pub(super) async fn find_topic(&self, name: &str) -> Result<Arc<TopicView>> {
        let (start, mut backoff) = (Instant::now(), Backoff::new());
        loop {
            let error = match self.client.look_up(name, self.config.create_topics).await {
                Ok(view) => return Ok(view),
                Err(error) => error,
            };
            // Kafka says that a topic is unknown while it creates it.
            let patience = match error.kind() {
                ErrorKind::TopicNotFound if self.config.create_topics => {
                    self.client.config().request_timeout.min(self.delivery_timeout)
                }
                _ if error.is_retriable() => self.delivery_timeout,
                _ => return Err(error),
            };
            if start.elapsed() >= patience {
                return Err(error);
            }
            tokio::time::sleep(backoff.next()).await;
        }
    }

    /// The numbering with which every partition begins.
    pub(super) async fn identify(&self) -> Result<Numbering> {
        let request =
            InitProducerIdRequest { transaction_timeout_ms: i32::MAX, ..Default::default() };
        let given = self.client.any_connection().await?.send(&request).await?;
        let is_denied = given.error_code == ErrorCode::CLUSTER_AUTHORIZATION_FAILED;
        let detail = is_denied.then_some("the ACLs do not allow writing to any topic");
        check(given.error_code, "cannot get a producer id", detail)?;
        Ok(Numbering { producer_id: given.producer_id, epoch: given.producer_epoch, sequence: 0 })
    }

    /// Sends a batch to each of some partitions, and gives their results in the same order.
    pub(super) fn produce(
        &self,
        connection: &Connection,
        batches: Vec<(TopicPartition, Bytes)>,
    ) -> impl Future<Output = Vec<Result<i64>>> + use<> {
        let rows = batches.iter().map(|(name, bytes)| {
            (name, PartitionProduceData { index: name.partition, records: Some(bytes.clone()) })
        });
        let topics = by_topic(rows).map(|(name, partition_data)| TopicProduceData {
            name,
            partition_data,
            ..Default::default()
        });
        let request = ProduceRequest {
            transactional_id: self.session.as_ref().map(|session| session.id().to_owned()),
            acks: match self.config.acks {
                Acks::All => -1,
                Acks::Leader => 1,
            },
            // The broker should give up first, or one slow partition would cost the connection.
            timeout_ms: (self.client.config().request_timeout * 4 / 5).as_millis() as i32,
            topic_data: topics.collect(),
        };
        let max_version = match &self.session {
            Some(session) if !session.is_second_protocol => FIRST_PROTOCOL_VERSION,
            _ => PRODUCE_VERSION,
        };
        let call = Call { max_version, ..Call::default() };
        let response = connection.send_with(&request, call);
        let names: Vec<_> = batches.into_iter().map(|(name, _)| name).collect();
        let connection = connection.clone();
        async move {
            match response.await {
                Ok(response) => {
                    connection.throttle(response.throttle_time_ms);
                    results(&names, &response)
                }
                Err(error) => vec![Err(error); names.len()],
            }
        }
    }
}

fn results(names: &[TopicPartition], response: &ProduceResponse) -> Vec<Result<i64>> {
    let rows = response.responses.iter().flat_map(|topic| {
        topic.partition_responses.iter().map(|row| ((topic.name.as_str(), row.index), row))
    });
    let rows: FxHashMap<_, _> = rows.collect();
    let result = |name: &TopicPartition| {
        let row = rows.get(&(&*name.topic, name.partition)).ok_or_else(|| {
            Error::new(ErrorKind::Protocol, format!("the broker's answer leaves out {name}"))
        })?;
        let reason =
            row.record_errors.first().and_then(|it| it.batch_index_error_message.as_deref());
        let detail = reason.or(row.error_message.as_deref());
        check(row.error_code, format_args!("cannot write to {name}"), detail)?;
        Ok(row.base_offset)
    };
    names.iter().map(result).collect()
}
