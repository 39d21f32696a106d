//! The steps from the current layout to the expected one.

use std::sync::Arc;

use millrace_metadata::{BrokerId, Cluster, Partition, PartitionKey, Step};

use crate::survey::Survey;
use crate::{
    Assignment, CurrentLayout, ExpectedLayout, PartitionLayout, Policy, PolicyError, Reason,
    Rejection, ReplicaState,
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    /// By topic name and partition. One partition's are in the order that they are taken in.
    pub moves: Vec<PlannedMove>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlannedMove {
    pub partition: PartitionKey,
    pub topic: Arc<str>,
    pub step: Step,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PlanError {
    #[error("the policy {policy} failed: {error}")]
    Failed { policy: String, error: PolicyError },
    #[error("the layout from the policy {policy} was rejected: {rejection}")]
    Rejected { policy: String, rejection: Rejection },
}

/// What is left to do for one partition.
pub(crate) struct Route<'a> {
    pub(crate) partition: &'a Partition,
    pub(crate) layout: &'a PartitionLayout,
    pub(crate) steps: Vec<(Step, Reason)>,
}

pub(crate) fn consult(
    policy: &dyn Policy,
    current: &CurrentLayout,
) -> Result<ExpectedLayout, PlanError> {
    let name = || policy.name().to_owned();
    let expected =
        policy.assign(current).map_err(|error| PlanError::Failed { policy: name(), error })?;
    expected
        .check(current)
        .map_err(|rejection| PlanError::Rejected { policy: name(), rejection })?;
    Ok(expected)
}

pub(crate) fn routes<'a>(
    survey: &Survey<'a>,
    current: &'a CurrentLayout,
    expected: &ExpectedLayout,
) -> Vec<Route<'a>> {
    let pairs = current.partitions.iter().zip(&expected.assignments);
    let routes = pairs.filter_map(|(layout, assignment)| {
        let partition = survey.cluster.partition(layout.key)?;
        let steps = match survey.hindrance(partition) {
            Some((_, reason)) => vec![(Step::Cancel, reason)],
            None => steps(survey, partition, layout, assignment),
        };
        (!steps.is_empty()).then_some(Route { partition, layout, steps })
    });
    routes.collect()
}

fn steps(
    survey: &Survey<'_>,
    partition: &Partition,
    layout: &PartitionLayout,
    Assignment { places, reasons }: &Assignment,
) -> Vec<(Step, Reason)> {
    let mut steps = Vec::new();
    let stays = |broker: BrokerId| places.iter().any(|place| place.broker == broker);
    if places.iter().any(|place| layout.replica_on(place.broker).is_none()) {
        let mut replaced = layout.replicas.iter().filter(|replica| !stays(replica.place.broker));
        let loss = replaced.find_map(|replica| match replica.state {
            ReplicaState::Lost(reason) => Some(reason),
            _ => None,
        });
        let growth = (places.len() > layout.replicas.len()).then_some(Reason::TooFewReplicas);
        let target = places.iter().map(|place| {
            (place.broker, partition.replica_on(place.broker).is_none().then_some(place.core))
        });
        let mut target: Vec<_> = target.collect();
        if partition.is_pinned {
            // The order of preference is part of what was placed by hand.
            let order = partition.target();
            target
                .sort_by_key(|(id, _)| order.iter().position(|it| it == id).unwrap_or(usize::MAX));
        }
        steps.push((Step::Replicas(target), loss.or(growth).unwrap_or(reasons.brokers)));
    }
    for &broker in &partition.unavailable {
        if stays(broker) && is_renewable(survey.cluster, layout.key, broker) {
            steps.push((Step::Renew(broker), Reason::Unavailable));
        }
    }
    // A leader that goes hands over to the first of the new set by itself.
    if let Some((old, new)) = layout.replicas.first().zip(places.first())
        && old.place.broker != new.broker
        && stays(old.place.broker)
        && !layout.is_fixed
    {
        steps.push((Step::Leader(new.broker), reasons.leader));
    }
    for place in places.iter().filter(|_| !layout.is_fixed) {
        if layout.replica_on(place.broker).is_some_and(|old| old.place != *place) {
            steps.push((Step::Core { broker: place.broker, core: place.core }, reasons.cores));
        }
    }
    steps
}

/// Whether the broker can take a new copy, and the partition can do without the old one meanwhile.
fn is_renewable(cluster: &Cluster, key: PartitionKey, broker: BrokerId) -> bool {
    let Some((topic, partition)) = cluster.topic_by_id(key.topic).zip(cluster.partition(key))
    else {
        return false;
    };
    let others = partition.isr.iter().filter(|&&member| member != broker).count();
    cluster.broker(broker).is_some_and(|broker| broker.is_alive() && !broker.is_nearly_full())
        && partition.leader.is_some_and(|leader| leader != broker && cluster.is_alive(leader))
        && (!partition.is_complete_on(broker) || others >= topic.min_isr(partition))
}

impl Route<'_> {
    pub(crate) fn moves(&self) -> impl Iterator<Item = PlannedMove> {
        self.steps.iter().map(|(step, reason)| PlannedMove {
            partition: self.layout.key,
            topic: self.layout.topic.clone(),
            step: step.clone(),
            reason: reason.to_string(),
        })
    }
}

/// A step in words, as a change to the partition as it is now.
pub fn describe(partition: &Partition, step: &Step) -> String {
    match step {
        Step::Replicas(places) => {
            let to = list(places.iter().map(|&(broker, _)| broker));
            format!("replicas {} -> {to}", list(partition.target()))
        }
        Step::Core { broker, core } => {
            let from = partition.replica_on(*broker).map(|it| it.core).unwrap_or_default();
            format!("core {broker}:{from} -> {broker}:{core}")
        }
        Step::Leader(broker) => format!("leader {} -> {broker}", list(partition.leader)),
        Step::Renew(broker) => format!("copy afresh on {broker}"),
        Step::Cancel => "cancel".into(),
        Step::Unpin => "unpin".into(),
    }
}

fn list(brokers: impl IntoIterator<Item = BrokerId>) -> String {
    let ids = Vec::from_iter(brokers.into_iter().map(|broker| broker.to_string()));
    if ids.is_empty() { "none".into() } else { ids.join(",") }
}
