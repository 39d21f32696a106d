//! TxnOffsetCommit 0-5. The offsets count once their transaction commits. The group's partition must
//! be in that transaction already, until from version 5 on the request adds it.

use millrace_coordinator::ID_BYTES;
use millrace_metadata::Operation;
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::txn_offset_commit::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};
use millrace_protocol::messages::{TxnOffsetCommitRequest, TxnOffsetCommitResponse};
use millrace_shard::transactions::TransactionCommand;
use millrace_shard::{Command, Writer};

use crate::handlers::{Call, Handler, Reply, Rule, Target, route};

/// The first version whose clients retry while a coordinator loads.
const LOADING_VERSION: i16 = 2;
/// The first that knows TRANSACTION_ABORTABLE.
const ABORTABLE_VERSION: i16 = 4;
const ADDING_VERSION: i16 = 5;

type Topics = Vec<TxnOffsetCommitResponseTopic>;

fn rows(
    name: &str,
    partitions: &[TxnOffsetCommitRequestPartition],
    error_code: ErrorCode,
) -> TxnOffsetCommitResponseTopic {
    let rows = partitions.iter().map(|row| TxnOffsetCommitResponsePartition {
        partition_index: row.partition_index,
        error_code,
    });
    TxnOffsetCommitResponseTopic { name: name.into(), partitions: rows.collect() }
}

fn answer_all(request: &TxnOffsetCommitRequest, code: ErrorCode) -> TxnOffsetCommitResponse {
    let topics = request.topics.iter().map(|it| rows(&it.name, &it.partitions, code)).collect();
    TxnOffsetCommitResponse { topics, throttle_time_ms: 0 }
}

fn known_code(code: ErrorCode, version: i16) -> ErrorCode {
    match code {
        ErrorCode::COORDINATOR_LOAD_IN_PROGRESS if version < LOADING_VERSION => {
            ErrorCode::COORDINATOR_NOT_AVAILABLE
        }
        ErrorCode::TRANSACTION_ABORTABLE if version < ABORTABLE_VERSION => {
            ErrorCode::INVALID_TXN_STATE
        }
        _ => code,
    }
}

/// Takes out the partitions that are denied or unknown, and gives their rows.
fn sift(request: &mut TxnOffsetCommitRequest, call: &Call) -> Topics {
    let (cluster, rights, mut refused) = (call.core().cluster(), call.rights(), Vec::new());
    request.topics.retain_mut(|asked| {
        let topic = route::allowed_by_name(&cluster, &rights, Operation::Read, &asked.name);
        let is_known = |index| topic.is_ok_and(|topic| topic.partition(index).is_some());
        let out =
            Vec::from_iter(asked.partitions.extract_if(.., |it| !is_known(it.partition_index)));
        let code = topic.err().unwrap_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
        refused.extend((!out.is_empty()).then(|| rows(&asked.name, &out, code)));
        !asked.partitions.is_empty()
    });
    refused
}

async fn submit(request: TxnOffsetCommitRequest, call: &Call) -> Result<Topics, ErrorCode> {
    match (request.group_id.as_str(), request.transactional_id.as_str()) {
        _ if request.topics.is_empty() => return Ok(Vec::new()),
        ("", _) => return Err(ErrorCode::INVALID_GROUP_ID),
        (_, id) if !(1..=ID_BYTES).contains(&id.len()) => return Err(ErrorCode::INVALID_REQUEST),
        _ => {}
    }
    let transactional_id = request.transactional_id.as_str().into();
    let writer = Writer { transactional_id, adds: call.version >= ADDING_VERSION };
    let TxnOffsetCommitRequest { producer_id, producer_epoch, .. } = request;
    let answer = call.submit(call.place(&request.group_id), request, |replica, request| {
        let command =
            TransactionCommand::Offsets { replica, writer, producer_id, producer_epoch, request };
        Command::Transaction(command)
    });
    answer.await.map(|response| response.topics).map_err(|error| error.code)
}

async fn commit(mut request: TxnOffsetCommitRequest, call: &Call) -> TxnOffsetCommitResponse {
    if let Err(denial) = call.rights().check(Operation::Read, Target::Group(&request.group_id)) {
        return answer_all(&request, denial.into());
    }
    let refused = sift(&mut request, call);
    let mut response = answer_all(&request, ErrorCode::NONE);
    let failure = submit(request, call).await.map(|topics| response.topics = topics).err();
    for row in response.topics.iter_mut().flat_map(|topic| &mut topic.partitions) {
        row.error_code = known_code(failure.unwrap_or(row.error_code), call.version);
    }
    response.topics.extend(refused);
    response
}

impl Handler for TxnOffsetCommitRequest {
    const RULE: Rule<Self> = Rule::Transaction(
        Operation::Write,
        |it| &it.transactional_id,
        |request, (code, _)| answer_all(&request, code),
    );

    fn goes_alone(&self) -> bool {
        true
    }

    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<TxnOffsetCommitResponse>> + 'static {
        async move { commit(self, &call).await.into() }
    }
}
