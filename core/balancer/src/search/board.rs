//! Which brokers hold and lead each partition, as the search goes on.
//!
//! Brokers and partitions go by their positions in the current layout.

use std::sync::Arc;

use super::Goal;
use super::scale::Bin;
use crate::check::Room;
use crate::{
    BrokerState, CurrentLayout, Disk, PartitionLayout, PerStep, PolicyError, Reason, ReplicaLayout,
    ReplicaState,
};

pub(super) struct Row {
    /// The leader first.
    pub(super) brokers: Vec<usize>,
    /// Topics are numbered in order from 0.
    pub(super) topic: usize,
    pub(super) is_busy: bool,
    pub(super) reasons: PerStep<Reason>,
}

/// What one broker holds.
pub(super) struct Holding {
    /// The position of the rack's first broker. A broker without a rack is a rack of its own.
    pub(super) rack: usize,
    pub(super) room: Room,
    pub(super) replicas: usize,
    pub(super) leaders: usize,
    /// How many of the replicas that it began with are still on each core.
    pub(super) kept: Vec<i64>,
}

pub(super) struct Board<'a> {
    pub(super) current: &'a CurrentLayout,
    pub(super) rows: Vec<Row>,
    pub(super) holdings: Vec<Holding>,
}

impl<'a> Board<'a> {
    pub(super) fn new(current: &'a CurrentLayout, goal: Goal) -> Result<Self, PolicyError> {
        let brokers = current.brokers.iter().zip(Room::of_each(current)).enumerate();
        let holdings = brokers.map(|(at, (broker, room))| {
            let mut racks = current.brokers.iter().map(|other| &other.rack);
            let rack = racks.position(|rack| rack.is_some() && *rack == broker.rack).unwrap_or(at);
            Holding { rack, room, replicas: 0, leaders: 0, kept: vec![0; broker.cores.into()] }
        });
        let rows = Vec::with_capacity(current.partitions.len());
        let mut board = Self { current, rows, holdings: holdings.collect() };

        let mut topic = 0;
        for (at, partition) in current.partitions.iter().enumerate() {
            let previous: &Arc<str> = &current.partitions[at.saturating_sub(1)].topic;
            topic += usize::from(*previous != partition.topic);
            let ids = partition.replicas.iter().map(|replica| replica.place.broker);
            let brokers: Option<Vec<_>> = ids.map(|id| current.position(id)).collect();
            let Some(brokers) = brokers.filter(|brokers| !brokers.is_empty()) else {
                return Err(PolicyError(format!("{} is on no known broker", partition.name())));
            };
            for (rank, &broker) in brokers.iter().enumerate() {
                board.count(at, broker, 1);
                board.holdings[broker].leaders += usize::from(rank == 0);
            }
            let is_busy = goal == Goal::Load && partition.is_busy;
            board.rows.push(Row { brokers, topic, is_busy, reasons: PerStep::default() });
        }
        Ok(board)
    }

