//! The facts that a cluster is built from: what observers store and brokers are sent.

use std::ops::Range;
use std::sync::Arc;

use millrace_protocol::{LeaderEpoch, TopicId};
use serde::{Deserialize, Serialize};

use crate::settings::Overrides;
use crate::{
    Acl, AclFilter, Balancing, Broker, BrokerId, Cluster, ClusterId, Credential, Listener,
    Partition, QuotaEntity, QuotaRates, ReplicaId, ScramMechanism, Topic, Version,
};

/// The step from one version of the cluster to the next.
///
/// These bytes stay on disk for ever, and bincode does not describe itself. So no fact, nor any
/// type inside one, may gain, lose or reorder a field. To store something new, append a kind of
/// fact and give the cluster a default for logs that lack it. A snapshot is made of the same
/// facts, so it follows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    /// One below `version`, except in a recovery.
    pub(crate) follows: Version,
    pub(crate) version: Version,
    pub(crate) facts: Vec<Fact>,
}

impl Change {
    /// The version that it leads to.
    pub fn version(&self) -> Version {
        self.version
    }
}

/// A whole cluster, as the facts that build it from nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    version: Version,
    facts: Vec<Fact>,
}

/// Append only.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Fact {
    Founded(ClusterId),
    Counters(Counters),
    /// Adds or replaces a broker.
    Broker(Broker),
    /// Adds a topic without partitions.
    Topic {
        id: TopicId,
        name: Arc<str>,
        replication_factor: Option<u16>,
        settings: Overrides,
    },
    /// Adds or replaces these partitions, and leaves the topic's others.
    Partitions {
        topic: TopicId,
        partitions: Vec<Partition>,
    },
    TopicDeleted(TopicId),
    PartitionDeleted {
        topic: TopicId,
        index: i32,
    },
    /// The leader epoch at which the topic's new partitions start.
    FirstEpoch {
        topic: TopicId,
        epoch: LeaderEpoch,
    },
    ReplicaIdsSkipped(Range<ReplicaId>),
    /// This and the next two replace all that was given before.
    TopicSettings {
        topic: TopicId,
        settings: Overrides,
    },
    Defaults(Arc<Overrides>),
    GroupSettings {
        group: Arc<str>,
        settings: Overrides,
    },
    Balancing(Arc<Balancing>),
    /// Replaces all that was given before.
    BrokerSettings {
        broker: BrokerId,
        settings: Overrides,
    },
    /// Replaces all that the broker had beside its main one.
    Listeners {
        broker: BrokerId,
        listeners: Vec<Listener>,
    },
    Acl(Acl),
    AclDeleted(Acl),
    /// Adds, replaces or deletes one.
    Credential {
        user: String,
        mechanism: ScramMechanism,
        credential: Option<Credential>,
    },
    /// Replaces all that the entity had.
    Quota {
        entity: QuotaEntity,
        rates: QuotaRates,
    },
}

/// Ids that are never handed out twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Counters {
    pub(crate) next_broker_id: i32,
    pub(crate) next_replica_id: ReplicaId,
    pub(crate) next_producer_id: i64,
}

