//! Watchers: what each consumer reads next, and the fetch that waits for it.

use std::collections::VecDeque;

use millrace_metadata::ReplicaId;
use millrace_protocol::{ErrorCode, Offset};
use millrace_storage::{Aborts, Disk, Read, ReadLimit, StorageError, Store};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::partition::{Partition, log_id};
use crate::{Data, Fetch, Isolation, Shard, State, View, Wanted, WatcherId};

/// Segment files that one reply may hold open.
const COLD_READS: usize = 64;

#[derive(Debug)]
struct Interest {
    wanted: Wanted,
    has_news: bool,
}

#[derive(Debug)]
pub(crate) struct Watcher<F> {
    interests: FxHashMap<ReplicaId, Interest>,
    /// Partitions to look at. One stays here until its consumer has read all of it, so a reply
    /// that nobody takes loses nothing. Those just served go last, so that each gets its turn.
    news: VecDeque<ReplicaId>,
    waiting: Option<Fetch<F>>,
    /// The segments that the fetch needs opened; `None` until it has first been tried.
    loading: Option<FxHashSet<ReplicaId>>,
    is_woken: bool,
}

impl<F> Default for Watcher<F> {
    fn default() -> Self {
        let (interests, news) = Default::default();
        Self { interests, news, waiting: None, loading: None, is_woken: false }
    }
}

/// What a reply may still take.
struct Room {
    bytes: usize,
    memory_bytes: usize,
    cold_reads: usize,
    is_empty: bool,
}

/// Reads from a log that is being served. `None` while its segment is being opened.
pub(crate) fn read<D: Disk>(
    store: &mut Store<D, State>,
    partition: &Partition,
    from: Offset,
    limit: ReadLimit,
) -> Result<Option<Data<D::File>>, ErrorCode> {
    match store.read(log_id(partition.id), from, limit) {
        Ok(Read::Cached(slices)) => Ok(Some(Data::Cached(slices))),
        Ok(Read::Cold(extent)) => Ok(Some(Data::Cold(Box::new(extent)))),
        Ok(Read::Loading) => Ok(None),
        Err(error) => Err(unreadable(partition, from, &error)),
    }
}

fn unreadable(partition: &Partition, from: Offset, error: &StorageError) -> ErrorCode {
    tracing::error!("cannot read partition {partition} at offset {from}: {error}");
    ErrorCode::KAFKA_STORAGE_ERROR
}

fn look<D: Disk>(
    store: &mut Store<D, State>,
    partition: Option<&Partition>,
    wanted: &Wanted,
    room: &mut Room,
    loading: &mut FxHashSet<ReplicaId>,
) -> Result<View<D::File>, ErrorCode> {
    let partition = partition.ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)?;
    let (log, _) = partition.serve(store, wanted.epoch)?;
    if !(log.start()..=log.end()).contains(&wanted.offset) {
        return Err(ErrorCode::OFFSET_OUT_OF_RANGE);
    }
    let (start, mut until) = (log.start(), partition.visible_end(log, wanted.isolation));
    // A new leader's followers answer within moments. Without enough of them, what is known to be
    // committed is still worth serving.
    let can_settle = partition.replica.leader().is_some_and(|leader| leader.has_enough_replicas());
    if can_settle || wanted.offset >= until {
        partition.settled_watermark()?;
    }
    let high_watermark = partition.settled_watermark().ok();
    let stable = high_watermark.map(|_| partition.stable(log));
    let mut view = View { start, high_watermark, stable, data: None, aborted: Vec::new() };
    let bytes = wanted.max_bytes.min(room.bytes).min(room.memory_bytes);
    if wanted.offset >= until || room.cold_reads == 0 || (bytes == 0 && !room.is_empty) {
        return Ok(view);
    }

    // Some clients make no progress over a response that has batches but no records.
    let from = Some(log.skip_blanks(wanted.offset)).filter(|from| *from < until);
    let (from, mut aborted) = (from.unwrap_or(wanted.offset), Vec::new());
    if wanted.isolation == Isolation::Committed {
        let aborts = store.aborted(log_id(partition.id), from..until);
        match aborts.map_err(|error| unreadable(partition, from, &error))? {
            Aborts::Ready { list, until: covered } => (aborted, until) = (list, covered),
            Aborts::Loading => {
                room.cold_reads -= 1;
                loading.insert(wanted.replica);
                return Ok(view);
            }
        }
    }
    let limit = ReadLimit { until, bytes, at_least_one: room.is_empty };
    let mut data = read(store, partition, from, limit)?;
    if let (Some(Data::Cold(extent)), true) = (&mut data, bytes < wanted.max_bytes) {
        extent.forget_following();
    }
    room.cold_reads -= usize::from(!matches!(data, Some(Data::Cached(_))));
    match data {
        None => drop(loading.insert(wanted.replica)),
        Some(data)
            if data.bytes() > 0 && (room.is_empty || data.memory_bytes() <= room.memory_bytes) =>
        {
            room.bytes = room.bytes.saturating_sub(data.bytes());
            let memory_bytes = data.memory_bytes() + size_of_val(aborted.as_slice());
            room.memory_bytes = room.memory_bytes.saturating_sub(memory_bytes);
            room.is_empty = false;
            (view.data, view.aborted) = (Some(data), aborted);
        }
        Some(_) => {}
    }
    Ok(view)
}

