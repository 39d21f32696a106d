//! The moves that come before evening: lost and missing replicas, shared racks and full disks.

use std::cmp::Reverse;

use super::board::{Board, is_negligible};
use crate::{BrokerState, Reason};

pub(super) fn assign_awaiting(board: &mut Board<'_>) {
    let mut placer = Placer::new(board);
    for &partition in &board.current.awaiting {
        for rank in 0..board.partition(partition).wanted {
            let from = board.rows[partition].brokers.get(rank).copied();
            let is_lost =
                |from| board.original(partition, from).is_some_and(|it| it.state.is_lost());
            if from.is_none_or(is_lost) && !placer.place(board, partition, from, |_, _| true) {
                break;
            }
        }
    }
}

pub(super) fn separate_racks(board: &mut Board<'_>) {
    let mut placer = Placer::new(board);
    let mut racks: Vec<_> = placer.open.iter().map(|&broker| board.holdings[broker].rack).collect();
    racks.sort_unstable();
    racks.dedup();
    for partition in 0..board.rows.len() {
        // Followers first, so that the leader stays if it can.
        for rank in (0..board.rows[partition].brokers.len()).rev() {
            let from = board.rows[partition].brokers[rank];
            let beside = |board: &Board<'_>, rack| board.in_rack(partition, rack, Some(from));
            let crowd = beside(board, board.holdings[from].rack);
            let suits =
                |board: &Board<'_>, to: usize| beside(board, board.holdings[to].rack) < crowd;
            if crowd > 0
                && racks.iter().any(|&rack| beside(board, rack) < crowd)
                && board.may_copy(partition, from)
                && placer.place(board, partition, Some(from), suits)
            {
                board.rows[partition].reasons.brokers = Reason::Racks;
            }
        }
    }
}

/// Takes the largest replicas off a disk that is into its reserve, until twice that is free.
pub(super) fn relieve_disks(board: &mut Board<'_>) {
    let mut placer = Placer::new(board);
    for (from, broker) in board.current.brokers.iter().enumerate() {
        let Some(disk) = broker.disk else { continue };
        let free_bytes = disk.free_bytes.saturating_add(disk.departing_bytes);
        if free_bytes > disk.reserve() || broker.state == BrokerState::Away {
            continue;
        }
        let mut missing = 2 * disk.reserve() - free_bytes;
        let mut partitions = broker.partitions.clone();
        partitions.sort_by_key(|&partition| Reverse(board.partition(partition).disk_bytes()));
        for partition in partitions {
            let bytes = board.partition(partition).disk_bytes();
            if missing == 0 || is_negligible(bytes, disk) {
                break;
            }
            let suits = |board: &Board<'_>, to: usize| {
                let beside =
                    |at: usize| board.in_rack(partition, board.holdings[at].rack, Some(from));
                board.is_roomy(partition, to) && beside(to) <= beside(from)
            };
            if board.rows[partition].brokers.contains(&from)
                && board.may_copy(partition, from)
                && placer.place(board, partition, Some(from), suits)
            {
                board.rows[partition].reasons.brokers = Reason::Disk;
                missing = missing.saturating_sub(bytes);
            }
        }
    }
}

/// Finds brokers for replicas, one at a time.
struct Placer {
    open: Vec<usize>,
    loads: Vec<f64>,
    /// The topic whose replicas on each broker are counted in `topic_counts`.
    topic: Option<usize>,
    topic_counts: Vec<usize>,
}

impl Placer {
    fn new(board: &Board<'_>) -> Self {
        let brokers = &board.current.brokers;
        let open = (0..brokers.len()).filter(|&at| brokers[at].state == BrokerState::Open);
        let topic_counts = vec![0; brokers.len()];
        Self { open: open.collect(), loads: board.loads(), topic: None, topic_counts }
    }

    /// Replaces the replica on `from`, or adds one. Says whether a broker would take it.
    fn place(
        &mut self,
        board: &mut Board<'_>,
        partition: usize,
        from: Option<usize>,
        suits: impl Fn(&Board<'_>, usize) -> bool,
    ) -> bool {
        self.count_topic(board, board.rows[partition].topic);
        let cost = board.cost(partition, from == Some(board.rows[partition].brokers[0]));
        let takers =
            self.open.iter().filter(|&&to| board.can_take(partition, to) && suits(board, to));
        let Some(&to) = takers.min_by_key(|&&to| {
            // Floats that are not negative sort as their bits do.
            let per_core = |amount: f64| (amount.max(0.0) / board.cores(to)).to_bits();
            (
                board.in_rack(partition, board.holdings[to].rack, from),
                !board.is_roomy(partition, to),
                if cost > 0.0 { per_core(self.loads[to] + cost) } else { 0 },
                per_core(self.topic_counts[to] as f64 + 0.5),
                per_core(board.holdings[to].replicas as f64 + 0.5),
            )
        }) else {
            return false;
        };
        board.put(partition, from, to);
        self.loads[to] += cost;
        self.topic_counts[to] += 1;
        if let Some(from) = from {
            self.loads[from] -= cost;
            self.topic_counts[from] -= 1;
        }
        true
    }

    fn count_topic(&mut self, board: &Board<'_>, topic: usize) {
        if self.topic.replace(topic) != Some(topic) {
            self.topic_counts.fill(0);
            let rows = &board.rows[board.rows.partition_point(|row| row.topic < topic)..];
            for row in rows.iter().take_while(|row| row.topic == topic) {
                row.brokers.iter().for_each(|&broker| self.topic_counts[broker] += 1);
            }
        }
    }
}
