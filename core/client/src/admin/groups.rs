//! Listing, describing and deleting consumer groups.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::{
    ConsumerGroupDescribeRequest, DeleteGroupsRequest, DeleteGroupsResponse, DescribeGroupsRequest,
    ListGroupsRequest,
};

use super::change::Recipient;
use super::layout::metadata_request;
use super::{Admin, only};
use crate::connection::Connection;
use crate::consumer::protocol::decode_assignment;
use crate::error::check;
use crate::{Error, ErrorKind, Result, TopicPartition};

const OFFSETS_TOPIC: &str = "__consumer_offsets";
const CLASSIC: &str = "classic";
const CONSUMER: &str = "consumer";

/// A group in a list of groups.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupSummary {
    /// The group's id.
    pub id: String,
    /// The broker's word for it, such as `Stable` or `Empty`.
    pub state: String,
    /// `classic`, `consumer` (KIP-848), or another kind that the broker has.
    pub protocol: String,
    /// The broker that coordinates it.
    pub coordinator: i32,
}

/// A group and its members.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupDescription {
    /// The group's id.
    pub id: String,
    /// The broker's word for it, such as `Stable` or `Empty`.
    pub state: String,
    /// `classic`, or `consumer` (KIP-848).
    pub protocol: String,
    /// The broker that coordinates it.
    pub coordinator: i32,
    /// How partitions are divided, such as `range`, if that has been chosen.
    pub assignor: Option<String>,
    /// In order of id.
    pub members: Vec<GroupMember>,
}

/// A member of a group.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupMember {
    /// Its id in the group.
    pub id: String,
    /// The id that a static member keeps over restarts.
    pub instance_id: Option<String>,
    /// What its client calls itself.
    pub client_id: String,
    /// The address that it connected from.
    pub host: String,
    /// Its partitions, in order. Empty while a classic group rebalances, and in a group whose
    /// members are not consumers.
    pub assignment: Vec<TopicPartition>,
}

impl Admin {
    /// The groups of every broker, in order of id. Rather than give a short list, it fails while
    /// some groups have no coordinator.
    pub async fn list_groups(&self) -> Result<Vec<GroupSummary>> {
        let request = metadata_request([OFFSETS_TOPIC]);
        let attempt = || async {
            let metadata = self.client.metadata(&request).await?;
            let mut partitions = metadata.topics.iter().flat_map(|topic| &topic.partitions);
            if let Some(index) = partitions.find(|it| it.leader_id < 0).map(|it| it.partition_index)
            {
                let detail = format!("partition {index} of {OFFSETS_TOPIC} is offline");
                check(ErrorCode::COORDINATOR_NOT_AVAILABLE, "cannot list groups", Some(&detail))?;
            }
            let nodes = Vec::from_iter(metadata.brokers.iter().map(|broker| broker.node_id));
            try_join_all(nodes.into_iter().map(|node| self.groups_of(node))).await
        };
        let groups = self.client.retrying(attempt).await?.into_iter().flatten();
        // A group that moved meanwhile may be on two lists.
        let by_id = BTreeMap::from_iter(groups.map(|group| (group.id.clone(), group)));
        Ok(by_id.into_values().collect())
    }

