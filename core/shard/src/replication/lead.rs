//! The leader's side of a link.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use bytes::Bytes;
use millrace_metadata::ReplicaId;
use millrace_protocol::batch;
use millrace_replica::{Marks, Progress, Session, Stage};
use millrace_storage::{Disk, Extent, ReadLimit, StorageError};

use super::{Answer, AnswerKind, Peer, Probe, Push, PushKind, Signal};
use crate::partition::{Partition, log_id};
use crate::{Data, Now, Shard, fetch};

/// A message takes no more records once it has this many bytes, nor more than this many partitions.
const MESSAGE_BYTES: usize = 1 << 20;
const MESSAGE_PUSHES: usize = 4096;
/// Reads from disk that one link may have under way or unsent.
const CATCH_UP_READS: usize = 2;
/// A refusal mostly means that the follower's metadata is a moment behind.
const REFUSAL_RETRY: Duration = Duration::from_millis(20);
/// Each probe also tells a full follower what it may delete.
const FULL_RETRY: Duration = Duration::from_millis(500);
const READ_FAILURE_RETRY: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(crate) struct Outbound {
    is_up: bool,
    is_signalled: bool,
    /// Partitions with something to send. Those that the watermark waits for go first.
    counted: VecDeque<ReplicaId>,
    behind: VecDeque<ReplicaId>,
    /// The last message was full before those behind had a turn, so one of them begins the next.
    is_behind_owed: bool,
    /// Partitions whose next records are on disk, and that wait for a turn to read.
    cold: VecDeque<ReplicaId>,
    reads: usize,
    read: VecDeque<Push>,
}

#[cfg(test)]
impl Outbound {
    pub(crate) fn is_idle(&self) -> bool {
        self.reads == 0 && [&self.counted, &self.behind, &self.cold].iter().all(|q| q.is_empty())
    }
}

/// A read from disk for a follower. Give it back to [`Shard::handle_read`] with its result.
#[derive(Debug)]
pub struct CatchUp<F> {
    pub extent: Box<Extent<F>>,
    peer: Peer,
    replica: ReplicaId,
    session: Session,
}

fn peer_of(follower: &Progress) -> Peer {
    Peer { broker: follower.place.broker, core: follower.place.core }
}

fn follower_at(partition: &mut Partition, peer: Peer) -> Option<&mut Progress> {
    partition.replica.leader_mut()?.followers.iter_mut().find(|follower| peer_of(follower) == peer)
}

fn record_bytes(push: &Push) -> usize {
    push.records.iter().map(Bytes::len).sum()
}

/// Records as sent whatever `records` holds, and the marks.
fn append(
    leader: ReplicaId,
    follower: &mut Progress,
    records: Vec<Bytes>,
    marks: Marks,
) -> Option<Push> {
    let Stage::Streaming { session, next, told, .. } = &mut follower.stage else {
        return None;
    };
    let last = records.last().and_then(|piece| batch::split(piece).last());
    *next = last.map_or(*next, |(header, _)| header.next_offset());
    let is_news = std::mem::replace(told, marks) != marks || !records.is_empty();
    let kind = PushKind::Append(marks);
    is_news.then_some(Push {
        leader,
        follower: follower.place.id,
        session: *session,
        kind,
        records,
    })
}

impl<D: Disk> Shard<D> {
    /// Queues a partition on the link of each follower that has something coming. New marks
    /// are not worth a message at once, and mostly travel with the next records.
    pub(crate) fn queue_pushes(&mut self, id: ReplicaId, now: Instant, tell_marks: bool) {
        let Some(partition) = self.partitions.get_mut(&id) else { return };
        if partition.replica.leader().is_none_or(|leader| leader.followers.is_empty()) {
            return;
        }
        let Some(log) = self.store.log(log_id(id)) else { return };
        let (end, marks) = (log.end(), tell_marks.then(|| partition.marks(log)));
        let Some(leader) = partition.replica.leader_mut() else { return };
        self.supervision.watch(id, now);
        for follower in leader.followers.iter_mut().filter(|f| !f.is_queued && !f.is_reading) {
            let is_due = match follower.stage {
                Stage::Unprobed { retry_at } => retry_at <= now,
                Stage::Probing(_) => false,
                Stage::Streaming { next, told, .. } => {
                    next < end || marks.is_some_and(|marks| marks != told)
                }
            };
            if is_due {
                let link = self.outbound.entry(peer_of(follower)).or_default();
                let queue = if follower.counts() { &mut link.counted } else { &mut link.behind };
                if link.is_up {
                    follower.is_queued = true;
                    queue.push_back(id);
                }
                if !std::mem::replace(&mut link.is_signalled, true) {
                    self.signals.push_back(Signal::Pushes(peer_of(follower)));
                }
            }
        }
    }

