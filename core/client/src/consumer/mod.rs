//! Reading topics, alone or in a group.
//!
//! The application's task owns the positions and decodes the records. Up to three tasks work for
//! it: one fetches, one commits, and one keeps it in its group.

mod aborts;
mod buffer;
mod chunk;
mod config;
mod fetch;
mod group;
mod listener;
mod message;
mod place;
mod polling;
pub(crate) mod protocol;
#[cfg(test)]
mod tests;
mod transacting;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Mutex;

use tokio::time::Instant;

use self::buffer::Buffer;
pub use self::config::{Assignor, ConsumerConfig, Isolation, OffsetReset, Position};
use self::config::{END, invalid};
use self::group::{Commit, Committer, Generation, Membership, Standing};
use self::listener::{Callback, Change, Listener};
pub use self::listener::{RebalanceContext, RebalanceListener};
pub use self::message::Message;
use self::place::{locate, no_offset, starts};
pub(crate) use self::polling::Event;
use self::polling::Tenure;
pub(crate) use self::transacting::GroupOffsets;
use self::transacting::Uncovered;
use crate::{Client, Error, ErrorKind, Result, TopicPartition};

/// Reads partitions that it is [assigned](Self::assign), or its share of topics that a group
/// [subscribes](Self::subscribe) to.
///
/// ```
/// use std::time::Duration;
///
/// use millrace_client::{Client, Consumer, ConsumerConfig};
///
/// # millrace_sandbox::run(async |address| {
/// let client = Client::connect(address).await?;
/// # let producer = millrace_client::Producer::new(&client, Default::default())?;
/// # producer.send(millrace_client::Record::new("orders", "two teas")).await?;
/// let mut consumer = Consumer::new(&client, ConsumerConfig::new().group("billing"))?;
/// consumer.subscribe(["orders"]).await?;
/// for message in consumer.poll(Duration::from_secs(10)).await? {
///     println!("{}: {:?}", message.offset(), message.value());
/// }
/// consumer.close().await?;
/// # Ok(())
/// # });
/// ```
///
/// Dropping it commits nothing more, and leaves the group if the runtime lives long enough.
pub struct Consumer {
    client: Client,
    config: ConsumerConfig,
    buffer: Buffer,
    /// There is one if there is a group.
    committer: Option<Committer>,
    /// There is one once it has subscribed.
    membership: Option<Membership>,
    tenure: Tenure,
    uncovered: Uncovered,
    listener: Option<Listener>,
    /// Never locked. The mutex only makes the consumer `Sync`.
    callback: Option<Mutex<Callback>>,
    next_commit: Option<Instant>,
    next_yield: Option<Instant>,
}

impl Consumer {
    /// A consumer with no partitions yet.
    pub fn new(client: &Client, config: ConsumerConfig) -> Result<Self> {
        let config = config.checked()?;
        let committer = config.group.clone().map(|group| Committer::spawn(client, group));
        let now = Instant::now();
        Ok(Self {
            client: client.clone(),
            buffer: Buffer::new(client, config.offset_reset, config.isolation),
            next_commit: committer.as_ref().and(config.auto_commit).map(|interval| now + interval),
            committer,
            membership: None,
            tenure: Tenure::Holding(Generation::default()),
            uncovered: Uncovered::None,
            listener: None,
            callback: None,
            next_yield: None,
            config,
        })
    }

    pub(crate) fn has_group(&self) -> bool {
        self.committer.is_some()
    }

