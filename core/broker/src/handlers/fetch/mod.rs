//! Fetch 4-18. Records are sent from the owner's cache or from read buffers, never copied. A fetch
//! that finds too little waits on every core that has one of its partitions.
//!
//! A session belongs to its connection, which has at most one. Clients begin anew after a
//! reconnection anyway. Its partitions are checked against the ACLs again whenever the metadata
//! changes, also after a wait, so it never outlives a right.
//!
//! With read_committed it stops at the stable offset, and lists the aborted transactions in what it sends.
//! While its quota is in debt, a fetch is answered without records.

mod gather;
mod respond;
mod session;

use std::time::{Duration, Instant};

use millrace_metadata::QuotaKind;
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::fetch::{FetchableTopicResponse, PartitionData};
use millrace_protocol::messages::{FetchRequest, FetchResponse};
use millrace_shard::Isolation;

use self::gather::Demand;
pub(super) use self::respond::{Onward, load};
pub(super) use self::session::Session;
use super::directions::Hints;
use super::{Call, Handler, Reply, Rule};
use crate::limits::FETCH_BYTES;

const OPEN: i32 = 0;
const CLOSE: i32 = -1;

fn refuse(error_code: ErrorCode) -> Reply<FetchResponse> {
    FetchResponse { error_code, ..Default::default() }.into()
}

pub(super) fn isolation(level: i8) -> Result<Isolation, ErrorCode> {
    match level {
        0 => Ok(Isolation::Uncommitted),
        1 => Ok(Isolation::Committed),
        _ => Err(ErrorCode::INVALID_REQUEST),
    }
}

/// Below version 7 a response has errors only for partitions.
fn refuse_each(request: FetchRequest, error_code: ErrorCode) -> Reply<FetchResponse> {
    let topics = request.topics.into_iter().map(|asked| {
        let rows = asked.partitions.iter().map(|it| PartitionData {
            partition_index: it.partition,
            error_code,
            high_watermark: -1,
            ..Default::default()
        });
        let partitions = rows.collect();
        FetchableTopicResponse { topic: asked.topic, topic_id: asked.topic_id, partitions }
    });
    FetchResponse { error_code, responses: topics.collect(), ..Default::default() }.into()
}

fn redirect(call: &Call, response: &mut FetchResponse) {
    let cluster = call.core().cluster();
    let mut hints = Hints::new(&call.client, &cluster);
    for FetchableTopicResponse { topic: name, topic_id, partitions } in &mut response.responses {
        for row in partitions.iter_mut().filter(|row| Hints::is_due(row.error_code)) {
            let topic = cluster.topic_by_id(*topic_id).or_else(|| cluster.topic(name));
            let hint = topic.and_then(|it| hints.give(it, row.partition_index, row.error_code));
            row.current_leader = hint.unwrap_or_default();
        }
    }
    if call.version >= 16 {
        response.node_endpoints = hints.endpoints;
    }
}

async fn fetch(request: FetchRequest, call: Call) -> Reply<FetchResponse> {
    let isolation = match isolation(request.isolation_level) {
        Ok(isolation) => isolation,
        Err(code) => return refuse_each(request, code),
    };
    let (kept, by_id) = (&call.client.session, call.version >= 13);
    let is_named = |session: &mut Session| session.id == request.session_id;
    let is_incremental = !matches!(request.session_epoch, OPEN | CLOSE);
    let mut session = if is_incremental {
        match kept.borrow_mut().as_mut().and_then(|session| is_named(session).then_some(session)) {
            None => return refuse(ErrorCode::FETCH_SESSION_ID_NOT_FOUND),
            Some(session) => match session.advance(request.session_epoch, by_id) {
                Ok(()) => {}
                Err(code) => return refuse(code),
            },
        }
        kept.take().expect("it was just advanced")
    } else {
        kept.borrow_mut().take_if(is_named);
        Session::new(call.core().clone(), by_id)
    };

    let is_follower = request.replica_id >= 0 || request.replica_state.replica_id >= 0;
    session.isolate(isolation);
    session.refresh(&call.client, is_follower);
    session.update(&call.rights(), request.topics, request.forgotten_topics_data);
    let is_kept = request.session_epoch != CLOSE && session.reserve();
    if is_incremental && !is_kept && !session.is_empty() {
        return refuse(ErrorCode::FETCH_SESSION_ID_NOT_FOUND);
    }

    let (gate, client_id) = (&call.client.gate, call.client_id.as_deref());
    let limit = FETCH_BYTES.min(gate.fetch_limit(client_id));
    let size = |bytes: i32| usize::try_from(bytes).unwrap_or(0).min(limit);
    let wait = Duration::from_millis(request.max_wait_ms.try_into().unwrap_or(0));
    let (min_bytes, max_bytes) = (size(request.min_bytes), size(request.max_bytes));
    let demand = Demand { min_bytes, max_bytes, deadline: Instant::now() + wait };
    let (mut gathered, mut memory) = gather::gather(&call.client, &mut session, demand).await;
    // The debt is looked at only now, since other fetches may have added to it during the wait. The
    // cores have heard of the session's changes, and will offer the same records again.
    let owed_ms = gate.charge(QuotaKind::Fetch, client_id, 0);
    if owed_ms > 0 {
        gathered.values_mut().flatten().for_each(gather::drop_data);
        memory = None;
    }
    let (responses, bytes) = respond::rows(call.core(), &mut session, gathered, max_bytes).await;
    let throttle_time_ms =
        if bytes == 0 { owed_ms } else { gate.charge(QuotaKind::Fetch, client_id, bytes) };

    let session_id = if is_kept { session.id } else { 0 };
    if is_kept {
        kept.replace(Some(session));
    }
    let mut response =
        FetchResponse { session_id, responses, throttle_time_ms, ..Default::default() };
    if call.version >= 12 {
        redirect(&call, &mut response);
    }
    Reply::Send(response, memory)
}

impl Handler for FetchRequest {
    const RULE: Rule<Self> = Rule::EachItem;

    async fn handle(self, call: Call) -> impl Future<Output = Reply<FetchResponse>> + 'static {
        fetch(self, call)
    }
}
