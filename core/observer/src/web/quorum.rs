//! This observer's place in its quorum.

use openraft::ServerState;
use openraft::async_runtime::WatchReceiver;
use serde_json::{Value, json};

use crate::node::Node;

pub(super) const ROLES: [&str; 4] = ["leader", "follower", "candidate", "learner"];

pub(super) fn role(state: ServerState) -> &'static str {
    let [leader, follower, candidate, learner] = ROLES;
    match state {
        ServerState::Leader => leader,
        ServerState::Follower => follower,
        ServerState::Candidate => candidate,
        ServerState::Learner | ServerState::Shutdown => learner,
    }
}

/// As the console writes it.
pub(super) fn name(id: u64) -> String {
    format!("o{id}")
}

pub(super) fn describe(node: &Node) -> Value {
    let raft = node.raft.metrics().borrow_watched().clone();
    let problem = node.check_contact().err();
    let members = node.members().into_iter().map(|(id, address)| {
        json!({
            "id": name(id),
            "address": address.to_string(),
            "is_self": id == node.id(),
            "leads": raft.current_leader == Some(id) && problem.is_none(),
            "votes": raft.membership_config.membership().voter_ids().any(|voter| voter == id),
            "reachable": (raft.state == ServerState::Leader).then(|| node.hears(id)),
        })
    });
    json!({
        "role": role(raft.state),
        "address": node.caller.address.to_string(),
        "term": raft.current_term,
        "problem": problem,
        "members": Value::from_iter(members),
    })
}
