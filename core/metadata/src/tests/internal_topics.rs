use std::collections::BTreeMap;

use super::alter::{alteration, topic};
use super::script::at_own_port;
use super::*;

fn try_create(rig: &mut Rig, name: &str, id: u8) -> Result<(), CreateTopicError> {
    let command = match name {
        OFFSETS_TOPIC => Command::CreateOffsetsTopic,
        _ => Command::CreateTransactionsTopic,
    };
    match (name, rig.apply(command(TopicId([id; 16])))) {
        (OFFSETS_TOPIC, Outcome::OffsetsTopicCreated(result))
        | (TRANSACTIONS_TOPIC, Outcome::TransactionsTopicCreated(result)) => result,
        other => panic!("{other:?}"),
    }
}

#[test]
fn each_is_created_once_and_led_from_every_core() {
    for own in [OFFSETS_TOPIC, TRANSACTIONS_TOPIC] {
        let mut rig = Rig::with_brokers(&[2, 6, 3]);
        try_create(&mut rig, own, 1).unwrap();
        let before = rig.cluster.clone();
        try_create(&mut rig, own, 2).unwrap();
        assert!(rig.cluster == before);

        let topic = before.topic(own).unwrap();
        assert_eq!((topic.is_internal(), topic.width(), topic.replication()), (true, 50, Some(3)));
        let mut led = BTreeMap::<_, BTreeMap<_, usize>>::new();
        for leader in topic.partitions().iter().map(|partition| partition.replicas[0]) {
            *led.entry(leader.broker).or_default().entry(leader.core).or_default() += 1;
        }
        let led = Vec::from_iter(led.values().map(|cores| Vec::from_iter(cores.values().copied())));
        assert_eq!(led, [vec![5, 4], vec![5, 5, 4, 4, 4, 5], vec![5, 5, 4]]);
    }
}

#[test]
fn of_the_clusters_defaults_each_follows_only_the_minimum_isr() {
    for own in [OFFSETS_TOPIC, TRANSACTIONS_TOPIC] {
        let mut rig = Rig::with_brokers(&[1]);
        rig.alter(Resource::Cluster, "message.max.bytes=1 min.insync.replicas=3").unwrap();
        try_create(&mut rig, own, 1).unwrap();
        rig.alter(Resource::Cluster, "log.cleaner.min.compaction.lag.ms=9 log.cleanup.policy=")
            .unwrap();
        let settings = rig.settings(own);
        assert!(settings.compacts && !settings.deletes && settings.min_compaction_lag.is_zero());
        assert_eq!((settings.segment_bytes, settings.max_message_bytes), (8 << 20, 11 << 20));
        assert_eq!(settings.min_insync_replicas, Some(3));
    }
}

#[test]
fn nobody_else_creates_deletes_or_reshapes_them() {
    for own in [OFFSETS_TOPIC, TRANSACTIONS_TOPIC] {
        let (mut rig, name) = (Rig::with_brokers(&[1]), || own.to_owned());
        assert_eq!(rig.create(NewTopic::new(name(), 1)), Err(NameError::Reserved.into()));
        try_create(&mut rig, own, 99).unwrap();
        let before = rig.cluster.clone();
        assert_eq!(
            rig.create(NewTopic::new(name(), 1)),
            Err(CreateTopicError::AlreadyExists(name()))
        );
        assert_eq!(rig.grow(own, 51, None, false), Err(GrowError::Internal));
        for reference in [TopicRef::Name(name()), TopicRef::Id(TopicId([99; 16]))] {
            let refused = Outcome::TopicsDeleted(vec![Err(DeleteTopicError::Internal)]);
            assert_eq!(rig.apply(Command::DeleteTopics(vec![reference])), refused);
        }
        let refusal = OperatorError::Internal(name());
        let added = rig.apply(Command::CreatePartition { topic: name() });
        assert_eq!(added, Outcome::PartitionCreated(Err(refusal.clone())));
        for command in [
            Command::DeletePartition { topic: name(), index: 0 },
            Command::DeleteEmptyTopic(name()),
        ] {
            assert_eq!(rig.apply(command), Outcome::Operated(Err(refusal.clone())));
        }
        for edits in ["cleanup.policy", "cleanup.policy+=delete", "cleanup.policy-=compact"] {
            assert_eq!(rig.alter(topic(own), edits), Err(AlterError::Internal));
        }
        let whole = Alteration { replaces: true, ..alteration(topic(own), "flush.ms=1") };
        assert_eq!(rig.alter_all(vec![whole], false), [Err(AlterError::Internal)]);
        assert!(rig.cluster == before);
        rig.alter(topic(own), "segment.ms=1000").unwrap();
    }
}

