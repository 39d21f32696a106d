use millrace_metadata::{Command, Step};

use super::world::{DISK_BYTES, GRACE, World, copies};
use super::{FOUR, ONE, THREE, TWO, seconds};

fn settled(brokers: usize, partitions: i32) -> World {
    let mut world = World::new("load", &vec![2; brokers]);
    world.create("t", partitions, None);
    world.run(seconds(10));
    world
}

#[test]
fn a_broker_that_returns_in_time_gets_its_leaders_back_and_nothing_is_copied() {
    let mut world = settled(4, 24);
    world.set_alive(TWO, false);
    assert_eq!(copies(&world.run(GRACE - seconds(5))), 0);
    world.stuck.insert(TWO);
    world.set_alive(TWO, true);
    assert_eq!(world.run(seconds(20)), []);
    world.stuck.clear();
    assert_eq!(copies(&world.run(seconds(2))), 0);
    assert_eq!([ONE, TWO, THREE, FOUR].map(|id| world.leaders_on(id)), [6; 4]);
}

#[test]
fn a_broker_that_stays_down_is_replaced_once_there_is_one_to_spare() {
    let mut world = settled(3, 12);
    world.set_alive(TWO, false);
    assert_eq!(copies(&world.run(GRACE + seconds(20))), 0);
    world.join(2, None);
    assert_eq!(copies(&world.run(seconds(5))), 12);
    assert_eq!([ONE, TWO, THREE, FOUR].map(|id| world.replicas_on(id)), [12, 0, 12, 12]);
}

#[test]
fn a_stuck_broker_holds_up_only_its_own_copies_and_they_are_cancelled() {
    let mut world = settled(3, 200);
    let (stuck, sound) = (world.join(2, None), world.join(2, None));
    world.stuck.insert(stuck);
    world.run(seconds(30));
    assert_eq!(world.replicas_on(stuck), 64);
    assert!(world.replicas_on(sound) >= 100, "{}", world.replicas_on(sound));

    let taken = world.run(seconds(50));
    assert_eq!(taken.iter().filter(|(it, _)| it.step == Step::Cancel).count(), 64);
    assert_eq!((world.replicas_on(stuck), world.replicas_on(sound)), (0, 150));
    world.stuck.clear();
    world.run(seconds(60));
    assert_eq!(world.replicas_on(stuck), 120);
}

#[test]
fn leaders_and_cores_come_to_rest_while_copies_wait() {
    let mut world = settled(3, 400);
    world.pace = 0.0;
    world.join(2, None);
    world.run(seconds(10));
    assert_eq!(world.run(seconds(20)), []);
    world.set_alive(TWO, false);
    world.set_alive(TWO, true);
    world.stuck.insert(FOUR);
    world.pace = 1.0;
    world.run(seconds(2));
    assert!(world.leaders_on(TWO) >= 100);
}

#[test]
fn a_leaving_broker_is_emptied_though_the_first_replacement_goes_down() {
    let mut world = settled(5, 20);
    world.stuck.insert(FOUR);
    world.apply(Command::Disconnect { broker: ONE, force: false });
    world.set_alive(FOUR, false);
    world.run(seconds(70));
    world.join(2, None);
    world.run(GRACE);
    assert!(world.cluster.broker(ONE).unwrap().is_released());
}

#[test]
fn a_slow_copy_is_left_to_finish_and_a_new_leader_adds_no_more() {
    let mut world = settled(3, 12);
    world.pace = 0.0;
    world.join(2, None);
    assert_eq!(copies(&world.run(seconds(200))), 9);
    world.replace_balancer();
    assert_eq!(world.run(seconds(20)), []);
    world.pace = 1.0;
    assert_eq!(copies(&world.run(seconds(5))), 0);
    assert_eq!(
        [ONE, TWO, THREE, FOUR].map(|id| (world.replicas_on(id), world.leaders_on(id))),
        [(9, 3); 4]
    );
}

#[test]
fn a_disk_is_given_no_more_than_it_has_room_for() {
    let mut world = settled(4, 12);
    world.sizes = world.partitions().map(|(key, _)| (key, 20 << 30)).collect();
    world.clutter.insert(FOUR, DISK_BYTES - ((9 * 20 + 50) << 30));
    world.pace = 0.1;
    world.set_alive(ONE, false);
    world.run(GRACE + seconds(100));
    assert_eq!((world.replicas_on(FOUR), world.replicas_on(ONE)), (11, 1));
}

#[test]
fn a_nearly_full_broker_receives_nothing() {
    let mut world = settled(3, 12);
    world.join(2, None);
    world.apply(Command::SetNearlyFull(FOUR, true));
    assert_eq!(world.run(seconds(30)), []);
    world.apply(Command::SetNearlyFull(FOUR, false));
    assert_eq!(copies(&world.run(seconds(5))), 9);
}

#[test]
fn a_full_disk_is_relieved_and_not_filled_again() {
    let mut world = settled(4, 12);
    world.sizes = world.partitions().map(|(key, _)| (key, 3 << 30)).collect();
    world.clutter.insert(ONE, DISK_BYTES - ((9 * 3 + 2) << 30));
    assert_eq!(copies(&world.run(seconds(300))), 3);
    assert_eq!(world.free_bytes(ONE), 11 << 30);
}

#[test]
fn a_pause_lets_through_only_what_an_operator_asked_for() {
    let mut world = settled(2, 12);
    let key = world.partitions().next().unwrap().0;
    world.set_paused(true);
    world.join(2, None);
    assert_eq!(world.run(seconds(30)), []);
    world.mark(key, ONE);
    assert_eq!(world.run(seconds(5)).len(), 1);
    assert_eq!([ONE, TWO, THREE].map(|id| world.replicas_on(id)), [11, 12, 1]);
    world.set_paused(false);
    world.run(seconds(5));
    assert_eq!([ONE, TWO, THREE].map(|id| world.replicas_on(id)), [12; 3]);
}

#[test]
fn a_refused_step_is_retried_ever_more_slowly_until_a_trigger() {
    let mut world = settled(1, 1);
    world.join(2, None);
    world.poll();
    let mut waits = Vec::new();
    for _ in 0..10 {
        let deadline = world.balancer.deadline().unwrap();
        waits.push((deadline - world.now).as_millis());
        world.now = deadline;
        let steps = world.poll();
        assert_eq!((steps.len(), world.poll().len()), (1, 0));
        world.balancer.handle_refused(steps[0].0.partition, world.now);
        assert_eq!(world.poll(), []);
    }
    assert_eq!(waits[1..], [250, 500, 1000, 2000, 4000, 8000, 16_000, 30_000, 30_000]);
    world.balancer.trigger();
    assert_eq!(world.poll().len(), 1);
}

#[test]
fn a_quiet_cluster_is_seldom_looked_at() {
    let mut world = settled(3, 12);
    let deadline = world.balancer.deadline().unwrap();
    assert!(deadline > world.now + seconds(20));
    world.run(seconds(20));
    assert_eq!(world.balancer.deadline(), Some(deadline));
}
