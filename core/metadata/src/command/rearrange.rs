//! Moving replicas between brokers and cores, and the lead between replicas.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Draft;
use crate::change::{Counters, Fact};
use crate::limits::REPLICAS_PER_CORE;
use crate::{
    Broker, BrokerId, Cluster, CoreId, Partition, PartitionEpoch, PartitionKey, Replica, ReplicaId,
    Topic,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rearrangement {
    pub partition: PartitionKey,
    /// If given, it must be the partition's present epoch.
    pub epoch: Option<PartitionEpoch>,
    pub step: Step,
    /// Pins the partition. Other steps may then only repair it, or return the lead to its
    /// preferred replica.
    pub is_manual: bool,
}

/// Append only.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    /// The whole new set, the preferred leader first, in place of any move under way. Without a
    /// core, a replica stays where it is, or goes to the broker's emptiest.
    Replicas(Vec<(BrokerId, Option<CoreId>)>),
    Core {
        broker: BrokerId,
        core: CoreId,
    },
    /// Also makes it the preferred leader.
    Leader(BrokerId),
    /// Starts an unavailable replica afresh on the same broker.
    Renew(BrokerId),
    /// Returns to the replicas from before the move.
    Cancel,
    Unpin,
}

/// A refused step changes nothing. Append only.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum RearrangeError {
    #[error("there is no such partition")]
    UnknownPartition,
    #[error("the partition has changed meanwhile: try again")]
    Stale,
    #[error("the partition was placed by hand, and stays so until it is unpinned")]
    Pinned,
    #[error("a partition needs at least one replica")]
    NoReplicas,
    #[error("broker {0} is named twice")]
    Repeated(BrokerId),
    #[error("there is no broker {0}")]
    UnknownBroker(BrokerId),
    #[error("broker {0} is down")]
    Down(BrokerId),
    #[error("broker {0} was disconnected, and takes no replicas")]
    Leaving(BrokerId),
    #[error("the disk of broker {0} is nearly full")]
    NearlyFull(BrokerId),
    #[error("broker {broker} has no core {core}")]
    UnknownCore { broker: BrokerId, core: CoreId },
    #[error("no room on broker {0}, as a core holds at most {REPLICAS_PER_CORE} replicas")]
    NoRoom(BrokerId),
    #[error("broker {0} holds no replica of the partition")]
    NotAReplica(BrokerId),
    #[error("the replica on broker {0} is not in sync")]
    NotInSync(BrokerId),
    #[error("the replica on broker {0} is marked unavailable")]
    Unavailable(BrokerId),
    #[error("the replica on broker {0} is being removed")]
    Removing(BrokerId),
    #[error("the replica on broker {0} is not marked unavailable")]
    Available(BrokerId),
    #[error("no other live replica leads the partition, so there is nothing to copy from")]
    NoSource,
    #[error("the partition is not being moved")]
    NotMoving,
    #[error("too few other replicas are in sync to do without the one on broker {0}")]
    Needed(BrokerId),
}

impl Draft<'_> {
    pub(super) fn rearrange(&mut self, steps: &[Rearrangement]) -> Vec<Result<(), RearrangeError>> {
        let counters = self.cluster.counters;
        let mut supply = Supply { next_id: counters.next_replica_id, held: None };
        let take = |each: &Rearrangement| {
            let mut outcome = Err(RearrangeError::UnknownPartition);
            self.revise_one(each.partition, |cluster, topic, old| {
                let new = supply.take_step(cluster, topic, old, each);
                outcome = new.as_ref().map(drop).map_err(Clone::clone);
                new.ok()
            });
            outcome
        };
        let results = steps.iter().map(take).collect();
        if supply.next_id != counters.next_replica_id {
            self.record(Fact::Counters(Counters { next_replica_id: supply.next_id, ..counters }));
        }
        results
    }
}

