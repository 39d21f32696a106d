//! Transactions as partitions see them, and aborting one that no coordinator will end.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::try_join_all;
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::describe_producers::TopicRequest;
use millrace_protocol::messages::write_txn_markers::{WritableTxnMarker, WritableTxnMarkerTopic};
use millrace_protocol::messages::{
    DescribeProducersRequest, DescribeTransactionsRequest, ListTransactionsRequest,
    WriteTxnMarkersRequest,
};

use super::change::Doubt;
use super::{Admin, TransactionDescription, only};
use crate::error::check;
use crate::partition::by_topic;
use crate::{Error, ErrorKind, Result, TopicPartition};

/// Each answer lists every producer of a partition, idempotent ones too.
const PARTITIONS_PER_REQUEST: usize = 100;

/// A transaction that has records in a partition, and no marker there yet.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OpenTransaction {
    /// Where it is open.
    pub partition: TopicPartition,
    /// Of its first record. Readers of committed records wait here.
    pub first_offset: i64,
    /// The number under which it was written.
    pub producer_id: i64,
    /// That producer's epoch in this partition.
    pub producer_epoch: i16,
    /// Of the producer's latest record there, in milliseconds since 1970.
    pub last_timestamp_ms: i64,
    /// The transactional id that has this producer, if a coordinator knows one.
    pub id: Option<String>,
    /// Whether no coordinator has it open in this partition, so that nothing will end it.
    pub is_hanging: bool,
}

/// With the epoch of the coordinator that last wrote a marker for its producer.
type Sighting = (OpenTransaction, i32);
/// By producer id.
type Owners = BTreeMap<i64, TransactionDescription>;

/// For a refusal that only means that things have moved on since they were looked at.
fn passing(error: Error, codes: &[ErrorCode]) -> Error {
    match codes.iter().any(|code| error.kafka_code() == Some(code.0)) {
        true => error.reworded(ErrorKind::Unavailable, &error),
        false => error,
    }
}

impl Admin {
    /// The transactions that are open in these partitions, by partition and first offset.
    ///
    /// It needs Read on their topics. To call one hanging it also needs Describe on every
    /// transactional id and on the topic `__transaction_state`.
    pub async fn open_transactions(
        &self,
        partitions: impl IntoIterator<Item = TopicPartition>,
    ) -> Result<Vec<OpenTransaction>> {
        let places = BTreeSet::from_iter(partitions);
        let (found, _) = self.client.retrying(|| self.examine(&places)).await?;
        Ok(found.into_iter().map(|(open, _)| open).collect())
    }

    /// Aborts the hanging transaction that begins at this offset, in this partition alone.
    ///
    /// One that its coordinator still has open is refused, since that could commit its other
    /// partitions. Its producer is first fenced if it could still write at the same epoch.
    pub async fn abort_hanging_transaction(
        &self,
        partition: &TopicPartition,
        first_offset: i64,
    ) -> Result<()> {
        let (places, doubt) = (BTreeSet::from([partition.clone()]), Doubt::default());
        let attempt = || async {
            let (found, owners) = self.examine(&places).await?;
            let Some((open, coordinator_epoch)) =
                found.into_iter().find(|(open, _)| open.first_offset == first_offset)
            else {
                let message =
                    format!("no open transaction begins at offset {first_offset} of {partition}");
                let missing = Error::new(ErrorKind::InvalidArgument, message);
                return if doubt.exists() { Ok(()) } else { Err(missing) };
            };
            match owners.get(&open.producer_id) {
                Some(TransactionDescription { id, .. }) if !open.is_hanging => {
                    let message = format!(
                        "the transaction at offset {first_offset} of {partition} is not hanging: \
                         its coordinator has it open as {id}, so abort that instead"
                    );
                    return Err(Error::new(ErrorKind::InvalidArgument, message));
                }
                // Or the marker could land in its next transaction, and tear that.
                Some(owner) if owner.producer_epoch <= open.producer_epoch => {
                    self.abort_transaction(&owner.id).await?;
                }
                _ => {}
            }
            let written = doubt.note(self.write_abort(&open, coordinator_epoch).await);
            written.inspect_err(|_| self.client.invalidate(&partition.topic))
        };
        self.client.retrying(attempt).await.map_err(|error| doubt.qualify(error))
    }

    /// A coordinator lets go of a partition only once its marker is there. So a transaction hangs
    /// if it is open both before and after its coordinator is seen not to have the partition.
    async fn examine(&self, places: &BTreeSet<TopicPartition>) -> Result<(Vec<Sighting>, Owners)> {
        let mut found = self.sightings(places).await?;
        if found.is_empty() {
            return Ok(Default::default());
        }
        let producers = BTreeSet::from_iter(found.iter().map(|(open, _)| open.producer_id));
        let (owners, is_checked) = self.owners(producers).await?;
        for (open, _) in &mut found {
            let owner = owners.get(&open.producer_id);
            open.id = owner.map(|owner| owner.id.clone());
            open.is_hanging = !owner.is_some_and(|it| it.partitions.contains(&open.partition));
        }

        let suspects = found.iter().map(|(open, _)| open).filter(|open| open.is_hanging);
        let suspects = BTreeSet::from_iter(suspects.map(|open| open.partition.clone()));
        let key = |open: &OpenTransaction| (open.partition.clone(), open.first_offset);
        let again = self.sightings(&suspects).await?;
        let lasting = BTreeSet::from_iter(again.iter().map(|(open, _)| key(open)));
        found.retain(|(open, _)| !open.is_hanging || lasting.contains(&key(open)));

        if let Some((open, _)) = found.iter().find(|(open, _)| open.id.is_none())
            && !(is_checked && self.sees_every_id().await?)
        {
            let message = format!(
                "cannot tell whether the transaction at offset {} of {} is hanging: the ACLs do \
                 not allow describing every transactional id, and the topic __transaction_state",
                open.first_offset, open.partition
            );
            return Err(Error::new(ErrorKind::NotAuthorized, message));
        }
        Ok((found, owners))
    }

