//! ListOffsets 1-10: the start of a log, its committed end, or the first record at or after a time.
//!
//! With read_committed the log ends at its stable offset. As in Kafka, a search by time may find a
//! marker or an aborted record, and finds nothing if the greatest timestamp lies beyond that end.

use std::collections::HashMap;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use millrace_metadata::{Operation, Replica};
use millrace_protocol::batch::{self, Compression};
use millrace_protocol::messages::list_offsets::{
    ListOffsetsPartition, ListOffsetsPartitionResponse, ListOffsetsTopicResponse,
};
use millrace_protocol::messages::{ListOffsetsRequest, ListOffsetsResponse};
use millrace_protocol::{ErrorCode, LeaderEpoch, Offset, TopicId};
use millrace_shard::{Command, Isolation, Locate, Located, Search, Searched};

use crate::handlers::fetch::{self, Onward};
use crate::handlers::route::{self, ByCore};
use crate::handlers::{Call, Handler, Reply, Rule};

/// Partitions that one request searches at once.
const CONCURRENT_SEARCHES: usize = 8;

/// A timestamp, an offset and its leader epoch.
type Found = Result<Option<(i64, Offset, LeaderEpoch)>, ErrorCode>;

#[derive(Clone, Copy)]
enum Query {
    Start,
    End(Isolation),
    /// There is no tiered storage, so nothing is found.
    TieredEnd,
    /// `None` is the greatest.
    Time(Option<i64>, Isolation),
}

fn query(timestamp: i64, version: i16, isolation: Isolation) -> Result<Query, ErrorCode> {
    match (timestamp, version) {
        (0.., _) => Ok(Query::Time(Some(timestamp), isolation)),
        (ListOffsetsPartition::LATEST, _) => Ok(Query::End(isolation)),
        (ListOffsetsPartition::EARLIEST, _) | (ListOffsetsPartition::EARLIEST_LOCAL, 8..) => {
            Ok(Query::Start)
        }
        (ListOffsetsPartition::MAX_TIMESTAMP, 7..) => Ok(Query::Time(None, isolation)),
        (ListOffsetsPartition::LATEST_TIERED, 9..) => Ok(Query::TieredEnd),
        _ => Err(ErrorCode::UNSUPPORTED_VERSION),
    }
}

async fn search(
    call: &Call,
    (topic, index, replica): (TopicId, i32, Replica),
    epoch: Option<LeaderEpoch>,
    mut timestamp: Option<i64>,
    isolation: Isolation,
) -> Found {
    // As in Kafka, the greatest timestamp is found even in a record just before the log's start.
    let (core, takes_deleted, mut resume) = (call.core(), timestamp.is_none(), None);
    loop {
        let search = |reply| {
            let replica = replica.id;
            Command::Search(Search {
                replica,
                epoch,
                timestamp,
                takes_deleted,
                resume,
                isolation,
                reply,
            })
        };
        let owner = || route::core_now(core, topic, index, replica);
        let asked = owner();
        let searched = core.ask(asked, search).await.map_err(|_| ErrorCode::REQUEST_TIMED_OUT)?;
        if searched.is_err() && owner() != asked {
            continue;
        }
        let Some(Searched { timestamp: wanted, from, data }) = searched? else { return Ok(None) };
        timestamp = Some(wanted);
        let _memory = core.responses.reserve(data.memory_bytes()).await;
        for piece in fetch::load(core, data, Onward::No).await? {
            for (header, bytes) in batch::split(&piece) {
                resume = Some(header.next_offset());
                if header.max_timestamp() < wanted {
                    continue;
                }
                let found = if header.compression() == Some(Compression::None) {
                    batch::first_at_or_after(bytes, from, wanted)
                } else {
                    // A read buffer must not leave its core.
                    let copy = Bytes::copy_from_slice(bytes);
                    core.inflate(move || batch::first_at_or_after(&copy, from, wanted)).await
                };
                if let Some((offset, time)) = found.map_err(|_| ErrorCode::CORRUPT_MESSAGE)? {
                    return Ok(Some((time, offset, header.leader_epoch())));
                }
            }
        }
    }
}

