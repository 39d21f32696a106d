use super::script::{at_own_port, check};
use super::*;

#[test]
fn a_disconnected_broker_is_released_once_it_is_replaced() {
    check(
        4,
        3,
        &[
            ("disconnect 4", "1@0 on 123 isr 123 released 4"),
            ("disconnect 2", "1@0 on 1234 isr 123"),
            ("disconnect 2, disconnect 2, restart 2", "1@0 on 1234 isr 13"),
            ("disconnect 2, isr 1234", "1@0 on 143 isr 134 released 2"),
            ("disconnect 1, isr 1234", "4@1 on 423 isr 234 released 1"),
            ("fence 1, force 1, isr 234", "2@1 on 423 isr 234 released 1"),
            ("disconnect 2, readmit 2", "1@0 on 123 isr 123"),
            ("disconnect 4, restart 4", "Released: 1@0 on 123 isr 123 released 4"),
            ("disconnect 4, readmit 4, restart 4, disconnect 1", "1@0 on 1234 isr 123"),
        ],
    );
}

#[test]
fn a_replacement_can_itself_be_replaced() {
    check(
        5,
        3,
        &[
            ("disconnect 1, disconnect 4", "1@0 on 1235 isr 123 released 4"),
            ("disconnect 1, fence 4, disconnect 1", "1@0 on 1235 isr 123"),
            ("disconnect 1, disconnect 2, isr 12345", "4@1 on 453 isr 345 released 12"),
        ],
    );
}

#[test]
fn force_lowers_replication_and_keeps_the_last_copy() {
    check(
        3,
        3,
        &[
            ("disconnect 1", "TooFewBrokers: 1@0 on 123 isr 123"),
            ("force 1", "2@1 on 23 isr 23 released 1"),
            ("force 1, force 2, force 3", "LastCopy: 3@2 on 3 isr 3 released 12"),
            ("fence 2, fence 3, force 1", "LastCopy: 1@0 on 123 isr 1 electable 3"),
            ("lose 2, lose 3, force 1", "LastCopy: 1@0 on 123 isr 1"),
            // The minimum falls to one, so the watermark moves on without broker 2.
            ("isr 1, force 3", "1@0 on 12 isr 1 released 3"),
        ],
    );
}

#[test]
fn a_forced_election_needs_a_live_replica_and_no_leader() {
    check(
        3,
        3,
        &[
            ("elect 2", "HasLeader(BrokerId(1)): 1@0 on 123 isr 123"),
            ("fence 1, fence 2, fence 3, elect 1", "NoCandidate: -@3 on 123 electable 23"),
            ("fence 1, fence 2, fence 3, unfence 1, elect 1", "1@4 on 123 isr 1"),
        ],
    );
    check(2, 1, &[("fence 1, disconnect 1, elect 2", "2@2 on 2 isr 2 released 1")]);
}

#[test]
fn a_replacement_keeps_the_racks_apart() {
    let mut rig = Rig::with_brokers(&[]);
    for (rack, directory) in ["east", "west", "east", "west"].into_iter().zip(1..) {
        rig.register(Registration { rack: Some(rack.into()), ..at_own_port(directory, 1) })
            .unwrap();
    }
    let layout = Layout::Counts { partitions: 1, replication_factor: Some(2) };
    rig.create(NewTopic { layout, ..NewTopic::new("t", 0) }).unwrap();
    rig.run("disconnect 2");
    assert_eq!(rig.state(), "1@0 on 124 isr 12");
    rig.apply(Command::DeleteTopics(vec![TopicRef::Name("t".into())]));
    assert!(rig.cluster.broker(BrokerId(2)).unwrap().is_released());
}

#[test]
fn partitions_come_and_go_one_at_a_time() {
    let topic = || String::from("t");
    let create = |replicas| Command::CreateEmptyTopic {
        id: TopicId([1; 16]),
        name: topic(),
        replication_factor: Some(replicas),
    };
    let add = || Command::CreatePartition { topic: topic() };
    let delete = |index| Command::DeletePartition { topic: topic(), index };
    let too_many = CreateTopicError::InvalidReplicationFactor { asked: 3, brokers: 2 };
    let steps = [
        (add(), Err(OperatorError::UnknownTopic(topic()))),
        (create(3), Err(too_many.into())),
        (create(1), Ok("")),
        (create(1), Err(CreateTopicError::AlreadyExists(topic()).into())),
        (add(), Ok("1.0@0")),
        (add(), Ok("1.0@0 2.0@0")),
        (add(), Ok("1.0@0 2.0@0 1.1@0")),
        (delete(1), Ok("1.0@0 1.1@0")),
        (delete(1), Err(OperatorError::UnknownPartition { topic: topic(), index: 1 })),
        // The gap is filled above the epoch that clients remember for it.
        (add(), Ok("1.0@0 2.0@1 1.1@0")),
        (delete(0), Ok("2.0@1 1.1@0")),
        (
            Command::DeleteEmptyTopic(topic()),
            Err(OperatorError::NotEmpty { topic: topic(), first: 1 }),
        ),
        (delete(1), Ok("1.1@0")),
        (delete(2), Ok("")),
    ];
    let mut rig = Rig::with_brokers(&[2, 2]);
    for (command, expected) in steps {
        let result = match rig.apply(command) {
            Outcome::Operated(result) => result,
            Outcome::PartitionCreated(result) => result.map(drop),
            other => panic!("{other:?}"),
        };
        assert_eq!(result.map(|()| rig.layout("t")), expected.map(String::from));
    }
    assert_eq!(rig.apply(Command::DeleteEmptyTopic(topic())), Outcome::Operated(Ok(())));
    assert_eq!(rig.cluster.topics().len(), 0);
}
