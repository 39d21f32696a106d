//! Random clusters, each from a seed. `BALANCER_SEEDS=0..1000` chooses others.

use std::collections::BTreeSet;

use millrace_metadata::{Broker, BrokerId, Command, PartitionKey};

use super::world::{GRACE, World, copies};
use super::{seconds, spread};

fn for_each_seed(test: impl Fn(World)) {
    let range = std::env::var("BALANCER_SEEDS").unwrap_or("0..24".into());
    let (first, end) = range.split_once("..").unwrap();
    for seed in first.parse().unwrap()..end.parse::<u64>().unwrap() {
        println!("BALANCER_SEEDS={seed}..{}", seed + 1);
        let mut world = World::new(if seed % 4 == 3 { "count" } else { "load" }, &[]);
        world.random.seed(seed);
        world.pace = 0.3 + world.random.f64();
        test(world);
    }
}

fn create_topics(world: &mut World) -> Vec<PartitionKey> {
    let most = world.cluster.brokers().len().min(3) as i16;
    let topics = (0..world.random.usize(1..6)).flat_map(|topic| {
        let partitions = world.random.i32(1..25);
        let replicas = world.random.bool().then(|| world.random.i16(1..=most));
        world.create(&format!("t{topic}"), partitions, replicas)
    });
    topics.collect()
}

fn join_any(world: &mut World, racks: usize) -> BrokerId {
    let rack = (racks > 0).then(|| format!("r{}", world.random.usize(..racks)));
    let cores = world.random.u16(1..=6);
    world.join(cores, rack.as_deref())
}

#[test]
fn without_load_counts_end_even_to_within_one() {
    for_each_seed(|mut world| {
        let cores = world.random.u16(1..5);
        (0..world.random.usize(1..5)).for_each(|_| _ = world.join(cores, None));
        create_topics(&mut world);
        for _ in 0..world.random.usize(1..4) {
            world.join(cores, None);
            let time = seconds(world.random.u64(0..5));
            world.run(time);
        }
        world.run(seconds(60));

        let brokers = Vec::from_iter(world.cluster.brokers().map(|broker| broker.id));
        assert!(spread(brokers.iter().map(|&id| world.replicas_on(id))) <= 1);
        for &id in &brokers {
            assert!(spread(world.cores(id).into_iter().map(|(count, _)| count)) <= 1);
        }
        // The only replica of a partition leads it wherever it is.
        if world.partitions().all(|(_, partition)| partition.replicas.len() > 1) {
            assert!(spread(brokers.iter().map(|&id| world.leaders_on(id))) <= 1);
        }
        for topic in world.cluster.topics() {
            let on = |id| topic.partitions().iter().filter_map(|it| it.replica_on(id)).count();
            let most = brokers.iter().map(|&id| on(id)).max().unwrap();
            assert!(spread(brokers.iter().map(|&id| on(id))) <= 2 + most / 8);
        }
        world.replace_balancer();
        assert_eq!(world.run(seconds(60)), []);
    });
}

#[test]
fn a_new_broker_gets_its_share_and_little_else_is_copied() {
    for_each_seed(|mut world| {
        (0..world.random.usize(3..8)).for_each(|_| _ = world.join(4, None));
        create_topics(&mut world);
        world.run(seconds(30));
        let replicas: usize = world.partitions().map(|(_, it)| it.replicas.len()).sum();
        let new = world.join(4, None);
        let copies = copies(&world.run(seconds(40)));
        let least = replicas / world.cluster.brokers().len();
        assert!(world.replicas_on(new) >= least);
        assert!(copies <= (least * 6).div_ceil(5), "{copies} copies for {least}");
    });
}

#[test]
fn any_cluster_is_repaired_and_then_still() {
    for_each_seed(|mut world| {
        let racks = world.random.usize(0..4);
        (0..world.random.usize(2..6)).for_each(|_| _ = join_any(&mut world, racks));
        let keys = create_topics(&mut world);
        let hot_share = world.random.f64();
        for &key in &keys {
            if world.random.f64() < hot_share {
                world.rates.insert(key, 100.0 * 100_f64.powf(world.random.f64()));
            }
            world.sizes.insert(key, world.random.u64(..4 << 30));
            if world.random.usize(..10) == 0 {
                world.pin(key);
            }
        }
        world.noise = 0.1;
        let pinned = world.partitions().filter(|(_, partition)| partition.is_pinned);
        let mut pinned = Vec::from_iter(pinned.map(|(key, it)| (key, it.replicas.clone())));

        for _ in 0..world.random.usize(1..8) {
            let time = seconds(world.random.u64(0..15));
            world.run(time);
            let failed = disturb(&mut world, racks, &keys);
            for (_, replicas) in &mut pinned {
                replicas.retain(|replica| Some(replica.broker) != failed);
            }
        }
        world.run(GRACE + seconds(300));

        assert_assigned(&world);
        for (key, replicas) in pinned {
            assert!(replicas.iter().all(|it| world.partition(key).replicas.contains(it)));
        }
        // An imbalance right at the least gain is acted on whenever noise tips it, but only once.
        let still_spells = (0..3).filter(|_| world.run(seconds(100)).is_empty()).count();
        assert!(still_spells >= 2);
        world.noise = 0.0;
        world.run(seconds(60));
        world.replace_balancer();
        assert_eq!(world.run(seconds(100)), []);
    });
}

/// Gives the broker that may lose replicas by it.
fn disturb(world: &mut World, racks: usize, keys: &[PartitionKey]) -> Option<BrokerId> {
    let broker = BrokerId(world.random.i32(1..=world.cluster.brokers().len() as i32));
    match world.random.usize(..8) {
        0 => world.set_alive(broker, false),
        1 => _ = world.apply(Command::Disconnect { broker, force: false }),
        2 => keys.iter().step_by(3).for_each(|&key| world.mark(key, broker)),
        other => {
            match other {
                3 => world.set_alive(broker, true),
                4 => _ = world.apply(Command::SetNearlyFull(broker, true)),
                5 => world.replace_balancer(),
                _ => _ = join_any(world, racks),
            }
            return None;
        }
    }
    Some(broker)
}

fn assert_assigned(world: &World) {
    let cluster = &world.cluster;
    let open = Vec::from_iter(cluster.brokers().filter(|broker| broker.takes_replicas()));
    for (key, partition) in world.partitions().filter(|(_, it)| it.leader.is_some()) {
        let holders = partition.replicas.iter().map(|it| cluster.broker(it.broker).unwrap());
        let holders = Vec::from_iter(holders);
        let spares = Vec::from_iter(open.iter().filter(|it| !holders.contains(it)));
        let is_sound = |it: &&Broker| {
            it.is_alive() && !it.is_leaving() && !partition.unavailable.contains(&it.id)
        };
        let topic = cluster.topic_by_id(key.topic).unwrap();
        assert!(partition.target().len() >= cluster.wanted_replication(topic, partition));
        if spares.is_empty() {
            continue;
        }
        assert!(!partition.is_moving() && holders.iter().all(is_sound), "{partition:?}");
        let racks = BTreeSet::from_iter(holders.iter().filter_map(|it| it.rack.as_ref()));
        let has_free_rack =
            spares.iter().filter_map(|it| it.rack.as_ref()).any(|it| !racks.contains(it));
        assert!(partition.is_pinned || racks.len() == holders.len() || !has_free_rack);
    }
}
