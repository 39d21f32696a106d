//! Appending, and answering once the appends are committed.

use futures_channel::oneshot::Sender;
use millrace_metadata::{ReplicaId, TimestampType};
use millrace_protocol::batch::{BatchHeader, Stamp};
use millrace_protocol::{ErrorCode, Offset};
use millrace_replica::Admission;
use millrace_storage::Disk;
use slab::Slab;

use crate::partition::log_id;
use crate::{Append, Appended, Now, Produce, Refusal, Shard};

/// A produce command that has not been answered.
#[derive(Debug)]
pub(crate) struct PendingProduce {
    results: Vec<Result<Appended, Refusal>>,
    /// Its waiters, and one more until all its appends have been tried.
    holds: usize,
    reply: Sender<Vec<Result<Appended, Refusal>>>,
}

/// The appends of a command that have not been tried.
#[derive(Debug)]
pub(crate) struct Queued {
    produce: usize,
    appends: std::vec::IntoIter<Append>,
}

/// An append that waits for the watermark to reach `end`.
#[derive(Debug)]
pub(crate) struct Waiter {
    end: Offset,
    produce: usize,
    result: usize,
}

impl Waiter {
    pub(crate) fn fail(self, produces: &mut Slab<PendingProduce>, code: ErrorCode) {
        produces[self.produce].results[self.result] = Err(code.into());
        release(produces, self.produce);
    }
}

fn release(produces: &mut Slab<PendingProduce>, key: usize) {
    produces[key].holds -= 1;
    if produces[key].holds == 0 {
        let PendingProduce { results, reply, .. } = produces.remove(key);
        let _ = reply.send(results);
    }
}

impl<D: Disk> Shard<D> {
    pub(crate) fn handle_produce(&mut self, Produce { appends, reply }: Produce, now: Now) {
        let results = Vec::with_capacity(appends.len());
        let produce = self.produces.insert(PendingProduce { results, holds: 1, reply });
        self.queued.push_back(Queued { produce, appends: appends.into_iter() });
        // Behind others it has to wait for the same room as they do.
        if self.queued.len() == 1 {
            self.append_queued(now);
        }
    }

    pub(crate) fn append_queued(&mut self, now: Now) {
        while let Some(Queued { produce, appends }) = self.queued.front_mut() {
            let produce = *produce;
            if appends
                .as_slice()
                .first()
                .is_some_and(|next| !self.store.make_room(next.incoming.batch.len()))
            {
                return;
            }
            match appends.next() {
                Some(append) => {
                    let result = self.append(append, produce, now);
                    self.produces[produce].results.push(result);
                }
                None => {
                    self.queued.pop_front();
                    release(&mut self.produces, produce);
                }
            }
        }
    }

    fn append(&mut self, append: Append, produce: usize, now: Now) -> Result<Appended, Refusal> {
        let Append { replica, incoming, max_timestamp } = append;
        let partition =
            self.partitions.get_mut(&replica).ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)?;
        let (log, leader_epoch) = partition.serve(&self.store, None)?;
        let header = BatchHeader::view(&incoming.batch).ok_or(ErrorCode::CORRUPT_MESSAGE)?;
        let admission = log.state().0.producers.admit(header);
        let admission = admission
            .map_err(|error| Refusal { code: error.code(), message: Some(error.to_string()) })?;

        let settings = &partition.topic.settings;
        let log_append_time = settings.timestamp_type == TimestampType::LogAppendTime;
        let (log_start, records) = (log.start(), i64::from(header.record_count()));
        let (base, timestamp) = match admission {
            Admission::Duplicate { base, timestamp } => (base, timestamp),
            Admission::Append => {
                let max_timestamp = if log_append_time { now.timestamp } else { max_timestamp };
                let stamp =
                    Stamp { base_offset: log.end(), leader_epoch, max_timestamp, log_append_time };
                let segment_bytes = settings.segment_bytes.into();
                self.store.append(
                    log_id(replica),
                    incoming,
                    Some(&stamp),
                    segment_bytes,
                    now.instant,
                );
                (stamp.base_offset, max_timestamp)
            }
        };

        // A duplicate waits too if its original is not committed yet.
        let end = Offset(base.0 + records);
        if end > partition.replica.high_watermark() {
            let pending = &mut self.produces[produce];
            pending.holds += 1;
            partition.waiters.push_back(Waiter { end, produce, result: pending.results.len() });
        }
        Ok(Appended { base, append_time: log_append_time.then_some(timestamp), log_start })
    }

    pub(crate) fn acknowledge(&mut self, id: ReplicaId) {
        let Some(partition) = self.partitions.get_mut(&id) else { return };
        let committed = partition.replica.high_watermark();
        while let Some(waiter) = partition.waiters.front().filter(|waiter| waiter.end <= committed)
        {
            release(&mut self.produces, waiter.produce);
            partition.waiters.pop_front();
        }
    }
}
