//! What can be asked of a cluster, and the deciding of it.

mod access;
mod alter_settings;
mod create_partitions;
mod create_topics;
mod delete_topics;
mod disconnect;
mod election;
mod internal_topics;
mod isr;
mod liveness;
mod operator;
mod rearrange;
mod recover;
mod register;
mod resign;
mod unavailable;

use std::collections::BTreeMap;
use std::ops::Range;

pub use access::{AccessChange, AccessError, QuotaChange, UserChange};
pub use alter_settings::{AlterError, Alteration, Resource};
pub use create_partitions::{GrowError, Growth};
pub use create_topics::{Assignment, CreateTopicError, CreatedTopic, Layout, NewTopic};
pub use delete_topics::{DeleteTopicError, DeletedTopic, TopicRef};
pub use internal_topics::{OFFSETS_PARTITIONS, TRANSACTIONS_PARTITIONS};
pub use isr::IsrChange;
use millrace_protocol::TopicId;
pub use operator::OperatorError;
pub use rearrange::{RearrangeError, Rearrangement, Step};
pub use register::{RegisterError, Registered, Registration};
use serde::{Deserialize, Serialize};
pub use unavailable::Mark;

use crate::change::{Counters, Fact};
use crate::limits::PRODUCER_ID_BLOCK;
use crate::{
    Acl, AclFilter, Balancing, Broker, BrokerEpoch, BrokerId, Change, Cluster, ClusterId,
    Partition, ReplicaId, Version,
};

/// Whatever must be random is chosen by the proposer, and arrives in the command.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    /// Does nothing to a cluster that has an id.
    Found(ClusterId),
    Register(Registration),
    CreateTopics {
        topics: Vec<(TopicId, NewTopic)>,
        validate_only: bool,
    },
    DeleteTopics(Vec<TopicRef>),
    /// Does nothing if the topic exists.
    CreateOffsetsTopic(TopicId),
    /// Likewise. Refused while any broker last ran a release without transactions.
    CreateTransactionsTopic(TopicId),
    CreatePartitions {
        growths: Vec<Growth>,
        validate_only: bool,
    },
    AlterSettings {
        alterations: Vec<Alteration>,
        validate_only: bool,
    },
    AllocateProducerIds,
    ChangeIsr(Vec<IsrChange>),
    /// The broker is not heard from. This and the next two ignore an epoch that is not its latest.
    Fence {
        broker: BrokerId,
        epoch: BrokerEpoch,
    },
    /// The broker is heard from again.
    Unfence {
        broker: BrokerId,
        epoch: BrokerEpoch,
    },
    /// The broker is about to stop.
    HandOver {
        broker: BrokerId,
        epoch: BrokerEpoch,
    },
    /// These replicas are damaged. Each is marked, or starts afresh if another can lead.
    LoseReplicas(Vec<ReplicaId>),
    /// The quorum was rebuilt from a survivor, which may have missed changes that brokers saw.
    Recover,
    CreateEmptyTopic {
        id: TopicId,
        name: String,
        replication_factor: Option<i16>,
    },
    /// Adds the lowest free index.
    CreatePartition {
        topic: String,
    },
    DeletePartition {
        topic: String,
        index: i32,
    },
    DeleteEmptyTopic(String),
    /// Replaces the broker's replicas, and releases it once it holds none. With `force`, a replica
    /// that has nowhere to go is dropped.
    Disconnect {
        broker: BrokerId,
        force: bool,
    },
    /// Undoes a `Disconnect`, finished or not.
    Readmit(BrokerId),
    /// Gives a partition without a leader to this replica, whatever records it lacks.
    ForceElection {
        topic: String,
        index: i32,
        replica: ReplicaId,
    },
    /// Each step succeeds or fails on its own, in order.
    Rearrange(Vec<Rearrangement>),
    MarkUnavailable(Vec<Mark>),
    SetBalancing(Balancing),
    SetNearlyFull(BrokerId, bool),
    AlterAccess(AccessChange),
    DeleteAcls(Vec<AclFilter>),
}

