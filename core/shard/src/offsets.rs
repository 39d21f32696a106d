//! Finding offsets: a partition's edges, and the batches around a time.

use std::task::Poll;

use millrace_protocol::{ErrorCode, Offset};
use millrace_storage::{Disk, Lookup, ReadLimit};

use crate::partition::log_id;
use crate::{Edges, Locate, Located, Search, Searched, Shard, fetch};

/// What one step of a search reads.
const SEARCH_BYTES: usize = 256 << 10;

#[derive(Debug)]
pub(crate) struct PendingSearch<F> {
    search: Search<F>,
    /// The greatest timestamp may be in a record that is not committed yet, so it is waited for.
    committed: Offset,
}

impl<D: Disk> Shard<D> {
    pub(crate) fn handle_locate(&self, Locate { partitions, reply }: Locate) {
        let edges = partitions.into_iter().map(|Located { replica, epoch: claimed, end_of }| {
            let partition =
                self.partitions.get(&replica).ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)?;
            let (log, epoch) = partition.serve(&self.store, claimed)?;
            let epochs = &log.state().ledger.epochs;
            Ok(Edges {
                start: (log.start(), epochs.at(log.start()).unwrap_or(epoch)),
                high_watermark: partition.settled_watermark().map(|watermark| (watermark, epoch)),
                stable: partition.settled_watermark().map(|_| {
                    let stable = partition.stable(log);
                    let is_end = stable == partition.replica.high_watermark();
                    (stable, epochs.at(stable).filter(|_| !is_end).unwrap_or(epoch))
                }),
                epoch_end: end_of.and_then(|asked| epochs.answer(asked, epoch, log.end())),
            })
        });
        let _ = reply.send(edges.collect());
    }

    pub(crate) fn handle_search(&mut self, mut search: Search<D::File>) {
        let mut committed = Offset(0);
        if let (None, Some(log)) = (search.timestamp, self.store.log(log_id(search.replica))) {
            (search.timestamp, committed) = (log.max_timestamp(), log.end());
        }
        self.answer_search(PendingSearch { search, committed });
    }

    pub(crate) fn answer_search(&mut self, pending: PendingSearch<D::File>) {
        let result = match self.search(&pending) {
            Ok(Poll::Pending) if !pending.search.reply.is_canceled() => {
                return self.searches.push(pending);
            }
            Ok(Poll::Pending) => return,
            Ok(Poll::Ready(found)) => Ok(found),
            Err(code) => Err(code),
        };
        let _ = pending.search.reply.send(result);
    }

    fn search(
        &mut self,
        PendingSearch { search, committed }: &PendingSearch<D::File>,
    ) -> Result<Poll<Option<Searched<D::File>>>, ErrorCode> {
        let partition =
            self.partitions.get(&search.replica).ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)?;
        let (log, _) = partition.serve(&self.store, search.epoch)?;
        let watermark = partition.settled_watermark()?;
        let until = partition.visible_end(log, search.isolation);
        let first = if search.takes_deleted { log.base() } else { log.start() };
        let Some(timestamp) = search.timestamp else { return Ok(Poll::Ready(None)) };
        let can_commit =
            partition.replica.leader().is_some_and(|leader| leader.has_enough_replicas());
        if watermark < *committed && can_commit {
            return Ok(Poll::Pending);
        }
        // Every step asks the index: the record that it first pointed to may be a deleted one.
        let from = search.resume.map_or(first, |resume| resume.max(first));
        let from = match self.store.offset_before_time(log_id(partition.id), timestamp, from) {
            Ok(Lookup::From(offset)) => offset,
            Ok(Lookup::Nothing) => return Ok(Poll::Ready(None)),
            Ok(Lookup::Loading) => return Ok(Poll::Pending),
            Err(error) => {
                tracing::error!("cannot search partition {partition}: {error}");
                return Err(ErrorCode::KAFKA_STORAGE_ERROR);
            }
        };
        if from >= until {
            return Ok(Poll::Ready(None));
        }
        let limit = ReadLimit { until, bytes: SEARCH_BYTES, at_least_one: true };
        let data = fetch::read(&mut self.store, partition, from, limit)?;
        Ok(data.map_or(Poll::Pending, |data| Poll::Ready(Some(Searched { timestamp, from, data }))))
    }
}
