//! Steps of producers that commit offsets. The producer is 1 unless the step has `by`.

use millrace_protocol::batch::Marker;
use millrace_protocol::messages::TxnOffsetCommitRequest;
use millrace_protocol::messages::offset_fetch::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopics, OffsetFetchResponseTopics,
};
use millrace_protocol::messages::txn_offset_commit::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};

use super::{Script, Step, outcome};
use crate::{EndOffsets, FetchStable};

fn rows(_: &mut Script, _: &str, topics: Vec<OffsetFetchResponseTopics>) -> String {
    let rows = topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|row| {
            let (name, index, offset) = (&topic.name, row.partition_index, row.committed_offset);
            format!("{name}{index} {offset} {}", outcome(row.error_code))
        })
    });
    format!("[{}]", rows.collect::<Vec<_>>().join(", "))
}

impl Script {
    pub(super) fn stage(&mut self, step: &Step<'_>) {
        let (client, (name, partition_index)) = (self.client(step.subject), step.partition());
        let row = TxnOffsetCommitRequestPartition {
            partition_index,
            committed_offset: step.number("offset", 1).into(),
            committed_metadata: Some("x".repeat(step.number("note", 0) as usize)),
            ..Default::default()
        };
        let request = TxnOffsetCommitRequest {
            group_id: step.group(),
            producer_id: step.number("by", 1).into(),
            generation_id: step.number("epoch", client.epoch),
            member_id: step.text("id").unwrap_or(client.id.clone()),
            group_instance_id: step.text("instance").or(client.instance_id.clone()),
            topics: vec![TxnOffsetCommitRequestTopic { name, partitions: vec![row] }],
            ..Default::default()
        };
        self.send(step, request, |_, _, it| outcome(it.topics[0].partitions[0].error_code));
    }

    /// The subject is `commit` or `abort`.
    pub(super) fn mark(&mut self, step: &Step<'_>) {
        let (producer_id, commits) = (step.number("by", 1).into(), step.subject == "commit");
        let marker = Marker { producer_id, producer_epoch: 0, coordinator_epoch: 3, commits };
        self.send(step, EndOffsets(marker), |_, _, ()| "ok".into());
    }

    /// The subject is `stable` or `any`. Without `at` it asks for all topics.
    pub(super) fn fetch(&mut self, step: &Step<'_>) {
        let (name, index) = step.partition();
        let topic = OffsetFetchRequestTopics { name, partition_indexes: vec![index] };
        let topics = step.text("at").map(|_| vec![topic]);
        let request =
            OffsetFetchRequestGroup { group_id: step.group(), topics, ..Default::default() };
        match step.subject {
            "stable" => self.send(step, FetchStable(request), rows),
            _ => self.send(step, request, rows),
        }
    }
}