/// The answer to each kind of [`Command`]. Lists are in the order of the request. Append only.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Founded(ClusterId),
    Registered(Result<Registered, RegisterError>),
    TopicsCreated(Vec<Result<CreatedTopic, CreateTopicError>>),
    TopicsDeleted(Vec<Result<DeletedTopic, DeleteTopicError>>),
    ProducerIds(Range<i64>),
    /// Whether each was accepted.
    IsrChanged(Vec<bool>),
    /// For a command that cannot be refused.
    Done,
    PartitionCreated(Result<Partition, OperatorError>),
    /// For an operator's other commands.
    Operated(Result<(), OperatorError>),
    OffsetsTopicCreated(Result<(), CreateTopicError>),
    PartitionsCreated(Vec<Result<(), GrowError>>),
    SettingsAltered(Vec<Result<(), AlterError>>),
    Rearranged(Vec<Result<(), RearrangeError>>),
    /// Whether each was accepted.
    Marked(Vec<bool>),
    AccessAltered(Vec<Result<(), AccessError>>),
    /// What each filter matched.
    AclsDeleted(Vec<Result<Vec<Acl>, AccessError>>),
    TransactionsTopicCreated(Result<(), CreateTopicError>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Applied {
    /// Holds only once `change` is durable.
    pub outcome: Outcome,
    /// `None` if the cluster is as it was.
    pub change: Option<Change>,
}

impl Cluster {
    /// Carries out a command. Equal clusters give equal results.
    pub fn apply(&mut self, command: &Command) -> Applied {
        let mut draft = Draft::new(self);
        let outcome = match command {
            Command::Found(id) => Outcome::Founded(draft.found(*id)),
            Command::Register(broker) => Outcome::Registered(draft.register(broker)),
            Command::CreateTopics { topics, validate_only } => Outcome::TopicsCreated(
                draft.perform(*validate_only, |draft| draft.create_topics(topics)),
            ),
            Command::CreateOffsetsTopic(id) => {
                Outcome::OffsetsTopicCreated(draft.create_offsets_topic(*id))
            }
            Command::CreateTransactionsTopic(id) => {
                Outcome::TransactionsTopicCreated(draft.create_transactions_topic(*id))
            }
            Command::CreatePartitions { growths, validate_only } => Outcome::PartitionsCreated(
                draft.perform(*validate_only, |draft| draft.create_partitions(growths)),
            ),
            Command::AlterSettings { alterations, validate_only } => Outcome::SettingsAltered(
                draft.perform(*validate_only, |draft| draft.alter_settings(alterations)),
            ),
            Command::DeleteTopics(topics) => Outcome::TopicsDeleted(draft.delete_topics(topics)),
            Command::AllocateProducerIds => Outcome::ProducerIds(draft.allocate_producer_ids()),
            Command::ChangeIsr(changes) => {
                Outcome::IsrChanged(changes.iter().map(|each| draft.change_isr(each)).collect())
            }
            Command::Fence { broker, epoch } => draft.fence(*broker, *epoch),
            Command::Unfence { broker, epoch } => draft.unfence(*broker, *epoch),
            Command::HandOver { broker, epoch } => draft.hand_over(*broker, *epoch),
            Command::LoseReplicas(replicas) => draft.lose_replicas(replicas),
            Command::Recover => draft.recover(),
            Command::CreateEmptyTopic { id, name, replication_factor } => Outcome::Operated(
                draft.create_empty_topic(*id, name, *replication_factor).map_err(Into::into),
            ),
            Command::CreatePartition { topic } => {
                Outcome::PartitionCreated(draft.create_partition(topic))
            }
            Command::DeletePartition { topic, index } => {
                Outcome::Operated(draft.delete_partition(topic, *index))
            }
            Command::DeleteEmptyTopic(name) => Outcome::Operated(draft.delete_empty_topic(name)),
            Command::Disconnect { broker, force } => {
                Outcome::Operated(draft.disconnect(*broker, *force))
            }
            Command::Readmit(broker) => Outcome::Operated(draft.readmit(*broker)),
            Command::ForceElection { topic, index, replica } => {
                Outcome::Operated(draft.force_election(topic, *index, *replica))
            }
            Command::Rearrange(steps) => Outcome::Rearranged(draft.rearrange(steps)),
            Command::MarkUnavailable(marks) => Outcome::Marked(draft.mark_unavailable(marks)),
            Command::SetBalancing(balancing) => draft.set_balancing(balancing),
            Command::SetNearlyFull(broker, is_so) => draft.set_nearly_full(*broker, *is_so),
            Command::AlterAccess(change) => Outcome::AccessAltered(draft.alter_access(change)),
            Command::DeleteAcls(filters) => Outcome::AclsDeleted(draft.delete_acls(filters)),
        };
        Applied { outcome, change: draft.finish() }
    }
}

/// A change being made. The cluster is altered only through facts, so replaying them gives the
/// same cluster.
struct Draft<'a> {
    cluster: &'a mut Cluster,
    facts: Vec<Fact>,
    /// The version that the change leads to.
    version: Version,
    /// How many partitions each broker leads. Counted at the first election, as most changes have none.
    leaders: Option<BTreeMap<BrokerId, usize>>,
}

impl<'a> Draft<'a> {
    fn new(cluster: &'a mut Cluster) -> Self {
        Self { version: Version(cluster.version.0 + 1), cluster, facts: Vec::new(), leaders: None }
    }

    /// A rehearsal works on a copy, and so changes nothing.
    fn perform<T>(&mut self, is_rehearsal: bool, work: impl FnOnce(&mut Draft<'_>) -> T) -> T {
        if is_rehearsal { work(&mut Draft::new(&mut self.cluster.clone())) } else { work(self) }
    }

    fn record(&mut self, fact: Fact) {
        self.cluster.learn(&fact).expect("a command checks its facts first");
        self.facts.push(fact);
    }

    fn finish(mut self) -> Option<Change> {
        if self.facts.is_empty() {
            return None;
        }
        self.release_emptied_brokers();
        let follows = std::mem::replace(&mut self.cluster.version, self.version);
        Some(Change { follows, version: self.version, facts: self.facts })
    }

    fn found(&mut self, id: ClusterId) -> ClusterId {
        self.cluster.id.unwrap_or_else(|| {
            self.record(Fact::Founded(id));
            id
        })
    }

    fn set_balancing(&mut self, balancing: &Balancing) -> Outcome {
        if self.cluster.balancing() != balancing {
            self.record(Fact::Balancing(balancing.clone().into()));
        }
        Outcome::Done
    }

    fn set_nearly_full(&mut self, id: BrokerId, nearly_full: bool) -> Outcome {
        if let Some(old) = self.cluster.broker(id).filter(|old| old.nearly_full != nearly_full) {
            self.record(Fact::Broker(Broker { nearly_full, ..old.clone() }));
        }
        Outcome::Done
    }

    fn allocate_producer_ids(&mut self) -> Range<i64> {
        let counters = self.cluster.counters;
        let block = counters.next_producer_id..counters.next_producer_id + PRODUCER_ID_BLOCK;
        self.record(Fact::Counters(Counters { next_producer_id: block.end, ..counters }));
        block
    }
}
