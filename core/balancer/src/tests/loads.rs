use millrace_metadata::{BrokerId, CoreId, PartitionKey, Step};

use super::world::{World, copies};
use super::{FOUR, ONE, THREE, TWO, seconds, spread};
use crate::{Balancer, Config, PerStep};

/// The busiest over the mean.
fn peak(loads: impl IntoIterator<Item = f64>) -> f64 {
    let loads = Vec::from_iter(loads);
    loads.iter().copied().fold(0.0, f64::max) * loads.len() as f64 / loads.iter().sum::<f64>()
}

fn core_peak(world: &World, broker: BrokerId) -> f64 {
    peak(world.cores(broker).into_iter().map(|(_, load)| load))
}

fn broker_peak(world: &World) -> f64 {
    peak(world.cluster.brokers().map(|it| world.cores(it.id).iter().map(|(_, load)| load).sum()))
}

/// Puts load on every partition of the first broker's first core.
fn heat_one_core(world: &mut World, rate: f64) {
    let is_hot =
        |key: &PartitionKey| world.partition(*key).replica_on(ONE).unwrap().core == CoreId(0);
    world.rates =
        world.partitions().map(|(key, _)| key).filter(is_hot).map(|key| (key, rate)).collect();
}

fn with_hot_core(policy: &str, cores: &[u16], rate: f64) -> World {
    let mut world = World::new(policy, cores);
    world.create("t", 64, None);
    world.noise = 0.2;
    world.run(seconds(10));
    heat_one_core(&mut world, rate);
    world
}

/// Three brokers, with the same load on every partition.
fn evenly_loaded(partitions: i32) -> World {
    let mut world = World::new("load", &[2, 2, 2]);
    world.rates =
        world.create("t", partitions, None).into_iter().map(|key| (key, 5000.0)).collect();
    world.noise = 0.2;
    world
}

#[test]
fn a_hot_core_is_relieved_within_ten_seconds_and_then_nothing_moves() {
    for cores in [2, 4] {
        let mut world = with_hot_core("load", &[cores], 1000.0);
        world.run(seconds(10));
        assert!(core_peak(&world, ONE) < 1.07, "{:?}", world.cores(ONE));
        assert_eq!(spread(world.cores(ONE).into_iter().map(|(count, _)| count)), 0);
        assert_eq!(world.run(seconds(600)), []);
        world.replace_balancer();
        assert_eq!(world.run(seconds(60)), []);
    }
}

#[test]
fn hot_cores_of_replicated_partitions_are_relieved_without_copying() {
    let mut world = with_hot_core("load", &[4, 4, 4], 1000.0);
    assert_eq!(copies(&world.run(seconds(25))), 0);
    for broker in [ONE, TWO, THREE] {
        assert!(core_peak(&world, broker) < 1.15, "{:?}", world.cores(broker));
    }
}

#[test]
fn load_is_ignored_below_the_floor_and_by_the_count_policy() {
    assert_eq!(with_hot_core("load", &[4], 50.0).run(seconds(60)), []);
    assert_eq!(with_hot_core("count", &[4], 1000.0).run(seconds(60)), []);
}

#[test]
fn a_spike_moves_nothing() {
    let mut world = with_hot_core("load", &[4], 0.0);
    world.rates = world.partitions().map(|(key, _)| (key, 1000.0)).collect();
    world.noise = 0.0;
    world.run(seconds(30));
    let usual = world.rates.clone();
    world.rates.values_mut().step_by(4).for_each(|rate| *rate *= 1.5);
    assert_eq!(world.run(seconds(2)), []);
    world.rates = usual;
    assert_eq!(world.run(seconds(60)), []);
}

#[test]
fn bursts_do_not_undo_moves_for_load_but_a_long_quiet_does() {
    let mut world = World::new("load", &[2]);
    let keys = world.create("t", 8, None);
    let rate = |key: PartitionKey| if key.index == 0 { 7000.0 } else { 1000.0 };
    let rates = keys.into_iter().map(|key| (key, rate(key))).collect();
    world.rates.clone_from(&rates);
    let counts = |world: &World| spread(world.cores(ONE).into_iter().map(|(count, _)| count));
    world.run(seconds(20));
    assert_eq!(counts(&world), 6);
    for _ in 0..3 {
        world.rates.clear();
        assert_eq!(world.run(seconds(90)), []);
        world.rates.clone_from(&rates);
        assert_eq!(world.run(seconds(20)), []);
    }
    world.rates.clear();
    assert_eq!(world.run(seconds(300)).len(), 3);
    assert_eq!(counts(&world), 0);
}

