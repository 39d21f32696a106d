//! What happens inside a poll: rebalances, automatic commits, and waiting for messages.
//!
//! All state is in the consumer, and nothing is awaited once a message has been taken. That is
//! what makes a poll cancel-safe.

use std::future::pending;
use std::sync::PoisonError;
use std::time::Duration;

use futures_util::Stream;
use tokio::time::{Instant, sleep_until};

use super::group::{Generation, Standing};
use super::listener::{Change, RebalanceContext};
use super::transacting::Uncovered;
use super::{Consumer, Message};
use crate::{ErrorKind, Result, TopicPartition};

/// A poll that never has to wait still lets the fetcher and the heartbeats run this often, since
/// they may share its thread.
const YIELD_INTERVAL: Duration = Duration::from_millis(2);
/// A waiting poll shows that it is alive at least this often.
const MAX_NAP: Duration = Duration::from_secs(1);

/// A poll takes no further message after this much. The fetch buffer's limit is no bound on it,
/// since that counts compressed bytes.
const MAX_POLL_BYTES: usize = 16 << 20;

/// What a poll meets, for a caller that handles rebalances by itself.
#[derive(Debug)]
pub(crate) enum Event {
    Assigned(Vec<TopicPartition>),
    /// They stay assigned until the next call, so that the caller can commit.
    Revoked {
        partitions: Vec<TopicPartition>,
        lost: bool,
    },
    Messages(Vec<Message>),
    Idle,
}

/// Where the application is in a round of its group.
#[derive(Debug)]
pub(super) enum Tenure {
    Joining,
    Holding(Generation),
    /// The next poll lets go of the partitions and joins again.
    Ending(Generation),
    /// Likewise, but nothing may be committed.
    Ended,
}

enum Step {
    Message(Message),
    Changed(Change),
    Idle,
}

impl Consumer {
    /// The next messages, as soon as there are any, or none after `timeout`. Each partition's come
    /// in order. Cancel-safe.
    ///
    /// An error concerns one partition or the group, and does not end the consumer. Later polls
    /// try again, and read the other partitions meanwhile.
    pub async fn poll(&mut self, timeout: Duration) -> Result<Vec<Message>> {
        let first = self.next_message(Instant::now().checked_add(timeout)).await?;
        Ok(first.map(|first| self.gather(first)).unwrap_or_default())
    }

