//! Hosts a coordinator for each partition of the offsets topic that this core leads.
//!
//! A coordinator lasts for one term. Whatever might part its memory from its log ends it, and the
//! next is loaded from the log.

mod drive;
mod hosted;
mod load;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Instant;

use futures_channel::oneshot::Sender;
use millrace_coordinator::{Answer, Caller, Config, Request, Summarize, TopicChanges};
pub use millrace_coordinator::{CommittedOffset, GroupState, GroupSummary, GroupType};
use millrace_metadata::{Cluster, OFFSETS_TOPIC, ReplicaId};
use millrace_protocol::ErrorCode;
use millrace_storage::Disk;

pub(crate) use self::hosted::Hosted;
use self::hosted::Stage;
pub use self::load::GroupRead;
use crate::partition::Partition;
use crate::{Now, Shard};

#[derive(Debug)]
pub enum GroupCommand {
    Request {
        /// Of the group's partition of the offsets topic.
        replica: ReplicaId,
        request: Request,
        /// Dropped once the coordinator has the request, and so answers for its memory.
        receipt: Option<Sender<()>>,
    },
    /// Every group on the core, with its offsets. Those of a coordinator that cannot serve are
    /// left out.
    Summaries(Sender<Vec<GroupSummary>>),
}

/// Summaries being gathered from the core's coordinators.
#[derive(Debug)]
struct Survey {
    awaited: Vec<Answer<Vec<GroupSummary>>>,
    found: Vec<GroupSummary>,
    reply: Sender<Vec<GroupSummary>>,
}

impl Survey {
    fn is_complete(&mut self) -> bool {
        self.awaited.retain_mut(|answer| match answer.try_recv() {
            Ok(Some(groups)) => {
                self.found.extend(groups.into_iter().flatten());
                false
            }
            waiting => waiting.is_ok(),
        });
        self.awaited.is_empty()
    }
}

#[derive(Debug)]
pub(crate) struct Groups<F> {
    config: Config,
    /// The metadata that the coordinators were last told of.
    cluster: Cluster,
    hosted: BTreeMap<ReplicaId, Hosted>,
    /// Partitions to look at in the next round.
    due: BTreeSet<ReplicaId>,
    wakes: BTreeSet<(Instant, ReplicaId)>,
    reads: VecDeque<GroupRead<F>>,
    next_read: u64,
    surveys: Vec<Survey>,
    is_stopped: bool,
}

impl<F> Groups<F> {
    pub(crate) fn new(config: Config) -> Self {
        let (cluster, hosted, due, wakes, reads, surveys) = Default::default();
        let (next_read, is_stopped) = (0, false);
        Self { config, cluster, hosted, due, wakes, reads, next_read, surveys, is_stopped }
    }

    /// Says that a partition's role, log or watermark may have changed, or that it is going.
    pub(crate) fn touch(&mut self, partition: &Partition) {
        if &*partition.topic.name == OFFSETS_TOPIC {
            self.due.insert(partition.id);
        }
    }

    /// Gives a partition's coordinator up, with its members and all who wait for it.
    pub(crate) fn take(&mut self, id: ReplicaId) -> Option<Hosted> {
        let mut hosted = self.hosted.remove(&id)?;
        if let Some(at) = hosted.wake_at.take() {
            self.wakes.remove(&(at, id));
        }
        // Its reads belong to this core.
        if matches!(hosted.stage, Stage::Reading(_)) {
            hosted.stage = Stage::Waiting(None);
        }
        Some(hosted)
    }

    pub(crate) fn put(&mut self, id: ReplicaId, hosted: Option<Hosted>) {
        self.hosted.extend(hosted.filter(|_| !self.is_stopped).map(|hosted| (id, hosted)));
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.wakes.first().map(|(at, _)| *at)
    }
}

impl<D: Disk> Shard<D> {
    pub(crate) fn handle_group(&mut self, command: GroupCommand, now: Now) {
        match command {
            GroupCommand::Request { replica, request, receipt } => {
                self.submit(replica, request, receipt, now);
            }
            GroupCommand::Summaries(reply) => {
                let led = self.groups.hosted.keys().chain(&self.groups.due);
                let awaited = led.copied().collect::<BTreeSet<_>>().into_iter().map(|replica| {
                    let summarize = Summarize { with_offsets: true };
                    let (request, answer) = Request::new(summarize, Caller::default());
                    self.submit(replica, request, None, now);
                    answer
                });
                let survey = Survey { awaited: awaited.collect(), found: Vec::new(), reply };
                self.groups.surveys.push(survey);
            }
        }
    }

    fn submit(&mut self, id: ReplicaId, request: Request, receipt: Option<Sender<()>>, now: Now) {
        self.check_term(id);
        self.groups.due.insert(id);
        match self.groups.hosted.get_mut(&id) {
            Some(hosted) => hosted.handle(request, receipt, now),
            None => request.refuse(ErrorCode::NOT_COORDINATOR),
        }
    }

    pub(crate) fn reconcile_groups(&mut self, now: Now) {
        let Groups { cluster, hosted, due, .. } = &mut self.groups;
        let old = std::mem::replace(cluster, self.cluster.clone());
        let mut changes = None;
        for (id, hosted) in hosted {
            if let Some(coordinator) = hosted.coordinator() {
                let changes = changes.get_or_insert_with(|| TopicChanges::between(&old, cluster));
                coordinator.handle_cluster(cluster, changes, now.into());
                due.insert(*id);
            }
        }
    }

    /// Ends every coordinator, so that no timer appends to a store that is closing.
    pub fn stop_groups(&mut self) {
        let groups = Groups::new(self.groups.config.clone());
        self.groups = Groups { is_stopped: true, ..groups };
    }

    pub(crate) fn drive_groups(&mut self, now: Now) {
        while let Some(&(at, id)) = self.groups.wakes.first()
            && at <= now.instant
        {
            self.groups.wakes.pop_first();
            self.groups.due.insert(id);
            self.groups.hosted.entry(id).and_modify(|hosted| hosted.wake_at = None);
        }
        if !self.groups.due.is_empty() {
            for id in std::mem::take(&mut self.groups.due) {
                self.drive_coordinator(id, now);
            }
        }
        for mut survey in self.groups.surveys.extract_if(.., Survey::is_complete) {
            survey.found.sort_by(|a, b| a.id.cmp(&b.id));
            let _ = survey.reply.send(survey.found);
        }
    }
}

impl From<Now> for millrace_coordinator::Now {
    fn from(Now { instant, timestamp }: Now) -> Self {
        Self { instant, timestamp }
    }
}
