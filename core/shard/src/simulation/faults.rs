//! What goes wrong. Every fault ends by itself, so that healing is only waiting.

use std::time::Duration;

use millrace_metadata::{
    BrokerId, Command, CoreId, DirectoryId, PartitionKey, Rearrangement, Step,
};
use millrace_storage::simulation::SimulatedDisk;

use super::node::broker_of;
use super::observer::all_partitions;
use super::world::World;
use crate::Acks;

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    PowerCut,
    Blackout,
    EmptyDisk,
    FlipBit,
    DeleteReplica,
    DeleteJournal,
    HandOver,
    Freeze,
    SlowDisk,
    StallLink,
    BreakLink,
    BlockOneWay,
    Isolate,
    LateMetadata,
    LoseObserver,
    LoseQuorum,
    WrongFence,
    Disconnect,
    /// Not a fault in itself, but a log has no sequence to hold a newcomer's first batches to.
    NewProducer,
    /// These three are no faults either, but faults meet them at every step.
    MoveCores,
    MoveLeader,
    MoveReplicas,
}

const FAULTS: [Fault; 23] = {
    use Fault::*;
    [
        Kill,
        PowerCut,
        Blackout,
        EmptyDisk,
        FlipBit,
        DeleteReplica,
        DeleteJournal,
        HandOver,
        Freeze,
        SlowDisk,
        StallLink,
        BreakLink,
        BlockOneWay,
        Isolate,
        LateMetadata,
        LoseObserver,
        LoseQuorum,
        WrongFence,
        Disconnect,
        NewProducer,
        MoveCores,
        MoveLeader,
        MoveReplicas,
    ]
};

impl World {
    /// Each seed has its own mix and pace, since a fault that is always there hides others.
    pub(super) fn storm(&mut self, duration: Duration) {
        let mix: Vec<_> = (0..self.random.usize(2..16))
            .map(|_| FAULTS[self.random.usize(..FAULTS.len())])
            .collect();
        let pace = [300, 1000, 2500][self.random.usize(..3)];
        self.is_stormy = true;
        while self.time < duration {
            let (fault, pause) = (mix[self.random.usize(..mix.len())], self.up_to(pace));
            self.inflict(fault);
            self.run_for(pause);
        }
        self.is_stormy = false;
        self.note(format_args!("the storm is over"));
    }

    fn inflict(&mut self, fault: Fault) {
        let (node, count) = (self.random.usize(..self.nodes.len()), self.nodes.len());
        let longest = [50, 500, 2000, 6000][self.random.usize(..4)];
        let length = self.up_to(longest);
        let (until, broker, epoch) = (self.time + length, broker_of(node), self.nodes[node].epoch);
        let has_quorum = self.time >= self.observer.down_until;
        self.note(format_args!("{fault:?} at broker {broker} for {length:?}"));
        match fault {
            Fault::Kill => self.kill(node, length),
            Fault::PowerCut => self.cut_power(node, length),
            Fault::Blackout => (0..count).for_each(|node| {
                let length = self.up_to(longest.min(2000));
                self.cut_power(node, length);
            }),
            Fault::EmptyDisk if self.can_spare(broker) => {
                self.kill(node, length);
                self.nodes[node].disk = SimulatedDisk::new(self.random.u64(..));
                self.nodes[node].directory = DirectoryId(self.random.u128(..).to_le_bytes());
                self.reach("empty disks", true);
            }
            Fault::FlipBit if self.can_spare(broker) => drop(self.flip_bit(node)),
            Fault::DeleteReplica if self.can_spare(broker) => {
                if self.random.bool() {
                    self.kill(node, length);
                }
                self.delete_replica(node);
            }
            Fault::DeleteJournal
                if self.can_spare(broker) && !self.nodes[node].cores.is_empty() =>
            {
                self.kill(node, length);
                self.delete_journal(node);
            }
            Fault::FlipBit | Fault::DeleteReplica | Fault::DeleteJournal => {}
            Fault::HandOver if has_quorum => {
                self.commit(Command::HandOver { broker, epoch });
                let delay = self.up_to(300);
                self.after(delay, move |world| world.kill(node, length));
            }
            Fault::Freeze => self.nodes[node].frozen_until = until,
            Fault::SlowDisk => self.nodes[node].slow_disk_until = until,
            Fault::StallLink | Fault::BreakLink => {
                let Some((&id, link)) = self.random.choice(&mut self.network.links) else { return };
                link.stalled_until = until;
                if matches!(fault, Fault::BreakLink) {
                    self.after(length / 3, move |world| world.break_link(id));
                }
            }
            Fault::BlockOneWay => {
                self.network.blocked.insert((node, self.random.usize(..count)), until);
            }
            Fault::Isolate => {
                let paths = (0..count).flat_map(|other| [(node, other), (other, node)]);
                self.network.blocked.extend(paths.map(|path| (path, until)));
                self.nodes[node].no_observer_until = until;
            }
            Fault::LateMetadata => self.nodes[node].late_metadata_until = until,
            Fault::LoseObserver => self.nodes[node].no_observer_until = until,
            Fault::LoseQuorum => self.observer.down_until = until,
            Fault::WrongFence if has_quorum => drop(self.commit(Command::Fence { broker, epoch })),
            Fault::Disconnect if has_quorum && !self.has_unnoticed_loss() => {
                self.commit(Command::Disconnect { broker, force: false });
                self.after(length, move |world| drop(world.commit(Command::Readmit(broker))));
            }
            Fault::NewProducer => {
                let old = self.random.usize(..self.producers.len());
                let old = &mut self.producers[old];
                if old.is_idempotent && !std::mem::replace(&mut old.is_stopping, true) {
                    let partition = old.partition;
                    self.add_producer(partition, true, Acks::All);
                }
            }
            Fault::MoveCores => (0..8).for_each(|_| {
                // Spread out, so that the next fault may find one under way.
                let delay = self.up_to(longest.min(2000));
                self.after(delay, move |world| world.rearrange(fault));
            }),
            Fault::MoveLeader | Fault::MoveReplicas => self.rearrange(fault),
            Fault::EmptyDisk | Fault::HandOver | Fault::WrongFence | Fault::Disconnect => {}
        }
    }

