//! The rules that any policy's output must keep.

use millrace_metadata::limits::REPLICAS_PER_CORE;
use millrace_metadata::{BrokerId, CoreId};

use crate::{BrokerState, CurrentLayout, ExpectedLayout, PartitionLayout, Place, ReplicaState};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error("it assigns {assigned} partitions, and there are {partitions}")]
    Incomplete { assigned: usize, partitions: usize },
    #[error("{partition} {fault}")]
    Partition { partition: String, fault: Fault },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("is given {given} replicas, and needs {wanted}")]
    Replication { given: usize, wanted: usize },
    #[error("is put on broker {0}, which is unknown")]
    UnknownBroker(BrokerId),
    #[error("is put on core {1} of broker {0}, which has no such core")]
    UnknownCore(BrokerId, CoreId),
    #[error("is put on broker {0} twice")]
    Twice(BrokerId),
    #[error("is put on broker {0}, which receives nothing")]
    Closed(BrokerId),
    #[error("is put on broker {0}, which has no room for it")]
    NoRoom(BrokerId),
    #[error("is to be led by broker {0}, which is not in sync")]
    UnfitLeader(BrokerId),
    #[error("is moved, but is fixed in place")]
    Fixed,
    #[error("is left unassigned, though broker {0} could take it")]
    Unassigned(BrokerId),
}

/// What each broker can still take.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Room {
    pub(crate) bytes: u64,
    replicas: usize,
}

impl Room {
    pub(crate) fn of_each(current: &CurrentLayout) -> Vec<Self> {
        let rooms = current.brokers.iter().map(|broker| {
            let cores = if broker.state == BrokerState::Open { broker.cores } else { 0 };
            let most = usize::from(cores) * REPLICAS_PER_CORE;
            Self { bytes: broker.room(), replicas: most.saturating_sub(broker.partitions.len()) }
        });
        rooms.collect()
    }

    pub(crate) fn fits(&self, bytes: u64) -> bool {
        self.replicas > 0 && self.bytes >= bytes
    }

    pub(crate) fn take(&mut self, bytes: u64) {
        self.bytes -= bytes;
        self.replicas -= 1;
    }

    pub(crate) fn give_back(&mut self, bytes: u64) {
        self.bytes += bytes;
        self.replicas += 1;
    }
}

impl ExpectedLayout {
    pub fn check(&self, current: &CurrentLayout) -> Result<(), Rejection> {
        let (assigned, partitions) = (self.assignments.len(), current.partitions.len());
        if assigned != partitions {
            return Err(Rejection::Incomplete { assigned, partitions });
        }
        let reject = |partition: &PartitionLayout, fault| Rejection::Partition {
            partition: partition.name(),
            fault,
        };
        let mut rooms = Room::of_each(current);
        for (partition, assignment) in current.partitions.iter().zip(&self.assignments) {
            check_places(current, partition, &assignment.places, &mut rooms)
                .and_then(|()| check_changes(partition, &assignment.places))
                .map_err(|fault| reject(partition, fault))?;
        }
        for &at in &current.awaiting {
            let (partition, places) = (&current.partitions[at], &self.assignments[at].places);
            let is_lost = |place: &Place| {
                partition.replica_on(place.broker).is_some_and(|each| each.state.is_lost())
            };
            if places.len() == partition.wanted && !places.iter().any(is_lost) {
                continue;
            }
            let spare = current.brokers.iter().zip(&rooms).find(|(broker, room)| {
                room.fits(partition.disk_bytes())
                    && partition.replica_on(broker.id).is_none()
                    && places.iter().all(|place| place.broker != broker.id)
            });
            if let Some((broker, _)) = spare {
                return Err(reject(partition, Fault::Unassigned(broker.id)));
            }
        }
        Ok(())
    }
}

fn check_places(
    current: &CurrentLayout,
    partition: &PartitionLayout,
    places: &[Place],
    rooms: &mut [Room],
) -> Result<(), Fault> {
    if !(partition.replicas.len()..=partition.wanted).contains(&places.len()) {
        return Err(Fault::Replication { given: places.len(), wanted: partition.wanted });
    }
    for (rank, &place @ Place { broker: id, core }) in places.iter().enumerate() {
        if places[..rank].iter().any(|other| other.broker == id) {
            return Err(Fault::Twice(id));
        }
        let old = partition.replica_on(id);
        if old.is_some_and(|old| old.place == place) {
            continue;
        }
        let at = current.position(id).ok_or(Fault::UnknownBroker(id))?;
        if core.0 >= current.brokers[at].cores {
            return Err(Fault::UnknownCore(id, core));
        }
        if old.is_none() {
            if current.brokers[at].state != BrokerState::Open {
                return Err(Fault::Closed(id));
            }
            if !rooms[at].fits(partition.disk_bytes()) {
                return Err(Fault::NoRoom(id));
            }
            rooms[at].take(partition.disk_bytes());
        }
    }
    Ok(())
}

fn check_changes(partition: &PartitionLayout, places: &[Place]) -> Result<(), Fault> {
    let (Some(old), Some(new)) = (partition.replicas.first(), places.first()) else {
        return Ok(());
    };
    let changes_leader = old.place.broker != new.broker;
    let successor = partition.replica_on(new.broker);
    if changes_leader && successor.is_some_and(|each| each.state != ReplicaState::InSync) {
        return Err(Fault::UnfitLeader(new.broker));
    }
    let mut sound = partition.replicas.iter().filter(|replica| !replica.state.is_lost());
    if partition.is_fixed
        && (changes_leader && !old.state.is_lost()
            || sound.any(|replica| !places.contains(&replica.place)))
    {
        return Err(Fault::Fixed);
    }
    Ok(())
}