    /// A group's state and members, on either protocol. Fails with [`ErrorKind::GroupNotFound`] if
    /// there is no such group.
    pub async fn describe_group(&self, group: &str) -> Result<GroupDescription> {
        let attempt = || async {
            let coordinator = self.client.coordinator(group).await?;
            let connection = self.client.connection(coordinator).await?;
            match describe_consumer(&connection, group, coordinator).await {
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::GroupNotFound | ErrorKind::Unsupported
                    ) =>
                {
                    describe_classic(&connection, group, coordinator).await
                }
                result => result,
            }
        };
        let mut description = self.client.retrying(attempt).await?;
        description.assignor.take_if(|name| name.is_empty());
        description.members.sort_by(|a, b| a.id.cmp(&b.id));
        for member in &mut description.members {
            member.assignment.sort();
            // Brokers print the address as Java does, after a slash.
            member.host = member.host.trim_start_matches('/').into();
        }
        Ok(description)
    }

    /// Deletes a group with its offsets. Fails with [`ErrorKind::GroupNotEmpty`] while it has
    /// members.
    pub async fn delete_group(&self, group: &str) -> Result<()> {
        let request = DeleteGroupsRequest { groups_names: vec![group.into()] };
        let read = |response: DeleteGroupsResponse| {
            let code = only(response.results)?.error_code;
            check(code, format_args!("cannot delete group {group}"), explain(code))
        };
        let is_echo = |error: &Error| error.kind() == ErrorKind::GroupNotFound;
        // This shows that the group existed, which a retry could not tell afterwards.
        self.describe_group(group).await?;
        self.change(Recipient::Coordinator(group), &request, read, is_echo).await.map(drop)
    }

    async fn groups_of(&self, node: i32) -> Result<Vec<GroupSummary>> {
        let connection = self.client.connection(node).await?;
        let response = connection.send(&ListGroupsRequest::default()).await?;
        check(response.error_code, format_args!("cannot list the groups of broker {node}"), None)?;
        let groups = response.groups.into_iter().map(|row| GroupSummary {
            id: row.group_id,
            state: row.group_state,
            protocol: match row.group_type.as_str() {
                "" => CLASSIC.into(),
                name => name.to_lowercase(),
            },
            coordinator: node,
        });
        Ok(groups.collect())
    }
}

/// Words for the refusals that come in responses with no room for the broker's own.
pub(super) fn explain(code: ErrorCode) -> Option<&'static str> {
    match code {
        ErrorCode::NON_EMPTY_GROUP => Some("the group has members: stop them first"),
        ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC => Some("a member still subscribes to the topic"),
        _ => None,
    }
}

async fn describe_consumer(
    connection: &Connection,
    group: &str,
    coordinator: i32,
) -> Result<GroupDescription> {
    let request =
        ConsumerGroupDescribeRequest { group_ids: vec![group.into()], ..Default::default() };
    let row = only(connection.send(&request).await?.groups)?;
    check(
        row.error_code,
        format_args!("cannot describe group {group}"),
        row.error_message.as_deref(),
    )?;
    let members = row.members.into_iter().map(|member| {
        let assignment = member.assignment.topic_partitions.iter().flat_map(|topic| {
            topic.partitions.iter().map(|id| TopicPartition::new(topic.topic_name.as_str(), *id))
        });
        GroupMember {
            assignment: assignment.collect(),
            id: member.member_id,
            instance_id: member.instance_id,
            client_id: member.client_id,
            host: member.client_host,
        }
    });
    Ok(GroupDescription {
        id: group.into(),
        state: row.group_state,
        protocol: CONSUMER.into(),
        coordinator,
        assignor: Some(row.assignor_name),
        members: members.collect(),
    })
}

async fn describe_classic(
    connection: &Connection,
    group: &str,
    coordinator: i32,
) -> Result<GroupDescription> {
    let request = DescribeGroupsRequest { groups: vec![group.into()], ..Default::default() };
    let row = only(connection.send(&request).await?.groups)?;
    // Before version 6 a missing group is no error.
    let is_dead = row.error_code == ErrorCode::NONE && row.group_state == "Dead";
    let code = if is_dead { ErrorCode::GROUP_ID_NOT_FOUND } else { row.error_code };
    check(code, format_args!("cannot use group {group}"), row.error_message.as_deref())?;

    // The members choose these bytes, so bad ones must not hide the rest of the description.
    let has_consumers = row.protocol_type == CONSUMER;
    let members = row.members.into_iter().map(|member| GroupMember {
        assignment: match has_consumers {
            true => decode_assignment(&member.member_assignment).unwrap_or_default(),
            false => Vec::new(),
        },
        id: member.member_id,
        instance_id: member.group_instance_id,
        client_id: member.client_id,
        host: member.client_host,
    });
    Ok(GroupDescription {
        id: group.into(),
        state: row.group_state,
        protocol: CLASSIC.into(),
        coordinator,
        assignor: Some(row.protocol_data),
        members: members.collect(),
    })
}
