use millrace_metadata::message::{LoadReport, ReplicaLoad};
use millrace_metadata::{BrokerId, Command, Rearrangement, ReplicaId, Step};

use super::world::World;
use super::{ONE, THREE, TWO, seconds};
use crate::{CurrentLayout, ExpectedLayout, Load, Policy, PolicyError};

fn report(world: &mut World, broker: BrokerId, replica: ReplicaId, count: u64) -> Load {
    let load = ReplicaLoad {
        replica,
        bytes_in: count,
        bytes_out: 2 * count,
        requests: count / 10,
        disk_bytes: 7,
    };
    world.now += seconds(2);
    let report = LoadReport { replicas: vec![load], ..LoadReport::default() };
    world.balancer.handle_load(broker, &report, world.now);
    world.balancer.load_of(replica)
}

#[test]
fn rates_are_smoothed_and_survive_a_reset_of_the_counters() {
    let mut world = World::new("load", &[1]);
    let key = world.create("t", 1, None)[0];
    let id = world.partition(key).replicas[0].id;
    world.poll();
    assert_eq!(report(&mut world, ONE, id, 9000), Load { disk_bytes: 7, ..Load::default() });
    let steady = Load { bytes_in: 500.0, bytes_out: 1000.0, requests: 50.0, disk_bytes: 7 };
    assert_eq!(report(&mut world, ONE, id, 10_000), steady);
    assert_eq!(report(&mut world, ONE, id, 200), steady);
    assert_eq!(report(&mut world, ONE, id, 1200), steady);
    assert_eq!(report(&mut world, ONE, id, 1200).bytes_in.round(), 335.0);
    // Neither another broker's word nor an unknown replica counts.
    assert_eq!(report(&mut world, TWO, id, 1 << 60).bytes_in.round(), 335.0);
    assert_eq!(report(&mut world, ONE, ReplicaId(99), 1), Load::default());
}

/// Fails with the bytes that are about to leave the first broker's disk.
struct Departing;

impl Policy for Departing {
    fn name(&self) -> &str {
        "departing"
    }

    fn assign(&self, current: &CurrentLayout) -> Result<ExpectedLayout, PolicyError> {
        Err(PolicyError(format!("{} bytes", current.brokers[0].disk.unwrap().departing_bytes)))
    }
}

#[test]
fn a_replica_that_two_cores_report_counts_once() {
    let mut world = World::new("load", &[2]);
    let key = world.create("t", 1, None)[0];
    let replica = world.partition(key).replicas[0].id;
    world.poll();
    for bytes_in in [1000, 2000, 3000] {
        let load = ReplicaLoad { replica, bytes_in, bytes_out: 0, requests: 0, disk_bytes: 7 };
        let report =
            LoadReport { free_bytes: 1 << 39, total_bytes: 1 << 40, replicas: vec![load; 2] };
        world.now += seconds(2);
        world.balancer.handle_load(ONE, &report, world.now);
    }
    assert_eq!(
        world.balancer.load_of(replica),
        Load { bytes_in: 500.0, disk_bytes: 7, ..Load::default() }
    );
    let failure = world.balancer.plan(&world.cluster, &Departing, world.now).unwrap_err();
    assert_eq!(failure.to_string(), "the policy departing failed: 0 bytes");
}

/// Fails with the first partition's requests a second, as a leader and as a follower.
struct Probe;

impl Policy for Probe {
    fn name(&self) -> &str {
        "probe"
    }

    fn assign(&self, current: &CurrentLayout) -> Result<ExpectedLayout, PolicyError> {
        let [leader, follower] = [true, false].map(|it| current.partitions[0].load(it).requests);
        Err(PolicyError(format!("{leader:.0} and {follower:.0}")))
    }
}

#[test]
fn a_partition_keeps_its_load_through_a_change_of_leader_and_a_copy() {
    let mut world = World::new("load", &[1, 1, 1]);
    let partition = world.create_on("t", &[&[1, 2]])[0];
    world.set_paused(true);
    world.rates.insert(partition, 3000.0);
    world.pace = 0.3;
    world.run(seconds(5));
    for step in [Step::Leader(TWO), Step::Replicas(vec![(THREE, None), (ONE, None)])] {
        world.apply(Command::Rearrange(vec![Rearrangement {
            partition,
            epoch: None,
            step,
            is_manual: false,
        }]));
        world.poll();
        for _ in 0..15 {
            world.run(seconds(1));
            let error = world.balancer.plan(&world.cluster, &Probe, world.now).unwrap_err();
            assert_eq!(error.to_string(), "the policy probe failed: 3000 and 1000");
        }
    }
    assert_eq!(world.partition(partition).leader, Some(THREE));
}
