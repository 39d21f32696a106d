//! What passes between a transaction's coordinator and its partitions, wherever they are.
//!
//! A transaction that is open in a log always has a marker coming. A partition takes a producer's
//! first batch only on its coordinator's word, and a marker voids any word given before it.

mod enlist;
mod letters;
mod mark;
mod standing;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use futures_channel::oneshot::Sender;
use millrace_coordinator::{Request, TransactionCoordinator};
use millrace_metadata::ReplicaId;
use millrace_protocol::ErrorCode;
use millrace_protocol::batch::Marker;
use millrace_storage::Disk;

use self::enlist::Inquiries;
pub use self::letters::Letter;
use self::letters::Post;
use self::mark::{Asker, Marking};
pub(crate) use self::standing::Standing;
use crate::{Now, Shard};

/// In whose name a transactional write is made.
#[derive(Clone, Debug)]
pub struct Writer {
    pub transactional_id: Arc<str>,
    /// The write adds its partition to the transaction, as in the protocol's second version.
    pub adds: bool,
}

#[derive(Debug)]
pub enum TransactionCommand {
    Request {
        /// Of the transactional id's partition of the transactions topic.
        replica: ReplicaId,
        request: Request<TransactionCoordinator>,
    },
    /// A request for a group's coordinator, which gets it once its partition is enlisted.
    Offsets {
        replica: ReplicaId,
        writer: Writer,
        producer_id: i64,
        producer_epoch: i16,
        request: Request,
    },
    /// An operator's marker.
    Mark {
        replica: ReplicaId,
        marker: Marker,
        reply: Sender<Result<(), ErrorCode>>,
    },
    Letter(Letter),
}

impl TransactionCommand {
    /// The replica to wait for while it changes core. A letter is refused, and sent again.
    pub(crate) fn replica(&self) -> Option<ReplicaId> {
        match self {
            Self::Request { replica, .. }
            | Self::Offsets { replica, .. }
            | Self::Mark { replica, .. } => Some(*replica),
            Self::Letter(_) => None,
        }
    }
}

/// A fault put back, to prove that the simulation finds it.
#[cfg(test)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Bug {
    /// A partition takes any transactional batch, as Kafka once did.
    SkipsEnlisting,
    /// A late marker ends whichever transaction is open.
    IgnoresSerials,
}

#[derive(Debug, Default)]
pub(crate) struct Transactions {
    post: Post,
    inquiries: Inquiries,
    /// Markers that wait for room in the store.
    unwritten: VecDeque<Marking>,
    #[cfg(test)]
    pub bug: Option<Bug>,
}

impl Transactions {
    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.inquiries.deadline()
    }
}

impl<D: Disk> Shard<D> {
    pub(crate) fn handle_transaction(&mut self, command: TransactionCommand, now: Now) {
        match command {
            TransactionCommand::Request { replica, request } => {
                self.submit(replica, request, None, now);
            }
            TransactionCommand::Offsets {
                replica,
                writer,
                producer_id,
                producer_epoch,
                request,
            } => self.admit_offsets(replica, writer, (producer_id, producer_epoch), request, now),
            TransactionCommand::Mark { replica, marker, reply } => {
                self.mark(Marking { replica, marker, asker: Asker::Operator(reply) }, now);
            }
            TransactionCommand::Letter(letter) => self.read_letter(letter, now),
        }
    }

    pub(crate) fn stop_transactions(&mut self) {
        self.transactions.unwritten.clear();
        for id in self.transactions.inquiries.replicas() {
            self.abandon_inquiries(id, ErrorCode::NOT_LEADER_OR_FOLLOWER);
        }
    }
}
