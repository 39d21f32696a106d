//! Putting partitions into a transaction, which opens it, and telling a partition that it is in.

use std::sync::Arc;

use millrace_metadata::PartitionKey;
use millrace_protocol::{ErrorCode, LeaderEpoch};
use serde::{Deserialize, Serialize};

use super::TransactionCoordinator;
use super::change::Change;
use super::state::{State, Transaction};
use crate::limits::TOPIC_NAME_BYTES;
use crate::outbox::Producer;
use crate::request::Reply;
use crate::scope::Scope;
use crate::{Caller, GroupError, Now, Operation};

/// They need not exist: a producer may name its group's partition before there is an offsets topic.
#[derive(Clone, Debug)]
pub struct AddPartitions {
    pub transactional_id: String,
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub partitions: Vec<(String, i32)>,
}

/// A partition asks whether it is in the producer's open transaction. It may ask many times.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Enlist {
    pub transactional_id: Arc<str>,
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub partition: PartitionKey,
    /// It is put in if it is not, as the second protocol has it.
    pub adds: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Enlisted {
    pub serial: u64,
    pub coordinator_epoch: i32,
}

impl Transaction {
    fn add<'a>(
        &mut self,
        partitions: impl Iterator<Item = (&'a str, i32)>,
        is_second_protocol: bool,
        scope: &mut Scope<'_>,
    ) -> Result<(), GroupError> {
        let has_grown = self.partitions.add(partitions, scope)?;
        if self.state != State::Ongoing {
            self.is_second_protocol = is_second_protocol;
            self.open(scope);
            self.save(scope);
        } else if has_grown {
            self.amend(scope);
        }
        Ok(())
    }
}

impl Change for AddPartitions {
    type Output = ();
    const FENCED_VERSION: Option<i16> = Some(2);

    fn attempt(&self, it: &mut Transaction, scope: &mut Scope<'_>) -> Result<(), GroupError> {
        let partitions = self.partitions.iter().map(|(topic, index)| (topic.as_str(), *index));
        if partitions.clone().any(|(topic, index)| topic.len() > TOPIC_NAME_BYTES || index < 0) {
            return Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION.into());
        }
        it.check(Producer { id: self.producer_id, epoch: self.producer_epoch })?;
        it.check_settled()?;
        it.add(partitions, false, scope)
    }

    fn heap_bytes(&self) -> usize {
        let names = self.partitions.iter().map(|(topic, _)| topic.capacity());
        self.partitions.capacity() * size_of::<(String, i32)>() + names.sum::<usize>()
    }
}

impl Operation<TransactionCoordinator> for AddPartitions {
    type Output = ();

    fn perform(mut self, to: &mut TransactionCoordinator, by: Caller, reply: Reply<()>, now: Now) {
        let id = std::mem::take(&mut self.transactional_id);
        to.serve(&id, self, &by, reply, now);
    }
}

/// With the coordinator's epoch.
impl Change for (Enlist, LeaderEpoch) {
    type Output = Enlisted;
    /// Its errors go to Produce and TxnOffsetCommit.
    const FENCED_VERSION: Option<i16> = None;

    fn attempt(&self, it: &mut Transaction, scope: &mut Scope<'_>) -> Result<Enlisted, GroupError> {
        let (Enlist { producer_id, producer_epoch, partition, adds, .. }, epoch) = *self;
        it.check(Producer { id: producer_id, epoch: producer_epoch })?;
        it.check_settled()?;
        // The partition's metadata may be ahead. Until it is known here, it would get no mark.
        let topic = scope.cluster.topic_by_id(partition.topic);
        let topic = topic.filter(|topic| topic.partition(partition.index).is_some());
        let name = &*topic.ok_or(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS)?.name;
        if adds {
            it.add([(name, partition.index)].into_iter(), true, scope)?;
        } else if !it.partitions.contains(name, partition.index) {
            return Err(ErrorCode::TRANSACTION_ABORTABLE.into());
        }
        Ok(Enlisted { serial: it.serial, coordinator_epoch: epoch.0 })
    }
}

impl Operation<TransactionCoordinator> for Enlist {
    type Output = Enlisted;

    fn perform(
        mut self,
        to: &mut TransactionCoordinator,
        by: Caller,
        reply: Reply<Enlisted>,
        now: Now,
    ) {
        let id = std::mem::take(&mut self.transactional_id);
        to.serve(&id, (self, to.epoch), &by, reply, now);
    }
}
