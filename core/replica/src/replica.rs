//! A replica's role, and how much of its log is committed.

use millrace_protocol::{ErrorCode, LeaderEpoch, Offset};

/// The sole replica of a partition.
#[derive(Clone, Debug)]
pub struct Replica {
    epoch: LeaderEpoch,
    leads: bool,
    high_watermark: Offset,
}

impl Replica {
    pub fn new(epoch: LeaderEpoch, leads: bool) -> Self {
        Self { epoch, leads, high_watermark: Offset(0) }
    }

    pub fn handle_assignment(&mut self, epoch: LeaderEpoch, leads: bool) {
        (self.epoch, self.leads) = (epoch, leads);
    }

    /// The log is synced up to `end`.
    pub fn handle_durable(&mut self, end: Offset) {
        self.high_watermark = self.high_watermark.max(end);
    }

    /// Consumers see only the records before this offset.
    pub fn high_watermark(&self) -> Offset {
        self.high_watermark
    }

    /// The current epoch, if a client that believes in `claimed` may be served.
    pub fn serve(&self, claimed: Option<LeaderEpoch>) -> Result<LeaderEpoch, ErrorCode> {
        match claimed {
            Some(claimed) if claimed < self.epoch => Err(ErrorCode::FENCED_LEADER_EPOCH),
            Some(claimed) if claimed > self.epoch => Err(ErrorCode::UNKNOWN_LEADER_EPOCH),
            _ if !self.leads => Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
            _ => Ok(self.epoch),
        }
    }
}