    /// Gives the followers that the throttle has held back their next turn, one link at a time:
    /// otherwise whichever link runs first would take every turn.
    pub(crate) fn resume_copies(&mut self, now: Instant) {
        let waiting = std::mem::take(&mut self.throttle.waiting);
        let turn = self.throttle.allowance(now).and(waiting.first()).map(|(peer, _)| *peer);
        for (peer, id) in waiting {
            let follower = self.partitions.get_mut(&id).and_then(|it| follower_at(it, peer));
            let Some(follower) = follower else { continue };
            if follower.is_paced() && turn != Some(peer) {
                self.throttle.waiting.push((peer, id));
            } else {
                follower.is_queued = false;
                self.queue_pushes(id, now, false);
            }
        }
    }

    /// The link to `peer` has come up, or it has broken or could not be made.
    pub fn handle_link(&mut self, peer: Peer, is_up: bool, now: Now) {
        let link = self.outbound.entry(peer).or_default();
        let reads = link.reads - link.read.len();
        let was_up =
            std::mem::replace(link, Outbound { is_up, reads, ..Outbound::default() }).is_up;
        if !is_up && !was_up {
            return;
        }
        self.throttle.waiting.retain(|(waiting, _)| *waiting != peer);
        let mut affected = Vec::new();
        for partition in self.partitions.values_mut() {
            if let Some(follower) = follower_at(partition, peer) {
                follower.is_queued = false;
                follower.restart(now.instant, now.instant);
                affected.push(partition.id);
            }
        }
        affected.into_iter().for_each(|id| self.queue_pushes(id, now.instant, false));
    }

    /// The next message for a link that is up and has sent the last one. Empty if there is none.
    pub fn poll_pushes(&mut self, peer: Peer, now: Now) -> Vec<Push> {
        let Some(link) = self.outbound.get_mut(&peer).filter(|link| link.is_up) else {
            return Vec::new();
        };
        let (mut pushes, mut bytes) = (Vec::new(), 0);
        while bytes < MESSAGE_BYTES
            && let Some(push) = link.read.pop_front()
        {
            link.reads -= 1;
            bytes += record_bytes(&push);
            pushes.push(push);
        }
        let turns = link.cold.len().min(CATCH_UP_READS.saturating_sub(link.reads));
        link.behind.extend(link.cold.drain(..turns));

        let mut has_served_behind = false;
        loop {
            let link = self.outbound.get_mut(&peer).expect("it was just found");
            let has_room = bytes < MESSAGE_BYTES && pushes.len() < MESSAGE_PUSHES;
            let takes_behind = link.counted.is_empty()
                || link.is_behind_owed && !has_served_behind && !link.behind.is_empty();
            let queue = if takes_behind { &mut link.behind } else { &mut link.counted };
            let Some(id) = has_room.then(|| queue.pop_front()).flatten() else {
                // A turn that went to a partition with nothing to read passes on.
                if has_room && link.reads < CATCH_UP_READS && !link.cold.is_empty() {
                    link.behind.extend(link.cold.pop_front());
                    continue;
                }
                link.is_behind_owed = !has_served_behind && !link.behind.is_empty();
                link.is_signalled = !pushes.is_empty();
                return pushes;
            };
            has_served_behind |= takes_behind;
            if let Some(push) = self.next_push(peer, id, MESSAGE_BYTES - bytes, now.instant) {
                bytes += record_bytes(&push);
                pushes.push(push);
                self.queue_pushes(id, now.instant, false);
            }
        }
    }

    fn next_push(
        &mut self,
        peer: Peer,
        id: ReplicaId,
        mut bytes: usize,
        now: Instant,
    ) -> Option<Push> {
        let partition = self.partitions.get_mut(&id)?;
        let log = self.store.log(log_id(id));
        let (epoch, marks) = (partition.replica.epoch(), log.map(|log| partition.marks(log)));
        let is_electable = (partition.topic.partition(partition.index))
            .is_some_and(|assigned| assigned.electable.contains(&peer.broker));
        let follower = follower_at(partition, peer)?;
        follower.is_queued = false;
        let (log, marks) = log.zip(marks).filter(|_| !follower.is_reading)?;
        let end = log.end();
        let (session, from) = match follower.stage {
            Stage::Probing(_) => return None,
            Stage::Streaming { next, .. } if next >= end => {
                return append(id, follower, Vec::new(), marks);
            }
            Stage::Streaming { session, next, .. } if next >= log.base() => (session, next),
            // A follower that deletion has overtaken learns of that from a new probe.
            Stage::Streaming { .. } | Stage::Unprobed { .. } => {
                self.sessions += 1;
                let session = Session(self.sessions);
                follower.stage = Stage::Probing(session);
                let is_stranded = std::mem::take(&mut follower.is_stranded);
                // One that could be elected is emptied only if it lacks committed records. That is
                // no test for the others, since a new leader's watermark may be far too low.
                let is_trusted = follower.counts() || is_electable;
                let expendable_before = if is_trusted { marks.watermark } else { end };
                let probe = Probe::of(log, epoch, expendable_before, is_stranded);
                return Some(Push {
                    leader: id,
                    follower: follower.place.id,
                    session,
                    kind: probe.into_push(),
                    records: Vec::new(),
                });
            }
        };

        let is_paced = follower.is_paced();
        if is_paced {
            let Some(allowance) = self.throttle.allowance(now) else {
                follower.is_queued = true;
                self.throttle.waiting.push((peer, id));
                return None;
            };
            bytes = bytes.min(allowance);
        }

        // The leader does not wait for its own sync. It leads after a restart only in a new epoch,
        // so records that it then lacks are cut from its followers.
        let limit = ReadLimit { until: end, bytes, at_least_one: true };
        let data = fetch::read(&mut self.store, partition, from, limit);
        let link = self.outbound.get_mut(&peer)?;
        if let Ok(Some(data)) = &data
            && (matches!(data, Data::Cached(_)) || link.reads < CATCH_UP_READS)
        {
            self.totals.bytes_to_followers += data.bytes() as u64;
            // A copy is no part of the load that a balancer should go by.
            match is_paced {
                true => self.throttle.charge(data.bytes(), now),
                false => partition.traffic.count_out(data.bytes()),
            }
        }
        let follower = follower_at(partition, peer)?;
        match data {
            Ok(Some(Data::Cached(slices))) => {
                return append(id, follower, slices.pieces, marks);
            }
            Ok(Some(Data::Cold(extent))) if link.reads < CATCH_UP_READS => {
                follower.is_reading = true;
                link.reads += 1;
                self.catch_ups.push_back(CatchUp { extent, peer, replica: id, session });
            }
            Ok(Some(Data::Cold(_))) => {
                follower.is_queued = true;
                link.cold.push_back(id);
            }
            Ok(None) => {}
            Err(_) => follower.restart(now, now + READ_FAILURE_RETRY),
        }
        None
    }

