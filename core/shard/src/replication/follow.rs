//! The follower's side of a link.

use std::collections::VecDeque;
use std::time::Instant;

use bytes::{Buf, Bytes};
use millrace_metadata::ReplicaId;
use millrace_protocol::batch;
use millrace_replica::{Marks, Session};
use millrace_storage::{Claim, Disk, Incoming};

use super::probe::Verdict;
use super::{Answer, AnswerKind, LinkId, Probe, Push, PushKind, Signal, Synced};
use crate::partition::{Partition, log_id};
use crate::{Now, Shard};

/// Refused probes that are remembered. The leaders of any others try again by themselves.
const EARLY_PROBES: usize = 10_000;

#[derive(Debug, Default)]
pub(crate) struct Inbound {
    /// What is left of the last message, waiting for room in the store.
    pushes: VecDeque<Push>,
    buffer_bytes: usize,
    answers: Vec<Answer>,
}

/// The one session that a follower takes records from.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Source {
    link: LinkId,
    leader: ReplicaId,
    session: Session,
    pub marks: Marks,
    /// What was last reported; `None` until the log has been cut to match.
    told: Option<Synced>,
}

enum Taken {
    All,
    NoRoom,
    Refused,
    Stranded,
    /// Waiting for space would hold up the link's other partitions, and deletions too.
    Full,
}

/// Markers are small, and a transaction that cannot end holds up readers on other disks too.
fn claim_of(partition: &Partition, is_marker: bool) -> Claim {
    if is_marker || partition.topic.is_internal() { Claim::Coordinate } else { Claim::Follow }
}

impl<D: Disk> Shard<D> {
    /// Takes a leader's message, whose records lie in a buffer of `buffer_bytes`. The link's next
    /// one must wait until [`Shard::is_ready_for_pushes`].
    pub fn handle_pushes(
        &mut self,
        link: LinkId,
        pushes: Vec<Push>,
        buffer_bytes: usize,
        now: Now,
    ) {
        let inbound = self.inbound.entry(link).or_default();
        inbound.pushes.extend(pushes);
        inbound.buffer_bytes = buffer_bytes;
        self.take_pushes(link, now.instant);
    }

    pub fn is_ready_for_pushes(&self, link: LinkId) -> bool {
        self.inbound.get(&link).is_none_or(|inbound| inbound.pushes.is_empty())
    }

    pub fn poll_answers(&mut self, link: LinkId) -> Vec<Answer> {
        self.inbound
            .get_mut(&link)
            .map(|inbound| std::mem::take(&mut inbound.answers))
            .unwrap_or_default()
    }

    pub fn handle_link_closed(&mut self, link: LinkId) {
        self.inbound.remove(&link);
    }

    /// Goes on with the messages that waited for room.
    pub(crate) fn resume_pushes(&mut self, now: Instant) {
        let waiting = self.inbound.iter().filter(|(_, inbound)| !inbound.pushes.is_empty());
        for link in waiting.map(|(link, _)| *link).collect::<Vec<_>>() {
            self.take_pushes(link, now);
            if self.is_ready_for_pushes(link) {
                self.signals.push_back(Signal::Answers(link));
            }
        }
    }

    fn take_pushes(&mut self, link: LinkId, now: Instant) {
        while let Some(inbound) = self.inbound.get_mut(&link)
            && let Some(mut push) = inbound.pushes.pop_front()
        {
            let buffer_bytes = inbound.buffer_bytes;
            let (leader, session, marks) = (push.leader, push.session, Marks::default());
            let source = Source { link, leader, session, marks, told: None };
            let taken = match push.kind {
                PushKind::Probe(ref probe) => self.take_probe(push.follower, source, probe),
                PushKind::TransactionalProbe(ref probe, ref transactions) => {
                    let probe = Probe::clone(probe).with_transactions((**transactions).clone());
                    self.take_probe(push.follower, source, &probe)
                }
                PushKind::Append(marks) => {
                    self.take_records(&mut push, link, buffer_bytes, marks, now)
                }
            };
            match taken {
                Taken::All => {}
                Taken::Refused => self.answer(source, AnswerKind::Refused),
                Taken::Stranded => self.answer(source, AnswerKind::Stranded),
                Taken::Full => {
                    self.follow_marks(push.follower);
                    self.partitions.entry(push.follower).and_modify(|it| it.source = None);
                    self.answer(source, AnswerKind::Full);
                }
                Taken::NoRoom => {
                    return self.inbound.entry(link).or_default().pushes.push_front(push);
                }
            }
        }
    }

