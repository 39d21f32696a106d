//! Three replicas of a compacted partition, where a test decides who leads and what is copied.
//! Only the leader is unfenced, and each broker has its own clock, so it cleans only when told to.

use millrace_metadata::{Assignment, Layout as Placement};
use millrace_protocol::batch;
use millrace_storage::{Bounds, Compaction, Log, Policy, Read, ReadLimit};

use super::*;
use crate::{LinkId, Peer};

const CACHE_BYTES: usize = 1 << 20;

/// Brokers are known by their place, from 0.
pub(super) struct Trio {
    pub rigs: Vec<Rig>,
    cluster: Cluster,
    leader: usize,
    links: u64,
}

fn broker(place: usize) -> BrokerId {
    BrokerId(place as i32 + 1)
}

impl Trio {
    pub(super) fn new() -> Self {
        let assigned = vec![Assignment { partition: 0, brokers: (0..3).map(broker).collect() }];
        let settings = [
            ("cleanup.policy", "compact"),
            ("segment.ms", "1"),
            ("min.cleanable.dirty.ratio", "0"),
            ("min.insync.replicas", "1"),
        ];
        let settings = settings.map(|(name, value)| (name.into(), Some(value.into()))).into();
        let topic = NewTopic { layout: Placement::Assigned(assigned), settings, name: "t".into() };
        let cluster = Rig::leading(3, topic, CACHE_BYTES).cluster;
        let start =
            |at| Rig::start_as(broker(at), SimulatedDisk::new(1), cluster.clone(), CACHE_BYTES);
        let mut trio = Self { rigs: (0..3).map(start).collect(), cluster, leader: 0, links: 0 };
        trio.fence(1).fence(2);
        trio
    }

    pub(super) fn order(&mut self, order: &Order) -> &mut Self {
        self.cluster.apply(order);
        for rig in &mut self.rigs {
            rig.shard.reconcile(&self.cluster, rig.now);
            rig.run_disk();
        }
        self
    }

    fn fence(&mut self, at: usize) -> &mut Self {
        let epoch = self.cluster.broker(broker(at)).unwrap().epoch;
        self.order(&Order::Fence { broker: broker(at), epoch })
    }

    pub(super) fn elect(&mut self, at: usize) -> &mut Self {
        let (epoch, replica) = (self.cluster.broker(broker(at)).unwrap().epoch, self.replica(at));
        self.fence(self.leader).order(&Order::Unfence { broker: broker(at), epoch });
        self.leader = at;
        self.order(&Order::ForceElection { topic: "t".into(), index: 0, replica })
    }

    fn replica(&self, at: usize) -> ReplicaId {
        self.cluster.topic("t").unwrap().partitions()[0].replica_on(broker(at)).unwrap().id
    }

    pub(super) fn log(&self, at: usize) -> &Log<State> {
        self.rigs[at].shard.store.log(log_id(self.replica(at))).unwrap()
    }

    pub(super) fn cut_power(&mut self, at: usize) -> &mut Self {
        let disk = self.rigs[at].disk.clone();
        disk.cut_power();
        self.rigs[at] = Rig::start_as(broker(at), disk, self.cluster.clone(), CACHE_BYTES);
        self.rigs[at].run_disk();
        self
    }

    /// Each letter is a batch of one record with that key. Capitals are tombstones.
    pub(super) fn write(&mut self, letters: &str) -> &mut Self {
        letters.bytes().for_each(|letter| self.write_with(BatchBuilder::new(), letter));
        self
    }

    pub(super) fn write_with(&mut self, mut builder: BatchBuilder, letter: u8) {
        let value = letter.is_ascii_lowercase().then_some(&[7][..]);
        builder.push(0, Some(&[letter.to_ascii_lowercase()]), value, &[]);
        let (replica, rig) = (self.replica(self.leader), &mut self.rigs[self.leader]);
        let mut answer = rig.append(replica, builder.finish(), 0);
        rig.run_disk();
        assert!(base(&mut answer).unwrap().is_ok());
    }

