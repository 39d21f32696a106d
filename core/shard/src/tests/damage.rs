//! A log that cannot be opened, and what becomes of its files.

use millrace_metadata::{Assignment, Layout as Placement};
use millrace_storage::Disk;
use millrace_storage::inspect::Source;

use super::*;

/// Two brokers and one partition, whose first replica is found damaged after a restart.
fn damaged(replicas: i32) -> Rig {
    damaged_by(replicas, |_, data| data.fill(0xFF))
}

fn sound(replicas: i32) -> Rig {
    let assigned =
        vec![Assignment { partition: 0, brokers: (1..=replicas).map(BrokerId).collect() }];
    let topic = NewTopic { layout: Placement::Assigned(assigned), ..NewTopic::new("t", 1) };
    let mut rig = Rig::leading(2, topic, 1 << 20);
    drop(rig.produce(FIRST, 0, 10));
    rig.run_disk();
    rig
}

/// Its log is yet to be opened.
fn edited(rig: Rig, edit: fn(&str, &mut Vec<u8>)) -> Rig {
    let (rig, directory) = (rig.restart(), Path::new("/replicas/1"));
    for name in rig.disk.names(directory).unwrap() {
        rig.disk.edit(&directory.join(&name), |data| edit(&name, data));
    }
    rig
}

fn damaged_by(replicas: i32, edit: fn(&str, &mut Vec<u8>)) -> Rig {
    let mut rig = edited(sound(replicas), edit);
    rig.run_disk();
    assert_eq!(base(&mut rig.produce(FIRST, 1, 10)), Some(Err(ErrorCode::KAFKA_STORAGE_ERROR)));
    rig
}

/// Its log was in use, and is yet to be closed.
fn failing() -> Rig {
    let mut rig = sound(2);
    rig.shard.store.reject(log_id(FIRST), Offset(0), "a bad batch".into());
    rig
}

/// Its log is yet to be opened.
fn salvaged() -> Rig {
    let mut rig = sound(2);
    rig.shard.store.save_state(log_id(FIRST), |state| state.is_salvaged = true);
    rig.restart()
}

fn held() -> Rig {
    let mut rig = salvaged();
    rig.run_disk();
    rig
}

fn reported(rig: &mut Rig) -> Option<Vec<ReplicaId>> {
    rig.now.instant += Duration::from_millis(100);
    rig.run_disk();
    Some(rig.shard.poll_proposals()?.lost)
}

fn order(rig: &mut Rig, order: Order) {
    rig.cluster.apply(&order);
    rig.shard.reconcile(&rig.cluster, rig.now);
    rig.run_disk();
}

fn assigned(rig: &Rig) -> millrace_metadata::Partition {
    rig.cluster.topic("t").unwrap().partitions()[0].clone()
}

#[test]
fn damage_is_reported_until_another_replica_leads() {
    let mut rig = damaged(2);
    assert_eq!([(); 2].map(|()| reported(&mut rig)), [Some(vec![FIRST]), Some(vec![FIRST])]);
    order(&mut rig, Order::LoseReplicas(vec![FIRST]));
    assert_eq!(assigned(&rig).leader, Some(BrokerId(2)));
    assert_eq!(reported(&mut rig), None);
}

#[test]
fn damage_is_reported_again_once_there_is_a_replica_to_copy() {
    let mut rig = damaged(2);
    let [first, second] = [1, 2].map(|id| rig.cluster.broker(BrokerId(id)).unwrap().clone());
    order(&mut rig, Order::Fence { broker: first.id, epoch: first.epoch });
    order(&mut rig, Order::Fence { broker: second.id, epoch: second.epoch });
    order(&mut rig, Order::Unfence { broker: first.id, epoch: first.epoch });
    assert_eq!(reported(&mut rig), Some(vec![FIRST]));
    order(&mut rig, Order::LoseReplicas(vec![FIRST]));
    assert_eq!(assigned(&rig).unavailable, [first.id]);
    assert_eq!((reported(&mut rig), rig.shard.deadline()), (None, None));

    order(&mut rig, Order::Unfence { broker: second.id, epoch: second.epoch });
    assert_eq!(reported(&mut rig), Some(vec![FIRST]));
}

