//! Writing the marker that ends a transaction in one partition.

use futures_channel::oneshot::Sender;
use millrace_coordinator::{Caller, EndOffsets, Mark, Request};
use millrace_metadata::{OFFSETS_TOPIC, ReplicaId, TRANSACTIONS_TOPIC, TimestampType};
use millrace_protocol::batch::{Marker, Stamp};
use millrace_protocol::{ErrorCode, Offset};
use millrace_storage::{Claim, Disk, Incoming};

use super::letters::{Awaited, Content};
use crate::partition::log_id;
use crate::{Now, Peer, Shard};

/// More than a marker takes.
const MARKER_BYTES: usize = 128;
/// Markers that may wait for room in the store. One more is refused, and sent again.
const UNWRITTEN: usize = 16_384;
const BUSY: ErrorCode = ErrorCode::REQUEST_TIMED_OUT;

#[derive(Debug)]
pub(super) enum Asker {
    Coordinator { at: Peer, home: ReplicaId, mark: Mark },
    Operator(Sender<Result<(), ErrorCode>>),
}

impl Asker {
    fn mark(&self) -> Option<&Mark> {
        match self {
            Self::Coordinator { mark, .. } => Some(mark),
            Self::Operator(_) => None,
        }
    }
}

#[derive(Debug)]
pub(super) struct Marking {
    pub replica: ReplicaId,
    pub marker: Marker,
    pub asker: Asker,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    New,
    Repeated,
    /// Its producer has gone on, so the transaction that it is for has ended here.
    Late,
}

impl<D: Disk> Shard<D> {
    pub(super) fn mark(&mut self, marking: Marking, now: Now) {
        if self.transactions.unwritten.len() >= UNWRITTEN || self.coordinators.is_stopped() {
            return self.tell(marking.asker, Err(BUSY));
        }
        self.transactions.unwritten.push_back(marking);
        self.write_markers(now);
    }

    /// A marker is judged only when it can be written at once, so that no batch comes between.
    pub(crate) fn write_markers(&mut self, now: Now) {
        while !self.transactions.unwritten.is_empty()
            && self.store.make_room(MARKER_BYTES)
            && let Some(marking) = self.transactions.unwritten.pop_front()
        {
            match self.judge(&marking) {
                Ok(verdict) => self.carry_out(marking, verdict, now),
                Err(code) => self.tell(marking.asker, Err(code)),
            }
        }
    }

