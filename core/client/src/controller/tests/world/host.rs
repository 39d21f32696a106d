//! A worker's process around the real state machine, and the tasks that outlive it.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::brokers::{Refresh, Write};
use super::{Bug, Health, Outcome, Surroundings};
use crate::controller::ledger::Ledger;
use crate::controller::records::{Body, Member};
use crate::controller::worker::machine::{Action, Reconciler};

const STOP_TIMEOUT: Duration = Duration::from_millis(600);

/// It keeps its own deadline, so it ends even if its worker is frozen or dead.
struct Run {
    task: String,
    deadline: Instant,
    end: Option<Instant>,
}

pub(super) struct Host {
    pub(super) health: Health,
    pub(super) name: String,
    pub(super) offers: BTreeSet<String>,
    /// `None` once the process has ended.
    machine: Option<Reconciler>,
    runs: Vec<Run>,
    ledger: Ledger,
    refresh: Refresh,
    position: usize,
}

impl Host {
    pub(super) fn new(member: Member, offers: BTreeSet<String>, around: &Surroundings) -> Self {
        Self {
            health: Health::default(),
            name: member.name.clone(),
            machine: Some(Reconciler::new(member, offers.clone(), STOP_TIMEOUT, around.now)),
            offers,
            runs: Vec::new(),
            ledger: Ledger::default(),
            refresh: Refresh::new(around.now),
            position: around.brokers.control.len(),
        }
    }

    pub(super) fn is_alive(&self) -> bool {
        self.machine.is_some()
    }

    pub(super) fn kill(&mut self) {
        self.machine = None;
    }

    pub(super) fn close(&mut self) {
        self.machine.iter_mut().for_each(Reconciler::close);
        self.offers.clear();
    }

    pub(super) fn running(&self, now: Instant) -> impl Iterator<Item = &String> {
        self.runs.iter().filter(move |run| run.end.is_none_or(|end| now < end)).map(|run| &run.task)
    }

    pub(super) fn step(&mut self, around: &mut Surroundings) -> Outcome<()> {
        let now = around.now;
        for run in self.runs.iter_mut().filter(|run| now + STOP_TIMEOUT >= run.deadline) {
            let early = STOP_TIMEOUT * around.random.u32(..3) / 2;
            run.end.get_or_insert(run.deadline - early);
        }
        let Some(machine) = self.machine.as_mut().filter(|_| !self.health.is_frozen(now)) else {
            return Ok(());
        };
        for run in self.runs.extract_if(.., |run| run.end.is_some_and(|end| end <= now)) {
            machine.handle_ended(&run.task, now);
        }
        if self.health.is_served(around) {
            for body in &around.brokers.control[self.position..] {
                if let Body::Heartbeat(beat) = body {
                    machine.handle_echo(beat, now);
                }
                self.position += 1;
            }
            if !self.health.lags(now)
                && around.brokers.serve(&mut self.refresh, &mut self.ledger, around.bug)?
            {
                machine.handle_refresh(self.ledger.assignment(), self.refresh.asked);
                self.refresh = Refresh::new(now);
            }
        }
        if let Some(farewell) = machine.farewell() {
            around.send(Write::Control(farewell));
            self.machine = None;
            return Ok(());
        }
        for action in machine.poll_actions(now) {
            self.act(action, around);
        }
        Ok(())
    }

    fn act(&mut self, action: Action, around: &mut Surroundings) {
        let grace = Duration::from_secs((around.bug == Some(Bug::OutlivesLease)).into());
        match action {
            Action::Send(_) if self.health.is_cut(around.now) => {}
            Action::Send(mut body) => {
                if let (Body::Heartbeat(beat), Some(Bug::ReportsStopEarly)) =
                    (&mut body, around.bug)
                {
                    beat.running.clear();
                }
                around.send(Write::Control(body));
            }
            Action::Start { task, deadline } => {
                around.brokers.seen.starts += 1;
                self.runs.push(Run { task, deadline, end: None });
            }
            Action::Limit { task, deadline } => {
                let run = self.runs.iter_mut().find(|run| run.task == task).unwrap();
                let is_renewal = deadline > around.now + STOP_TIMEOUT;
                run.deadline = if is_renewal { deadline + grace } else { deadline };
                run.end = run.end.map(|end| end.min(run.deadline));
            }
        }
    }
}