#[test]
fn an_only_copy_is_reported_once_even_while_it_is_being_moved() {
    let mut rig = damaged(1);
    order(&mut rig, Order::Disconnect { broker: BrokerId(1), force: false });
    assert_eq!(reported(&mut rig), Some(vec![FIRST]));
    order(&mut rig, Order::LoseReplicas(vec![FIRST]));
    assert!(assigned(&rig).is_moving() && assigned(&rig).unavailable == [BrokerId(1)]);
    assert_eq!((reported(&mut rig), rig.shard.deadline()), (None, None));
}

#[test]
fn a_damaged_leader_evicts_nobody() {
    let span = 2 * millrace_replica::MAX_LAG;
    assert_eq!(sound(2).changes_within(span)[0].isr.len(), 1);
    assert_eq!(failing().changes_within(span), []);
}

fn is_kept(rig: &Rig) -> bool {
    rig.disk.names(Path::new("/replicas/1")).is_ok()
}

#[track_caller]
fn check_files_stay_until_their_successor_is_in_sync(start: fn() -> Rig) {
    for restarts in [false, true] {
        let mut rig = start();
        order(&mut rig, Order::LoseReplicas(vec![FIRST]));
        if restarts {
            rig = Rig::start(rig.disk, rig.cluster, 1 << 20);
            rig.shard.remove_orphans(&rig.cluster);
            rig.run_disk();
        }
        assert!(is_kept(&rig) && assigned(&rig).replicas[0].id != FIRST, "restarts: {restarts}");

        let (now, brokers) = (assigned(&rig), rig.cluster.brokers());
        let change = IsrChange {
            topic: rig.cluster.topic("t").unwrap().id,
            index: 0,
            leader: now.replicas[1].id,
            leader_epoch: now.leader_epoch,
            partition_epoch: now.epoch,
            isr: brokers.map(|broker| (broker.id, broker.epoch)).collect(),
        };
        order(&mut rig, Order::ChangeIsr(vec![change]));
        assert!(!is_kept(&rig), "restarts: {restarts}");
    }
}

#[test]
fn damaged_files_stay_until_their_successor_is_in_sync() {
    check_files_stay_until_their_successor_is_in_sync(|| damaged(2));
}

#[test]
fn damaged_files_stay_if_they_are_replaced_while_being_opened() {
    let unopened = || edited(sound(2), |_, data| data.fill(0xFF));
    check_files_stay_until_their_successor_is_in_sync(unopened);
}

#[test]
fn damaged_files_stay_if_they_are_replaced_while_being_closed() {
    check_files_stay_until_their_successor_is_in_sync(failing);
}

#[test]
fn salvaged_files_stay_like_damaged_ones() {
    check_files_stay_until_their_successor_is_in_sync(held);
    check_files_stay_until_their_successor_is_in_sync(salvaged);
}

#[test]
fn deleting_the_topic_removes_the_files_in_any_state() {
    for mut rig in [damaged(2), failing(), salvaged(), held()] {
        order(&mut rig, Order::DeleteTopics(vec![TopicRef::Name("t".into())]));
        assert!(!is_kept(&rig) && rig.shard.remains.is_empty());
    }
}

#[test]
fn a_salvaged_log_that_turns_out_damaged_no_longer_stands_for_election() {
    let mut rig = held();
    let second = rig.cluster.broker(BrokerId(2)).unwrap().clone();
    order(&mut rig, Order::Fence { broker: second.id, epoch: second.epoch });
    order(&mut rig, Order::LoseReplicas(vec![FIRST]));
    assert_eq!(rig.shard.log_end(FIRST).map(|(_, end)| end), Some(Offset(1)));

    rig.disk.complete(rig.disk.remove_directory(Path::new("/replicas/1"))).unwrap().unwrap();
    order(&mut rig, Order::ForceElection { topic: "t".into(), index: 0, replica: FIRST });
    assert_eq!(reported(&mut rig), Some(vec![FIRST]));
    assert_eq!(rig.shard.log_end(FIRST), None);
}

#[test]
fn an_epoch_that_has_not_begun_is_damage_though_no_history_contradicts_it() {
    let mut rig = damaged_by(2, |name, data| match name.ends_with(".log") {
        true => data[14] ^= 1,
        false => data.clear(),
    });
    assert_eq!(reported(&mut rig), Some(vec![FIRST]));
}
