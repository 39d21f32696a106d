//! Evening how many items each bin holds, in all and of each topic.

use std::collections::VecDeque;

use rustc_hash::FxHashSet;

use super::scale::{Axis, Entry, Scale};
use crate::Reason;

/// How many candidates a move is chosen from, before and after much work has been done.
const WIDE_CHOICE: usize = 128;
const NARROW_CHOICE: usize = 8;
const MUCH_WORK: usize = 500_000;
/// Spreading topics stops here. The next plan goes on from the layout that this one reaches.
const MOST_WORK: usize = 2_000_000;

pub(super) fn even<A: Axis>(scale: &mut Scale, axis: &mut A) {
    let bins = scale.used();
    let mut search = Search { scale, axis, bins, dead_ends: FxHashSet::default() };
    // Each move lowers the totals' strain, or else keeps it and lowers the topics'. So this ends.
    while search.even_totals() || search.spread_topics() {}
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Target {
    Bin(usize),
    Rack(usize),
}

struct Search<'a, A> {
    scale: &'a mut Scale,
    axis: &'a mut A,
    bins: Vec<usize>,
    /// Where nothing in a bin could go, when that was last tried in this round.
    dead_ends: FxHashSet<(usize, Target)>,
}

impl<A: Axis> Search<'_, A> {
    /// Whether anything moved.
    fn even_totals(&mut self) -> bool {
        self.dead_ends.clear();
        let mut givers = self.bins.clone();
        givers.retain(|&bin| !self.scale.bins[bin].items.is_empty());
        let mut has_moved = false;
        loop {
            let scale = &*self.scale;
            let strain = |bin: usize, more| scale.strain(bin, scale.bins[bin].count + more);
            let fullest =
                givers.iter().copied().max_by(|&a, &b| strain(a, 0).total_cmp(&strain(b, 0)));
            let Some(from) = fullest else { return has_moved };
            self.bins.sort_by(|&a, &b| strain(a, 1).total_cmp(&strain(b, 1)));
            if scale.count_gain(from, self.bins[0]) <= 0.0 {
                return has_moved;
            }
            if self.route(from).is_some_and(|route| self.follow(&route)) {
                has_moved = true;
            } else {
                givers.retain(|&bin| bin != from);
            }
        }
    }

    /// The shortest chain of moves that ends in a bin emptier than `start`, last move first.
    fn route(&mut self, start: usize) -> Option<Vec<(usize, usize)>> {
        let (takers, mut unseen): (Vec<_>, Vec<_>) =
            self.bins.iter().partition(|&&bin| self.scale.count_gain(start, bin) > 0.0);
        unseen.retain(|&bin| bin != start);
        let mut hops: Vec<(usize, usize)> = Vec::new();
        let mut queue = VecDeque::from([start]);
        while let Some(from) = queue.pop_front() {
            if let Some(&to) = takers.iter().find(|&&to| self.choose(from, to, 1).is_some()) {
                let into = |bin| hops.iter().copied().find(|&(_, to)| to == bin);
                return Some(std::iter::successors(Some((from, to)), |hop| into(hop.0)).collect());
            }
            for to in unseen.extract_if(.., |&mut to| self.choose(from, to, 1).is_some()) {
                hops.push((from, to));
                queue.push_back(to);
            }
        }
        None
    }

    fn follow(&mut self, route: &[(usize, usize)]) -> bool {
        for &(from, to) in route {
            let Some(position) = self.choose(from, to, self.choice()) else {
                self.scale.undo(self.axis);
                return false;
            };
            self.scale.shift(self.axis, position, from, to);
        }
        self.scale.keep(self.axis, Reason::Counts);
        true
    }

    fn choice(&self) -> usize {
        if self.scale.work < MUCH_WORK { WIDE_CHOICE } else { NARROW_CHOICE }
    }

    /// The position of the best among the first `choice` items that can make the move.
    fn choose(&mut self, from: usize, to: usize, mut choice: usize) -> Option<usize> {
        let targets = [Target::Bin(to), Target::Rack(self.scale.bins[to].rack)];
        if targets.iter().any(|&target| self.dead_ends.contains(&(from, target))) {
            return None;
        }
        let (mut best, mut is_rack_closed) = (None, true);
        for position in self.scale.tour(from) {
            self.scale.work += 1;
            let item = self.scale.bins[from].items[position];
            let entry = self.axis.entry(item.partition, from, to);
            is_rack_closed &= entry == Entry::RackRefused;
            if entry == Entry::Allowed {
                let appeal = self.axis.appeal(item.partition, from, to);
                let gain = self.scale.topic_gain(item.topic, from, to);
                let merit = (appeal.is_free, gain, appeal.rank);
                if best.is_none_or(|(most, _)| merit > most) {
                    best = Some((merit, position));
                }
                choice -= 1;
                if choice == 0 {
                    break;
                }
            }
        }
        if best.is_none() {
            self.dead_ends.insert((from, targets[usize::from(is_rack_closed)]));
        }
        best.map(|(_, position)| position)
    }

    /// Whether anything moved. No total becomes less even.
    fn spread_topics(&mut self) -> bool {
        let mut members = vec![Vec::new(); self.scale.topics()];
        for &bin in &self.bins {
            // A bin's only one of a topic belongs there as much as anywhere.
            let items = self.scale.bins[bin].items.iter();
            for item in
                items.filter(|it| self.scale.topic_count(it.topic, bin) > 1 + A::TOPIC_SLACK)
            {
                members[item.topic].push((bin, item.partition));
            }
        }
        let mut has_moved = false;
        for (topic, members) in members.into_iter().enumerate() {
            let mut takers = Vec::new();
            for (from, partition) in members {
                if self.scale.work > MOST_WORK {
                    return has_moved;
                }
                let scale = &*self.scale;
                let strain = |bin, more| scale.strain(bin, scale.topic_count(topic, bin) + more);
                let slack = A::TOPIC_SLACK + scale.topic_count(topic, from) / 8;
                if takers.is_empty() {
                    takers.clone_from(&self.bins);
                    takers.sort_by(|&a, &b| strain(a, 1).total_cmp(&strain(b, 1)));
                }
                let gainful =
                    takers.iter().take_while(|&&to| strain(to, 1 + slack) < strain(from, 0));
                let gainful: Vec<_> = gainful.copied().collect();
                if gainful.into_iter().any(|to| self.trade(partition, from, to)) {
                    has_moved = true;
                    takers.clear();
                }
            }
        }
        has_moved
    }

    /// Moves the item, and another back if the totals need that.
    fn trade(&mut self, partition: usize, from: usize, to: usize) -> bool {
        self.scale.work += 1;
        if self.axis.entry(partition, from, to) != Entry::Allowed {
            return false;
        }
        let Some(position) = self.scale.position(from, partition) else { return false };
        let needs_return = self.scale.count_gain(from, to) < 0.0;
        self.scale.shift(self.axis, position, from, to);
        if needs_return {
            let harmless = self.scale.tour(to).find(|&position| {
                self.scale.work += 1;
                let item = self.scale.bins[to].items[position];
                self.scale.topic_gain(item.topic, to, from) >= 0.0
                    && self.axis.entry(item.partition, to, from) == Entry::Allowed
            });
            let Some(position) = harmless else {
                self.scale.undo(self.axis);
                return false;
            };
            self.scale.shift(self.axis, position, to, from);
        }
        self.scale.keep(self.axis, Reason::Topic);
        true
    }
}