    fn rearrange(&mut self, kind: Fault) {
        if self.time < self.observer.down_until || self.has_unnoticed_loss() {
            return;
        }
        let (cluster, random) = (&self.observer.cluster, &mut self.random);
        let all = Vec::from_iter(all_partitions(cluster));
        let (topic, assigned) = random.choice(all).expect("there are partitions");
        let broker = random.choice(&assigned.replicas).expect("and replicas").broker;
        let step = match kind {
            Fault::MoveCores => {
                let cores = cluster.broker(broker).map_or(1, |broker| broker.cores);
                Step::Core { broker, core: CoreId(random.u16(..cores)) }
            }
            Fault::MoveLeader => Step::Leader(broker),
            _ if assigned.is_moving() && random.bool() => Step::Cancel,
            _ => {
                let mut target = Vec::from_iter(cluster.brokers().map(|broker| (broker.id, None)));
                random.shuffle(&mut target);
                target.truncate(random.usize(assigned.target().len()..=target.len()).min(3));
                Step::Replicas(target)
            }
        };
        let partition = PartitionKey { topic: topic.id, index: assigned.index };
        let (epoch, is_manual) = (None, true);
        self.commit(Command::Rearrange(vec![Rearrangement { partition, epoch, step, is_manual }]));
    }

    /// Its kernel closes its connections, so others notice at once.
    fn kill(&mut self, node: usize, length: Duration) {
        self.take_down(node, length);
        let links = self.network.links.iter();
        let own = links.filter(|(_, link)| link.leader.node == node || link.follower.node == node);
        own.map(|(id, _)| *id).collect::<Vec<_>>().into_iter().for_each(|id| self.break_link(id));
        if self.reaches_observer(node) && self.random.bool() {
            self.commit(Command::Fence { broker: broker_of(node), epoch: self.nodes[node].epoch });
        }
    }

    /// Others notice only the silence.
    fn cut_power(&mut self, node: usize, length: Duration) {
        self.take_down(node, length);
        self.nodes[node].disk.cut_power();
    }

    fn take_down(&mut self, node: usize, length: Duration) {
        if !self.nodes[node].cores.is_empty() {
            self.stop(node);
            self.after(length, move |world| world.start(node));
        }
    }

    fn has_unnoticed_loss(&self) -> bool {
        let mut known = self.observer.cluster.brokers().zip(&self.nodes);
        known.any(|(broker, node)| broker.directory != node.directory)
            || self.has_unrepaired_damage()
    }

    /// Whether the rules promise that no committed record goes with this broker's disk. They keep
    /// as many complete replicas as the minimum ISR, and a finished move drops one of them.
    fn can_spare(&self, broker: BrokerId) -> bool {
        !self.has_unnoticed_loss()
            && all_partitions(&self.observer.cluster).all(|(topic, partition)| {
                let complete = partition.isr.len() + partition.electable.len();
                let is_safe = topic.min_isr(partition) >= 2 && complete >= 2;
                partition.replica_on(broker).is_none() || is_safe && !partition.is_moving()
            })
    }
}
