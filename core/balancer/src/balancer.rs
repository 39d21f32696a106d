//! Deciding which steps to take now.
//!
//! No plan is kept. Each look at the cluster asks the policy afresh, with the moves under way
//! taken as done, so a new leader needs nothing from the old one.

use std::time::{Duration, Instant};

use millrace_metadata::message::LoadReport;
use millrace_metadata::{BrokerId, Cluster, PartitionKey, Rearrangement, ReplicaId, Step, Version};

use crate::meters::Meters;
use crate::plan::{self, Route};
use crate::restraint::Restraints;
use crate::round::{Choice, Round};
use crate::survey::Survey;
use crate::watch::Watch;
use crate::{Config, Load, PerStep, Plan, PlanError, Policy, Reason};

/// Disks fill without any change to the metadata, so even a quiet cluster is looked at.
const QUIET_INTERVAL: Duration = Duration::from_secs(30);
/// The interval is at least this for each partition, which bounds the share of a core spent here.
const INTERVAL_PER_PARTITION: Duration = Duration::from_micros(100);
/// The hold while nothing has been moved for load, and so there is nothing to undo.
const SHORT_HOLD: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub struct Balancer {
    config: Config,
    meters: Meters,
    watch: Watch,
    restraints: Restraints,
    /// The version that `meters` and `watch` have seen.
    observed: Option<Version>,
    /// The name of the policy at the last look.
    policy: String,
    deadline: Option<Instant>,
    /// The earliest that load alone is a reason for another look.
    next_interval: Option<Instant>,
    is_triggered: bool,
    /// Since when every look has called for moves for load.
    uneven_since: Option<Instant>,
    is_unfinished: PerStep<bool>,
    /// Whether that has happened since the cluster was last idle.
    has_moved_for_load: bool,
}

impl Balancer {
    pub fn new(config: Config) -> Self {
        Self {
            config,
            meters: Meters::default(),
            watch: Watch::default(),
            restraints: Restraints::default(),
            observed: None,
            policy: String::new(),
            deadline: None,
            next_interval: None,
            is_triggered: false,
            uneven_since: None,
            is_unfinished: PerStep::default(),
            has_moved_for_load: false,
        }
    }

    /// Brokers and replicas that no poll has seen in the cluster are ignored.
    pub fn handle_load(&mut self, broker: BrokerId, report: &LoadReport, now: Instant) {
        if self.meters.record(broker, &report.replicas, now) {
            self.wake_by(self.next_interval.unwrap_or(now));
        }
        if self.watch.record(broker, report) {
            self.wake_by(now);
        }
    }

    /// The step that the last poll gave for this partition was not applied.
    pub fn handle_refused(&mut self, partition: PartitionKey, now: Instant) {
        self.restraints.refuse(partition, now);
        self.wake_by(now);
    }

    /// The next poll waits for no cool-down or back-off, nor for an imbalance to last.
    pub fn trigger(&mut self) {
        self.is_triggered = true;
    }

    pub fn load_of(&self, replica: ReplicaId) -> Load {
        self.meters.load_of(replica)
    }

    /// When to poll, if neither the cluster has changed nor a trigger has come by then.
    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// All that a trigger would set going, as if there were no pause. It changes nothing.
    pub fn plan(
        &mut self,
        cluster: &Cluster,
        policy: &dyn Policy,
        now: Instant,
    ) -> Result<Plan, PlanError> {
        let mut copy = self.clone();
        copy.observe(cluster, now);
        copy.lift_restraints(now);
        let survey = copy.survey(cluster, false, now);
        let current = survey.layout(self.is_unfinished);
        let routes = plan::routes(&survey, &current, &plan::consult(policy, &current)?);
        Ok(Plan { moves: routes.iter().flat_map(Route::moves).collect() })
    }

