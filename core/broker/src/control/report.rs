//! What the console is told of this broker's groups, and of how far its logs can be read.

use millrace_coordinator::{GroupSummary, partition_of};
use millrace_metadata::OFFSETS_PARTITIONS;
use millrace_metadata::message::{GroupOffset, GroupReport, Report};
use millrace_shard::Command;
use millrace_shard::groups::GroupCommand;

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

pub(super) async fn gather(shared: &Shared) -> Report {
    let summaries = |reply| Message::Command(Command::Group(GroupCommand::Summaries(reply)));
    let groups = shared.ask_every_core(summaries).await;
    // Second, so that no offset is newer than the watermark that it is compared with.
    let logs = shared.ask_every_core(|reply| Message::Command(Command::Survey(reply))).await;
    let led = logs.into_iter().flatten().filter(|log| log.leads);
    Report {
        groups: groups.into_iter().flatten().map(describe).collect(),
        watermarks: led.map(|log| (log.replica, log.high_watermark.0)).collect(),
    }
}
