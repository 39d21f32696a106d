//! Creating topics: each succeeds or fails as a whole, and on its own.

use std::collections::{BTreeMap, BTreeSet};

use millrace_protocol::{LeaderEpoch, TopicId};
use serde::{Deserialize, Serialize};

use super::Draft;
use crate::change::{Counters, Fact};
use crate::limits::{PARTITIONS_PER_REQUEST, PARTITIONS_PER_TOPIC, REPLICAS_PER_CORE};
use crate::placement::Placement;
use crate::settings::Overrides;
use crate::{
    BrokerId, Cluster, NameError, Partition, PartitionEpoch, Replica, ReplicaId, SettingError,
    TopicSettings, check_topic_name,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NewTopic {
    pub name: String,
    pub layout: Layout,
    /// As Kafka sends them. A null value is an error.
    pub settings: Vec<(String, Option<String>)>,
}

impl NewTopic {
    /// With default replication and settings.
    pub fn new(name: impl Into<String>, partitions: i32) -> Self {
        let layout = Layout::Counts { partitions, replication_factor: None };
        Self { name: name.into(), layout, settings: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Layout {
    /// The default replication factor is three, or as many live brokers as there are.
    Counts {
        partitions: i32,
        replication_factor: Option<i16>,
    },
    Assigned(Vec<Assignment>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assignment {
    pub partition: i32,
    /// The first one leads.
    pub brokers: Vec<BrokerId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CreatedTopic {
    pub id: TopicId,
    pub partitions: i32,
    pub replication_factor: i16,
    pub settings: TopicSettings,
}

/// Append only.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum CreateTopicError {
    #[error(transparent)]
    InvalidName(#[from] NameError),
    /// Clients look for these words.
    #[error("Topic '{0}' already exists.")]
    AlreadyExists(String),
    #[error("the request names this topic more than once")]
    Duplicate,
    #[error(transparent)]
    InvalidSetting(#[from] SettingError),
    #[error("a topic needs from 1 to {PARTITIONS_PER_TOPIC} partitions, not {0}")]
    InvalidPartitions(i64),
    #[error(
        "the replication factor must be from 1 to the number of live brokers, {brokers}, not {asked}"
    )]
    InvalidReplicationFactor { asked: i16, brokers: u32 },
    #[error("invalid replica assignment: {0}")]
    InvalidAssignment(String),
    #[error("one request can create at most {PARTITIONS_PER_REQUEST} partitions: send several")]
    RequestTooLarge,
    #[error(
        "no room, as a core holds at most {REPLICAS_PER_CORE} replicas: delete topics or add cores"
    )]
    NoRoom,
    #[error("the id drawn for the topic is in use: try again")]
    IdInUse,
    #[error("the disk of broker {0} is nearly full: free some space, or add a broker")]
    NearlyFull(BrokerId),
    #[error(
        "broker {0} last ran a version without transactions: upgrade and restart it, or \
         DISCONNECT it in the observer's console"
    )]
    OldBroker(BrokerId),
}

/// A layout that has passed its checks.
pub(super) struct Shape<'a> {
    pub(super) partitions: usize,
    pub(super) replicas: usize,
    /// By partition. Empty if the choice is ours.
    pub(super) assigned: Vec<&'a [BrokerId]>,
}

impl Draft<'_> {
    pub(super) fn create_topics(
        &mut self,
        topics: &[(TopicId, NewTopic)],
    ) -> Vec<Result<CreatedTopic, CreateTopicError>> {
        let mut mentions = BTreeMap::<&str, usize>::new();
        for (_, topic) in topics {
            *mentions.entry(&topic.name).or_default() += 1;
        }
        let before = self.cluster.clone();
        let mut placement = Placement::of(&before);
        let mut allowance = PARTITIONS_PER_REQUEST;
        let create = |(id, topic): &(TopicId, NewTopic)| match mentions[topic.name.as_str()] {
            1 => {
                check_identity(self.cluster, *id, &topic.name)?;
                self.create_topic(*id, topic, &mut placement, &mut allowance)
            }
            _ => Err(CreateTopicError::Duplicate),
        };
        topics.iter().map(create).collect()
    }

    pub(super) fn create_empty_topic(
        &mut self,
        id: TopicId,
        name: &str,
        replicas: Option<i16>,
    ) -> Result<(), CreateTopicError> {
        check_identity(self.cluster, id, name)?;
        if replicas.is_some() {
            check_replication(self.cluster, replicas)?;
        }
        let (replication_factor, settings) = (replicas.map(i16::cast_unsigned), Overrides::new());
        self.record(Fact::Topic { id, name: name.into(), replication_factor, settings });
        Ok(())
    }

    pub(super) fn create_topic(
        &mut self,
        id: TopicId,
        topic: &NewTopic,
        placement: &mut Placement<'_>,
        allowance: &mut usize,
    ) -> Result<CreatedTopic, CreateTopicError> {
        let settings = TopicSettings::validate(&topic.settings, &self.cluster.defaults)?;
        let shape = check_layout(self.cluster, &topic.layout)?;
        placement.begin_topic();
        let (partitions, counters) =
            self.place(&shape, (0, LeaderEpoch(0)), placement, allowance)?;

        let replication_factor = match topic.layout {
            Layout::Counts { replication_factor: None, .. } => None,
            _ => Some(shape.replicas as u16),
        };
        let name = topic.name.as_str().into();
        self.record(Fact::Topic { id, name, replication_factor, settings: settings.own().clone() });
        self.record(Fact::Partitions { topic: id, partitions });
        self.record(Fact::Counters(counters));
        Ok(CreatedTopic {
            id,
            partitions: shape.partitions as i32,
            replication_factor: shape.replicas as i16,
            settings,
        })
    }

    /// New partitions from an index and a leader epoch on, and the counters to record with them.
    pub(super) fn place(
        &self,
        shape: &Shape<'_>,
        (first_index, epoch): (i32, LeaderEpoch),
        placement: &mut Placement<'_>,
        allowance: &mut usize,
    ) -> Result<(Vec<Partition>, Counters), CreateTopicError> {
        if shape.partitions * shape.replicas > placement.room() {
            return Err(CreateTopicError::NoRoom);
        }
        // Spent even if placing fails, so that it also bounds the work.
        *allowance =
            allowance.checked_sub(shape.partitions).ok_or(CreateTopicError::RequestTooLarge)?;

        let (mut trial, mut counters) = (placement.clone(), self.cluster.counters);
        let place_one = |(at, index): (usize, i32)| {
            let brokers = match shape.assigned.get(at) {
                Some(brokers) => brokers.to_vec(),
                None => trial.choose_brokers(shape.replicas)?,
            };
            new_partition(index, epoch, brokers, &mut trial, &mut counters.next_replica_id)
        };
        let partitions: Option<_> =
            (0..shape.partitions).zip(first_index..).map(place_one).collect();
        let partitions = partitions.ok_or(CreateTopicError::NoRoom)?;
        *placement = trial;
        Ok((partitions, counters))
    }
}

