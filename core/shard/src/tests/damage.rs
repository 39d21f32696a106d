//! A log that cannot be opened, which no fault of the simulation brings about.

use millrace_metadata::{Assignment, Layout as Placement};
use millrace_storage::Disk;

use super::*;

/// Two brokers and one partition, whose first replica is found damaged after a restart.
fn damaged(replicas: i32) -> Rig {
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
        disk.edit(&directory.join(name), |data| data.fill(0xFF));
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

#[test]
fn damage_is_reported_until_another_replica_leads() {
    let mut rig = damaged(2);
    assert_eq!([(); 2].map(|()| reported(&mut rig)), [Some(vec![FIRST]), Some(vec![FIRST])]);
    rig.cluster.apply(&Order::LoseReplicas(vec![FIRST]));
    rig.shard.reconcile(&rig.cluster, rig.now);
    assert_eq!(rig.cluster.topic("t").unwrap().partitions()[0].leader, Some(BrokerId(2)));
    assert_eq!((reported(&mut rig), rig.shard.deadline()), (None, None));
}

#[test]
fn damage_is_reported_though_the_replica_is_out_of_sync() {
    let mut rig = damaged(2);
    let (broker, epoch) = (BrokerId(1), rig.cluster.broker(BrokerId(1)).unwrap().epoch);
    rig.cluster.apply(&Order::Fence { broker, epoch });
    rig.cluster.apply(&Order::Unfence { broker, epoch });
    rig.shard.reconcile(&rig.cluster, rig.now);
    assert!(!rig.cluster.topic("t").unwrap().partitions()[0].is_complete_on(broker));
    assert_eq!(reported(&mut rig), Some(vec![FIRST]));

    rig.cluster.apply(&Order::LoseReplicas(vec![FIRST]));
    rig.shard.reconcile(&rig.cluster, rig.now);
    assert_eq!(rig.cluster.topic("t").unwrap().partitions()[0].unavailable, [broker]);
    assert_eq!((reported(&mut rig), rig.shard.deadline()), (None, None));
}

#[test]
fn an_only_copy_is_not_reported_even_while_it_is_being_moved() {
    let mut rig = damaged(1);
    rig.cluster.apply(&Order::Disconnect { broker: BrokerId(1), force: false });
    rig.shard.reconcile(&rig.cluster, rig.now);
    assert!(rig.cluster.topic("t").unwrap().partitions()[0].is_moving());
    assert_eq!((reported(&mut rig), rig.shard.deadline()), (None, None));
}
