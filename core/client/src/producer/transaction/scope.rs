//! The open transaction, as callers and the sender share it under the buffer's lock.

use rustc_hash::FxHashSet;

use crate::producer::Shared;
use crate::producer::buffer::Key;
use crate::producer::parcel::Numbering;
use crate::{Error, ErrorKind, Remedy, Result};

#[derive(Debug)]
pub(in crate::producer) struct Scope {
    /// Changes only between transactions, while the buffer is empty.
    pub identity: Numbering,
    /// The coordinator may have heard of the transaction.
    pub has_begun: bool,
    /// Under the first protocol, the partitions that the coordinator has added.
    pub enlisted: FxHashSet<Key>,
    pub is_enlisting: bool,
    /// Once there is one, nothing more is taken or sent.
    pub failure: Option<Error>,
}

impl Scope {
    pub(super) fn new(identity: Numbering) -> Self {
        let (has_begun, enlisted, is_enlisting, failure) = Default::default();
        Self { identity, has_begun, enlisted, is_enlisting, failure }
    }

    pub(super) fn reopen(&mut self) {
        (self.has_begun, self.failure) = (false, None);
        self.enlisted.clear();
    }

    pub(in crate::producer) fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// Keeps the transaction from committing, and gives `cause` as its caller should hear it.
    pub(in crate::producer) fn fail(&mut self, cause: Error) -> Error {
        let cause = match cause.kind() {
            ErrorKind::Closed => cause.with_remedy(Remedy::Close),
            // Only the coordinator can tell the two apart, when it is asked to abort.
            ErrorKind::Fenced => {
                let why = "the transaction has timed out, or a newer producer has its id";
                let cause = cause.reworded(ErrorKind::Aborted, format!("{why}: {cause}"));
                cause.with_remedy(Remedy::Abort)
            }
            _ => cause.with_remedy(Remedy::Abort),
        };
        self.failure.get_or_insert_with(|| match cause.kind() {
            ErrorKind::Aborted | ErrorKind::Closed => cause.clone(),
            _ => cause.reworded(ErrorKind::Aborted, format!("the transaction has failed: {cause}")),
        });
        cause
    }
}

impl Shared {
    pub(super) fn with_scope<T>(&self, act: impl FnOnce(&mut Scope) -> T) -> T {
        act(self.buffer.lock().scope.as_mut().expect("a transactional producer has a scope"))
    }

    /// The sender then fails every record that is not on its way.
    pub(super) fn fail_transaction(&self, cause: Error) -> Error {
        let error = self.with_scope(|scope| scope.fail(cause));
        self.work.notify_one();
        error
    }
}
