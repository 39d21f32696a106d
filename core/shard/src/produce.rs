//! Appending, and answering once the appends are durable or committed.

use std::time::Instant;

use futures_channel::oneshot::Sender;
use millrace_metadata::{CoreId, ReplicaId, TimestampType};
use millrace_protocol::batch::{BatchHeader, Stamp};
use millrace_protocol::{ErrorCode, Offset};
use millrace_replica::{Admission, SequenceError};
use millrace_storage::{Claim, Disk};
use slab::Slab;

use crate::partition::log_id;
use crate::{Acks, Append, Appended, Flow, Now, Produce, Refusal, Shard, Writer};

/// What clients take to mean that a batch may or may not have been written.
const UNKNOWN_OUTCOME: ErrorCode = ErrorCode::REQUEST_TIMED_OUT;

const DISK_FULL: &str = "the broker's disk is full; writes resume once space is freed";

/// A produce command whose appends have not all come to an end.
#[derive(Debug)]
struct PendingProduce {
    acks: Acks,
    deadline: Instant,
    writer: Option<Writer>,
    /// An append that still waits has an unknown outcome.
    results: Vec<Result<Appended, Refusal>>,
    /// Its waiters, and one more until all its appends have been tried.
    holds: usize,
    /// It waits for nothing but other brokers.
    may_expire: bool,
    reply: Option<Sender<Vec<Result<Appended, Refusal>>>>,
}

impl PendingProduce {
    fn answer(&mut self) {
        if let Some(reply) = self.reply.take() {
            let _ = reply.send(std::mem::take(&mut self.results));
        }
    }
}

/// Appends of one command that have not been tried.
#[derive(Debug)]
pub(crate) struct Queued {
    produce: usize,
    /// The place of the first one's result.
    result: usize,
    appends: std::vec::IntoIter<Append>,
    is_replicated: bool,
}

impl Queued {
    pub(crate) fn names(&self, replica: ReplicaId) -> bool {
        self.appends.as_slice().iter().any(|append| append.replica == replica)
    }
}

/// An append that waits for an offset to reach `end`.
#[derive(Debug)]
pub(crate) struct Waiter {
    end: Offset,
    /// The core that has its command. The replica may have moved since.
    home: CoreId,
    produce: usize,
    result: usize,
    appended: Appended,
}

/// A wait that is over, with the reason if it failed.
#[derive(Debug)]
pub(crate) struct Settled(Waiter, Option<ErrorCode>);

#[derive(Debug)]
pub(crate) struct Produces {
    core: CoreId,
    pending: Slab<PendingProduce>,
    foreign: Vec<Settled>,
}

impl Produces {
    pub(crate) fn new(core: CoreId) -> Self {
        Self { core, pending: Slab::new(), foreign: Vec::new() }
    }

    #[cfg(test)]
    pub(crate) fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    pub(crate) fn settle(&mut self, settled: Settled) {
        let Settled(Waiter { home, produce, result, appended, .. }, failure) = settled;
        if home != self.core {
            return self.foreign.push(settled);
        }
        self.record(produce, result, failure.map_or(Ok(appended), |code| Err(code.into())));
        self.release(produce);
    }

    /// Those of one other core.
    pub(crate) fn take_foreign(&mut self) -> Option<(CoreId, Vec<Settled>)> {
        let home = self.foreign.first()?.0.home;
        Some((home, self.foreign.extract_if(.., |settled| settled.0.home == home).collect()))
    }

    /// A command that has timed out has no results left.
    fn record(&mut self, produce: usize, place: usize, result: Result<Appended, Refusal>) {
        if let Some(slot) = self.pending[produce].results.get_mut(place) {
            *slot = result;
        }
    }

    fn release(&mut self, produce: usize) {
        self.pending[produce].holds -= 1;
        if self.pending[produce].holds == 0 {
            self.pending.remove(produce).answer();
        }
    }
}

impl<D: Disk> Shard<D> {
    pub(crate) fn handle_produce(
        &mut self,
        Produce { appends, acks, timeout, writer, reply }: Produce,
        now: Now,
    ) {
        let produce = self.produces.pending.insert(PendingProduce {
            acks,
            deadline: now.instant + timeout,
            writer,
            results: vec![Err(UNKNOWN_OUTCOME.into()); appends.len()],
            holds: 1,
            may_expire: false,
            reply: Some(reply),
        });
        self.queued.push_back(Queued {
            produce,
            result: 0,
            appends: appends.into_iter(),
            is_replicated: false,
        });
        // Behind others it has to wait for the same room as they do, unless all are refused.
        if self.queued.len() == 1 || self.store.is_full(Claim::Produce) {
            self.append_queued(now);
        }
    }

