//! One leader's time in office: what it has read, and the assignment that follows from that.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use super::machine::Inputs;
use super::roster::Roster;
use crate::controller::limits::MAX_TASKS;
use crate::controller::records::{Body, Leaving, Revision, Session, Slot, Snapshot, Token};
use crate::controller::{LeaderLogic, Plan};

#[derive(Debug)]
pub(in crate::controller) struct Term {
    pub(in crate::controller) token: Token,
    /// The last assignment that is known to be valid.
    pub(in crate::controller) base: Snapshot,
    /// The next offsets to take. The command topic may be replayed from before its own.
    pub(in crate::controller) read: Inputs<i64>,
    began: Instant,
    started: BTreeSet<String>,
    roster: Roster,
    /// The control topic's end when the term began.
    replay_end: Option<i64>,
    /// Ends to read to before the next decision, and when they were asked for.
    horizon: Option<(Inputs<i64>, Instant)>,
}

impl Term {
    pub(in crate::controller) fn new(token: Token, base: Snapshot, now: Instant) -> Self {
        let started = base.tasks.iter().filter(|(_, slot)| slot.started);
        Self {
            token,
            read: Inputs { commands: base.next_command, control: 0 },
            began: now,
            started: started.map(|(task, _)| task.clone()).collect(),
            roster: Roster::inherit(&base.workers, now),
            replay_end: None,
            horizon: None,
            base,
        }
    }

    pub(in crate::controller) fn handle_command(&mut self, offset: i64, body: Body) {
        // The committed offset is behind the assignment's after a crash between the two, or a
        // deposed leader's late commit.
        if offset < self.read.commands {
            return;
        }
        self.read.commands = offset + 1;
        match body {
            Body::Start { task } if self.started.len() < MAX_TASKS => _ = self.started.insert(task),
            Body::Start { task } if !self.started.contains(&task) => {
                tracing::warn!("Task {task} is not started: there are already {MAX_TASKS}");
            }
            Body::Stop { task } => _ = self.started.remove(&task),
            _ => {}
        }
    }

    pub(in crate::controller) fn handle_control(&mut self, offset: i64, body: Body, now: Instant) {
        if offset < self.read.control {
            return;
        }
        self.read.control = offset + 1;
        let is_replayed = self.replay_end.is_none_or(|end| offset < end);
        match body {
            Body::Heartbeat(beat) => self.roster.handle_heartbeat(beat, is_replayed, now),
            Body::Leave { process } => self.roster.handle_leave(&process),
            _ => {}
        }
    }

    pub(super) fn needs_ends(&self) -> bool {
        self.horizon.is_none()
    }

    pub(in crate::controller) fn handle_ends(&mut self, ends: Inputs<i64>, asked: Instant) {
        self.replay_end.get_or_insert(ends.control);
        self.horizon = Some((ends, asked));
    }

    /// The assignment to publish, if the backlog is drained and something has changed.
    pub(in crate::controller) fn decide(
        &mut self,
        logic: &mut impl LeaderLogic,
    ) -> Option<Snapshot> {
        let read = self.read;
        let (_, asked) = self
            .horizon
            .take_if(|(ends, _)| read.commands >= ends.commands && read.control >= ends.control)?;
        self.roster.expire(asked);

        let revision = Revision(self.base.revision.0 + 1);
        let mut targets = self.targets(logic, asked);
        let names = self.base.tasks.keys().chain(&self.started);
        let mut tasks = BTreeMap::new();
        for task in names.collect::<BTreeSet<_>>() {
            let slot = self.slot(task, targets.remove(task.as_str()), revision);
            if slot.started || slot.leaving.is_some() {
                tasks.insert(task.clone(), slot);
            }
        }
        let draft = Snapshot {
            token: self.token,
            revision: self.base.revision,
            next_command: read.commands,
            workers: self.roster.members(),
            tasks,
        };
        (draft != self.base || self.base.revision == Revision(0))
            .then_some(Snapshot { revision, ..draft })
    }

    /// Where each started task should be.
    fn targets(&self, logic: &mut impl LeaderLogic, now: Instant) -> BTreeMap<&str, &Session> {
        let serving = self.roster.by_name();
        let given_to = |task: &str| self.base.tasks.get(task)?.worker.as_ref();
        // A task follows its worker's name into a new session.
        let follows = |task: &str| {
            let (name, now) = serving.get_key_value(self.base.name_of(given_to(task)?)?)?;
            now.offers.contains(task).then_some(*name)
        };
        let before: BTreeMap<_, _> =
            self.started.iter().map(|task| (task.as_str(), follows(task))).collect();
        let session = |name: Option<&str>| Some(serving[name?].session);

        // With some workers yet to be heard from, the first would get all, only to give it back.
        if !self.roster.is_settled() {
            let stays = |task| given_to(task).filter(|session| self.roster.has(session));
            let target = |(task, name)| Some((task, stays(task).or(session(name))?));
            return before.into_iter().filter_map(target).collect();
        }
        let offers = serving.iter().map(|(name, serving)| (*name, serving.offers)).collect();
        let mut plan = Plan { offers, tasks: before.clone() };
        logic.place(&mut plan);
        let may_move = now >= self.began + self.roster.longest_lease();
        let target = |(task, before): (_, Option<_>)| {
            let kept = before.filter(|_| !may_move);
            Some((task, session(kept.or(plan.worker_of(task)))?))
        };
        before.into_iter().filter_map(target).collect()
    }

    /// Whoever may be running the task holds it until it has said that it stopped, or is dead.
    fn slot(&self, task: &str, target: Option<&Session>, revision: Revision) -> Slot {
        let holder = self.base.tasks.get(task).and_then(|slot| match &slot.leaving {
            Some(leaving) if self.roster.has_released(leaving, task) => None,
            Some(leaving) => Some(leaving.clone()),
            None => slot.worker.clone().map(|session| Leaving { session, revision }),
        });
        let leaving = holder
            .filter(|holder| self.roster.has(&holder.session) && Some(&holder.session) != target);
        Slot { started: self.started.contains(task), worker: target.cloned(), leaving }
    }
}
