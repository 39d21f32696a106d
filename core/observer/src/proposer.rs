//! The one place where commands are decided, so that each sees the effects of those before it.

use std::sync::Arc;

use millrace_metadata::{Cluster, Command, Outcome, Version};
use openraft::ReadPolicy;
use tokio::sync::{mpsc, oneshot};

use crate::feed::Feed;
use crate::raft::{Proposal, Raft, Verdict};
use crate::store::LogStore;

/// Commands that may wait, and so the most that share one sync. When it is full, connections stop
/// reading.
const QUEUE: usize = 64;

/// A log longer than this is folded into a snapshot however few entries it has, since its length
/// sets the time to restart.
const LOG_LENGTH: u64 = 1 << 20;

/// How often commands are decided before they are given up, if the cluster proves not to be current.
const ATTEMPTS: usize = 5;

/// Closes without a value if the command's outcome is unknown.
pub(crate) type Pending = oneshot::Receiver<(Version, Outcome)>;

type Job = (Command, oneshot::Sender<(Version, Outcome)>);

#[derive(Clone, Debug)]
pub(crate) struct Proposer(mpsc::Sender<Job>);

impl Proposer {
    /// The future does the work.
    pub(crate) fn new(raft: Raft, feed: Feed, log: LogStore) -> (Self, impl Future<Output = ()>) {
        let (sender, mut queue) = mpsc::channel(QUEUE);
        let work = async move {
            let mut jobs = Vec::new();
            while queue.recv_many(&mut jobs, QUEUE).await > 0 {
                if let Err(error) = commit(&raft, &feed, std::mem::take(&mut jobs)).await {
                    // Usually the lead was lost. Each sender learns that its outcome is unknown.
                    tracing::debug!("the observer could not commit a change: {error}");
                } else if log.file_length() > LOG_LENGTH {
                    // Fails only if Raft has stopped, which the next commit reports.
                    let _ = raft.trigger().snapshot().await;
                }
            }
        };
        (Self(sender), work)
    }

    /// Waits only for room in the queue.
    pub(crate) async fn submit(&self, command: Command) -> Pending {
        let (reply, pending) = oneshot::channel();
        let _ = self.0.send((command, reply)).await;
        pending
    }

    /// `None` if the outcome is unknown.
    pub(crate) async fn decide(&self, command: Command) -> Option<Outcome> {
        self.submit(command).await.await.ok().map(|(_, outcome)| outcome)
    }
}

async fn commit(
    raft: &Raft,
    feed: &Feed,
    mut jobs: Vec<Job>,
) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    // While the quorum was away, the reasons for a command may have passed with its sender.
    jobs.retain(|(_, reply)| !reply.is_closed());
    let mut attempts = 1..ATTEMPTS;
    let answers = loop {
        let mut cluster = Cluster::clone(&feed.cluster());
        let (mut changes, mut answers) = (Vec::new(), Vec::new());
        for (command, _) in &jobs {
            let applied = cluster.apply(command);
            changes.extend(applied.change.map(Arc::new));
            answers.push((cluster.version(), applied.outcome));
        }
        // A refusal writes nothing, so it needs other proof that the cluster it rests on is current.
        let is_current = if changes.is_empty() {
            match raft.ensure_linearizable(ReadPolicy::ReadIndex).await {
                Ok(_) => feed.cluster().version() == cluster.version(),
                // The followers may only have been slow.
                Err(_) if raft.is_leader() => false,
                Err(error) => return Err(error.into()),
            }
        } else {
            raft.client_write(Proposal(changes)).await?.data == Verdict::Applied
        };
        if is_current {
            break answers;
        }
        attempts.next().ok_or("the quorum did not confirm this leader")?;
    };
    for ((_, reply), answer) in jobs.into_iter().zip(answers) {
        // The broker may have gone.
        let _ = reply.send(answer);
    }
    Ok(())
}
