//! What observers are told of this broker: its groups, how far its logs can be read, and its load.

use millrace_coordinator::{GroupSummary, partition_of};
use millrace_metadata::message::{GroupOffset, GroupReport, LoadReport, ReplicaLoad, Report};
use millrace_metadata::{OFFSETS_PARTITIONS, ReplicaId};
use millrace_shard::groups::GroupCommand;
use millrace_shard::{Command, LogSummary, Traffic};
use millrace_space::Room;

use crate::executor::{Message, Shared};

fn describe(group: GroupSummary) -> GroupReport {
    let offsets = group.offsets.into_iter().map(|each| GroupOffset {
        topic: each.topic,
        partition: each.partition,
        offset: each.offset,
    });
    GroupReport {
        home: partition_of(&group.id, OFFSETS_PARTITIONS as usize),
        id: group.id,
        group_type: group.group_type.to_string(),
        state: group.state.to_string(),
        members: group.members as u32,
        offsets: offsets.collect(),
    }
}

async fn survey(shared: &Shared) -> impl Iterator<Item = LogSummary> {
    let logs = shared.ask_every_core(|reply| Message::Command(Command::Survey(reply))).await;
    logs.into_iter().flatten()
}

pub(super) async fn gather(shared: &Shared) -> Report {
    let summaries = |reply| Message::Command(Command::Group(GroupCommand::Summaries(reply)));
    let groups = shared.ask_every_core(summaries).await;
    // Second, so that no offset is newer than the watermark that it is compared with.
    let led = survey(shared).await.filter(|log| log.leads);
    Report {
        groups: groups.into_iter().flatten().map(describe).collect(),
        watermarks: led.map(|log| (log.replica, log.high_watermark.0)).collect(),
    }
}

/// Those of a stuck core are left out.
pub(super) async fn watermarks(shared: &Shared) -> Vec<(ReplicaId, i64)> {
    let logs = shared.inquiries.logs(shared).await.into_iter().flatten().flatten();
    logs.filter(|log| log.leads).map(|log| (log.replica, log.high_watermark.0)).collect()
}

/// A disk that cannot be measured is reported with a size of 0.
pub(super) async fn load(shared: &Shared) -> LoadReport {
    let path = shared.settings.data_dir.clone();
    // Heartbeats go out from this thread, and must not wait for a file system.
    let room = tokio::task::spawn_blocking(move || Room::at(&path)).await;
    let Room { free_bytes, total_bytes, .. } = room.ok().flatten().unwrap_or_default();
    let replicas = survey(shared).await.map(|log| {
        let Traffic { bytes_in, bytes_out, requests } = log.traffic;
        ReplicaLoad { replica: log.replica, bytes_in, bytes_out, requests, disk_bytes: log.bytes }
    });
    LoadReport { free_bytes, total_bytes, replicas: replicas.collect() }
}
