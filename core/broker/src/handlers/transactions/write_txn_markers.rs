//! WriteTxnMarkers 1, with which an operator ends a transaction in partitions that this broker leads.
//! Coordinators send letters instead. A partition is answered once its marker is committed.

use futures_channel::oneshot::Receiver;
use millrace_metadata::{Operation, TRANSACTIONS_TOPIC};
use millrace_protocol::ErrorCode;
use millrace_protocol::batch::Marker;
use millrace_protocol::messages::write_txn_markers::{
    WritableTxnMarker, WritableTxnMarkerPartitionResult, WritableTxnMarkerResult,
    WritableTxnMarkerTopicResult,
};
use millrace_protocol::messages::{WriteTxnMarkersRequest, WriteTxnMarkersResponse};
use millrace_shard::Command;
use millrace_shard::transactions::TransactionCommand;

use crate::handlers::consult::provide;
use crate::handlers::{Call, Handler, Reply, Rights, Rule, Target, route};

type Begun = Result<Receiver<Result<(), ErrorCode>>, ErrorCode>;

fn check(rights: &Rights<'_>) -> Result<(), ErrorCode> {
    match rights.allow(Operation::ClusterAction, Target::Cluster) {
        true => Ok(()),
        false => Ok(rights.check(Operation::Alter, Target::Cluster)?),
    }
}

fn begin(call: &Call, asked: &WritableTxnMarker, topic: &str, index: i32) -> Begun {
    let (core, cluster) = (call.core(), call.core().cluster());
    let WritableTxnMarker { producer_id, producer_epoch, coordinator_epoch, .. } = *asked;
    if producer_id < 0 || producer_epoch < 0 {
        return Err(ErrorCode::INVALID_REQUEST);
    }
    let replica = route::replica(route::by_name(&cluster, topic)?, index, core.shared.broker)?;
    let marker = Marker {
        producer_id,
        producer_epoch,
        coordinator_epoch,
        commits: asked.transaction_result,
    };
    Ok(core.ask(replica.core, |reply| {
        Command::Transaction(TransactionCommand::Mark { replica: replica.id, marker, reply })
    }))
}

async fn write(request: &WriteTxnMarkersRequest, call: &Call) -> Vec<WritableTxnMarkerResult> {
    let mut allowed = check(&call.rights());
    // The topic's being there is what keeps out brokers that could not read a log with markers.
    if allowed.is_ok() && provide(&call.client, TRANSACTIONS_TOPIC).await.is_err() {
        allowed = Err(ErrorCode::COORDINATOR_NOT_AVAILABLE);
    }
    let (mut markers, mut begun) = (Vec::new(), Vec::new());
    for asked in &request.markers {
        let topics = asked.topics.iter().map(|topic| {
            let rows = topic.partition_indexes.iter().map(|&partition_index| {
                begun.push(allowed.and_then(|()| begin(call, asked, &topic.name, partition_index)));
                WritableTxnMarkerPartitionResult { partition_index, ..Default::default() }
            });
            WritableTxnMarkerTopicResult { name: topic.name.clone(), partitions: rows.collect() }
        });
        let (producer_id, topics) = (asked.producer_id, topics.collect());
        markers.push(WritableTxnMarkerResult { producer_id, topics });
    }
    let rows = markers.iter_mut().flat_map(|it| &mut it.topics).flat_map(|it| &mut it.partitions);
    for (row, begun) in rows.zip(begun) {
        let result = match begun {
            // Without a result the outcome is unknown, which is what a time-out says.
            Ok(answer) => answer.await.unwrap_or(Err(ErrorCode::REQUEST_TIMED_OUT)),
            Err(code) => Err(code),
        };
        row.error_code = result.err().unwrap_or_default();
    }
    markers
}

impl Handler for WriteTxnMarkersRequest {
    const RULE: Rule<Self> = Rule::EachItem;

    fn goes_alone(&self) -> bool {
        true
    }

    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<WriteTxnMarkersResponse>> + 'static {
        async move { WriteTxnMarkersResponse { markers: write(&self, &call).await }.into() }
    }
}
