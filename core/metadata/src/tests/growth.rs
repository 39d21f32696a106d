use expect_test::expect;
use millrace_protocol::LeaderEpoch;

use super::*;

impl Rig {
    pub(super) fn grow(
        &mut self,
        topic: &str,
        count: i32,
        assigned: Option<&[&[i32]]>,
        validate_only: bool,
    ) -> Result<(), GrowError> {
        let brokers = |ids: &&[i32]| ids.iter().copied().map(BrokerId).collect();
        let assignments = assigned.map(|all| all.iter().map(brokers).collect());
        let growths = vec![Growth { topic: topic.into(), count, assignments }];
        let command = Command::CreatePartitions { growths, validate_only };
        let Outcome::PartitionsCreated(mut results) = self.apply(command) else { panic!() };
        results.remove(0)
    }
}

fn with_topic(partitions: i32) -> Rig {
    let mut rig = Rig::with_brokers(&[2, 2, 2]);
    let layout = Layout::Counts { partitions, replication_factor: Some(2) };
    rig.create(NewTopic { layout, ..NewTopic::new("t", 0) }).unwrap();
    rig
}

#[test]
fn a_grown_topic_is_placed_like_one_created_whole() {
    let mut rig = with_topic(2);
    rig.grow("t", 6, None, true).unwrap();
    assert_eq!(rig.layout("t"), with_topic(2).layout("t"));
    rig.grow("t", 6, None, false).unwrap();
    assert_eq!(rig.layout("t"), with_topic(6).layout("t"));
}

#[test]
fn gaps_count_and_stay_and_no_index_repeats_its_first_epoch() {
    let mut rig = with_topic(4);
    for index in [1, 3] {
        rig.apply(Command::DeletePartition { topic: "t".into(), index });
    }
    assert_eq!(rig.grow("t", 3, None, false), Err(GrowError::AlreadyHas(3)));
    rig.grow("t", 5, Some(&[&[3, 1], &[2, 3]]), false).unwrap();
    rig.run("fence 3");
    let topic = rig.cluster.topic("t").unwrap();
    let epochs = topic.partitions().iter().map(|each| (each.index, each.first_epoch.0));
    assert_eq!(Vec::from_iter(epochs), [(0, 0), (2, 0), (3, 1), (4, 1)]);
    let led = [3, 4].map(|index| topic.partition(index).unwrap());
    let led = led.map(|partition| (partition.leader.unwrap().0, partition.leader_epoch));
    assert_eq!(led, [(1, LeaderEpoch(2)), (2, LeaderEpoch(1))]);
}

#[test]
fn refusals() {
    let mut rig = with_topic(2);
    rig.run("fence 2, fence 3");
    let before = rig.cluster.clone();
    let results = [
        rig.grow("u", 3, None, false),
        rig.grow("t", 2, None, false),
        rig.grow("t", i32::MIN, None, false),
        rig.grow("t", 10_001, None, false),
        rig.grow("t", 3, None, false),
        rig.grow("t", 3, Some(&[]), false),
        rig.grow("t", 3, Some(&[&[]]), false),
        rig.grow("t", 3, Some(&[&[1]]), false),
        rig.grow("t", 3, Some(&[&[1, 1]]), false),
        rig.grow("t", 3, Some(&[&[1, 2]]), false),
        rig.grow("t", 3, Some(&[&[1, 9]]), false),
    ];
    assert!(rig.cluster == before);
    expect![[r#"
        no topic has this name
        Topic already has 2 partitions.
        the topic has 2 partitions, and cannot shrink to -2147483648
        a topic needs from 1 to 10000 partitions, not 10001
        the replication factor must be from 1 to the number of live brokers, 1, not 2
        invalid replica assignment: it needs 1 lists of brokers, not 0
        invalid replica assignment: partition 2 has no replicas
        invalid replica assignment: partition 2 needs 2 replicas, as the others
        invalid replica assignment: partition 2 names broker 1 twice
        invalid replica assignment: broker 2 is down or leaving
        invalid replica assignment: there is no broker 9
    "#]]
    .assert_eq(&results.map(|it| format!("{}\n", it.unwrap_err())).concat());
}
