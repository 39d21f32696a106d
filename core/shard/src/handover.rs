//! Passing a replica to another core of the same broker, unseen by its clients.
//!
//! The new core holds whatever it is sent for the replica. The old one serves it until every core
//! routes by the new metadata, then checkpoints it and sends it over. That waits for the local disk
//! alone, never for another broker, so the broker can put off its next metadata until it is done.

use std::collections::{BTreeMap, VecDeque};

use millrace_metadata::{CoreId, ReplicaId};
use millrace_protocol::ErrorCode;
use millrace_storage::{Disk, LogId};

use crate::groups::GroupCommand;
use crate::hosting::Lodger;
use crate::partition::{Partition, log_id};
use crate::produce::{Queued, Settled};
use crate::{Command, Now, Shard, State};

/// From one shard to another.
#[derive(Debug)]
pub struct Handover(Kind);

#[derive(Debug)]
enum Kind {
    Replica(Box<Parcel>),
    /// What became of appends whose replica left the core that has to answer for them.
    Settled(CoreId, Vec<Settled>),
    /// A coordinator that moved may be waiting for one of those answers.
    Answered,
}

#[derive(Debug)]
struct Parcel {
    partition: Partition,
    /// An offline replica has none.
    log: Option<millrace_storage::Parcel<State>>,
    coordinator: Lodger,
}

#[derive(Debug)]
pub(crate) struct Handovers<F> {
    /// Still served here.
    pub leaving: BTreeMap<ReplicaId, CoreId>,
    /// No command for those can still be on its way.
    is_released: bool,
    packing: BTreeMap<ReplicaId, (CoreId, Box<Parcel>)>,
    /// Each with the appends that wait for it, in order.
    pub arriving: BTreeMap<ReplicaId, Vec<Queued>>,
    /// The other commands that wait for one of those.
    pub held: Vec<Command<F>>,
    outbox: VecDeque<(CoreId, Kind)>,
}

impl<F> Default for Handovers<F> {
    fn default() -> Self {
        let (leaving, is_released, packing, arriving, held, outbox) = Default::default();
        Self { leaving, is_released, packing, arriving, held, outbox }
    }
}

impl<F> Handovers<F> {
    /// For a replica whose log failed while it was being packed.
    pub(crate) fn send_without_log(&mut self, id: ReplicaId) -> Option<&mut Partition> {
        let (to, parcel) = self.packing.remove(&id)?;
        self.outbox.push_back((to, Kind::Replica(parcel)));
        match self.outbox.back_mut()? {
            (_, Kind::Replica(parcel)) => Some(&mut parcel.partition),
            _ => None,
        }
    }

    /// Produces and fetches wait by other means, so that their other partitions need not.
    pub(crate) fn must_hold(&self, command: &Command<F>) -> bool {
        let is_due = |id: &ReplicaId| self.arriving.contains_key(id);
        match command {
            _ if self.arriving.is_empty() => false,
            Command::Locate(locate) => locate.partitions.iter().any(|it| is_due(&it.replica)),
            Command::Search(search) => is_due(&search.replica),
            Command::Delete(deletions) => deletions.iter().any(|it| is_due(&it.replica)),
            Command::Producers(replicas, _) => replicas.iter().any(is_due),
            Command::LogEnd(replica, _) | Command::Group(GroupCommand::Request { replica, .. }) => {
                is_due(replica)
            }
            Command::Transaction(command) => command.replica().is_some_and(|id| is_due(&id)),
            Command::Survey(_) | Command::Group(GroupCommand::Summaries(_)) => true,
            Command::Produce(_)
            | Command::Fetch(_)
            | Command::Unwatch(_)
            | Command::Damage(_)
            | Command::Handover(_) => false,
        }
    }
}

impl<D: Disk> Shard<D> {
    /// Whether replicas are leaving or arriving. The next [`Shard::reconcile`] has to wait until no
    /// core of the broker says so.
    pub fn is_handing_over(&self) -> bool {
        let Handovers { leaving, packing, arriving, .. } = &self.handovers;
        !leaving.is_empty() || !packing.is_empty() || !arriving.is_empty()
    }

