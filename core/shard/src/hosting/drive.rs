//! Taking one coordinator a step further: its term, its timers and its appends.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use futures_channel::oneshot;
use millrace_metadata::ReplicaId;
use millrace_protocol::ErrorCode;
use millrace_storage::{Claim, Disk, Incoming};

use super::Kind;
use super::hosted::{Appends, Hosted, Outcome, Stage, Term};
use crate::{Acks, Append, Now, Produce, Shard};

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
        if let Stage::Serving(coordinator, appends) = &mut hosted.stage
            && hosted.term.is_writable
        {
            coordinator.handle_time(now.into());
            if let Err(code) = self.write(id, &mut **coordinator, appends, now) {
                let partition = &self.partitions[&id];
                tracing::warn!("loading {partition} again, as an append ended with {code}");
                hosted.start_over(now);
            } else if appends.unsent.is_some() || !appends.sent.is_empty() {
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
        Appends { unsent, sent }: &mut Appends,
        now: Now,
    ) -> Result<(), ErrorCode> {
        loop {
            while let Some(oldest) = sent.front_mut()
                && is_committed(oldest)?
            {
                sent.pop_front();
                coordinator.handle_committed();
            }
            *unsent = unsent.take().or_else(|| coordinator.poll_batch(now.into()));
            let Some(batch) = unsent.take_if(|batch| self.store.make_room(batch.len())) else {
                return Ok(());
            };
            let mut outcome = self.append_first(id, batch, now);
            // A refusal comes at once. No batch may follow it, or the log would have a hole.
            let is_early = is_committed(&mut outcome)?;
            assert!(!is_early, "a new batch waits for its sync");
            sent.push_back(outcome);
        }
    }

    /// It passes the producers that wait for room. Left in their queue, it could reach the log in a
    /// later term, behind newer records.
    fn append_first(&mut self, replica: ReplicaId, batch: Bytes, now: Now) -> Outcome {
        let (reply, outcome) = oneshot::channel();
        // The builder's buffer may have room to spare, which the cache must not keep.
        let incoming = Incoming { buffer_bytes: 2 * batch.len(), batch };
        let (max_timestamp, follows_gap) = (now.timestamp, false);
        let appends = vec![Append { replica, incoming, max_timestamp, follows_gap }];
        let waiting = std::mem::take(&mut self.queued);
        let (acks, timeout, writer) = (Acks::All, APPEND_TIMEOUT, None);
        self.handle_produce(Produce { appends, acks, timeout, writer, reply }, now);
        let left = std::mem::replace(&mut self.queued, waiting);
        assert!(left.is_empty(), "the store had room");
        outcome
    }
}

fn is_committed(outcome: &mut Outcome) -> Result<bool, ErrorCode> {
    let unknown = ErrorCode::REQUEST_TIMED_OUT;
    let Some(mut results) = outcome.try_recv().map_err(|_| unknown)? else { return Ok(false) };
    results.pop().ok_or(unknown)?.map(|_| true).map_err(|refusal| refusal.code)
}