fn fill(row: &mut ListOffsetsPartitionResponse, found: Found, version: i16) {
    match found {
        Ok(Some((timestamp, offset, epoch))) => {
            (row.timestamp, row.offset, row.leader_epoch) = (timestamp, offset.0, epoch.0);
        }
        Ok(None) => {}
        // Older clients do not know that error, and would not retry.
        Err(ErrorCode::OFFSET_NOT_AVAILABLE) if version < 5 => {
            row.error_code = ErrorCode::LEADER_NOT_AVAILABLE;
        }
        Err(code) => row.error_code = code,
    }
}

async fn list(request: ListOffsetsRequest, call: &Call) -> Vec<ListOffsetsTopicResponse> {
    let (core, cluster, rights) = (call.core(), call.core().cluster(), call.rights());
    let isolation = fetch::isolation(request.isolation_level);
    let mut mentions = HashMap::<_, usize>::new();
    for topic in &request.topics {
        for partition in &topic.partitions {
            *mentions.entry((&topic.name, partition.partition_index)).or_default() += 1;
        }
    }

    let mut topics = Vec::new();
    let mut edges = ByCore::<(Vec<_>, Vec<_>)>::default();
    let mut searches = Vec::new();
    for topic in &request.topics {
        let found = route::allowed_by_name(&cluster, &rights, Operation::Describe, &topic.name);
        let mut rows = Vec::new();
        for asked in &topic.partitions {
            let partition_index = asked.partition_index;
            let Some(count) = mentions.remove(&(&topic.name, partition_index)) else { continue };
            let mut row = ListOffsetsPartitionResponse { partition_index, ..Default::default() };
            let epoch = (asked.current_leader_epoch != -1)
                .then_some(LeaderEpoch(asked.current_leader_epoch));
            let place = (topics.len(), rows.len());
            let target = found
                .and_then(|it| {
                    Ok((it.id, route::replica(it, partition_index, core.shared.broker)?))
                })
                .and_then(|replica| {
                    Ok((replica, query(asked.timestamp, call.version, isolation?)?))
                });
            match target {
                _ if count > 1 && found.err() != Some(ErrorCode::TOPIC_AUTHORIZATION_FAILED) => {
                    row.error_code = ErrorCode::INVALID_REQUEST
                }
                Err(code) => row.error_code = code,
                Ok(((id, replica), Query::Time(timestamp, isolation))) => searches.push((
                    place,
                    (id, partition_index, replica),
                    epoch,
                    timestamp,
                    isolation,
                )),
                Ok(((_, replica), edge)) => {
                    let located = Located { replica: replica.id, epoch, end_of: None };
                    edges.add(replica.core, located, (place, edge));
                }
            }
            rows.push(row);
        }
        topics.push(ListOffsetsTopicResponse { name: topic.name.clone(), partitions: rows });
    }

    let locate = |partitions, reply| Command::Locate(Locate { partitions, reply });
    for (((topic, partition), edge), edges) in edges.ask(core, locate).await {
        let edges = edges.unwrap_or(Err(ErrorCode::REQUEST_TIMED_OUT));
        let at = |(offset, epoch)| Some((-1, offset, epoch));
        let found = edges.and_then(|edges| match edge {
            Query::Start => Ok(at(edges.start)),
            Query::End(Isolation::Uncommitted) => edges.high_watermark.map(at),
            Query::End(Isolation::Committed) => edges.stable.map(at),
            Query::TieredEnd | Query::Time(..) => Ok(None),
        });
        fill(&mut topics[topic].partitions[partition], found, call.version);
    }

    let mut searches = stream::iter(searches)
        .map(async |(place, replica, epoch, timestamp, isolation)| {
            (place, search(call, replica, epoch, timestamp, isolation).await)
        })
        .buffer_unordered(CONCURRENT_SEARCHES);
    while let Some(((topic, partition), found)) = searches.next().await {
        fill(&mut topics[topic].partitions[partition], found, call.version);
    }
    topics
}

impl Handler for ListOffsetsRequest {
    const RULE: Rule<Self> = Rule::EachItem;

    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<ListOffsetsResponse>> + 'static {
        async move {
            ListOffsetsResponse { topics: list(self, &call).await, throttle_time_ms: 0 }.into()
        }
    }
}
