//! What is known about the brokers, and about who leads each of the topic's partitions.

use std::net::{SocketAddr, ToSocketAddrs};

use millrace_protocol::TopicId;
use millrace_protocol::messages::metadata::MetadataRequestTopic;
use millrace_protocol::messages::{MetadataRequest, MetadataResponse};

use crate::access::Security;

/// A broker's place in [`Cluster::brokers`], which never changes.
pub(crate) type BrokerIndex = usize;

#[derive(Debug)]
pub(crate) struct Broker {
    /// `None` for an address from the command line.
    id: Option<i32>,
    pub address: String,
    /// Empty while the name does not resolve.
    pub sockets: Vec<SocketAddr>,
}

#[derive(Clone, Copy, Debug)]
struct Leader {
    broker: BrokerIndex,
    epoch: i32,
}

#[derive(Debug)]
pub(crate) struct Cluster {
    pub topic: String,
    pub topic_id: TopicId,
    pub brokers: Vec<Broker>,
    pub security: Security,
    pub controller: Option<BrokerIndex>,
    pub leader_changes: u64,
    leaders: Vec<Option<Leader>>,
}

fn resolve(address: &str) -> Vec<SocketAddr> {
    address.to_socket_addrs().map(Iterator::collect).unwrap_or_default()
}

impl Cluster {
    pub(crate) fn new(topic: &str, addresses: &[String], security: Security) -> Self {
        let seed = |address: &String| Broker {
            id: None,
            address: address.clone(),
            sockets: resolve(address),
        };
        Self {
            topic: topic.to_owned(),
            topic_id: TopicId::default(),
            brokers: addresses.iter().map(seed).collect(),
            security,
            controller: None,
            leader_changes: 0,
            leaders: Vec::new(),
        }
    }

    pub(crate) fn partitions(&self) -> usize {
        self.leaders.len()
    }

    pub(crate) fn leader(&self, partition: usize) -> Option<BrokerIndex> {
        self.leaders[partition].map(|leader| leader.broker)
    }

    /// Whether leadership has anywhere to move to.
    pub(crate) fn has_several_brokers(&self) -> bool {
        self.brokers.iter().filter(|broker| broker.id.is_some()).count() > 1
    }

    pub(crate) fn metadata_request(&self) -> MetadataRequest {
        let topic = MetadataRequestTopic { name: Some(self.topic.clone()), ..Default::default() };
        MetadataRequest {
            topics: Some(vec![topic]),
            allow_auto_topic_creation: false,
            ..Default::default()
        }
    }

    /// Takes in a broker's view. The partitions are those of the first view that has the topic.
    pub(crate) fn learn(&mut self, metadata: &MetadataResponse) {
        for broker in &metadata.brokers {
            let address = match broker.host.contains(':') {
                true => format!("[{}]:{}", broker.host, broker.port),
                false => format!("{}:{}", broker.host, broker.port),
            };
            self.learn_address(broker.node_id, address);
        }
        self.controller = self.index_of(metadata.controller_id);
        let Some(topic) = metadata.topics.first().filter(|topic| !topic.error_code.is_error())
        else {
            return;
        };
        if self.leaders.is_empty() {
            self.topic_id = topic.topic_id;
            self.leaders.resize(topic.partitions.len(), None);
        }
        for partition in &topic.partitions {
            // A view with no leader changes nothing: asking the last one is as good as waiting.
            let Some(broker) = self.index_of(partition.leader_id) else { continue };
            let Some(known) = self.leaders.get_mut(partition.partition_index as usize) else {
                continue;
            };
            let epoch = partition.leader_epoch;
            // A broker that has just woken up may still name a deposed leader.
            if known.is_none_or(|known| epoch < 0 || epoch >= known.epoch) {
                self.leader_changes += u64::from(known.is_some_and(|known| known.broker != broker));
                *known = Some(Leader { broker, epoch });
            }
        }
    }

    fn learn_address(&mut self, id: i32, address: String) {
        let index = self.index_of(id).unwrap_or_else(|| {
            self.brokers.push(Broker { id: Some(id), address: String::new(), sockets: Vec::new() });
            self.brokers.len() - 1
        });
        let broker = &mut self.brokers[index];
        // Resolving blocks the load, so it is done only when it must be.
        if broker.address != address || broker.sockets.is_empty() {
            broker.sockets = resolve(&address);
            broker.address = address;
        }
    }

    fn index_of(&self, id: i32) -> Option<BrokerIndex> {
        self.brokers.iter().position(|broker| broker.id == Some(id))
    }
}
