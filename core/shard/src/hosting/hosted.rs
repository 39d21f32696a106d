//! One partition's coordinator for one term, and the requests that wait for it to load.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_channel::oneshot::{Receiver, Sender};
use millrace_coordinator::{Machine, Request};
use millrace_protocol::{ErrorCode, LeaderEpoch};

use super::load::Reading;
use crate::{Appended, Now, Refusal};

/// Most loads take a moment, and holding a request saves its client a back-off.
const HOLD: Duration = Duration::from_secs(1);
const HELD_REQUESTS: usize = 1024;
/// After a failed read or append. A fault that lasts must not keep the core loading.
const PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Term {
    pub epoch: LeaderEpoch,
    /// Without enough replicas or space the log takes no appends. Then only reads are served, and no
    /// session ends; afterwards a new coordinator starts every session anew.
    pub is_writable: bool,
}

#[derive(Debug)]
pub(super) enum Stage<M: Machine> {
    /// For the whole log to be committed, and for the end of a pause.
    Waiting(Option<Instant>),
    Reading(Reading<M>),
    Building(M::Loader, Box<M>),
    Serving(Box<M>, Appends),
}

pub(super) type Outcome = Receiver<Vec<Result<Appended, Refusal>>>;

/// The batches on their way to the log.
#[derive(Debug, Default)]
pub(super) struct Appends {
    /// The store has no room for it yet.
    pub unsent: Option<Bytes>,
    /// In the log, in order, and not yet committed.
    pub sent: VecDeque<Outcome>,
}

#[derive(Debug)]
struct Held<M: Machine> {
    until: Instant,
    request: Request<M>,
    _receipt: Option<Sender<()>>,
}

#[derive(Debug)]
pub(crate) struct Hosted<M: Machine> {
    pub(super) term: Term,
    pub(super) stage: Stage<M>,
    pub(super) wake_at: Option<Instant>,
    held: VecDeque<Held<M>>,
}

impl<M: Machine> Hosted<M> {
    pub(super) fn new(term: Term) -> Self {
        Self { term, stage: Stage::Waiting(None), wake_at: None, held: VecDeque::new() }
    }

    pub(super) fn coordinator(&mut self) -> Option<&mut M> {
        match &mut self.stage {
            Stage::Building(_, coordinator) | Stage::Serving(coordinator, _) => Some(coordinator),
            Stage::Waiting(_) | Stage::Reading(_) => None,
        }
    }

    /// Drops all that is in memory. Those who wait for an answer learn that its outcome is unknown.
    pub(super) fn start_over(&mut self, now: Now) {
        self.stage = Stage::Waiting(Some(now.instant + PAUSE));
    }

    pub(super) fn handle(&mut self, request: Request<M>, receipt: Option<Sender<()>>, now: Now) {
        let is_writable = self.term.is_writable;
        match &mut self.stage {
            _ if !is_writable && !request.only_reads() => {
                request.refuse(ErrorCode::COORDINATOR_NOT_AVAILABLE);
            }
            Stage::Serving(coordinator, _) if is_writable || coordinator.is_committed() => {
                coordinator.handle(request, now.into());
            }
            Stage::Serving(..) => request.refuse(ErrorCode::COORDINATOR_NOT_AVAILABLE),
            _ if self.held.len() >= HELD_REQUESTS => {
                request.refuse(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS);
            }
            _ => {
                self.held.push_back(Held { until: now.instant + HOLD, request, _receipt: receipt })
            }
        }
    }

    /// Serves the held requests if it can, and refuses those that have waited too long.
    pub(super) fn release_held(&mut self, now: Now) {
        let is_serving = matches!(self.stage, Stage::Serving(..));
        let count = self.held.iter().take_while(|it| is_serving || it.until <= now.instant).count();
        for Held { request, .. } in self.held.drain(..count).collect::<Vec<_>>() {
            match is_serving {
                true => self.handle(request, None, now),
                false => request.refuse(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS),
            }
        }
    }

    pub(super) fn deadline(&self, now: Instant) -> Option<Instant> {
        let own = match &self.stage {
            Stage::Waiting(until) => *until,
            Stage::Reading(reading) => reading.can_go_on.then_some(now),
            Stage::Building(..) => Some(now),
            Stage::Serving(coordinator, _) => {
                coordinator.deadline().filter(|_| self.term.is_writable)
            }
        };
        own.into_iter().chain(self.held.front().map(|held| held.until)).min()
    }
}
