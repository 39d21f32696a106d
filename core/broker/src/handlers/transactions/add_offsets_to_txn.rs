//! AddOffsetsToTxn 0-4. It adds a group's partition of the offsets topic to a transaction. A producer
//! may be the first to use any group, so this too creates that topic.

use millrace_coordinator::AddPartitions;
use millrace_coordinator::home;
use millrace_metadata::{OFFSETS_TOPIC, Operation};
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::{AddOffsetsToTxnRequest, AddOffsetsToTxnResponse};

use crate::handlers::consult::provide;
use crate::handlers::{Call, Handler, Reply, Rule, Target};

async fn add(request: AddOffsetsToTxnRequest, call: &Call) -> Result<(), ErrorCode> {
    let AddOffsetsToTxnRequest { transactional_id: id, producer_id, producer_epoch, group_id } =
        request;
    call.rights().check(Operation::Read, Target::Group(&group_id))?;
    let unavailable = ErrorCode::COORDINATOR_NOT_AVAILABLE;
    provide(&call.client, OFFSETS_TOPIC).await.map_err(|_| unavailable)?;
    let index = home(&call.core().cluster(), OFFSETS_TOPIC, &group_id).ok_or(unavailable)?.index;
    let partitions = vec![(OFFSETS_TOPIC.into(), index)];
    let operation =
        AddPartitions { transactional_id: id.clone(), producer_id, producer_epoch, partitions };
    call.consult_transaction(&id, operation).await.map_err(|error| error.code)
}

impl Handler for AddOffsetsToTxnRequest {
    const RULE: Rule<Self> = Rule::Transaction(
        Operation::Write,
        |it| &it.transactional_id,
        |_, (error_code, _)| AddOffsetsToTxnResponse { error_code, throttle_time_ms: 0 },
    );

    fn goes_alone(&self) -> bool {
        true
    }

    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<AddOffsetsToTxnResponse>> + 'static {
        async move {
            let error_code = add(self, &call).await.err().unwrap_or_default();
            AddOffsetsToTxnResponse { error_code, throttle_time_ms: 0 }.into()
        }
    }
}