/// The ids and the room that steps draw on.
struct Supply {
    next_id: ReplicaId,
    /// The replicas on each core. Counted when first needed, as a change of leader needs none.
    held: Option<BTreeMap<BrokerId, Vec<usize>>>,
}

impl Supply {
    fn take_step(
        &mut self,
        cluster: &Cluster,
        topic: &Topic,
        old: &Partition,
        Rearrangement { epoch, step, is_manual, .. }: &Rearrangement,
    ) -> Result<Partition, RearrangeError> {
        if epoch.is_some_and(|epoch| epoch != old.epoch) {
            return Err(RearrangeError::Stale);
        }
        if old.is_pinned && !is_manual && !respects_pin(cluster, topic, old, step) {
            return Err(RearrangeError::Pinned);
        }
        let mut new = Partition { is_pinned: old.is_pinned || *is_manual, ..old.clone() };
        match *step {
            Step::Replicas(ref places) => {
                check_target(cluster, old, places, *is_manual)?;
                self.place(cluster, &mut new, places)?;
                let moving = new.aim(places.iter().map(|&(broker, _)| broker).collect());
                if *is_manual && places.len() != old.target().len() {
                    moving.chosen_size = u16::try_from(places.len()).ok();
                }
            }
            Step::Core { broker, core } => {
                old.replica_on(broker).ok_or(RearrangeError::NotAReplica(broker))?;
                self.place(cluster, &mut new, &[(broker, Some(core))])?;
            }
            Step::Leader(broker) => lead(cluster, &mut new, broker)?,
            Step::Renew(broker) => {
                check_renewal(cluster, topic, old, broker)?;
                new.renew(broker, self.take_id());
            }
            Step::Cancel if !old.is_moving() => return Err(RearrangeError::NotMoving),
            Step::Cancel => new.aim(old.origin().collect()).chosen_size = None,
            Step::Unpin => new.is_pinned = false,
        }
        Ok(new)
    }

    fn take_id(&mut self) -> ReplicaId {
        let id = self.next_id;
        self.next_id.0 += 1;
        id
    }

    /// Gives the partition a replica in each of these places, or else takes nothing.
    fn place(
        &mut self,
        cluster: &Cluster,
        partition: &mut Partition,
        places: &[(BrokerId, Option<CoreId>)],
    ) -> Result<(), RearrangeError> {
        let held = self.held.get_or_insert_with(|| cluster.replicas_per_core());
        let mut chosen = Vec::new();
        for &(broker, core) in places {
            let present = partition.replica_on(broker).map(|replica| replica.core);
            let cores = held.get(&broker).ok_or(RearrangeError::UnknownBroker(broker))?;
            let emptiest = || cores.iter().zip(0..).min().map(|(_, core)| CoreId(core));
            let core = core.or(present).or_else(emptiest).unwrap_or_default();
            match cores.get(usize::from(core.0)) {
                None => return Err(RearrangeError::UnknownCore { broker, core }),
                Some(_) if present == Some(core) => {}
                Some(REPLICAS_PER_CORE..) => return Err(RearrangeError::NoRoom(broker)),
                Some(_) => chosen.push((broker, core)),
            }
        }
        for &(broker, core) in &chosen {
            held.entry(broker).and_modify(|cores| cores[usize::from(core.0)] += 1);
        }
        for (broker, core) in chosen {
            match partition.replicas.iter_mut().find(|replica| replica.broker == broker) {
                Some(replica) => replica.core = core,
                None => partition.add_replica(Replica { id: self.take_id(), broker, core }),
            }
        }
        Ok(())
    }
}

