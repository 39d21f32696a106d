//! DescribeLogDirs 1-4: the one data directory, its file system's room, and each replica's size.

use std::collections::{HashMap, HashSet};

use millrace_metadata::{CoreId, Operation};
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::describe_log_dirs::{
    DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
};
use millrace_protocol::messages::{DescribeLogDirsRequest, DescribeLogDirsResponse};
use millrace_shard::Command;
use millrace_space::Room;

use crate::executor::Core;
use crate::handlers::{Call, Handler, Reply, Rule};

/// About what one replica takes while the response is built.
const ROW_BYTES: usize = 128;

async fn sizes(request: DescribeLogDirsRequest, core: &Core) -> Vec<DescribeLogDirsTopic> {
    let cores = (0..core.shared.cores.len()).map(|number| CoreId(number as u16));
    let mut bytes = HashMap::new();
    for survey in cores.map(|to| core.ask(to, Command::Survey)).collect::<Vec<_>>() {
        bytes.extend(survey.await.into_iter().flatten().map(|log| (log.replica, log.bytes)));
    }
    let wanted: Option<HashSet<_>> = request.topics.as_ref().map(|topics| {
        let each = topics.iter();
        each.flat_map(|it| it.partitions.iter().map(|index| (it.topic.as_str(), *index))).collect()
    });

    let mut topics = Vec::<DescribeLogDirsTopic>::new();
    for (topic, partition, replica) in core.cluster().replicas_on(core.shared.broker) {
        let is_wanted =
            wanted.as_ref().is_none_or(|it| it.contains(&(&*topic.name, partition.index)));
        let Some(&size) = bytes.get(&replica.id).filter(|_| is_wanted) else { continue };
        let row = DescribeLogDirsPartition {
            partition_index: partition.index,
            partition_size: size as i64,
            ..Default::default()
        };
        match topics.last_mut().filter(|last| *last.name == *topic.name) {
            Some(last) => last.partitions.push(row),
            None => topics
                .push(DescribeLogDirsTopic { name: topic.name.to_string(), partitions: vec![row] }),
        }
    }
    topics
}

impl Handler for DescribeLogDirsRequest {
    const RULE: Rule<Self> = Rule::Cluster(Operation::Describe, |_, (error_code, _)| {
        DescribeLogDirsResponse { error_code, ..Default::default() }
    });

    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<DescribeLogDirsResponse>> + 'static {
        async move {
            let core = call.core();
            let replicas = core.cluster().replicas_on(core.shared.broker).count();
            let memory = call.reserve_response(replicas * ROW_BYTES).await;
            let path = core.shared.settings.data_dir.clone();
            let (path, room) = glommio::executor()
                .spawn_blocking(|| {
                    let room = Room::at(&path);
                    (std::path::absolute(&path).unwrap_or(path), room)
                })
                .await;
            let result = DescribeLogDirsResult {
                error_code: ErrorCode::NONE,
                log_dir: path.display().to_string(),
                topics: sizes(self, core).await,
                total_bytes: room.map_or(-1, |room| room.total_bytes as i64),
                usable_bytes: room.map_or(-1, |room| room.free_bytes as i64),
            };
            Reply::Send(
                DescribeLogDirsResponse { results: vec![result], ..Default::default() },
                memory,
            )
        }
    }
}
