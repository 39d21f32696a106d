//! Where clients are sent: the brokers that they are shown, and the leaders that they are told of.

use millrace_metadata::{Address, Broker, BrokerId, Cluster, Partition, Topic};
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::{LeaderIdAndEpoch, NodeEndpoint};

use super::Client;
use crate::executor::Core;

/// A broker's address on the listener that the client came by. Without one, it is left out.
pub(super) fn address<'a>(
    client: &Client,
    cluster: &'a Cluster,
    broker: BrokerId,
) -> Option<&'a Address> {
    cluster.address_on(broker, &client.gate.listener().name)
}

/// A broker that answers is evidently there, whatever the observers last decided.
pub(super) fn is_shown(core: &Core, broker: &Broker) -> bool {
    broker.id == core.shared.broker || !(broker.is_fenced() || broker.is_released())
}

/// A leader that is cut off may have been replaced without knowing, so it names nobody.
pub(super) fn leader(core: &Core, partition: &Partition) -> Option<BrokerId> {
    let own = partition.replica_on(core.shared.broker);
    let is_cut_off = own.is_some_and(|own| core.cut_off.borrow().contains(&own.id));
    partition.leader.filter(|leader| *leader != core.shared.broker || !is_cut_off)
}

/// The leaders named in one response, which save its client a Metadata request (KIP-951).
pub(super) struct Hints<'a> {
    client: &'a Client,
    cluster: &'a Cluster,
    pub endpoints: Vec<NodeEndpoint>,
}

impl<'a> Hints<'a> {
    pub(super) fn new(client: &'a Client, cluster: &'a Cluster) -> Self {
        Self { client, cluster, endpoints: Vec::new() }
    }

    pub(super) fn is_due(code: ErrorCode) -> bool {
        matches!(code, ErrorCode::NOT_LEADER_OR_FOLLOWER | ErrorCode::FENCED_LEADER_EPOCH)
    }

    /// Where to retry a partition that was refused with `code`.
    pub(super) fn give(
        &mut self,
        topic: &Topic,
        index: i32,
        code: ErrorCode,
    ) -> Option<LeaderIdAndEpoch> {
        let (core, partition) = (&self.client.core, topic.partition(index)?);
        let leader = self.cluster.broker(leader(core, partition)?)?;
        // The partition's core learns of a change before this one does, so its refusal prevails.
        if leader.id == core.shared.broker && code == ErrorCode::NOT_LEADER_OR_FOLLOWER {
            return None;
        }
        let address = address(self.client, self.cluster, leader.id)?;
        if self.endpoints.iter().all(|known| known.node_id != leader.id.0) {
            self.endpoints.push(NodeEndpoint {
                node_id: leader.id.0,
                host: address.host.clone(),
                port: address.port.into(),
                rack: leader.rack.clone(),
            });
        }
        Some(LeaderIdAndEpoch { leader_id: leader.id.0, leader_epoch: partition.leader_epoch.0 })
    }
}
