//! An operator's commands on single partitions and empty topics.

use std::sync::Arc;

use millrace_protocol::LeaderEpoch;
use serde::{Deserialize, Serialize};

use super::create_topics::{Shape, check_replication};
use super::{CreateTopicError, Draft};
use crate::change::Fact;
use crate::limits::PARTITIONS_PER_TOPIC;
use crate::placement::Placement;
use crate::{BrokerId, Partition, ReplicaId, Topic};

/// A refused command changes nothing. Append only.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum OperatorError {
    #[error(transparent)]
    Create(#[from] CreateTopicError),
    #[error("there is no topic {0}")]
    UnknownTopic(String),
    #[error("topic {topic} has no partition {index}")]
    UnknownPartition { topic: String, index: i32 },
    #[error("there is no broker {0}")]
    UnknownBroker(BrokerId),
    #[error(
        "topic {topic} still has partitions: delete them first, as in DELETE PARTITION {topic} {first}"
    )]
    NotEmpty { topic: String, first: i32 },
    #[error("a topic has at most {PARTITIONS_PER_TOPIC} partitions")]
    TopicFull,
    #[error(
        "too few brokers: no other live one can take a replica of {topic}/{index}. Add a broker, \
         or add FORCE to lower replication"
    )]
    TooFewBrokers { topic: String, index: i32 },
    #[error(
        "that would drop the last copy of {topic}/{index}: no other live broker has all its \
         records, or can take them. Add a broker, or delete the partition"
    )]
    LastCopy { topic: String, index: i32 },
    #[error("the partition needs no election: broker {0} leads it")]
    HasLeader(BrokerId),
    #[error("the chosen replica is gone, or its broker is down: try again")]
    NoCandidate,
    #[error("{0} is the cluster's own topic, which holds the state of groups or transactions")]
    Internal(String),
}

impl Draft<'_> {
    pub(super) fn create_partition(&mut self, name: &str) -> Result<Partition, OperatorError> {
        let topic = self.users_topic(name)?;
        if topic.partitions().len() >= PARTITIONS_PER_TOPIC {
            return Err(OperatorError::TopicFull);
        }
        let index =
            topic.partitions().iter().zip(0..).take_while(|(each, at)| each.index == *at).count();
        let replicas =
            check_replication(self.cluster, topic.replication_factor.map(u16::cast_signed))?;
        let shape = Shape { partitions: 1, replicas, assigned: Vec::new() };
        let mut placement = Placement::of(self.cluster);
        placement.resume_topic(&topic);
        let (partitions, counters) =
            self.place(&shape, (index as i32, topic.first_epoch), &mut placement, &mut 1)?;
        let partition = partitions[0].clone();
        self.record(Fact::Partitions { topic: topic.id, partitions });
        self.record(Fact::Counters(counters));
        Ok(partition)
    }

    pub(super) fn delete_partition(&mut self, name: &str, index: i32) -> Result<(), OperatorError> {
        let topic = self.users_topic(name)?;
        let next = LeaderEpoch(numbered(&topic, index)?.leader_epoch.0 + 1);
        self.record(Fact::PartitionDeleted { topic: topic.id, index });
        self.record(Fact::FirstEpoch { topic: topic.id, epoch: topic.first_epoch.max(next) });
        Ok(())
    }

    pub(super) fn delete_empty_topic(&mut self, name: &str) -> Result<(), OperatorError> {
        let topic = self.users_topic(name)?;
        if let Some(first) = topic.partitions().first() {
            return Err(OperatorError::NotEmpty { topic: name.into(), first: first.index });
        }
        self.record(Fact::TopicDeleted(topic.id));
        Ok(())
    }

    pub(super) fn force_election(
        &mut self,
        name: &str,
        index: i32,
        replica: ReplicaId,
    ) -> Result<(), OperatorError> {
        let topic = self.named(name)?;
        let old = numbered(&topic, index)?;
        if let Some(leader) = old.leader {
            return Err(OperatorError::HasLeader(leader));
        }
        let chosen = old
            .replicas
            .iter()
            .find(|each| each.id == replica && self.cluster.is_alive(each.broker));
        let leader = chosen.ok_or(OperatorError::NoCandidate)?.broker;
        // Its log now defines what is committed, so nobody else is known to have all of that.
        let new = Partition {
            leader: Some(leader),
            isr: vec![leader],
            electable: Vec::new(),
            unavailable: old.unavailable.iter().copied().filter(|it| *it != leader).collect(),
            ..old.clone()
        };
        let partitions = Vec::from_iter(self.settle(&topic, old, new));
        self.record(Fact::Partitions { topic: topic.id, partitions });
        Ok(())
    }

    fn users_topic(&self, name: &str) -> Result<Arc<Topic>, OperatorError> {
        let topic = self.named(name)?;
        if topic.is_internal() { Err(OperatorError::Internal(name.into())) } else { Ok(topic) }
    }

    fn named(&self, name: &str) -> Result<Arc<Topic>, OperatorError> {
        self.cluster.topic(name).cloned().ok_or_else(|| OperatorError::UnknownTopic(name.into()))
    }
}

fn numbered(topic: &Topic, index: i32) -> Result<&Partition, OperatorError> {
    topic
        .partition(index)
        .ok_or_else(|| OperatorError::UnknownPartition { topic: topic.name.to_string(), index })
}
