//! Holding a producer's writes until its coordinator says that the partition is in its transaction
//! (KIP-890).

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use millrace_coordinator::{Enlist, Enlisted, GroupError, Request, home};
use millrace_metadata::{ReplicaId, TRANSACTIONS_TOPIC};
use millrace_protocol::batch::BatchHeader;
use millrace_protocol::{ErrorCode, LeaderEpoch};
use millrace_storage::Disk;
use serde::{Deserialize, Serialize};

use super::Writer;
use super::letters::{Content, leader_of};
use crate::partition::log_id;
use crate::produce::Queued;
use crate::{Append, Now, Refusal, Shard};

/// Long enough for a coordinator to fail over. Then the client is told to try again.
const PATIENCE: Duration = Duration::from_secs(3);
const AFTER_SILENCE: Duration = Duration::from_millis(250);
const AFTER_REFUSAL: Duration = Duration::from_millis(20);
/// What clients retry, and know to mean that nothing was written.
const TRY_AGAIN: ErrorCode = ErrorCode::NOT_ENOUGH_REPLICAS;

/// A partition, and a producer's id.
type Key = (ReplicaId, i64);

/// Ties an answer to its question. A restarted broker counts afresh, but leads in a new epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Ticket {
    key: Key,
    leader_epoch: LeaderEpoch,
    number: u64,
}

#[derive(Debug)]
enum Write {
    Append(Queued),
    Offsets(Request),
}

#[derive(Debug)]
struct Held {
    writer: Writer,
    producer_epoch: i16,
    write: Write,
}

impl Held {
    /// Anyone can give a producer's id, and what a stranger is told must not reach its owner.
    fn is_asked_by(&self, enlist: &Enlist) -> bool {
        (&self.writer.transactional_id, self.writer.adds, self.producer_epoch)
            == (&enlist.transactional_id, enlist.adds, enlist.producer_epoch)
    }
}

#[derive(Debug)]
struct Inquiry {
    ticket: Ticket,
    enlist: Enlist,
    ask_at: Instant,
    give_up_at: Instant,
    /// In order.
    held: Vec<Held>,
}

/// Bounded by the memory that connections reserve for the requests that they hold.
#[derive(Debug, Default)]
pub(super) struct Inquiries {
    open: BTreeMap<Key, Inquiry>,
    timers: BTreeSet<(Instant, Key)>,
    tickets: u64,
}

impl Inquiries {
    pub(super) fn deadline(&self) -> Option<Instant> {
        self.timers.first().map(|(at, _)| *at)
    }

    pub(super) fn replicas(&self) -> BTreeSet<ReplicaId> {
        self.open.keys().map(|(id, _)| *id).collect()
    }

    fn ask_at(&mut self, key: Key, at: Instant) {
        if let Some(inquiry) = self.open.get_mut(&key) {
            self.timers.remove(&(std::mem::replace(&mut inquiry.ask_at, at), key));
            self.timers.insert((at, key));
        }
    }

    fn close(&mut self, key: Key) -> Option<Inquiry> {
        let inquiry = self.open.remove(&key)?;
        self.timers.remove(&(inquiry.ask_at, key));
        Some(inquiry)
    }

    /// An answer that is on its way may be from before a marker, so the question is put anew.
    pub(super) fn void(&mut self, key: Key, now: Instant) {
        if let Some(inquiry) = self.open.get_mut(&key) {
            self.tickets += 1;
            inquiry.ticket.number = self.tickets;
            self.ask_at(key, now);
        }
    }
}

fn is_passing(code: ErrorCode) -> bool {
    matches!(
        code,
        ErrorCode::NOT_COORDINATOR
            | ErrorCode::COORDINATOR_NOT_AVAILABLE
            | ErrorCode::COORDINATOR_LOAD_IN_PROGRESS
            | ErrorCode::CONCURRENT_TRANSACTIONS
            // Its metadata is a moment behind.
            | ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
    )
}

