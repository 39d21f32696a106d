//! Adding partitions after a topic's highest. Gaps stay: clients already count them.

use serde::{Deserialize, Serialize};

use super::create_topics::{Shape, check_brokers, check_replication};
use super::{CreateTopicError, Draft};
use crate::BrokerId;
use crate::change::Fact;
use crate::limits::{PARTITIONS_PER_REQUEST, PARTITIONS_PER_TOPIC};
use crate::placement::Placement;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Growth {
    pub topic: String,
    /// The topic's new [width](crate::Topic::width).
    pub count: i32,
    /// The brokers of each new partition, of which the first leads.
    pub assignments: Option<Vec<Vec<BrokerId>>>,
}

/// Append only.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum GrowError {
    #[error("no topic has this name")]
    UnknownTopic,
    #[error("the cluster's own topic cannot grow, because coordinators are found by its size")]
    Internal,
    /// Clients look for these words.
    #[error("Topic already has {0} partitions.")]
    AlreadyHas(i32),
    #[error("the topic has {has} partitions, and cannot shrink to {asked}")]
    Shrinks { has: i32, asked: i32 },
    #[error(transparent)]
    Create(#[from] CreateTopicError),
}

impl Draft<'_> {
    pub(super) fn create_partitions(&mut self, growths: &[Growth]) -> Vec<Result<(), GrowError>> {
        let before = self.cluster.clone();
        let (mut placement, mut allowance) = (Placement::of(&before), PARTITIONS_PER_REQUEST);
        growths.iter().map(|growth| self.grow(growth, &mut placement, &mut allowance)).collect()
    }

    fn grow(
        &mut self,
        growth: &Growth,
        placement: &mut Placement<'_>,
        allowance: &mut usize,
    ) -> Result<(), GrowError> {
        let topic = self.cluster.topic(&growth.topic).ok_or(GrowError::UnknownTopic)?.clone();
        let (has, asked) = (topic.width(), growth.count);
        if topic.is_internal() {
            return Err(GrowError::Internal);
        } else if asked == has {
            return Err(GrowError::AlreadyHas(has));
        } else if asked < has {
            return Err(GrowError::Shrinks { has, asked });
        } else if asked as usize > PARTITIONS_PER_TOPIC {
            return Err(CreateTopicError::InvalidPartitions(asked.into()).into());
        }
        let partitions = (asked - has) as usize;
        let (replicas, assigned) = match &growth.assignments {
            None => {
                let wanted = topic.replication_factor.map(u16::cast_signed);
                (check_replication(self.cluster, wanted)?, Vec::new())
            }
            Some(assignments) => {
                let replicas = self
                    .check_added(has, partitions, topic.replication(), assignments)
                    .map_err(CreateTopicError::InvalidAssignment)?;
                (replicas, assignments.iter().map(Vec::as_slice).collect())
            }
        };
        placement.resume_topic(&topic);
        let shape = Shape { partitions, replicas, assigned };
        let (partitions, counters) =
            self.place(&shape, (has, topic.first_epoch), placement, allowance)?;
        self.record(Fact::Partitions { topic: topic.id, partitions });
        self.record(Fact::Counters(counters));
        Ok(())
    }

    /// Gives the number of replicas. `added` is at least 1.
    fn check_added(
        &self,
        first: i32,
        added: usize,
        replicas: Option<usize>,
        assignments: &[Vec<BrokerId>],
    ) -> Result<usize, String> {
        if assignments.len() != added {
            return Err(format!("it needs {added} lists of brokers, not {}", assignments.len()));
        }
        let replicas = replicas.unwrap_or(assignments[0].len());
        for (brokers, partition) in assignments.iter().zip(first..) {
            check_brokers(self.cluster, partition, brokers)?;
            if brokers.len() != replicas {
                return Err(format!(
                    "partition {partition} needs {replicas} replicas, as the others"
                ));
            }
        }
        Ok(replicas)
    }
}
