//! When a leader that reaches nobody lets another replica try.

use millrace_metadata::{Assignment, BrokerEpoch, Layout as Placement};

use super::*;

const LONG: Duration = Duration::from_secs(10);

/// The first broker leads below the minimum, since the other two are fenced.
fn rig() -> Rig {
    let assigned = vec![Assignment { partition: 0, brokers: [1, 2, 3].map(BrokerId).into() }];
    let topic = NewTopic { layout: Placement::Assigned(assigned), ..NewTopic::new("t", 1) };
    let mut rig = Rig::leading(3, topic, 1 << 20);
    drop(rig.produce(FIRST, 0, 10));
    order_followers(&mut rig, |broker, epoch| Order::Fence { broker, epoch });
    rig
}

fn order_followers(rig: &mut Rig, order: fn(BrokerId, BrokerEpoch) -> Order) {
    for broker in [2, 3].map(BrokerId) {
        let epoch = rig.cluster.broker(broker).unwrap().epoch;
        rig.cluster.apply(&order(broker, epoch));
    }
    rig.shard.reconcile(&rig.cluster, rig.now);
}

fn bring_back(rig: &mut Rig) {
    order_followers(rig, |broker, epoch| Order::Unfence { broker, epoch });
}

#[track_caller]
fn check_resigns_only_after_trying(rig: &mut Rig) {
    assert_eq!(rig.changes_within(Duration::from_secs(3)), []);
    assert_eq!(rig.changes_within(Duration::from_secs(2))[0].isr, []);
}

#[test]
fn followers_that_come_back_are_given_time_to_be_called() {
    let mut rig = rig();
    assert_eq!(rig.changes_within(LONG), []);
    bring_back(&mut rig);
    check_resigns_only_after_trying(&mut rig);
}

#[test]
fn the_time_that_a_log_takes_to_open_is_not_held_against_its_links() {
    let mut rig = rig().restart();
    bring_back(&mut rig);
    let opening = rig.shard.poll_job(rig.now).unwrap();
    assert_eq!(rig.changes_within(LONG), []);
    assert!(rig.shard.is_opening());
    rig.shard.handle_done(rig.disk.complete(opening.run()).unwrap(), rig.now).unwrap();
    check_resigns_only_after_trying(&mut rig);
}
