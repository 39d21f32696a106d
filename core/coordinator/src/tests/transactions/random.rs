//! Producers repeat themselves and replace each other while marks are lost and coordinators fail,
//! from a seed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;

use super::Script;
use crate::{Config, DescribeTransaction, Machine};

const SEEDS: u64 = 60;
const STEPS: i32 = 400;
const PLACES: [&str; 3] = ["t0", "t1", "u0"];

struct World {
    script: Script,
    random: Rng,
    /// Earlier requests, with the id and epoch that they had.
    sent: Vec<String>,
    /// The serials and partitions that were told that they may write.
    enlisted: BTreeSet<(u64, &'static str)>,
    /// Those for which a mark was answered.
    marked: BTreeSet<(u64, &'static str)>,
}

impl World {
    fn request(&mut self, fresh: i32) -> String {
        let name = self.random.choice(["a", "a", "a", "b"]).unwrap();
        let verbs = ["init", "add", "add", "commit", "commit", "abort"];
        let (verb, at) = (self.random.choice(verbs).unwrap(), self.random.choice(PLACES).unwrap());
        let (id, epoch) = self.script.producers.get(name).copied().unwrap_or((-1, -1));
        let (id, epoch) = if verb == "init" && self.random.bool() { (-1, -1) } else { (id, epoch) };
        let version = self.random.u8(4..=5);
        let step = format!("{verb} {name} id={id} epoch={epoch} at={at} v={version} timeout=3000");
        self.sent.push(format!("{step} lost=yes"));
        format!("{step} fresh={fresh}")
    }

    /// Each partition asks under its own name, since its answer may come later.
    fn enlist(&mut self) -> String {
        let (id, epoch) = self.script.producers.get("a").copied().unwrap_or((-1, -1));
        let verb = self.random.choice(["enlist", "enlist", "verify"]).unwrap();
        let at = self.random.choice(PLACES).unwrap();
        self.sent.push(format!("{verb} {at} at={at} id={id} epoch={epoch}"));
        self.sent.last().unwrap().clone()
    }

    fn run(&mut self, step: &str) {
        for answer in self.script.run(step).split("; ") {
            let Some((name, serial)) = answer.split_once(": serial ") else { continue };
            let at = PLACES.into_iter().find(|at| *at == name).unwrap();
            let serial = serial.parse().unwrap();
            let mut unmarked = self.enlisted.difference(&self.marked);
            assert!(unmarked.all(|(it, _)| *it >= serial), "{serial} began before the last ended");
            self.enlisted.insert((serial, at));
        }
    }

    fn answer(&mut self, at: &'static str, back: usize, verb: &str) {
        let key = self.script.key(at);
        let mut marks = self.script.marks.iter().rev().filter(|mark| mark.partition == key);
        let Some(mark) = marks.nth(back) else { return };
        if verb == "marked" {
            self.marked.insert((mark.serial, at));
        }
        self.run(&format!("{verb} {at} back={back}"));
    }

    /// A new coordinator marks every partition again, so those of an ending transaction may differ.
    fn fail_over_unnoticed(&mut self) {
        let look = |script: &mut Script| {
            let mut found = script.rig.call(DescribeTransaction("x".into()));
            let ending = found.iter_mut().filter(|it| it.transaction_state.starts_with("Prepare"));
            ending.for_each(|it| it.topics.clear());
            found
        };
        self.run("wait 0");
        let before = look(&mut self.script);
        self.script.rig.compact(|| self.random.bool());
        assert_eq!(self.script.rig.fail_over(), None);
        assert!(self.script.rig.coordinator.is_committed(), "there is nothing to repair");
        assert_eq!(look(&mut self.script), before);
    }

    fn step(&mut self, fresh: i32) {
        let step = match self.random.u8(..24) {
            0..=6 => self.request(fresh),
            7..=10 => self.enlist(),
            11 | 12 if !self.sent.is_empty() => {
                let back = self.random.usize(..self.sent.len().min(8));
                format!("{} fresh={fresh}", self.sent[self.sent.len() - 1 - back])
            }
            13 => format!("wait {}", self.random.u32(..1500)),
            14 => "failover".into(),
            15 => return self.fail_over_unnoticed(),
            16 => self.random.choice(["down", "up", "up", "up"]).unwrap().into(),
            _ => {
                let at = self.random.choice(PLACES).unwrap();
                let verb = self.random.choice(["marked", "marked", "marked", "refused"]).unwrap();
                let back = self.random.choice([0, 0, 0, 1, 2]).unwrap();
                return self.answer(at, back, verb);
            }
        };
        let is_slow = self.random.u8(..3) == 0 && step.contains(' ');
        self.run(&if is_slow { format!("{step} uncommitted=yes") } else { step });
    }
}

#[test]
fn each_transaction_has_one_outcome_and_every_enlisted_partition_its_mark() {
    let (mut enlistments, mut new_ids) = (0, 0);
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let (script, random) = (Script::new(Config::default()), Rng::with_seed(seed));
        let (sent, enlisted, marked) = Default::default();
        let mut world = World { script, random, sent, enlisted, marked };
        world.run("init a fresh=0 timeout=3000");
        world.run(&format!("age a epoch={}", if seed % 2 == 0 { 0 } else { 32_760 }));
        (1..STEPS).for_each(|fresh| world.step(fresh));

        world.run("up");
        for _ in 0..20 {
            world.run("wait 1000");
            PLACES.into_iter().for_each(|at| world.answer(at, 0, "marked"));
        }
        assert_eq!(world.enlisted.difference(&world.marked).next(), None);
        let mut outcomes = BTreeMap::new();
        for mark in &world.script.marks {
            let outcome =
                (mark.marker.producer_id, mark.marker.producer_epoch, mark.marker.commits);
            assert_eq!(*outcomes.entry(mark.serial).or_insert(outcome), outcome);
        }
        assert!(outcomes.values().map(|(id, epoch, _)| (id, epoch)).is_sorted());
        assert!(world.script.awaited.is_empty());
        world.script.rig.wait(Duration::from_secs(8 * 24 * 3600));
        assert_eq!(world.script.rig.live_records(), 0);
        let coordinator = &world.script.rig.coordinator;
        assert_eq!((coordinator.ids.used_bytes, coordinator.deadline()), (0, None));
        enlistments += world.enlisted.len();
        new_ids += u64::from(outcomes.values().any(|(id, ..)| *id > 0));
    }
    assert!(enlistments > 300 && new_ids > 10, "too little happened: {enlistments}, {new_ids}");
}
