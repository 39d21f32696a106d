//! The state of the cluster at one version.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use millrace_protocol::TopicId;

use crate::access::{Acls, Quotas, Users};
use crate::change::Counters;
use crate::settings::Overrides;
use crate::shared_map::SharedMap;
use crate::{
    Address, Balancing, Broker, BrokerId, ClusterId, EffectiveSetting, GroupSettings, Listener,
    MAIN_LISTENER, Partition, PartitionKey, Replica, ReplicaId, Topic, TopicSettings, Version,
    name,
};

pub(crate) const DEFAULT_REPLICATION_FACTOR: usize = 3;

/// Cloning takes constant time, and changing a clone copies little more than the topics touched.
/// The default is a cluster not yet founded.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cluster {
    pub(crate) id: Option<ClusterId>,
    pub(crate) version: Version,
    pub(crate) counters: Counters,
    pub(crate) skipped_replica_ids: Vec<Range<ReplicaId>>,
    pub(crate) brokers: Arc<BTreeMap<BrokerId, Broker>>,
    /// What every topic inherits, by the names that these have as a broker's settings.
    pub(crate) defaults: Arc<Overrides>,
    /// No entry is empty.
    pub(crate) groups: Arc<BTreeMap<Arc<str>, Overrides>>,
    /// No entry is empty.
    pub(crate) broker_settings: Arc<BTreeMap<BrokerId, Overrides>>,
    pub(crate) balancing: Arc<Balancing>,
    /// No entry is empty.
    pub(crate) listeners: Arc<BTreeMap<BrokerId, Vec<Listener>>>,
    pub(crate) acls: Acls,
    pub(crate) users: Arc<Users>,
    pub(crate) quotas: Arc<Quotas>,
    by_id: SharedMap<TopicId, Arc<Topic>>,
    by_name: SharedMap<Arc<str>, Arc<Topic>>,
    by_folded_name: SharedMap<Arc<str>, Arc<str>>,
}

impl Cluster {
    /// `None` until the cluster is founded. A registered broker never sees that.
    pub fn id(&self) -> Option<ClusterId> {
        self.id
    }

    pub fn version(&self) -> Version {
        self.version
    }

    /// Data under an id at or above this one means that this metadata is older than the data.
    pub fn next_replica_id(&self) -> ReplicaId {
        self.counters.next_replica_id
    }

    /// Whether this metadata handed the id out, so that an unassigned replica with it was deleted.
    /// Ids that a recovery skipped were not: their data belongs to a history that was lost.
    pub fn was_issued(&self, id: ReplicaId) -> bool {
        id < self.counters.next_replica_id
            && !self.skipped_replica_ids.iter().any(|skipped| skipped.contains(&id))
    }

    pub fn is_alive(&self, broker: BrokerId) -> bool {
        self.broker(broker).is_some_and(Broker::is_alive)
    }

    /// In order of id, released ones included.
    pub fn brokers(&self) -> impl ExactSizeIterator<Item = &Broker> {
        self.brokers.values()
    }

    pub fn broker(&self, id: BrokerId) -> Option<&Broker> {
        self.brokers.get(&id)
    }

    /// Beside its main one.
    pub fn listeners(&self, broker: BrokerId) -> &[Listener] {
        self.listeners.get(&broker).map(Vec::as_slice).unwrap_or_default()
    }

    /// What a client that came by a listener of this name is told to call, if the broker has one.
    pub fn address_on(&self, broker: BrokerId, listener: &str) -> Option<&Address> {
        if listener == MAIN_LISTENER {
            return self.broker(broker).map(|broker| &broker.client_address);
        }
        self.listeners(broker).iter().find(|it| it.name == listener).map(|it| &it.address)
    }

    /// In order of name, sorted on each call.
    pub fn topics(&self) -> impl ExactSizeIterator<Item = &Arc<Topic>> {
        let mut topics: Vec<_> = self.by_id.values().collect();
        topics.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        topics.into_iter()
    }

    /// In an order that means nothing, but is the same for equal clusters.
    pub fn topics_unsorted(&self) -> impl Iterator<Item = &Arc<Topic>> {
        self.by_id.values()
    }

    pub fn topic(&self, name: &str) -> Option<&Arc<Topic>> {
        self.by_name.get(name)
    }

    pub fn topic_by_id(&self, id: TopicId) -> Option<&Arc<Topic>> {
        self.by_id.get(&id)
    }

    pub fn partition(&self, key: PartitionKey) -> Option<&Partition> {
        self.topic_by_id(key.topic)?.partition(key.index)
    }

    /// All that a broker holds, by topic name and partition.
    pub fn replicas_on(
        &self,
        broker: BrokerId,
    ) -> impl Iterator<Item = (&Arc<Topic>, &Partition, &Replica)> {
        self.topics().flat_map(move |topic| {
            let partitions = topic.partitions().iter();
            partitions.filter_map(move |each| Some((topic, each, each.replica_on(broker)?)))
        })
    }

    pub fn group_settings(&self, group_id: &str) -> GroupSettings {
        self.groups.get(group_id).map(GroupSettings::read).unwrap_or_default()
    }

    /// The ids of the groups that have settings, in order.
    pub fn configured_groups(&self) -> impl Iterator<Item = &str> {
        self.groups.keys().map(|id| &**id)
    }

    /// What a new topic gets unless it asks otherwise, by the names of a broker's settings.
    pub fn default_settings(&self) -> Vec<EffectiveSetting> {
        TopicSettings::new(Overrides::new(), self.defaults.clone())
            .effective_defaults(self.default_replication())
    }

    /// How many replicas a new partition gets unless its topic asked for a number.
    pub fn default_replication(&self) -> usize {
        let brokers = self.brokers().filter(|broker| broker.takes_replicas());
        brokers.count().clamp(1, DEFAULT_REPLICATION_FACTOR)
    }

    /// The values in force for a topic that has these of its own.
    pub(crate) fn resolve(&self, topic: &str, own: Overrides) -> TopicSettings {
        if name::is_internal_name(topic) {
            TopicSettings::internal(own, &self.defaults)
        } else {
            TopicSettings::new(own, self.defaults.clone())
        }
    }

    /// In no particular order.
    pub(crate) fn partitions(&self) -> impl Iterator<Item = &Partition> {
        self.by_id.values().flat_map(|topic| topic.partitions())
    }

    /// For every broker, by core.
    pub(crate) fn replicas_per_core(&self) -> BTreeMap<BrokerId, Vec<usize>> {
        let mut held =
            BTreeMap::from_iter(self.brokers().map(|it| (it.id, vec![0; it.cores.into()])));
        for replica in self.partitions().flat_map(|partition| &partition.replicas) {
            held.entry(replica.broker).and_modify(|cores| cores[usize::from(replica.core.0)] += 1);
        }
        held
    }

    pub(crate) fn colliding_name(&self, name: &str) -> Option<&str> {
        self.by_folded_name.get(name::fold(name).as_str()).map(|name| &**name)
    }

    pub(crate) fn put_topic(&mut self, topic: Arc<Topic>) {
        self.by_folded_name.insert(name::fold(&topic.name).into(), topic.name.clone());
        self.by_name.insert(topic.name.clone(), topic.clone());
        self.by_id.insert(topic.id, topic);
    }

    pub(crate) fn take_topic(&mut self, id: TopicId) -> Option<Arc<Topic>> {
        let topic = self.by_id.remove(&id)?;
        self.by_name.remove(&topic.name);
        self.by_folded_name.remove(&name::fold(&topic.name).into());
        Some(topic)
    }
}
