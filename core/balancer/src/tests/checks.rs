use std::fmt::Write;

use expect_test::expect;
use millrace_metadata::{BrokerId, Command, CoreId};

use super::world::{DISK_BYTES, World};
use super::{FOUR, THREE, TWO, seconds};
use crate::{
    Assignment, CurrentLayout, ExpectedLayout, LoadPolicy, Place, PlanError, Policy, PolicyError,
};

type Edit = fn(&mut Vec<Assignment>);

/// The default policy, with a fault put into its output.
struct Faulty(Edit);

impl Policy for Faulty {
    fn name(&self) -> &str {
        "faulty"
    }

    fn assign(&self, current: &CurrentLayout) -> Result<ExpectedLayout, PolicyError> {
        let mut expected = LoadPolicy.assign(current)?;
        self.0(&mut expected.assignments);
        Ok(expected)
    }
}

fn on(brokers: &[i32]) -> Vec<Place> {
    brokers.iter().map(|&id| Place { broker: BrokerId(id), core: CoreId(0) }).collect()
}

#[test]
fn a_bad_layout_is_rejected_with_a_reason() {
    let mut world = World::new("load", &[1; 6]);
    let keys = world.create_on("t", &[&[1, 2], &[1, 2], &[1, 2], &[1, 6]]);
    world.set_paused(true);
    world.pin(keys[1]);
    world.sizes.insert(keys[0], 1 << 30);
    world.clutter.insert(FOUR, DISK_BYTES);
    world.apply(Command::SetNearlyFull(THREE, true));
    world.set_alive(BrokerId(6), false);
    world.run(seconds(6));
    world.mark(keys[2], TWO);

    let edits: [Edit; 12] = [
        |all| _ = all.pop(),
        |all| all[0].places = on(&[]),
        |all| all[0].places = on(&[1, 2, 5]),
        |all| all[0].places = on(&[1, 1]),
        |all| all[0].places = on(&[1, 9]),
        |all| all[0].places[0].core = CoreId(1),
        |all| all[0].places = on(&[1, 3]),
        |all| all[0].places = on(&[1, 4]),
        |all| all[1].places = on(&[1, 5]),
        |all| all[1].places = on(&[2, 1]),
        |all| all[2].places = on(&[1, 2]),
        |all| all[3].places = on(&[6, 1]),
    ];
    let mut text = String::new();
    for edit in edits {
        let error = world.balancer.plan(&world.cluster, &Faulty(edit), world.now).unwrap_err();
        let PlanError::Rejected { rejection, .. } = error else { panic!("{error}") };
        writeln!(text, "{rejection}").unwrap();
    }
    expect![[r#"
        it assigns 3 partitions, and there are 4
        t-0 is given 0 replicas, and needs 2
        t-0 is given 3 replicas, and needs 2
        t-0 is put on broker 1 twice
        t-0 is put on broker 9, which is unknown
        t-0 is put on core 1 of broker 5, which has no such core
        t-0 is put on broker 3, which receives nothing
        t-0 is put on broker 4, which has no room for it
        t-1 is moved, but is fixed in place
        t-1 is moved, but is fixed in place
        t-2 is left unassigned, though broker 4 could take it
        t-3 is to be led by broker 6, which is not in sync
    "#]]
    .assert_eq(&text);
    assert!(world.balancer.poll(&world.cluster, &Faulty(edits[0]), world.now).is_err());
}
