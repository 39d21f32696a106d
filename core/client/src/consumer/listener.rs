//! Callbacks for an application that keeps state for its partitions.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::sync::Mutex;

use super::group::{Commit, Committer, Generation};
use super::place::{Place, locate, not_assigned};
use super::{Isolation, Position};
use crate::{Client, Result, TopicPartition};

/// Hears of rebalances. Its methods run inside [`Consumer::poll`](super::Consumer::poll), so no
/// message is handed out meanwhile, and they count toward `max_poll_interval`.
///
/// A rebalance takes all of a member's partitions, even those that it then gets back. If a poll is
/// dropped during a callback, the next poll continues that callback.
pub trait RebalanceListener: Send + 'static {
    /// These are now the consumer's partitions. There may be none.
    fn on_assigned(
        &mut self,
        partitions: &[TopicPartition],
        context: &mut RebalanceContext,
    ) -> impl Future<Output = ()> + Send {
        let _ = (partitions, context);
        async {}
    }

    /// The partitions are about to go, for a rebalance or because the consumer is closing. This is
    /// the last chance to commit.
    fn on_revoked(
        &mut self,
        partitions: &[TopicPartition],
        context: &mut RebalanceContext,
    ) -> impl Future<Output = ()> + Send {
        let _ = (partitions, context);
        async {}
    }

    /// The group has dropped the consumer, and others may be reading the partitions already.
    fn on_lost(&mut self, partitions: &[TopicPartition]) -> impl Future<Output = ()> + Send {
        let _ = partitions;
        async {}
    }
}

/// What a [`RebalanceListener`] can do with the consumer that calls it.
#[derive(Debug)]
pub struct RebalanceContext {
    pub(super) client: Client,
    pub(super) isolation: Isolation,
    pub(super) committer: Committer,
    pub(super) generation: Generation,
    /// In order.
    pub(super) places: Vec<(TopicPartition, Place)>,
    pub(super) seeks: Vec<(TopicPartition, i64)>,
}

impl RebalanceContext {
    /// The offset of the next message, if the partition is assigned and that is known yet.
    pub fn position(&self, partition: &TopicPartition) -> Option<i64> {
        self.places[self.index(partition).ok()?].1.offset
    }

    /// Like [`Consumer::seek`](super::Consumer::seek).
    pub async fn seek(&mut self, partition: &TopicPartition, position: Position) -> Result<()> {
        let index = self.index(partition)?;
        let offset = locate(&self.client, self.isolation, partition, position).await?;
        self.places[index].1 = Place::at(offset);
        self.seeks.push((partition.clone(), offset));
        Ok(())
    }

    /// Like [`Consumer::commit`](super::Consumer::commit).
    pub async fn commit(&mut self) -> Result<()> {
        let places = self.places.iter().map(|(partition, place)| (partition, *place));
        let commit = Commit::of_places(self.generation.clone(), places);
        self.committer.commit(commit).await
    }

    /// Like [`Consumer::commit_offsets`](super::Consumer::commit_offsets).
    pub async fn commit_offsets(
        &mut self,
        offsets: impl IntoIterator<Item = (TopicPartition, i64)>,
    ) -> Result<()> {
        let is_owned = |partition: &_| self.index(partition).is_ok();
        let commit = Commit::of_offsets(self.generation.clone(), offsets, is_owned)?;
        self.committer.commit(commit).await
    }

    fn index(&self, partition: &TopicPartition) -> Result<usize> {
        let found = self.places.binary_search_by(|(other, _)| other.cmp(partition));
        found.map_err(|_| not_assigned(partition))
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Change {
    Assigned,
    Revoked,
    Lost,
}

/// A callback under way, which ends with its seeks. It owns all that it uses, so it outlives a
/// dropped poll.
pub(super) type Callback = BoxFuture<'static, Vec<(TopicPartition, i64)>>;

pub(super) type Listener = Box<dyn Fn(Change, RebalanceContext) -> Callback + Send + Sync>;

pub(super) fn erase(listener: impl RebalanceListener) -> Listener {
    let shared = Arc::new(Mutex::new(listener));
    Box::new(move |change, mut context| {
        let shared = shared.clone();
        Box::pin(async move {
            let mut listener = shared.lock().await;
            let partitions = Vec::from_iter(context.places.iter().map(|(it, _)| it.clone()));
            match change {
                Change::Assigned => listener.on_assigned(&partitions, &mut context).await,
                Change::Revoked => listener.on_revoked(&partitions, &mut context).await,
                Change::Lost => listener.on_lost(&partitions).await,
            }
            context.seeks
        })
    })
}