impl<D: Disk> Shard<D> {
    /// The header of a client's batch that has to wait for its coordinator.
    pub(crate) fn needs_enlisting(&self, append: &Append) -> Option<BatchHeader> {
        let header =
            BatchHeader::view(&append.incoming.batch).filter(|it| it.is_transactional())?;
        #[cfg(test)]
        if self.transactions.bug == Some(super::Bug::SkipsEnlisting) {
            return None;
        }
        let partition =
            self.partitions.get(&append.replica).filter(|it| !it.topic.is_internal())?;
        let ledger = &partition.serve(&self.store, None).ok()?.0.state().ledger;
        let (id, epoch) = (header.producer_id(), header.producer_epoch());
        let needs_no_word = partition.standing.as_ref().is_some_and(|it| it.is_granted(id, epoch))
            || ledger.transactions.open(id).is_some_and(|open| open.epoch == epoch)
            || ledger.epoch_of(id).is_some_and(|current| current > epoch);
        let is_behind_others = self.transactions.inquiries.open.contains_key(&(append.replica, id));
        (!needs_no_word || is_behind_others).then_some(*header)
    }

    pub(crate) fn hold_append(
        &mut self,
        (id, header): (ReplicaId, BatchHeader),
        writer: Option<Writer>,
        append: Queued,
        now: Now,
    ) {
        let Some(writer) = writer else {
            let message = Some("a transactional batch needs a transactional id".into());
            let code = ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED;
            return self.refuse_held(append, Refusal { code, message }, Some(now.instant));
        };
        let (producer_epoch, write) = (header.producer_epoch(), Write::Append(append));
        self.inquire((id, header.producer_id()), Held { writer, producer_epoch, write }, now);
    }

    /// The log lags behind a group coordinator's markers, so only a grant will do.
    pub(super) fn admit_offsets(
        &mut self,
        id: ReplicaId,
        writer: Writer,
        (producer_id, epoch): (i64, i16),
        request: Request,
        now: Now,
    ) {
        let partition = self.partitions.get(&id).filter(|it| it.serve(&self.store, None).is_ok());
        let Some(partition) = partition else { return request.refuse(ErrorCode::NOT_COORDINATOR) };
        let is_granted =
            partition.standing.as_ref().is_some_and(|it| it.is_granted(producer_id, epoch));
        #[cfg(test)]
        let is_granted = is_granted || self.transactions.bug == Some(super::Bug::SkipsEnlisting);
        if is_granted {
            return self.submit(id, request, None, now);
        }
        let held = Held { writer, producer_epoch: epoch, write: Write::Offsets(request) };
        self.inquire((id, producer_id), held, now);
    }

    fn inquire(&mut self, key: Key, held: Held, now: Now) {
        let inquiries = &mut self.transactions.inquiries;
        if let Some(inquiry) = inquiries.open.get_mut(&key) {
            return inquiry.held.push(held);
        }
        inquiries.tickets += 1;
        let partition = &self.partitions[&key.0];
        let inquiry = Inquiry {
            ticket: Ticket {
                key,
                leader_epoch: partition.replica.epoch(),
                number: inquiries.tickets,
            },
            enlist: Enlist {
                transactional_id: held.writer.transactional_id.clone(),
                producer_id: key.1,
                producer_epoch: held.producer_epoch,
                partition: partition.key(),
                adds: held.writer.adds,
            },
            ask_at: now.instant,
            give_up_at: now.instant + PATIENCE,
            held: vec![held],
        };
        inquiries.open.insert(key, inquiry);
        self.ask(key, now);
    }

    fn ask(&mut self, key: Key, now: Now) {
        let Inquiry { ticket, enlist, .. } = &self.transactions.inquiries.open[&key];
        let coordinator =
            home(&self.cluster, TRANSACTIONS_TOPIC, &enlist.transactional_id).and_then(leader_of);
        if let Some((to, home)) = coordinator {
            let content = Content::Enlist { home, ticket: *ticket, enlist: enlist.clone().into() };
            self.post(to, content);
        }
        let pause = if coordinator.is_some() { AFTER_SILENCE } else { AFTER_REFUSAL };
        self.transactions.inquiries.ask_at(key, now.instant + pause);
    }

