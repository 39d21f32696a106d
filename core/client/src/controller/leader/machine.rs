//! The order of a leader's steps: claim, adopt, and then at each tick drain, publish, confirm and
//! commit.

use std::mem;
use std::time::{Duration, Instant};

use super::term::Term;
use crate::controller::LeaderLogic;
use crate::controller::ledger::Ledger;
use crate::controller::records::{Body, Snapshot, Token};

/// Before claiming again. A deposed leader uses it to learn that the group has dropped it, and
/// one that the group still wants, which was deposed by a delayed claim, comes back.
const PAUSE: Duration = Duration::from_secs(1);
/// Heartbeats alone are not worth a commit at every tick.
const COMMIT_INTERVAL: Duration = Duration::from_secs(5);

/// Something for each of the two topics that a leader consumes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::controller) struct Inputs<T> {
    pub(in crate::controller) commands: T,
    pub(in crate::controller) control: T,
}

/// The driver finishes each before it asks for the next, or else calls `resign`. A write whose
/// outcome is unknown is never repeated: a new claim fences it.
#[derive(Debug)]
pub(in crate::controller) enum Step {
    /// Write a claim, and call `handle_claimed`.
    Claim,
    /// Bring the ledger up to an end that is asked for now.
    Refresh,
    /// Read on from these offsets, or from the start.
    Rewind(Inputs<Option<i64>>),
    /// Call `handle_ends`.
    AskEnds,
    Publish(Snapshot),
    /// Write tombstones.
    Remove(Vec<String>),
    /// Call `handle_committed` if it works. If not, no harm is done.
    Commit(Inputs<i64>),
}

#[derive(Debug)]
enum Stage {
    /// Until the next tick.
    Rest,
    Begin,
    Claimed(Token),
    Adopt(Token),
    Check,
    Decide,
    Published,
    Confirm,
    Commit,
}

/// Exists while the group gives this process both partitions.
#[derive(Debug)]
pub(in crate::controller) struct Leader {
    stage: Stage,
    term: Option<Term>,
    committed: Inputs<Option<i64>>,
    next_claim: Instant,
    next_commit: Instant,
    /// The command topic has lost records, so the assignment's offset in it means nothing.
    replays_all: bool,
}

impl Leader {
    pub(in crate::controller) fn new(committed: Inputs<Option<i64>>, now: Instant) -> Self {
        let (next_claim, next_commit) = (now, now);
        Self {
            stage: Stage::Rest,
            term: None,
            committed,
            next_claim,
            next_commit,
            replays_all: false,
        }
    }

    pub(in crate::controller) fn handle_tick(&mut self) {
        self.stage = Stage::Begin;
    }

    pub(in crate::controller) fn handle_claimed(&mut self, token: Token) {
        self.stage = Stage::Claimed(token);
    }

    pub(in crate::controller) fn handle_command(&mut self, offset: i64, body: Body) {
        if let Some(term) = &mut self.term {
            term.handle_command(offset, body);
        }
    }

    pub(in crate::controller) fn handle_control(&mut self, offset: i64, body: Body, now: Instant) {
        if let Some(term) = &mut self.term {
            term.handle_control(offset, body, now);
        }
    }

    /// Every record before these offsets has been handled, or skipped.
    pub(in crate::controller) fn handle_positions(&mut self, positions: Inputs<i64>) {
        if let Some(Term { read, .. }) = &mut self.term {
            read.commands = read.commands.max(positions.commands);
            read.control = read.control.max(positions.control);
        }
    }

    pub(in crate::controller) fn handle_ends(
        &mut self,
        ends: Inputs<i64>,
        asked: Instant,
        logic: &mut impl LeaderLogic,
    ) {
        let Some(term) = &mut self.term else { return };
        if ends.commands >= term.read.commands && ends.control >= term.read.control {
            return term.handle_ends(ends, asked);
        }
        tracing::warn!("The command or control topic has become shorter, and is read anew");
        self.replays_all |= ends.commands < term.read.commands;
        self.committed = Inputs::default();
        self.resign(asked, logic);
    }

