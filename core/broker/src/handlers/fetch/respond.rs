//! Turning what the cores found into a response, within the request's limits.

use std::rc::Rc;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{Either, ready};
use millrace_protocol::batch::{self, Aborted};
use millrace_protocol::messages::fetch::{
    AbortedTransaction, FetchableTopicResponse, PartitionData,
};
use millrace_protocol::{ErrorCode, Offset};
use millrace_shard::{Command, Data, Isolation, View};

use super::gather::Gathered;
use super::session::Session;
use crate::disk::File;
use crate::executor::{Core, Message};

/// What clients take for a watermark that is not known.
const UNKNOWN: Offset = Offset(-1);

/// Whether a reader will ask for what follows a cold read.
#[derive(Clone, Copy)]
pub(in crate::handlers) enum Onward {
    No,
    Yes,
    /// Unless it has come to this offset, where an open transaction holds it up.
    Below(Offset),
}

/// The offset after the last batch.
fn end_of(piece: &[u8]) -> Option<Offset> {
    batch::split(piece).last().map(|(header, _)| header.next_offset())
}

/// The batches of `data`. A cold read begins at once, in the background task queue. For a reader
/// that goes on, the next follows it.
pub(in crate::handlers) fn load(
    core: &Rc<Core>,
    data: Data<File>,
    onward: Onward,
) -> impl Future<Output = Result<Vec<Bytes>, ErrorCode>> + use<> {
    let extent = match data {
        Data::Cached(slices) => return Either::Left(ready(Ok(slices.pieces))),
        Data::Cold(extent) => extent,
    };
    let reader = core.clone();
    let read = async move {
        let result = reader.read_cold(&extent).await;
        let will_go_on = result.as_ref().is_ok_and(|piece| match onward {
            Onward::No => false,
            Onward::Yes => true,
            Onward::Below(stable) => end_of(piece).is_some_and(|end| end < stable),
        });
        if will_go_on {
            reader.read_ahead(&extent);
        }
        if let Some(damage) = extent.damage(&result) {
            // The replica may have changed core meanwhile.
            reader.tell_every_core(|| Message::Command(Command::Damage(damage.clone().into())));
        }
        result
    };
    let read = glommio::spawn_local_into(read, core.background);
    Either::Right(read.expect("task queues outlive connections").map(|result| match result {
        Ok(piece) => Ok(vec![piece]),
        Err(error) => {
            tracing::error!("cannot serve a read: {error}");
            Err(ErrorCode::KAFKA_STORAGE_ERROR)
        }
    }))
}

/// Cuts `pieces` to the whole batches that fit in `limit`, and returns their size.
fn trim(pieces: &mut Vec<Bytes>, limit: usize, mut at_least_one: bool) -> usize {
    let mut total = pieces.iter().map(Bytes::len).sum();
    if total > limit {
        total = 0;
        let mut is_full = false;
        for piece in pieces.iter_mut() {
            let before = total;
            for (header, bytes) in batch::split(piece) {
                is_full |= total + bytes.len() > limit && !at_least_one;
                at_least_one &= header.record_count() == 0;
                if is_full {
                    break;
                }
                total += bytes.len();
            }
            piece.truncate(total - before);
        }
    }
    pieces.retain(|piece| !piece.is_empty());
    total
}

/// Those that begin before `records` end. The list was made for all that the owner offered.
fn aborted_in(records: &[Bytes], aborted: &[Aborted]) -> Vec<AbortedTransaction> {
    let end = records.last().filter(|_| !aborted.is_empty()).and_then(|piece| end_of(piece));
    let begun = aborted.iter().take_while(|it| end.is_some_and(|end| it.first < end));
    begun
        .map(|it| AbortedTransaction { producer_id: it.producer_id, first_offset: it.first.0 })
        .collect()
}

/// The partitions that have something to say, in the session's order, and their records' size.
pub(super) async fn rows(
    core: &Rc<Core>,
    session: &mut Session,
    gathered: Gathered,
    max_bytes: usize,
) -> (Vec<FetchableTopicResponse>, usize) {
    let misplaced = session
        .misplaced
        .iter()
        .filter_map(|&key| Some((key, Err(session.slots[key].place.err()?))));
    let found = gathered
        .into_iter()
        .filter_map(|(replica, view)| Some((*session.by_replica.get(&replica)?, view)));
    let mut news: Vec<_> = misplaced.chain(found).collect();
    news.sort_unstable_by_key(|(key, _)| session.slots[*key].turn);

    // Every core has filled the limit on its own, so only those reads begin that can still fit.
    let (mut expected, is_isolated) = (0, session.isolation == Isolation::Committed);
    let loading: Vec<_> = (news.into_iter())
        .map(|(key, view)| {
            let started = view.map(|View { start, high_watermark, stable, data, aborted }| {
                let data = data.filter(|_| expected < max_bytes.max(1));
                expected += data.as_ref().map_or(0, Data::bytes);
                let held = stable.filter(|_| is_isolated && stable < high_watermark);
                let onward = held.map_or(Onward::Yes, Onward::Below);
                let edges = [Some(start), stable, high_watermark].map(|it| it.unwrap_or(UNKNOWN));
                (edges, aborted, data.map(|data| load(core, data, onward)))
            });
            (key, started)
        })
        .collect();

    let mut topics: Vec<FetchableTopicResponse> = Vec::new();
    let mut total = 0;
    for (key, started) in loading {
        let loaded = match started {
            Ok((edges, aborted, Some(records))) => records.await.map(|it| (edges, aborted, it)),
            Ok((edges, aborted, None)) => Ok((edges, aborted, Vec::new())),
            Err(code) => Err(code),
        };
        let turn = session.next_turn();
        let slot = &mut session.slots[key];
        let mut row = PartitionData {
            partition_index: slot.index,
            high_watermark: -1,
            aborted_transactions: None,
            ..Default::default()
        };
        match loaded {
            Ok((edges, aborted, mut records)) => {
                let sent = trim(
                    &mut records,
                    slot.max_bytes.min(max_bytes.saturating_sub(total)),
                    total == 0,
                );
                total += sent;
                if sent > 0 {
                    let by_id = session.cluster.topic_by_id(slot.topic.id);
                    core.shard()
                        .count_fetched(by_id.map_or(slot.topic.name.as_str(), |it| &it.name), sent);
                }
                let is_known = slot.told.replace(edges) == Some(edges);
                if !records.is_empty() {
                    slot.turn = turn;
                } else if is_known {
                    continue;
                }
                [row.log_start_offset, row.last_stable_offset, row.high_watermark] =
                    edges.map(|offset| offset.0);
                row.aborted_transactions = is_isolated.then(|| aborted_in(&records, &aborted));
                row.records = records;
            }
            Err(code) => (row.error_code, slot.told) = (code, None),
        }
        match topics.last_mut().filter(|last| slot.topic.is(&last.topic, last.topic_id)) {
            Some(last) => last.partitions.push(row),
            None => topics.push(FetchableTopicResponse {
                topic: slot.topic.name.clone(),
                topic_id: slot.topic.id,
                partitions: vec![row],
            }),
        }
    }
    (topics, total)
}
