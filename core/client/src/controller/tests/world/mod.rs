//! A cluster of tasks from a seed: break it, heal it, and demand that it settles.

mod brokers;
mod candidate;
mod host;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::{member, names};
use crate::controller::records::Body;
use brokers::{Brokers, Write};
use candidate::Candidate;
use host::Host;

const STEP: Duration = Duration::from_millis(20);
/// Of a fault or a delay. It is longer than a lease and the leader's margin.
const LONGEST_MS: u64 = 5_000;
/// Nobody offers `z`.
const TASKS: [&str; 7] = ["a", "b", "c", "d", "e", "f", "z"];
const OFFERS: [(&str, &str); 3] = [("w1", "a b c d e f"), ("w2", "a b c d e f"), ("w3", "a b c")];

/// The invariant that was broken.
pub(super) type Outcome<T> = Result<T, &'static str>;

fn ensure(holds: bool, otherwise: &'static str) -> Outcome<()> {
    if holds { Ok(()) } else { Err(otherwise) }
}

/// A mistake to plant around the state machines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Bug {
    JudgesWhileLagging,
    OutlivesLease,
    ReportsStopEarly,
    NoFencing,
    OneKeyForEachToken,
    CommitsFirst,
}

/// How often the hard cases came up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Seen {
    pub(super) starts: u32,
    pub(super) late_assignments: u32,
    pub(super) late_commits: u32,
    pub(super) gaps: u32,
}

struct Surroundings {
    now: Instant,
    random: Rng,
    brokers: Brokers,
    is_stormy: bool,
    bug: Option<Bug>,
}

impl Surroundings {
    fn a_while(&mut self) -> Instant {
        self.now + Duration::from_millis(self.random.u64(..LONGEST_MS))
    }

    fn send(&mut self, write: Write) -> usize {
        let is_held_up = self.is_stormy && self.random.u8(..20) == 0;
        let soon = self.now + STEP * self.random.u32(..4);
        let arrival = if is_held_up { self.a_while() } else { soon };
        self.brokers.send(write, arrival)
    }
}

/// When each of a process's troubles ends.
#[derive(Default)]
struct Health {
    frozen: Option<Instant>,
    cut: Option<Instant>,
    /// A leader's inputs stall, or a worker's assignments, while all else works.
    lagging: Option<Instant>,
}

impl Health {
    fn is_frozen(&self, now: Instant) -> bool {
        self.frozen > Some(now)
    }

    fn is_cut(&self, now: Instant) -> bool {
        self.cut > Some(now)
    }

    fn lags(&self, now: Instant) -> bool {
        self.lagging > Some(now)
    }

    /// Whether an answer from the brokers reaches it in this step.
    fn is_served(&self, around: &mut Surroundings) -> bool {
        !self.is_frozen(around.now) && !self.is_cut(around.now) && around.random.u8(..4) > 0
    }

    fn harm(&mut self, around: &mut Surroundings) {
        let troubles = [&mut self.frozen, &mut self.cut, &mut self.lagging];
        *around.random.choice(troubles).unwrap() = Some(around.a_while());
    }
}

struct World {
    around: Surroundings,
    candidates: [Candidate; 3],
    /// By the group.
    chosen: Option<usize>,
    hosts: Vec<Host>,
    births: u32,
}

pub(super) fn simulate(seed: u64, bug: Option<Bug>) -> Outcome<Seen> {
    let (now, random, brokers) = (Instant::now(), Rng::with_seed(seed), Brokers::default());
    let around = Surroundings { now, random, brokers, is_stormy: true, bug };
    let mut world = World {
        around,
        candidates: Default::default(),
        chosen: Some(0),
        hosts: Vec::new(),
        births: 0,
    };
    (0..OFFERS.len()).for_each(|index| world.add_host(index));
    world.run(Duration::from_secs(40))?;

    world.around.is_stormy = false;
    world.chosen.get_or_insert(0);
    world.run(Duration::from_secs(20))?;
    // The keys that late writes left go with the next assignment.
    world.command();
    world.run(Duration::from_secs(4))?;
    let starts = world.around.brokers.seen.starts;
    world.check_settled()?;

    // A cluster at rest has no need of its leader, and a new one changes nothing.
    let successor = world.chosen.take().map(|last| (last + 1) % world.candidates.len());
    world.run(Duration::from_secs(4))?;
    world.chosen = successor;
    world.run(Duration::from_secs(5))?;
    ensure(world.around.brokers.seen.starts == starts, "a change of leader restarted a task")?;
    world.check_settled()?;
    Ok(world.around.brokers.seen)
}

