//! A replica's role, and how much of its log is committed.

use std::time::Instant;

use millrace_metadata::{BrokerEpoch, BrokerId, Partition};
use millrace_protocol::{ErrorCode, LeaderEpoch, Offset};

use crate::Leader;

#[derive(Clone, Debug)]
enum Role {
    Leader(Leader),
    /// Also while the partition has no leader.
    Follower,
}

#[derive(Clone, Debug)]
pub struct Replica {
    epoch: LeaderEpoch,
    role: Role,
    high_watermark: Offset,
}

impl Default for Replica {
    fn default() -> Self {
        Self { epoch: LeaderEpoch(-1), role: Role::Follower, high_watermark: Offset(0) }
    }
}

impl Replica {
    /// Takes the latest metadata, and tells whether it begins a new term.
    pub fn handle_assignment(
        &mut self,
        broker: BrokerId,
        assigned: &Partition,
        min_isr: usize,
        now: Instant,
    ) -> bool {
        let leads = assigned.leader == Some(broker);
        let is_new = assigned.leader_epoch != self.epoch || leads != self.leader().is_some();
        if is_new {
            self.epoch = assigned.leader_epoch;
            self.role = if leads { Role::Leader(Leader::new(broker)) } else { Role::Follower };
        }
        if let Some(leader) = self.leader_mut() {
            leader.handle_assignment(assigned, min_isr, now);
        }
        is_new
    }

    pub fn epoch(&self) -> LeaderEpoch {
        self.epoch
    }

    pub fn leader(&self) -> Option<&Leader> {
        match &self.role {
            Role::Leader(leader) => Some(leader),
            Role::Follower => None,
        }
    }

    pub fn leader_mut(&mut self) -> Option<&mut Leader> {
        match &mut self.role {
            Role::Leader(leader) => Some(leader),
            Role::Follower => None,
        }
    }

    /// Moves a leader's watermark, given its log's durable and last offsets.
    pub fn advance(&mut self, durable: Offset, end: Offset) {
        if let Some(committed) = self.leader_mut().and_then(|leader| leader.committed(durable, end))
        {
            self.learn_watermark(committed);
        }
    }

    /// This much of the log is known to be committed, from the leader or from a checkpoint.
    pub fn learn_watermark(&mut self, committed: Offset) {
        self.high_watermark = self.high_watermark.max(committed);
    }

    /// Only a forced election makes a cut reach below the watermark.
    pub fn handle_truncation(&mut self, end: Offset) {
        self.high_watermark = self.high_watermark.min(end);
    }

    /// Consumers see only the records before this offset.
    pub fn high_watermark(&self) -> Offset {
        self.high_watermark
    }

    /// Whether the watermark is at least any that an earlier leader has shown.
    pub fn is_settled(&self) -> bool {
        self.leader().is_some_and(|leader| leader.is_settled(self.high_watermark))
    }

    /// The in-sync set to ask the observer for, if it is time to ask.
    pub fn poll_proposal(
        &mut self,
        now: Instant,
        is_welcome: impl Fn(BrokerId, BrokerEpoch) -> bool,
    ) -> Option<Vec<(BrokerId, BrokerEpoch)>> {
        let watermark = self.high_watermark;
        self.leader_mut()?.poll_proposal(watermark, now, is_welcome)
    }

    /// The current epoch, if a client that believes in `claimed` may be served.
    pub fn serve(&self, claimed: Option<LeaderEpoch>) -> Result<LeaderEpoch, ErrorCode> {
        match claimed {
            Some(claimed) if claimed < self.epoch => Err(ErrorCode::FENCED_LEADER_EPOCH),
            Some(claimed) if claimed > self.epoch => Err(ErrorCode::UNKNOWN_LEADER_EPOCH),
            _ if self.leader().is_none() => Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
            _ => Ok(self.epoch),
        }
    }
}
