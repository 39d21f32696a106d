//! Measuring and checking the records that fetches return.

use std::time::Duration;

use millrace_protocol::Offset;
use millrace_protocol::batch::{self, BatchError, Record};

use crate::Error;
use crate::options::MAX_BATCH_BYTES;
use crate::verify::Checker;
use crate::workload::Workload;

/// Small records take up to twice their size in a batch.
const MAX_INFLATED_BYTES: usize = 4 * MAX_BATCH_BYTES;

/// One fetch's times.
#[derive(Clone, Copy, Debug)]
pub(super) struct Timing {
    pub asked: Duration,
    pub answered: Duration,
    /// When the oldest of its records was sent, once one has been read.
    pub oldest_sent: Option<Duration>,
}

#[derive(Debug)]
pub(crate) struct Reader {
    /// Present with `--verify`.
    pub checker: Option<Checker>,
    /// This run's records, or all records if it has no producers.
    pub read: u64,
    /// False when reading back after the load.
    measuring: bool,
}

impl Reader {
    pub(super) fn new(workload: &Workload<'_>, measuring: bool) -> Self {
        Self {
            checker: workload.options.verify.then(|| Checker::new(workload.lanes)),
            read: 0,
            measuring,
        }
    }

    /// Reads the whole batches in `data` from `position` on, and returns the position after them.
    pub(super) fn read_batches(
        &mut self,
        workload: &mut Workload<'_>,
        partition: usize,
        mut position: Offset,
        data: &[u8],
        timing: &mut Timing,
    ) -> Result<Offset, Error> {
        for (header, bytes) in batch::split(data) {
            let damaged = |error: BatchError| {
                let offset = header.base_offset();
                Error::Malformed(format!(
                    "the batch at offset {offset} of partition {partition}: {error}"
                ))
            };
            if self.checker.is_some() {
                batch::verify(bytes).map_err(damaged)?;
            }
            if !header.is_control() {
                batch::visit(bytes, MAX_INFLATED_BYTES, |record| {
                    if record.offset >= position {
                        self.read_record(workload, partition, &record, timing);
                    }
                })
                .map_err(damaged)?;
            }
            position = position.max(header.next_offset());
        }
        Ok(position)
    }

    fn read_record(
        &mut self,
        workload: &mut Workload<'_>,
        partition: usize,
        record: &Record<'_>,
        timing: &mut Timing,
    ) {
        let Workload { lanes, schedule, payload, meter, .. } = workload;
        let bytes = record.value.map_or(0, <[u8]>::len);
        if lanes.producers == 0 {
            self.read += 1;
            timing.oldest_sent = Some(Duration::ZERO);
            return meter.record_consumed(timing.answered, bytes, timing.answered);
        }
        let Some(label) = payload.label(record) else { return };
        self.read += 1;
        if self.measuring {
            let origin = schedule.intended(label.lane, label.number).unwrap_or(label.sent);
            meter.record_consumed(origin, bytes, timing.answered);
            meter.record_delivered(origin, timing.answered);
            timing.oldest_sent = Some(timing.oldest_sent.unwrap_or(Duration::MAX).min(label.sent));
        }
        let Some(checker) = &mut self.checker else { return };
        let belongs = label.lane < lanes.count() && lanes.partition(label.lane) == partition;
        if belongs && payload.is_intact(record, label, partition) {
            checker.handle_record(label.lane, label.number, record.offset);
        } else {
            checker.handle_corrupted(partition, record.offset);
        }
    }
}