    /// A read that a follower needs. It belongs in a task queue with a low share.
    pub fn poll_read(&mut self) -> Option<CatchUp<D::File>> {
        self.catch_ups.pop_front()
    }

    pub fn handle_read(
        &mut self,
        read: CatchUp<D::File>,
        result: Result<Bytes, StorageError>,
        now: Now,
    ) {
        let CatchUp { extent, peer, replica, session } = read;
        extent.damage(&result).into_iter().for_each(|damage| self.store.report(damage));
        let push = self.partitions.get_mut(&replica).and_then(|partition| {
            let marks = partition.marks(self.store.log(log_id(replica))?);
            let follower = follower_at(partition, peer).filter(|f| f.session() == Some(session))?;
            follower.is_reading = false;
            match result {
                Ok(records) => append(replica, follower, vec![records], marks),
                Err(error) => {
                    tracing::error!("cannot catch broker {} up: {error}", peer.broker);
                    follower.restart(now.instant, now.instant + READ_FAILURE_RETRY);
                    None
                }
            }
        });
        let link = self.outbound.entry(peer).or_default();
        link.reads -= usize::from(push.is_none());
        link.read.extend(push);
        if link.is_up && !std::mem::replace(&mut link.is_signalled, true) {
            self.signals.push_back(Signal::Pushes(peer));
        }
        self.queue_pushes(replica, now.instant, false);
    }

    pub fn handle_answers(&mut self, peer: Peer, answers: Vec<Answer>, now: Now) {
        for Answer { leader: id, session, kind } in answers {
            let Some(partition) = self.partitions.get_mut(&id) else { continue };
            let is_added = matches!(kind, AnswerKind::Matched { .. })
                && (partition.topic.partition(partition.index))
                    .is_some_and(|assigned| assigned.is_adding(peer.broker));
            let follower = follower_at(partition, peer);
            let awaited = Some(session).filter(|_| !matches!(kind, AnswerKind::Ready));
            let Some(follower) = follower.filter(|follower| follower.session() == awaited) else {
                continue;
            };
            let Some(log) = self.store.log(log_id(id)) else { continue };
            let at = now.instant;
            match (kind, follower.stage) {
                (AnswerKind::Matched { broker_epoch, synced, end }, Stage::Probing(_))
                    if (log.base()..=log.end()).contains(&end) && synced.end <= end =>
                {
                    let told = Marks::default();
                    follower.stage = Stage::Streaming { session, broker_epoch, next: end, told };
                    follower.backlog_end =
                        is_added.then(|| follower.backlog_end.unwrap_or(log.end()));
                    follower.start = synced.start;
                    follower.handle_durable(synced.end, log.end(), at);
                }
                (AnswerKind::Durable(synced), Stage::Streaming { next, .. })
                    if synced.end <= next =>
                {
                    follower.start = synced.start;
                    follower.handle_durable(synced.end, log.end(), at);
                }
                (AnswerKind::Ready, _) => follower.restart(at, at),
                (AnswerKind::Full, _) => follower.restart(at, at + FULL_RETRY),
                (AnswerKind::Stranded, _) => {
                    follower.is_stranded = true;
                    follower.restart(at, at);
                }
                _ => follower.restart(at, at + REFUSAL_RETRY),
            }
            // Under load a follower is level with the watermark only now and then, so this is the moment.
            if !follower.counts() {
                self.propose(id, at);
            }
            self.advance(id, at);
        }
        self.answer_readers();
    }
}