impl World {
    fn add_host(&mut self, index: usize) {
        self.births += 1;
        let (name, offers) = OFFERS[index];
        let member = member(name, &format!("{:04}", self.births));
        self.hosts.push(Host::new(member, names(offers), &self.around));
    }

    fn command(&mut self) {
        let Surroundings { random, brokers, .. } = &mut self.around;
        let task = TASKS[random.usize(..TASKS.len())].into();
        brokers.commands.push(if random.u8(..3) > 0 {
            Body::Start { task }
        } else {
            Body::Stop { task }
        });
    }

    fn run(&mut self, time: Duration) -> Outcome<()> {
        let end = self.around.now + time;
        while self.around.now < end {
            self.around.now += STEP;
            let now = self.around.now;
            if self.around.is_stormy {
                self.disturb();
            }
            self.around.brokers.land(now)?;
            for (index, candidate) in self.candidates.iter_mut().enumerate() {
                candidate.step(self.chosen == Some(index), &mut self.around)?;
            }
            self.hosts.iter_mut().try_for_each(|host| host.step(&mut self.around))?;
            self.hosts.retain(|host| host.is_alive() || host.running(now).next().is_some());
            let mut running = BTreeSet::new();
            let mut all = self.hosts.iter().flat_map(|host| host.running(now));
            ensure(all.all(|task| running.insert(task)), "a task ran on two workers")?;
        }
        Ok(())
    }

    fn disturb(&mut self) {
        let random = &mut self.around.random;
        let (candidate, host) = (random.usize(..3), random.usize(..self.hosts.len().max(1)));
        let (name, event) = (random.usize(..OFFERS.len()), random.u32(..2_000));
        let is_crowded = self.hosts.len() > OFFERS.len();
        match (event, self.hosts.get_mut(host)) {
            (0..100, _) => self.command(),
            (100..102, _) => (0..30).for_each(|_| self.command()),
            (102..142, _) => self.around.brokers.compact(60, &mut self.around.random),
            (142..149, _) => self.chosen = Some(candidate),
            (149..150, _) => self.chosen = None,
            (150..152, _) => self.candidates[candidate] = Candidate::default(),
            (152..164, _) => self.candidates[candidate].health.harm(&mut self.around),
            (164..174, Some(host)) => host.health.harm(&mut self.around),
            (174..176, Some(host)) => host.kill(),
            (176..178, Some(host)) => host.close(),
            // Its name may still be in use.
            (178..186, _) if !is_crowded => self.add_host(name),
            _ => {}
        }
    }

    fn check_settled(&mut self) -> Outcome<()> {
        let Surroundings { now, random, brokers, .. } = &mut self.around;
        brokers.compact(100, random);
        ensure(brokers.assignments.len() <= 3, "old terms' keys were left")?;
        let count = brokers.commands.len();
        ensure(brokers.committed.commands == Some(count as i64), "commands were not committed")?;

        let serving: BTreeMap<_, _> = self.hosts.iter().map(|host| (&host.name, host)).collect();
        let mut expected = brokers.started(count);
        expected.retain(|task| serving.values().any(|host| host.offers.contains(*task)));
        let running: BTreeSet<_> = self.hosts.iter().flat_map(|host| host.running(*now)).collect();
        ensure(running == expected, "the tasks did not converge")?;
        let load = |host: &Host| host.running(*now).count();
        let is_even = self.hosts.iter().all(|host| {
            let could_relieve =
                |other: &&Host| host.running(*now).any(|t| other.offers.contains(t));
            serving
                .values()
                .copied()
                .filter(could_relieve)
                .all(|other| load(host) < load(other) + 2)
        });
        ensure(is_even, "the tasks are not spread evenly")
    }
}
