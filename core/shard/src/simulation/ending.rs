//! What must come true once the faults are over.

use std::time::Duration;

use millrace_metadata::Replica;
use millrace_protocol::Offset;
use millrace_storage::simulation::SimulatedDisk;
use millrace_storage::{LogId, Read, ReadLimit, Store};

use super::node::Recovered;
use super::observer::topic;
use super::world::World;
use crate::State;
use crate::partition::log_id;

/// The longest fault, then a link's time-out, and some seconds more.
const PATIENCE: Duration = Duration::from_secs(20);

impl World {
    pub(super) fn demand_progress(&mut self) {
        self.wait_for("every in-sync set is full", Self::is_whole);
        // Earlier acknowledgements may be of retries, and five batches may be in flight.
        let goals: Vec<_> = self.producers.iter().map(|each| each.acknowledged + 6).collect();
        self.wait_for("every producer writes", |world| {
            let mut producers = world.producers.iter().zip(&goals);
            producers.all(|(each, goal)| each.is_stopping || each.acknowledged >= *goal)
        });
        self.producers.iter_mut().for_each(|producer| producer.is_stopping = true);
        self.wait_for("every batch is acknowledged", |world| {
            world.producers.iter().all(|producer| producer.unacknowledged.is_empty())
        });
        // Cleaning acts a moment after the last write.
        self.run_for(Duration::from_secs(if self.cleaning.is_on() { 3 } else { 0 }));
        self.wait_for("the cluster rests", |world| world.is_whole() && world.is_at_rest());
    }

    fn wait_for(&mut self, what: &str, is_true: impl Fn(&Self) -> bool) {
        let deadline = self.time + PATIENCE;
        while !is_true(self) {
            assert!(self.time < deadline, "stalled before {what}");
            self.run_for(Duration::from_millis(100));
        }
        self.note(format_args!("{what}"));
    }

    fn is_whole(&self) -> bool {
        let cluster = &self.observer.cluster;
        cluster.brokers().all(|broker| broker.is_alive() && !broker.is_leaving())
            && !self.has_unrepaired_damage()
            && self.nodes.iter().all(|node| node.is_running(self.time))
            && topic(cluster).partitions().iter().all(|partition| {
                partition.leader.is_some() && partition.isr.len() == partition.replicas.len()
            })
    }

    /// Consumers have read everything, no core ticks, and nothing waits or has leaked.
    fn is_at_rest(&self) -> bool {
        let partitions = topic(&self.observer.cluster).partitions();
        let mut shards = self.nodes.iter().flat_map(|node| &node.cores).map(|core| &core.shard);
        shards.all(|shard| {
            shard.cluster.version() == self.observer.cluster.version()
                && shard.supervision.next_tick.is_none()
                && shard.remains.is_empty()
                && shard.produces.is_empty()
                && shard.outbound.values().all(|link| link.is_idle())
                && shard.partitions.values().all(|partition| !partition.is_cut_off)
        }) && self.consumers.iter().all(|consumer| {
            let is_read = |replica| self.end_of(replica) == Some(consumer.offset);
            partitions[consumer.partition].replicas.iter().all(is_read)
        })
    }

    fn end_of(&self, replica: &Replica) -> Option<Offset> {
        let place = self.place(replica.broker, replica.core)?;
        let shard = &self.nodes[place.node].cores[place.core].shard;
        Some(shard.store.log(log_id(replica.id))?.end())
    }

    /// Cuts all power, and compares what the disks hold.
    pub(super) fn check_disks(&mut self) {
        let cluster = self.observer.cluster.clone();
        let mut logs = vec![None; self.histories.len()];
        for (node, broker) in cluster.brokers().enumerate() {
            self.stop(node);
            let disk = self.nodes[node].disk.clone();
            disk.lose_unsynced();
            let Recovered { mut stores, .. } = self.nodes[node].recover(1, 0);
            for (_, partition, replica) in cluster.replicas_on(broker.id) {
                let (id, index) = (log_id(replica.id), partition.index as usize);
                let bytes = self.read_log(&disk, &mut stores[0], id);
                let log = stores[0].log(id).expect("it was just read");
                self.histories[index].check_log(log.base(), &bytes, self.cleaning.compacts);
                self.check_cleaned(index, log, &bytes);
                // Each replica cleans in its own time, but what it knows of the past is the same.
                let ledger = &log.state().ledger;
                let shown = (
                    ledger.epochs.clone(),
                    ledger.producers.last_writes().collect::<Vec<_>>(),
                    Some(bytes).filter(|_| !self.cleaning.is_on()),
                );
                let first = logs[index].get_or_insert_with(|| shown.clone());
                assert!(*first == shown, "{replica:?} differs from its partition's other replicas");
            }
        }
    }

    fn read_log(
        &self,
        disk: &SimulatedDisk,
        store: &mut Store<SimulatedDisk, State>,
        id: LogId,
    ) -> Vec<u8> {
        store.open(id);
        let (mut bytes, mut next) = (Vec::new(), None);
        loop {
            while let Some(job) = store.poll_job(self.now().instant) {
                store.handle_done(disk.complete(job.run()).unwrap()).unwrap();
            }
            let log = store.log(id).expect("the log opens");
            let (from, until) = (next.unwrap_or(log.base()), log.end());
            if from == until {
                return bytes;
            }
            let limit = ReadLimit { until, bytes: 1 << 20, at_least_one: true };
            let read = match store.read(id, from, limit).unwrap() {
                Read::Cached(slices) => slices.pieces.concat(),
                Read::Cold(extent) => disk.complete(extent.read(disk)).unwrap().unwrap().into(),
                Read::Loading => continue,
            };
            next = millrace_protocol::batch::split(&read).last().map(|(it, _)| it.next_offset());
            bytes.extend(read);
        }
    }
}
