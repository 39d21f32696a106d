use std::collections::BTreeMap;

use super::alter::{alteration, topic};
use super::*;

fn create(rig: &mut Rig, id: u8) {
    let outcome = rig.apply(Command::CreateOffsetsTopic(TopicId([id; 16])));
    assert_eq!(outcome, Outcome::OffsetsTopicCreated(Ok(())));
}

#[test]
fn it_is_created_once_and_led_from_every_core() {
    let mut rig = Rig::with_brokers(&[2, 6, 3]);
    create(&mut rig, 1);
    let before = rig.cluster.clone();
    create(&mut rig, 2);
    assert!(rig.cluster == before);

    let topic = before.topic(OFFSETS_TOPIC).unwrap();
    assert_eq!((topic.is_internal(), topic.width(), topic.replication()), (true, 50, Some(3)));
    let mut led = BTreeMap::<_, BTreeMap<_, usize>>::new();
    for leader in topic.partitions().iter().map(|partition| partition.replicas[0]) {
        *led.entry(leader.broker).or_default().entry(leader.core).or_default() += 1;
    }
    let led = Vec::from_iter(led.values().map(|cores| Vec::from_iter(cores.values().copied())));
    assert_eq!(led, [vec![5, 4], vec![5, 5, 4, 4, 4, 5], vec![5, 5, 4]]);
}

#[test]
fn of_the_clusters_defaults_it_follows_only_the_minimum_isr() {
    let mut rig = Rig::with_brokers(&[1]);
    rig.alter(Resource::Cluster, "message.max.bytes=1 min.insync.replicas=3").unwrap();
    create(&mut rig, 1);
    rig.alter(Resource::Cluster, "log.cleaner.min.compaction.lag.ms=9 log.cleanup.policy=")
        .unwrap();
    let settings = rig.settings(OFFSETS_TOPIC);
    assert!(settings.compacts && !settings.deletes && settings.min_compaction_lag.is_zero());
    assert_eq!((settings.segment_bytes, settings.max_message_bytes), (8 << 20, 11 << 20));
    assert_eq!(settings.min_insync_replicas, Some(3));
}

#[test]
fn nobody_else_creates_deletes_or_reshapes_it() {
    let (mut rig, name) = (Rig::with_brokers(&[1]), || OFFSETS_TOPIC.to_owned());
    assert_eq!(rig.create(NewTopic::new(name(), 1)), Err(NameError::Reserved.into()));
    create(&mut rig, 99);
    let before = rig.cluster.clone();
    assert_eq!(rig.create(NewTopic::new(name(), 1)), Err(CreateTopicError::AlreadyExists(name())));
    assert_eq!(rig.grow(OFFSETS_TOPIC, 51, None, false), Err(GrowError::Internal));
    for reference in [TopicRef::Name(name()), TopicRef::Id(TopicId([99; 16]))] {
        let refused = Outcome::TopicsDeleted(vec![Err(DeleteTopicError::Internal)]);
        assert_eq!(rig.apply(Command::DeleteTopics(vec![reference])), refused);
    }
    let refusal = OperatorError::Internal(name());
    let added = rig.apply(Command::CreatePartition { topic: name() });
    assert_eq!(added, Outcome::PartitionCreated(Err(refusal.clone())));
    for command in
        [Command::DeletePartition { topic: name(), index: 0 }, Command::DeleteEmptyTopic(name())]
    {
        assert_eq!(rig.apply(command), Outcome::Operated(Err(refusal.clone())));
    }
    for edits in ["cleanup.policy", "cleanup.policy+=delete", "cleanup.policy-=compact"] {
        assert_eq!(rig.alter(topic(OFFSETS_TOPIC), edits), Err(AlterError::Internal));
    }
    let whole = Alteration { replaces: true, ..alteration(topic(OFFSETS_TOPIC), "flush.ms=1") };
    assert_eq!(rig.alter_all(vec![whole], false), [Err(AlterError::Internal)]);
    assert!(rig.cluster == before);
    rig.alter(topic(OFFSETS_TOPIC), "segment.ms=1000").unwrap();
}

#[test]
fn it_is_created_even_if_every_disk_is_nearly_full() {
    let mut rig = Rig::with_brokers(&[1, 1]);
    for broker in [1, 2] {
        rig.apply(Command::SetNearlyFull(crate::BrokerId(broker), true));
    }
    create(&mut rig, 1);
    assert_eq!(rig.cluster.topic(crate::OFFSETS_TOPIC).unwrap().replication(), Some(2));
    assert!(rig.cluster.brokers().all(|broker| broker.is_nearly_full()));
}
