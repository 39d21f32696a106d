//! Listing and describing transactional ids, and fencing their producers.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures_util::future::try_join_all;
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::{
    DescribeTransactionsRequest, InitProducerIdRequest, InitProducerIdResponse,
    ListTransactionsRequest, MetadataResponse,
};

use super::change::Recipient;
use super::layout::metadata_request;
use super::{Admin, check_length, only};
use crate::client::Coordinated;
use crate::error::check;
use crate::{Error, ErrorKind, Result, TopicPartition};

const TRANSACTIONS_TOPIC: &str = "__transaction_state";

/// Which transactional ids to list. The default lists all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct TransactionFilter {
    states: Vec<String>,
    longer_than: Option<Duration>,
}

impl TransactionFilter {
    /// Lists all.
    pub fn new() -> Self {
        Self::default()
    }

    /// Only those in this state, such as `Ongoing`, or in another that is given.
    pub fn state(mut self, state: impl Into<String>) -> Self {
        self.states.push(state.into());
        self
    }

    /// Only those whose transaction has been open for longer than this. It needs Kafka 3.8 or
    /// later.
    pub fn longer_than(mut self, time: Duration) -> Self {
        self.longer_than = Some(time);
        self
    }
}

/// A transactional id in a list of them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TransactionSummary {
    /// The transactional id.
    pub id: String,
    /// The broker's word for it, such as `Ongoing` or `CompleteCommit`.
    pub state: String,
    /// The number under which its producer writes.
    pub producer_id: i64,
    /// The broker that coordinates it.
    pub coordinator: i32,
}

/// A transactional id and its latest transaction.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TransactionDescription {
    /// The transactional id.
    pub id: String,
    /// The broker's word for it, such as `Ongoing` or `CompleteCommit`.
    pub state: String,
    /// The number under which its producer writes.
    pub producer_id: i64,
    /// A producer with a lower one is fenced.
    pub producer_epoch: i16,
    /// The broker that coordinates it.
    pub coordinator: i32,
    /// How long a transaction may stay open before the coordinator aborts it.
    pub timeout: Duration,
    /// When the transaction began, if it is open or being ended.
    pub started: Option<SystemTime>,
    /// In order. While it is being ended, only those that still lack their marker.
    pub partitions: Vec<TopicPartition>,
}

/// What the coordinators answered.
pub(super) struct Listing {
    pub rows: Vec<TransactionSummary>,
    /// False if the ACLs hide the transactions topic, so that a missing coordinator cannot be told.
    pub is_checked: bool,
}

/// One broker's part of a listing.
struct Share {
    listing: Listing,
    /// How many partitions it knows the transactions topic to have.
    width: usize,
    /// Those that it led under one epoch from before it answered until after.
    led: Vec<i32>,
}

fn is_in_progress(state: &str) -> bool {
    state == "Ongoing" || state.starts_with("Prepare")
}

fn topic_code(metadata: &MetadataResponse) -> Option<ErrorCode> {
    metadata.topics.first().map(|topic| topic.error_code)
}

impl Admin {
    /// The transactional ids of every broker that the ACLs let this client describe, in order.
    /// Rather than give a short list, it fails while some have no coordinator.
    pub async fn list_transactions(
        &self,
        filter: TransactionFilter,
    ) -> Result<Vec<TransactionSummary>> {
        filter.states.iter().try_for_each(|state| check_length("a state", state))?;
        let milliseconds = |time: Duration| time.as_millis().try_into().unwrap_or(i64::MAX);
        let request = ListTransactionsRequest {
            state_filters: filter.states,
            duration_filter: filter.longer_than.map_or(-1, milliseconds),
            ..Default::default()
        };
        let mut rows = self.client.retrying(|| self.ask_coordinators(&request)).await?.rows;
        // Brokers also count the time since a finished transaction began.
        rows.retain(|row| filter.longer_than.is_none() || is_in_progress(&row.state));
        Ok(rows)
    }

    /// If no producer has used the id, or it has expired, this fails with
    /// [`ErrorKind::TransactionNotFound`].
    pub async fn describe_transaction(&self, id: &str) -> Result<TransactionDescription> {
        Coordinated::Transaction.check(id)?;
        self.client.retrying(|| self.ask_coordinator(id)).await
    }

    /// Fences the producer that has this transactional id, and returns once its transaction has
    /// ended: aborted, unless its commit had begun. The producer is fenced even if it has nothing
    /// open. An id that does not exist is not created.
    pub async fn abort_transaction(&self, id: &str) -> Result<()> {
        let known = self.describe_transaction(id).await?;
        // The next producer sets its own. The old one may be above what the broker now allows.
        let timeout_ms = known.timeout.as_millis().try_into().unwrap_or(i32::MAX);
        let request = InitProducerIdRequest {
            transactional_id: Some(id.into()),
            transaction_timeout_ms: timeout_ms.min(self.broker_timeout_ms()).max(1),
            ..Default::default()
        };
        let read = |response: InitProducerIdResponse| {
            let code = response.error_code;
            let detail = (code == ErrorCode::CONCURRENT_TRANSACTIONS)
                .then_some("it is being ended, and some partition still lacks its marker");
            check(code, format_args!("cannot abort transaction {id}"), detail)
        };
        self.change(Recipient::TransactionCoordinator(id), &request, read, |_| false)
            .await
            .map(drop)
    }