#[test]
fn an_evenly_loaded_cluster_keeps_its_leaders() {
    for partitions in [1, 2, 3, 6, 7, 12, 64] {
        let taken = evenly_loaded(partitions).run(seconds(300));
        let others = taken.iter().filter(|(it, _)| !matches!(it.step, Step::Core { .. }));
        assert_eq!(others.count(), 0, "{partitions} partitions: {taken:?}");
    }
}

#[test]
fn hot_leaders_are_handed_over_and_not_copied() {
    let mut world = World::new("load", &[2, 2, 2, 2]);
    world.create("t", 48, None);
    let hot = world.partitions().filter(|(_, partition)| partition.leader == Some(ONE));
    world.rates = hot.map(|(key, _)| (key, 3000.0)).collect();
    let cold = Vec::from_iter(world.partitions().map(|(key, _)| key));
    cold.into_iter().for_each(|key| _ = world.rates.entry(key).or_insert(1000.0));
    assert!(broker_peak(&world) > 1.3);
    assert_eq!(copies(&world.run(seconds(60))), 0);
    assert!(broker_peak(&world) < 1.05);
}

#[test]
fn a_fourth_broker_is_filled_under_load() {
    let mut world = evenly_loaded(24);
    world.create("offsets", 50, None);
    world.run(seconds(20));
    world.join(2, None);
    let taken = world.run(seconds(12));
    assert!(broker_peak(&world) < 1.1);
    assert!(spread([ONE, TWO, THREE, FOUR].map(|id| world.replicas_on(id))) <= 1);
    assert!(copies(&taken) <= 74 * 3 / 4 * 6 / 5, "{}", copies(&taken));
}

#[test]
fn load_that_has_stopped_does_not_keep_a_new_broker_empty() {
    let mut world = with_hot_core("load", &[4, 4, 4], 1000.0);
    world.run(seconds(30));
    world.rates.clear();
    world.run(seconds(4));
    world.join(4, None);
    world.run(seconds(6));
    assert_eq!(world.replicas_on(FOUR), 48);
}

#[test]
fn a_short_absence_under_load_causes_no_copying() {
    let mut world = World::new("load", &[2, 2, 2, 2]);
    world.rates = world.create("t", 24, Some(2)).into_iter().map(|key| (key, 5000.0)).collect();
    world.pace = 0.2;
    world.run(seconds(30));
    world.set_alive(TWO, false);
    assert_eq!(copies(&world.run(seconds(80))), 0);
    world.set_alive(TWO, true);
    assert_eq!(copies(&world.run(seconds(200))), 0);
    assert!(broker_peak(&world) < 1.12);
}

#[test]
fn a_cool_down_holds_until_a_trigger() {
    let mut world = with_hot_core("load", &[2], 1000.0);
    world.noise = 0.0;
    world.balancer = Balancer::new(Config {
        cool_down: PerStep { cores: seconds(1000), ..Default::default() },
        ..Default::default()
    });
    let taken = world.run(seconds(20));
    let moved = taken.iter().filter(|(_, reason)| reason == "uneven load");
    world.rates = moved.map(|(step, _)| (step.partition, 1000.0)).collect();
    world.run(seconds(60));
    assert_eq!(core_peak(&world, ONE), 2.0);
    world.balancer.trigger();
    world.run(seconds(1));
    assert_eq!(core_peak(&world, ONE), 1.0);
}

#[test]
fn a_new_broker_gets_its_share_of_busy_followers_too() {
    let mut world = evenly_loaded(48);
    world.run(seconds(20));
    world.join(2, None);
    world.run(seconds(50));
    let (replicas, leaders) = (world.replicas_on(FOUR), world.leaders_on(FOUR));
    assert!((33..=38).contains(&replicas) && (9..=15).contains(&leaders), "{replicas}, {leaders}");
}
