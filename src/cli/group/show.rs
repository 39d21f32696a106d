//! `millrace group list` and `describe`.

use std::collections::BTreeMap;

use millrace_client::{Admin, GroupMember, PartitionLag};
use serde_json::{Value, json};

use crate::cli::table::{Block, Format};
use crate::cli::{Failure, output};

pub(super) async fn list(admin: &Admin, format: Format) -> Result<(), Failure> {
    let rows = admin.list_groups().await?.into_iter().map(|group| {
        json!({
            "group": group.id,
            "state": group.state,
            "protocol": group.protocol,
            "coordinator": group.coordinator,
        })
    });
    let columns = ["group", "state", "protocol", "coordinator"];
    format.print(&rows.collect(), |rows| [Block::table(rows, &columns)])
}

pub(super) async fn describe(admin: &Admin, id: &str, format: Format) -> Result<(), Failure> {
    let (group, lags) = tokio::try_join!(admin.describe_group(id), admin.lag(id))?;
    let unknown = lags.iter().filter(|it| it.committed.is_some() && it.end_offset.is_none());
    if let count @ 1.. = unknown.count() {
        output::note(format_args!("the total lag leaves out offline partitions: {count}"));
    }
    let description = json!({
        "group": group.id,
        "state": group.state,
        "protocol": group.protocol,
        "assignor": group.assignor,
        "coordinator": group.coordinator,
        "total_lag": lags.iter().filter_map(PartitionLag::lag).fold(0, i64::saturating_add),
        "members": Value::from_iter(group.members.iter().map(member_row)),
        "offsets": Value::from_iter(lags.iter().map(offset_row)),
    });
    format.print(&description, |shown| {
        let mut members = vec!["member", "client", "host", "assignment"];
        if group.members.iter().any(|member| member.instance_id.is_some()) {
            members.insert(1, "instance");
        }
        let summary = ["group", "state", "protocol", "assignor", "coordinator", "total_lag"];
        let offsets = ["topic", "partition", "committed", "end", "lag", "member"];
        [
            Block::fields(shown, &summary),
            Block::table(&shown["members"], &members).unless_empty(),
            Block::table(&shown["offsets"], &offsets).unless_empty(),
        ]
    })
}

fn member_row(member: &GroupMember) -> Value {
    let mut assignment = BTreeMap::<&str, Vec<i32>>::new();
    for place in &member.assignment {
        assignment.entry(&place.topic).or_default().push(place.partition);
    }
    json!({
        "member": member.id,
        "instance": member.instance_id,
        "client": member.client_id,
        "host": member.host,
        "assignment": assignment,
    })
}

fn offset_row(row: &PartitionLag) -> Value {
    json!({
        "topic": &*row.partition.topic,
        "partition": row.partition.partition,
        "committed": row.committed,
        "end": row.end_offset,
        "lag": row.lag(),
        "member": row.member,
    })
}
