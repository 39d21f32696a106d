//! The leader's side of membership: seating, moving and removing observers.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use millrace_metadata::Address;
use openraft::async_runtime::WatchReceiver;
use openraft::{BasicNode, ChangeMembers, Instant as _, ReadPolicy, ServerState};
use tokio::time::timeout;

use crate::node::Node;

/// For one change of membership, a newcomer's snapshot included.
const RESHAPE_DEADLINE: Duration = Duration::from_secs(20);
/// A voter that answered the leader within this time counts as alive.
const RECENTLY: Duration = Duration::from_secs(2);
/// How long a leader that is stopping waits for its successor.
const TRANSFER_DEADLINE: Duration = Duration::from_millis(500);
/// Each further voter slows every commit, and a quorum of five already survives two failures.
const MOST_VOTERS: usize = 5;

async fn change(node: &Node, change: ChangeMembers<u64, BasicNode>) -> Result<(), String> {
    node.raft.change_membership(change, false).await.map(drop).map_err(|error| error.to_string())
}

async fn reshape<T>(
    node: &Node,
    work: impl Future<Output = Result<T, String>>,
) -> Result<T, String> {
    let alone = async {
        let _turn = node.reshaping.lock().await;
        // The membership that the work reads must be the latest.
        let proof = node.raft.ensure_linearizable(ReadPolicy::ReadIndex).await;
        proof.map_err(|_| "a majority of the observers cannot be reached")?;
        work.await
    };
    let late = |_| "a majority of the observers did not answer: the change may yet take effect";
    timeout(RESHAPE_DEADLINE, alone).await.map_err(late)?
}

/// Makes `id` a voter at `address`. Returns false if it is no member and may not become one.
pub(super) async fn seat(
    node: &Node,
    id: u64,
    address: &Address,
    may_join: bool,
) -> Result<bool, String> {
    let place = BasicNode::new(address);
    let is_seated = || {
        let stored = node.membership();
        let members = stored.membership();
        members.get_node(&id) == Some(&place)
            && matches!(&members.get_joint_config()[..], [voters] if voters.contains(&id))
    };
    if is_seated() {
        return Ok(true);
    }
    reshape(node, async {
        let stored = node.membership();
        let members = stored.membership();
        let known = members.get_node(&id);
        if known.is_none() && !may_join {
            return Ok(false);
        }
        if known != Some(&place) {
            change(node, ChangeMembers::SetNodes(BTreeMap::from([(id, place.clone())]))).await?;
        }
        if is_seated() {
            return Ok(true);
        }

        // A voter that still has the log to fetch would hold up every commit that needs it.
        let wanted = node.raft.metrics().borrow_watched().last_applied;
        let wait = node.raft.wait(Some(RESHAPE_DEADLINE));
        let caught_up = wait.metrics(
            |now| now.replication.as_ref().is_none_or(|all| all.get(&id) >= Some(&wanted)),
            "a learner catches up",
        );
        caught_up.await.map_err(|error| error.to_string())?;

        // A newcomer at a member's address is that member with an empty directory, unless the
        // member has been heard from somewhere else.
        let is_new_voter = !members.voter_ids().any(|voter| voter == id);
        let former: BTreeSet<_> = (node.members().into_iter())
            .filter(|(other, at)| is_new_voter && at == address && ![id, node.id()].contains(other))
            .map(|(other, _)| other)
            .collect();
        let latest = members.get_joint_config().last().into_iter().flatten().copied();
        let voters = latest.filter(|voter| !former.contains(voter)).chain([id]).collect();
        change(node, ChangeMembers::ReplaceAllVoters(voters)).await?;
        let learners: BTreeSet<_> = members.learner_ids().filter(|l| former.contains(l)).collect();
        if !learners.is_empty() {
            change(node, ChangeMembers::RemoveNodes(learners)).await?;
        }
        Ok(true)
    })
    .await
}

impl Node {
    /// On the leader: whether a member has answered it lately.
    pub(crate) fn hears(&self, id: u64) -> bool {
        let metrics = self.raft.metrics();
        let metrics = metrics.borrow_watched();
        let heard = metrics.heartbeat.as_ref().and_then(|all| *all.get(&id)?);
        id == self.id() || heard.is_some_and(|at| at.into_inner().elapsed() < RECENTLY)
    }
}

/// On the leader: takes an observer out, dead or alive. The error is for the operator.
pub(crate) async fn remove(node: &Node, id: u64) -> Result<(), String> {
    reshape(node, async {
        let stored = node.membership();
        let members = stored.membership();
        if members.get_node(&id).is_none() {
            return Err("there is no such observer".into());
        }
        if !members.voter_ids().any(|voter| voter == id) {
            return change(node, ChangeMembers::RemoveNodes([id].into())).await;
        }
        let rest: BTreeSet<_> = members.voter_ids().filter(|voter| *voter != id).collect();
        if rest.is_empty() {
            return Err("it is the only observer: add another one first".into());
        }
        if rest.iter().filter(|voter| node.hears(**voter)).count() <= rest.len() / 2 {
            return Err("too few of the others are alive to form a majority: remove the dead \
                        ones first"
                .into());
        }
        change(node, ChangeMembers::ReplaceAllVoters(rest)).await
    })
    .await
}

/// Passes the lead on, which saves the others from waiting out an election timeout.
pub(crate) async fn step_down(node: &Node) {
    let stored = node.membership();
    let heir = stored.membership().voter_ids().find(|id| *id != node.id() && node.hears(*id));
    if let Some(heir) = heir.filter(|_| node.led_term().is_some())
        && node.raft.trigger().transfer_leader(heir).await.is_ok()
    {
        let _ = node.raft.wait(Some(TRANSFER_DEADLINE)).current_leader(heir, "an heir leads").await;
    }
}

/// Keeps Raft's clock running while it has a use, and reports on the quorum as it changes.
pub(crate) async fn watch_membership(node: &Node) {
    let mut metrics = node.raft.server_metrics();
    let (mut reported_voters, mut reported_leader) = (1, None);
    loop {
        let now = metrics.borrow_and_update().clone();
        let members = now.membership_config.membership();
        let count = members.nodes().count();
        let leads_alone = now.state == ServerState::Leader
            && members.nodes().all(|(member, _)| *member == node.id());
        node.raft.runtime_config().tick(count > 0 && !leads_alone);

        if let [voters] = &members.get_joint_config()[..]
            && voters.contains(&node.id())
            && voters.len() != reported_voters
        {
            reported_voters = voters.len();
            report_size(reported_voters);
        }
        if let Some(leader) = now.current_leader
            && reported_leader.replace(leader) != Some(leader)
            && count > 1
        {
            match node.quorum().leader {
                _ if leader == node.id() => tracing::info!("this observer now leads the quorum"),
                Some(address) => tracing::info!("the observer at {address} leads the quorum"),
                None => {}
            }
        }
        if metrics.changed().await.is_err() {
            return;
        }
    }
}

fn report_size(voters: usize) {
    if voters > MOST_VOTERS {
        tracing::warn!(
            "the quorum has {voters} voters, and more than {MOST_VOTERS} only slow it down: use \
             REMOVE OBSERVER"
        );
    } else if voters.is_multiple_of(2) {
        tracing::warn!(
            "the quorum has {voters} voters, an even number, which survives no more failures than \
             {}: add or remove an observer",
            voters - 1
        );
    } else {
        tracing::info!("the quorum has {voters} {}", if voters == 1 { "voter" } else { "voters" });
    }
}