    async fn owners(&self, producers: BTreeSet<i64>) -> Result<(Owners, bool)> {
        let producer_id_filters = producers.into_iter().collect();
        let request = ListTransactionsRequest { producer_id_filters, ..Default::default() };
        let (listing, mut owners) = (self.ask_coordinators(&request).await?, Owners::new());
        for row in listing.rows {
            let described = self.ask_coordinator(&row.id).await;
            let expired = [ErrorCode::TRANSACTIONAL_ID_NOT_FOUND];
            owners.insert(row.producer_id, described.map_err(|error| passing(error, &expired))?);
        }
        Ok((owners, listing.is_checked))
    }

    /// Brokers leave the ids that a client may not describe out of a list, without a word. They
    /// do refuse it the id `*`, for which only an ACL on all ids can speak.
    async fn sees_every_id(&self) -> Result<bool> {
        let request = DescribeTransactionsRequest { transactional_ids: vec!["*".into()] };
        let response = self.client.any_connection().await?.send(&request).await?;
        let code = only(response.transaction_states)?.error_code;
        Ok(code != ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED)
    }

    async fn sightings(&self, places: &BTreeSet<TopicPartition>) -> Result<Vec<Sighting>> {
        let ask = async {
            let mut shares = BTreeMap::<i32, Vec<_>>::new();
            for place in places {
                let leader = self.client.topic(&place.topic).await?.leader(place.partition)?;
                shares.entry(leader).or_default().push(place);
            }
            let mut asked = Vec::new();
            for (leader, share) in &shares {
                asked.push(self.sightings_on(*leader, share));
            }
            try_join_all(asked).await
        };
        let forget = |_: &Error| places.iter().for_each(|it| self.client.invalidate(&it.topic));
        let mut found = ask.await.inspect_err(forget)?.concat();
        found.sort_by_key(|(open, _)| (open.partition.clone(), open.first_offset));
        Ok(found)
    }

    async fn sightings_on(&self, leader: i32, places: &[&TopicPartition]) -> Result<Vec<Sighting>> {
        let (connection, mut found) = (self.client.connection(leader).await?, Vec::new());
        for some in places.chunks(PARTITIONS_PER_REQUEST) {
            let topics = by_topic(some.iter().map(|place| (*place, place.partition)))
                .map(|(name, partition_indexes)| TopicRequest { name, partition_indexes })
                .collect();
            for topic in connection.send(&DescribeProducersRequest { topics }).await?.topics {
                for row in topic.partitions {
                    let place = TopicPartition::new(topic.name.as_str(), row.partition_index);
                    let what = format_args!("cannot describe the producers of {place}");
                    check(row.error_code, what, row.error_message.as_deref())
                        .map_err(|it| passing(it, &[ErrorCode::UNKNOWN_TOPIC_OR_PARTITION]))?;
                    let producers = row.active_producers.into_iter();
                    for state in producers.filter(|it| it.current_txn_start_offset >= 0) {
                        let open = OpenTransaction {
                            partition: place.clone(),
                            first_offset: state.current_txn_start_offset,
                            producer_id: state.producer_id,
                            producer_epoch: state.producer_epoch as i16,
                            last_timestamp_ms: state.last_timestamp,
                            id: None,
                            is_hanging: false,
                        };
                        found.push((open, state.coordinator_epoch));
                    }
                }
            }
        }
        Ok(found)
    }

    async fn write_abort(&self, open: &OpenTransaction, coordinator_epoch: i32) -> Result<()> {
        let TopicPartition { topic, partition } = &open.partition;
        let (name, partition_indexes) = (topic.to_string(), vec![*partition]);
        let marker = WritableTxnMarker {
            producer_id: open.producer_id,
            producer_epoch: open.producer_epoch,
            transaction_result: false,
            topics: vec![WritableTxnMarkerTopic { name, partition_indexes }],
            // A higher one would fence the real coordinator.
            coordinator_epoch: coordinator_epoch.max(0),
        };
        let leader = self.client.topic(topic).await?.leader(*partition)?;
        let request = WriteTxnMarkersRequest { markers: vec![marker] };
        let response = self.client.connection(leader).await?.send(&request).await?;
        let code = only(only(only(response.markers)?.topics)?.partitions)?.error_code;
        let overtaken = [
            ErrorCode::INVALID_PRODUCER_EPOCH,
            ErrorCode::TRANSACTION_COORDINATOR_FENCED,
            ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
        ];
        check(code, format_args!("cannot abort the transaction in {}", open.partition), None)
            .map_err(|error| passing(error, &overtaken))
    }
}
