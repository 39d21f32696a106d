//! A worker's decisions: when its lease holds, and which tasks to start and stop.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use crate::controller::records::{Body, Heartbeat, Member, Revision, Snapshot, Token};

/// Heartbeats in the part of a lease before tasks have to begin stopping.
const BEATS: u32 = 5;
/// However long the lease, a lost heartbeat holds up a move for no more than this.
const LONGEST_INTERVAL: Duration = Duration::from_secs(5);
/// Heartbeats that await their echo. An older one's is ignored.
const MAX_UNECHOED: usize = 256;

#[derive(Debug, PartialEq, Eq)]
pub(in crate::controller) enum Action {
    /// Write to the control topic. It replaces anything that is still waiting to be sent.
    Send(Body),
    /// Run a task, which must have ended by the deadline, and so begins to stop one stop timeout
    /// before it. Call `handle_ended` when it has.
    Start { task: String, deadline: Instant },
    /// Change a running task's deadline, to renew its lease or to stop it.
    Limit { task: String, deadline: Instant },
}

#[derive(Debug)]
struct Run {
    deadline: Instant,
    is_stopping: bool,
}

#[derive(Debug)]
pub(in crate::controller) struct Reconciler {
    member: Member,
    offers: BTreeSet<String>,
    stop_timeout: Duration,
    /// A lease after the last echoed heartbeat was sent, or after the session began.
    expiry: Instant,
    is_echoed: bool,
    /// Final for the session: the leader may have given up on it, however soon an echo follows.
    has_lapsed: bool,
    is_closing: bool,
    sequence: u64,
    unechoed: VecDeque<(u64, Instant)>,
    next_heartbeat: Instant,
    /// When the end of the assignment topic that has been read to was asked for.
    refreshed: Option<Instant>,
    token: Option<Token>,
    revision: Revision,
    assigned: BTreeSet<String>,
    runs: BTreeMap<String, Run>,
}

impl Reconciler {
    pub(in crate::controller) fn new(
        member: Member,
        offers: BTreeSet<String>,
        stop_timeout: Duration,
        now: Instant,
    ) -> Self {
        Self {
            expiry: now + member.lease(),
            member,
            offers,
            stop_timeout,
            is_echoed: false,
            has_lapsed: false,
            is_closing: false,
            sequence: 0,
            unechoed: VecDeque::new(),
            next_heartbeat: now,
            refreshed: None,
            token: None,
            revision: Revision::default(),
            assigned: BTreeSet::new(),
            runs: BTreeMap::new(),
        }
    }

    pub(in crate::controller) fn heartbeat_interval(&self) -> Duration {
        LONGEST_INTERVAL.min((self.member.lease() - self.stop_timeout) / BEATS)
    }

    /// A heartbeat was read from the control topic. No leader is needed for that.
    pub(in crate::controller) fn handle_echo(&mut self, beat: &Heartbeat, now: Instant) {
        self.check_lease(now);
        let sent = self.unechoed.iter().find(|(sequence, _)| *sequence == beat.sequence);
        if let Some(&(_, sent)) = sent
            && beat.worker.session == self.member.session
            && !self.has_lapsed
        {
            self.expiry = self.expiry.max(sent + self.member.lease());
            self.is_echoed = true;
            self.unechoed.retain(|(sequence, _)| *sequence > beat.sequence);
        }
    }

    /// The ledger is caught up with an end that was asked for at `asked`.
    pub(in crate::controller) fn handle_refresh(
        &mut self,
        latest: Option<&Snapshot>,
        asked: Instant,
    ) {
        if self.refreshed.replace(asked).is_none() {
            self.next_heartbeat = asked;
        }
        let Some(snapshot) = latest.filter(|latest| latest.revision > self.revision) else {
            return;
        };
        let me = Some(&self.member.session);
        // A new leader places nothing until it has heard from everyone.
        if self.token.replace(snapshot.token) != Some(snapshot.token) {
            self.next_heartbeat = asked;
        }
        self.revision = snapshot.revision;
        self.assigned.clear();
        for (task, slot) in &snapshot.tasks {
            match &slot.leaving {
                // The leader is waiting to hear about it.
                Some(leaving) if Some(&leaving.session) == me => self.next_heartbeat = asked,
                None if slot.worker.as_ref() == me && self.offers.contains(task) => {
                    self.assigned.insert(task.clone());
                }
                _ => {}
            }
        }
    }

