//! Produce 3-13. Batches are validated on the connection's core and appended on their owners'.
//! The answer means that they are synced: by the leader for acks=1, by every in-sync replica for
//! acks=all. acks=0 has no answer, so a failure closes the connection.
//!
//! The owner holds a transactional batch until its coordinator has the partition in the transaction.

use std::hash::BuildHasher;
use std::ops::RangeInclusive;
use std::time::Duration;

use millrace_coordinator::ID_BYTES;
use millrace_metadata::{Cluster, Operation, QuotaKind, Replica};
use millrace_protocol::batch::{BatchHeader, Validated};
use millrace_protocol::messages::produce::{
    PartitionProduceResponse, TopicProduceData, TopicProduceResponse,
};
use millrace_protocol::messages::{ProduceRequest, ProduceResponse};
use millrace_protocol::{ErrorCode, Request};
use millrace_shard::{Acks, Append, Appended, Command, Produce, Refusal, Writer};
use millrace_storage::Incoming;
use rustc_hash::FxBuildHasher;

use super::directions::Hints;
use super::route::{self, ByCore};
use super::validation::{Refusals, rules, validate};
use super::{Call, Handler, Reply, Rights, Rule, Target};
use crate::connection::Close;
use crate::executor::Core;

/// The first version that knows TRANSACTION_ABORTABLE.
const ABORTABLE_VERSION: i16 = 11;
/// The first whose batches add their partitions to their transaction.
const ADDING_VERSION: i16 = 12;

fn refuse(row: &mut PartitionProduceResponse, Refusal { code, message }: Refusal) {
    (row.error_code, row.error_message) = (code, message);
}

/// Who writes the request's transactional batches, if it has any; or an error for all its partitions.
fn screen(
    request: &ProduceRequest,
    rights: &Rights<'_>,
    version: i16,
) -> Result<Option<Writer>, ErrorCode> {
    let partitions = request.topic_data.iter().flat_map(|topic| &topic.partition_data);
    let mut producers = partitions
        .filter_map(|partition| BatchHeader::view(partition.records.as_ref()?))
        .filter(|header| header.is_transactional())
        .map(|header| (header.producer_id(), header.producer_epoch()));
    let writer = producers.next().map(|first| {
        let id = request.transactional_id.as_deref();
        let id = id.ok_or(ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED)?;
        rights.check(Operation::Write, Target::TransactionalId(id))?;
        // The coordinator would refuse it too, but only after a letter from each partition.
        if !(1..=ID_BYTES).contains(&id.len()) {
            return Err(ErrorCode::INVALID_REQUEST);
        }
        match producers.all(|other| other == first) {
            true => Ok(Writer { transactional_id: id.into(), adds: version >= ADDING_VERSION }),
            false => Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING),
        }
    });
    let writer = writer.transpose()?;
    (-1..=1).contains(&request.acks).then_some(writer).ok_or(ErrorCode::INVALID_REQUIRED_ACKS)
}

fn record_bytes(topic: &TopicProduceData) -> usize {
    let batches = topic.partition_data.iter().filter_map(|partition| partition.records.as_ref());
    batches.map(|batch| batch.len()).sum()
}

/// Anyone can give another's client id, so bytes that no ACL let through count only against a quota
/// of the sender's own user.
fn charge(call: &Call, allowed_bytes: usize, denied_bytes: usize) -> i32 {
    let (gate, client_id) = (&call.client.gate, call.client_id.as_deref());
    let pays_for_all = denied_bytes > 0 && gate.has_user_quota(QuotaKind::Produce, client_id);
    let bytes = if pays_for_all { allowed_bytes + denied_bytes } else { allowed_bytes };
    gate.charge(QuotaKind::Produce, client_id, bytes)
}

/// Each append with the place of its row in the response.
type Work = ByCore<(Vec<Append>, Vec<(usize, usize)>)>;

/// Validation may have waited, and replicas have changed core meanwhile.
fn regroup(core: &Core, old: &Cluster, rows: &[TopicProduceResponse], work: Work) -> Work {
    let mut regrouped = Work::default();
    for (owner, (appends, places)) in work.0 {
        for (append, place) in appends.into_iter().zip(places) {
            let TopicProduceResponse { name, topic_id, partition_responses } = &rows[place.0];
            let topic = old.topic(name).map_or(*topic_id, |topic| topic.id);
            let found = Replica { id: append.replica, broker: core.shared.broker, core: owner };
            let owner = route::core_now(core, topic, partition_responses[place.1].index, found);
            regrouped.add(owner, append, place);
        }
    }
    regrouped
}

fn redirect(call: &Call, response: &mut ProduceResponse) {
    let cluster = call.core().cluster();
    let mut hints = Hints::new(&call.client, &cluster);
    for TopicProduceResponse { name, topic_id, partition_responses } in &mut response.responses {
        for row in partition_responses.iter_mut().filter(|row| Hints::is_due(row.error_code)) {
            let topic = cluster.topic_by_id(*topic_id).or_else(|| cluster.topic(name));
            let hint = topic.and_then(|topic| hints.give(topic, row.index, row.error_code));
            row.current_leader = hint.unwrap_or_default();
        }
    }
    response.node_endpoints = hints.endpoints;
}

