use super::*;

/// The leaders on each core of each broker.
fn leaders(rig: &Rig) -> Vec<Vec<usize>> {
    let cores = |broker: &Broker| {
        let mut cores = vec![0; broker.cores.into()];
        for (_, partition, replica) in rig.cluster.replicas_on(broker.id) {
            cores[usize::from(replica.core.0)] += usize::from(partition.leader == Some(broker.id));
        }
        cores
    };
    rig.cluster.brokers().map(cores).collect()
}

fn replicated(name: &str, partitions: i32, replicas: i16) -> NewTopic {
    let layout = Layout::Counts { partitions, replication_factor: Some(replicas) };
    NewTopic { layout, ..NewTopic::new(name, 0) }
}

#[test]
fn every_core_leads_as_much_as_any_other_in_large_topics_and_in_small() {
    for (cores, replicas) in [([3, 3, 3], 3), ([1, 2, 6], 1), ([2, 3, 4], 3)] {
        for partitions in [36, 1] {
            let mut rig = Rig::with_brokers(&cores);
            for topic in 0..36 / partitions {
                rig.create(replicated(&format!("t{topic}"), partitions, replicas)).unwrap();
            }
            assert_eq!(leaders(&rig).concat(), [4; 9], "{cores:?}, topics of {partitions}");
        }
    }
}

#[test]
fn a_nearly_full_broker_is_given_nothing() {
    let (mut rig, full) = (Rig::with_brokers(&[1, 1, 1]), BrokerId(2));
    rig.apply(Command::SetNearlyFull(full, true));
    rig.register(Registration { cores: 1, ..registration(2, 2) }).unwrap();
    assert_eq!(rig.create(NewTopic::new("t", 4)).unwrap().replication_factor, 2);
    assert_eq!(rig.cluster.replicas_on(full).count(), 0);
    assert_eq!(rig.create(replicated("u", 1, 3)), Err(CreateTopicError::NearlyFull(full)));
    rig.apply(Command::SetNearlyFull(full, false));
    assert_eq!(rig.create(replicated("u", 1, 3)).unwrap().replication_factor, 3);
}
