//! DescribeProducers 0: the producers that a replica remembers, and where their open transactions
//! begin. A partition that is named twice is described once.

use std::collections::HashSet;

use millrace_metadata::Operation;
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::describe_producers::{
    PartitionResponse, ProducerState, TopicResponse,
};
use millrace_protocol::messages::{DescribeProducersRequest, DescribeProducersResponse};
use millrace_replica::LastWrite;
use millrace_shard::Command;

use crate::handlers::route::{self, ByCore};
use crate::handlers::{Call, Handler, Reply, Rule};

fn state(last: LastWrite) -> ProducerState {
    ProducerState {
        producer_id: last.producer_id,
        producer_epoch: last.epoch.into(),
        last_sequence: last.sequence,
        last_timestamp: last.timestamp,
        coordinator_epoch: last.coordinator_epoch,
        current_txn_start_offset: last.transaction_start.map_or(-1, |offset| offset.0),
    }
}

async fn describe(request: &DescribeProducersRequest, call: &Call) -> Vec<TopicResponse> {
    let (core, cluster, rights) = (call.core(), call.core().cluster(), call.rights());
    let (mut topics, mut seen) = (Vec::new(), HashSet::new());
    let mut work = ByCore::<(Vec<_>, Vec<_>)>::default();
    for asked in &request.topics {
        let topic = route::allowed_by_name(&cluster, &rights, Operation::Read, &asked.name);
        let mut rows = Vec::new();
        for &index in asked.partition_indexes.iter().filter(|it| seen.insert((&asked.name, **it))) {
            let mut row = PartitionResponse { partition_index: index, ..Default::default() };
            match topic.and_then(|topic| route::replica(topic, index, core.shared.broker)) {
                Ok(replica) => work.add(replica.core, replica.id, (topics.len(), rows.len())),
                Err(code) => row.error_code = code,
            }
            rows.push(row);
        }
        topics.push(TopicResponse { name: asked.name.clone(), partitions: rows });
    }
    for ((topic, partition), result) in work.ask(core, Command::Producers).await {
        let row = &mut topics[topic].partitions[partition];
        match result.unwrap_or(Err(ErrorCode::REQUEST_TIMED_OUT)) {
            Ok(producers) => row.active_producers = producers.into_iter().map(state).collect(),
            Err(code) => row.error_code = code,
        }
    }
    topics
}

impl Handler for DescribeProducersRequest {
    const RULE: Rule<Self> = Rule::EachItem;

    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<DescribeProducersResponse>> + 'static {
        async move {
            let size = |topics: &Vec<TopicResponse>| {
                let rows = topics.iter().flat_map(|topic| &topic.partitions);
                let producers: usize = rows.map(|row| row.active_producers.len()).sum();
                2 * producers * size_of::<ProducerState>()
            };
            let build = async || describe(&self, &call).await;
            let (topics, memory) = call.build_response(build, size).await;
            Reply::Send(DescribeProducersResponse { topics, throttle_time_ms: 0 }, memory)
        }
    }
}
