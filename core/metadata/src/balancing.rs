//! What the balancer needs to know of the cluster, and what it keeps there.

use serde::{Deserialize, Serialize};

use crate::cluster::DEFAULT_REPLICATION_FACTOR;
use crate::settings::rates;
use crate::{BrokerId, Cluster, EffectiveSetting, Partition, Topic};

/// Stored as it stands: see [`Change`](crate::Change) before adding a field.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Balancing {
    pub policy: String,
    pub is_paused: bool,
}

impl Default for Balancing {
    fn default() -> Self {
        Self { policy: "load".into(), is_paused: false }
    }
}

impl Cluster {
    pub fn balancing(&self) -> &Balancing {
        &self.balancing
    }

    /// The size that was set by hand, or else three or what the partition has. It exceeds what the
    /// partition has only as far as there are brokers to take more.
    pub fn wanted_replication(&self, topic: &Topic, partition: &Partition) -> usize {
        let moving = partition.moving.as_ref();
        let present = moving.map_or(partition.replicas.len(), |it| it.target.len());
        let chosen = moving.and_then(|it| it.chosen_size).or(partition.chosen_size);
        let wanted = chosen.or(topic.replication_factor).map(usize::from);
        let wanted = wanted.unwrap_or(present.max(DEFAULT_REPLICATION_FACTOR));
        if wanted <= present {
            return wanted;
        }
        let target = partition.target();
        let free = self.brokers().filter(|it| it.takes_replicas() && !target.contains(&it.id));
        present + free.take(wanted - present).count()
    }

    /// The bytes a second at which a broker sends the backlog of replicas being added, unless it
    /// has a rate of its own. At least 1.
    pub fn move_rate(&self) -> u64 {
        rates::move_rate(None, &self.defaults)
    }

    /// The broker's own rate, or else [`Cluster::move_rate`].
    pub fn move_rate_of(&self, broker: BrokerId) -> u64 {
        rates::move_rate(self.broker_settings.get(&broker), &self.defaults)
    }

    /// The rates in force for one broker, or for those that have none of their own.
    pub fn rate_settings(&self, broker: Option<BrokerId>) -> Vec<EffectiveSetting> {
        rates::effective(broker.and_then(|id| self.broker_settings.get(&id)), &self.defaults)
    }
}