    pub(crate) fn repeat_inquiries(&mut self, now: Now) {
        while let Some(&(at, key)) = self.transactions.inquiries.timers.first()
            && at <= now.instant
        {
            if now.instant < self.transactions.inquiries.open[&key].give_up_at {
                self.ask(key, now);
            } else {
                let message = Some("the transaction's coordinator cannot answer at present".into());
                self.conclude(key, Some(Refusal { code: TRY_AGAIN, message }), now);
            }
        }
    }

    pub(super) fn handle_enlisted(
        &mut self,
        ticket: Ticket,
        result: Result<Enlisted, GroupError>,
        now: Now,
    ) {
        let (key @ (id, producer_id), inquiries) = (ticket.key, &mut self.transactions.inquiries);
        let (Some(inquiry), Some(partition), Some(log)) = (
            inquiries.open.get(&key).filter(|inquiry| inquiry.ticket == ticket),
            self.partitions.get_mut(&id),
            self.store.log(log_id(id)),
        ) else {
            return;
        };
        let (epoch, standing) =
            (inquiry.enlist.producer_epoch, partition.standing.get_or_insert_default());
        let fence = log.state().ledger.transactions.coordinator_epoch(producer_id);
        let refusal = match result {
            // A deposed coordinator does not know that its successor has ended the transaction.
            Ok(Enlisted { serial, coordinator_epoch })
                if fence > Some(coordinator_epoch) || standing.has_ended(producer_id, serial) =>
            {
                return inquiries.ask_at(key, now.instant + AFTER_REFUSAL);
            }
            Err(error) if is_passing(error.code) => {
                return inquiries.ask_at(key, now.instant + AFTER_REFUSAL);
            }
            Ok(Enlisted { serial, .. }) => {
                standing.grant(producer_id, epoch, serial);
                None
            }
            Err(GroupError { code: ErrorCode::PRODUCER_FENCED, message }) => {
                Some(Refusal { code: ErrorCode::INVALID_PRODUCER_EPOCH, message })
            }
            Err(GroupError { code, message }) => Some(Refusal { code, message }),
        };
        self.conclude(key, refusal, now);
    }

    /// The writes that are not refused begin again, since the answer may not be for them.
    fn conclude(&mut self, key: Key, refusal: Option<Refusal>, now: Now) {
        let Some(Inquiry { enlist, held, .. }) = self.transactions.inquiries.close(key) else {
            return;
        };
        let mut appends = Vec::new();
        for held in held {
            let refusal = refusal.as_ref().filter(|_| held.is_asked_by(&enlist));
            match (held.write, refusal) {
                (write, Some(refusal)) => self.refuse_write(write, refusal, Some(now.instant)),
                (Write::Append(append), None) => appends.push(append),
                (Write::Offsets(request), None) => {
                    let producer = (key.1, held.producer_epoch);
                    self.admit_offsets(key.0, held.writer, producer, request, now);
                }
            }
        }
        self.resume_appends(appends, now);
    }

    /// For a partition whose term is over, or that is leaving the core.
    pub(crate) fn abandon_inquiries(&mut self, id: ReplicaId, code: ErrorCode) {
        let of_partition = (id, i64::MIN)..=(id, i64::MAX);
        while let Some((&key, _)) =
            self.transactions.inquiries.open.range(of_partition.clone()).next()
        {
            let held = self.transactions.inquiries.close(key).into_iter().flat_map(|it| it.held);
            held.for_each(|held| self.refuse_write(held.write, &code.into(), None));
        }
    }

    fn refuse_write(&mut self, write: Write, refusal: &Refusal, now: Option<Instant>) {
        match write {
            Write::Append(append) => self.refuse_held(append, refusal.clone(), now),
            Write::Offsets(request) => request.refuse(match refusal.code {
                TRY_AGAIN => ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
                ErrorCode::NOT_LEADER_OR_FOLLOWER => ErrorCode::NOT_COORDINATOR,
                code => code,
            }),
        }
    }
}
