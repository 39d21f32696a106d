//! What records hold. A value is a label, then a cut of a random pool that the label selects, so a
//! reader can check every byte while remembering none.

use std::time::Duration;

use bytes::{Buf, BufMut};
use millrace_protocol::batch::{BatchBuilder, Record};

use crate::Options;

pub(crate) const LABEL_BYTES: usize = 24;
/// Large enough that a codec finds few repeats in a batch.
const CUT_STARTS: usize = 4 << 20;

/// Names a record within its run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Label {
    pub lane: usize,
    pub number: u64,
    /// When the record's batch was first sent.
    pub sent: Duration,
}

#[derive(Debug)]
pub(crate) struct Payload {
    /// Tells this run's records from others in the topic.
    run: u32,
    pool: Vec<u8>,
    value_bytes: usize,
    keys: u32,
}

impl Payload {
    pub(crate) fn new(options: &Options) -> Self {
        let mut pool = vec![0; CUT_STARTS + options.record_size];
        fastrand::fill(&mut pool);
        Self { run: fastrand::u32(..), pool, value_bytes: options.record_size, keys: options.keys }
    }

    /// The most that one record adds to an uncompressed batch.
    pub(crate) fn record_bytes(&self) -> usize {
        self.value_bytes + 32
    }

    pub(crate) fn push(
        &mut self,
        batch: &mut BatchBuilder,
        label: Label,
        partition: usize,
        timestamp: i64,
    ) {
        let key = self.key(partition, label.number);
        let value = &mut self.pool[cut_start(label)..][..self.value_bytes];
        // Lending the label a place in the pool saves copying the value twice.
        let mut covered = [0; LABEL_BYTES];
        covered.copy_from_slice(&value[..LABEL_BYTES]);
        let mut front = &mut *value;
        front.put_u32(self.run);
        front.put_u32(label.lane as u32);
        front.put_u64(label.number);
        front.put_u64(label.sent.as_nanos() as u64);
        batch.push(timestamp, key.as_ref().map(|key| &key[..]), Some(value), &[]);
        value[..LABEL_BYTES].copy_from_slice(&covered);
    }

    /// `None` for a record that is not of this run.
    pub(crate) fn label(&self, record: &Record<'_>) -> Option<Label> {
        let mut front = record.value?.get(..LABEL_BYTES)?;
        (front.get_u32() == self.run).then(|| Label {
            lane: front.get_u32() as usize,
            number: front.get_u64(),
            sent: Duration::from_nanos(front.get_u64()),
        })
    }

    pub(crate) fn is_intact(&self, record: &Record<'_>, label: Label, partition: usize) -> bool {
        let cut = &self.pool[cut_start(label)..][LABEL_BYTES..self.value_bytes];
        record.value.and_then(|value| value.get(LABEL_BYTES..)) == Some(cut)
            && record.key == self.key(partition, label.number).as_ref().map(|key| &key[..])
            && record.headers.clone().next().is_none()
    }

    fn key(&self, partition: usize, number: u64) -> Option<[u8; 8]> {
        let key = number.checked_rem(self.keys.into())?;
        Some(((partition as u64) << 32 | key).to_be_bytes())
    }
}

fn cut_start(label: Label) -> usize {
    let seed =
        label.number ^ (label.lane as u64) << 40 ^ (label.sent.as_nanos() as u64).rotate_left(20);
    fastrand::Rng::with_seed(seed).u64(..) as usize % CUT_STARTS
}
