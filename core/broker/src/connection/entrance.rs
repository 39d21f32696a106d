//! What all of a broker's listeners share, from its start to its end.

use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use millrace_metadata::{Address, MAIN_LISTENER};
use rustls::ServerConfig;

use super::Seat;
use super::quota::Buckets;
use super::stretch::Stretchers;
use crate::{BrokerError, Security};

#[derive(Debug)]
pub(crate) struct Listener {
    pub name: String,
    pub security: Security,
    pub bound: SocketAddr,
    pub advertised: Address,
}

impl Listener {
    pub(crate) fn is_main(&self) -> bool {
        self.name == MAIN_LISTENER
    }
}

/// Since the start.
#[derive(Debug, Default)]
pub(crate) struct Counts {
    pub logins: AtomicU64,
    pub failed_logins: AtomicU64,
    pub failed_handshakes: AtomicU64,
    pub refused_connections: AtomicU64,
    pub throttled_requests: AtomicU64,
    pub throttled_micros: AtomicU64,
}

#[derive(Debug)]
pub(crate) struct Entrance {
    /// The main one is first.
    pub listeners: Vec<Listener>,
    pub counts: Counts,
    pub(super) buckets: Buckets,
    pub(super) stretchers: Stretchers,
}

impl Entrance {
    /// On the control thread, so that the threads that it starts are pinned to no core.
    pub(crate) fn new(listeners: Vec<Listener>, cores: usize) -> Result<Self, BrokerError> {
        let has_sasl = listeners.iter().any(|listener| listener.security.has_sasl());
        let stretchers = Stretchers::start(if has_sasl { cores.div_ceil(4) } else { 0 });
        Ok(Self {
            listeners,
            counts: Counts::default(),
            buckets: Buckets::default(),
            stretchers: stretchers.map_err(BrokerError::system("start a thread"))?,
        })
    }
}

/// A client's connection, on its way from the control thread to a core.
#[derive(Debug)]
pub(crate) struct Arrival {
    pub stream: TcpStream,
    /// Its place in [`Entrance::listeners`].
    pub listener: usize,
    pub tls: Option<Arc<ServerConfig>>,
    /// If it has a handshake or a login to get through.
    pub seat: Option<Seat>,
}