    pub(super) fn partition(&self, partition: usize) -> &'a PartitionLayout {
        &self.current.partitions[partition]
    }

    /// The replica that the broker held before the search.
    pub(super) fn original(&self, partition: usize, broker: usize) -> Option<&'a ReplicaLayout> {
        self.partition(partition).replica_on(self.current.brokers[broker].id)
    }

    pub(super) fn has_load(&self) -> bool {
        self.rows.iter().any(|row| row.is_busy)
    }

    pub(super) fn cost(&self, partition: usize, leads: bool) -> f64 {
        if self.rows[partition].is_busy { self.partition(partition).load(leads).cpu() } else { 0.0 }
    }

    /// Each broker's load.
    pub(super) fn loads(&self) -> Vec<f64> {
        let mut loads = vec![0.0; self.holdings.len()];
        for (partition, row) in self.rows.iter().enumerate().filter(|(_, row)| row.is_busy) {
            for (rank, &broker) in row.brokers.iter().enumerate() {
                loads[broker] += self.cost(partition, rank == 0);
            }
        }
        loads
    }

    pub(super) fn cores(&self, broker: usize) -> f64 {
        self.current.brokers[broker].cores.max(1).into()
    }

    /// An empty bin for each broker.
    pub(super) fn bins(&self) -> Vec<Bin> {
        let bins = self.loads().into_iter().enumerate().map(|(at, load)| Bin {
            is_used: self.current.brokers[at].state != BrokerState::Away,
            load,
            ..Bin::new(self.cores(at), self.holdings[at].rack)
        });
        bins.collect()
    }

    /// Whether the replica may be copied elsewhere merely to improve the layout. A partition with
    /// a replica behind is left alone: that is how a short absence causes no copying.
    pub(super) fn may_copy(&self, partition: usize, broker: usize) -> bool {
        let layout = self.partition(partition);
        self.original(partition, broker).is_none()
            || !layout.is_fixed
                && layout.replicas.iter().all(|replica| replica.state == ReplicaState::InSync)
    }

    /// How many of the partition's replicas are in the rack, apart from that on `except`.
    pub(super) fn in_rack(&self, partition: usize, rack: usize, except: Option<usize>) -> usize {
        let others = self.rows[partition].brokers.iter().filter(|&&each| Some(each) != except);
        others.filter(|&&each| self.holdings[each].rack == rack).count()
    }

    pub(super) fn can_take(&self, partition: usize, broker: usize) -> bool {
        !self.rows[partition].brokers.contains(&broker)
            && match self.original(partition, broker) {
                Some(replica) => !replica.state.is_lost(),
                None => self.holdings[broker].room.fits(self.partition(partition).disk_bytes()),
            }
    }

    /// Whether the disk stays far enough from full that the replica need not soon leave again.
    pub(super) fn is_roomy(&self, partition: usize, broker: usize) -> bool {
        let bytes = self.partition(partition).disk_bytes();
        self.current.brokers[broker].disk.is_none_or(|disk| {
            is_negligible(bytes, disk)
                || self.holdings[broker].room.bytes.saturating_sub(bytes) >= 2 * disk.reserve()
        })
    }

    /// Puts a replica on `to`, in the role of that on `from` or else as one more follower.
    pub(super) fn put(&mut self, partition: usize, from: Option<usize>, to: usize) {
        let bytes = self.partition(partition).disk_bytes();
        if self.original(partition, to).is_none() {
            self.holdings[to].room.take(bytes);
        }
        self.count(partition, to, 1);
        let Some(from) = from else { return self.rows[partition].brokers.push(to) };
        // Space that is in use now is free only when the move is over.
        if self.original(partition, from).is_none() {
            self.holdings[from].room.give_back(bytes);
        }
        self.count(partition, from, -1);
        let rank = self.rank(partition, from);
        self.rows[partition].brokers[rank] = to;
        if rank == 0 {
            self.holdings[from].leaders -= 1;
            self.holdings[to].leaders += 1;
        }
    }

    pub(super) fn lead(&mut self, partition: usize, to: usize) {
        let rank = self.rank(partition, to);
        let brokers = &mut self.rows[partition].brokers;
        self.holdings[brokers[0]].leaders -= 1;
        self.holdings[to].leaders += 1;
        brokers.swap(0, rank);
    }

    fn rank(&self, partition: usize, broker: usize) -> usize {
        let mut brokers = self.rows[partition].brokers.iter();
        brokers.position(|&each| each == broker).expect("only a broker that holds it is named")
    }

    fn count(&mut self, partition: usize, broker: usize, change: isize) {
        let core = self.original(partition, broker).map(|replica| replica.place.core.0);
        let holding = &mut self.holdings[broker];
        holding.replicas = holding.replicas.strict_add_signed(change);
        if let Some(kept) = core.and_then(|core| holding.kept.get_mut(usize::from(core))) {
            *kept += change as i64;
        }
    }
}

/// Whether a replica is too small to matter to a disk.
pub(super) fn is_negligible(bytes: u64, disk: Disk) -> bool {
    bytes <= disk.reserve() / 500
}
