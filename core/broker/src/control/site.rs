//! What the process keeps whichever cluster it is in: its directory, its ports and its addresses.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use millrace_metadata::Address;
use millrace_metadata::message::Invitation;
use millrace_observer::{BalancerConfig, LinkConfig, Observer, ObserverConfig, Start, Trust};
use millrace_space::Keeper;
use tokio::net::TcpListener;

use super::{Notice, Stop};
use crate::connection::{Entrance, Listener};
use crate::metrics::Watch;
use crate::startup::data_dir::{DataDir, Identity};
use crate::startup::doors::{self, Door, adopt};
use crate::startup::listeners::{listen, listen_internally, listen_on_free_port, local_address};
use crate::startup::machine::Resources;
use crate::{BrokerError, DEFAULT_PORT, Settings};

pub(super) struct Site<'a> {
    pub settings: &'a Settings,
    pub notify: &'a dyn Fn(Notice<'_>),
    pub stop: Stop,
    pub resources: Resources,
    /// Ends before the directory is unlocked.
    _keeper: Keeper,
    pub data_dir: DataDir,
    /// The main one first, as in the entrance.
    pub doors: Vec<Door>,
    pub entrance: Arc<Entrance>,
    /// What is in force, which may be a secret that the broker made for itself.
    pub trust: Trust,
    pub watch: Watch,
    pub internal: TcpListener,
    pub client_address: Address,
    pub internal_address: Address,
    /// Where to look for the cluster: from the command line, or from the last invitation.
    pub observers: Vec<Address>,
    pub embedded: Option<Embedded>,
    pub bound: SocketAddr,
}

pub(super) struct Embedded {
    pub advertised: Address,
    dialable: Address,
}

impl<'a> Site<'a> {
    pub(super) fn claim(
        settings: &'a Settings,
        notify: &'a dyn Fn(Notice<'_>),
        stop: Stop,
    ) -> Result<Self, BrokerError> {
        let plans = doors::plan(settings)?;
        let resources = Resources::plan(settings)?;
        let data_dir = DataDir::claim(&settings.data_dir)?;
        let trust = super::trust::in_force(settings, &data_dir)?;
        let known = data_dir.identity();
        let clients = match settings.port {
            None if known.has_joined || !settings.observers.is_empty() => {
                listen_on_free_port(&settings.host, known.port)?
            }
            port => listen(&settings.host, port.unwrap_or(DEFAULT_PORT), "--port")?,
        };
        let (doors, listeners) = doors::open(plans, clients)?;
        let (bound, client_address) = (listeners[0].bound, listeners[0].advertised.clone());
        let (given, remembered) = (settings.internal_port, known.internal_port);
        let internal = listen_internally(bound.ip(), given, remembered, "--internal-port")?;
        let watch = Watch::start(settings)?;

        let internal_host = match bound.ip().is_unspecified() {
            true => client_address.host.clone(),
            false => bound.ip().to_string(),
        };
        let keeper = Keeper::start(data_dir.reserve.clone(), resources.cpus.len());
        let (stopping, reserve) = (Stop(stop.0.clone()), data_dir.reserve.clone());
        tokio::spawn(async move {
            stopping.wait().await;
            reserve.stop_waiting();
        });
        Ok(Self {
            _keeper: keeper.map_err(BrokerError::system("start a thread"))?,
            settings,
            notify,
            stop,
            entrance: Arc::new(Entrance::new(listeners, resources.cpus.len())?),
            resources,
            data_dir,
            doors,
            trust,
            watch,
            internal_address: Address::new(internal_host, local_address(&internal)?.port()),
            internal: adopt(internal)?,
            client_address,
            observers: settings.observers.clone(),
            embedded: None,
            bound,
        })
    }

    /// The main listener's sockets, which CONNECT calls too.
    pub(super) fn main_sockets(&self) -> &[TcpListener] {
        &self.doors[0].sockets
    }

    /// A directory that began as a standalone broker's keeps its observer, however it has grown.
    pub(super) async fn start_observer(&mut self) -> Result<Option<Observer>, BrokerError> {
        let known = self.data_dir.identity();
        if known.has_joined || known.cluster_id.is_none() && !self.observers.is_empty() {
            if self.settings.policy.is_some() {
                tracing::warn!(
                    "--policy has no effect without an embedded observer: give it to an observer"
                );
            }
            return Ok(None);
        }
        let (given, remembered) = (self.settings.observer_port, known.observer_port);
        let listener = listen_internally(self.bound.ip(), given, remembered, "--observer-port")?;
        let port = local_address(&listener)?.port();
        let advertised = Address::new(&self.internal_address.host, port);
        let data_dir = self.data_dir.observer();
        // One that lost its directory must not found a rival to the quorum that it was in.
        let start = match known.observers.iter().any(|other| *other != advertised) {
            true if !data_dir.exists() => Start::Follow(known.observers.clone()),
            _ => Start::Alone,
        };
        let advertise = Some(advertised.clone());
        let balancer =
            BalancerConfig { policy: self.settings.policy.clone(), ..Default::default() };
        let trust = self.trust.clone();
        let config = ObserverConfig { data_dir, listener, advertise, start, balancer, trust };
        let observer = Observer::start(config);
        let dialable = SocketAddr::new(dialable(self.bound.ip()), port).into();
        self.embedded = Some(Embedded { advertised, dialable });
        Ok(Some(observer.await?))
    }

    pub(super) fn link_config(&self, was_cut: bool) -> LinkConfig {
        let known = self.data_dir.identity();
        let observers = match &self.embedded {
            Some(embedded) if self.observers.is_empty() => vec![embedded.dialable.clone()],
            _ => self.observers.clone(),
        };
        let registered = |it: &Listener| millrace_metadata::Listener {
            name: it.name.clone(),
            address: it.advertised.clone(),
        };
        LinkConfig {
            observers,
            remembered: known.observers.clone(),
            retry_interval: self.settings.retry_interval,
            cluster_id: known.cluster_id,
            broker_id: self.settings.broker_id.or(known.broker_id),
            directory: known.directory,
            client_address: self.client_address.clone(),
            internal_address: self.internal_address.clone(),
            rack: self.settings.rack.clone(),
            cores: self.resources.cpus.len() as u16,
            was_cut,
            listeners: self.entrance.listeners[1..].iter().map(registered).collect(),
            trust: self.trust.clone(),
        }
    }

    /// What to remember after registering, but for the ids.
    pub(super) fn identity(&self, observers: &[Address]) -> Identity {
        let embedded = self.embedded.as_ref().map(|embedded| &embedded.advertised);
        // The embedded observer alone is found without being remembered, and its port may change.
        let is_alone = observers.iter().all(|observer| Some(observer) == embedded);
        Identity {
            port: Some(self.bound.port()),
            internal_port: Some(self.internal_address.port),
            observer_port: embedded.map(|address| address.port),
            has_joined: embedded.is_none(),
            observers: if is_alone { Vec::new() } else { observers.to_vec() },
            ..self.data_dir.identity()
        }
    }

    /// Only while neither the executors nor the embedded observer run.
    pub(super) fn change_cluster(&mut self, invitation: Invitation) -> Result<(), BrokerError> {
        tracing::info!("leaving to join cluster {}", invitation.cluster_id);
        self.data_dir.start_afresh(invitation.observers.clone())?;
        (self.observers, self.embedded) = (invitation.observers, None);
        Ok(())
    }
}

fn dialable(ip: IpAddr) -> IpAddr {
    match ip {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    }
}