    fn judge(
        &mut self,
        Marking { replica, marker, asker }: &Marking,
    ) -> Result<Verdict, ErrorCode> {
        let has_space = self.store.has_space(MARKER_BYTES, Claim::Coordinate);
        let partition = self.partitions.get(replica).ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)?;
        // Only within one term does the leader know every serial that it has enlisted under.
        let (log, _) = partition.serve(&self.store, asker.mark().map(|mark| mark.leader_epoch))?;
        if &*partition.topic.name == TRANSACTIONS_TOPIC {
            return Err(ErrorCode::INVALID_TOPIC_EXCEPTION);
        }
        if !partition.replica.leader().is_some_and(|leader| leader.has_enough_replicas()) {
            return Err(ErrorCode::NOT_ENOUGH_REPLICAS);
        }
        let (ledger, id) = (&log.state().ledger, marker.producer_id);
        if ledger.transactions.coordinator_epoch(id) > Some(marker.coordinator_epoch) {
            return Err(ErrorCode::TRANSACTION_COORDINATOR_FENCED);
        }
        let is_stale = ledger.epoch_of(id) > Some(marker.producer_epoch);
        let known = asker.mark().zip(partition.standing.as_ref());
        #[cfg(test)]
        let known = known.filter(|_| self.transactions.bug != Some(super::Bug::IgnoresSerials));
        match known {
            _ if is_stale && asker.mark().is_none() => Err(ErrorCode::INVALID_PRODUCER_EPOCH),
            _ if is_stale => Ok(Verdict::Late),
            Some((mark, standing)) if standing.is_past(id, mark.serial) => Ok(Verdict::Late),
            _ if !has_space => Err(ErrorCode::KAFKA_STORAGE_ERROR),
            Some((mark, standing)) if standing.has_taken(mark) => Ok(Verdict::Repeated),
            _ => Ok(Verdict::New),
        }
    }

    fn carry_out(&mut self, marking: Marking, verdict: Verdict, now: Now) {
        let Marking { replica: id, marker, asker } = marking;
        let partition = self.partitions.get_mut(&id).expect("it was just judged");
        let standing = partition.standing.get_or_insert_default();
        let is_over = |mark: &Mark| !standing.is_past(marker.producer_id, mark.serial);
        // A grant must not outlast its transaction, even if that needs no marker.
        if verdict == Verdict::New || verdict == Verdict::Late && asker.mark().is_some_and(is_over)
        {
            standing.revoke(marker.producer_id);
            asker.mark().into_iter().for_each(|mark| standing.note(mark));
            self.transactions.inquiries.void((id, marker.producer_id), now.instant);
        }
        // Its coordinator keeps its memory and its log in one order. It may have lost the first try.
        if &*partition.topic.name == OFFSETS_TOPIC && verdict != Verdict::Late {
            if !self.transactions.post.can_await() {
                return self.tell(asker, Err(BUSY));
            }
            let (request, answer) = Request::new(EndOffsets(marker), Caller::default());
            self.submit(id, request, None, now);
            return self.transactions.post.expect(Awaited::Marked(id, asker, answer));
        }
        if verdict == Verdict::Repeated
            && standing.waiters.iter().any(|(_, waiting)| waiting.mark() == asker.mark())
        {
            return;
        }
        // Even if nothing is written: what makes it needless may not be committed yet.
        let end = self.store.log(log_id(id)).expect("it is served").end();
        standing.waiters.push_back((Offset(end.0 + i64::from(verdict == Verdict::New)), asker));
        if verdict == Verdict::New {
            self.append_marker(id, marker, end, now);
        }
        self.answer_marks(id);
    }

    fn append_marker(&mut self, id: ReplicaId, marker: Marker, base_offset: Offset, now: Now) {
        let partition = self.partitions.get_mut(&id).expect("it was just judged");
        let settings = &partition.topic.settings;
        let stamp = Stamp {
            base_offset,
            leader_epoch: partition.replica.epoch(),
            max_timestamp: now.timestamp,
            log_append_time: settings.timestamp_type == TimestampType::LogAppendTime,
        };
        let batch = marker.encode(now.timestamp);
        partition.traffic.count_in(batch.len());
        // The builder's buffer has room to spare, which the cache must not keep.
        let incoming = Incoming { buffer_bytes: 4 * batch.len(), batch };
        let segment_bytes = settings.segment_bytes.into();
        self.store.append(log_id(id), incoming, Some(&stamp), segment_bytes, now.instant);
        if let Some(leader) = partition.replica.leader_mut().filter(|it| !it.followers.is_empty()) {
            leader.handle_append(Offset(base_offset.0 + 1), now.instant);
            self.queue_pushes(id, now.instant, false);
        }
    }

    /// Answers for the markers that are committed, or that now cannot be.
    pub(crate) fn answer_marks(&mut self, id: ReplicaId) {
        while let Some(partition) = self.partitions.get_mut(&id)
            && let Some(standing) = &mut partition.standing
            && let Some((end, _)) = standing.waiters.front()
        {
            let result = match partition.replica.leader() {
                _ if *end <= partition.replica.high_watermark() => Ok(()),
                Some(leader) if leader.has_enough_replicas() => return,
                _ => Err(ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND),
            };
            let asker = standing.waiters.pop_front().map(|(_, asker)| asker);
            asker.into_iter().for_each(|asker| self.tell(asker, result));
        }
    }

    pub(crate) fn abandon_marks(&mut self, id: ReplicaId) {
        let standing = self.partitions.get_mut(&id).and_then(|it| it.standing.as_mut());
        for (_, asker) in standing.map(|it| std::mem::take(&mut it.waiters)).unwrap_or_default() {
            self.tell(asker, Err(ErrorCode::NOT_LEADER_OR_FOLLOWER));
        }
    }

    pub(super) fn tell(&mut self, asker: Asker, result: Result<(), ErrorCode>) {
        match asker {
            Asker::Coordinator { at, home, mark } => {
                self.post(at, Content::Marked { home, mark, result });
            }
            Asker::Operator(reply) => drop(reply.send(result)),
        }
    }
}