    /// Reads exactly these partitions, without joining a group. Those that it already had keep
    /// their positions. Others start at the group's committed offset, or by [`OffsetReset`].
    ///
    /// Fails with [`ErrorKind::TopicNotFound`] or [`ErrorKind::InvalidPartition`] if one does not
    /// exist, and then changes nothing.
    pub async fn assign(
        &mut self,
        partitions: impl IntoIterator<Item = TopicPartition>,
    ) -> Result<()> {
        let partitions = BTreeSet::from_iter(partitions);
        if self.membership.is_some() {
            return Err(invalid("a consumer that has subscribed cannot be assigned partitions"));
        }
        let (mut places, mut fresh) = (Vec::new(), Vec::new());
        for partition in partitions {
            match self.buffer.place(&partition) {
                Ok(place) => places.push((partition, place)),
                Err(_) => fresh.push(partition),
            }
        }
        for run in Vec::from_iter(fresh.chunk_by(|a, b| a.topic == b.topic)) {
            let view = self.client.retrying(|| self.client.refresh(&run[0].topic)).await?;
            for partition in run {
                view.partition(partition.partition)?;
            }
        }
        places.extend(starts(&self.client, &self.config, fresh).await?);
        self.commit_automatically();
        self.buffer.replace(places);
        Ok(())
    }

