//! Picking, from all that is left to do, the steps of one poll.

use millrace_metadata::{BrokerId, Rearrangement, Step};

use crate::plan::{self, Route};
use crate::quota::Quota;
use crate::survey::Survey;
use crate::{BrokerState, CurrentLayout, PerStep, PlanError, Policy, Reason};

pub(crate) struct Choice {
    pub(crate) rearrangement: Rearrangement,
    pub(crate) reason: Reason,
    /// The broker whose stalled copy this cancels.
    pub(crate) stalled: Option<BrokerId>,
}

#[derive(Default)]
pub(crate) struct Round {
    pub(crate) choices: Vec<Choice>,
    /// Whether the policy calls for any move for load.
    pub(crate) is_uneven: bool,
    pub(crate) is_unfinished: PerStep<bool>,
    has_waiting_copy: bool,
}

impl Round {
    /// Unless `may_follow_load`, a layout that calls for moves for load gets only repairs.
    pub(crate) fn pick(
        survey: &Survey<'_>,
        policy: &dyn Policy,
        mut current: CurrentLayout,
        may_follow_load: bool,
    ) -> Result<Self, PlanError> {
        let routes = plan::routes(survey, &current, &plan::consult(policy, &current)?);
        let mut round = Self::among(survey, &current, routes, may_follow_load);
        if !round.has_waiting_copy {
            return Ok(round);
        }
        // The next layout may choose other copies than those that wait, so handovers made to suit
        // them would be undone, without end. They are planned for the replicas as they stand.
        round.choices.retain(|choice| !is_handover(&choice.rearrangement.step));
        if !round.choices.is_empty() {
            return Ok(round);
        }
        for broker in current.brokers.iter_mut().filter(|it| it.state == BrokerState::Open) {
            broker.state = BrokerState::Closed;
        }
        let mut routes = plan::routes(survey, &current, &plan::consult(policy, &current)?);
        routes.iter_mut().for_each(|route| route.steps.retain(|(step, _)| is_handover(step)));
        let mut handovers = Self::among(survey, &current, routes, may_follow_load);
        handovers.is_uneven |= round.is_uneven;
        handovers.is_unfinished.brokers = round.is_unfinished.brokers;
        Ok(handovers)
    }

    fn among(
        survey: &Survey<'_>,
        current: &CurrentLayout,
        mut routes: Vec<Route<'_>>,
        may_follow_load: bool,
    ) -> Self {
        routes.iter_mut().for_each(drop_cooling_steps);
        let is_uneven = routes.iter().flat_map(|it| &it.steps).any(|it| it.1 == Reason::Load);
        if is_uneven && !may_follow_load {
            // The moves for counts that go with those for load must wait as well.
            routes.iter_mut().for_each(|route| route.steps.retain(|(_, why)| why.is_repair()));
        }
        routes.retain(|route| !route.steps.is_empty());
        routes.sort_by_key(|route| !route.steps[0].1.is_repair());

        let mut round = Self { is_uneven, ..Self::default() };
        let mut quota = Quota::new(survey.config, survey.cluster, current);
        for route in &routes {
            let (partition, (step, reason)) = (route.layout.key, route.steps[0].clone());
            let is_taken = !survey.restraints.is_backing_off(partition, survey.now)
                && (step == Step::Cancel || !is_copying(route))
                && quota.admit(route, &step);
            for (step, reason) in &route.steps[usize::from(is_taken)..] {
                *round.is_unfinished.of(step) |= *reason == Reason::Load;
                round.has_waiting_copy |= matches!(step, Step::Replicas(_));
            }
            if is_taken {
                let epoch = Some(route.partition.epoch);
                let stalled =
                    survey.hindrance(route.partition).filter(|it| it.1 == Reason::Stalled);
                round.choices.push(Choice {
                    rearrangement: Rearrangement { partition, epoch, step, is_manual: false },
                    reason,
                    stalled: stalled.map(|(broker, _)| broker),
                });
            }
        }
        round
    }
}

fn is_handover(step: &Step) -> bool {
    matches!(step, Step::Leader(_) | Step::Core { .. })
}

/// For a policy that does not heed cool-downs itself.
fn drop_cooling_steps(route: &mut Route<'_>) {
    route.steps.retain(|(step, reason)| {
        let replica = match *step {
            Step::Core { broker, .. } => route.layout.replica_on(broker),
            _ => route.layout.replicas.first(),
        };
        let mut is_cooling = replica.map(|replica| replica.is_cooling).unwrap_or_default();
        *reason != Reason::Load || !*is_cooling.of(step)
    });
}

/// Whether the partition has a copy under way that can still succeed.
fn is_copying(Route { partition, layout, .. }: &Route<'_>) -> bool {
    let mut newcomers = layout.replicas.iter().filter(|it| partition.is_adding(it.place.broker));
    newcomers.clone().next().is_some() && newcomers.all(|replica| !replica.state.is_lost())
}
