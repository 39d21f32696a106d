//! What all of an observer's tasks share.

use std::sync::Arc;

use millrace_metadata::message::{FromBroker, Quorum, Term, ToBroker};
use millrace_metadata::{Address, ClusterId};
use openraft::async_runtime::WatchReceiver;
use openraft::{RaftMetrics, ServerState};

use crate::balancing::Helm;
use crate::contact::Contact;
use crate::feed::Feed;
use crate::liveness::Liveness;
use crate::proposer::Proposer;
use crate::quorum::{Caller, Leads};
use crate::raft::{Raft, StoredMembership, Types};
use crate::{WireError, ask_broker};

pub(crate) struct Node {
    pub(crate) raft: Raft,
    pub(crate) feed: Feed,
    pub(crate) proposer: Proposer,
    pub(crate) caller: Arc<Caller>,
    pub(crate) liveness: Liveness,
    pub(crate) leads: Leads,
    pub(crate) contact: Contact,
    pub(crate) helm: Helm,
    /// Held while the membership changes, since Raft takes one such change at a time.
    pub(crate) reshaping: tokio::sync::Mutex<()>,
}

/// The term that this node leads, once it has applied all that earlier leaders committed.
fn led_term(metrics: &RaftMetrics<Types>) -> Option<Term> {
    let is_current = metrics.last_applied?.leader_id == metrics.vote.leader_id;
    (metrics.state == ServerState::Leader && is_current).then(|| term(metrics))
}

fn term(metrics: &RaftMetrics<Types>) -> Term {
    (metrics.vote.leader_id.term, metrics.vote.leader_id.node_id)
}

impl Node {
    pub(crate) fn id(&self) -> u64 {
        self.caller.id
    }

    pub(crate) fn cluster_id(&self) -> Option<ClusterId> {
        self.caller.cluster_id()
    }

    pub(crate) async fn ask(
        &self,
        broker: &Address,
        question: ToBroker,
    ) -> Result<FromBroker, WireError> {
        ask_broker(&self.caller.trust, broker, question).await
    }

    /// The latest in the log, committed or not. Empty until the node has founded or joined.
    pub(crate) fn membership(&self) -> Arc<StoredMembership> {
        self.raft.metrics().borrow_watched().membership_config.clone()
    }

    /// Voters and learners.
    pub(crate) fn members(&self) -> Vec<(u64, Address)> {
        let stored = self.membership();
        let nodes = stored.membership().nodes();
        nodes.filter_map(|(id, node)| Some((*id, self.caller.address_of(*id, node)?))).collect()
    }

    pub(crate) fn leader(&self) -> Option<u64> {
        self.raft.metrics().borrow_watched().current_leader
    }

    pub(crate) fn led_term(&self) -> Option<Term> {
        led_term(&self.raft.metrics().borrow_watched())
    }

    /// The current term, if it has a leader.
    pub(crate) fn known_term(&self) -> Option<Term> {
        let metrics = self.raft.metrics();
        let metrics = metrics.borrow_watched();
        metrics.current_leader.map(|_| term(&metrics))
    }

    /// Waits until `wanted` holds for the term that this node leads.
    pub(crate) async fn until_leading(&self, wanted: impl Fn(Option<Term>) -> bool) {
        self.until(|node| wanted(node.led_term()).then_some(())).await;
    }

    /// Waits for something in Raft's state. Never ends if Raft stops.
    pub(crate) async fn until<T>(&self, find: impl Fn(&Self) -> Option<T>) -> T {
        let mut metrics = self.raft.metrics();
        loop {
            if let Some(found) = find(self) {
                return found;
            }
            if metrics.changed().await.is_err() {
                std::future::pending::<()>().await;
            }
        }
    }

    pub(crate) fn quorum(&self) -> Quorum {
        let (term, leader, leads) = {
            let metrics = self.raft.metrics();
            let metrics = metrics.borrow_watched();
            (term(&metrics), metrics.current_leader, led_term(&metrics).is_some())
        };
        let members = self.members();
        let leader = members.iter().find(|(id, _)| Some(*id) == leader);
        Quorum {
            cluster_id: self.cluster_id(),
            term,
            leader: leader.map(|(_, address)| address.clone()),
            leads,
            members: members.into_iter().map(|(_, address)| address).collect(),
        }
    }
}