    /// Shares these topics with the other members of the group, which the next poll joins. A topic
    /// that does not exist is not created, and is read once it appears. Subscribing again replaces
    /// the topics, and removes any listener.
    pub async fn subscribe(
        &mut self,
        topics: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<()> {
        self.enter(names(topics), None).await
    }

    /// Like [`Self::subscribe`], and tells `listener` of each rebalance.
    pub async fn subscribe_with(
        &mut self,
        topics: impl IntoIterator<Item = impl AsRef<str>>,
        listener: impl RebalanceListener,
    ) -> Result<()> {
        self.enter(names(topics), Some(listener::erase(listener))).await
    }

    async fn enter(&mut self, topics: BTreeSet<String>, listener: Option<Listener>) -> Result<()> {
        let committer = self.committer()?.clone();
        if topics.is_empty() {
            return Err(invalid("a subscription needs at least one topic"));
        }
        if self.membership.is_none() && self.buffer.places().next().is_some() {
            return Err(invalid("a consumer that has been assigned partitions cannot subscribe"));
        }
        for topic in &topics {
            match self.client.retrying(|| self.client.refresh(topic)).await {
                Err(error) if error.kind() != ErrorKind::TopicNotFound => return Err(error),
                _ => {}
            }
        }
        self.listener = listener;
        if let Some(membership) = &self.membership {
            membership.change_topics(topics);
        } else {
            let membership = Membership::spawn(&self.client, &self.config, &committer, topics);
            (self.membership, self.tenure) = (Some(membership), Tenure::Ended);
        }
        Ok(())
    }

    /// The partitions that it reads, in order. In a group they change only during a poll.
    pub fn assignment(&self) -> Vec<TopicPartition> {
        self.buffer.places().map(|(partition, _)| partition.clone()).collect()
    }

    /// The offset from which an assigned partition is read next: just past the last message that
    /// the application was handed, however much has been fetched ahead.
    pub async fn position(&mut self, partition: &TopicPartition) -> Result<i64> {
        if let Some(offset) = self.buffer.place(partition)?.offset {
            return Ok(offset);
        }
        let time = self.config.offset_reset.timestamp().ok_or_else(|| no_offset(partition))?;
        let asked = [(partition.clone(), time)];
        let offset = self.client.visible_offsets(self.config.isolation, &asked).await?[0];
        self.buffer.seek(partition, offset).map(|()| offset)
    }

    /// Moves an assigned partition's position, and discards what was fetched ahead. An offset
    /// outside the log is found out by a later poll, and handled by [`OffsetReset`].
    pub async fn seek(&mut self, partition: &TopicPartition, position: Position) -> Result<()> {
        self.buffer.place(partition)?;
        let offset = locate(&self.client, self.config.isolation, partition, position).await?;
        self.buffer.seek(partition, offset)
    }

    /// For each partition, assigned or not, the offset after the last that can be read. With
    /// [`Isolation::Committed`] that is its stable offset.
    pub async fn end_offsets(&mut self, partitions: &[TopicPartition]) -> Result<Vec<i64>> {
        let asked = Vec::from_iter(partitions.iter().map(|partition| (partition.clone(), END)));
        self.client.visible_offsets(self.config.isolation, &asked).await
    }

    /// The group's committed offset for any partition, if it has one. If an open transaction is
    /// about to change it, this waits for that to end.
    pub async fn committed(&mut self, partition: &TopicPartition) -> Result<Option<i64>> {
        let group = self.config.group.as_deref().ok_or_else(no_group)?;
        let asked = std::slice::from_ref(partition);
        let offsets = self.client.stable_offsets(group, asked).await?;
        Ok(offsets.get(partition).copied())
    }

    /// Commits the position of every assigned partition. If the future is dropped, that may still
    /// happen, though never after a later commit.
    ///
    /// Fails with [`ErrorKind::Rebalanced`] if the group has gone on without this consumer, whose
    /// messages since the last commit will then be read again.
    pub async fn commit(&mut self) -> Result<()> {
        let commit = self.positions()?;
        self.committer()?.commit(commit).await
    }

    /// Commits offsets, each that of the next message to read. A consumer that has subscribed may
    /// commit only for its own partitions, and otherwise gets [`ErrorKind::Rebalanced`].
    pub async fn commit_offsets(
        &mut self,
        offsets: impl IntoIterator<Item = (TopicPartition, i64)>,
    ) -> Result<()> {
        let committer = self.committer()?;
        let commit = self.checked(offsets)?;
        committer.commit(commit).await
    }

    /// Commits if commits are automatic, tells the listener, and leaves the group so that others
    /// take over at once. An error is that commit's: the rest is done regardless.
    pub async fn close(mut self) -> Result<()> {
        self.finish_callback().await;
        let is_lost = matches!(self.news(), Ok(Some(Standing::Lost)));
        let mut outcome = Ok(());
        if self.buffer.places().next().is_some() {
            if self.next_commit.is_some() {
                outcome = self.commit().await;
            }
            if let Tenure::Holding(_) = self.tenure {
                self.begin_callback(if is_lost { Change::Lost } else { Change::Revoked });
                self.finish_callback().await;
            }
        }
        if let Some(membership) = self.membership.take() {
            membership.leave().await;
        }
        outcome
    }

    fn committer(&self) -> Result<&Committer> {
        self.committer.as_ref().ok_or_else(no_group)
    }

    fn generation(&self) -> Result<Generation> {
        match &self.tenure {
            Tenure::Holding(generation) | Tenure::Ending(generation) => Ok(generation.clone()),
            Tenure::Joining | Tenure::Ended => {
                let message = "cannot commit: the group has taken this consumer's partitions";
                Err(Error::new(ErrorKind::Rebalanced, message))
            }
        }
    }

    fn checked(&self, offsets: impl IntoIterator<Item = (TopicPartition, i64)>) -> Result<Commit> {
        let is_owned = |it: &_| self.membership.is_none() || self.buffer.place(it).is_ok();
        Commit::of_offsets(self.generation()?, offsets, is_owned)
    }

    fn positions(&self) -> Result<Commit> {
        if self.buffer.places().next().is_none() {
            return Ok(Commit::default());
        }
        Ok(Commit::of_places(self.generation()?, self.buffer.places()))
    }
}

impl fmt::Debug for Consumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Consumer")
            .field("config", &self.config)
            .field("assignment", &self.assignment())
            .finish_non_exhaustive()
    }
}

fn names(topics: impl IntoIterator<Item = impl AsRef<str>>) -> BTreeSet<String> {
    topics.into_iter().map(|topic| topic.as_ref().to_owned()).collect()
}

fn no_group() -> Error {
    invalid("this needs a group, which ConsumerConfig::group sets")
}

fn stopped() -> Error {
    Error::new(ErrorKind::Closed, "the consumer's background tasks have ended with their runtime")
}
