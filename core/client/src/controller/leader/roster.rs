//! The workers that a leader knows of, and when it may give up on one.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use crate::controller::limits::MAX_WORKERS;
use crate::controller::records::{Heartbeat, Leaving, Member, Session};

/// How long a silent worker keeps its tasks: its own lease, and a margin for clocks that run at
/// different rates and for timers that fire late.
fn patience(lease: Duration) -> Duration {
    lease + lease / 4
}

#[derive(Debug)]
struct Known {
    member: Member,
    /// When its last heartbeat was read, or the term began. That is after any heartbeat which
    /// could be holding its lease was sent, so no clock is compared with another machine's.
    heard: Instant,
    /// From this term. A replayed heartbeat says nothing about now.
    report: Option<Heartbeat>,
    is_inherited: bool,
}

/// By process.
#[derive(Debug)]
pub(super) struct Roster(BTreeMap<String, Known>);

/// The process that answers to a name.
#[derive(Clone, Copy, Debug)]
pub(super) struct Serving<'a> {
    pub(super) session: &'a Session,
    pub(super) offers: &'a BTreeSet<String>,
}

impl Roster {
    pub(super) fn inherit(members: &[Member], now: Instant) -> Self {
        let known = |member: &Member| {
            let known =
                Known { member: member.clone(), heard: now, report: None, is_inherited: true };
            (member.session.process.clone(), known)
        };
        Self(members.iter().map(known).collect())
    }

    pub(super) fn handle_heartbeat(&mut self, beat: Heartbeat, is_replayed: bool, now: Instant) {
        let member = beat.worker.clone();
        let before = self.0.get(&member.session.process);
        match before {
            Some(known) if known.member.session.number > member.session.number => return,
            None if self.0.len() >= MAX_WORKERS => {
                return tracing::warn!("Worker {} is one too many, and is ignored", member.name);
            }
            _ => {}
        }
        if !is_replayed && before.is_none_or(|known| known.report.is_none()) {
            tracing::info!("Worker {} is alive", member.name);
        }
        let is_inherited = before.is_some_and(|known| known.is_inherited);
        let report = (!is_replayed).then_some(beat);
        self.0.insert(
            member.session.process.clone(),
            Known { member, heard: now, report, is_inherited },
        );
    }

    /// The process has ended its tasks for good, so this holds when it is replayed too.
    pub(super) fn handle_leave(&mut self, process: &str) {
        if let Some(known) = self.0.remove(process).filter(|known| known.report.is_some()) {
            tracing::info!("Worker {} has left", known.member.name);
        }
    }

    /// The control topic has been read to an end that was asked for at `asked`. A heartbeat beyond
    /// it is echoed after `asked`, which is too late to save a lease that had lapsed by then.
    pub(super) fn expire(&mut self, asked: Instant) {
        self.0.retain(|_, known| {
            let is_alive = asked < known.heard + patience(known.member.lease());
            if !is_alive && known.is_listed() {
                tracing::warn!("Worker {} is dead: its lease has run out", known.member.name);
            }
            is_alive
        });
    }

    /// Whether every worker has been heard from in this term.
    pub(super) fn is_settled(&self) -> bool {
        self.0.values().all(|known| known.report.is_some())
    }

    pub(super) fn longest_lease(&self) -> Duration {
        self.0.values().map(|known| known.member.lease()).max().unwrap_or_default()
    }

    /// If not, the session runs nothing and never will.
    pub(super) fn has(&self, session: &Session) -> bool {
        self.find(session).is_some()
    }

    pub(super) fn has_released(&self, leaving: &Leaving, task: &str) -> bool {
        let report = self.find(&leaving.session).and_then(|known| known.report.as_ref());
        report.is_some_and(|beat| beat.revision >= leaving.revision && !beat.running.contains(task))
    }

    fn find(&self, session: &Session) -> Option<&Known> {
        self.0.get(&session.process).filter(|known| known.member.session == *session)
    }

    /// Of several processes with one name, the youngest serves.
    pub(super) fn by_name(&self) -> BTreeMap<&str, Serving<'_>> {
        let reports = self.0.values().filter_map(|known| known.report.as_ref());
        reports
            .map(|Heartbeat { worker, offers, .. }| {
                (worker.name.as_str(), Serving { session: &worker.session, offers })
            })
            .collect()
    }

    pub(super) fn members(&self) -> Vec<Member> {
        let listed = self.0.values().filter(|known| known.is_listed());
        listed.map(|known| known.member.clone()).collect()
    }
}

impl Known {
    fn is_listed(&self) -> bool {
        self.is_inherited || self.report.is_some()
    }
}
