//! The group coordinator's inputs and outputs.

use std::fmt::Debug;
use std::time::Instant;

use bytes::Bytes;
use millrace_metadata::{Cluster, OFFSETS_TOPIC};
use millrace_protocol::batch::BatchError;
use millrace_protocol::{ErrorCode, LeaderEpoch};

use crate::group::Group;
use crate::limits::{ID_BYTES, WAKES_PER_STEP};
use crate::request::Reply;
use crate::roster::{ByProducer, Roster};
use crate::scope::Scope;
use crate::{Config, GroupError, Loader, Machine, Now, Request, TopicChanges, UnreadableRecord};

#[derive(Debug)]
pub struct Coordinator {
    pub(crate) groups: Roster<Group>,
    /// The groups in which each producer has pending offsets.
    pub(crate) pending: ByProducer,
}

impl Machine for Coordinator {
    type Loader = Loader;
    const TOPIC: &'static str = OFFSETS_TOPIC;

    fn read(loader: &mut Loader, batch: &[u8]) -> Result<(), BatchError> {
        loader.read(batch)
    }

    fn unreadable(loader: &Loader) -> Option<&UnreadableRecord> {
        loader.unreadable.as_ref()
    }

    fn begin(config: &Config, cluster: &Cluster, _: LeaderEpoch, seed: u64) -> Self {
        let groups = Roster::new(Self::TOPIC, config, cluster, seed);
        Self { groups, pending: ByProducer::default() }
    }

    fn build(&mut self, loader: &mut Loader, now: Now) -> bool {
        loader.build(self, now)
    }

    fn handle(&mut self, request: Request, now: Now) {
        if self.groups.outbox.is_full() {
            return request.refuse(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS);
        }
        request.perform(self, now);
    }

    fn handle_cluster(&mut self, cluster: &Cluster, changes: &TopicChanges, now: Now) {
        self.groups.cluster = cluster.clone();
        if changes.names.is_empty() && !changes.has_new_acls {
            return;
        }
        let concerned = self.groups.iter().filter(|(_, group)| group.may_use(changes));
        for id in concerned.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.step(&id, now, |group, scope| group.handle_topics(changes, scope));
        }
    }

    fn deadline(&self) -> Option<Instant> {
        self.groups.deadline()
    }

    fn handle_time(&mut self, now: Now) {
        for _ in 0..WAKES_PER_STEP {
            let Some(id) = self.groups.poll_woken(now) else { return };
            self.step(&id, now, Group::handle_time);
        }
    }

    fn poll_batch(&mut self, now: Now) -> Option<Bytes> {
        self.groups.poll_batch(now)
    }

    fn handle_committed(&mut self) {
        self.groups.outbox.handle_committed();
    }

    fn is_committed(&self) -> bool {
        self.groups.outbox.is_committed()
    }
}

impl Coordinator {
    pub(crate) fn step(
        &mut self,
        id: &str,
        now: Now,
        act: impl FnOnce(&mut Group, &mut Scope<'_>),
    ) {
        let mut turnover = Vec::new();
        let id = self.groups.step(id, now, |group, scope| {
            act(group, scope);
            turnover = group.offsets.take_turnover();
        });
        for (producer_id, has_pending) in turnover {
            self.pending.set(producer_id, &id, has_pending);
        }
    }

    /// A step that has its answer at once.
    pub(crate) fn serve<T: Debug + Send + 'static>(
        &mut self,
        id: &str,
        reply: Reply<T>,
        now: Now,
        act: impl FnOnce(&mut Group, &mut Scope<'_>) -> Result<T, GroupError>,
    ) {
        if id.len() > ID_BYTES {
            return drop(reply.send(Err(ErrorCode::INVALID_GROUP_ID.into())));
        }
        self.step(id, now, |group, scope| {
            let result = act(group, scope);
            scope.answer(reply, result);
        });
    }
}
