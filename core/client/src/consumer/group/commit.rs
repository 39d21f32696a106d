//! Committing offsets. One task sends them all in turn, so an old commit never overtakes a new one.

use std::collections::BTreeMap;
use std::time::Duration;

use millrace_protocol::messages::OffsetCommitRequest;
use millrace_protocol::messages::offset_commit::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use millrace_protocol::{ErrorCode, TopicId};
use tokio::sync::{mpsc, oneshot};

use super::coordinator::Coordinator;
use super::{Generation, Retry};
use crate::consumer::config::invalid;
use crate::consumer::place::Place;
use crate::consumer::stopped;
use crate::partition::by_topic;
use crate::{Client, Error, ErrorKind, Result, TopicPartition};

/// More can wait only if callers gave theirs up. Further ones then wait for room.
const QUEUED_COMMITS: usize = 16;

#[derive(Clone, Debug, Default)]
pub(in crate::consumer) struct Commit {
    pub generation: Generation,
    offsets: Vec<(TopicPartition, i64, Option<TopicId>)>,
}

impl Commit {
    pub(in crate::consumer) fn of_places<'a>(
        generation: Generation,
        places: impl Iterator<Item = (&'a TopicPartition, Place)>,
    ) -> Self {
        let known =
            places.filter_map(|(partition, at)| Some((partition.clone(), at.offset?, at.topic_id)));
        Self { generation, offsets: known.collect() }
    }

    /// A coordinator lets a member commit for any partition, even one that has gone to another.
    /// So that is checked here, with `is_owned`.
    pub(in crate::consumer) fn of_offsets(
        generation: Generation,
        offsets: impl IntoIterator<Item = (TopicPartition, i64)>,
        is_owned: impl Fn(&TopicPartition) -> bool,
    ) -> Result<Self> {
        let offsets = BTreeMap::from_iter(offsets);
        let checked = offsets.into_iter().map(|(partition, offset)| {
            if offset < 0 {
                return Err(invalid(format!("offset {offset} for {partition} is negative")));
            }
            if !is_owned(&partition) {
                let message = format!("cannot commit: the group has not assigned {partition} here");
                return Err(Error::new(ErrorKind::Rebalanced, message));
            }
            Ok((partition, offset, None))
        });
        Ok(Self { generation, offsets: checked.collect::<Result<_>>()? })
    }

    /// Offsets are committed by name, and one in a deleted topic must not reach its successor.
    pub(in crate::consumer) async fn current(
        &self,
        client: &Client,
    ) -> Result<Vec<(TopicPartition, i64)>> {
        let mut offsets = Vec::new();
        for run in self.offsets.chunk_by(|a, b| a.0.topic == b.0.topic) {
            let mut current = None;
            if run.iter().any(|(_, _, id)| id.is_some()) {
                match client.topic(&run[0].0.topic).await {
                    Err(error) if error.kind() == ErrorKind::TopicNotFound => continue,
                    view => current = Some(view?.id),
                }
            }
            let valid = run.iter().filter(|(_, _, id)| id.is_none() || *id == current);
            offsets.extend(valid.map(|(partition, offset, _)| (partition.clone(), *offset)));
        }
        Ok(offsets)
    }
}

type Job = (Commit, Option<oneshot::Sender<Result<()>>>);

/// The task ends once every clone is dropped and what is queued has been sent.
#[derive(Clone, Debug)]
pub(in crate::consumer) struct Committer(mpsc::Sender<Job>);

impl Committer {
    pub(in crate::consumer) fn spawn(client: &Client, group: String) -> Self {
        let (sender, mut jobs) = mpsc::channel::<Job>(QUEUED_COMMITS);
        let mut coordinator = Coordinator::new(client.clone(), group);
        client.runtime().spawn(async move {
            while let Some((commit, reply)) = jobs.recv().await {
                match (send(&mut coordinator, commit).await, reply) {
                    (result, Some(reply)) => drop(reply.send(result)),
                    (Err(error), None) => tracing::warn!("an automatic commit failed: {error}"),
                    (Ok(()), None) => {}
                }
            }
        });
        Self(sender)
    }

    pub(in crate::consumer) async fn commit(&self, commit: Commit) -> Result<()> {
        let (reply, result) = oneshot::channel();
        self.0.send((commit, Some(reply))).await.map_err(|_| stopped())?;
        result.await.map_err(|_| stopped())?
    }

    /// Queues a commit that nobody waits for, if there is room.
    pub(in crate::consumer) fn submit(&self, commit: Commit) {
        let _ = self.0.try_send((commit, None));
    }

    pub(in crate::consumer) fn has_backlog(&self) -> bool {
        self.0.capacity() < QUEUED_COMMITS
    }

    /// Waits for all that is queued.
    pub(super) async fn settle(&self) {
        let _ = self.commit(Commit::default()).await;
    }
}

async fn send(coordinator: &mut Coordinator, commit: Commit) -> Result<()> {
    let mut retry = Retry::new(&coordinator.client);
    loop {
        match attempt(coordinator, &commit).await {
            Err(error) => retry.after(error).await?,
            Ok(()) => return Ok(()),
        }
    }
}

async fn attempt(coordinator: &mut Coordinator, commit: &Commit) -> Result<()> {
    let offsets = commit.current(&coordinator.client).await?;
    let rows = offsets.iter().map(|(partition, offset)| {
        let row = OffsetCommitRequestPartition {
            partition_index: partition.partition,
            committed_offset: *offset,
            committed_metadata: Some(String::new()),
            ..OffsetCommitRequestPartition::default()
        };
        (partition, row)
    });
    let topics = Vec::from_iter(
        by_topic(rows).map(|(name, partitions)| OffsetCommitRequestTopic { name, partitions }),
    );
    if topics.is_empty() {
        return Ok(());
    }
    let request = OffsetCommitRequest {
        group_id: coordinator.group.clone(),
        generation_id_or_member_epoch: commit.generation.id,
        member_id: commit.generation.member.clone(),
        topics,
        ..OffsetCommitRequest::default()
    };
    for topic in coordinator.call(&request, Duration::ZERO).await?.topics {
        for answer in topic.partitions {
            if answer.error_code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION {
                // Says which of the two is missing, unless the coordinator only lags.
                let view = coordinator.client.refresh(&topic.name).await?;
                view.partition(answer.partition_index)?;
                let message = format!("the coordinator does not know topic {} yet", topic.name);
                return Err(Error::new(ErrorKind::Unavailable, message));
            }
            coordinator.check(answer.error_code)?;
        }
    }
    Ok(())
}