    pub(in crate::controller) fn handle_committed(&mut self, offsets: Inputs<i64>) {
        self.committed =
            Inputs { commands: Some(offsets.commands), control: Some(offsets.control) };
    }

    pub(in crate::controller) fn resign(&mut self, now: Instant, logic: &mut impl LeaderLogic) {
        (self.stage, self.next_claim) = (Stage::Rest, now + PAUSE);
        if let Some(term) = self.term.take() {
            tracing::info!("No longer leading with token {}", term.token.0);
            logic.on_deposed();
        }
    }

    /// `None` when this tick's work is done.
    pub(in crate::controller) fn poll_step(
        &mut self,
        now: Instant,
        ledger: &Ledger,
        logic: &mut impl LeaderLogic,
    ) -> Option<Step> {
        loop {
            let stage = mem::replace(&mut self.stage, Stage::Rest);
            let claimed = match stage {
                Stage::Adopt(token) => Some(token),
                _ => self.term.as_ref().map(|term| term.token),
            };
            if claimed.is_some() && claimed != ledger.token() {
                self.resign(now, logic);
                return None;
            }
            let (next, step) = match stage {
                Stage::Rest => return None,
                Stage::Begin if self.term.is_some() => (Stage::Check, Some(Step::Refresh)),
                Stage::Begin => return (now >= self.next_claim).then_some(Step::Claim),
                Stage::Claimed(token) => (Stage::Adopt(token), Some(Step::Refresh)),
                Stage::Adopt(token) => {
                    self.adopt(token, now, ledger, logic);
                    (Stage::Check, Some(Step::Rewind(self.committed)))
                }
                Stage::Check => {
                    (Stage::Decide, self.term.as_ref()?.needs_ends().then_some(Step::AskEnds))
                }
                Stage::Decide => match self.term.as_mut()?.decide(logic) {
                    Some(draft) => (Stage::Published, Some(Step::Publish(draft))),
                    None => (Stage::Commit, None),
                },
                Stage::Published => (Stage::Confirm, Some(Step::Refresh)),
                Stage::Confirm => (Stage::Commit, self.confirm(now, ledger, logic)),
                Stage::Commit => return self.commit(now),
            };
            self.stage = next;
            if step.is_some() {
                return step;
            }
        }
    }

    fn adopt(&mut self, token: Token, now: Instant, ledger: &Ledger, logic: &mut impl LeaderLogic) {
        let mut base = ledger.assignment().cloned().unwrap_or_default();
        if self.replays_all {
            base.next_command = 0;
        }
        self.term = Some(Term::new(token, base, now));
        tracing::info!("Leading with token {}", token.0);
        logic.on_elected(token.0);
    }

    /// Only an assignment that was read back with no other claim before it is built on.
    fn confirm(
        &mut self,
        now: Instant,
        ledger: &Ledger,
        logic: &mut impl LeaderLogic,
    ) -> Option<Step> {
        let term = self.term.as_mut()?;
        let Some(published) = ledger.assignment().filter(|read| read.revision > term.base.revision)
        else {
            self.resign(now, logic);
            return None;
        };
        term.base = published.clone();
        self.replays_all = false;
        let keys = ledger.keys_before(term.token);
        (!keys.is_empty()).then_some(Step::Remove(keys))
    }

    /// Commands are committed only as far as a valid assignment holds them.
    fn commit(&mut self, now: Instant) -> Option<Step> {
        let term = self.term.as_ref().filter(|term| term.base.token == term.token)?;
        let offsets = Inputs { commands: term.base.next_command, control: term.read.control };
        let is_due = self.committed.commands != Some(offsets.commands)
            || (self.committed.control != Some(offsets.control) && now >= self.next_commit);
        is_due.then(|| {
            self.next_commit = now + COMMIT_INTERVAL;
            Step::Commit(offsets)
        })
    }
}
