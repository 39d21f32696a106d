//! A broker joins, restarts or reconnects.

use serde::{Deserialize, Serialize};

use super::Draft;
use crate::change::{Counters, Fact};
use crate::limits::LABEL_LENGTH;
use crate::placement::CoreLoads;
use crate::{Address, Broker, BrokerEpoch, BrokerId, ClusterId, DirectoryId, Incarnation};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Registration {
    /// The cluster that the broker's data belongs to, if it has ever joined one.
    pub cluster_id: Option<ClusterId>,
    /// `None` takes the id that this directory had before, or else a new one.
    pub broker_id: Option<BrokerId>,
    pub directory: DirectoryId,
    pub incarnation: Incarnation,
    /// Whether this incarnation has been accepted before.
    pub reconnecting: bool,
    pub client_address: Address,
    pub internal_address: Address,
    pub rack: Option<String>,
    pub cores: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Registered {
    pub cluster_id: ClusterId,
    pub broker_id: BrokerId,
    pub epoch: BrokerEpoch,
}

/// A refused registration changes nothing. Append only.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum RegisterError {
    #[error("the observer has not founded a cluster yet: try again")]
    NotFounded,
    #[error(
        "this broker's data belongs to cluster {0}, but the observer holds no cluster: restore \
         the observer's directory, or start the broker with an empty data directory"
    )]
    ObserverEmpty(ClusterId),
    #[error(
        "this broker's data belongs to cluster {broker}, but the observer holds cluster \
         {observer}: use that data's own observer, or an empty data directory"
    )]
    WrongCluster { broker: ClusterId, observer: ClusterId },
    #[error(
        "broker id {0} is registered with another data directory: start with that directory, or \
         choose another id"
    )]
    IdTaken(BrokerId),
    #[error(
        "this data directory belongs to broker {registered}, not {given}: give id {registered}, \
         or none"
    )]
    IdChanged { registered: BrokerId, given: BrokerId },
    #[error(
        "the observer no longer knows this process as the owner of its broker id: stop any broker \
         that runs on a copy of its data directory, then restart this one"
    )]
    Superseded,
    #[error("the broker cannot register: {0}")]
    Invalid(String),
}

impl Draft<'_> {
    pub(super) fn register(&mut self, new: &Registration) -> Result<Registered, RegisterError> {
        let cluster_id = match (new.cluster_id, self.cluster.id) {
            (None, None) => return Err(RegisterError::NotFounded),
            (Some(broker), None) => return Err(RegisterError::ObserverEmpty(broker)),
            (Some(broker), Some(observer)) if broker != observer => {
                return Err(RegisterError::WrongCluster { broker, observer });
            }
            (_, Some(id)) => id,
        };
        check_fields(new).map_err(RegisterError::Invalid)?;

        let known = self.cluster.brokers().find(|broker| broker.directory == new.directory);
        let id = match (known, new.broker_id) {
            (Some(known), Some(given)) if known.id != given => {
                return Err(RegisterError::IdChanged { registered: known.id, given });
            }
            (Some(known), _) if known.incarnation == new.incarnation => {
                return Ok(Registered { cluster_id, broker_id: known.id, epoch: known.epoch });
            }
            _ if new.reconnecting => return Err(RegisterError::Superseded),
            (Some(known), _) => known.id,
            (None, Some(given)) if self.cluster.broker(given).is_some() => {
                return Err(RegisterError::IdTaken(given));
            }
            (None, Some(given)) => given,
            (None, None) => self.allocate_broker_id(),
        };

        let cores_changed = self.cluster.broker(id).is_some_and(|old| old.cores != new.cores);
        let epoch = BrokerEpoch(self.version().0.cast_signed());
        self.record(Fact::Broker(Broker {
            id,
            epoch,
            directory: new.directory,
            incarnation: new.incarnation,
            client_address: new.client_address.clone(),
            internal_address: new.internal_address.clone(),
            rack: new.rack.clone(),
            cores: new.cores,
        }));
        self.renew_partitions(id, cores_changed.then_some(new.cores));
        Ok(Registered { cluster_id, broker_id: id, epoch })
    }

    fn allocate_broker_id(&mut self) -> BrokerId {
        let counters = self.cluster.counters;
        let mut id = BrokerId(counters.next_broker_id);
        while self.cluster.broker(id).is_some() {
            id.0 += 1;
        }
        self.record(Fact::Counters(Counters { next_broker_id: id.0 + 1, ..counters }));
        id
    }

    /// A restarted broker leads only under a new epoch, because its followers may hold records
    /// that it never synced.
    fn renew_partitions(&mut self, broker: BrokerId, new_cores: Option<u16>) {
        let mut spread = new_cores.map(|cores| CoreLoads::new(vec![0; cores.into()]));
        let before = self.cluster.clone();
        for topic in before.topics() {
            spread.iter_mut().for_each(CoreLoads::begin_topic);
            let mut partitions = Vec::new();
            for old in topic.partitions() {
                let Some(at) = old.replicas.iter().position(|each| each.broker == broker) else {
                    continue;
                };
                let mut partition = old.clone();
                if let Some(core) = spread.as_mut().and_then(|cores| cores.take(usize::MAX)) {
                    partition.replicas[at].core = core;
                }
                if partition.leader == Some(broker) {
                    partition.leader_epoch.0 += 1;
                }
                if partition != *old {
                    partition.epoch.0 += 1;
                    partitions.push(partition);
                }
            }
            if !partitions.is_empty() {
                self.record(Fact::Partitions { topic: topic.id, partitions });
            }
        }
    }
}

fn check_fields(new: &Registration) -> Result<(), String> {
    let labels = [&new.client_address.host, &new.internal_address.host].into_iter();
    if new.broker_id.is_some_and(|id| id.0 < 0) {
        Err("its id must be 0 or more".into())
    } else if new.cores == 0 {
        Err("it needs at least one core".into())
    } else if labels.chain(&new.rack).any(|label| !(1..=LABEL_LENGTH).contains(&label.len())) {
        Err(format!("its host names and rack must have from 1 to {LABEL_LENGTH} bytes"))
    } else {
        Ok(())
    }
}
