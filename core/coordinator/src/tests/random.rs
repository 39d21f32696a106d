//! Members come, go and lose answers while topics change and coordinators fail, from a seed.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::script::Script;
use super::{GROUP, Rig};
use crate::assignors::Share;
use crate::{DescribeClassic, DescribeConsumer, Machine, Summarize};

const SEEDS: u64 = 60;
const STEPS: usize = 300;
const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];

/// All that can be asked of a coordinator without changing it.
fn appearance(rig: &mut Rig) -> String {
    let summaries = rig.call(Summarize { with_offsets: true });
    let classic = rig.call(DescribeClassic(GROUP.into()));
    format!("{summaries:?} {classic:?} {:?}", rig.call(DescribeConsumer(GROUP.into())))
}

fn fail_over_unnoticed(rig: &mut Rig, random: &mut Rng) {
    let before = appearance(rig);
    let odds = random.u8(..3);
    rig.compact(|| random.u8(..2) < odds);
    rig.fail_over();
    assert!(rig.coordinator.is_committed(), "a new coordinator has nothing to repair");
    assert_eq!(appearance(rig), before);
}

/// Only some of the last step's records reach the log.
fn fail_over_abruptly(script: &mut Script, step: &str, random: &mut Rng) {
    let committed = script.rig.log.len();
    script.run(&format!("{step} lost=yes"));
    let kept = random.usize(committed..=script.rig.log.len());
    script.rig.log.truncate(kept);
    script.run("failover");
}

fn change_topics(script: &mut Script, random: &mut Rng) {
    let verb = random.choice(["create", "delete", "grow", "grow", "shrink"]).unwrap();
    let topic = random.choice(["t", "u", "v"]).unwrap();
    script.run(&format!("{verb} {topic} partitions=3 index={}", random.u8(..4)));
}

/// A running consumer.
struct Consumer {
    /// Its name in the script, which is new for each run.
    name: String,
    options: String,
    has_entered: bool,
    /// What it reads, which lags behind what it was told.
    owned: Share,
}

struct Consumers {
    script: Script,
    random: Rng,
    running: BTreeMap<&'static str, Consumer>,
    runs: usize,
}

impl Consumers {
    fn wishes(&mut self, place: &str) -> String {
        let topics =
            ["topics=t regex=", "topics=t,u regex=", "topics=v regex=", "topics= regex=[uv]"];
        let assignor = self.random.choice(["uniform", "range"]).unwrap();
        let instance = if place < "c" { format!("instance={place}") } else { String::new() };
        format!("{} assignor={assignor} {instance}", self.random.choice(topics).unwrap())
    }

    /// Its next heartbeat, which says everything. It first applies what it was last told.
    fn next_step(&mut self, place: &str) -> String {
        let Consumer { name, options, has_entered, owned } = self.running.get_mut(place).unwrap();
        let told = self.script.clients.get(name).filter(|_| *has_entered);
        let topics = told.iter().flat_map(|client| &client.assignment);
        *owned = topics.flat_map(|it| it.partitions.iter().map(|at| (it.topic_id, *at))).collect();
        format!("{} {name} rebalance=30000 {options}", if *has_entered { "ack" } else { "enter" })
    }

    fn beat(&mut self, place: &str) {
        let step = self.next_step(place);
        let answer = self.script.run(&step);
        // Nobody here is slow, so nothing but its own instance's last run keeps a member out.
        assert!(answer.contains("epoch") || answer.contains("UNRELEASED"), "{step}: {answer}");
        let consumer = self.running.get_mut(place).unwrap();
        consumer.has_entered = answer.contains("epoch");
        if consumer.has_entered {
            // It starts on new partitions at once, and is slow to let go of old ones.
            let topics = self.script.clients[&consumer.name].assignment.iter();
            consumer
                .owned
                .extend(topics.flat_map(|it| it.partitions.iter().map(|at| (it.topic_id, *at))));
        }
    }

    fn step(&mut self) {
        let place = self.random.choice(NAMES).unwrap();
        let (choice, options) = (self.random.u8(..20), self.wishes(place));
        let Some(consumer) = self.running.get_mut(place) else {
            self.runs += 1;
            let (name, owned) = (format!("{place}{}", self.runs), Share::new());
            self.running.insert(place, Consumer { name, options, has_entered: false, owned });
            return;
        };
        match choice {
            0 => consumer.options = options,
            1 | 2 => {
                let verb = if place < "c" && choice == 1 { "pause" } else { "exit" };
                self.script.run(&format!("{verb} {}", consumer.name));
                self.running.remove(place);
            }
            3 => change_topics(&mut self.script, &mut self.random),
            4 => fail_over_unnoticed(&mut self.script.rig, &mut self.random),
            5 | 6 => {
                let step = self.next_step(place);
                match choice {
                    5 => fail_over_abruptly(&mut self.script, &step, &mut self.random),
                    _ => drop(self.script.run(&format!("{step} lost=yes"))),
                }
                self.beat(place);
            }
            7 => drop(self.script.run(&format!("commit {} offset={}", consumer.name, self.runs))),
            8..=10 if consumer.has_entered => {
                let step = format!("pulse {} lost=yes", consumer.name);
                self.script.run(&step);
                self.beat(place);
            }
            _ => self.beat(place),
        }
    }

