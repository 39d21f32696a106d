//! The named workloads, on which brokers are compared.

use std::time::Duration;

use clap::ValueEnum;

use crate::Options;

const DURATION: Duration = Duration::from_secs(8);
/// Long enough for the consumer's next fetch to be waiting.
const PING_PAUSE: Duration = Duration::from_micros(500);
/// Whole batches for each producer and partition: about 3 GiB, and 1 GiB.
const BULK_RECORDS: u64 = 64 * 49_000;
const DRAIN_RECORDS: u64 = 64 * 16_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Preset {
    /// One 1 KiB record at a time, with a consumer waiting for it
    Ping,
    /// 50 producers, one 100-byte record in each request
    Tiny,
    /// 50 producers, one 1 KiB record for each of 32 of 288 partitions in each request
    Keyed,
    /// 4 producers, batches of 1,000 records of 1 KiB
    Bulk,
    /// Reads back 1 GiB that was just written
    Drain,
}

impl Preset {
    /// Replaces the shape of the load, and keeps the rest of `options`.
    pub fn shape(self, options: &Options) -> Options {
        let flood =
            |partitions, producers, partitions_per_request, batch_records, record_size| Options {
                workload: None,
                partitions: Some(partitions),
                producers,
                consumers: 0,
                partitions_per_request,
                batch_records: Some(batch_records),
                record_size,
                is_bare: true,
                duration: options.duration.or(Some(DURATION)),
                ..options.clone()
            };
        let bulk = flood(16, 4, 1, 1000, 1024);
        match self {
            Self::Ping => {
                Options { consumers: 1, pause: Some(PING_PAUSE), ..flood(1, 1, 1, 1, 1024) }
            }
            Self::Tiny => flood(16, 50, 1, 1, 100),
            Self::Keyed => flood(288, 50, 32, 1, 1024),
            Self::Bulk => Options { records: Some(BULK_RECORDS), ..bulk },
            Self::Drain => {
                Options { producers: 0, consumers: 1, is_bare: false, duration: None, ..bulk }
            }
        }
    }

    /// The load that writes what this one reads.
    pub fn preparation(self, options: &Options) -> Option<Options> {
        (self == Self::Drain).then(|| Options {
            records: Some(DRAIN_RECORDS),
            duration: None,
            delete_topic: false,
            ..Self::Bulk.shape(options)
        })
    }
}