fn has_read_all<F>(wanted: &Wanted, view: &View<F>) -> bool {
    let end = match wanted.isolation {
        Isolation::Uncommitted => view.high_watermark,
        Isolation::Committed => view.stable,
    };
    end.is_some_and(|end| wanted.offset >= end)
}

impl<D: Disk> Shard<D> {
    pub(crate) fn handle_fetch(&mut self, mut fetch: Fetch<D::File>) {
        let id = fetch.watcher;
        let watcher = self.watchers.entry(id).or_default();
        for wanted in fetch.wanted.drain(..) {
            let old = watcher.interests.insert(wanted.replica, Interest { wanted, has_news: true });
            if !old.as_ref().is_some_and(|old| old.has_news) {
                watcher.news.push_back(wanted.replica);
            }
            if let (None, Some(partition)) = (old, self.partitions.get_mut(&wanted.replica)) {
                partition.watchers.insert(id);
            }
        }
        if !fetch.forget.is_empty() {
            for replica in fetch.forget.drain(..) {
                watcher.interests.remove(&replica);
                self.partitions.get_mut(&replica).map(|partition| partition.watchers.remove(&id));
            }
            watcher.news.retain(|replica| watcher.interests.contains_key(replica));
        }
        (watcher.waiting, watcher.loading) = (Some(fetch), None);
        self.answer_fetch(id);
    }

    pub(crate) fn handle_unwatch(&mut self, id: WatcherId) {
        for replica in self.watchers.remove(&id).iter().flat_map(|watcher| watcher.interests.keys())
        {
            self.partitions.get_mut(replica).map(|partition| partition.watchers.remove(&id));
        }
    }

    pub(crate) fn notify_watchers(&mut self, replica: ReplicaId) {
        let Some(partition) = self.partitions.get(&replica) else { return };
        self.coordinators.touch(partition);
        for id in &partition.watchers {
            let watcher = self.watchers.get_mut(id).expect("a partition's watchers exist");
            let interest = watcher.interests.get_mut(&replica).expect("and are interested in it");
            if !std::mem::replace(&mut interest.has_news, true) {
                watcher.news.push_back(replica);
            }
            if watcher.waiting.is_some() && !std::mem::replace(&mut watcher.is_woken, true) {
                self.woken.push(*id);
            }
        }
    }

    pub(crate) fn watchers_of(&self, replica: ReplicaId) -> FxHashSet<WatcherId> {
        let interested = self.watchers.iter().filter(|(_, it)| it.interests.contains_key(&replica));
        interested.map(|(id, _)| *id).collect()
    }

    /// Ends the wait for a partition's segment, which is open now or never will be.
    pub(crate) fn handle_loaded(&mut self, replica: ReplicaId) {
        for id in self.partitions.get(&replica).iter().flat_map(|partition| &partition.watchers) {
            if let Some(loading) = self.watchers.get_mut(id).and_then(|w| w.loading.as_mut()) {
                loading.remove(&replica);
            }
        }
        self.notify_watchers(replica);
    }

    /// Replies to the watcher's fetch if it has what it waits for.
    pub(crate) fn answer_fetch(&mut self, id: WatcherId) {
        let Some(watcher) = self.watchers.get_mut(&id) else { return };
        watcher.is_woken = false;
        let arriving = &self.handovers.arriving;
        if watcher.loading.as_ref().is_some_and(|loading| !loading.is_empty())
            || arriving.keys().any(|replica| watcher.interests.contains_key(replica))
        {
            return;
        }
        let Some(fetch) = watcher.waiting.take().filter(|fetch| !fetch.reply.is_canceled()) else {
            return;
        };

        let (bytes, memory_bytes) = (fetch.max_bytes, fetch.max_memory_bytes);
        let mut room = Room { bytes, memory_bytes, cold_reads: COLD_READS, is_empty: true };
        let mut loading = FxHashSet::default();
        let (mut found_bytes, mut cannot_wait) = (0, false);
        let views: Vec<_> = (watcher.news.iter())
            .map(|replica| {
                let (partition, wanted) =
                    (self.partitions.get(replica), &watcher.interests[replica].wanted);
                let view = look(&mut self.store, partition, wanted, &mut room, &mut loading);
                match &view {
                    Err(_) | Ok(View { data: Some(Data::Cold(_)), .. }) => cannot_wait = true,
                    Ok(View { data, .. }) => found_bytes += data.as_ref().map_or(0, Data::bytes),
                }
                (*replica, view)
            })
            .collect();

        // Segments are waited for once. Many readers may close each other's files again meanwhile.
        let must_load = watcher.loading.is_none() && !loading.is_empty();
        watcher.loading = Some(if must_load { loading } else { FxHashSet::default() });
        if must_load || (found_bytes < fetch.min_bytes && !cannot_wait) {
            watcher.waiting = Some(fetch);
            return;
        }

        watcher.news.clear();
        let mut served = Vec::new();
        for (replica, view) in &views {
            let interest = watcher.interests.get_mut(replica).expect("it was just looked at");
            match view {
                Ok(View { data: Some(data), .. }) => {
                    served.push(*replica);
                    let partition = self.partitions.get_mut(replica);
                    partition.into_iter().for_each(|it| it.traffic.count_out(data.bytes()));
                }
                Ok(view) if has_read_all(&interest.wanted, view) => interest.has_news = false,
                Ok(_) | Err(_) => watcher.news.push_back(*replica),
            }
        }
        watcher.news.extend(served);
        let _ = fetch.reply.send(views);
    }
}
