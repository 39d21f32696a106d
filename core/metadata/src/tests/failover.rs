use millrace_protocol::LeaderEpoch;

use super::script::{at_own_port, check};
use super::*;

#[test]
fn replicas_dropped_below_the_minimum_stay_electable() {
    check(
        4,
        3,
        &[
            ("isr 12", "1@0 on 123 isr 12"),
            ("isr 1", "1@0 on 123 isr 1 electable 23"),
            ("isr 12, isr 1", "1@0 on 123 isr 1 electable 2"),
            ("isr 12, isr 1, isr 13", "1@0 on 123 isr 13"),
            ("isr 23", "refused: 1@0 on 123 isr 123"),
            ("isr 1234", "refused: 1@0 on 123 isr 123"),
            ("isr 122", "refused: 1@0 on 123 isr 123"),
            ("fence 3, isr 123", "refused: 1@0 on 123 isr 12"),
        ],
    );
}

#[test]
fn a_leader_resigns_only_below_the_minimum_and_to_a_sound_replica() {
    check(
        3,
        3,
        &[
            ("isr 1, resign", "2@1 on 123 isr 2 electable 31"),
            ("isr 1, resign, resign", "3@2 on 123 isr 3 electable 12"),
            ("isr 1, resign, resign, resign", "1@3 on 123 isr 1 electable 23"),
            ("isr 1, resign, isr 23", "2@1 on 123 isr 23"),
            ("isr 13, isr 1, resign", "3@1 on 123 isr 3 electable 1"),
            ("isr 1, cut 2, resign", "3@1 on 123 isr 3 electable 21"),
            ("isr 1, mark 2, resign", "3@1 on 123 isr 3 electable 21"),
            ("isr 12, resign", "refused: 1@0 on 123 isr 12"),
            ("isr 1, fence 3, resign", "refused: 1@0 on 123 isr 1 electable 23"),
            ("isr 12, isr 1, lose 2, resign", "refused: 1@0 on 123 isr 1"),
        ],
    );
}

#[test]
fn an_isr_change_is_compare_and_set() {
    type Edit = fn(&mut IsrChange);
    let cases: [(Edit, bool); 9] = [
        (|_| {}, true),
        (|change| change.isr.truncate(2), true),
        (|change| change.isr[1].1 = BrokerEpoch(-1), true),
        (|change| change.isr[2].1.0 -= 1, false),
        (|change| change.leader.0 += 1, false),
        (|change| change.leader_epoch.0 += 1, false),
        (|change| change.partition_epoch.0 -= 1, false),
        (|change| change.index = 1, false),
        (|change| change.topic = TopicId::default(), false),
    ];
    for (edit, accepted) in cases {
        let mut rig = Rig::with_partition(3, 3, None);
        rig.run("isr 12");
        let mut change = rig.isr_change(&[1, 2, 3]);
        edit(&mut change);
        let twice = rig.apply(Command::ChangeIsr(vec![change.clone(), change]));
        assert_eq!(twice, Outcome::IsrChanged(vec![accepted, false]));
        assert_eq!(rig.partition().epoch.0, 1 + i32::from(accepted));
    }
}

#[test]
fn only_a_complete_replica_is_elected() {
    check(
        3,
        3,
        &[
            ("fence 2", "1@0 on 123 isr 13"),
            ("fence 1", "2@1 on 123 isr 23"),
            ("fence 1, unfence 1", "2@1 on 123 isr 23"),
            ("fence 1, fence 2", "3@2 on 123 isr 3 electable 2"),
            ("fence 1, fence 2, fence 3", "-@3 on 123 electable 23"),
            ("fence 1, fence 2, fence 3, unfence 1", "-@3 on 123 electable 23"),
            ("fence 1, fence 2, fence 3, unfence 2", "2@4 on 123 isr 2 electable 3"),
            ("isr 12, isr 1, fence 1", "2@1 on 123 isr 2 electable 1"),
            ("lose 1", "2@1 on 123 isr 23"),
            ("isr 1, lose 2, lose 1", "3@1 on 123 isr 3"),
            ("lose 1, lose 2, lose 3", "-@3 on 123"),
        ],
    );
    check(2, 2, &[("fence 2, fence 1, unfence 2", "-@1 on 12 electable 1")]);
    check(2, 1, &[("lose 1", "1@0 on 1 isr 1"), ("disconnect 1, lose 1", "1@0 on 12 isr 1")]);
}

#[test]
fn a_restart_is_a_fence_and_a_return() {
    check(
        3,
        3,
        &[
            ("restart 2", "1@0 on 123 isr 13"),
            ("restart 1", "2@1 on 123 isr 23"),
            ("restart 1, restart 2, cut 3", "2@3 on 123 isr 2 electable 3"),
            ("restart 1, cut 2, restart 3", "3@3 on 123 isr 3 electable 2"),
            ("fence 1, fence 2, cut 3", "3@3 on 123 isr 3 electable 2"),
            ("fence 1, fence 2, fence 3, wipe 3", "-@3 on 123 electable 2"),
        ],
    );
    check(1, 1, &[("restart 1", "1@1 on 1 isr 1"), ("fence 1, wipe 1", "-@1 on 1")]);
}

