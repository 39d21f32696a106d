use super::*;
use crate::change::Fact;
use crate::limits::*;

fn replicated(name: &str, replicas: i16) -> NewTopic {
    let layout = Layout::Counts { partitions: 3, replication_factor: Some(replicas) };
    NewTopic { layout, ..NewTopic::new(name, 0) }
}

fn assigned(partitions: &[(i32, &[i32])]) -> NewTopic {
    let assignments = partitions.iter().map(|&(partition, brokers)| Assignment {
        partition,
        brokers: brokers.iter().copied().map(BrokerId).collect(),
    });
    NewTopic { layout: Layout::Assigned(assignments.collect()), ..NewTopic::new("assigned", 0) }
}

#[test]
fn bad_topics_are_refused_and_change_nothing() {
    use CreateTopicError::*;
    let named = |name: &str| NewTopic::new(name, 1);
    let wrong = |why: &str| InvalidAssignment(why.into());
    let numbering = "partitions must be numbered from 0, without gaps or repeats";
    let cases = [
        (named(""), NameError::Empty.into()),
        (named("."), NameError::Dots.into()),
        (named(".."), NameError::Dots.into()),
        (named("a/b"), NameError::Character('/').into()),
        (named("é"), NameError::Character('é').into()),
        (named(&"x".repeat(250)), NameError::TooLong.into()),
        (named("__consumer.offsets"), NameError::Reserved.into()),
        (named("a_b"), NameError::Collision("a.b".into()).into()),
        (named("a.b"), AlreadyExists("a.b".into())),
        (NewTopic::new("t", 0), InvalidPartitions(0)),
        (NewTopic::new("t", -2), InvalidPartitions(-2)),
        (NewTopic::new("t", 2_000_000_000), InvalidPartitions(2_000_000_000)),
        (replicated("t", 0), InvalidReplicationFactor { asked: 0, brokers: 2 }),
        (replicated("t", 3), InvalidReplicationFactor { asked: 3, brokers: 2 }),
        (assigned(&[]), InvalidPartitions(0)),
        (assigned(&[(1, &[1])]), wrong(numbering)),
        (assigned(&[(0, &[1]), (0, &[2])]), wrong(numbering)),
        (assigned(&[(0, &[])]), wrong("partition 0 has no replicas")),
        (assigned(&[(0, &[9])]), wrong("there is no broker 9")),
        (assigned(&[(0, &[1, 1])]), wrong("partition 0 names broker 1 twice")),
        (
            assigned(&[(0, &[1]), (1, &[1, 2])]),
            wrong("partitions 0 and 1 have different numbers of replicas"),
        ),
        (
            NewTopic { settings: vec![setting("colour", "red")], ..named("t") },
            SettingError::Unknown("colour".into()).into(),
        ),
    ];
    let mut rig = Rig::with_brokers(&[2, 2]);
    rig.create(named("a.b")).unwrap();
    rig.create(named(&"x".repeat(249))).unwrap();
    let before = rig.cluster.clone();
    for (topic, expected) in cases {
        assert_eq!(rig.create(topic), Err(expected));
        assert_eq!(rig.cluster, before);
    }
}

#[test]
fn each_topic_of_a_request_has_its_own_result_also_when_only_validating() {
    let mut rig = Rig::with_brokers(&[2]);
    for (validate_only, created) in [(true, 0), (false, 2)] {
        let topics = ["x", "a.b", "x", "a_b", "c"].map(|name| NewTopic::new(name, 1));
        let results = rig.create_all(topics.into(), validate_only).into_iter().map(Result::err);
        let twice = Some(CreateTopicError::Duplicate);
        let collision = Some(NameError::Collision("a.b".into()).into());
        assert_eq!(results.collect::<Vec<_>>(), [twice.clone(), None, twice, collision, None]);
        assert_eq!(rig.cluster.topics().len(), created);
    }
}

