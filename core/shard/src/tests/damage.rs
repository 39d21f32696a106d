//! A log that cannot be opened, and what becomes of its files.

use millrace_metadata::{Assignment, Layout as Placement};
use millrace_storage::Disk;
use millrace_storage::inspect::Source;

use super::*;

/// Two brokers and one partition, whose first replica is found damaged after a restart.
fn damaged(replicas: i32) -> Rig {
    damaged_by(replicas, |_, data| data.fill(0xFF))
}

fn damaged_by(replicas: i32, edit: fn(&str, &mut Vec<u8>)) -> Rig {
    let assigned =
        vec![Assignment { partition: 0, brokers: (1..=replicas).map(BrokerId).collect() }];
    let topic = NewTopic { layout: Placement::Assigned(assigned), ..NewTopic::new("t", 1) };
    let mut rig = Rig::leading(2, topic, 1 << 20);
    drop(rig.produce(FIRST, 0, 10));
    rig.shard.store().begin_close();
    rig.run_disk();
    let Rig { disk, cluster, mut shard, .. } = rig;
    disk.complete(shard.store().finish_close()).unwrap().unwrap();
    let directory = Path::new("/replicas/1");
    for name in disk.complete(disk.list(directory)).unwrap().unwrap() {
        disk.edit(&directory.join(&name), |data| edit(&name, data));
    }
    let mut rig = Rig::start(disk, cluster, 1 << 20);
    rig.run_disk();
    assert_eq!(base(&mut rig.produce(FIRST, 1, 10)), Some(Err(ErrorCode::KAFKA_STORAGE_ERROR)));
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
fn damaged_files_stay_until_their_successor_is_in_sync() {
    for restarts in [false, true] {
        let mut rig = damaged(2);
        order(&mut rig, Order::LoseReplicas(vec![FIRST]));
        if restarts {
            rig = Rig::start(rig.disk, rig.cluster, 1 << 20);
            rig.shard.remove_orphans(&rig.cluster);
            rig.run_disk();
        }
        let is_kept = |rig: &Rig| rig.disk.names(Path::new("/replicas/1")).is_ok();
        assert!(is_kept(&rig) && assigned(&rig).replicas[0].id != FIRST);

        let (now, brokers) = (assigned(&rig), rig.cluster.brokers());
        let change = millrace_metadata::IsrChange {
            topic: rig.cluster.topic("t").unwrap().id,
            index: 0,
            leader: now.replicas[1].id,
            leader_epoch: now.leader_epoch,
            partition_epoch: now.epoch,
            isr: brokers.map(|broker| (broker.id, broker.epoch)).collect(),
        };
        order(&mut rig, Order::ChangeIsr(vec![change]));
        assert!(!is_kept(&rig));
    }
}

#[test]
fn an_epoch_that_has_not_begun_is_damage_though_no_history_contradicts_it() {
    let mut rig = damaged_by(2, |name, data| match name.ends_with(".log") {
        true => data[14] ^= 1,
        false => data.clear(),
    });
    assert_eq!(reported(&mut rig), Some(vec![FIRST]));
}