    /// All that is being read.
    fn check_owners(&self) -> Share {
        let mut all = Share::new();
        for slot in self.running.values().flat_map(|consumer| &consumer.owned) {
            assert!(all.insert(*slot), "{slot:?} has two owners");
        }
        all
    }

    fn settle(&mut self) {
        // Long enough for the places of static members that are away to be given up.
        for _ in 0..8 {
            for place in self.running.keys().copied().collect::<Vec<_>>() {
                self.beat(place);
                self.check_owners();
            }
            self.script.run("wait 10000");
        }
        let (state, cluster) = (self.script.run("show"), &self.script.rig.cluster);
        let expected = format!("consumer Stable with {}", self.running.len());
        assert!(state.starts_with(&expected) || self.running.is_empty(), "{state}");
        let options =
            self.running.values().map(|consumer| consumer.options.split(" assignor").next());
        let letters = options.flat_map(|it| it.unwrap().replace("topics", "").into_bytes());
        let topics = letters.filter_map(|letter| cluster.topic(&char::from(letter).to_string()));
        let wanted =
            topics.flat_map(|topic| topic.partitions().iter().map(|it| (topic.id, it.index)));
        assert_eq!(self.check_owners(), wanted.collect());
    }
}

#[test]
fn no_partition_has_two_owners_and_a_consumer_group_settles() {
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let (script, random) = (Script::new(Rig::new()), Rng::with_seed(seed));
        let mut group = Consumers { script, random, running: BTreeMap::new(), runs: 0 };
        for _ in 0..STEPS {
            group.step();
            group.check_owners();
        }
        group.settle();
    }
}

/// Classic members, each with the request that it would send next.
struct Classics {
    script: Script,
    /// `None` while it waits for an answer.
    next: BTreeMap<String, Option<&'static str>>,
    /// The generations that have had a leader.
    led: BTreeMap<i32, String>,
}

impl Classics {
    fn run(&mut self, step: &str) {
        for (name, answer) in self.script.run(step).split("; ").filter_map(|it| it.split_once(": "))
        {
            let client = self.script.clients.get_mut(name).unwrap();
            let verb = match answer {
                "ok" => "beat",
                _ if answer.starts_with("share") || answer.is_empty() => "beat",
                _ if answer.starts_with("range") => "sync",
                "UNKNOWN_MEMBER_ID" | "FENCED_INSTANCE_ID" => {
                    client.id.clear();
                    "join"
                }
                _ => "join",
            };
            if answer.contains("leads") {
                let leader = self.led.entry(client.epoch).or_insert(name.into());
                assert_eq!(leader, name, "generation {} has two leaders", client.epoch);
            }
            self.next.entry(name.into()).and_modify(|next| *next = Some(verb));
        }
    }

    fn next_step(&mut self, name: &str) -> Option<String> {
        let verb = (*self.next.entry(name.into()).or_insert(Some("join")))?;
        let instance = if name < "c" { format!("instance={name}") } else { String::new() };
        Some(format!("{verb} {name} protocols=range,sticky {instance}"))
    }

    fn act(&mut self, name: &str) {
        if let Some(step) = self.next_step(name) {
            self.next.insert(name.into(), None);
            self.run(&step);
        }
    }
}

#[test]
fn a_generation_has_one_leader_and_a_classic_group_settles() {
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let (script, mut random) = (Script::new(Rig::new()), Rng::with_seed(seed));
        let mut group = Classics { script, next: BTreeMap::new(), led: BTreeMap::new() };
        for _ in 0..STEPS {
            let name = random.choice(NAMES).unwrap();
            match (random.u8(..20), group.next_step(name)) {
                (0, Some(_)) => group.run(&format!("leave {name}")),
                (1, Some(_)) => {
                    group.script.clients.remove(name);
                    group.next.remove(name);
                }
                (2, Some(step)) => group.run(&format!("{step} lost=yes")),
                (3, Some(step)) => {
                    group.run(&format!("{step} lost=yes uncommitted=yes"));
                    group.run("failover");
                }
                (4, _) => {
                    // Members that have been in no generation, and their ids, are not stored.
                    let state = group.script.run("show");
                    if state.contains("Stable") || state.contains("Completing") {
                        fail_over_unnoticed(&mut group.script.rig, &mut random);
                        group.run("wait 0");
                    }
                }
                (5..=7, _) => group.run(&format!("wait {}", random.u32(..3000))),
                _ => group.act(name),
            }
        }
        for _ in 0..100 {
            NAMES.iter().for_each(|name| group.act(name));
            group.run("wait 1000");
        }
        group.script.check("show => classic Stable with 5");
        let epochs: BTreeSet<_> =
            group.script.clients.values().map(|client| client.epoch).collect();
        assert!(epochs.len() == 1 && group.next.values().all(|next| *next == Some("beat")));
    }
}
