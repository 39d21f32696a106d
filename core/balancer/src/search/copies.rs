//! Moving replicas between brokers.

use super::Goal;
use super::board::Board;
use super::scale::{Appeal, Axis, Entry, Item, Scale};
use crate::Reason;

/// Replicas smaller than this are all equally cheap to copy.
const SMALL_BYTES: u64 = 256 << 20;

pub(super) struct Copies<'a, 'b>(pub(super) &'a mut Board<'b>);

impl Copies<'_, '_> {
    pub(super) fn scale(board: &Board<'_>, goal: Goal) -> Scale {
        let mut scale = Scale::new(board.bins());
        for (partition, row) in board.rows.iter().enumerate() {
            let topic = scale.enter_topic(row.topic);
            let replicas = &board.partition(partition).replicas;
            let serves_goal = match goal {
                Goal::Counts => !row.is_busy,
                Goal::Load => row.is_busy && replicas.iter().all(|each| !each.is_cooling.brokers),
            };
            // The lead can go to any of them, so each counts for an equal part. Otherwise a new
            // broker would be given nothing but leaders, and little data.
            let total: f64 =
                (0..row.brokers.len()).map(|rank| board.cost(partition, rank == 0)).sum();
            for &broker in &row.brokers {
                let item = Item { partition, topic, cost: total / row.brokers.len() as f64 };
                scale.add(broker, item, serves_goal && board.may_copy(partition, broker));
            }
        }
        scale
    }
}

impl Axis for Copies<'_, '_> {
    const TOPIC_SLACK: usize = 1;

    fn entry(&self, partition: usize, from: usize, to: usize) -> Entry {
        let board = &*self.0;
        let beside =
            |broker: usize| board.in_rack(partition, board.holdings[broker].rack, Some(from));
        if beside(to) > beside(from) {
            Entry::RackRefused
        } else if board.can_take(partition, to) && board.is_roomy(partition, to) {
            Entry::Allowed
        } else {
            Entry::Refused
        }
    }

    /// A small replica, then one whose going leaves the cores and the leaders even.
    fn appeal(&self, partition: usize, from: usize, to: usize) -> Appeal {
        let board = &*self.0;
        let Some(replica) = board.original(partition, from) else {
            return Appeal { is_free: true, rank: 0 };
        };
        let (giver, taker) = (&board.holdings[from], &board.holdings[to]);
        let size = (board.partition(partition).disk_bytes() / SMALL_BYTES + 1).ilog2();
        let crowd = giver.kept.get(usize::from(replica.place.core.0)).copied().unwrap_or(0);
        let has_more_leaders =
            giver.leaders * taker.replicas.max(1) > taker.leaders * giver.replicas;
        let suits_leaders = (board.rows[partition].brokers[0] == from) == has_more_leaders;
        Appeal {
            is_free: false,
            rank: 2 * crowd + i64::from(suits_leaders) - (i64::from(size) << 32),
        }
    }

    fn shift(&mut self, partition: usize, from: usize, to: usize) {
        self.0.put(partition, Some(from), to);
    }

    fn explain(&mut self, partition: usize, reason: Reason) {
        self.0.rows[partition].reasons.brokers = reason;
    }

    fn burden(&self, partition: usize) -> f64 {
        (1.0 + self.0.partition(partition).disk_bytes() as f64 / SMALL_BYTES as f64).sqrt()
    }
}
