//! Checks a producer's batch against its topic's settings, and names the records at fault.
//!
//! Clients tell an application which of its records were bad and which only shared their batch.

use std::time::Duration;

use bytes::Bytes;
use millrace_metadata::{TimestampType, TopicSettings};
use millrace_protocol::ErrorCode;
use millrace_protocol::batch::{self, BatchError, BatchHeader, Compression, Rules, Validated};
use millrace_protocol::messages::produce::{BatchIndexAndErrorMessage, PartitionProduceResponse};

use crate::executor::{Core, Permit};
use crate::limits::{FURTHER_FAULTS, INLINE_INFLATED_BYTES, MESSAGE_BYTES};

/// What naming one record takes, built and encoded.
const FAULT_BYTES: usize = 256;

pub(super) fn rules(settings: &TopicSettings, version: i16, now: i64) -> Rules {
    let milliseconds = |limit: Duration| i64::try_from(limit.as_millis()).unwrap_or(i64::MAX);
    let timestamp_bounds = match settings.timestamp_type {
        TimestampType::LogAppendTime => i64::MIN..=i64::MAX,
        TimestampType::CreateTime => {
            now.saturating_sub(milliseconds(settings.timestamp_before_max))
                ..=now.saturating_add(milliseconds(settings.timestamp_after_max))
        }
    };
    Rules {
        max_batch_bytes: settings.max_message_bytes as usize,
        max_message_bytes: MESSAGE_BYTES,
        max_inflated_bytes: INLINE_INFLATED_BYTES,
        allow_zstd: version >= 7,
        require_keys: settings.compacts,
        timestamp_bounds,
    }
}

/// Does `work` here, or on another thread if the batch inflates too far for that.
async fn inflating<T: Send + 'static>(
    core: &Core,
    records: &Bytes,
    rules: &Rules,
    work: impl Fn(&[u8], &Rules) -> Result<T, BatchError> + Send + 'static,
) -> Result<T, BatchError> {
    // One request may hold thousands of batches, each of which takes a millisecond to inflate.
    if BatchHeader::view(records).is_some_and(|it| it.compression() != Some(Compression::None)) {
        glommio::yield_if_needed().await;
    }
    match work(records, rules) {
        Err(BatchError::InflatesPastLimit { .. }) => {
            let max_inflated_bytes = core.shared.shares.inflated_bytes();
            let (records, rules) = (records.clone(), Rules { max_inflated_bytes, ..rules.clone() });
            Box::pin(core.inflate(move || work(&records, &rules))).await
        }
        result => result,
    }
}

pub(super) async fn validate(
    core: &Core,
    records: &Bytes,
    rules: &Rules,
) -> Result<Validated, BatchError> {
    inflating(core, records, rules, batch::validate).await
}

/// The refusals of one request's batches. It holds their memory, so it must live until the answer.
#[derive(Default)]
pub(super) struct Refusals {
    further: usize,
    memory: Vec<Permit>,
}

impl Refusals {
    pub(super) async fn explain(
        &mut self,
        core: &Core,
        (records, rules): (&Bytes, &Rules),
        first: BatchError,
        row: &mut PartitionProduceResponse,
    ) {
        let (mut further, limit) = (Vec::new(), FURTHER_FAULTS - self.further);
        if let BatchError::MissingKey { index } | BatchError::TimestampOutOfBounds { index, .. } =
            first
            && limit > 0
        {
            let find = move |records: &[u8], rules: &Rules| {
                batch::faults_after(index, limit, records, rules)
            };
            further = inflating(core, records, rules, find).await.unwrap_or_default();
            self.further += further.len();
            self.memory.push(core.handling.main.charge(further.len() * FAULT_BYTES));
        }
        let all = || std::iter::once(&first).chain(&further);
        // As in Kafka, a bad timestamp decides the code wherever it lies.
        let chief = all().find(|it| it.code() == ErrorCode::INVALID_TIMESTAMP).unwrap_or(&first);
        (row.error_code, row.error_message) = (chief.code(), Some(chief.to_string()));
        row.record_errors.extend(all().filter_map(|fault| {
            Some(BatchIndexAndErrorMessage {
                batch_index: fault.record_index()?,
                batch_index_error_message: Some(fault.to_string()),
            })
        }));
    }
}
