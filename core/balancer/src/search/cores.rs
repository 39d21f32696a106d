//! Choosing a core for every replica, once the brokers are chosen.

use millrace_metadata::CoreId;

use super::board::Board;
use super::loads::{self, Gain};
use super::scale::{Appeal, Axis, Bin, Entry, Item, Scale};
use super::{Goal, counts};
use crate::{Assignment, BrokerState, ExpectedLayout, Place, Reason, ReplicaState};

pub(super) fn arrange(board: &Board<'_>, gain: Gain) -> ExpectedLayout {
    let mut held = vec![Vec::new(); board.holdings.len()];
    let mut assignments = Vec::with_capacity(board.rows.len());
    for (partition, row) in board.rows.iter().enumerate() {
        let places = row.brokers.iter().enumerate().map(|(rank, &broker)| {
            let original = board.original(partition, broker);
            let is_movable = original.is_none_or(|replica| {
                !board.partition(partition).is_fixed && replica.state == ReplicaState::InSync
            });
            let core = original.map(|replica| replica.place.core);
            held[broker].push(Seat {
                partition,
                rank,
                topic: row.topic,
                cost: board.cost(partition, rank == 0),
                core: core.map(|core| core.0.into()),
                is_new: original.is_none(),
                moves_for: match original {
                    _ if !is_movable => None,
                    _ if !row.is_busy => Some(Goal::Counts),
                    Some(replica) if replica.is_cooling.cores => None,
                    _ => Some(Goal::Load),
                },
                reason: None,
            });
            Place { broker: board.current.brokers[broker].id, core: core.unwrap_or_default() }
        });
        assignments.push(Assignment { places: places.collect(), reasons: row.reasons });
    }

    for (broker, seats) in board.current.brokers.iter().zip(held) {
        if broker.state == BrokerState::Away || broker.cores == 0 {
            continue;
        }
        let mut cores = Cores { count: broker.cores.into(), seats };
        cores.seat_newcomers();
        if cores.seats.iter().any(|seat| seat.moves_for == Some(Goal::Load)) {
            loads::even(&mut cores.scale(Goal::Load), &mut cores, gain);
        }
        counts::even(&mut cores.scale(Goal::Counts), &mut cores);
        for seat in cores.seats {
            let assignment = &mut assignments[seat.partition];
            assignment.places[seat.rank].core = CoreId(seat.core.unwrap_or(0) as u16);
            assignment.reasons.cores = seat.reason.unwrap_or(assignment.reasons.cores);
        }
    }
    ExpectedLayout { assignments }
}

/// One replica on the broker at hand.
#[derive(Clone)]
struct Seat {
    partition: usize,
    rank: usize,
    topic: usize,
    cost: f64,
    core: Option<usize>,
    is_new: bool,
    moves_for: Option<Goal>,
    reason: Option<Reason>,
}

/// Its items go by their positions in `seats`.
struct Cores {
    count: usize,
    seats: Vec<Seat>,
}

impl Cores {
    /// The heaviest first, each on the core with the least load or else the fewest replicas.
    fn seat_newcomers(&mut self) {
        let mut totals = vec![(0.0, 0_usize); self.count];
        let mut newcomers = Vec::new();
        for seat in &mut self.seats {
            match seat.core {
                None => newcomers.push(seat),
                Some(core) => totals.get_mut(core).into_iter().for_each(|(load, count)| {
                    *load += seat.cost;
                    *count += 1;
                }),
            }
        }
        newcomers.sort_by(|a, b| b.cost.total_cmp(&a.cost));
        for seat in newcomers {
            let key = |&core: &usize| {
                let (load, count): (f64, _) = totals[core];
                (if seat.cost > 0.0 { load.to_bits() } else { 0 }, count)
            };
            let core = (0..self.count).min_by_key(key).expect("the broker has a core");
            totals[core] = (totals[core].0 + seat.cost, totals[core].1 + 1);
            seat.core = Some(core);
        }
    }

    fn scale(&self, goal: Goal) -> Scale {
        let mut scale = Scale::new((0..self.count).map(|core| Bin::new(1.0, core)).collect());
        for (at, seat) in self.seats.iter().enumerate() {
            let Some(core) = seat.core.filter(|&core| core < self.count) else { continue };
            let item =
                Item { partition: at, topic: scale.enter_topic(seat.topic), cost: seat.cost };
            scale.add(core, item, seat.moves_for == Some(goal));
            scale.bins[core].load += seat.cost;
        }
        scale
    }
}

impl Axis for Cores {
    fn entry(&self, _seat: usize, _from: usize, _to: usize) -> Entry {
        Entry::Allowed
    }

    fn appeal(&self, seat: usize, _from: usize, _to: usize) -> Appeal {
        let seat = &self.seats[seat];
        Appeal { is_free: seat.is_new || seat.reason.is_some(), rank: (seat.rank > 0).into() }
    }

    fn shift(&mut self, seat: usize, _from: usize, to: usize) {
        self.seats[seat].core = Some(to);
    }

    fn explain(&mut self, seat: usize, reason: Reason) {
        self.seats[seat].reason = Some(reason);
    }
}
