//! What connections ask of a core's group coordinators.

#[cfg(test)]
mod tests;

use futures_channel::oneshot::Sender;
use millrace_coordinator::{Answer, Caller, Request, Summarize};
pub use millrace_coordinator::{CommittedOffset, GroupState, GroupSummary, GroupType};
use millrace_metadata::ReplicaId;
use millrace_storage::Disk;

pub use crate::hosting::GroupRead;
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
pub(crate) struct Survey {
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

impl<D: Disk> Shard<D> {
    pub(crate) fn handle_group(&mut self, command: GroupCommand, now: Now) {
        match command {
            GroupCommand::Request { replica, request, receipt } => {
                self.submit(replica, request, receipt, now);
            }
            GroupCommand::Summaries(reply) => {
                let awaited = self.coordinators.groups.led().into_iter().map(|replica| {
                    let summarize = Summarize { with_offsets: true };
                    let (request, answer) = Request::new(summarize, Caller::default());
                    self.submit(replica, request, None, now);
                    answer
                });
                let survey = Survey { awaited: awaited.collect(), found: Vec::new(), reply };
                self.group_surveys.push(survey);
            }
        }
    }

    pub(crate) fn finish_group_surveys(&mut self) {
        for mut survey in self.group_surveys.extract_if(.., Survey::is_complete) {
            survey.found.sort_by(|a, b| a.id.cmp(&b.id));
            let _ = survey.reply.send(survey.found);
        }
    }
}
