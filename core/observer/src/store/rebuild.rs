//! Making a new quorum of one from a survivor's directory.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use millrace_metadata::{Address, Cluster, Command};
use openraft::storage::{RaftLogStorage, RaftStateMachine};
use openraft::{BasicNode, RaftLogReader};

use super::Store;
use super::stored::Seat;
use crate::raft::{LogId, Membership, SnapshotMeta, StoredMembership, Vote};
use crate::random::random_node_id;

/// Puts the new log's term and index past any that the lost members can have reached, so that one
/// of them that joins later is sent a snapshot instead of comparing entries.
const LEAP: u64 = 1 << 20;

impl Store {
    /// Returns false, having written nothing, if there is no cluster here. After a crash part of
    /// the way through, calling it again finishes the job.
    pub(crate) async fn rebuild_quorum(&mut self, address: &Address) -> io::Result<bool> {
        // Entries not known to be committed are kept, because the lost members may have
        // acknowledged them.
        let next = self.machine.applied().map_or(0, |id| id.index + 1);
        let entries = self.log.try_get_log_entries(next..).await?;
        let entries = entries.into_iter().map(|entry| Ok((entry, None)));
        self.machine.apply(futures_util::stream::iter(entries)).await?;
        let mut cluster = Cluster::clone(&self.machine.feed().cluster());
        let (Some(cluster_id), Some(last)) = (cluster.id(), self.machine.applied()) else {
            return Ok(false);
        };
        cluster.apply(&Command::Recover);

        // Under its old id, the lost members could return and outvote it.
        let node = random_node_id();
        let voted = self.log.read_vote().await?.map_or(0, |vote| vote.leader_id.term);
        let vote = Vote::new(voted.max(last.leader_id.term) + LEAP, node);
        let start = LogId::new(vote.leader_id, last.index + LEAP);
        let nodes = BTreeMap::from([(node, BasicNode::new(address))]);
        let members = Membership::new(vec![[node].into()], nodes).map_err(io::Error::other)?;
        let meta = SnapshotMeta {
            last_log_id: Some(start),
            last_membership: StoredMembership::new(Some(start), members),
        };
        self.log.save_seat(Seat { cluster: cluster_id, node }).await?;
        self.log.save_vote(&vote).await?;
        self.machine.install_snapshot(&meta, Arc::new(cluster)).await?;
        self.log.purge(start).await?;
        self.node_id = node;
        Ok(true)
    }
}
