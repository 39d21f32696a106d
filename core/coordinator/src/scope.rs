//! What a group or a transactional id is given while it takes a step.

use std::fmt::Debug;
use std::time::{Duration, Instant};

use millrace_metadata::Cluster;

use crate::outbox::{Outbox, Producer};
use crate::records::{Key, Value};
use crate::request::Reply;
use crate::{Config, GroupError};

/// The time, by both clocks.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub instant: Instant,
    /// Milliseconds since 1970.
    pub timestamp: i64,
}

/// A negative time is none.
pub(crate) fn duration(milliseconds: i32) -> Duration {
    Duration::from_millis(milliseconds.try_into().unwrap_or(0))
}

pub(crate) fn milliseconds(duration: Duration) -> i32 {
    duration.as_millis().try_into().unwrap_or(i32::MAX)
}

pub(crate) struct Scope<'a> {
    pub id: &'a str,
    pub now: Now,
    pub config: &'a Config,
    pub cluster: &'a Cluster,
    /// What the coordinator may still take on.
    pub free_bytes: usize,
    /// The same with the reserve, which is for what open transactions hold.
    pub spare_bytes: usize,
    /// The largest batch that the log takes.
    pub max_batch_bytes: usize,
    pub outbox: &'a mut Outbox,
    pub random: &'a mut fastrand::Rng,
    pub wake_at: Option<Instant>,
    /// Set by a step that may have changed the size of the membership.
    pub is_resized: bool,
}

impl Scope<'_> {
    pub(crate) fn write(&mut self, key: Key<'_>, value: &impl Value) {
        self.is_resized |= !matches!(key, Key::Offset(..));
        self.outbox.write(key.encode(self.id), Some(value.encode()));
    }

    /// As part of the producer's transaction.
    pub(crate) fn write_pending(&mut self, key: Key<'_>, value: &impl Value, by: Producer) {
        self.outbox.write_pending(key.encode(self.id), value.encode(), by);
    }

    pub(crate) fn erase(&mut self, key: Key<'_>) {
        self.is_resized |= !matches!(key, Key::Offset(..));
        self.outbox.write(key.encode(self.id), None);
    }

    pub(crate) fn answer<T: Debug + Send + 'static>(
        &mut self,
        reply: Reply<T>,
        result: Result<T, GroupError>,
    ) {
        self.outbox.answer(reply, result);
    }

    /// Counts memory against the rest of this step.
    pub(crate) fn spend(&mut self, bytes: usize) {
        self.free_bytes = self.free_bytes.saturating_sub(bytes);
        self.spare_bytes = self.spare_bytes.saturating_sub(bytes);
    }

    /// A deadline this far ahead, by which it will be woken.
    pub(crate) fn after(&mut self, delay: Duration) -> Instant {
        let deadline = self.now.instant + delay;
        self.wake_by(deadline);
        deadline
    }

    fn wake_by(&mut self, deadline: Instant) {
        self.wake_at = Some(self.wake_at.map_or(deadline, |at| at.min(deadline)));
    }

    /// If it has not, it will be woken by then. Each is woken once for all its deadlines,
    /// and asks about each again, so putting one off costs nothing.
    pub(crate) fn has_passed(&mut self, deadline: Instant) -> bool {
        let has_passed = deadline <= self.now.instant;
        if !has_passed {
            self.wake_by(deadline);
        }
        has_passed
    }

    /// Written as a UUID.
    pub(crate) fn new_id(&mut self) -> String {
        let hex = format!("{:032x}", self.random.u128(..));
        [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
    }
}