#[test]
fn replicas_go_to_the_emptiest_cores_and_each_topic_is_spread() {
    let mut rig = Rig::with_brokers(&[3]);
    for (name, partitions, expected) in
        [("a", 1, "1.0@0"), ("b", 1, "1.1@0"), ("c", 5, "1.2@0 1.0@0 1.1@0 1.2@0 1.0@0")]
    {
        rig.create(NewTopic::new(name, partitions)).unwrap();
        assert_eq!(rig.layout(name), expected);
    }
}

#[test]
fn replicas_go_to_different_racks_unless_assigned() {
    let mut rig = Rig::with_brokers(&[]);
    for (rack, directory) in ["east", "east", "west", "west"].into_iter().zip(1..) {
        rig.register(Registration {
            rack: Some(rack.into()),
            cores: 1,
            ..registration(directory, 1)
        })
        .unwrap();
    }
    rig.create(replicated("t", 2)).unwrap();
    assert_eq!(rig.layout("t"), "1.0+3.0@0 2.0+4.0@0 3.0+1.0@0");
    rig.create(assigned(&[(1, &[2, 1]), (0, &[3, 4])])).unwrap();
    assert_eq!(rig.layout("assigned"), "3.0+4.0@0 2.0+1.0@0");
    assert_eq!(rig.create(NewTopic::new("default", 1)).unwrap().replication_factor, 3);
}

#[test]
fn a_request_and_a_core_have_limits() {
    let mut rig = Rig::with_brokers(&[1]);
    let large = |n| NewTopic::new(format!("t{n}"), PARTITIONS_PER_TOPIC as i32);
    let results = rig.create_all((0..6).map(large).collect(), false);
    assert!(results[..5].iter().all(Result::is_ok));
    assert_eq!(results[5], Err(CreateTopicError::NoRoom));

    rig.register(registration(1, 2)).unwrap();
    rig.register(Registration { cores: 4, ..registration(1, 3) }).unwrap();
    let results = rig.create_all((6..12).map(large).collect(), true);
    assert_eq!(results[5], Err(CreateTopicError::RequestTooLarge));
}

#[test]
fn deleting_frees_the_name_and_not_the_replica_ids() {
    use DeleteTopicError::*;
    let mut rig = Rig::with_brokers(&[1]);
    let [a, b, c] = ["a.a", "b", "c"].map(|name| rig.create(NewTopic::new(name, 1)).unwrap().id);
    let earlier = rig.cluster.clone();
    let name = |name: &str| TopicRef::Name(name.into());
    let deleted = |id, name: &str| Ok(DeletedTopic { id, name: name.into() });
    let (topics, expected) = [
        (name("a.a"), deleted(a, "a.a")),
        (TopicRef::Id(b), deleted(b, "b")),
        (name("c"), Err(Duplicate)),
        (TopicRef::Id(c), Err(Duplicate)),
        (name("d"), Err(UnknownName)),
        (TopicRef::Id(TopicId::default()), Err(UnknownId)),
    ]
    .into_iter()
    .unzip();
    assert_eq!(rig.apply(Command::DeleteTopics(topics)), Outcome::TopicsDeleted(expected));
    assert!(rig.cluster.topic("b").is_none() && rig.cluster.topic_by_id(a).is_none());
    assert_eq!(earlier.topics().len(), 3);

    rig.create(NewTopic::new("a_a", 1)).unwrap();
    assert_eq!(rig.cluster.topic("a_a").unwrap().partitions()[0].replicas[0].id, ReplicaId(4));
    assert_eq!(rig.cluster.next_replica_id(), ReplicaId(5));
}

#[test]
fn partitions_are_found_across_gaps() {
    let mut rig = Rig::with_brokers(&[1]);
    let topic = rig.create(NewTopic::new("t", 1)).unwrap().id;
    let first = rig.cluster.topic("t").unwrap().partitions()[0].clone();
    let partitions = [7, 2].map(|index| Partition { index, ..first.clone() }).into();
    rig.cluster.learn(&Fact::Partitions { topic, partitions }).unwrap();
    let topic = rig.cluster.topic_by_id(topic).unwrap();
    let found = (-1..9).filter_map(|index| Some((index, topic.partition(index)?.index)));
    assert_eq!(found.collect::<Vec<_>>(), [(0, 0), (2, 2), (7, 7)]);
}
