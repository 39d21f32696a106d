//! What makes a heartbeat invalid, whatever its group is like.

use millrace_protocol::ErrorCode;
use millrace_protocol::messages::ConsumerGroupHeartbeatRequest;

use super::member::{AWAY, JOINING};
use crate::GroupError;
use crate::assignors::Assignor;
use crate::limits::{ID_BYTES, SUBSCRIPTION_BYTES};

/// From this version on, members make up their own ids.
const OWN_ID_VERSION: i16 = 1;

pub(super) fn check(
    request: &ConsumerGroupHeartbeatRequest,
    version: i16,
) -> Result<(), GroupError> {
    let joins = request.member_epoch == JOINING;
    let optional = || [&request.instance_id, &request.rack_id].into_iter().flatten();
    let names = || request.subscribed_topic_names.iter().flatten();
    let faults = [
        (request.group_id.is_empty(), "the group id is empty"),
        (
            request.member_id.is_empty() && (!joins || version >= OWN_ID_VERSION),
            "the member id is empty",
        ),
        (optional().any(String::is_empty), "the instance id or the rack is empty"),
        (optional().chain([&request.member_id]).any(|id| id.len() > ID_BYTES), "an id is too long"),
        (request.member_epoch < AWAY, "the member epoch is below -2"),
        (
            request.member_epoch == AWAY && request.instance_id.is_none(),
            "only a member with an instance id can keep its place",
        ),
        (request.rebalance_timeout_ms < -1, "the rebalance timeout is negative"),
        (joins && request.rebalance_timeout_ms == -1, "a join must give a rebalance timeout"),
        (
            joins && request.topic_partitions.as_ref().is_none_or(|owned| !owned.is_empty()),
            "a join must give an empty list of owned partitions",
        ),
        (
            joins
                && request.subscribed_topic_names.is_none()
                && request.subscribed_topic_regex.is_none(),
            "a join must give topics or a regular expression",
        ),
        (
            names().map(|name| name.len() + 2).sum::<usize>() > SUBSCRIPTION_BYTES
                || names().any(|name| name.len() > ID_BYTES),
            "the subscription is too large",
        ),
    ];
    if let Some((_, message)) = faults.into_iter().find(|(is_faulty, _)| *is_faulty) {
        return Err(GroupError::new(ErrorCode::INVALID_REQUEST, message));
    }
    let known = Assignor::ALL.map(Assignor::name);
    if request.server_assignor.as_deref().is_some_and(|wish| !known.contains(&wish)) {
        let message = format!("the assignor must be {}", known.join(" or "));
        return Err(GroupError::new(ErrorCode::UNSUPPORTED_ASSIGNOR, message));
    }
    Ok(())
}