impl Handler for ProduceRequest {
    const RULE: Rule<Self> = Rule::EachItem;
    /// Older librdkafka silently stops compressing unless version 0 is advertised.
    const ADVERTISED: RangeInclusive<i16> = 0..=*Self::VERSIONS.end();

    async fn handle(self, call: Call) -> impl Future<Output = Reply<ProduceResponse>> + 'static {
        let (core, rights) = (call.core(), call.rights());
        let (cluster, now) = (core.cluster(), Core::timestamp());
        let (screened, acks) = (screen(&self, &rights, call.version), self.acks);
        let (refusal, writer) = (screened.as_ref().err().copied(), screened.unwrap_or_default());
        let syncers = if acks == -1 { Acks::All } else { Acks::Leader };
        let timeout = Duration::from_millis(self.timeout_ms.try_into().unwrap_or(0));
        let mut responses = Vec::with_capacity(self.topic_data.len());
        let mut refusals = Refusals::default();
        let mut work = Work::default();
        let (mut allowed_bytes, mut denied_bytes) = (0, 0);

        for data in self.topic_data {
            let topic = match (refusal, call.version) {
                (Some(code @ ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED), _) => Err(code),
                (_, 13..) => {
                    route::allowed_by_id(&cluster, &rights, Operation::Write, data.topic_id)
                }
                _ => route::allowed_by_name(&cluster, &rights, Operation::Write, &data.name),
            };
            // An unknown topic counts as denied, since an unknown id is checked against no ACL.
            match topic {
                Ok(_) => allowed_bytes += record_bytes(&data),
                Err(_) => denied_bytes += record_bytes(&data),
            }
            let topic = topic.and_then(route::writable);
            let topic = topic.map(|topic| (topic, rules(&topic.settings, call.version, now)));
            let mut rows = Vec::with_capacity(data.partition_data.len());
            for partition in data.partition_data {
                let index = partition.index;
                let mut row =
                    PartitionProduceResponse { index, base_offset: -1, ..Default::default() };
                let target = topic.as_ref().map_err(|code| *code).and_then(|(topic, rules)| {
                    let replica = route::replica(topic, index, core.shared.broker)?;
                    refusal.map_or(Ok((replica, rules)), Err)
                });
                let batch = partition.records.unwrap_or_default();
                let header = BatchHeader::view(&batch).copied();
                let key = || (FxBuildHasher.hash_one((&data.name, data.topic_id)), index);
                match target {
                    Err(code) => {
                        header
                            .iter()
                            .for_each(|header| call.client.gaps.borrow_mut().open(key(), header));
                        refuse(&mut row, code.into());
                    }
                    Ok((replica, rules)) => match validate(core, &batch, rules).await {
                        Ok(Validated { max_timestamp }) => {
                            let (appends, places) = work.of(replica.core);
                            let incoming = Incoming { batch, buffer_bytes: call.buffer_bytes };
                            let gaps = &mut *call.client.gaps.borrow_mut();
                            let follows_gap = !gaps.is_empty()
                                && header.is_some_and(|h| gaps.precedes(key(), &h));
                            appends.push(Append {
                                replica: replica.id,
                                incoming,
                                max_timestamp,
                                follows_gap,
                            });
                            places.push((responses.len(), rows.len()));
                        }
                        Err(error) => {
                            Box::pin(refusals.explain(core, (&batch, rules), error, &mut row))
                                .await;
                        }
                    },
                }
                rows.push(row);
            }
            let (name, topic_id) = (data.name, data.topic_id);
            responses.push(TopicProduceResponse { name, topic_id, partition_responses: rows });
        }

        let throttle_time_ms = charge(&call, allowed_bytes, denied_bytes);
        if core.cluster().version() != cluster.version() {
            work = regroup(core, &cluster, &responses, work);
        }
        let asked = work.send(core, |appends, reply| {
            let writer = writer.clone();
            Command::Produce(Produce { appends, acks: syncers, timeout, writer, reply })
        });

        async move {
            let _memory = refusals;
            let fill = |(topic, partition): (usize, usize), result: Option<Result<_, _>>| {
                let row = &mut responses[topic].partition_responses[partition];
                // Without a result the outcome is unknown, which is what a time-out says.
                match result.unwrap_or(Err(ErrorCode::REQUEST_TIMED_OUT.into())) {
                    Ok(Appended { base, append_time, log_start }) => {
                        (row.base_offset, row.log_start_offset) = (base.0, log_start.0);
                        row.log_append_time_ms = append_time.unwrap_or(-1);
                    }
                    Err(Refusal { code: ErrorCode::TRANSACTION_ABORTABLE, message })
                        if call.version < ABORTABLE_VERSION =>
                    {
                        refuse(row, Refusal { code: ErrorCode::INVALID_TXN_STATE, message });
                    }
                    Err(refusal) => refuse(row, refusal),
                }
            };
            asked.for_each(fill).await;
            if acks != 0 {
                let mut response =
                    ProduceResponse { responses, throttle_time_ms, ..Default::default() };
                if call.version >= 10 {
                    redirect(&call, &mut response);
                }
                return response.into();
            }
            let rows = responses.iter().flat_map(|topic| &topic.partition_responses);
            let failure = rows.map(|row| row.error_code).find(|code| code.is_error());
            failure.map_or(Reply::Nothing, |code| Reply::Close(Close::UnacknowledgedFailure(code)))
        }
    }
}
