//! Turning what the cores found into a response, within the request's limits.

use std::rc::Rc;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{Either, ready};
use millrace_protocol::messages::fetch::{FetchableTopicResponse, PartitionData};
use millrace_protocol::{ErrorCode, Offset, batch};
use millrace_shard::{Command, Data, View};

use super::gather::Gathered;
use super::session::Session;
use crate::disk::File;
use crate::executor::{Core, Message};

/// What clients take for a watermark that is not known.
const UNKNOWN: Offset = Offset(-1);

/// The batches of `data`. A cold read begins at once, in the background task queue. For a reader
/// that `will_go_on`, the next follows it.
pub(in crate::handlers) fn load(
    core: &Rc<Core>,
    data: Data<File>,
    will_go_on: bool,
) -> impl Future<Output = Result<Vec<Bytes>, ErrorCode>> + use<> {
    let extent = match data {
        Data::Cached(slices) => return Either::Left(ready(Ok(slices.pieces))),
        Data::Cold(extent) => extent,
    };
    let reader = core.clone();
    let read = async move {
        let result = reader.read_cold(&extent).await;
        if will_go_on && result.is_ok() {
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
    let mut expected = 0;
    let loading: Vec<_> = (news.into_iter())
        .map(|(key, view)| {
            let started = view.map(|View { start, high_watermark, data }| {
                let data = data.filter(|_| expected < max_bytes.max(1));
                expected += data.as_ref().map_or(0, Data::bytes);
                (start, high_watermark.unwrap_or(UNKNOWN), data.map(|data| load(core, data, true)))
            });
            (key, started)
        })
        .collect();

    let mut topics: Vec<FetchableTopicResponse> = Vec::new();
    let mut total = 0;
    for (key, started) in loading {
        let loaded = match started {
            Ok((start, end, Some(records))) => records.await.map(|records| (start, end, records)),
            Ok((start, end, None)) => Ok((start, end, Vec::new())),
            Err(code) => Err(code),
        };
        let turn = session.next_turn();
        let slot = &mut session.slots[key];
        let mut row =
            PartitionData { partition_index: slot.index, high_watermark: -1, ..Default::default() };
        match loaded {
            Ok((start, end, mut records)) => {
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
                let is_known = slot.told.replace((start, end)) == Some((start, end));
                if !records.is_empty() {
                    slot.turn = turn;
                } else if is_known {
                    continue;
                }
                (row.log_start_offset, row.high_watermark) = (start.0, end.0);
                (row.last_stable_offset, row.records) = (end.0, records);
            }
            Err(code) => (row.error_code, slot.told) = (code, None),
        }
        let (name, id) = (&slot.topic.name, slot.topic.id);
        match topics.last_mut().filter(|last| (&last.topic, last.topic_id) == (name, id)) {
            Some(last) => last.partitions.push(row),
            None => topics.push(FetchableTopicResponse {
                topic: name.clone(),
                topic_id: id,
                partitions: vec![row],
            }),
        }
    }
    (topics, total)
}