fn check_identity(cluster: &Cluster, id: TopicId, name: &str) -> Result<(), CreateTopicError> {
    if cluster.topic(name).is_some() {
        return Err(CreateTopicError::AlreadyExists(name.into()));
    }
    check_topic_name(name)?;
    if let Some(other) = cluster.colliding_name(name) {
        return Err(NameError::Collision(other.into()).into());
    }
    check_id(cluster, id)
}

pub(super) fn check_id(cluster: &Cluster, id: TopicId) -> Result<(), CreateTopicError> {
    if id == TopicId::default() || cluster.topic_by_id(id).is_some() {
        return Err(CreateTopicError::IdInUse);
    }
    Ok(())
}

/// How many replicas a new partition gets.
pub(super) fn check_replication(
    cluster: &Cluster,
    asked: Option<i16>,
) -> Result<usize, CreateTopicError> {
    let brokers = cluster.brokers().filter(|broker| broker.takes_replicas()).count();
    let asked = asked.unwrap_or(cluster.default_replication() as i16);
    let full =
        Vec::from_iter(cluster.brokers().filter(|it| it.is_serving() && it.is_nearly_full()));
    if usize::try_from(asked).is_ok_and(|asked| asked > brokers && asked <= brokers + full.len()) {
        return Err(CreateTopicError::NearlyFull(full[0].id));
    }
    usize::try_from(asked)
        .ok()
        .filter(|replicas| (1..=brokers).contains(replicas))
        .ok_or(CreateTopicError::InvalidReplicationFactor { asked, brokers: brokers as u32 })
}

