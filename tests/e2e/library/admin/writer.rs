//! A transactional producer that sends single requests to a lone broker, and never retries its way
//! out of being fenced.

use std::io::{Read, Write};
use std::time::UNIX_EPOCH;

use millrace_protocol::ErrorCode;
use millrace_protocol::batch::BatchBuilder;
use millrace_protocol::messages::*;

use crate::client::{Client, outcome, produce};
use crate::process::until;

pub(crate) struct Writer {
    id: String,
    pub producer_id: i64,
    pub epoch: i16,
}

impl Writer {
    /// No test outlasts it.
    pub(crate) const TIMEOUT_MS: i32 = 600_000;

    pub(crate) fn start(client: &mut Client<impl Read + Write>, id: &str) -> Self {
        let coordinator_keys = vec![id.into()];
        let find = FindCoordinatorRequest { coordinator_keys, key_type: 1, ..Default::default() };
        let init = InitProducerIdRequest {
            transactional_id: Some(id.into()),
            transaction_timeout_ms: Self::TIMEOUT_MS,
            ..Default::default()
        };
        let issued = until("the producer has an id", || {
            client.call(&find);
            Some(client.call(&init)).filter(|it| it.error_code == ErrorCode::NONE)
        });
        Self { id: id.into(), producer_id: issued.producer_id, epoch: issued.producer_epoch }
    }

    /// Writes the transaction's only record in this partition.
    #[track_caller]
    pub(crate) fn write(&self, client: &mut Client<impl Read + Write>, topic: &str, index: i32) {
        let mut batch =
            BatchBuilder::new().producer(self.producer_id, self.epoch, 0).transactional();
        let now = UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
        batch.push(now, None, Some(b"pending"), &[]);
        let transactional_id = Some(self.id.clone());
        let request = ProduceRequest { transactional_id, ..produce(topic, index, batch.finish()) };
        assert_eq!(outcome(client.call(&request)).0, ErrorCode::NONE);
    }

    pub(crate) fn commit(&mut self, client: &mut Client<impl Read + Write>) -> ErrorCode {
        let ended = client.call(&EndTxnRequest {
            transactional_id: self.id.clone(),
            producer_id: self.producer_id,
            producer_epoch: self.epoch,
            committed: true,
        });
        if ended.error_code == ErrorCode::NONE {
            (self.producer_id, self.epoch) = (ended.producer_id, ended.producer_epoch);
        }
        ended.error_code
    }
}
