//! Hosts a coordinator for each partition of an internal topic that this core leads.
//!
//! A coordinator lasts for one term. Whatever might part its memory from its log ends it, and the
//! next is loaded from the log.

mod drive;
mod hosted;
mod hosts;
mod load;

use std::collections::VecDeque;
use std::time::Instant;

use futures_channel::oneshot::Sender;
use millrace_coordinator::{
    Config, Coordinator, Machine, Request, TopicChanges, TransactionCoordinator,
};
use millrace_metadata::{Cluster, ReplicaId};
use millrace_protocol::ErrorCode;
use millrace_storage::Disk;

use self::hosted::Hosted;
use self::hosts::Hosts;
pub use self::load::GroupRead;
use crate::partition::Partition;
use crate::{Now, Shard};

#[derive(Debug)]
pub(crate) struct Coordinators<F> {
    config: Config,
    /// The metadata that they were last told of.
    cluster: Cluster,
    pub groups: Hosts<Coordinator>,
    pub transactions: Hosts<TransactionCoordinator>,
    reads: VecDeque<GroupRead<F>>,
    next_read: u64,
    is_stopped: bool,
}

/// A kind of coordinator, which knows where its like are kept.
pub(crate) trait Kind: Machine {
    fn among<F>(all: &mut Coordinators<F>) -> &mut Hosts<Self>;
}

impl Kind for Coordinator {
    fn among<F>(all: &mut Coordinators<F>) -> &mut Hosts<Self> {
        &mut all.groups
    }
}

impl Kind for TransactionCoordinator {
    fn among<F>(all: &mut Coordinators<F>) -> &mut Hosts<Self> {
        &mut all.transactions
    }
}

/// A partition's coordinator, if it has one, on its way to another core.
#[derive(Debug)]
pub(crate) struct Lodger(Option<Hosted<Coordinator>>, Option<Hosted<TransactionCoordinator>>);

impl<F> Coordinators<F> {
    pub(crate) fn new(config: Config) -> Self {
        let (cluster, groups, transactions, reads) = Default::default();
        Self { config, cluster, groups, transactions, reads, next_read: 0, is_stopped: false }
    }

    /// Says that a partition's role, log or watermark may have changed, or that it is going.
    pub(crate) fn touch(&mut self, partition: &Partition) {
        self.groups.touch(partition);
        self.transactions.touch(partition);
    }

    /// Gives a partition's coordinator up, with its members and all who wait for it.
    pub(crate) fn take(&mut self, id: ReplicaId) -> Lodger {
        Lodger(self.groups.take(id), self.transactions.take(id))
    }

    pub(crate) fn put(&mut self, id: ReplicaId, Lodger(groups, transactions): Lodger) {
        if !self.is_stopped {
            self.groups.hosted.extend(groups.map(|hosted| (id, hosted)));
            self.transactions.hosted.extend(transactions.map(|hosted| (id, hosted)));
        }
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.groups.deadline().into_iter().chain(self.transactions.deadline()).min()
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.is_stopped
    }
}

impl<D: Disk> Shard<D> {
    fn hosts<M: Kind>(&mut self) -> &mut Hosts<M> {
        M::among(&mut self.coordinators)
    }

    pub(crate) fn submit<M: Kind>(
        &mut self,
        id: ReplicaId,
        request: Request<M>,
        receipt: Option<Sender<()>>,
        now: Now,
    ) {
        self.check_term::<M>(id);
        let hosts = self.hosts::<M>();
        hosts.due.insert(id);
        match hosts.hosted.get_mut(&id) {
            Some(hosted) => hosted.handle(request, receipt, now),
            None => request.refuse(ErrorCode::NOT_COORDINATOR),
        }
    }

    pub(crate) fn reconcile_coordinators(&mut self, now: Now) {
        let Coordinators { cluster, groups, transactions, .. } = &mut self.coordinators;
        let old = std::mem::replace(cluster, self.cluster.clone());
        if !groups.hosted.is_empty() || !transactions.hosted.is_empty() {
            let changes = TopicChanges::between(&old, cluster);
            groups.handle_cluster(cluster, &changes, now);
            transactions.handle_cluster(cluster, &changes, now);
        }
    }

    /// Ends every coordinator, so that no timer or letter appends to a store that is closing.
    pub fn stop_groups(&mut self) {
        let none = Coordinators::new(self.coordinators.config.clone());
        self.coordinators = Coordinators { is_stopped: true, ..none };
        self.group_surveys.clear();
        self.stop_transactions();
    }

    /// Does all that coordinators and letters within the core can do without the disk.
    pub(crate) fn drive_coordinators(&mut self, now: Now) {
        self.repeat_inquiries(now);
        loop {
            let groups = self.drive_due::<Coordinator>(now);
            let transactions = self.drive_due::<TransactionCoordinator>(now);
            if !groups.is_empty() || !transactions.is_empty() {
                transactions.into_iter().for_each(|id| self.send_marks(id));
                self.relay_answers();
            }
            if !self.read_own_letters(now) {
                return self.finish_group_surveys();
            }
        }
    }
}

impl From<Now> for millrace_coordinator::Now {
    fn from(Now { instant, timestamp }: Now) -> Self {
        Self { instant, timestamp }
    }
}
