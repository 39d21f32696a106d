//! One partition, as the fetcher sees it.

use std::time::Duration;

use tokio::time::Instant;

use super::Start;
use super::prepare::Route;
use super::session::Want;
use crate::consumer::place::Place;
use crate::{Error, ErrorKind, TopicPartition};

/// A response serves several partitions, so that none waits for another's backlog.
const PARTITION_BYTES: i32 = 1 << 20;
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
pub(super) const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// A broker may not have heard of a new topic or partition yet, so one denial is not believed.
const ABSENCE_PATIENCE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// To be prepared at the next retry.
    Waiting,
    Preparing,
    Ready(Route),
    /// It has failed, and waits for the application to hear of that.
    Stopped,
}

#[derive(Debug)]
pub(super) struct Feed {
    pub partition: TopicPartition,
    pub ticket: u64,
    /// Just past what has been delivered.
    pub place: Place,
    pub phase: Phase,
    /// Changes with the phase, which makes answers that are on their way stale.
    pub revision: u64,
    pub served: u64,
    pub max_bytes: i32,
    /// Whether it may cut short a fetch that waits without it, once it is ready. One that keeps
    /// failing may not, or it would keep the others from being read.
    pub is_urgent: bool,
    /// The last that it was ready with.
    pub leader: Option<i32>,
    pub failing_since: Option<Instant>,
    absent_since: Option<Instant>,
}

impl Feed {
    pub(super) fn new(Start { partition, place, ticket }: Start, revision: u64) -> Self {
        Self {
            partition,
            ticket,
            place,
            phase: Phase::Waiting,
            revision,
            served: 0,
            max_bytes: PARTITION_BYTES,
            is_urgent: true,
            leader: None,
            failing_since: None,
            absent_since: None,
        }
    }

    pub(super) fn want(&self, broker: i32) -> Option<Want> {
        let Phase::Ready(route) = self.phase else { return None };
        let offset = self.place.offset.filter(|_| route.leader == broker)?;
        Some(Want {
            partition: self.partition.clone(),
            topic_id: route.topic_id,
            leader_epoch: route.leader_epoch,
            offset,
            max_bytes: self.max_bytes,
            revision: self.revision,
            served: self.served,
        })
    }

    pub(super) fn recover(&mut self) {
        (self.failing_since, self.absent_since) = (None, None);
    }

    pub(super) fn serve(&mut self, turn: u64) {
        (self.served, self.max_bytes) = (turn, PARTITION_BYTES);
    }

    /// Whether an attempt to prepare it that ended in `error` is worth repeating.
    pub(super) fn outlasts(&mut self, error: &Error) -> bool {
        if matches!(error.kind(), ErrorKind::TopicNotFound | ErrorKind::InvalidPartition) {
            return self.absent_since.get_or_insert_with(Instant::now).elapsed() < ABSENCE_PATIENCE;
        }
        error.is_retriable()
    }

    /// How long to wait after one more failure, or `None` once it has failed for `patience`.
    pub(super) fn pause(&mut self, patience: Duration) -> Option<Duration> {
        let Some(since) = self.failing_since else {
            self.failing_since = Some(Instant::now());
            return Some(Duration::ZERO);
        };
        let elapsed = since.elapsed();
        (elapsed < patience).then(|| (elapsed / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE))
    }
}
