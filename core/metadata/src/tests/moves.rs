use super::script::{at_own_port, check};
use super::*;

#[test]
fn a_move_ends_once_all_its_new_replicas_are_in_sync() {
    check(
        5,
        3,
        &[
            ("move 423", "1@0 on 1234 isr 123"),
            ("move 423, isr 1234", "4@1 on 423 isr 234"),
            ("move 145, isr 1234", "1@0 on 12345 isr 1234"),
            ("move 145, isr 12345", "1@0 on 145 isr 145"),
            ("move 1234, isr 1234", "1@0 on 1234 isr 1234"),
            ("move 321", "1@0 on 321 isr 123"),
            ("move 32", "3@1 on 32 isr 23"),
            ("fence 3, move 423, isr 124", "4@1 on 423 isr 24"),
            // Shrinking waits until it costs no more in-sync copies than were asked for.
            ("isr 12, move 23", "1@0 on 123 isr 12"),
            ("isr 12, move 23, isr 123", "2@1 on 23 isr 23"),
            ("fence 1, fence 2, fence 3, move 1", "-@3 on 123 electable 23"),
        ],
    );
}

#[test]
fn a_move_can_be_cancelled_or_redirected() {
    check(
        5,
        3,
        &[
            ("cancel", "NotMoving: 1@0 on 123 isr 123"),
            ("move 453, isr 1234, cancel", "1@0 on 123 isr 123"),
            ("move 453, isr 14, cancel", "1@0 on 1234 isr 14"),
            ("move 453, isr 14, cancel, isr 124", "1@0 on 123 isr 12"),
            ("move 423, move 523", "1@0 on 1235 isr 123"),
            ("move 453, isr 1234, move 423", "4@1 on 423 isr 234"),
            ("move 423, disconnect 4", "1@0 on 1235 isr 123 released 4"),
        ],
    );
    check(4, 3, &[("move 423, disconnect 4", "1@0 on 123 isr 123 released 4")]);
    // The new replica is the last complete one, so it stays until the old one has caught up.
    check(
        3,
        1,
        &[
            ("move 23, isr 12, fence 1, cancel", "2@1 on 12 isr 2"),
            ("move 23, isr 12, fence 1, cancel, unfence 1, isr 12", "1@2 on 1 isr 1"),
            ("move 23, isr 12, lose 1", "2@1 on 123 isr 2"),
        ],
    );
}

#[test]
fn refusals() {
    let refusal = |script| Rig::with_partition(5, 3, None).run(script);
    for (script, expected) in [
        ("move 11", "Repeated(BrokerId(1))"),
        ("move 19", "UnknownBroker(BrokerId(9))"),
        ("fence 4, move 124", "Down(BrokerId(4))"),
        ("fill 4, move! 124", "NearlyFull(BrokerId(4))"),
        ("disconnect 4, move! 124", "Leaving(BrokerId(4))"),
        ("core 4", "NotAReplica(BrokerId(4))"),
        ("isr 12, lead 3", "NotInSync(BrokerId(3))"),
        ("mark 3, lead 3", "Unavailable(BrokerId(3))"),
        ("move 124, lead 3", "Removing(BrokerId(3))"),
        ("renew 2", "Available(BrokerId(2))"),
        ("isr 1, mark 1, renew 1", "NoSource"),
        ("isr 12, mark 2, renew 2", "Needed(BrokerId(2))"),
    ] {
        assert_eq!(refusal(script).as_deref(), Some(expected), "after {script}");
    }

    let mut rig = Rig::with_partition(1, 1, None);
    let (key, broker, core) = (rig.key(), BrokerId(1), CoreId(2));
    let cases = [
        (PartitionKey { index: 1, ..key }, 0, Step::Unpin, RearrangeError::UnknownPartition),
        (key, 1, Step::Unpin, RearrangeError::Stale),
        (key, 0, Step::Replicas(Vec::new()), RearrangeError::NoReplicas),
        (key, 0, Step::Core { broker, core }, RearrangeError::UnknownCore { broker, core }),
    ];
    for (partition, epoch, step, error) in cases {
        let epoch = Some(PartitionEpoch(epoch));
        let steps = vec![Rearrangement { partition, epoch, step, is_manual: true }];
        let outcome = Outcome::Rearranged(vec![Err(error)]);
        assert_eq!(
            rig.cluster.apply(&Command::Rearrange(steps)),
            Applied { outcome, change: None }
        );
    }
}

#[test]
fn a_pinned_partition_is_only_repaired() {
    check(
        5,
        3,
        &[
            ("move! 123, move 124", "Pinned: 1@0 on 123 isr 123"),
            ("move! 123, core 1", "Pinned: 1@0 on 123 isr 123"),
            ("move! 123, lead 2", "Pinned: 1@0 on 123 isr 123"),
            ("move! 123, move 1234", "Pinned: 1@0 on 123 isr 123"),
            ("move! 123, fence 3, move 12", "Pinned: 1@0 on 123 isr 12"),
            ("move! 123, fence 3, move 145", "Pinned: 1@0 on 123 isr 12"),
            ("move! 123, fence 3, move 124", "1@0 on 1234 isr 12"),
            ("move! 123, mark 3, move 124", "1@0 on 1234 isr 123"),
            ("move! 213, lead 2", "2@1 on 213 isr 123"),
            ("move! 123, unpin!, lead 2", "2@1 on 213 isr 123"),
        ],
    );
}

