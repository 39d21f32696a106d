//! Moving leadership among a partition's replicas.

use super::Goal;
use super::board::Board;
use super::scale::{Appeal, Axis, Entry, Item, Scale};
use crate::{Reason, ReplicaState};

pub(super) struct Leaders<'a, 'b>(pub(super) &'a mut Board<'b>);

impl Leaders<'_, '_> {
    pub(super) fn scale(board: &Board<'_>, goal: Goal) -> Scale {
        let mut scale = Scale::new(board.bins());
        for (partition, row) in board.rows.iter().enumerate() {
            let topic = scale.enter_topic(row.topic);
            let layout = board.partition(partition);
            let cost = board.cost(partition, true) - board.cost(partition, false);
            let serves_goal = match goal {
                Goal::Counts => !row.is_busy,
                Goal::Load => cost > 0.0 && !layout.replicas[0].is_cooling.leader,
            };
            let is_movable = serves_goal && !layout.is_fixed && row.brokers.len() > 1;
            scale.add(row.brokers[0], Item { partition, topic, cost }, is_movable);
        }
        scale
    }
}

impl Axis for Leaders<'_, '_> {
    fn entry(&self, partition: usize, _from: usize, to: usize) -> Entry {
        let board = &*self.0;
        let may_lead = board.rows[partition].brokers.contains(&to)
            && board.original(partition, to).is_none_or(|each| each.state == ReplicaState::InSync);
        if may_lead { Entry::Allowed } else { Entry::Refused }
    }

    fn appeal(&self, partition: usize, from: usize, to: usize) -> Appeal {
        let board = &*self.0;
        let leader = board.partition(partition).replicas[0].place.broker;
        let is_free = board.current.brokers[from].id != leader;
        Appeal { is_free, rank: board.original(partition, to).is_none().into() }
    }

    fn shift(&mut self, partition: usize, _from: usize, to: usize) {
        self.0.lead(partition, to);
    }

    fn explain(&mut self, partition: usize, reason: Reason) {
        self.0.rows[partition].reasons.leader = reason;
    }
}
