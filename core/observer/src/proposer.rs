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
                    tracing::error!("the observer could not commit a change: {error}");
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
}

async fn commit(
    raft: &Raft,
    feed: &Feed,
    jobs: Vec<Job>,
) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    // A refusal writes nothing, so this is its only proof that the cluster it rests on is current.
    raft.ensure_linearizable(ReadPolicy::ReadIndex).await?;
    let mut cluster = Cluster::clone(&feed.cluster());
    let (mut changes, mut replies) = (Vec::new(), Vec::new());
    for (command, reply) in jobs {
        let applied = cluster.apply(&command);
        changes.extend(applied.change.map(Arc::new));
        replies.push((reply, (cluster.version(), applied.outcome)));
    }
    if !changes.is_empty() && raft.client_write(Proposal(changes)).await?.data == Verdict::Outdated
    {
        return Err("another leader changed the cluster first".into());
    }
    for (reply, answer) in replies {
        // The broker may have gone.
        let _ = reply.send(answer);
    }
    Ok(())
}
