//! What must come true once the faults are over.

use std::collections::BTreeMap;
use std::time::Duration;

use millrace_metadata::{Partition, Replica};
use millrace_protocol::Offset;
use millrace_protocol::batch::Aborted;
use millrace_storage::simulation::SimulatedDisk;
use millrace_storage::{Aborts, LogId, Read, ReadLimit, Store};

use super::history::History;
use super::node::Recovered;
use super::observer::{all_partitions, topic};
use super::world::World;
use crate::partition::log_id;
use crate::{Shard, State};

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
        self.finish_transactions();
        // Cleaning acts a moment after the last write.
        self.run_for(Duration::from_secs(if self.cleaning.is_on() { 3 } else { 0 }));
        self.wait_for("every stable offset is at its log's end", Self::is_stable);
        self.wait_for("the cluster rests", |it| it.is_whole() && it.is_stable() && it.is_at_rest());
    }

    pub(super) fn wait_for(&mut self, what: &str, is_true: impl Fn(&Self) -> bool) {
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
            && all_partitions(cluster).all(|(_, partition)| {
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

    /// On every replica, since any may come to lead.
    fn is_stable(&self) -> bool {
        let stable = |replica: &Replica| {
            let shard = self.shard_of(replica)?;
            Some(shard.partitions.get(&replica.id)?.stable(shard.store.log(log_id(replica.id))?))
        };
        all_partitions(&self.observer.cluster).all(|(_, Partition { replicas, .. })| {
            let end = self.end_of(&replicas[0]);
            end.is_some() && replicas.iter().all(|it| stable(it) == end && self.end_of(it) == end)
        })
    }

    fn shard_of(&self, replica: &Replica) -> Option<&Shard<SimulatedDisk>> {
        let place = self.place(replica.broker, replica.core)?;
        Some(&self.nodes[place.node].cores[place.core].shard)
    }

    fn end_of(&self, replica: &Replica) -> Option<Offset> {
        Some(self.shard_of(replica)?.store.log(log_id(replica.id))?.end())
    }

    /// Cuts all power, and compares what the disks hold.
    pub(super) fn check_disks(&mut self) {
        let cluster = self.observer.cluster.clone();
        let mut logs = BTreeMap::new();
        for (node, broker) in cluster.brokers().enumerate() {
            self.stop(node);
            let disk = self.nodes[node].disk.clone();
            disk.lose_unsynced();
            let Recovered { mut stores, .. } = self.nodes[node].recover(1, 0);
            for (topic, partition, replica) in cluster.replicas_on(broker.id) {
                let (id, index) = (log_id(replica.id), partition.index as usize);
                let bytes = self.read_log(&disk, &mut stores[0], id);
                let aborted = self.read_aborts(&disk, &mut stores[0], id);
                let log = stores[0].log(id).expect("it was just read");
                let values = topic.is_internal().then(|| self.check_internal(&bytes));
                if !topic.is_internal() {
                    self.histories[index].check_log(log.base(), &bytes, self.cleaning.compacts);
                    self.check_markers(index, &bytes);
                    self.read_committed(index, [&bytes[..]].into_iter(), log.start(), &aborted);
                    self.check_cleaned(index, log, &bytes);
                }
                // Each replica cleans in its own time, but what it knows of the past is the same.
                let (ledger, is_cleaned) =
                    (&log.state().ledger, self.cleaning.is_on() || topic.is_internal());
                let shown = (
                    ledger.epochs.clone(),
                    ledger.last_writes().collect::<Vec<_>>(),
                    values,
                    Some((bytes, aborted)).filter(|_| !is_cleaned),
                );
                let first = logs.entry((&topic.name, index)).or_insert_with(|| shown.clone());
                assert_eq!(
                    (&first.0, &first.1, &first.2),
                    (&shown.0, &shown.1, &shown.2),
                    "{replica:?}"
                );
                assert!(*first == shown, "{replica:?} differs from its partition's other replicas");
            }
        }
        self.histories
            .iter()
            .filter(|_| !self.cleaning.is_on())
            .for_each(History::check_stable_offsets);
    }

    fn finish_jobs(&self, disk: &SimulatedDisk, store: &mut Store<SimulatedDisk, State>) {
        while let Some(job) = store.poll_job(self.now().instant) {
            store.handle_done(disk.complete(job.run()).unwrap()).unwrap();
        }
    }

    /// By first offset.
    fn read_aborts(
        &mut self,
        disk: &SimulatedDisk,
        store: &mut Store<SimulatedDisk, State>,
        id: LogId,
    ) -> Vec<Aborted> {
        let (mut from, end) =
            store.log(id).map(|log| (log.start(), log.end())).expect("it is open");
        let mut all = BTreeMap::new();
        while from < end {
            let Aborts::Ready { list, until } = store.aborted(id, from..end).unwrap() else {
                self.reach("files of aborts", true);
                self.finish_jobs(disk, store);
                continue;
            };
            all.extend(list.into_iter().map(|aborted| (aborted.first, aborted)));
            from = until;
        }
        all.into_values().collect()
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
            self.finish_jobs(disk, store);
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
