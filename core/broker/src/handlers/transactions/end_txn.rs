//! EndTxn 0-5. It is answered once the decision is committed, and the markers follow. From version
//! 5 on the answer has the id and epoch for the next transaction.

use millrace_coordinator::EndTransaction;
use millrace_metadata::Operation;
use millrace_protocol::messages::{EndTxnRequest, EndTxnResponse};

use super::issue::{fields, issue};
use crate::handlers::{Call, Handler, Reply, Rule};

impl Handler for EndTxnRequest {
    const RULE: Rule<Self> = Rule::Transaction(
        Operation::Write,
        |it| &it.transactional_id,
        |_, (error_code, _)| EndTxnResponse { error_code, ..Default::default() },
    );

    fn goes_alone(&self) -> bool {
        true
    }

    async fn handle(self, call: Call) -> impl Future<Output = Reply<EndTxnResponse>> + 'static {
        async move {
            let operation = |fresh_id| EndTransaction { request: self.clone(), fresh_id };
            let (error_code, producer_id, producer_epoch) =
                fields(issue(&call, &self.transactional_id, operation).await);
            EndTxnResponse { error_code, producer_id, producer_epoch, throttle_time_ms: 0 }.into()
        }
    }
}
