//! A broker as the cluster knows it.

use std::fmt;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use crate::{BrokerEpoch, BrokerId, DirectoryId, Incarnation};

/// A host name or IP address (without brackets), and a port.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    pub fn new(host: impl Into<String>, port: u16) -> Self {
        Self { host: host.into(), port }
    }
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        Self::new(address.ip().to_string(), address.port())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// Stored as it stands: see [`Change`](crate::Change) before adding a field.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Broker {
    pub id: BrokerId,
    pub epoch: BrokerEpoch,
    pub directory: DirectoryId,
    pub incarnation: Incarnation,
    /// What Kafka clients are told to call.
    pub client_address: Address,
    /// What other brokers and observers call.
    pub internal_address: Address,
    pub rack: Option<String>,
    pub cores: u16,
}