    pub(crate) fn append_queued(&mut self, now: Now) {
        while let Some(mut queued) = self.queued.pop_front() {
            while let Some(next) = queued.appends.as_slice().first() {
                let bytes = next.incoming.batch.len();
                // Only an internal partition can have space when producers have none.
                let has_space = self.store.has_space(bytes, Claim::Produce)
                    || self.partitions.get(&next.replica).is_some_and(|it| it.topic.is_internal())
                        && self.store.has_space(bytes, Claim::Coordinate);
                if has_space && !self.store.make_room(bytes) {
                    return self.queued.push_front(queued);
                }
                let append = queued.appends.next().expect("it was just looked at");
                if let Some(held) = self.handovers.arriving.get_mut(&append.replica) {
                    self.produces.pending[queued.produce].holds += 1;
                    held.push(Queued { appends: vec![append].into_iter(), ..queued });
                } else if let Some(header) = self.needs_enlisting(&append) {
                    let pending = &mut self.produces.pending[queued.produce];
                    pending.holds += 1;
                    let (batch, writer) = ((append.replica, header), pending.writer.clone());
                    let held = Queued { appends: vec![append].into_iter(), ..queued };
                    self.hold_append(batch, writer, held, now);
                } else {
                    let origin = (append.replica, append.follows_gap);
                    let result = self.append(append, has_space, &mut queued, now);
                    let result = self.excuse_gap(origin, result, now.instant);
                    self.produces.record(queued.produce, queued.result, result);
                }
                queued.result += 1;
            }
            let pending = &mut self.produces.pending[queued.produce];
            pending.may_expire |= queued.is_replicated && pending.acks == Acks::All;
            self.produces.release(queued.produce);
        }
    }

    /// Puts appends that were held aside ahead of any in the queue, which came later.
    pub(crate) fn resume_appends(&mut self, appends: Vec<Queued>, now: Now) {
        appends.into_iter().rev().for_each(|queued| self.queued.push_front(queued));
        self.append_queued(now);
    }

    /// Refuses an append that was held aside. With the time, the batches behind it are excused.
    pub(crate) fn refuse_held(&mut self, held: Queued, refusal: Refusal, now: Option<Instant>) {
        for Append { replica: id, incoming, follows_gap, .. } in held.appends {
            let is_retried = matches!(
                refusal.code,
                ErrorCode::NOT_ENOUGH_REPLICAS | ErrorCode::NOT_LEADER_OR_FOLLOWER
            );
            if let (Some(partition), Some(header), true) =
                (self.partitions.get_mut(&id), BatchHeader::view(&incoming.batch), is_retried)
            {
                partition.gaps.open((), header);
            }
            let mut result = Err(refusal.clone());
            if let Some(now) = now {
                result = self.excuse_gap((id, follows_gap), result, now);
            }
            self.produces.record(held.produce, held.result, result);
        }
        self.produces.release(held.produce);
    }

    fn append(
        &mut self,
        append: Append,
        has_space: bool,
        queued: &mut Queued,
        now: Now,
    ) -> Result<Appended, Refusal> {
        let Append { replica: id, incoming, max_timestamp, follows_gap } = append;
        let pending = &mut self.produces.pending[queued.produce];
        let partition = self.partitions.get_mut(&id).ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)?;
        let header = BatchHeader::view(&incoming.batch).ok_or(ErrorCode::CORRUPT_MESSAGE)?;
        let is_short = pending.acks == Acks::All
            && partition.replica.leader().is_some_and(|leader| !leader.has_enough_replicas());
        let served = partition.serve(&self.store, None);
        let served = served.and_then(|served| {
            if is_short { Err(ErrorCode::NOT_ENOUGH_REPLICAS) } else { Ok(served) }
        });
        let is_known = (self.store.log(log_id(id)))
            .is_some_and(|log| log.state().ledger.producers.knows(header.producer_id()));
        // A coordinator's batches have no sequence, even when they are a transaction's.
        let is_sequenced = !partition.topic.is_internal();
        if is_known {
            partition.gaps.close(header);
        } else if is_sequenced && (served.is_err() || !has_space) {
            partition.gaps.open((), header);
        }
        let (log, leader_epoch) = served?;

