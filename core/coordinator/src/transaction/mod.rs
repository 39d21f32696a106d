//! The transaction coordinator: each transactional id's producer, and its one transaction.
//!
//! A transaction is decided by its Prepare record. Only once that is committed do marks go to its
//! partitions, and it is complete when each of them has committed its marker.

mod add;
mod admin;
mod change;
mod end;
mod init;
mod marks;
mod partitions;
mod state;
mod stored;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use millrace_metadata::{Cluster, TRANSACTIONS_TOPIC};
use millrace_protocol::batch::BatchError;
use millrace_protocol::{ErrorCode, LeaderEpoch};

pub use self::add::{AddPartitions, Enlist, Enlisted};
pub use self::admin::{DescribeTransaction, ListTransactions};
pub use self::end::EndTransaction;
pub use self::init::{InitProducer, Issued};
pub use self::marks::Mark;
use self::marks::{Marking, Post};
use self::state::Transaction;
pub use self::stored::TransactionLoader;
use crate::limits::WAKES_PER_STEP;
use crate::roster::{ByProducer, Roster};
use crate::scope::Scope;
use crate::{Config, Machine, Now, Request, TopicChanges, UnreadableRecord};

#[derive(Debug)]
pub struct TransactionCoordinator {
    pub(crate) ids: Roster<Transaction>,
    epoch: LeaderEpoch,
    /// Those whose Prepare is not known to be committed, each with that record's number.
    preparing: VecDeque<(u64, Arc<str>)>,
    /// Those whose marks are under way.
    marking: ByProducer,
    post: Post,
    /// The time that it was last told, from which a commit's marks are timed.
    now: Option<Now>,
}

impl Machine for TransactionCoordinator {
    type Loader = TransactionLoader;
    const TOPIC: &'static str = TRANSACTIONS_TOPIC;

    fn read(loader: &mut TransactionLoader, batch: &[u8]) -> Result<(), BatchError> {
        loader.read(batch)
    }

    fn unreadable(loader: &TransactionLoader) -> Option<&UnreadableRecord> {
        loader.unreadable.as_ref()
    }

    fn begin(config: &Config, cluster: &Cluster, epoch: LeaderEpoch, seed: u64) -> Self {
        let (preparing, marking, post) = Default::default();
        let ids = Roster::new(Self::TOPIC, config, cluster, seed);
        Self { ids, epoch, preparing, marking, post, now: None }
    }

    fn build(&mut self, loader: &mut TransactionLoader, now: Now) -> bool {
        let is_done = loader.build(self, now);
        self.start_marking(now);
        is_done
    }

    fn handle(&mut self, request: Request<Self>, now: Now) {
        if self.ids.outbox.is_full() {
            return request.refuse(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS);
        }
        request.perform(self, now);
    }

    fn handle_cluster(&mut self, cluster: &Cluster, _: &TopicChanges, now: Now) {
        self.ids.cluster = cluster.clone();
        for id in self.marking.all() {
            self.step(&id, now, Transaction::send_marks);
        }
    }

    fn deadline(&self) -> Option<Instant> {
        self.ids.deadline()
    }

    fn handle_time(&mut self, now: Now) {
        self.now = Some(now);
        for _ in 0..WAKES_PER_STEP {
            let Some(id) = self.ids.poll_woken(now) else { return };
            self.step(&id, now, Transaction::handle_time);
        }
    }

    fn poll_batch(&mut self, now: Now) -> Option<Bytes> {
        self.now = Some(now);
        self.ids.poll_batch(now)
    }

    fn handle_committed(&mut self) {
        self.ids.outbox.handle_committed();
        if let Some(now) = self.now {
            self.start_marking(now);
        }
    }

    fn is_committed(&self) -> bool {
        self.ids.outbox.is_committed()
    }
}

impl TransactionCoordinator {
    /// The next mark to send to its partition's leader. It comes again until it is answered.
    pub fn poll_mark(&mut self) -> Option<Mark> {
        self.post.pop_first().map(|(_, mark)| mark)
    }

    /// Takes a partition's answer, which may be late or repeated.
    pub fn handle_marked(&mut self, mark: Mark, result: Result<(), ErrorCode>, now: Now) {
        for id in self.marking.of(mark.marker.producer_id) {
            self.step(&id, now, |it, post, scope| it.handle_marked(mark, result, post, scope));
        }
    }

    fn start_marking(&mut self, now: Now) {
        let epoch = self.epoch;
        while self.preparing.front().is_some_and(|(at, _)| self.ids.outbox.has_committed(*at))
            && let Some((_, id)) = self.preparing.pop_front()
        {
            self.step(&id, now, |it, post, scope| it.start_marking(epoch, post, scope));
        }
    }

    fn step(
        &mut self,
        id: &str,
        now: Now,
        act: impl FnOnce(&mut Transaction, &mut Post, &mut Scope<'_>),
    ) {
        let marked = |it: &Transaction| it.marking.as_ref().map(Marking::producer_id);
        let (mut before, mut after, mut prepared) = (None, None, None);
        let id = self.ids.step(id, now, |transaction, scope| {
            before = marked(transaction);
            act(transaction, &mut self.post, scope);
            (after, prepared) = (marked(transaction), transaction.prepared.take());
        });
        if before != after {
            before.into_iter().for_each(|producer_id| self.marking.set(producer_id, &id, false));
            after.into_iter().for_each(|producer_id| self.marking.set(producer_id, &id, true));
        }
        self.preparing.extend(prepared.map(|number| (number, id)));
    }
}
