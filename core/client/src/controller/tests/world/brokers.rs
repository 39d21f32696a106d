//! The three topics and the group's offsets, and the truth about them that compaction hides.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use fastrand::Rng;

use super::{Bug, Outcome, Seen, ensure};
use crate::controller::leader::machine::Inputs;
use crate::controller::ledger::{Entry, Ledger};
use crate::controller::records::{Body, Snapshot, Token};

pub(super) enum Write {
    Control(Body),
    /// A key, and `None` for a tombstone.
    Assignment(String, Option<Body>),
    /// Never refused, as when a group's generations have restarted.
    Commit(Inputs<i64>),
}

#[derive(Default)]
pub(super) struct Brokers {
    pub(super) commands: Vec<Body>,
    pub(super) control: Vec<Body>,
    pub(super) assignments: BTreeMap<i64, (String, Option<Body>)>,
    pub(super) committed: Inputs<Option<i64>>,
    pub(super) seen: Seen,
    end: i64,
    /// Writes land in any order, and whether or not their writers still wait.
    in_flight: BTreeMap<(Instant, usize), Write>,
    offsets: Vec<Option<i64>>,
    last_claim: Option<Token>,
    valid: Vec<Snapshot>,
}

/// A reader on its way to the assignment topic's end.
pub(super) struct Refresh {
    pub(super) asked: Instant,
    /// How many valid assignments there were when it first learned an end.
    learned: Option<usize>,
}

impl Refresh {
    pub(super) fn new(asked: Instant) -> Self {
        Self { asked, learned: None }
    }
}

impl Brokers {
    pub(super) fn ends(&self) -> Inputs<i64> {
        Inputs { commands: self.commands.len() as i64, control: self.control.len() as i64 }
    }

    /// Returns a ticket for `offset_of`.
    pub(super) fn send(&mut self, write: Write, arrival: Instant) -> usize {
        self.in_flight.insert((arrival, self.offsets.len()), write);
        self.offsets.push(None);
        self.offsets.len() - 1
    }

    pub(super) fn offset_of(&self, ticket: usize) -> Option<i64> {
        self.offsets[ticket]
    }

    pub(super) fn land(&mut self, now: Instant) -> Outcome<()> {
        while let Some(due) = self.in_flight.first_entry().filter(|first| first.key().0 <= now) {
            let ((_, ticket), write) = due.remove_entry();
            self.offsets[ticket] = Some(self.end);
            match write {
                Write::Control(body) => self.control.push(body),
                Write::Assignment(key, body) => {
                    self.judge(body.as_ref())?;
                    self.assignments.insert(self.end, (key, body));
                    self.end += 1;
                }
                Write::Commit(Inputs { commands, control }) => {
                    let published = self.valid.last().map_or(0, |valid| valid.next_command);
                    ensure(commands <= published, "a command was committed and not published")?;
                    self.seen.late_commits += u32::from(Some(commands) < self.committed.commands);
                    self.committed = Inputs { commands: Some(commands), control: Some(control) };
                }
            }
        }
        Ok(())
    }

    fn judge(&mut self, body: Option<&Body>) -> Outcome<()> {
        match body {
            Some(Body::Claim) => self.last_claim = Some(Token(self.end)),
            Some(Body::Assignment(snapshot)) if Some(snapshot.token) == self.last_claim => {
                let started = snapshot.tasks.iter().filter(|(_, slot)| slot.started);
                let commanded = self.started(snapshot.next_command as usize);
                ensure(started.map(|(task, _)| task).eq(commanded), "a command was lost")?;
                let before = self.valid.last().map_or(0, |valid| valid.next_command);
                ensure(snapshot.next_command >= before, "an assignment took back a command")?;
                ensure(snapshot.revision.0 == self.valid.len() as u64 + 1, "revisions forked")?;
                self.valid.push(snapshot.clone());
            }
            Some(_) => self.seen.late_assignments += 1,
            None => {}
        }
        Ok(())
    }

    /// After the first `count` commands.
    pub(super) fn started(&self, count: usize) -> BTreeSet<&String> {
        let mut started = BTreeSet::new();
        for command in &self.commands[..count] {
            match command {
                Body::Start { task } => started.insert(task),
                Body::Stop { task } => started.remove(task),
                _ => unreachable!(),
            };
        }
        started
    }

    /// Removes about `percent` of what may go, since a pass swaps its segments in one by one.
    pub(super) fn compact(&mut self, percent: u8, random: &mut Rng) {
        let last: BTreeMap<_, _> =
            self.assignments.iter().map(|(offset, (key, _))| (key.clone(), *offset)).collect();
        let mut kept = BTreeSet::new();
        self.assignments.retain(|offset, (key, body)| {
            let may_go = *offset < last[key] || (body.is_none() && !kept.contains(key));
            let stays = !may_go || random.u8(..100) >= percent;
            if stays {
                kept.insert(key.clone());
            }
            stays
        });
    }

    /// One request of a refresh. Returns whether that finished it.
    pub(super) fn serve(
        &mut self,
        refresh: &mut Refresh,
        ledger: &mut Ledger,
        bug: Option<Bug>,
    ) -> Outcome<bool> {
        if refresh.learned.is_none() || ledger.needs_end() {
            self.seen.gaps += u32::from(refresh.learned.is_some());
            ledger.handle_end(self.end);
        } else {
            let records = Vec::from_iter(self.assignments.range(ledger.position()..).take(3));
            if records.is_empty() {
                ledger.handle_position(self.end);
            }
            for (offset, (key, body)) in records {
                let key = key.clone();
                let entry = match body.clone() {
                    Some(Body::Assignment(mut snapshot)) => {
                        if bug == Some(Bug::NoFencing) {
                            snapshot.token = ledger.token().unwrap_or(snapshot.token);
                        }
                        Entry::Assignment { key, snapshot }
                    }
                    Some(_) => Entry::Claim { key },
                    None => Entry::Tombstone { key },
                };
                ledger.handle_record(*offset, Some(entry));
            }
        }
        let published = *refresh.learned.get_or_insert(self.valid.len());
        if !ledger.is_caught_up() {
            return Ok(false);
        }
        let revision = ledger.assignment().map_or(0, |read| read.revision.0 as usize);
        let truth = revision.checked_sub(1).and_then(|index| self.valid.get(index));
        ensure(ledger.assignment() == truth, "a deposed leader's assignment was obeyed")?;
        ensure(revision >= published, "a valid assignment was lost")?;
        Ok(true)
    }
}