        let ledger = &log.state().ledger;
        let admission = if is_sequenced { ledger.admit(header) } else { Ok(Admission::Append) };
        if !has_space && !matches!(admission, Ok(Admission::Duplicate { .. })) {
            let message = Some(DISK_FULL.into());
            return Err(Refusal { code: ErrorCode::KAFKA_STORAGE_ERROR, message });
        }
        // A producer's first batch may have gone to the previous leader, and no further.
        let has_followers = partition.replica.leader().is_some_and(|it| !it.followers.is_empty());
        let lacks_start =
            has_followers && leader_epoch.0 > 0 && ledger.producers.lacks_start_of(header);
        // A marker that fences a producer also makes its sequence unknown.
        let may_have_gap = !is_known && !matches!(admission, Err(SequenceError::StaleEpoch { .. }));
        if may_have_gap && (partition.gaps.precedes((), header) || follows_gap || lacks_start) {
            let message = Some("an earlier batch of this producer must come first".into());
            return Err(Refusal { code: ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER, message });
        }
        let admission = admission
            .map_err(|error| Refusal { code: error.code(), message: Some(error.to_string()) })?;

        let settings = &partition.topic.settings;
        let log_append_time = settings.timestamp_type == TimestampType::LogAppendTime;
        let (log_start, durable, records) =
            (log.start(), log.durable(), i64::from(header.record_count()));
        let (base, timestamp) = match admission {
            Admission::Duplicate { base, timestamp } => (base, timestamp),
            Admission::Append => {
                let max_timestamp = if log_append_time { now.timestamp } else { max_timestamp };
                let stamp =
                    Stamp { base_offset: log.end(), leader_epoch, max_timestamp, log_append_time };
                partition.traffic.count_in(incoming.batch.len());
                let (produced_records, produced_bytes) =
                    (records as u64, incoming.batch.len() as u64);
                let flow = Flow { produced_records, produced_bytes, fetched_bytes: 0 };
                self.totals.count(&partition.topic.name, flow);
                let segment_bytes = settings.segment_bytes.into();
                self.store.append(log_id(id), incoming, Some(&stamp), segment_bytes, now.instant);
                (stamp.base_offset, max_timestamp)
            }
        };
        let end = Offset(base.0 + records);
        let appended =
            Appended { base, append_time: log_append_time.then_some(timestamp), log_start };

        // A duplicate waits too if its original has not come far enough yet.
        let (reached, waiters) = match pending.acks {
            Acks::Leader => (durable, &mut partition.until_durable),
            Acks::All => (partition.replica.high_watermark(), &mut partition.until_committed),
        };
        if end <= reached {
            return Ok(appended);
        }
        pending.holds += 1;
        waiters.push_back(Waiter {
            end,
            home: self.core,
            produce: queued.produce,
            result: queued.result,
            appended,
        });
        if let Some(leader) =
            partition.replica.leader_mut().filter(|leader| !leader.followers.is_empty())
        {
            if admission == Admission::Append {
                leader.handle_append(end, now.instant);
            }
            queued.is_replicated = true;
            self.queue_pushes(id, now.instant, false);
        }
        Err(UNKNOWN_OUTCOME.into())
    }

    /// Answers the appends that have come far enough, or that now cannot.
    pub(crate) fn acknowledge(&mut self, id: ReplicaId, durable: Offset) {
        let Some(partition) = self.partitions.get_mut(&id) else { return };
        let committed = partition.replica.high_watermark();
        for (waiters, reached) in
            [(&mut partition.until_durable, durable), (&mut partition.until_committed, committed)]
        {
            let ready = waiters.iter().take_while(|waiter| waiter.end <= reached).count();
            waiters.drain(..ready).for_each(|waiter| self.produces.settle(Settled(waiter, None)));
        }
        if partition.replica.leader().is_some_and(|leader| !leader.has_enough_replicas()) {
            for waiter in partition.until_committed.drain(..) {
                self.produces
                    .settle(Settled(waiter, Some(ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND)));
            }
        }
    }

    /// The next leader may have these appends or not, so their producers are not told that they failed.
    pub(crate) fn abandon_waiters(&mut self, id: ReplicaId) {
        self.abandon_inquiries(id, ErrorCode::NOT_LEADER_OR_FOLLOWER);
        self.abandon_marks(id);
        let Some(partition) = self.partitions.get_mut(&id) else { return };
        for waiter in partition.until_durable.drain(..).chain(partition.until_committed.drain(..)) {
            self.produces.settle(Settled(waiter, Some(UNKNOWN_OUTCOME)));
        }
    }

    /// Tells whether any may yet expire.
    pub(crate) fn expire_produces(&mut self, now: Instant) -> bool {
        let mut any_left = false;
        for (_, pending) in self.produces.pending.iter_mut().filter(|(_, it)| it.may_expire) {
            if pending.deadline <= now {
                pending.answer();
            } else {
                any_left = true;
            }
        }
        any_left
    }
}
