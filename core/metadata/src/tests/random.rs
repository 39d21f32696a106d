//! Random steps on one partition, against a model of which replicas hold every committed record.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::*;

const BROKERS: i32 = 5;
const VERBS: [&str; 24] = [
    "move",
    "move",
    "move!",
    "move!",
    "isr",
    "isr",
    "isr",
    "isr",
    "isr",
    "isr",
    "cancel!",
    "unpin!",
    "lead",
    "core",
    "mark",
    "renew",
    "fence",
    "unfence",
    "restart",
    "stop",
    "lose",
    "disconnect",
    "force",
    "readmit",
];

fn digits(brokers: impl IntoIterator<Item = BrokerId>) -> String {
    brokers.into_iter().map(|broker| broker.to_string()).collect()
}

fn draw(rig: &Rig, rng: &mut Rng) -> (&'static str, String) {
    let partition = rig.partition();
    let mut brokers = Vec::from_iter((1..=BROKERS).map(BrokerId));
    rng.shuffle(&mut brokers);
    match (rng.choice(VERBS).unwrap(), partition.leader) {
        (verb @ ("move" | "move!"), _) => (verb, digits(brokers.drain(..rng.usize(1..=4)))),
        ("isr", Some(leader)) => {
            let is_member =
                |&id: &BrokerId| id == leader || rig.cluster.is_alive(id) && rng.u8(..5) > 0;
            ("isr", digits(partition.brokers().filter(is_member)))
        }
        ("isr", None) => (
            if rng.bool() { "elect" } else { "restart" },
            digits(rng.choice(Vec::from_iter(partition.brokers()))),
        ),
        ("lose", _) => ("lose", digits(rng.choice(Vec::from_iter(partition.brokers())))),
        (verb, _) => (verb, brokers[0].to_string()),
    }
}

fn ids(partition: &Partition, brokers: &[BrokerId]) -> BTreeSet<ReplicaId> {
    let ids = BTreeSet::from_iter(brokers.iter().map(|&id| partition.replica_on(id).unwrap().id));
    assert_eq!(ids.len(), brokers.len());
    ids
}

fn check_shape(topic: &Topic, new: &Partition) {
    let [isr, electable, target, ..] =
        [&new.isr[..], &new.electable, &new.target(), new.added(), &new.unavailable]
            .map(|brokers| ids(new, brokers));
    assert_eq!(ids(new, &Vec::from_iter(new.brokers())).len(), new.replicas.len());
    assert!(isr.is_disjoint(&electable) && !target.is_empty() && new.replication() > 0);
    assert!(electable.is_empty() || isr.len() < topic.min_isr(new));
    assert!(new.leader.is_none_or(|leader| new.isr.contains(&leader)));
}

fn check_step(verb: &str, old: &Partition, new: &Partition) {
    assert!(new == old || new.epoch > old.epoch);
    assert!(new.leader == old.leader || new.leader_epoch > old.leader_epoch);
    let has_copy = |it: &Partition| it.brokers().any(|broker| it.is_complete_on(broker));
    assert!(has_copy(new) || !has_copy(old) || verb == "lose");
    if matches!(verb, "move" | "move!" | "cancel!" | "lead" | "core" | "mark" | "disconnect") {
        let before = old.origin().filter(|broker| old.isr.contains(broker)).count();
        assert!(new.isr.len() >= before.min(new.target().len()));
    }
    if new.is_moving() && verb != "force" {
        assert_eq!(new.replication(), old.replication());
    }
}

/// Prints how to get to a failure.
struct Trail(u64, Vec<String>);

impl Drop for Trail {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("seed {}: {}", self.0, self.1.join(", "));
        }
    }
}

/// `Rig::apply` checks replay and snapshots at every step.
#[test]
fn random_steps_keep_every_invariant() {
    let mut finished_moves = 0;
    for seed in 0..300 {
        let (mut rng, mut trail) = (Rng::with_seed(seed), Trail(seed, Vec::new()));
        let min_isr = rng.choice([None, Some("1"), Some("2"), Some("3")]).unwrap();
        let mut rig = Rig::with_partition(BROKERS as u8, rng.i32(1..=3), min_isr);
        let mut complete = ids(rig.partition(), &rig.partition().isr);
        for _ in 0..100 {
            let (old, (verb, brokers)) = (rig.partition().clone(), draw(&rig, &mut rng));
            let step = format!("{verb} {brokers}");
            trail.1.push(step.clone());
            let is_done = rig.run(&step).is_none();
            let (topic, new) = (rig.cluster.topic("t").unwrap(), rig.partition());
            assert!(is_done || *new == old);
            if is_done && matches!(verb, "isr" | "elect") {
                let named =
                    old.replicas.iter().filter(|it| brokers.contains(&it.broker.to_string()));
                complete.retain(|_| verb == "isr");
                complete.extend(named.map(|replica| replica.id));
            }
            check_shape(topic, new);
            check_step(verb, &old, new);
            assert!(ids(new, &[&new.isr[..], &new.electable].concat()).is_subset(&complete));
            // A record is committed whenever one can be, and reaches only the ISR.
            if new.leader.is_some() && new.isr.len() >= topic.min_isr(new) {
                complete = ids(new, &new.isr);
            }
            finished_moves += usize::from(verb == "isr" && old.is_moving() && !new.is_moving());
        }
    }
    assert!(finished_moves > 500, "only {finished_moves} moves were finished");
}