impl Default for Counters {
    fn default() -> Self {
        Self { next_broker_id: 1, next_replica_id: ReplicaId(1), next_producer_id: 0 }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReplayError {
    #[error("the change to version {change} does not follow version {cluster}")]
    OutOfOrder { cluster: Version, change: Version },
    #[error("a change names a topic that does not exist")]
    UnknownTopic,
    #[error("a change adds a topic that already exists")]
    DuplicateTopic,
}

impl Cluster {
    /// Takes in a change made by [`Cluster::apply`] on an equal cluster. On error nothing changes.
    pub fn replay(&mut self, change: &Change) -> Result<(), ReplayError> {
        if self.version != change.follows {
            return Err(ReplayError::OutOfOrder { cluster: self.version, change: change.version });
        }
        *self = self.clone().with(change.version, &change.facts)?;
        Ok(())
    }

    pub fn snapshot(&self) -> Snapshot {
        let mut facts = Vec::from_iter(self.id.map(Fact::Founded));
        facts.push(Fact::Counters(self.counters));
        facts.extend(self.skipped_replica_ids.iter().cloned().map(Fact::ReplicaIdsSkipped));
        facts.extend(self.brokers().cloned().map(Fact::Broker));
        if !self.defaults.is_empty() {
            facts.push(Fact::Defaults(self.defaults.clone()));
        }
        for (group, settings) in self.groups.iter() {
            facts.push(Fact::GroupSettings { group: group.clone(), settings: settings.clone() });
        }
        if *self.balancing != Balancing::default() {
            facts.push(Fact::Balancing(self.balancing.clone()));
        }
        for (&broker, settings) in self.broker_settings.iter() {
            facts.push(Fact::BrokerSettings { broker, settings: settings.clone() });
        }
        for (&broker, listeners) in self.listeners.iter() {
            facts.push(Fact::Listeners { broker, listeners: listeners.clone() });
        }
        facts.extend(self.acls(&AclFilter::default()).into_iter().cloned().map(Fact::Acl));
        for user in self.users() {
            for (mechanism, credential) in self.credentials(user) {
                let credential = Some(credential.clone());
                facts.push(Fact::Credential { user: user.into(), mechanism, credential });
            }
        }
        facts.extend(self.quotas().map(|(entity, rates)| Fact::Quota { entity, rates }));
        for topic in self.topics() {
            let Topic { id, name, settings, replication_factor, partitions, first_epoch } =
                Topic::clone(topic);
            let settings = settings.own().clone();
            facts.push(Fact::Topic { id, name, replication_factor, settings });
            facts.push(Fact::Partitions { topic: id, partitions });
            if first_epoch != LeaderEpoch(0) {
                facts.push(Fact::FirstEpoch { topic: id, epoch: first_epoch });
            }
        }
        Snapshot { version: self.version, facts }
    }

    pub fn restore(snapshot: &Snapshot) -> Result<Self, ReplayError> {
        Self::default().with(snapshot.version, &snapshot.facts)
    }

    fn with(mut self, version: Version, facts: &[Fact]) -> Result<Self, ReplayError> {
        facts.iter().try_for_each(|fact| self.learn(fact))?;
        self.version = version;
        Ok(self)
    }

    pub(crate) fn learn(&mut self, fact: &Fact) -> Result<(), ReplayError> {
        match fact {
            Fact::Founded(id) => self.id = Some(*id),
            Fact::Counters(counters) => self.counters = *counters,
            Fact::Broker(broker) => {
                Arc::make_mut(&mut self.brokers).insert(broker.id, broker.clone());
            }
            Fact::Topic { id, name, replication_factor, settings } => {
                if self.topic_by_id(*id).is_some() || self.topic(name).is_some() {
                    return Err(ReplayError::DuplicateTopic);
                }
                self.put_topic(Arc::new(Topic {
                    id: *id,
                    name: name.clone(),
                    settings: self.resolve(name, settings.clone()),
                    replication_factor: *replication_factor,
                    partitions: Vec::new(),
                    first_epoch: LeaderEpoch(0),
                }));
            }
            Fact::Partitions { topic, partitions } => self.edit_topic(*topic, |topic| {
                partitions.iter().for_each(|partition| topic.put(partition.clone()));
            })?,
            Fact::TopicDeleted(id) => {
                self.take_topic(*id).ok_or(ReplayError::UnknownTopic)?;
            }
            Fact::PartitionDeleted { topic, index } => {
                self.edit_topic(*topic, |topic| topic.remove(*index))?;
            }
            Fact::FirstEpoch { topic, epoch } => {
                self.edit_topic(*topic, |topic| topic.first_epoch = *epoch)?;
            }
            Fact::ReplicaIdsSkipped(ids) => self.skipped_replica_ids.push(ids.clone()),
            Fact::TopicSettings { topic, settings } => {
                self.set_settings(*topic, settings.clone())?
            }
            Fact::Defaults(defaults) => {
                self.defaults = defaults.clone();
                for topic in self.clone().topics_unsorted() {
                    self.set_settings(topic.id, topic.settings.own().clone())?;
                }
            }
            Fact::GroupSettings { group, settings } if settings.is_empty() => {
                Arc::make_mut(&mut self.groups).remove(group);
            }
            Fact::GroupSettings { group, settings } => {
                Arc::make_mut(&mut self.groups).insert(group.clone(), settings.clone());
            }
            Fact::Balancing(balancing) => self.balancing = balancing.clone(),
            Fact::BrokerSettings { broker, settings } if settings.is_empty() => {
                Arc::make_mut(&mut self.broker_settings).remove(broker);
            }
            Fact::BrokerSettings { broker, settings } => {
                Arc::make_mut(&mut self.broker_settings).insert(*broker, settings.clone());
            }
            Fact::Listeners { broker, listeners } if listeners.is_empty() => {
                Arc::make_mut(&mut self.listeners).remove(broker);
            }
            Fact::Listeners { broker, listeners } => {
                Arc::make_mut(&mut self.listeners).insert(*broker, listeners.clone());
            }
            Fact::Acl(acl) => self.acls.set(acl, true),
            Fact::AclDeleted(acl) => self.acls.set(acl, false),
            Fact::Credential { user, mechanism, credential } => {
                Arc::make_mut(&mut self.users).set(user, *mechanism, credential.as_ref());
            }
            Fact::Quota { entity, rates } => Arc::make_mut(&mut self.quotas).set(entity, *rates),
        }
        Ok(())
    }

    fn set_settings(&mut self, id: TopicId, own: Overrides) -> Result<(), ReplayError> {
        let name = &self.topic_by_id(id).ok_or(ReplayError::UnknownTopic)?.name;
        let settings = self.resolve(name, own);
        self.edit_topic(id, |topic| topic.settings = settings)
    }

    fn edit_topic(
        &mut self,
        id: TopicId,
        edit: impl FnOnce(&mut Topic),
    ) -> Result<(), ReplayError> {
        let mut topic = self.take_topic(id).ok_or(ReplayError::UnknownTopic)?;
        edit(Arc::make_mut(&mut topic));
        self.put_topic(topic);
        Ok(())
    }
}
