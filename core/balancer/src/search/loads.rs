//! Evening the load on bins, if that gains enough.
//!
//! The search goes much nearer to even than the least gain that starts it. That gap is what keeps
//! noise from causing moves.

use rustc_hash::FxHashSet;

use super::scale::{Axis, Bin, Entry, Item, Scale};
use crate::Reason;

/// A bin this near to the mean is even enough.
const TOLERANCE: f64 = 0.02;
/// A change in a bin's load of less than this share of a core is not worth a move.
const LEAST_CPU: f64 = 0.0005;
/// How many items a move is chosen from, and how many on each side an exchange is.
const MOVE_CHOICE: usize = 128;
const EXCHANGE_CHOICE: usize = 32;
/// The search stops when it has looked at this many items, and so many more for each that there is.
const BASE_WORK: usize = 50_000;
const WORK_PER_ITEM: usize = 16;
/// A move that crowds its topic must be this much better than one that does not.
const CROWDING_PENALTY: f64 = 1.1;

/// The least relative change in the load of the busiest bin, or of the second busiest and so on.
#[derive(Clone, Copy, Debug)]
pub(super) struct Gain(f64);

impl Gain {
    pub(super) fn new(least: f64, is_unfinished: bool) -> Self {
        Self(if is_unfinished { TOLERANCE } else { least })
    }
}

pub(super) fn even(scale: &mut Scale, axis: &mut impl Axis, gain: Gain) {
    let mut bins = scale.used();
    let total = |of: fn(&Bin) -> f64| -> f64 { bins.iter().map(|&bin| of(&scale.bins[bin])).sum() };
    let mean = total(|bin| bin.load) / total(|bin| bin.weight);
    let budget = BASE_WORK + WORK_PER_ITEM * total(|bin| bin.items.len() as f64) as usize;
    sort(scale, &mut bins);
    let before: Vec<_> = bins.iter().map(|&bin| scale.bins[bin].level()).collect();
    if before.iter().all(|level| (level - mean).abs() <= gain.0 * mean) {
        return;
    }

    // Pairs that had nothing to trade. A move can change that, so all get a second chance.
    let mut spent = FxHashSet::default();
    let mut has_moved = false;
    while scale.work < budget {
        if improve(scale, axis, &bins, mean, &mut spent, budget) {
            has_moved = true;
            sort(scale, &mut bins);
        } else if std::mem::take(&mut has_moved) {
            spent.clear();
        } else {
            break;
        }
    }

    let is_worthwhile = bins.iter().zip(before).any(|(&bin, before)| {
        let change = (scale.bins[bin].level() - before).abs();
        change >= gain.0 * mean.max(before) && change * scale.bins[bin].weight >= LEAST_CPU
    });
    if is_worthwhile { scale.keep(axis, Reason::Load) } else { scale.undo(axis) }
}

/// The busiest first.
fn sort(scale: &Scale, bins: &mut [usize]) {
    bins.sort_by(|&a, &b| scale.bins[b].level().total_cmp(&scale.bins[a].level()));
}

/// Makes one move or exchange, between bins as far apart as possible.
fn improve(
    scale: &mut Scale,
    axis: &mut impl Axis,
    bins: &[usize],
    mean: f64,
    spent: &mut FxHashSet<(usize, usize)>,
    budget: usize,
) -> bool {
    let margin = TOLERANCE * mean;
    for &from in bins {
        for &to in bins.iter().rev() {
            let (high, low) = (scale.bins[from].level(), scale.bins[to].level());
            let are_even = high - low <= margin || high <= mean + margin && low >= mean - margin;
            if are_even || scale.bins[from].items.is_empty() || scale.work >= budget {
                break;
            }
            if spent.contains(&(from, to)) {
                continue;
            }
            if trade(scale, axis, from, to) {
                return true;
            }
            spent.insert((from, to));
        }
    }
    false
}

fn trade(scale: &mut Scale, axis: &mut impl Axis, from: usize, to: usize) -> bool {
    let (giver, taker) = (&scale.bins[from], &scale.bins[to]);
    // The load that would level the two, and how much nearer to level another amount brings them.
    let ideal = (giver.level() - taker.level()) / (giver.weight.recip() + taker.weight.recip());
    let progress = |amount: f64| ideal - (ideal - amount).abs();

    let offers = candidates(scale, axis, from, to, MOVE_CHOICE);
    let useful = offers.iter().filter(|(_, item)| progress(item.cost) > item.cost / 10.0);
    let merits = useful.map(|&(position, item)| {
        let crowds = scale.topic_gain(item.topic, from, to) < 0.0;
        let burden = axis.burden(item.partition) * if crowds { CROWDING_PENALTY } else { 1.0 };
        (progress(item.cost) / burden, position)
    });
    if let Some((_, position)) = merits.max_by(|a, b| a.0.total_cmp(&b.0)) {
        scale.shift(axis, position, from, to);
        return true;
    }
    if offers.is_empty() {
        return false;
    }

    let returns = candidates(scale, axis, to, from, EXCHANGE_CHOICE);
    let offers = &offers[..offers.len().min(EXCHANGE_CHOICE)];
    scale.work += offers.len() * returns.len() / 8;
    let pairs = offers.iter().flat_map(|offer| returns.iter().map(move |back| (offer, back)));
    let merits = pairs.map(|(offer, back)| (progress(offer.1.cost - back.1.cost), offer.0, back.0));
    match merits.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((progress, offer, back)) if progress > ideal / 4.0 => {
            scale.shift(axis, offer, from, to);
            scale.shift(axis, back, to, from);
            true
        }
        _ => false,
    }
}

/// Up to `most` items that can make the move, with their positions.
fn candidates(
    scale: &mut Scale,
    axis: &impl Axis,
    from: usize,
    to: usize,
    most: usize,
) -> Vec<(usize, Item)> {
    let mut seen = 1;
    let items = scale.tour(from).map(|position| (position, scale.bins[from].items[position]));
    let allowed = items.take(8 * most).filter(|(_, item)| {
        seen += 1;
        item.cost > 0.0 && axis.entry(item.partition, from, to) == Entry::Allowed
    });
    let found = allowed.take(most).collect();
    scale.work += seen;
    found
}
