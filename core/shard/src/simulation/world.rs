//! Simulated time, the queue of what happens next, and the trace.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::time::{Duration, Instant};

use rustc_hash::FxHasher;

use super::cleaning::Cleaning;
use super::consumer::Consumer;
use super::damage::Harm;
use super::history::History;
use super::network::Network;
use super::node::{Node, Place};
use super::observer::Observer;
use super::producer::Producer;
use super::transactions::Transacting;
use crate::Now;
use crate::transactions::Bug;

pub(super) type Action = Box<dyn FnOnce(&mut World)>;

/// A fault that is put back into every shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Planted {
    TruncatesToWatermark,
    InTransactions(Bug),
}

pub(super) struct World {
    pub random: fastrand::Rng,
    /// Since the run began.
    pub time: Duration,
    pub nodes: Vec<Node>,
    pub network: Network,
    pub observer: Observer,
    pub producers: Vec<Producer>,
    pub consumers: Vec<Consumer>,
    /// One for each partition.
    pub histories: Vec<History>,
    pub cleaning: Cleaning,
    pub transacting: Transacting,
    pub harm: Harm,
    pub is_stormy: bool,
    pub planted: Option<Planted>,
    pub reached: BTreeMap<&'static str, u64>,
    origin: Instant,
    /// By time, and then in the order of scheduling.
    agenda: BTreeMap<(Duration, u64), Action>,
    scheduled: u64,
    trace: FxHasher,
    prints_trace: bool,
}

impl World {
    pub(super) fn new(seed: u64, planted: Option<Planted>) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        Self {
            nodes: (0..random.usize(3..=4)).map(|_| Node::new(&mut random)).collect(),
            histories: (0..random.usize(1..=4)).map(|_| History::default()).collect(),
            cleaning: Cleaning::pick(&mut random),
            transacting: match super::has_transactions(seed) {
                true => Transacting::pick(&mut random),
                false => Transacting::default(),
            },
            random,
            time: Duration::ZERO,
            network: Network::default(),
            observer: Observer::default(),
            producers: Vec::new(),
            consumers: Vec::new(),
            harm: Harm::default(),
            is_stormy: false,
            planted,
            reached: BTreeMap::new(),
            origin: Instant::now(),
            agenda: BTreeMap::new(),
            scheduled: 0,
            trace: FxHasher::default(),
            prints_trace: std::env::var_os("MILLRACE_TRACE").is_some(),
        }
    }

    pub(super) fn now(&self) -> Now {
        Now { instant: self.origin + self.time, timestamp: self.time.as_millis() as i64 }
    }

    /// A random time of up to so many milliseconds.
    pub(super) fn up_to(&mut self, milliseconds: u64) -> Duration {
        Duration::from_micros(self.random.u64(1..=milliseconds * 1000))
    }

    /// True once in `times`, and only while there are faults.
    pub(super) fn is_unlucky(&mut self, times: u32) -> bool {
        self.is_stormy && self.random.u32(..times) == 0
    }

    pub(super) fn after(&mut self, delay: Duration, action: impl FnOnce(&mut Self) + 'static) {
        self.scheduled += 1;
        self.agenda.insert((self.time + delay, self.scheduled), Box::new(action));
    }

    /// Something that a core does: never if its process has ended, and late if it is frozen.
    pub(super) fn on(
        &mut self,
        place: Place,
        delay: Duration,
        action: impl FnOnce(&mut Self) + 'static,
    ) {
        self.after(delay, move |world| world.run_on(place, Box::new(action)));
    }

    pub(super) fn run_for(&mut self, duration: Duration) {
        let end = self.time + duration;
        while let Some(next) = self.agenda.first_entry().filter(|next| next.key().0 <= end) {
            next.key().hash(&mut self.trace);
            self.time = next.key().0;
            next.remove()(self);
        }
        self.time = end;
    }

    pub(super) fn note(&mut self, what: fmt::Arguments<'_>) {
        what.to_string().hash(&mut self.trace);
        self.note_aside(what);
    }

    /// For what costs too much to format unless somebody reads it.
    pub(super) fn note_aside(&self, what: fmt::Arguments<'_>) {
        if self.prints_trace {
            println!("{:10.6} {what}", self.time.as_secs_f64());
        }
    }

    pub(super) fn reach(&mut self, goal: &'static str, times: impl Into<u64>) {
        let times = times.into();
        if times > 0 {
            *self.reached.entry(goal).or_default() += times;
        }
    }

    /// Covers every note, and the time and order of every event.
    pub(super) fn trace_hash(&self) -> u64 {
        self.trace.finish()
    }
}