#[test]
fn a_stopping_broker_leads_only_what_nobody_else_can() {
    check(
        3,
        3,
        &[
            ("stop 1", "2@1 on 123 isr 23"),
            ("stop 2", "1@0 on 123 isr 13"),
            ("stop 1, isr 123", "refused: 2@1 on 123 isr 23"),
            ("stop 1, fence 1, unfence 1, isr 123", "refused: 2@1 on 123 isr 23"),
            ("stop 1, restart 1, isr 123", "2@1 on 123 isr 123"),
            ("stop 1, stop 2, stop 3", "3@2 on 123 isr 3 electable 2"),
            ("isr 1, stop 1, isr 13", "3@1 on 123 isr 3 electable 21"),
        ],
    );
}

#[test]
fn an_old_epoch_or_a_repeat_changes_nothing() {
    let mut rig = Rig::with_partition(3, 3, None);
    let (broker, epoch) = (BrokerId(1), rig.epoch(1));
    rig.run("restart 1, fence 2");
    let before = rig.cluster.clone();
    rig.apply(Command::Fence { broker, epoch });
    rig.apply(Command::HandOver { broker, epoch });
    rig.run("fence 2, unfence 3");
    assert_eq!(rig.cluster, before);
}

#[test]
fn new_leaders_are_spread_and_new_partitions_avoid_the_dead() {
    let mut rig = Rig::with_brokers(&[1, 1, 1]);
    rig.create(NewTopic::new("t", 12)).unwrap();
    rig.run("fence 1");
    let led =
        |id| rig.cluster.partitions().filter(|each| each.leader == Some(BrokerId(id))).count();
    assert_eq!([1, 2, 3].map(led), [0, 6, 6]);
    rig.create(NewTopic::new("new", 2)).unwrap();
    assert_eq!(rig.layout("new"), "2.0+3.0@0 3.0+2.0@0");
}

#[test]
fn an_empty_disk_keeps_the_broker_id_and_gets_new_replica_ids() {
    let named = Registration { broker_id: Some(BrokerId(2)), ..at_own_port(9, 1) };
    let same_address = Registration { directory: DirectoryId([9; 16]), ..at_own_port(2, 2) };
    for (script, new, expected) in [
        ("fence 2", named.clone(), Ok((2, 4))),
        ("fence 2", same_address.clone(), Ok((2, 4))),
        ("fence 2", at_own_port(9, 1), Ok((4, 2))),
        ("", same_address, Ok((4, 2))),
        ("", named, Err(RegisterError::IdTaken(BrokerId(2)))),
    ] {
        let mut rig = Rig::with_partition(3, 3, None);
        rig.run(script);
        let id = rig.register(new).map(|registered| registered.broker_id.0);
        assert_eq!(id.map(|id| (id, rig.partition().replicas[1].id.0)), expected);
    }
}

#[test]
fn the_minimum_isr_is_capped_and_ignores_moves() {
    for (replicas, given, script, expected) in [
        (1, None, "", 1),
        (2, None, "", 1),
        (3, None, "", 2),
        (3, Some("3"), "", 3),
        (2, Some("5"), "", 2),
        (2, None, "disconnect 1", 1),
        (2, Some("5"), "disconnect 1", 2),
        (3, None, "force 3", 1),
    ] {
        let mut rig = Rig::with_partition(3, replicas, given);
        assert_eq!(rig.run(script), None);
        assert_eq!(rig.cluster.topic("t").unwrap().min_isr(rig.partition()), expected);
    }
}

#[test]
fn a_recovery_reuses_nothing_that_the_survivor_missed() {
    let mut rig = Rig::with_partition(3, 3, None);
    let mut lost = Rig { cluster: rig.cluster.clone(), topic_ids: 9, ..Rig::default() };
    let busy = |rig: &mut Rig| {
        let broker = rig.register(at_own_port(9, 1)).unwrap();
        let Outcome::ProducerIds(ids) = rig.apply(Command::AllocateProducerIds) else { panic!() };
        let created = rig.apply(Command::CreatePartition { topic: "t".into() });
        let Outcome::PartitionCreated(Ok(new)) = created else { panic!() };
        (broker, ids, new)
    };
    let (old_broker, old_ids, old) = busy(&mut lost);
    lost.run("fence 1, fence 2");

    rig.apply(Command::Recover);
    assert!(rig.cluster.version() > lost.cluster.version());
    assert!(rig.partition().leader_epoch > lost.partition().leader_epoch);
    assert!(rig.partition().epoch > lost.partition().epoch);
    let (broker, ids, new) = busy(&mut rig);
    assert!(broker.broker_id > old_broker.broker_id && broker.epoch > old_broker.epoch);
    assert!(ids.start >= old_ids.end && new.leader_epoch > LeaderEpoch(0));
    let issued =
        [rig.partition(), &old, &new].map(|each| rig.cluster.was_issued(each.replicas[0].id));
    assert_eq!(issued, [true, false, true]);
    assert!(!rig.cluster.was_issued(rig.cluster.next_replica_id()));
}
