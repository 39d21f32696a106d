//! What a transactional producer asks of coordinators, under either protocol.
//!
//! Under the first, the client adds each partition to the transaction before it writes there.
//! Under the second (KIP-890) brokers do that, and every transaction has an epoch of its own.
//! Brokers tell the two apart by the versions of the requests.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use millrace_protocol::messages::add_partitions_to_txn::AddPartitionsToTxnTopic;
use millrace_protocol::messages::txn_offset_commit::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use millrace_protocol::messages::{
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, ApiVersionsRequest, EndTxnRequest,
    InitProducerIdRequest, TxnOffsetCommitRequest,
};
use millrace_protocol::{ErrorCode, Request};

use super::link::{Link, is_busy};
use crate::client::Coordinated;
use crate::connection::Call;
use crate::consumer::GroupOffsets;
use crate::error::check;
use crate::lock::Lock;
use crate::partition::by_topic;
use crate::producer::parcel::Numbering;
use crate::{Client, Error, ErrorKind, Result, TopicPartition};

const FEATURE: &str = "transaction.version";
/// The last of EndTxn and of TxnOffsetCommit under the first protocol.
const FIRST_PROTOCOL_VERSION: i16 = 4;
/// From which InitProducerId can raise a producer's own epoch, and TxnOffsetCommit names a member.
const OLDEST_VERSION: i16 = 3;

#[derive(Debug)]
pub(in crate::producer) struct Session {
    client: Client,
    timeout: Duration,
    pub is_second_protocol: bool,
    coordinator: Link,
    /// To the coordinator of the last group that had offsets sent.
    group: Lock<Option<Arc<Link>>>,
    /// A request has failed in a way that leaves open whether it took effect, or still will.
    is_in_doubt: AtomicBool,
}