/// Whether the step leaves what was placed by hand as it is, as far as that still works.
fn respects_pin(cluster: &Cluster, topic: &Topic, partition: &Partition, step: &Step) -> bool {
    let target = partition.target();
    let places = match step {
        Step::Replicas(places) => places,
        Step::Renew(_) => return true,
        Step::Leader(broker) => return target.first() == Some(broker),
        Step::Core { .. } | Step::Cancel | Step::Unpin => return false,
    };
    let is_failing = |broker: BrokerId| {
        partition.unavailable.contains(&broker)
            || cluster.broker(broker).is_none_or(|it| !it.is_serving())
    };
    let stays = |replica: &Replica| {
        let is_same_core = |core: Option<CoreId>| core.is_none_or(|core| core == replica.core);
        places.iter().any(|&(broker, core)| broker == replica.broker && is_same_core(core))
    };
    let sizes = target.len()..=target.len().max(cluster.wanted_replication(topic, partition));
    let mut placed = target.iter().filter_map(|&broker| partition.replica_on(broker));
    sizes.contains(&places.len())
        && places.iter().any(|(broker, _)| !target.contains(broker))
        && placed.all(|replica| stays(replica) || is_failing(replica.broker))
}

/// As in Kafka, an operator may name a broker that is down. The move then waits for it.
fn check_target(
    cluster: &Cluster,
    partition: &Partition,
    places: &[(BrokerId, Option<CoreId>)],
    is_manual: bool,
) -> Result<(), RearrangeError> {
    let mut seen = BTreeSet::new();
    for &(id, _) in places {
        let broker = cluster.broker(id).ok_or(RearrangeError::UnknownBroker(id))?;
        if !seen.insert(id) {
            return Err(RearrangeError::Repeated(id));
        } else if partition.replica_on(id).is_none() {
            check_newcomer(broker, is_manual)?;
        }
    }
    if places.is_empty() { Err(RearrangeError::NoReplicas) } else { Ok(()) }
}

fn check_newcomer(broker: &Broker, is_manual: bool) -> Result<(), RearrangeError> {
    if broker.is_leaving() || broker.is_released() {
        Err(RearrangeError::Leaving(broker.id))
    } else if broker.is_nearly_full() {
        Err(RearrangeError::NearlyFull(broker.id))
    } else if !broker.is_alive() && !is_manual {
        Err(RearrangeError::Down(broker.id))
    } else {
        Ok(())
    }
}

fn check_renewal(
    cluster: &Cluster,
    topic: &Topic,
    partition: &Partition,
    broker: BrokerId,
) -> Result<(), RearrangeError> {
    partition.replica_on(broker).ok_or(RearrangeError::NotAReplica(broker))?;
    if !partition.unavailable.contains(&broker) {
        return Err(RearrangeError::Available(broker));
    }
    let source = partition.leader.filter(|&leader| leader != broker && cluster.is_alive(leader));
    source.ok_or(RearrangeError::NoSource)?;
    let others = partition.isr.iter().filter(|&&member| member != broker).count();
    let is_needed = partition.is_complete_on(broker) && others < topic.min_isr(partition);
    if is_needed { Err(RearrangeError::Needed(broker)) } else { Ok(()) }
}

/// The old leader stays in sync: it can commit nothing more without the new one, which will no
/// longer take its epoch.
fn lead(
    cluster: &Cluster,
    partition: &mut Partition,
    broker: BrokerId,
) -> Result<(), RearrangeError> {
    partition.replica_on(broker).ok_or(RearrangeError::NotAReplica(broker))?;
    if !cluster.is_alive(broker) {
        return Err(RearrangeError::Down(broker));
    } else if !partition.isr.contains(&broker) {
        return Err(RearrangeError::NotInSync(broker));
    } else if partition.unavailable.contains(&broker) {
        return Err(RearrangeError::Unavailable(broker));
    } else if partition.is_removing(broker) {
        return Err(RearrangeError::Removing(broker));
    }
    partition.leader = Some(broker);
    partition.replicas.sort_by_key(|replica| replica.broker != broker);
    if let Some(moving) = &mut partition.moving {
        moving.target.sort_by_key(|&other| other != broker);
    }
    Ok(())
}