    /// Says that every core routes by the latest metadata, and that all their earlier commands have
    /// been handled.
    pub fn release_leaving(&mut self) {
        self.handovers.is_released = !self.handovers.leaving.is_empty();
    }

    /// A command for another core. Call it after [`Shard::poll_job`].
    pub fn poll_handover(&mut self) -> Option<(CoreId, Command<D::File>)> {
        if let Some((home, settled)) = self.produces.take_foreign() {
            return Some((home, Command::Handover(Handover(Kind::Settled(self.core, settled)))));
        }
        let (to, kind) = self.handovers.outbox.pop_front()?;
        Some((to, Command::Handover(Handover(kind))))
    }

    pub(crate) fn begin_packing(&mut self) {
        if !self.handovers.is_released {
            return;
        }
        for (id, to) in std::mem::take(&mut self.handovers.leaving) {
            let is_ready = self.store.log(log_id(id)).is_some();
            let is_busy = !is_ready && !self.partitions[&id].offline;
            if is_busy || self.queued.iter().any(|queued| queued.names(id)) {
                self.handovers.leaving.insert(id, to);
                continue;
            }
            // They wait for another broker. Clients try again by themselves on this code.
            self.abandon_inquiries(id, ErrorCode::NOT_ENOUGH_REPLICAS);
            self.abandon_relayed_marks(id);
            self.dismiss(id);
            self.handle_loaded(id);
            let coordinator = self.coordinators.take(id);
            let mut partition = self.partitions.remove(&id).expect("it was leaving");
            self.rota.forget(&mut partition);
            let parcel = Box::new(Parcel { partition, log: None, coordinator });
            if is_ready {
                self.store.release(log_id(id));
                self.handovers.packing.insert(id, (to, parcel));
            } else {
                self.handovers.outbox.push_back((to, Kind::Replica(parcel)));
            }
        }
        self.handovers.is_released = !self.handovers.leaving.is_empty();
        // Those who wait for a replica that has gone look for it again.
        self.answer_readers();
    }

    pub(crate) fn finish_packing(&mut self) {
        while let Some((LogId(id), log)) = self.store.poll_parcel() {
            let packing = self.handovers.packing.remove(&ReplicaId(id));
            let (to, mut parcel) = packing.expect("only a leaving log is released");
            parcel.log = Some(log);
            self.handovers.outbox.push_back((to, Kind::Replica(parcel)));
        }
    }

    pub(crate) fn handle_handover(&mut self, Handover(kind): Handover, now: Now) {
        match kind {
            Kind::Replica(parcel) => self.unpack(*parcel, now),
            Kind::Settled(from, settled) => {
                settled.into_iter().for_each(|each| self.produces.settle(each));
                self.handovers.outbox.push_back((from, Kind::Answered));
            }
            Kind::Answered => {}
        }
    }

    fn unpack(&mut self, Parcel { mut partition, log, coordinator }: Parcel, now: Now) {
        let id = partition.id;
        let appends = self.handovers.arriving.remove(&id).expect("every core saw the move");
        if let Some(log) = log {
            self.store.adopt(log_id(id), log);
        }
        let followers = partition.replica.leader_mut().into_iter().flat_map(|it| &mut it.followers);
        followers.for_each(|follower| follower.relink(now.instant));
        partition.watchers = self.watchers_of(id);
        let is_offline = partition.offline;
        self.totals.adopted_replicas += 1;
        self.partitions.insert(id, partition);
        if is_offline {
            // Its log may have failed on the way, when neither core had the partition.
            self.abandon_waiters(id);
            self.abandon_deletions(id);
        }
        self.coordinators.put(id, coordinator);
        self.supervision.watch(id, now.instant);
        self.advance(id, now.instant);
        self.notify_watchers(id);
        self.announce_ready(id);

        self.resume_appends(appends, now);
        for command in std::mem::take(&mut self.handovers.held) {
            self.handle(command, now);
        }
        self.answer_readers();
    }
}
