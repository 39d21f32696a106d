//! A broker joins, restarts or reconnects.

use serde::{Deserialize, Serialize};

use super::Draft;
use crate::broker::Membership;
use crate::change::{Counters, Fact};
use crate::limits::{LABEL_LENGTH, LISTENER_NAME_LENGTH, LISTENERS};
use crate::placement::BrokerLoad;
use crate::{
    Address, Broker, BrokerEpoch, BrokerId, ClusterId, DirectoryId, Incarnation, Listener,
    MAIN_LISTENER, TRANSACTIONS_TOPIC,
};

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
    /// Whether its recovery cut an unfinished write.
    pub was_cut: bool,
    /// Beside the main one. They travel in a message of their own, so that this one keeps its bytes.
    #[serde(skip)]
    pub listeners: Vec<Listener>,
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
        "broker id {0} belongs to a running broker with another data directory: stop that one, \
         or choose another id"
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
    #[error("this broker was disconnected: take it back with CONNECT in the observer's console")]
    Released,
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
        if !new.incarnation.has_transactions() && self.cluster.topic(TRANSACTIONS_TOPIC).is_some() {
            // Such a broker could not decode a new kind of refusal.
            let reason = "the cluster uses transactions, which its version lacks: upgrade it";
            return Err(RegisterError::Invalid(reason.into()));
        }

        let old = self.recognise(new)?.cloned();
        let same_disk = old.as_ref().filter(|old| old.directory == new.directory);
        match (&old, same_disk) {
            (Some(old), _) if old.is_released() => return Err(RegisterError::Released),
            (_, Some(old)) if old.incarnation == new.incarnation => {
                return Ok(Registered { cluster_id, broker_id: old.id, epoch: old.epoch });
            }
            _ if new.reconnecting => return Err(RegisterError::Superseded),
            _ => {}
        }

        let id = old.as_ref().map(|old| old.id).or(new.broker_id);
        let id = id.unwrap_or_else(|| self.allocate_broker_id());
        let epoch = BrokerEpoch(self.version.0.cast_signed());
        self.record(Fact::Broker(Broker {
            id,
            epoch,
            directory: new.directory,
            incarnation: new.incarnation,
            client_address: new.client_address.clone(),
            internal_address: new.internal_address.clone(),
            rack: new.rack.clone(),
            cores: new.cores,
            was_cut: new.was_cut,
            fenced: false,
            handing_over: false,
            membership: old.as_ref().map_or(Membership::Member, |old| old.membership),
            nearly_full: same_disk.is_some_and(Broker::is_nearly_full),
        }));
        if self.cluster.listeners(id) != new.listeners.as_slice() {
            self.record(Fact::Listeners { broker: id, listeners: new.listeners.clone() });
        }
        if let Some(old) = &old {
            self.renew_replicas(old, new);
        }
        Ok(Registered { cluster_id, broker_id: id, epoch })
    }

    /// The broker that this one was before: on the same directory, or on one that it has lost.
    fn recognise(&self, new: &Registration) -> Result<Option<&Broker>, RegisterError> {
        let known = self.cluster.brokers().find(|broker| broker.directory == new.directory);
        match (known, new.broker_id) {
            (Some(known), Some(given)) if known.id != given => {
                Err(RegisterError::IdChanged { registered: known.id, given })
            }
            (Some(known), _) => Ok(Some(known)),
            (None, Some(_)) if new.reconnecting => Err(RegisterError::Superseded),
            (None, Some(given)) if self.cluster.is_alive(given) => {
                Err(RegisterError::IdTaken(given))
            }
            (None, Some(given)) => Ok(self.cluster.broker(given)),
            (None, None) => {
                let absent = self.cluster.brokers().filter(|broker| !broker.is_alive());
                let here = absent.filter(|broker| broker.client_address == new.client_address);
                Ok(here.max_by_key(|broker| (!broker.is_released(), broker.epoch)))
            }
        }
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
    fn renew_replicas(&mut self, old: &Broker, new: &Registration) {
        let mut spread = (old.cores != new.cores).then(|| BrokerLoad::new(new.cores));
        let mut counters = self.cluster.counters;
        let mut current_topic = None;
        self.revise_replicas_on(old.id, |topic, partition| {
            if current_topic.replace(topic.id) != Some(topic.id) {
                spread.iter_mut().for_each(BrokerLoad::begin_topic);
            }
            if old.directory != new.directory {
                partition.renew(old.id, counters.next_replica_id);
                counters.next_replica_id.0 += 1;
            } else {
                partition.leave_isr(old.id);
                // It may have been repaired. If not, the broker reports it again.
                if partition.replicas.len() == 1 {
                    partition.unavailable.clear();
                }
            }
            let is_preferred = partition.brokers().next() == Some(old.id);
            for replica in partition.replicas.iter_mut().filter(|each| each.broker == old.id) {
                if let Some(core) =
                    spread.as_mut().and_then(|cores| cores.take(usize::MAX, is_preferred))
                {
                    replica.core = core;
                }
            }
        });
        if counters != self.cluster.counters {
            self.record(Fact::Counters(counters));
        }
    }
}

fn check_fields(new: &Registration) -> Result<(), String> {
    let labels = [&new.client_address.host, &new.internal_address.host].into_iter();
    let labels = labels.chain(new.listeners.iter().map(|listener| &listener.address.host));
    if new.broker_id.is_some_and(|id| id.0 < 0) {
        Err("its id must be 0 or more".into())
    } else if new.cores == 0 {
        Err("it needs at least one core".into())
    } else if labels.chain(&new.rack).any(|label| !(1..=LABEL_LENGTH).contains(&label.len())) {
        Err(format!("its host names and rack must have from 1 to {LABEL_LENGTH} bytes"))
    } else {
        check_listeners(&new.listeners)
    }
}

fn check_listeners(listeners: &[Listener]) -> Result<(), String> {
    if listeners.len() > LISTENERS {
        return Err(format!("it may have at most {LISTENERS} listeners beside the main one"));
    }
    let mut names = vec![MAIN_LISTENER];
    for Listener { name, .. } in listeners {
        if !(1..=LISTENER_NAME_LENGTH).contains(&name.len()) {
            return Err(format!(
                "a listener's name must have from 1 to {LISTENER_NAME_LENGTH} bytes"
            ));
        } else if names.contains(&name.as_str()) {
            return Err(format!("two of its listeners are named {name:?}"));
        }
        names.push(name);
    }
    Ok(())
}
