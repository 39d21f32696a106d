//! How far a partition has been read, and finding out where to start.

use std::time::UNIX_EPOCH;

use millrace_protocol::TopicId;

use super::config::{END, START, invalid};
use super::{ConsumerConfig, Isolation, Position};
use crate::{Client, Error, ErrorKind, Result, TopicPartition};

/// An offset, with what is needed to tell that it still means the same in a leader's log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Place {
    /// The next one to read. `None` leaves it to the reset policy.
    pub offset: Option<i64>,
    /// Of the batch that was read last.
    pub leader_epoch: Option<i32>,
    /// Known once a leader has answered for the offset.
    pub topic_id: Option<TopicId>,
}

impl Place {
    pub(super) fn at(offset: i64) -> Self {
        Self { offset: Some(offset), ..Self::default() }
    }
}

pub(super) async fn locate(
    client: &Client,
    isolation: Isolation,
    partition: &TopicPartition,
    position: Position,
) -> Result<i64> {
    let list =
        async |time| Ok(client.visible_offsets(isolation, &[(partition.clone(), time)]).await?[0]);
    match position {
        Position::Offset(offset @ 0..) => Ok(offset),
        Position::Offset(offset) => Err(invalid(format!("offset {offset} is negative"))),
        Position::Start => list(START).await,
        Position::End => list(END).await,
        Position::Time(time) => {
            // The end is taken first, so that a record written in between is not skipped.
            let end = list(END).await?;
            let since = time.duration_since(UNIX_EPOCH).unwrap_or_default();
            let found = list(i64::try_from(since.as_millis()).unwrap_or(i64::MAX)).await?;
            Ok(if found < 0 { end } else { found })
        }
    }
}

/// Where to start: at the committed offset, or else by the reset policy. If a leader is slow to
/// say where that is, it is left to the fetcher, so that one partition does not hold up the rest.
pub(super) async fn starts(
    client: &Client,
    config: &ConsumerConfig,
    partitions: Vec<TopicPartition>,
) -> Result<Vec<(TopicPartition, Place)>> {
    let mut offsets = match &config.group {
        Some(group) => client.stable_offsets(group, &partitions).await?,
        None => Default::default(),
    };
    if let Some(time) = config.offset_reset.timestamp() {
        let missing = partitions.iter().filter(|partition| !offsets.contains_key(partition));
        let asked = Vec::from_iter(missing.map(|partition| (partition.clone(), time)));
        let patience = client.config().request_timeout;
        let listing = client.visible_offsets(config.isolation, &asked);
        if !asked.is_empty()
            && let Ok(Ok(found)) = tokio::time::timeout(patience, listing).await
        {
            offsets.extend(asked.iter().map(|(partition, _)| partition.clone()).zip(found));
        }
    }
    let start = |partition| {
        let place = offsets.get(&partition).copied().map(Place::at).unwrap_or_default();
        (partition, place)
    };
    Ok(partitions.into_iter().map(start).collect())
}

pub(super) fn no_offset(partition: &TopicPartition) -> Error {
    let message = format!("{partition} has no committed offset, and the reset policy is to fail");
    Error::new(ErrorKind::NoOffset, message)
}

pub(super) fn not_assigned(partition: &TopicPartition) -> Error {
    invalid(format!("{partition} is not assigned to this consumer"))
}