impl Session {
    /// Learns which protocol the cluster has.
    pub(super) async fn open(client: &Client, id: String, timeout: Duration) -> Result<Self> {
        Coordinated::Transaction.check(&id)?;
        if timeout < Duration::from_millis(1) {
            let message = "the transaction timeout must be at least 1 ms";
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        Ok(Self {
            is_second_protocol: client.retrying(|| has_second_protocol(client)).await?,
            client: client.clone(),
            timeout,
            coordinator: Link::new(Coordinated::Transaction, id),
            group: Lock::default(),
            is_in_doubt: AtomicBool::new(false),
        })
    }

    pub(in crate::producer) fn id(&self) -> &str {
        &self.coordinator.key
    }

    /// Whether a request has been left in doubt since this was last asked.
    pub(super) fn take_doubt(&self) -> bool {
        self.is_in_doubt.swap(false, Ordering::Relaxed)
    }

    /// Raises the id's epoch. With `own`, that happens only if nobody else has raised it.
    pub(super) async fn init(&self, own: Option<Numbering>) -> Result<Numbering> {
        let Numbering { producer_id, epoch, .. } = own.unwrap_or(Numbering::NONE);
        let request = InitProducerIdRequest {
            transactional_id: Some(self.id().to_owned()),
            transaction_timeout_ms: self.timeout.as_millis() as i32,
            producer_id,
            producer_epoch: epoch,
        };
        let attempt = || {
            self.call(&self.coordinator, &request, i16::MAX, |given| {
                let is_too_long = given.error_code == ErrorCode::INVALID_TRANSACTION_TIMEOUT;
                let detail = is_too_long.then_some("the broker allows no timeout that long");
                let what = format_args!("cannot take transactional id {}", self.id());
                check(given.error_code, what, detail)?;
                identity(given.producer_id, given.producer_epoch)
            })
        };
        self.client.retrying(attempt).await
    }

    /// One attempt. The sender repeats it for as long as records wait.
    pub(in crate::producer) async fn add_partitions(
        &self,
        own: Numbering,
        partitions: &[TopicPartition],
    ) -> Result<()> {
        let topics = by_topic(partitions.iter().map(|name| (name, name.partition)));
        let request = AddPartitionsToTxnRequest {
            v3_and_below_transactional_id: self.id().to_owned(),
            v3_and_below_producer_id: own.producer_id,
            v3_and_below_producer_epoch: own.epoch,
            v3_and_below_topics: topics
                .map(|(name, partitions)| AddPartitionsToTxnTopic { name, partitions })
                .collect(),
        };
        self.call(&self.coordinator, &request, i16::MAX, |response| {
            let rows = response.results_by_topic_v3_and_below.iter().flat_map(|topic| {
                let rows = topic.results_by_partition.iter();
                rows.map(|row| (&*topic.name, row.partition_index, row.partition_error_code))
            });
            check_rows(rows.collect(), partitions.len(), "the transaction cannot take")
        })
        .await
    }

    pub(super) async fn send_offsets(&self, own: Numbering, sent: &GroupOffsets) -> Result<()> {
        let GroupOffsets { group, generation, member, offsets } = sent;
        if offsets.is_empty() {
            return Ok(());
        }
        if !self.is_second_protocol {
            self.add_group(own, group).await?;
        }
        let rows = offsets.iter().map(|(name, offset)| {
            let row = TxnOffsetCommitRequestPartition {
                partition_index: name.partition,
                committed_offset: *offset,
                committed_metadata: Some(String::new()),
                ..Default::default()
            };
            (name, row)
        });
        let request = TxnOffsetCommitRequest {
            transactional_id: self.id().to_owned(),
            group_id: group.clone(),
            producer_id: own.producer_id,
            producer_epoch: own.epoch,
            generation_id: *generation,
            member_id: member.clone(),
            group_instance_id: None,
            topics: by_topic(rows)
                .map(|(name, partitions)| TxnOffsetCommitRequestTopic { name, partitions })
                .collect(),
        };
        let (link, what) =
            (self.link_to(group), format!("cannot send group {group} its offset of"));
        let attempt = || async {
            let answer = self.call(&link, &request, self.version(), |response| {
                let rows = response.topics.iter().flat_map(|topic| {
                    let rows = topic.partitions.iter();
                    rows.map(|row| (&*topic.name, row.partition_index, row.error_code))
                });
                check_rows(rows.collect(), offsets.len(), &what)
            });
            match answer.await {
                Err(error) if error.kind() == ErrorKind::TopicNotFound => {
                    self.check_existence(&request.topics).await?;
                    Err(error.reworded(ErrorKind::Unavailable, &error))
                }
                result => result,
            }
        };
        self.client.retrying(attempt).await
    }

    /// Commits or aborts, and gives what the next transaction is to use.
    pub(super) async fn end(&self, own: Numbering, commits: bool) -> Result<Numbering> {
        let request = EndTxnRequest {
            transactional_id: self.id().to_owned(),
            producer_id: own.producer_id,
            producer_epoch: own.epoch,
            committed: commits,
        };
        let verb = if commits { "commit" } else { "abort" };
        let attempt = || {
            self.call(&self.coordinator, &request, self.version(), |ended| {
                let what = format_args!("cannot {verb} the transaction of {}", self.id());
                check(ended.error_code, what, None)?;
                match self.is_second_protocol {
                    true => identity(ended.producer_id, ended.producer_epoch),
                    false => Ok(own),
                }
            })
        };
        self.client.retrying(attempt).await
    }

    async fn add_group(&self, own: Numbering, group: &str) -> Result<()> {
        let request = AddOffsetsToTxnRequest {
            transactional_id: self.id().to_owned(),
            producer_id: own.producer_id,
            producer_epoch: own.epoch,
            group_id: group.to_owned(),
        };
        let attempt = || {
            self.call(&self.coordinator, &request, i16::MAX, |added| {
                let what = format_args!("cannot add group {group} to the transaction");
                check(added.error_code, what, None)
            })
        };
        self.client.retrying(attempt).await
    }

    /// Says which topic or partition is missing, unless the coordinator only lags.
    async fn check_existence(&self, topics: &[TxnOffsetCommitRequestTopic]) -> Result<()> {
        for topic in topics {
            let view = self.client.refresh(&topic.name).await?;
            for row in &topic.partitions {
                view.partition(row.partition_index)?;
            }
        }
        Ok(())
    }

    fn version(&self) -> i16 {
        FIRST_PROTOCOL_VERSION + i16::from(self.is_second_protocol)
    }

    fn link_to(&self, group: &str) -> Arc<Link> {
        let mut last = self.group.lock();
        last.take_if(|link| link.key != group);
        last.get_or_insert_with(|| Link::new(Coordinated::Group, group.to_owned()).into()).clone()
    }

    async fn call<R: Request + Sync, T>(
        &self,
        link: &Link,
        request: &R,
        max_version: i16,
        read: impl FnOnce(R::Response) -> Result<T>,
    ) -> Result<T> {
        let connection = link.connection(&self.client).await?;
        let response = connection.send_with(request, Call { max_version, ..Call::default() }).await;
        response.and_then(read).inspect_err(|error| {
            link.note(error);
            if leaves_doubt(error) {
                self.is_in_doubt.store(true, Ordering::Relaxed);
            }
        })
    }
}

/// A coordinator that is deposed after its append also says that it is none.
pub(super) fn leaves_doubt(error: &Error) -> bool {
    match error.kafka_code().map(ErrorCode) {
        None | Some(ErrorCode::UNKNOWN_SERVER_ERROR) => true,
        Some(_) => error.is_retriable() && !is_busy(error),
    }
}

async fn has_second_protocol(client: &Client) -> Result<bool> {
    let connection = client.any_connection().await?;
    if !connection.serves::<InitProducerIdRequest>(OLDEST_VERSION)
        || !connection.serves::<TxnOffsetCommitRequest>(OLDEST_VERSION)
    {
        let message = format!("{} lacks the transactions of Kafka 2.5", connection.address());
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    // A connection begins with a version of this request that has no features.
    let request = ApiVersionsRequest {
        client_software_name: env!("CARGO_PKG_NAME").to_owned(),
        client_software_version: env!("CARGO_PKG_VERSION").to_owned(),
    };
    let served = connection.send(&request).await?;
    check(served.error_code, "cannot learn the cluster's features", None)?;
    Ok(served.finalized_features.iter().any(|it| it.name == FEATURE && it.max_version_level >= 2))
}

fn identity(producer_id: i64, epoch: i16) -> Result<Numbering> {
    if producer_id < 0 || epoch < 0 {
        return Err(Error::new(ErrorKind::Protocol, "the coordinator gave no producer id"));
    }
    Ok(Numbering { producer_id, epoch, sequence: 0 })
}

/// Fails with the row that is at fault, and not with one that was only passed over because of it.
fn check_rows(mut rows: Vec<(&str, i32, ErrorCode)>, asked: usize, what: &str) -> Result<()> {
    rows.sort_by_key(|&(.., code)| code == ErrorCode::OPERATION_NOT_ATTEMPTED);
    for &(topic, partition, code) in &rows {
        check(code, format_args!("{what} {topic}-{partition}"), None)?;
    }
    if rows.len() < asked {
        return Err(Error::new(ErrorKind::Protocol, "the coordinator left out a partition"));
    }
    Ok(())
}
