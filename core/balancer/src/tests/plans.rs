use std::fmt::Write;

use expect_test::{Expect, expect};
use millrace_metadata::{Command, CoreId};

use super::world::World;
use super::{ONE, THREE, TWO, seconds};

/// Also checks that planning changes nothing that a poll gives.
fn check(mut world: World, expected: Expect) {
    let mut untouched = world.balancer.clone();
    let plan = world.balancer.plan(&world.cluster, &*world.policy, world.now).unwrap();
    assert_eq!(world.poll(), untouched.poll(&world.cluster, &*world.policy, world.now).unwrap());
    let mut text = String::new();
    for each in plan.moves {
        let (topic, index) = (each.topic, each.partition.index);
        let change = crate::describe(world.partition(each.partition), &each.step);
        writeln!(text, "{topic}-{index}: {change} ({})", each.reason).unwrap();
    }
    expected.assert_eq(&text);
}

#[test]
fn a_new_broker() {
    let mut world = World::new("count", &[1, 1, 1]);
    world.create("a", 4, None);
    world.create("b", 4, None);
    world.join(1, None);
    check(
        world,
        expect![[r#"
            a-1: replicas 2,3,1 -> 4,3,1 (uneven counts)
            a-2: replicas 3,1,2 -> 2,1,4 (uneven counts)
            a-3: replicas 1,2,3 -> 3,2,4 (uneven counts)
            b-0: replicas 2,3,1 -> 4,3,2 (uneven counts)
            b-0: leader 2 -> 4 (the topic is unevenly spread)
            b-2: replicas 1,2,3 -> 1,4,3 (uneven counts)
            b-3: replicas 2,3,1 -> 2,4,1 (uneven counts)
        "#]],
    );
}

#[test]
fn a_broker_with_more_cores() {
    let mut world = World::new("count", &[1]);
    world.create("a", 4, Some(1));
    world.join(3, None);
    check(
        world,
        expect![[r#"
            a-0: replicas 1 -> 2 (uneven counts)
            a-2: replicas 1 -> 2 (uneven counts)
            a-3: replicas 1 -> 2 (uneven counts)
        "#]],
    );
}

#[test]
fn growth_to_three_replicas() {
    let mut world = World::new("load", &[1]);
    world.create("default", 3, None);
    world.join(1, None);
    world.join(1, None);
    check(
        world,
        expect![[r#"
            default-0: replicas 1 -> 1,2,3 (too few replicas)
            default-1: replicas 1 -> 3,2,1 (too few replicas)
            default-1: leader 1 -> 3 (uneven counts)
            default-2: replicas 1 -> 2,1,3 (too few replicas)
            default-2: leader 1 -> 2 (uneven counts)
        "#]],
    );
}

#[test]
fn a_new_rack() {
    let mut world = World::new("load", &[]);
    ["a", "a"].into_iter().for_each(|rack| _ = world.join(1, Some(rack)));
    world.create("t", 2, Some(2));
    world.join(1, Some("b"));
    check(
        world,
        expect![[r#"
            t-0: replicas 1,2 -> 1,3 (replicas share a rack)
            t-1: replicas 2,1 -> 2,3 (replicas share a rack)
        "#]],
    );
}

#[test]
fn topics_that_are_each_on_one_broker() {
    let mut world = World::new("load", &[1, 1]);
    world.create_on("a", &[&[1], &[1], &[1], &[1]]);
    world.create_on("b", &[&[2], &[2], &[2], &[2]]);
    check(
        world,
        expect![[r#"
            a-0: replicas 1 -> 2 (the topic is unevenly spread)
            b-0: replicas 2 -> 1 (the topic is unevenly spread)
        "#]],
    );
}

#[test]
fn leaders_that_only_a_chain_of_handovers_evens() {
    let mut world = World::new("load", &[1, 1, 1]);
    world.create_on("t", &[&[1, 2], &[1, 2], &[2, 3]]);
    world.apply(Command::SetNearlyFull(THREE, true));
    check(
        world,
        expect![[r#"
            t-1: leader 1 -> 2 (uneven counts)
            t-2: leader 2 -> 3 (uneven counts)
        "#]],
    );
}

#[test]
fn unavailable_replicas_with_and_without_a_broker_to_spare() {
    let mut world = World::new("load", &[1, 1, 1]);
    let keys = [world.create_on("three", &[&[3, 1, 2]]), world.create_on("two", &[&[1, 2]])];
    keys.iter().for_each(|keys| world.mark(keys[0], TWO));
    check(
        world,
        expect![[r#"
            three-0: copy afresh on 2 (a replica is unavailable)
            two-0: replicas 1,2 -> 1,3 (a replica is unavailable)
        "#]],
    );
}

#[test]
fn pinned_partitions_are_only_repaired() {
    let mut world = World::new("load", &[1, 1, 1]);
    let keys = world.create_on("t", &[&[1, 2], &[1, 2], &[1, 2]]);
    keys.iter().for_each(|&key| world.pin(key));
    world.mark(keys[1], TWO);
    check(
        world,
        expect![[r#"
            t-1: replicas 1,2 -> 1,3 (a replica is unavailable)
        "#]],
    );
}

#[test]
fn a_hot_core_while_paused() {
    let mut world = World::new("load", &[2]);
    world.create("t", 8, None);
    world.set_paused(true);
    let hot = world.partitions().filter(|(_, it)| it.replica_on(ONE).unwrap().core == CoreId(0));
    world.rates = hot.map(|(key, _)| (key, 1000.0 + 100.0 * f64::from(key.index))).collect();
    assert_eq!(world.run(seconds(30)), []);
    check(
        world,
        expect![[r#"
            t-0: core 1:0 -> 1:1 (uneven load)
            t-1: core 1:1 -> 1:0 (uneven counts)
            t-6: core 1:0 -> 1:1 (uneven load)
            t-7: core 1:1 -> 1:0 (uneven counts)
        "#]],
    );
}