    /// The same messages and errors as [`Self::poll`], one at a time and without end. The position
    /// passes a message only when it is yielded, so dropping the stream loses nothing.
    pub fn stream(&mut self) -> impl Stream<Item = Result<Message>> + Send + Unpin + '_ {
        Box::pin(futures_util::stream::unfold(self, |consumer| async {
            let next = consumer.next_message(None).await.transpose()?;
            Some((next, consumer))
        }))
    }

    /// Like [`Self::poll`], but it returns rebalances and calls no listener.
    pub(crate) async fn next_event(&mut self, timeout: Duration) -> Result<Event> {
        Ok(match self.step(Instant::now().checked_add(timeout)).await? {
            Step::Message(first) => Event::Messages(self.gather(first)),
            Step::Changed(Change::Assigned) => Event::Assigned(self.assignment()),
            Step::Changed(change) => {
                let lost = matches!(change, Change::Lost);
                Event::Revoked { partitions: self.assignment(), lost }
            }
            Step::Idle => Event::Idle,
        })
    }

    fn gather(&mut self, first: Message) -> Vec<Message> {
        let mut bytes = first.size();
        let mut messages = vec![first];
        while messages.len() < self.config.max_poll_records
            && bytes < MAX_POLL_BYTES
            && let Some(message) = self.buffer.next_message()
        {
            bytes += message.size();
            messages.push(message);
        }
        messages
    }

    async fn next_message(&mut self, deadline: Option<Instant>) -> Result<Option<Message>> {
        loop {
            self.finish_callback().await;
            match self.step(deadline).await? {
                Step::Message(message) => return Ok(Some(message)),
                Step::Changed(change) => self.begin_callback(change),
                Step::Idle => return Ok(None),
            }
        }
    }

    pub(super) fn begin_callback(&mut self, change: Change) {
        if let (Some(listener), Some(committer)) = (&self.listener, &self.committer) {
            let context = RebalanceContext {
                client: self.client.clone(),
                isolation: self.config.isolation,
                committer: committer.clone(),
                generation: self.generation().unwrap_or_default(),
                places: self.buffer.places().map(|(it, place)| (it.clone(), place)).collect(),
                seeks: Vec::new(),
            };
            self.callback = Some(listener(change, context).into());
        }
    }

    pub(super) async fn finish_callback(&mut self) {
        let Some(callback) = &mut self.callback else { return };
        let seeks = callback.get_mut().unwrap_or_else(PoisonError::into_inner).await;
        self.callback = None;
        for (partition, offset) in seeks {
            let _ = self.buffer.seek(&partition, offset);
        }
    }

    async fn step(&mut self, deadline: Option<Instant>) -> Result<Step> {
        let mut has_paused = false;
        loop {
            let now = Instant::now();
            // `None` is left by a pause, even one that was dropped, so every other call gets past.
            if now >= *self.next_yield.get_or_insert(now + YIELD_INTERVAL) {
                (self.next_yield, has_paused) = (None, true);
                tokio::task::yield_now().await;
                continue;
            }
            if let Some(change) = self.follow_group(now)? {
                return Ok(Step::Changed(change));
            }
            self.commit_if_due(now);
            if let Some(message) = self.buffer.next_message() {
                self.uncovered = self.uncovered.max(Uncovered::Some);
                return Ok(Step::Message(message));
            }
            match self.buffer.take_failure() {
                // A group takes a deleted topic away by itself.
                Some(error) if self.membership.is_some() && is_absence(error.kind()) => continue,
                Some(error) => return Err(error),
                None => {}
            }
            if deadline.is_some_and(|deadline| now >= deadline) {
                if has_paused {
                    return Ok(Step::Idle);
                }
                self.next_yield = Some(now);
                continue;
            }
            let nap = now + (self.config.max_poll_interval / 8).min(MAX_NAP);
            let wake = [deadline, self.next_commit].into_iter().flatten().fold(nap, Instant::min);
            let change = async {
                match &mut self.membership {
                    Some(membership) => membership.change().await,
                    None => pending().await,
                }
            };
            (self.next_yield, has_paused) = (None, true);
            tokio::select! {
                biased;
                result = self.buffer.arrival() => result?,
                () = change => {}
                () = sleep_until(wake) => {}
            }
        }
    }

    #[inline]
    fn follow_group(&mut self, now: Instant) -> Result<Option<Change>> {
        let Some(membership) = &self.membership else { return Ok(None) };
        membership.note_poll(now);
        loop {
            if let (Tenure::Ending(_) | Tenure::Ended, Some(membership)) =
                (&self.tenure, &mut self.membership)
            {
                self.buffer.replace(Vec::new());
                self.tenure = Tenure::Joining;
                if self.uncovered == Uncovered::Some {
                    self.uncovered = Uncovered::Forfeited;
                }
                membership.rejoin();
            }
            let Some(standing) = self.news()? else { return Ok(None) };
            let change = match standing {
                Standing::Holding(generation, places) => {
                    self.buffer.replace(places);
                    self.tenure = Tenure::Holding(generation);
                    return Ok(Some(Change::Assigned));
                }
                Standing::Failed(error) => {
                    self.tenure = Tenure::Ended;
                    return Err(error);
                }
                Standing::Revoking => {
                    self.commit_automatically();
                    self.tenure = self.generation().map_or(Tenure::Ended, Tenure::Ending);
                    Change::Revoked
                }
                Standing::Lost => {
                    self.tenure = Tenure::Ended;
                    Change::Lost
                }
            };
            if self.buffer.places().next().is_some() {
                return Ok(Some(change));
            }
        }
    }

    pub(super) fn news(&mut self) -> Result<Option<Standing>> {
        self.membership.as_mut().map_or(Ok(None), |membership| membership.news())
    }

    /// The application has come back for more, so it is done with all that it was handed.
    #[inline]
    fn commit_if_due(&mut self, now: Instant) {
        if self.next_commit.is_some_and(|due| now >= due) {
            self.next_commit = self.config.auto_commit.map(|interval| now + interval);
            if self.committer.as_ref().is_some_and(|committer| !committer.has_backlog()) {
                self.commit_automatically();
            }
        }
    }

    pub(super) fn commit_automatically(&self) {
        if let (Some(_), Some(committer), Ok(commit)) =
            (self.config.auto_commit, &self.committer, self.positions())
        {
            committer.submit(commit);
        }
    }
}

fn is_absence(kind: ErrorKind) -> bool {
    matches!(kind, ErrorKind::TopicNotFound | ErrorKind::InvalidPartition)
}