    pub(super) fn clean(&mut self, at: usize) -> &mut Self {
        self.rigs[at].wait();
        self
    }

    /// The leader removes its tombstones, as it would have before the other replicas were added.
    pub(super) fn purge(&mut self) -> &mut Self {
        let compaction = Some(Compaction {
            segment_bytes: 1 << 20,
            min_dirty_ratio: 0.0,
            min_lag: Duration::ZERO,
            max_lag: Duration::MAX,
            tombstone_retention: Duration::ZERO,
        });
        let (segment_age, retention, retention_bytes) = (Duration::MAX, None, None);
        let policy = Policy { segment_age, retention, retention_bytes, compaction };
        let (at, end) = (self.leader, self.log(self.leader).end());
        let (id, rig) = (log_id(self.replica(at)), &mut self.clean(at).rigs[at]);
        rig.run_disk();
        let bounds = Bounds { committed: end, replicated: end, stable: end };
        rig.shard.store.tend(id, &policy, bounds, rig.now.timestamp, rig.now.instant);
        assert!(self.clean(at).log(at).purged() > Offset(0));
        self
    }

    pub(super) fn copy(&mut self, to: usize) -> &mut Self {
        self.copy_before(to, i64::MAX)
    }

    /// Runs a link to a follower, which loses the batches from `end` on and then breaks.
    pub(super) fn copy_before(&mut self, to: usize, end: i64) -> &mut Self {
        self.links += 1;
        let (link, peer) = (LinkId(self.links), Peer { broker: broker(to), core: CoreId(0) });
        let [leader, follower] = self.rigs.get_disjoint_mut([self.leader, to]).unwrap();
        leader.shard.handle_link(peer, true, leader.now);
        for _ in 0..20 {
            leader.run_disk();
            while let Some(read) = leader.shard.poll_read() {
                let result = leader.disk.complete(read.extent.read(&leader.disk)).unwrap();
                leader.shard.handle_read(read, result, leader.now);
            }
            let mut pushes = leader.shard.poll_pushes(peer, leader.now);
            for piece in pushes.iter_mut().flat_map(|push| &mut push.records) {
                let kept = batch::split(piece).filter(|(header, _)| header.base_offset().0 < end);
                piece.truncate(kept.map(|(_, bytes)| bytes.len()).sum());
            }
            follower.shard.handle_pushes(link, pushes, 0, follower.now);
            follower.run_disk();
            leader.shard.handle_answers(peer, follower.shard.poll_answers(link), leader.now);
        }
        leader.shard.handle_link(peer, false, leader.now);
        follower.shard.handle_link_closed(link);
        self
    }

    /// A letter for each offset, or a dot where there is no record.
    pub(super) fn shown(&mut self, at: usize) -> String {
        let (id, until) = (log_id(self.replica(at)), self.log(at).end());
        let (rig, limit) = (&mut self.rigs[at], ReadLimit { until, bytes: 1, at_least_one: true });
        let mut shown = Vec::new();
        while (shown.len() as i64) < until.0 {
            let bytes = match rig.shard.store.read(id, Offset(shown.len() as i64), limit).unwrap() {
                Read::Cached(slices) => slices.pieces.concat().into(),
                Read::Cold(extent) => rig.disk.complete(extent.read(&rig.disk)).unwrap().unwrap(),
                Read::Loading => {
                    rig.run_disk();
                    continue;
                }
            };
            shown.resize(batch::verify(&bytes).unwrap().next_offset().0 as usize, b'.');
            batch::visit(&bytes, usize::MAX, |record| {
                let key = record.key.unwrap()[0];
                shown[record.offset.0 as usize] =
                    record.value.map_or(key.to_ascii_uppercase(), |_| key);
            })
            .unwrap();
        }
        String::from_utf8(shown).unwrap()
    }
}