#[test]
fn a_core_move_changes_only_the_core_and_the_partition_epoch() {
    let mut rig = Rig::with_partition(3, 3, None);
    let mut expected = Partition { epoch: PartitionEpoch(1), ..rig.partition().clone() };
    expected.replicas[0].core = CoreId(1);
    rig.run("core 1");
    assert_eq!(*rig.partition(), expected);
}

#[test]
fn a_marked_replica_leads_only_as_a_last_resort() {
    check(
        3,
        3,
        &[
            ("mark 1", "2@1 on 123 isr 123"),
            ("mark 2, fence 1", "3@1 on 123 isr 23"),
            ("mark 2, fence 3, fence 1", "2@1 on 123 isr 2 electable 1"),
            ("isr 1, mark 1, isr 13", "3@1 on 123 isr 13"),
            ("mark 1, renew 1", "2@1 on 123 isr 23"),
        ],
    );
}

#[test]
fn a_mark_needs_the_present_epoch_and_goes_with_its_replica() {
    let mut rig = Rig::with_partition(4, 3, None);
    let (partition, leader_epoch) = (rig.key(), rig.partition().leader_epoch);
    let marks = |ids: &[i32]| {
        let mark = |&id| Mark { partition, broker: BrokerId(id), leader_epoch };
        Command::MarkUnavailable(ids.iter().map(mark).collect())
    };
    assert_eq!(rig.apply(marks(&[1, 2, 4])), Outcome::Marked(vec![true, true, false]));
    assert_eq!(rig.apply(marks(&[3])), Outcome::Marked(vec![false]));
    assert_eq!(rig.partition().unavailable, [1, 2].map(BrokerId));

    assert_eq!(rig.run("renew 1, move 134, isr 1234"), None);
    assert_eq!(
        (rig.partition().replicas[0].id, rig.partition().unavailable.len()),
        (ReplicaId(4), 0)
    );
}

#[test]
fn a_damaged_replica_starts_afresh_only_while_another_leads() {
    for (replicas, script, ids, marked) in [
        (3, "lose 2", &[1, 4, 3][..], &[][..]),
        (3, "lose 1", &[4, 2, 3], &[]),
        (3, "lose 1, lose 2, lose 3", &[4, 5, 3], &[3]),
        (3, "fence 2, isr 1, fence 3, fence 1, lose 2", &[1, 2, 3], &[2]),
        (3, "fence 2, isr 1, fence 3, fence 1, lose 2, unfence 3, lose 2", &[1, 4, 3], &[]),
        (2, "isr 1, lose 1, restart 1", &[1, 2], &[1]),
        (2, "isr 1, lose 1, restart 1, elect 1", &[1, 2], &[]),
        (1, "lose 1", &[1], &[1]),
        (1, "lose 1, restart 1", &[1], &[]),
    ] {
        let mut rig = Rig::with_partition(3, replicas, None);
        assert_eq!(rig.run(script), None, "{script}");
        let partition = rig.partition();
        assert_eq!(Vec::from_iter(partition.replicas.iter().map(|it| it.id.0)), ids, "{script}");
        assert_eq!(Vec::from_iter(partition.unavailable.iter().map(|it| it.0)), marked, "{script}");
        assert!(partition.unavailable.iter().all(|it| !partition.awaits_loss_of(*it)), "{script}");
    }
}

#[test]
fn default_replication_grows_and_a_size_set_by_hand_stays() {
    let mut rig = Rig::with_brokers(&[2]);
    rig.create(NewTopic::new("t", 1)).unwrap();
    let sizes = |rig: &Rig| {
        let (topic, partition) = (rig.cluster.topic("t").unwrap(), rig.partition());
        (rig.cluster.wanted_replication(topic, partition), topic.min_isr(partition))
    };
    for (directory, wanted) in [(2, 2), (3, 3), (4, 3)] {
        rig.register(at_own_port(directory, 1)).unwrap();
        assert_eq!(sizes(&rig), (wanted, 1));
    }
    for (script, expected) in [
        ("move! 2, isr 12", (3, 1)),
        ("move 123, isr 12", (3, 1)),
        ("isr 123", (3, 2)),
        ("fence 3, fence 4", (3, 2)),
        ("move! 1234", (4, 2)),
        ("cancel!", (3, 2)),
        ("move! 12, unpin!, unfence 3", (2, 1)),
    ] {
        assert_eq!((rig.run(script), sizes(&rig)), (None, expected), "after {script}");
    }
}

#[test]
fn a_brokers_own_rate_beats_the_clusters() {
    let mut rig = Rig::with_brokers(&[1, 1]);
    let rates = |rig: &Rig| [1, 2].map(|id| rig.cluster.move_rate_of(BrokerId(id)));
    assert_eq!(rates(&rig), [100 << 20; 2]);
    rig.alter(Resource::Cluster, "leader.replication.throttled.rate=5").unwrap();
    rig.alter(Resource::Broker(BrokerId(2)), "leader.replication.throttled.rate=7").unwrap();
    assert_eq!((rig.cluster.move_rate(), rates(&rig)), (5, [5, 7]));
}
