//! OffsetForLeaderEpoch 2-4: the newest epoch up to the one asked for, and the offset at which it
//! ends. Only a leader answers. An epoch that is yet to come gets -1 for both.

use millrace_metadata::Operation;
use millrace_protocol::messages::offset_for_leader_epoch::{
    EpochEndOffset, OffsetForLeaderTopicResult,
};
use millrace_protocol::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};
use millrace_protocol::{ErrorCode, LeaderEpoch};
use millrace_shard::{Command, Locate, Located};

use crate::handlers::route::{self, ByCore};
use crate::handlers::{Call, Handler, Reply, Rule, Target};

async fn look_up(
    request: OffsetForLeaderEpochRequest,
    call: &Call,
) -> Vec<OffsetForLeaderTopicResult> {
    let (core, cluster, rights) = (call.core(), call.core().cluster(), call.rights());
    let is_broker = rights.allow(Operation::ClusterAction, Target::Cluster);
    let mut topics = Vec::new();
    let mut work = ByCore::<(Vec<_>, Vec<_>)>::default();
    for topic in request.topics {
        let found = match is_broker {
            true => route::by_name(&cluster, &topic.topic),
            false => route::allowed_by_name(&cluster, &rights, Operation::Describe, &topic.topic),
        };
        let mut rows = Vec::new();
        for asked in topic.partitions {
            let mut row = EpochEndOffset { partition: asked.partition, ..Default::default() };
            match found.and_then(|topic| route::replica(topic, row.partition, core.shared.broker)) {
                Ok(replica) => {
                    let epoch = (asked.current_leader_epoch != -1)
                        .then_some(LeaderEpoch(asked.current_leader_epoch));
                    let end_of = Some(LeaderEpoch(asked.leader_epoch));
                    let located = Located { replica: replica.id, epoch, end_of };
                    work.add(replica.core, located, (topics.len(), rows.len()));
                }
                Err(code) => row.error_code = code,
            }
            rows.push(row);
        }
        topics.push(OffsetForLeaderTopicResult { topic: topic.topic, partitions: rows });
    }

    let locate = |partitions, reply| Command::Locate(Locate { partitions, reply });
    for ((topic, partition), edges) in work.ask(core, locate).await {
        let row = &mut topics[topic].partitions[partition];
        match edges.unwrap_or(Err(ErrorCode::REQUEST_TIMED_OUT)).map(|edges| edges.epoch_end) {
            Ok(Some((epoch, end))) => (row.leader_epoch, row.end_offset) = (epoch.0, end.0),
            Ok(None) => {}
            Err(code) => row.error_code = code,
        }
    }
    topics
}

impl Handler for OffsetForLeaderEpochRequest {
    const RULE: Rule<Self> = Rule::EachItem;

    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<OffsetForLeaderEpochResponse>> + 'static {
        async move {
            let topics = look_up(self, &call).await;
            OffsetForLeaderEpochResponse { topics, throttle_time_ms: 0 }.into()
        }
    }
}
