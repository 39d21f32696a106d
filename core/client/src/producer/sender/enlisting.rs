//! Holding a partition's batches until it is part of the transaction.

use futures_util::FutureExt;
use tokio::time::Instant;

use super::{Event, Sender};
use crate::producer::buffer::{Buffer, Key};
use crate::producer::transaction::Scope;
use crate::{ErrorKind, Result};

impl Sender {
    /// Whether the partition may be written. Otherwise [`Self::enlist`] sees to that.
    pub(super) fn ensure_enlisted(&mut self, scope: &mut Scope, key: Key) -> bool {
        (self.identity, scope.has_begun) = (Some(scope.identity), true);
        let is_enlisted = self.shared.session.as_ref().is_some_and(|it| it.is_second_protocol)
            || scope.enlisted.contains(&key);
        if !is_enlisted && !scope.is_enlisting {
            self.unlisted.push(key);
        }
        is_enlisted
    }

    /// Asks for all the missing partitions in one request.
    pub(super) fn enlist(&mut self, buffer: &mut Buffer) {
        if self.unlisted.is_empty() {
            return;
        }
        let keys = std::mem::take(&mut self.unlisted);
        let (Some(session), Some(scope)) = (self.shared.session.clone(), &mut buffer.scope) else {
            return;
        };
        scope.is_enlisting = true;
        let names = Vec::from_iter(keys.iter().map(|key| self.routes[key].name.clone()));
        let identity = scope.identity;
        let errand = async move {
            Event::Enlisted { keys, result: session.add_partitions(identity, &names).await }
        };
        self.errands.push(errand.boxed());
    }

    /// A transaction does not end before this, so the answer is about the open one.
    pub(super) fn enlisted(
        &mut self,
        buffer: &mut Buffer,
        keys: Vec<Key>,
        result: Result<()>,
        now: Instant,
    ) {
        let Some(scope) = &mut buffer.scope else { return };
        scope.is_enlisting = false;
        self.shared.room.notify_waiters();
        let Err(error) = result else { return scope.enlisted.extend(keys) };
        for key in keys {
            if error.kind() == ErrorKind::TopicNotFound {
                self.reroute(buffer, key);
            }
            match error.may_be_stale() {
                true => self.lane(key).pause(error.clone(), now),
                false => self.fail(buffer, key, &error),
            }
        }
    }
}
