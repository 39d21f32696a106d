//! Entering a group's next generation, and dividing its partitions if chosen to.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use millrace_protocol::messages::join_group::{JoinGroupRequestProtocol, JoinGroupResponseMember};
use millrace_protocol::messages::sync_group::SyncGroupRequestAssignment;
use millrace_protocol::messages::{JoinGroupRequest, SyncGroupRequest};
use millrace_protocol::{ErrorCode, TopicId};

use super::assignor::assign;
use super::coordinator::Coordinator;
use super::{Generation, Retry};
use crate::consumer::protocol::{
    PROTOCOL_TYPE, decode_assignment, decode_subscription, encode_assignment, encode_subscription,
};
use crate::consumer::{Assignor, ConsumerConfig};
use crate::{Client, ErrorKind, Result, TopicPartition};

/// Topics with their ids and partition counts, or `None` for those that are not there.
pub(super) type Census = BTreeMap<String, Option<(TopicId, usize)>>;

#[derive(Debug)]
pub(super) struct Joined {
    pub generation: Generation,
    pub partitions: Vec<TopicPartition>,
    /// What the partitions were divided by. Empty unless this member leads, as only a leader can
    /// start a rebalance without changing its subscription.
    pub census: Census,
}

/// `member` is its id, which the coordinator gives and takes.
pub(super) async fn join(
    coordinator: &mut Coordinator,
    config: &ConsumerConfig,
    member: &mut String,
    topics: &BTreeSet<String>,
) -> Result<Joined> {
    let mut retry = Retry::new(&coordinator.client);
    loop {
        let error = match attempt(coordinator, config, member, topics).await {
            Ok(joined) => return Ok(joined),
            Err(error) => error,
        };
        match error.kafka_code().map(ErrorCode) {
            Some(ErrorCode::UNKNOWN_MEMBER_ID) if !member.is_empty() => member.clear(),
            Some(
                ErrorCode::MEMBER_ID_REQUIRED
                | ErrorCode::REBALANCE_IN_PROGRESS
                | ErrorCode::ILLEGAL_GENERATION,
            ) => retry = Retry::new(&coordinator.client),
            _ => retry.after(error).await?,
        }
    }
}

async fn attempt(
    coordinator: &mut Coordinator,
    config: &ConsumerConfig,
    member: &mut String,
    topics: &BTreeSet<String>,
) -> Result<Joined> {
    let name = config.assignor.name().to_owned();
    let metadata = encode_subscription(topics);
    let request = JoinGroupRequest {
        group_id: coordinator.group.clone(),
        session_timeout_ms: config.session_timeout.as_millis() as i32,
        rebalance_timeout_ms: config.max_poll_interval.as_millis() as i32,
        member_id: member.clone(),
        protocol_type: PROTOCOL_TYPE.to_owned(),
        protocols: vec![JoinGroupRequestProtocol { name: name.clone(), metadata }],
        ..JoinGroupRequest::default()
    };
    let joined = coordinator.call(&request, config.max_poll_interval).await?;
    if matches!(joined.error_code, ErrorCode::NONE | ErrorCode::MEMBER_ID_REQUIRED) {
        *member = joined.member_id;
    }
    coordinator.check(joined.error_code)?;

    let (assignments, census) = if joined.leader == *member {
        divide(&coordinator.client, config.assignor, joined.members).await?
    } else {
        Default::default()
    };
    let request = SyncGroupRequest {
        group_id: coordinator.group.clone(),
        generation_id: joined.generation_id,
        member_id: member.clone(),
        protocol_type: Some(PROTOCOL_TYPE.to_owned()),
        protocol_name: Some(name),
        assignments,
        ..SyncGroupRequest::default()
    };
    let synced = coordinator.call(&request, config.max_poll_interval).await?;
    coordinator.check(synced.error_code)?;
    let generation = Generation { id: joined.generation_id, member: member.clone() };
    Ok(Joined { generation, partitions: decode_assignment(&synced.assignment)?, census })
}

async fn divide(
    client: &Client,
    assignor: Assignor,
    mut members: Vec<JoinGroupResponseMember>,
) -> Result<(Vec<SyncGroupRequestAssignment>, Census)> {
    // Static members go first and by their lasting names, so that a restart moves nothing.
    members.sort_by_cached_key(|member| {
        let instance = member.group_instance_id.clone();
        (instance.is_none(), instance, member.member_id.clone())
    });
    let subscriptions = Vec::from_iter(members.iter().map(|member| {
        decode_subscription(&member.metadata).unwrap_or_else(|error| {
            tracing::warn!("member {} gets no partitions: {error}", member.member_id);
            BTreeSet::new()
        })
    }));
    let census = census(client, BTreeSet::from_iter(subscriptions.iter().flatten())).await?;
    let topics = census.iter().filter_map(|(name, found)| Some((name.as_str(), (*found)?.1)));
    let shares = assign(assignor, &subscriptions, &Vec::from_iter(topics));
    let assignments = members.into_iter().zip(shares).map(|(member, share)| {
        let assignment = encode_assignment(&share);
        SyncGroupRequestAssignment { member_id: member.member_id, assignment }
    });
    Ok((assignments.collect(), census))
}

/// A forbidden topic is left out of every assignment, so its subscriber would wait in silence.
pub(super) async fn check_allowed(client: &Client, topics: &BTreeSet<String>) -> Result<()> {
    let views = join_all(Vec::from_iter(topics.iter().map(|name| client.topic(name)))).await;
    views.into_iter().filter_map(Result::err).find(|error| error.is_refusal()).map_or(Ok(()), Err)
}

/// One member's bad or forbidden topic must not stop the group, so it counts as missing.
pub(super) async fn census(client: &Client, topics: BTreeSet<&String>) -> Result<Census> {
    let views = join_all(Vec::from_iter(topics.iter().map(|name| client.refresh(name)))).await;
    let entries = topics.into_iter().zip(views).map(|(name, view)| match view {
        Ok(view) => Ok((name.clone(), Some((view.id, view.partitions.len())))),
        Err(error) => match error.kind() {
            ErrorKind::TopicNotFound | ErrorKind::NotAuthorized | ErrorKind::InvalidArgument => {
                Ok((name.clone(), None))
            }
            _ => Err(error),
        },
    });
    entries.collect()
}
