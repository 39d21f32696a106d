//! What producers and consumers share: the records, their timetable and the measurements.

use bytes::Bytes;

use crate::Options;
use crate::meter::Meter;
use crate::payload::Payload;
use crate::schedule::{Lanes, Schedule};

#[derive(Debug)]
pub(crate) struct Workload<'a> {
    pub options: &'a Options,
    pub lanes: Lanes,
    pub schedule: Schedule,
    pub payload: Payload,
    /// The batch that a bare load sends again, and how many records it has.
    pub repeated: Option<(u64, Bytes)>,
    pub meter: Meter,
}

impl<'a> Workload<'a> {
    pub(crate) fn new(options: &'a Options, partitions: usize) -> Self {
        let lanes = Lanes { producers: options.producers, partitions };
        Self {
            options,
            lanes,
            schedule: Schedule::new(options, lanes),
            payload: Payload::new(options),
            repeated: None,
            meter: Meter::new(partitions),
        }
    }
}