    /// The steps to propose now, each with its reason. No more are given until these have been
    /// applied or refused.
    pub fn poll(
        &mut self,
        cluster: &Cluster,
        policy: &dyn Policy,
        now: Instant,
    ) -> Result<Vec<(Rearrangement, String)>, PlanError> {
        let is_due = self.is_triggered || self.deadline.is_none_or(|deadline| now >= deadline);
        if !self.observe(cluster, now) && !is_due && self.policy == policy.name() {
            return Ok(Vec::new());
        }
        policy.name().clone_into(&mut self.policy);
        self.restraints.expire(cluster, now);
        let warming = self.watch.warming_until(&self.config, now);
        self.deadline = warming.max(self.restraints.in_flight_until());
        if self.deadline.is_some() {
            return Ok(Vec::new());
        }

        let is_triggered = std::mem::take(&mut self.is_triggered);
        if is_triggered {
            self.lift_restraints(now);
        }
        let hold = self.config.hold;
        let hold = if self.has_moved_for_load { hold } else { hold.min(SHORT_HOLD) };
        let has_load = self.meters.mark_busy(hold, now);
        self.has_moved_for_load &= has_load;

        let uneven_for = now.saturating_duration_since(self.uneven_since.unwrap_or(now));
        let may_follow_load = is_triggered
            || self.is_unfinished != PerStep::default()
            || uneven_for >= self.config.patience;
        let survey = self.survey(cluster, cluster.balancing().is_paused, now);
        let current = survey.layout(self.is_unfinished);
        let partitions = current.total_partitions();
        let steps = Round::pick(&survey, policy, current, may_follow_load)
            .map(|round| self.begin(round, now));
        let is_quiet = steps.as_ref().is_ok_and(Vec::is_empty) && !has_load && !has_moves(cluster);
        self.schedule(partitions, is_quiet, now);
        steps
    }

    /// Says whether the cluster has changed.
    fn observe(&mut self, cluster: &Cluster, now: Instant) -> bool {
        if self.observed.replace(cluster.version()) == Some(cluster.version()) {
            return false;
        }
        self.meters.observe(cluster, now);
        if self.watch.observe(cluster, now) {
            // Load that has stopped must not keep a new broker empty.
            self.meters.release(now);
        }
        true
    }

    fn lift_restraints(&mut self, now: Instant) {
        self.restraints.lift();
        self.watch.forgive();
        self.meters.release(now);
    }

    fn survey<'a>(&'a self, cluster: &'a Cluster, is_paused: bool, now: Instant) -> Survey<'a> {
        let Self { config, meters, watch, restraints, .. } = self;
        Survey { cluster, config, meters, watch, restraints, is_paused, now }
    }

    fn begin(&mut self, round: Round, now: Instant) -> Vec<(Rearrangement, String)> {
        self.uneven_since = round.is_uneven.then(|| self.uneven_since.unwrap_or(now));
        self.is_unfinished = round.is_unfinished;
        round.choices.iter().for_each(|choice| self.remember(choice, now));
        round.choices.into_iter().map(|it| (it.rearrangement, it.reason.to_string())).collect()
    }

    fn remember(&mut self, choice: &Choice, now: Instant) {
        let Choice {
            rearrangement: Rearrangement { partition, epoch, ref step, .. },
            reason,
            stalled,
        } = *choice;
        self.restraints.propose(partition, epoch.unwrap_or_default(), now);
        if reason == Reason::Load {
            self.has_moved_for_load = true;
            let until = now.checked_add(*self.config.cool_down.of(step));
            self.restraints.cool(partition, step, until.unwrap_or(now));
        }
        if let Step::Renew(_) = step {
            // A broken disk would mark the new replica at once, and so on without end.
            self.restraints.back_off(partition, now);
        }
        if let Some(broker) = stalled {
            self.watch.shun(broker, now.checked_add(self.config.stall));
        }
    }

    fn schedule(&mut self, partitions: usize, is_quiet: bool, now: Instant) {
        let least =
            INTERVAL_PER_PARTITION.saturating_mul(partitions.try_into().unwrap_or(u32::MAX));
        let interval = self.config.interval.max(least);
        self.next_interval = now.checked_add(interval);
        let ends = [
            now.checked_add(if is_quiet { QUIET_INTERVAL.max(interval) } else { interval }),
            self.uneven_since.and_then(|since| since.checked_add(self.config.patience)),
            self.watch.deadline(&self.config, now),
            self.restraints.deadline(now),
        ];
        self.deadline = ends.into_iter().flatten().filter(|&end| end > now).min();
    }

    fn wake_by(&mut self, at: Instant) {
        self.deadline = Some(self.deadline.map_or(at, |deadline| deadline.min(at)));
    }
}

fn has_moves(cluster: &Cluster) -> bool {
    cluster.topics_unsorted().flat_map(|topic| topic.partitions()).any(|it| it.is_moving())
}
