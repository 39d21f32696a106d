//! Taking one coordinator a step further: its term, its timers and its appends.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_channel::oneshot;
use millrace_metadata::ReplicaId;
use millrace_protocol::ErrorCode;
use millrace_storage::{Claim, Disk, Incoming};

use super::Kind;
use super::hosted::{Append, Hosted, Stage, Term};
use crate::{Acks, Now, Produce, Shard};

/// Kafka's `offsets.commit.timeout.ms`.
const APPEND_TIMEOUT: Duration = Duration::from_secs(5);

impl<D: Disk> Shard<D> {
    /// Makes the hosted coordinator match the partition's role.
    pub(super) fn check_term<M: Kind>(&mut self, id: ReplicaId) {
        let partition = self.partitions.get(&id).filter(|it| !it.offline && !it.is_cut_off);
        // A letter may name any replica.
        let partition = partition.filter(|it| &*it.topic.name == M::TOPIC);
        let term = partition.filter(|_| !self.coordinators.is_stopped).and_then(|partition| {
            let is_writable = partition.replica.leader()?.has_enough_replicas()
                && !self.store.is_full(Claim::Coordinate);
            Some(Term { epoch: partition.replica.epoch(), is_writable })
        });
        let hosts = self.hosts::<M>();
        if hosts.hosted.get(&id).map(|hosted| hosted.term) != term {
            hosts.take(id);
            hosts.hosted.extend(term.map(|term| (id, Hosted::new(term))));
        }
    }

    /// Gives those that are due a turn, and tells which they were.
    pub(super) fn drive_due<M: Kind>(&mut self, now: Now) -> BTreeSet<ReplicaId> {
        let due = self.hosts::<M>().take_due(now.instant);
        due.iter().for_each(|id| self.drive_coordinator::<M>(*id, now));
        due
    }

    fn drive_coordinator<M: Kind>(&mut self, id: ReplicaId, now: Now) {
        self.check_term::<M>(id);
        let Some(mut hosted) = self.hosts::<M>().hosted.remove(&id) else { return };
        self.load(id, &mut hosted, now);
        hosted.release_held(now);
        if let Stage::Serving(coordinator, append) = &mut hosted.stage
            && hosted.term.is_writable
        {
            coordinator.handle_time(now.into());
            if let Err(code) = self.write(id, &mut **coordinator, append, now) {
                let partition = &self.partitions[&id];
                tracing::warn!("loading {partition} again, as an append ended with {code}");
                hosted.start_over(now);
            } else if !matches!(append, Append::None) {
                // Neither room in the store nor every kind of reply is announced.
                self.hosts::<M>().due.insert(id);
            }
        }
        self.hosts::<M>().rest(id, hosted, now.instant);
    }

    /// Goes on until the coordinator has nothing to write, or has to wait.
    fn write(
        &mut self,
        id: ReplicaId,
        coordinator: &mut impl Kind,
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
                    let (acks, timeout, writer) = (Acks::All, APPEND_TIMEOUT, None);
                    self.handle_produce(Produce { appends, acks, timeout, writer, reply }, now);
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