#[test]
fn each_is_created_even_if_every_disk_is_nearly_full() {
    for own in [OFFSETS_TOPIC, TRANSACTIONS_TOPIC] {
        let mut rig = Rig::with_brokers(&[1, 1]);
        for broker in [1, 2] {
            rig.apply(Command::SetNearlyFull(crate::BrokerId(broker), true));
        }
        try_create(&mut rig, own, 1).unwrap();
        assert_eq!(rig.cluster.topic(own).unwrap().replication(), Some(2));
        assert!(rig.cluster.brokers().all(|broker| broker.is_nearly_full()));
    }
}

/// A random UUID, as a broker without transactions draws for its incarnation.
fn drawn(number: u8) -> [u8; 16] {
    let mut id = [number; 16];
    (id[6], id[8]) = (0x40 | number, 0x80 | number);
    id
}

fn old(directory: u8, number: u8) -> Registration {
    Registration { incarnation: Incarnation(drawn(number)), ..at_own_port(directory, 0) }
}

fn upgraded(directory: u8, number: u8) -> Registration {
    Registration { incarnation: Incarnation::new(drawn(number)), ..at_own_port(directory, 0) }
}

#[test]
fn transactions_wait_until_every_member_is_upgraded() {
    let mut rig = Rig::with_brokers(&[]);
    for directory in 1..=3 {
        rig.register(old(directory, 1)).unwrap();
    }
    let check_waits_for = |rig: &mut Rig, broker| {
        let before = rig.cluster.clone();
        let refusal = CreateTopicError::OldBroker(BrokerId(broker));
        assert_eq!(try_create(rig, TRANSACTIONS_TOPIC, 9), Err(refusal));
        assert!(rig.cluster == before);
    };
    check_waits_for(&mut rig, 1);
    rig.register(upgraded(1, 2)).unwrap();
    check_waits_for(&mut rig, 2);
    rig.register(upgraded(2, 2)).unwrap();
    rig.run("fence 3");
    check_waits_for(&mut rig, 3);
    rig.run("disconnect 3");
    // Until the topic exists, an upgrade can be taken back.
    rig.register(old(1, 3)).unwrap();
    check_waits_for(&mut rig, 1);
    try_create(&mut rig, OFFSETS_TOPIC, 8).unwrap();

    rig.register(upgraded(1, 4)).unwrap();
    rig.run("fence 2");
    try_create(&mut rig, TRANSACTIONS_TOPIC, 9).unwrap();
}

#[test]
fn a_broker_without_transactions_cannot_join_once_they_are_used() {
    let mut rig = Rig::with_brokers(&[]);
    rig.register(upgraded(1, 1)).unwrap();
    rig.register(old(2, 1)).unwrap();
    rig.run("disconnect 2");
    try_create(&mut rig, TRANSACTIONS_TOPIC, 9).unwrap();
    rig.apply(Command::Readmit(BrokerId(2)));

    let before = rig.cluster.clone();
    let reconnected = Registration { reconnecting: true, ..old(2, 1) };
    for broker in [old(1, 2), reconnected, old(3, 1)] {
        assert_eq!(
            rig.register(broker).unwrap_err().to_string(),
            "the broker cannot register: the cluster uses transactions, which its version lacks: \
             upgrade it"
        );
    }
    assert!(rig.cluster == before);
    try_create(&mut rig, TRANSACTIONS_TOPIC, 10).unwrap();
    assert_eq!(rig.register(upgraded(2, 2)).unwrap().broker_id, BrokerId(2));
}