    pub(super) async fn ask_coordinator(&self, id: &str) -> Result<TransactionDescription> {
        let missing = || {
            let message = format!("transactional id {id} does not exist");
            Error::new(ErrorKind::TransactionNotFound, message)
                .with_kafka_code(ErrorCode::TRANSACTIONAL_ID_NOT_FOUND)
        };
        // Looking for a coordinator would create the topic, which shuts earlier brokers out.
        let metadata = self.client.metadata(&metadata_request([TRANSACTIONS_TOPIC])).await?;
        if topic_code(&metadata) == Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) {
            return Err(missing());
        }
        let coordinator = self.client.find_coordinator(Coordinated::Transaction, id).await?;
        let request = DescribeTransactionsRequest { transactional_ids: vec![id.into()] };
        let response = self.client.connection(coordinator).await?.send(&request).await?;
        let row = only(response.transaction_states)?;
        if row.error_code == ErrorCode::TRANSACTIONAL_ID_NOT_FOUND {
            return Err(missing());
        }
        check(row.error_code, format_args!("cannot describe transaction {id}"), None)?;

        let mut partitions = Vec::from_iter(row.topics.iter().flat_map(|data| {
            data.partitions.iter().map(|index| TopicPartition::new(data.topic.as_str(), *index))
        }));
        partitions.sort();
        let started = (u64::try_from(row.transaction_start_time_ms).ok())
            .filter(|_| is_in_progress(&row.transaction_state))
            .and_then(|time| UNIX_EPOCH.checked_add(Duration::from_millis(time)));
        Ok(TransactionDescription {
            id: id.into(),
            state: row.transaction_state,
            producer_id: row.producer_id,
            producer_epoch: row.producer_epoch,
            coordinator,
            timeout: Duration::from_millis(row.transaction_timeout_ms.try_into().unwrap_or(0)),
            started,
            partitions,
        })
    }

    /// Fails, for a retry, unless every partition of the transactions topic was answered for.
    pub(super) async fn ask_coordinators(
        &self,
        request: &ListTransactionsRequest,
    ) -> Result<Listing> {
        let metadata = self.client.metadata(&metadata_request([])).await?;
        let nodes = Vec::from_iter(metadata.brokers.iter().map(|broker| broker.node_id));
        let shares =
            try_join_all(nodes.into_iter().map(|node| self.share_of(node, request))).await?;

        let width = shares.iter().map(|share| share.width).max().unwrap_or(0);
        let led = BTreeSet::from_iter(shares.iter().flat_map(|share| &share.led));
        if let Some(index) = (0..).take(width).find(|index| !led.contains(index)) {
            let detail = format!("partition {index} of {TRANSACTIONS_TOPIC} is offline");
            check(ErrorCode::COORDINATOR_NOT_AVAILABLE, "cannot list transactions", Some(&detail))?;
        }
        let is_checked = !shares.is_empty() && shares.iter().all(|it| it.listing.is_checked);
        // An id that moved meanwhile may be on two lists.
        let rows = shares.into_iter().flat_map(|share| share.listing.rows);
        let by_id = BTreeMap::from_iter(rows.map(|row| (row.id.clone(), row)));
        Ok(Listing { rows: by_id.into_values().collect(), is_checked })
    }

    async fn share_of(&self, node: i32, request: &ListTransactionsRequest) -> Result<Share> {
        let connection = self.client.connection(node).await?;
        // An older version would drop the filter without a word.
        if request.duration_filter >= 0 && !connection.serves::<ListTransactionsRequest>(1) {
            let message = format!("broker {node} cannot list transactions by their duration");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let layout = metadata_request([TRANSACTIONS_TOPIC]);
        let before = connection.send(&layout).await?;
        let response = connection.send(request).await?;
        let after = connection.send(&layout).await?;

        let what = format_args!("cannot list the transactions of broker {node}");
        check(response.error_code, what, None)?;
        if let Some(state) = response.unknown_state_filters.first() {
            let message = format!("{state:?} is not a state of transactions, as \"Ongoing\" is");
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        let rows = response.transaction_states.into_iter().map(|row| TransactionSummary {
            id: row.transactional_id,
            state: row.transaction_state,
            producer_id: row.producer_id,
            coordinator: node,
        });
        let is_checked = topic_code(&after) != Some(ErrorCode::TOPIC_AUTHORIZATION_FAILED);
        let [first, last] = [&before, &after].map(|metadata| {
            let partitions = metadata.topics.iter().flat_map(|topic| &topic.partitions);
            let led = partitions.filter(|partition| partition.leader_id == node);
            BTreeSet::from_iter(led.map(|it| (it.partition_index, it.leader_epoch)))
        });
        Ok(Share {
            listing: Listing { rows: rows.collect(), is_checked },
            width: after.topics.first().map_or(0, |topic| topic.partitions.len()),
            led: first.intersection(&last).map(|&(index, _)| index).collect(),
        })
    }
}
