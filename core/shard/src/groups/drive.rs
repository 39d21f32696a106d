//! Taking one coordinator a step further: its term, its timers and its appends.

use std::time::Duration;

use futures_channel::oneshot;
use millrace_coordinator::Coordinator;
use millrace_metadata::ReplicaId;
use millrace_protocol::ErrorCode;
use millrace_storage::{Claim, Disk, Incoming};

use super::hosted::{Append, Hosted, Stage, Term};
use crate::{Acks, Now, Produce, Shard};

/// Kafka's `offsets.commit.timeout.ms`.
const APPEND_TIMEOUT: Duration = Duration::from_secs(5);

impl<D: Disk> Shard<D> {
    /// Makes the hosted coordinator match the partition's role.
    pub(super) fn check_term(&mut self, id: ReplicaId) {
        let partition = self.partitions.get(&id).filter(|it| !it.offline && !it.is_cut_off);
        let term = partition.filter(|_| !self.groups.is_stopped).and_then(|partition| {
            let is_writable = partition.replica.leader()?.has_enough_replicas()
                && !self.store.is_full(Claim::Coordinate);
            Some(Term { epoch: partition.replica.epoch(), is_writable })
        });
        if self.groups.hosted.get(&id).map(|hosted| hosted.term) == term {
            return;
        }
        self.groups.take(id);
        self.groups.hosted.extend(term.map(|term| (id, Hosted::new(term))));
    }

    pub(super) fn drive_coordinator(&mut self, id: ReplicaId, now: Now) {
        self.check_term(id);
        let Some(mut hosted) = self.groups.hosted.remove(&id) else { return };
        self.load(id, &mut hosted, now);
        hosted.release_held(now);
        if let Stage::Serving(coordinator, append) = &mut hosted.stage
            && hosted.term.is_writable
        {
            coordinator.handle_time(now.into());
            if let Err(code) = self.write(id, coordinator, append, now) {
                let partition = &self.partitions[&id];
                tracing::warn!("loading {partition} again, as an append ended with {code}");
                hosted.start_over(now);
            } else if !matches!(append, Append::None) {
                // Neither room in the store nor every kind of reply is announced.
                self.groups.due.insert(id);
            }
        }

        let wake_at = hosted.deadline(now.instant);
        if wake_at != hosted.wake_at {
            if let Some(old) = std::mem::replace(&mut hosted.wake_at, wake_at) {
                self.groups.wakes.remove(&(old, id));
            }
            self.groups.wakes.extend(wake_at.map(|at| (at, id)));
        }
        self.groups.hosted.insert(id, hosted);
    }

    /// Goes on until the coordinator has nothing to write, or has to wait.
    fn write(
        &mut self,
        id: ReplicaId,
        coordinator: &mut Coordinator,
        append: &mut Append,
        now: Now,
    ) -> Result<(), ErrorCode> {
        loop {
            *append = match append {
                Append::None => match coordinator.poll_batch(now.into()) {
                    Some(batch) => Append::Unsent(batch),
                    None => return Ok(()),
                },
                Append::Unsent(batch) if !self.store.make_room(batch.len()) => return Ok(()),
                Append::Unsent(batch) => {
                    let (reply, answer) = oneshot::channel();
                    // The builder's buffer may have room to spare, which the cache must not keep.
                    let incoming = Incoming { buffer_bytes: 2 * batch.len(), batch: batch.clone() };
                    let (max_timestamp, follows_gap) = (now.timestamp, false);
                    let appends =
                        vec![crate::Append { replica: id, incoming, max_timestamp, follows_gap }];
                    // It passes the producers that wait for room. Left in their queue, it could
                    // reach the log in a later term, behind newer records.
                    let waiting = std::mem::take(&mut self.queued);
                    let (acks, timeout) = (Acks::All, APPEND_TIMEOUT);
                    self.handle_produce(Produce { appends, acks, timeout, reply }, now);
                    let left = std::mem::replace(&mut self.queued, waiting);
                    assert!(left.is_empty(), "the store had room");
                    Append::Sent(answer)
                }
                Append::Sent(answer) => {
                    let unknown = ErrorCode::REQUEST_TIMED_OUT;
                    let Some(mut results) = answer.try_recv().map_err(|_| unknown)? else {
                        return Ok(());
                    };
                    results.pop().ok_or(unknown)?.map_err(|refusal| refusal.code)?;
                    coordinator.handle_committed();
                    Append::None
                }
            };
        }
    }
}
