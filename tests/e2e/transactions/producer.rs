//! A transactional producer's requests, and a read_committed consumer's view of the result.

use std::collections::BTreeSet;
use std::io::{Read, Write};

use millrace_protocol::Request;
use millrace_protocol::batch::{self, BatchBuilder, Marker};
use millrace_protocol::messages::fetch::PartitionData;
use millrace_protocol::messages::*;

use crate::client::{self, Client};
use crate::process::until;
use crate::secure::rules::scene::errors_in;

pub(crate) fn errors<R: Request>(client: &mut Client<impl Read + Write>, request: &R) -> String {
    errors_in(&format!("{:?}", client.call(request)))
}

/// Repeats a request for as long as it gets an error on which clients do so.
#[track_caller]
pub(crate) fn insist<R: Request>(
    client: &mut Client<impl Read + Write>,
    request: &R,
) -> R::Response {
    let passing = ["COORDINATOR", "CONCURRENT_TRANSACTIONS", "NOT_ENOUGH_REPLICAS"];
    until(R::NAME, || {
        let response = client.call(request);
        let errors = errors_in(&format!("{response:?}"));
        assert!(errors.is_empty() || passing.iter().any(|it| errors.contains(it)), "{response:?}");
        errors.is_empty().then_some(response)
    })
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Producer {
    pub name: String,
    pub id: i64,
    pub epoch: i16,
}

impl Producer {
    pub(crate) fn find(name: &str) -> FindCoordinatorRequest {
        FindCoordinatorRequest {
            key: name.into(),
            key_type: 1,
            coordinator_keys: vec![name.into()],
        }
    }

    pub(crate) fn init(name: &str) -> InitProducerIdRequest {
        let (transactional_id, transaction_timeout_ms) = (Some(name.into()), 600_000);
        InitProducerIdRequest { transactional_id, transaction_timeout_ms, ..Default::default() }
    }

    /// On the broker that coordinates `name`.
    #[track_caller]
    pub(crate) fn start(client: &mut Client<impl Read + Write>, name: &str) -> Self {
        insist(client, &Self::find(name));
        let response = insist(client, &Self::init(name));
        Self { name: name.into(), id: response.producer_id, epoch: response.producer_epoch }
    }

    pub(crate) fn add(&self, partitions: &[(&str, i32)]) -> AddPartitionsToTxnRequest {
        let topic = |(name, index): &(&str, i32)| add_partitions_to_txn::AddPartitionsToTxnTopic {
            name: (*name).into(),
            partitions: vec![*index],
        };
        AddPartitionsToTxnRequest {
            v3_and_below_transactional_id: self.name.clone(),
            v3_and_below_producer_id: self.id,
            v3_and_below_producer_epoch: self.epoch,
            v3_and_below_topics: partitions.iter().map(topic).collect(),
        }
    }

    pub(crate) fn add_offsets(&self, group: &str) -> AddOffsetsToTxnRequest {
        AddOffsetsToTxnRequest {
            transactional_id: self.name.clone(),
            producer_id: self.id,
            producer_epoch: self.epoch,
            group_id: group.into(),
        }
    }

    /// The first batch of this epoch in that partition.
    pub(crate) fn produce(&self, topic: &str, index: i32, value: &str) -> ProduceRequest {
        let mut builder = BatchBuilder::new().producer(self.id, self.epoch, 0).transactional();
        builder.push(0, None, Some(value.as_bytes()), &[]);
        let transactional_id = Some(self.name.clone());
        ProduceRequest { transactional_id, ..client::produce(topic, index, builder.finish()) }
    }

    /// Offset 1, in partition 0 of each topic.
    pub(crate) fn commit(&self, group: &str, topics: &[&str]) -> TxnOffsetCommitRequest {
        use txn_offset_commit::{TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic};
        let row = TxnOffsetCommitRequestPartition { committed_offset: 1, ..Default::default() };
        let topic = |name: &&str| TxnOffsetCommitRequestTopic {
            name: (*name).into(),
            partitions: vec![row.clone()],
        };
        TxnOffsetCommitRequest {
            transactional_id: self.name.clone(),
            group_id: group.into(),
            producer_id: self.id,
            producer_epoch: self.epoch,
            topics: topics.iter().map(topic).collect(),
            ..Default::default()
        }
    }

    pub(crate) fn end(&self, committed: bool) -> EndTxnRequest {
        EndTxnRequest {
            transactional_id: self.name.clone(),
            producer_id: self.id,
            producer_epoch: self.epoch,
            committed,
        }
    }

    /// By the second protocol, so the next transaction has a new epoch.
    #[track_caller]
    pub(crate) fn finish(&mut self, client: &mut Client<impl Read + Write>, committed: bool) {
        let response = insist(client, &self.end(committed));
        (self.id, self.epoch) = (response.producer_id, response.producer_epoch);
    }

    /// An operator's abort in partition 0.
    pub(crate) fn marker(&self, topic: &str) -> WriteTxnMarkersRequest {
        use write_txn_markers::{WritableTxnMarker, WritableTxnMarkerTopic};
        let marker = WritableTxnMarker {
            producer_id: self.id,
            producer_epoch: self.epoch,
            topics: vec![WritableTxnMarkerTopic { name: topic.into(), partition_indexes: vec![0] }],
            ..Default::default()
        };
        WriteTxnMarkersRequest { markers: vec![marker] }
    }

    pub(crate) fn describe(name: &str) -> DescribeTransactionsRequest {
        DescribeTransactionsRequest { transactional_ids: vec![name.into()] }
    }
}

pub(crate) fn fetch_committed(topic: &str, index: i32, offset: i64) -> FetchRequest {
    FetchRequest { isolation_level: 1, ..client::fetch(topic, index, offset, 0) }
}

/// The values that a consumer keeps of a response.
pub(crate) fn kept(row: &PartitionData) -> Vec<String> {
    let (mut values, mut aborting) = (Vec::new(), BTreeSet::new());
    let mut listed = row.aborted_transactions.iter().flatten().peekable();
    for (header, bytes) in batch::split(&row.records.concat()) {
        while let Some(begun) = listed.next_if(|it| it.first_offset < header.next_offset().0) {
            aborting.insert(begun.producer_id);
        }
        if Marker::decode(bytes).is_some() {
            aborting.remove(&header.producer_id());
        } else if !aborting.contains(&header.producer_id()) {
            let text = |value: &[u8]| String::from_utf8(value.into()).unwrap();
            batch::visit(bytes, usize::MAX, |it| values.push(text(it.value.unwrap()))).unwrap();
        }
    }
    values
}

/// All that a consumer keeps, if this broker leads the partition and no transaction is open.
pub(crate) fn settled(
    client: &mut Client<impl Read + Write>,
    topic: &str,
    index: i32,
) -> Option<Vec<String>> {
    let (mut values, mut offset) = (Vec::new(), 0);
    loop {
        let mut response = client.call(&fetch_committed(topic, index, offset));
        let row = response.responses.remove(0).partitions.remove(0);
        if row.high_watermark < 0 || row.last_stable_offset < row.high_watermark {
            return None;
        }
        if offset == row.high_watermark {
            return Some(values);
        }
        values.extend(kept(&row));
        offset = batch::split(&row.records.concat()).last()?.0.next_offset().0;
    }
}
