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

/// The name of the listener at [`Broker::client_address`].
pub const MAIN_LISTENER: &str = "main";

/// Another port for clients, by the address that they are told to call.
///
/// Stored as it stands: see [`Change`](crate::Change) before adding a field.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listener {
    pub name: String,
    pub address: Address,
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
    /// Whether this incarnation's recovery cut an unfinished write.
    pub was_cut: bool,
    pub(crate) fenced: bool,
    /// Lasts as long as the incarnation, whether or not it is fenced meanwhile.
    pub(crate) handing_over: bool,
    pub(crate) membership: Membership,
    pub(crate) nearly_full: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Membership {
    Member,
    Leaving,
    Released,
}

impl Broker {
    /// Whether it may be elected, and may join an ISR.
    pub fn is_alive(&self) -> bool {
        !self.fenced && !self.handing_over && !self.is_released()
    }

    /// The observers have stopped hearing from it.
    pub fn is_fenced(&self) -> bool {
        self.fenced
    }

    /// It is shutting down, and leads only what nobody else can.
    pub fn is_handing_over(&self) -> bool {
        self.handing_over
    }

    /// It was disconnected, and serves its replicas until they have been replaced.
    pub fn is_leaving(&self) -> bool {
        self.membership == Membership::Leaving
    }

    /// It was disconnected and holds nothing. It stays out until it is readmitted.
    pub fn is_released(&self) -> bool {
        self.membership == Membership::Released
    }

    /// Its disk is too full to be given another replica.
    pub fn is_nearly_full(&self) -> bool {
        self.nearly_full
    }

    pub fn takes_replicas(&self) -> bool {
        self.is_serving() && !self.nearly_full
    }

    /// It is alive, and here to stay.
    pub(crate) fn is_serving(&self) -> bool {
        self.is_alive() && !self.is_leaving()
    }
}
