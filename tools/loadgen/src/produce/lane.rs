//! One producer's batches for one partition, from building to acknowledgement.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use millrace_protocol::batch::{BatchBuilder, HEADER_BYTES};

use crate::admin::Identity;
use crate::cluster::BrokerIndex;
use crate::payload::Label;
use crate::schedule::Schedule;
use crate::workload::Workload;
use crate::{Acks, Options};

/// A broker recognises a resent batch only among a producer's last five for the partition.
const WINDOW: usize = 5;

#[derive(Debug)]
struct Batch {
    bytes: Bytes,
    records: u64,
    first_sent: Duration,
}

#[derive(Debug)]
pub(super) struct Lane {
    index: usize,
    pub partition: usize,
    /// `None` while the lane waits for metadata.
    pub route: Option<BrokerIndex>,
    /// Whether the lane is in its route's queue.
    pub queued: bool,
    /// Rises with each rewind. Answers to earlier attempts are ignored.
    pub attempt: u32,
    pub taken: u64,
    pub acknowledged: u64,
    unacknowledged: VecDeque<Batch>,
    /// How many of those this attempt has sent.
    sent: usize,
}

impl Lane {
    pub(super) fn new(index: usize, partition: usize) -> Self {
        Self {
            index,
            partition,
            route: None,
            queued: false,
            attempt: 0,
            taken: 0,
            acknowledged: 0,
            unacknowledged: VecDeque::new(),
            sent: 0,
        }
    }

    pub(super) fn must_resend(&self) -> bool {
        self.sent < self.unacknowledged.len()
    }

    pub(super) fn can_send(&self, schedule: &Schedule) -> bool {
        // A broker that does not know the producer yet may take any sequence number as its first.
        // If it refused one batch and took the next, the first could never be written.
        let window = if self.acknowledged == 0 { 1 } else { WINDOW };
        self.must_resend() || (self.sent < window && schedule.backlog(self.index, self.taken) > 0)
    }

    /// Starts over from the oldest unacknowledged batch.
    pub(super) fn rewind(&mut self) {
        self.attempt = self.attempt.wrapping_add(1);
        self.sent = 0;
    }

    /// The batch to send next, of a lane that [`Self::can_send`].
    pub(super) fn next_batch(
        &mut self,
        workload: &mut Workload<'_>,
        identity: Option<Identity>,
        now: Duration,
        timestamp: i64,
    ) -> Bytes {
        if !self.must_resend() {
            let backlog = workload.schedule.backlog(self.index, self.taken);
            let records = backlog.min(workload.options.records_per_batch() as u64);
            let bytes = match &workload.repeated {
                Some((count, bytes)) if *count == records => bytes.clone(),
                _ => self.build(workload, identity, records, now, timestamp),
            };
            self.taken += records;
            self.unacknowledged.push_back(Batch { bytes, records, first_sent: now });
        }
        self.sent += 1;
        self.unacknowledged[self.sent - 1].bytes.clone()
    }

    fn build(
        &self,
        Workload { options, payload, repeated, .. }: &mut Workload<'_>,
        identity: Option<Identity>,
        records: u64,
        now: Duration,
        timestamp: i64,
    ) -> Bytes {
        let capacity = HEADER_BYTES + records as usize * payload.record_bytes();
        let mut builder = self.builder(options, identity, capacity);
        for number in self.taken..self.taken + records {
            let label = Label { lane: self.index, number, sent: now };
            payload.push(&mut builder, label, self.partition, timestamp);
        }
        let bytes = builder.finish();
        if options.is_bare && options.consumers == 0 {
            *repeated = Some((records, bytes.clone()));
        }
        bytes
    }

    fn builder(
        &self,
        options: &Options,
        identity: Option<Identity>,
        capacity: usize,
    ) -> BatchBuilder {
        let builder = BatchBuilder::with_capacity(capacity).compression(options.compression);
        // After `i32::MAX` comes 0.
        let sequence = self.taken as i32 & i32::MAX;
        match identity {
            Some(Identity { id, epoch }) => builder.producer(id, epoch, sequence),
            None => builder,
        }
    }

    /// Retires the oldest batch, and returns how many records it held.
    pub(super) fn acknowledge(&mut self, workload: &mut Workload<'_>, now: Duration) -> u64 {
        let Workload { options, schedule, meter, .. } = workload;
        let batch = self.unacknowledged.pop_front().expect("only a sent batch is answered");
        let origin = |number| schedule.intended(self.index, number).unwrap_or(batch.first_sent);
        let answered = options.acks != Acks::None;
        if answered {
            meter.batch_acknowledged(self.partition, origin(self.acknowledged), now);
        }
        for origin in (self.acknowledged..self.acknowledged + batch.records).map(origin) {
            meter.record_produced(origin, options.record_size, now);
            if answered {
                meter.record_acknowledged(origin, now);
            }
        }
        self.sent -= 1;
        self.acknowledged += batch.records;
        batch.records
    }
}
