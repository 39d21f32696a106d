use millrace_metadata::{CoreId, ReplicaId};
use millrace_protocol::LeaderEpoch;

use super::*;
use crate::progress::{JOIN_LAG, RELINK};
use crate::{Replica, Session};

/// Broker 0 leads brokers 1 and 2, with a minimum of two, and syncs at once.
struct Rig {
    replica: Replica,
    partition: Partition,
    end: Offset,
    now: Instant,
    is_welcome: bool,
}

impl Rig {
    fn new(isr: &[i32], end: i64) -> Self {
        let place = |broker| millrace_metadata::Replica {
            id: ReplicaId(broker as u64),
            broker: BrokerId(broker),
            core: CoreId(0),
        };
        let partition = Partition {
            index: 0,
            leader: Some(BrokerId(0)),
            leader_epoch: LeaderEpoch(1),
            first_epoch: LeaderEpoch(0),
            epoch: PartitionEpoch(0),
            replicas: (0..3).map(place).collect(),
            isr: Vec::new(),
            electable: Vec::new(),
            moving: None,
            is_pinned: false,
            unavailable: Vec::new(),
            chosen_size: None,
        };
        let (replica, end, now) = (Replica::default(), Offset(end), Instant::now());
        let mut rig = Self { replica, partition, end, now, is_welcome: true };
        rig.commit(isr);
        rig
    }

    fn commit(&mut self, isr: &[i32]) {
        self.partition.isr = isr.iter().copied().map(BrokerId).collect();
        self.partition.epoch.0 += 1;
        self.replica.handle_assignment(BrokerId(0), &self.partition, 2, self.now);
        self.watermark();
    }

    fn append(&mut self, end: i64) {
        self.end = Offset(end);
        self.replica.leader_mut().unwrap().handle_append(self.end, self.now);
    }

    fn synced(&mut self, broker: usize, durable: i64) {
        let follower = &mut self.replica.leader_mut().unwrap().followers[broker - 1];
        let (session, broker_epoch, next) = (Session(1), BrokerEpoch(1), self.end);
        follower.stage = Stage::Streaming { session, broker_epoch, next, told: Marks::default() };
        follower.handle_durable(Offset(durable), self.end, self.now);
    }

    fn watermark(&mut self) -> i64 {
        self.replica.advance(self.end, self.end);
        self.replica.high_watermark().0
    }

    fn proposal(&mut self) -> Option<Vec<i32>> {
        let isr = self.replica.poll_proposal(self.now, |_, _| self.is_welcome)?;
        Some(isr.iter().map(|(broker, _)| broker.0).collect())
    }
}

#[test]
fn a_laggard_holds_the_watermark_until_its_eviction_is_committed() {
    let mut rig = Rig::new(&[0, 1, 2], 5);
    rig.synced(1, 5);
    rig.synced(2, 3);
    assert_eq!((rig.proposal(), rig.watermark(), rig.replica.is_settled()), (None, 3, false));
    rig.now += MAX_LAG;
    assert_eq!((rig.proposal(), rig.watermark()), (Some(vec![0, 1]), 3));
    rig.now += MAX_LAG;
    assert!(rig.replica.leader().unwrap().is_cut_off(rig.now));
    rig.commit(&[0, 1]);
    assert_eq!((rig.proposal(), rig.watermark(), rig.replica.is_settled()), (None, 5, true));
}

#[test]
fn below_the_minimum_nothing_is_committed_and_joining_takes_the_epochs_start() {
    let mut rig = Rig::new(&[0], 5);
    rig.synced(1, 4);
    assert_eq!(rig.proposal(), None);
    rig.synced(1, 5);
    assert_eq!((rig.proposal(), rig.watermark()), (Some(vec![0, 1]), 0));
    rig.commit(&[0, 1]);
    assert_eq!(rig.watermark(), 5);
}

#[test]
fn a_leader_resigns_once_it_has_no_link_to_any_follower() {
    let mut rig = Rig::new(&[0], 5);
    rig.synced(1, 0);
    let (leader, began) = (rig.replica.leader_mut().unwrap(), rig.now);
    let alive = |_| Some(BrokerEpoch(1));
    assert!(!leader.poll_resignation(began + MAX_LAG, alive));

    let broken = began + 10 * MAX_LAG;
    assert!(!leader.poll_resignation(broken, alive), "a slow follower may yet catch up");
    leader.followers[0].restart(broken, broken);
    assert!(!leader.poll_resignation(broken, alive));
    let due = broken + RELINK;
    let offers = [due, due, due + PROPOSAL_RETRY].map(|now| leader.poll_resignation(now, alive));
    assert_eq!(offers, [true, false, true]);

    let (restarted, back) = (|_| Some(BrokerEpoch(2)), due + MAX_LAG);
    let offers = [back, back + 2 * MAX_LAG].map(|now| leader.poll_resignation(now, restarted));
    assert_eq!(offers, [false, true]);
}

#[test]
fn a_proposed_follower_counts_until_the_partitions_epoch_changes() {
    let mut rig = Rig::new(&[0, 1], 0);
    rig.synced(1, 0);
    rig.synced(2, 0);
    assert_eq!(rig.proposal(), Some(vec![0, 1, 2]));
    rig.append(5);
    rig.synced(1, 5);
    rig.is_welcome = false;
    assert_eq!((rig.proposal(), rig.watermark()), (None, 0));
    rig.now += PROPOSAL_RETRY;
    assert_eq!((rig.proposal(), rig.watermark()), (Some(vec![0, 1]), 0));
    rig.commit(&[0, 1]);
    assert_eq!(rig.watermark(), 5);
}

/// Broker 2 stays three appends behind broker 1. Gives the append at which it is proposed.
fn trail(rig: &mut Rig, appends: std::ops::Range<i64>, pause: Duration) -> Option<i64> {
    appends.into_iter().find(|&end| {
        rig.now += pause;
        rig.append(end);
        rig.synced(1, end);
        rig.watermark();
        rig.synced(2, end - 3);
        rig.proposal().is_some()
    })
}

#[test]
fn a_follower_that_always_trails_rejoins_only_if_it_is_close() {
    assert_eq!(trail(&mut Rig::new(&[0, 1], 10), 10..50, JOIN_LAG / 10), Some(16));
    let mut rig = Rig::new(&[0, 1], 10);
    assert_eq!((trail(&mut rig, 10..50, JOIN_LAG / 2), rig.watermark()), (None, 49));
}

#[test]
fn the_watermark_soon_gives_up_on_a_follower_that_stops_short_of_joining() {
    let mut rig = Rig::new(&[0, 1], 10);
    assert_eq!((trail(&mut rig, 10..15, JOIN_LAG / 10), rig.watermark()), (None, 13));
    rig.now += JOIN_LAG;
    assert_eq!((rig.proposal(), rig.watermark()), (None, 14));
}