    fn take_probe(&mut self, id: ReplicaId, mut source: Source, probe: &Probe) -> Taken {
        let partition = self.partitions.get_mut(&id);
        let partition =
            partition.filter(|p| p.replica.epoch() == probe.epoch && p.replica.leader().is_none());
        let (Some(partition), Some(log)) = (partition, self.store.log(log_id(id))) else {
            if self.early_probes.len() >= EARLY_PROBES {
                self.early_probes.clear();
            }
            self.early_probes.insert(id, source);
            return Taken::Refused;
        };
        let common = probe.common_end(log);
        #[cfg(test)]
        let common =
            if self.truncates_to_watermark { partition.replica.high_watermark() } else { common };
        let verdict = probe.judge(source.leader, partition, log, common);
        if matches!(verdict, Verdict::Stranded) {
            return Taken::Stranded;
        }

        if common < log.end().min(partition.replica.high_watermark()) {
            tracing::warn!(
                "partition {partition} loses its committed records from {common} on, which its leader lacks"
            );
        }
        let open = log.state().ledger.transactions.writers().len();
        let may_lack_only_markers = probe.end.0.abs_diff(log.end().0) <= open as u64;
        let is_full = matches!(verdict, Verdict::Continue)
            && log.end() < probe.end
            && self.store.is_full(claim_of(partition, may_lack_only_markers));
        let origin = Some(probe.origin(source.leader));
        // What another leader adds makes it a copy of neither.
        partition.chores.copied_from.take_if(|copied| Some(*copied) != origin);
        match verdict {
            Verdict::Continue | Verdict::Stranded => {}
            Verdict::Cut => {
                partition.replica.handle_truncation(common);
                partition.gaps.handle_truncation(&log.state().ledger.producers, common);
                self.store.truncate(log_id(id), common);
            }
            Verdict::Restart(restart) => {
                tracing::info!("partition {partition} is copied afresh from offset {}", probe.base);
                partition.replica.handle_truncation(probe.base);
                (partition.gaps, partition.chores.copied_from) = (Default::default(), origin);
                self.store.restart(log_id(id), *restart);
            }
        }
        source.marks.start = probe.start;
        if let Some(replaced) = partition.source.replace(source) {
            self.answer(replaced, AnswerKind::Refused);
        }
        if is_full {
            return Taken::Full;
        }
        self.follow_marks(id);
        self.report(id);
        Taken::All
    }