    pub(in crate::controller) fn handle_ended(&mut self, task: &str, now: Instant) {
        self.runs.remove(task);
        self.next_heartbeat = now;
    }

    /// Stops every task. Heartbeats go on meanwhile, and offer nothing.
    pub(in crate::controller) fn close(&mut self) {
        self.is_closing = true;
        self.offers.clear();
        self.assigned.clear();
    }

    /// The last record to send, once closing is over.
    pub(in crate::controller) fn farewell(&self) -> Option<Body> {
        (self.is_closing && self.runs.is_empty())
            .then(|| Body::Leave { process: self.member.session.process.clone() })
    }

    /// When to call `poll_actions`, if nothing else happens.
    pub(in crate::controller) fn next_timer(&self) -> Instant {
        match self.has_lapsed {
            true => self.next_heartbeat,
            false => self.next_heartbeat.min(self.expiry - self.stop_timeout),
        }
    }

    pub(in crate::controller) fn poll_actions(&mut self, now: Instant) -> Vec<Action> {
        self.check_lease(now);
        if self.has_lapsed && self.runs.is_empty() {
            self.member.session.number += 1;
            (self.has_lapsed, self.is_echoed) = (false, false);
            (self.expiry, self.next_heartbeat) = (now + self.member.lease(), now);
            self.assigned.clear();
            self.unechoed.clear();
        }
        let mut actions = self.reconcile(now);
        if now >= self.next_heartbeat {
            self.next_heartbeat = now + self.heartbeat_interval();
            actions.extend(self.heartbeat(now));
        }
        actions
    }

    fn check_lease(&mut self, now: Instant) {
        if !self.has_lapsed && now + self.stop_timeout >= self.expiry {
            self.has_lapsed = true;
            if self.is_echoed {
                tracing::warn!("Cut off: the lease is running out, so every task stops");
            }
        }
    }

    fn reconcile(&mut self, now: Instant) -> Vec<Action> {
        let mut actions = Vec::new();
        for (task, run) in self.runs.iter_mut().filter(|(_, run)| !run.is_stopping) {
            run.is_stopping = self.has_lapsed || !self.assigned.contains(task);
            let deadline = match run.is_stopping {
                true => self.expiry.min(now + self.stop_timeout),
                false => self.expiry,
            };
            if deadline != run.deadline {
                run.deadline = deadline;
                actions.push(Action::Limit { task: task.clone(), deadline });
            }
        }
        for task in self.assigned.iter().filter(|_| self.is_echoed && !self.has_lapsed) {
            if !self.runs.contains_key(task) {
                self.runs.insert(task.clone(), Run { deadline: self.expiry, is_stopping: false });
                actions.push(Action::Start { task: task.clone(), deadline: self.expiry });
            }
        }
        actions
    }

    /// A worker that cannot read assignments falls silent, or it would hold its tasks for ever.
    fn heartbeat(&mut self, now: Instant) -> Option<Action> {
        self.refreshed.filter(|asked| now < *asked + self.member.lease() && !self.has_lapsed)?;
        self.sequence += 1;
        if self.unechoed.len() == MAX_UNECHOED {
            self.unechoed.pop_front();
        }
        self.unechoed.push_back((self.sequence, now));
        Some(Action::Send(Body::Heartbeat(Heartbeat {
            worker: self.member.clone(),
            sequence: self.sequence,
            offers: self.offers.clone(),
            revision: self.revision,
            running: self.runs.keys().cloned().collect(),
        })))
    }
}