fn check_layout<'a>(cluster: &Cluster, layout: &'a Layout) -> Result<Shape<'a>, CreateTopicError> {
    let count = |asked: i64| match usize::try_from(asked) {
        Ok(count @ 1..=PARTITIONS_PER_TOPIC) => Ok(count),
        _ => Err(CreateTopicError::InvalidPartitions(asked)),
    };
    match layout {
        Layout::Counts { partitions, replication_factor } => {
            let partitions = count((*partitions).into())?;
            let replicas = check_replication(cluster, *replication_factor)?;
            Ok(Shape { partitions, replicas, assigned: Vec::new() })
        }
        Layout::Assigned(assignments) => {
            let partitions = count(assignments.len() as i64)?;
            let assigned = check_assignments(cluster, assignments)
                .map_err(CreateTopicError::InvalidAssignment)?;
            Ok(Shape { partitions, replicas: assigned[0].len(), assigned })
        }
    }
}

fn check_assignments<'a>(
    cluster: &Cluster,
    assignments: &'a [Assignment],
) -> Result<Vec<&'a [BrokerId]>, String> {
    let mut sorted: Vec<_> = assignments.iter().collect();
    sorted.sort_by_key(|assignment| assignment.partition);
    for (Assignment { partition, brokers }, expected) in sorted.iter().zip(0..) {
        if *partition != expected {
            return Err("partitions must be numbered from 0, without gaps or repeats".into());
        }
        check_brokers(cluster, *partition, brokers)?;
        if brokers.len() != sorted[0].brokers.len() {
            return Err(format!("partitions 0 and {partition} have different numbers of replicas"));
        }
    }
    Ok(sorted.into_iter().map(|assignment| assignment.brokers.as_slice()).collect())
}

pub(super) fn check_brokers(
    cluster: &Cluster,
    partition: i32,
    brokers: &[BrokerId],
) -> Result<(), String> {
    if brokers.is_empty() {
        return Err(format!("partition {partition} has no replicas"));
    }
    let mut seen = BTreeSet::new();
    for &broker in brokers {
        match cluster.broker(broker) {
            None => return Err(format!("there is no broker {broker}")),
            Some(known) if known.is_nearly_full() => {
                return Err(CreateTopicError::NearlyFull(broker).to_string());
            }
            Some(known) if !known.is_serving() => {
                return Err(format!("broker {broker} is down or leaving"));
            }
            Some(_) => {}
        }
        if !seen.insert(broker) {
            return Err(format!("partition {partition} names broker {broker} twice"));
        }
    }
    Ok(())
}

/// Every replica of an empty partition is in sync. The first leads.
fn new_partition(
    index: i32,
    epoch: LeaderEpoch,
    brokers: Vec<BrokerId>,
    placement: &mut Placement<'_>,
    next_id: &mut ReplicaId,
) -> Option<Partition> {
    let mut replicas = Vec::with_capacity(brokers.len());
    for &broker in &brokers {
        let core = placement.take_core(broker, replicas.is_empty())?;
        replicas.push(Replica { id: *next_id, broker, core });
        next_id.0 += 1;
    }
    Some(Partition {
        index,
        leader: brokers.first().copied(),
        leader_epoch: epoch,
        first_epoch: epoch,
        epoch: PartitionEpoch(0),
        replicas,
        isr: brokers,
        electable: Vec::new(),
        moving: None,
        is_pinned: false,
        unavailable: Vec::new(),
        chosen_size: None,
    })
}
