//! All that a replica derives from its log's batch headers.

use millrace_protocol::Offset;
use millrace_protocol::batch::BatchHeader;
use serde::{Deserialize, Serialize};

use crate::{Epochs, Producers};

/// The first byte of the encoding. bincode does not describe itself, so any change raises it.
const VERSION: u8 = 1;

/// Equal logs have equal ledgers, so one is rebuilt by applying the batches after a checkpoint.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ledger {
    pub epochs: Epochs,
    pub producers: Producers,
}

impl Ledger {
    pub fn apply(&mut self, header: &BatchHeader) {
        self.epochs.note(header.leader_epoch(), header.base_offset());
        self.producers.apply(header);
    }

    /// Undoes the batches at and after `end`.
    pub fn truncate(&mut self, end: Offset) {
        self.epochs.truncate(end);
        self.producers.truncate(end);
    }

    pub fn encode(&self) -> Vec<u8> {
        bincode::serde::encode_to_vec((VERSION, self), bincode::config::standard())
            .expect("a ledger is plain data")
    }

    /// The ledger, and the bytes that follow it.
    pub fn decode(data: &[u8]) -> Option<(Self, &[u8])> {
        let body = data.strip_prefix(&[VERSION])?;
        let (ledger, used) =
            bincode::serde::decode_from_slice(body, bincode::config::standard()).ok()?;
        Some((ledger, &body[used..]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::producers::tests::header;

    #[test]
    fn the_stored_form_is_fixed() {
        let mut ledger = Ledger::default();
        ledger.apply(&header((7, 1, 0), 2, 40, 50));
        let stored = [1, 1, 6, 80, 1, 14, 2, 1, 0, 2, 80, 100, 0];
        assert_eq!(ledger.encode(), stored);
        assert_eq!(Ledger::decode(&stored), Some((ledger, &[][..])));
        assert_eq!(Ledger::decode(&[2, 0, 0]), None);
    }
}