    fn take_records(
        &mut self,
        push: &mut Push,
        link: LinkId,
        buffer_bytes: usize,
        marks: Marks,
        now: Instant,
    ) -> Taken {
        let id = push.follower;
        let is_source = |source: Source| {
            (source.link, source.session) == (link, push.session) && source.told.is_some()
        };
        let Some(partition) =
            self.partitions.get_mut(&id).filter(|p| p.source.is_some_and(is_source))
        else {
            return Taken::Refused;
        };
        for piece in &mut push.records {
            while piece.has_remaining() {
                let Some(log) = self.store.log(log_id(id)) else { return Taken::Refused };
                let epochs = log.state().ledger.epochs.last().unwrap_or_default()
                    ..=partition.replica.epoch();
                let header = batch::verify(piece).ok();
                let end = log.end();
                let header = header.filter(|h| {
                    let overlaps =
                        h.is_compacted() && h.base_offset() < end && end < h.next_offset();
                    (h.base_offset() == end || overlaps) && epochs.contains(&h.leader_epoch())
                });
                let Some(&header) = header else {
                    tracing::warn!(
                        "partition {partition} was sent a batch that does not continue its log"
                    );
                    partition.source = None;
                    return Taken::Refused;
                };
                if !self.store.has_space(header.size(), claim_of(partition, header.is_control())) {
                    return Taken::Full;
                }
                if !self.store.make_room(header.size()) {
                    return Taken::NoRoom;
                }
                partition.gaps.close(&header);
                partition.traffic.count_in(header.size());
                self.totals.bytes_from_leaders += header.size() as u64;
                let mut incoming = Incoming { batch: piece.split_to(header.size()), buffer_bytes };
                if header.base_offset() < end {
                    // Compaction stretched a batch that this log has over later ones that it lacks.
                    let blank = batch::blank(end..header.next_offset(), header.leader_epoch());
                    incoming = Incoming { buffer_bytes: blank.len(), batch: Bytes::from(blank) };
                }
                self.store.append(
                    log_id(id),
                    incoming,
                    None,
                    partition.topic.settings.segment_bytes.into(),
                    now,
                );
            }
        }
        partition.source.iter_mut().for_each(|source| source.marks = marks);
        self.rota.stir(partition, now);
        self.follow_marks(id);
        Taken::All
    }

    /// Takes over the leader's marks, as far as the log is synced. They are sent only once, which
    /// for a follower that is catching up is before it has the records.
    pub(crate) fn follow_marks(&mut self, id: ReplicaId) {
        let Some(partition) = self.partitions.get_mut(&id) else { return };
        let (Some(Source { marks, .. }), Some(log)) =
            (partition.source, self.store.log(log_id(id)))
        else {
            return;
        };
        let (start, durable) = (log.start(), log.durable());
        partition.replica.learn_watermark(marks.watermark.min(durable));
        partition.save_watermark(&mut self.store);
        // A follower deletes what its leader has deleted, and nothing of its own accord.
        if marks.start.min(durable) > start {
            self.store.delete_before(log_id(id), marks.start.min(durable));
        }
    }

    /// Tells a follower's leader how far its log is synced, if that is news.
    pub(crate) fn report(&mut self, id: ReplicaId) {
        let source = self.partitions.get_mut(&id).and_then(|partition| partition.source.as_mut());
        let (Some(source), Some(log)) = (source, self.store.log(log_id(id))) else { return };
        let (synced, end) = (Synced { start: log.durable_start(), end: log.durable() }, log.end());
        let kind = match source.told.replace(synced) {
            None => AnswerKind::Matched { broker_epoch: self.broker_epoch, synced, end },
            Some(told) if told != synced => AnswerKind::Durable(synced),
            Some(_) => return,
        };
        let source = *source;
        self.answer(source, kind);
    }

    /// Saves the leader of a refused probe the wait for its next try.
    pub(crate) fn announce_ready(&mut self, id: ReplicaId) {
        if let Some(source) = self.early_probes.remove(&id) {
            self.answer(source, AnswerKind::Ready);
        }
    }

    /// Ends a follower's session, because its term is over or its log is gone.
    pub(crate) fn dismiss(&mut self, id: ReplicaId) {
        if let Some(source) =
            self.partitions.get_mut(&id).and_then(|partition| partition.source.take())
        {
            self.answer(source, AnswerKind::Refused);
        }
    }

    fn answer(&mut self, Source { link, leader, session, .. }: Source, kind: AnswerKind) {
        let Some(inbound) = self.inbound.get_mut(&link) else { return };
        if inbound.answers.is_empty() {
            self.signals.push_back(Signal::Answers(link));
        }
        inbound.answers.push(Answer { leader, session, kind });
    }
}
