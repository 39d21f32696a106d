//! Bins that hold items, which is all that the evening algorithms know of brokers and cores.

use std::ops::Range;

use crate::Reason;

/// A replica or a leadership that may be moved.
#[derive(Clone, Copy, Debug)]
pub(super) struct Item {
    pub(super) partition: usize,
    /// Numbered from 0 within the scale.
    pub(super) topic: usize,
    /// The load that goes with it.
    pub(super) cost: f64,
}

#[derive(Clone, Debug)]
pub(super) struct Bin {
    pub(super) weight: f64,
    pub(super) rack: usize,
    /// An unused bin neither gives nor takes.
    pub(super) is_used: bool,
    /// This and the load cover what cannot be moved too.
    pub(super) count: usize,
    pub(super) load: f64,
    pub(super) items: Vec<Item>,
}

impl Bin {
    pub(super) fn new(weight: f64, rack: usize) -> Self {
        Self { weight, rack, is_used: true, count: 0, load: 0.0, items: Vec::new() }
    }

    pub(super) fn level(&self) -> f64 {
        self.load / self.weight
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Entry {
    Allowed,
    Refused,
    /// By every bin in that rack.
    RackRefused,
}

/// Which of several equally useful moves to make. Higher is better.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Appeal {
    /// It adds no step to the plan.
    pub(super) is_free: bool,
    pub(super) rank: i64,
}

/// What it means to move an item from one bin to another.
pub(super) trait Axis {
    /// How much further apart than one a topic's counts may be before that is worth a move.
    const TOPIC_SLACK: usize = 0;

    fn entry(&self, partition: usize, from: usize, to: usize) -> Entry;
    fn appeal(&self, partition: usize, from: usize, to: usize) -> Appeal;
    /// The opposite shift undoes it.
    fn shift(&mut self, partition: usize, from: usize, to: usize);
    /// Notes why a shift was made, once it is certain to stay.
    fn explain(&mut self, partition: usize, reason: Reason);

    /// How dear the move is, where that of an empty partition is 1.
    fn burden(&self, _partition: usize) -> f64 {
        1.0
    }
}

#[derive(Clone, Copy, Debug)]
struct Shift {
    item: Item,
    from: usize,
    to: usize,
}

pub(super) struct Scale {
    pub(super) bins: Vec<Bin>,
    /// By topic, then bin. A topic has too few partitions to overflow it.
    topic_counts: Vec<u16>,
    last_topic: Option<usize>,
    /// Neither kept nor undone yet.
    tentative: Vec<Shift>,
    /// How many items have been looked at. It stands in for the time taken.
    pub(super) work: usize,
}

impl Scale {
    pub(super) fn new(bins: Vec<Bin>) -> Self {
        Self { bins, topic_counts: Vec::new(), last_topic: None, tentative: Vec::new(), work: 0 }
    }

    /// The scale's number for a topic. All of one topic must be added before the next.
    pub(super) fn enter_topic(&mut self, topic: usize) -> usize {
        if self.last_topic.replace(topic) != Some(topic) {
            self.topic_counts.resize(self.topic_counts.len() + self.bins.len(), 0);
        }
        self.topics() - 1
    }

    /// Counts the item, but not its load.
    pub(super) fn add(&mut self, bin: usize, item: Item, is_movable: bool) {
        self.topic_counts[item.topic * self.bins.len() + bin] += 1;
        let bin = &mut self.bins[bin];
        bin.count += 1;
        if is_movable && bin.is_used {
            bin.items.push(item);
        }
    }

    pub(super) fn topics(&self) -> usize {
        self.topic_counts.len() / self.bins.len().max(1)
    }

    pub(super) fn topic_count(&self, topic: usize, bin: usize) -> usize {
        self.topic_counts[topic * self.bins.len() + bin].into()
    }

    pub(super) fn used(&self) -> Vec<usize> {
        (0..self.bins.len()).filter(|&bin| self.bins[bin].is_used).collect()
    }

    /// What the bin's last of `count` items adds to the sum of squared counts over weights. That
    /// sum is least when counts follow weights, and every move for counts lowers it.
    pub(super) fn strain(&self, bin: usize, count: usize) -> f64 {
        (2.0 * count as f64 - 1.0) / self.bins[bin].weight
    }

    pub(super) fn count_gain(&self, from: usize, to: usize) -> f64 {
        self.strain(from, self.bins[from].count) - self.strain(to, self.bins[to].count + 1)
    }

    pub(super) fn topic_gain(&self, topic: usize, from: usize, to: usize) -> f64 {
        self.strain(from, self.topic_count(topic, from))
            - self.strain(to, self.topic_count(topic, to) + 1)
    }

    /// The positions of all the bin's items, from a different start each time, so that a search
    /// that stops early does not always see the same ones.
    pub(super) fn tour(&self, bin: usize) -> std::iter::Chain<Range<usize>, Range<usize>> {
        let length = self.bins[bin].items.len();
        let start = self.work.wrapping_mul(7919).checked_rem(length).unwrap_or(0);
        (start..length).chain(0..start)
    }

    /// Moves an item tentatively. Only the last of the items in `from` changes its position.
    pub(super) fn shift(&mut self, axis: &mut impl Axis, position: usize, from: usize, to: usize) {
        let item = self.carry(axis, position, from, to);
        self.tentative.push(Shift { item, from, to });
    }

    pub(super) fn keep(&mut self, axis: &mut impl Axis, reason: Reason) {
        self.tentative.drain(..).for_each(|shift| axis.explain(shift.item.partition, reason));
    }

    pub(super) fn undo(&mut self, axis: &mut impl Axis) {
        while let Some(Shift { item, from, to }) = self.tentative.pop() {
            let position = self.position(to, item.partition).expect("it was put there");
            self.carry(axis, position, to, from);
        }
    }

    pub(super) fn position(&self, bin: usize, partition: usize) -> Option<usize> {
        self.bins[bin].items.iter().rposition(|item| item.partition == partition)
    }

    fn carry(&mut self, axis: &mut impl Axis, position: usize, from: usize, to: usize) -> Item {
        let item = self.bins[from].items.swap_remove(position);
        self.bins[from].count -= 1;
        self.bins[from].load -= item.cost;
        self.topic_counts[item.topic * self.bins.len() + from] -= 1;
        self.add(to, item, true);
        self.bins[to].load += item.cost;
        axis.shift(item.partition, from, to);
        item
    }
}
