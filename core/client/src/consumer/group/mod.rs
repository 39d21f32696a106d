//! Membership of a group, under Kafka's classic protocol with eager rebalances.
//!
//! A task joins and sends heartbeats. It works in rounds: it joins, holds its partitions, asks for
//! them back, and begins the next round only when the application has let go of them.

pub(super) mod assignor;
mod commit;
mod coordinator;
mod join;
mod member;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::Instant;

pub(super) use self::commit::{Commit, Committer};
use self::member::Member;
use super::place::Place;
use super::{ConsumerConfig, stopped};
use crate::backoff::Backoff;
use crate::{Client, Error, Result, TopicPartition};

/// What a coordinator fences commits with. The default is for a consumer that is no member.
#[derive(Clone, Debug)]
pub(super) struct Generation {
    pub id: i32,
    pub member: String,
}

impl Default for Generation {
    fn default() -> Self {
        Self { id: -1, member: String::new() }
    }
}

#[derive(Clone, Debug)]
pub(super) enum Standing {
    Holding(Generation, Vec<(TopicPartition, Place)>),
    /// The round is over, but commits are still taken.
    Revoking,
    /// The round is over, and others may have the partitions already.
    Lost,
    /// The round is over without having given any partitions.
    Failed(Error),
}

/// From the application to the task.
#[derive(Clone, Debug)]
struct Wishes {
    topics: BTreeSet<String>,
    /// The round that may be begun.
    round: u64,
}

/// When the application last polled.
#[derive(Debug)]
struct Pulse {
    origin: Instant,
    elapsed_ms: AtomicU64,
}

impl Pulse {
    fn last(&self) -> Instant {
        self.origin + Duration::from_millis(self.elapsed_ms.load(Ordering::Relaxed))
    }
}

/// The application's end of the task, which leaves the group when this is dropped.
#[derive(Debug)]
pub(super) struct Membership {
    wishes: watch::Sender<Wishes>,
    standing: watch::Receiver<(u64, Standing)>,
    pulse: Arc<Pulse>,
    task: JoinHandle<()>,
    round: u64,
}

impl Membership {
    /// It does not join until [`Self::rejoin`].
    pub(super) fn spawn(
        client: &Client,
        config: &ConsumerConfig,
        committer: &Committer,
        topics: BTreeSet<String>,
    ) -> Self {
        let (wishes, heard) = watch::channel(Wishes { topics, round: 0 });
        let (told, standing) = watch::channel((0, Standing::Lost));
        let pulse = Arc::new(Pulse { origin: Instant::now(), elapsed_ms: AtomicU64::new(0) });
        let member = Member::new(client, config, committer, heard, told, pulse.clone());
        Self { wishes, standing, pulse, task: client.runtime().spawn(member.run()), round: 0 }
    }

    pub(super) fn change_topics(&self, topics: BTreeSet<String>) {
        self.wishes.send_modify(|wishes| wishes.topics = topics);
    }

    pub(super) fn rejoin(&mut self) {
        self.round += 1;
        self.wishes.send_modify(|wishes| wishes.round = self.round);
    }

    pub(super) fn note_poll(&self, now: Instant) {
        let elapsed = now.duration_since(self.pulse.origin);
        self.pulse.elapsed_ms.store(elapsed.as_millis() as u64, Ordering::Relaxed);
    }

    /// The standing in this round, if it has changed. Otherwise this is one atomic load.
    #[inline]
    pub(super) fn news(&mut self) -> Result<Option<Standing>> {
        if !self.standing.has_changed().map_err(|_| stopped())? {
            return Ok(None);
        }
        let (round, standing) = &*self.standing.borrow_and_update();
        Ok((*round == self.round).then(|| standing.clone()))
    }

    /// Waits until there may be [`Self::news`]. Cancel-safe.
    pub(super) async fn change(&mut self) {
        let _ = self.standing.changed().await;
        self.standing.mark_changed();
    }

    pub(super) async fn leave(self) {
        drop(self.wishes);
        let _ = self.task.await;
    }
}

/// Paces attempts that need their state in between, which `Client::retrying` cannot lend.
struct Retry {
    backoff: Backoff,
    patience: Duration,
    first_failure: Option<Instant>,
}

impl Retry {
    fn new(client: &Client) -> Self {
        let patience = client.config().retry_timeout;
        Self { backoff: Backoff::new(), patience, first_failure: None }
    }

    /// Pauses, or gives the error back if it is final or has lasted too long.
    async fn after(&mut self, error: Error) -> Result<()> {
        let lasted = self.first_failure.get_or_insert_with(Instant::now).elapsed();
        if !error.is_retriable() || lasted >= self.patience {
            return Err(error);
        }
        tokio::time::sleep(self.backoff.next()).await;
        Ok(())
    }
}
