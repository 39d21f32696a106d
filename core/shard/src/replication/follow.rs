//! The follower's side of a link.

use std::collections::VecDeque;
use std::time::Instant;

use bytes::Buf;
use millrace_metadata::ReplicaId;
use millrace_protocol::{LeaderEpoch, Offset, batch};
use millrace_replica::{Epochs, Session};
use millrace_storage::{Disk, Incoming};

use super::{Answer, AnswerKind, LinkId, Push, PushKind, Signal};
use crate::partition::log_id;
use crate::{Now, Shard};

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
    /// The durable offset last reported; `None` until the log has been cut to match.
    told: Option<Offset>,
}

enum Taken {
    All,
    NoRoom,
    Refused,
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
            let source = Source { link, leader: push.leader, session: push.session, told: None };
            let taken = match push.kind {
                PushKind::Probe { epoch, ref history, end } => {
                    self.take_probe(push.follower, source, epoch, history, end)
                }
                PushKind::Append { watermark } => {
                    self.take_records(&mut push, link, buffer_bytes, watermark, now)
                }
            };
            match taken {
                Taken::All => {}
                Taken::Refused => self.answer(source, AnswerKind::Refused),
                Taken::NoRoom => {
                    return self.inbound.entry(link).or_default().pushes.push_front(push);
                }
            }
        }
    }

    fn take_probe(
        &mut self,
        id: ReplicaId,
        source: Source,
        epoch: LeaderEpoch,
        history: &Epochs,
        leader_end: Offset,
    ) -> Taken {
        let partition = self.partitions.get_mut(&id);
        let partition =
            partition.filter(|p| p.replica.epoch() == epoch && p.replica.leader().is_none());
        let (Some(partition), Some(log)) = (partition, self.store.log(log_id(id))) else {
            return Taken::Refused;
        };
        let (end, epochs) = (log.end(), &log.state().ledger.epochs);
        // A leader's log only grows within its epoch. So with records of that epoch there is nothing
        // to cut, even if this probe was overtaken by them on a newer link.
        let common = if epochs.last() == Some(epoch) {
            end
        } else {
            epochs.common_end(end, history, leader_end)
        };
        #[cfg(test)]
        let common =
            if self.truncates_to_watermark { partition.replica.high_watermark() } else { common };

        if common < end {
            if common < partition.replica.high_watermark() {
                tracing::warn!(
                    "partition {partition} loses its committed records from {common} on, which its leader lacks"
                );
            }
            partition.replica.handle_truncation(common);
            partition.gaps.handle_truncation(&log.state().ledger.producers, common);
            self.store.truncate(log_id(id), common);
        }
        if let Some(replaced) = partition.source.replace(source) {
            self.answer(replaced, AnswerKind::Refused);
        }
        self.report(id);
        Taken::All
    }

    fn take_records(
        &mut self,
        push: &mut Push,
        link: LinkId,
        buffer_bytes: usize,
        watermark: Offset,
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
                let header = header
                    .filter(|h| h.base_offset() == log.end() && epochs.contains(&h.leader_epoch()));
                let Some(&header) = header else {
                    tracing::warn!(
                        "partition {partition} was sent a batch that does not continue its log"
                    );
                    partition.source = None;
                    return Taken::Refused;
                };
                if !self.store.make_room(header.size()) {
                    return Taken::NoRoom;
                }
                partition.gaps.close(&header);
                let incoming = Incoming { batch: piece.split_to(header.size()), buffer_bytes };
                self.store.append(
                    log_id(id),
                    incoming,
                    None,
                    partition.topic.settings.segment_bytes.into(),
                    now,
                );
            }
        }
        if let Some(durable) = self.store.log(log_id(id)).map(|log| log.durable()) {
            partition.replica.learn_watermark(watermark.min(durable));
            partition.save_watermark(&mut self.store);
        }
        Taken::All
    }

    /// Tells a follower's leader how far its log is synced, if that is news.
    pub(crate) fn report(&mut self, id: ReplicaId) {
        let source = self.partitions.get_mut(&id).and_then(|partition| partition.source.as_mut());
        let (Some(source), Some(log)) = (source, self.store.log(log_id(id))) else { return };
        let (durable, end) = (log.durable(), log.end());
        let kind = match source.told.replace(durable) {
            None => AnswerKind::Matched { broker_epoch: self.broker_epoch, durable, end },
            Some(told) if told < durable => AnswerKind::Durable(durable),
            Some(_) => return,
        };
        let source = *source;
        self.answer(source, kind);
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
