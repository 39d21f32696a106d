//! The listeners for clients: what is checked before any is bound, and binding them.

use std::net::TcpListener;
use std::sync::Arc;

use millrace_metadata::{Address, MAIN_LISTENER};
use millrace_security::tls::Reloading;
use rustls::ServerConfig;

use super::listeners::{is_loopback, listen, local_address, reachable_name};
use crate::connection::Listener;
use crate::{Access, BrokerError, DEFAULT_PORT, ExtraListener, Security, Settings};

/// A listener that has passed the checks, and is not bound yet.
pub(crate) struct Plan {
    wanted: ExtraListener,
    tls: Option<Reloading<ServerConfig>>,
}

/// The control thread's side of a listener.
pub(crate) struct Door {
    pub sockets: Vec<tokio::net::TcpListener>,
    tls: Option<Reloading<ServerConfig>>,
}

/// The main listener first. The internal ports need no guard of their own: they share its address,
/// and have cluster trust whenever it has authentication.
pub(crate) fn plan(settings: &Settings) -> Result<Vec<Plan>, BrokerError> {
    let access = &settings.access;
    let main = ExtraListener {
        name: MAIN_LISTENER.into(),
        security: access.security,
        host: settings.host.clone(),
        port: settings.port.unwrap_or(DEFAULT_PORT),
        advertise: settings.advertise.clone(),
    };
    [main].into_iter().chain(access.listeners.iter().cloned()).map(|it| check(it, access)).collect()
}

fn check(wanted: ExtraListener, access: &Access) -> Result<Plan, BrokerError> {
    if !wanted.security.authenticates() && !access.allow_unauthenticated {
        guard_loopback(&wanted)?;
    }
    Ok(Plan { tls: load_tls(&wanted, access)?, wanted })
}

fn guard_loopback(wanted: &ExtraListener) -> Result<(), BrokerError> {
    let ExtraListener { name, host, port, .. } = wanted;
    match is_loopback(host) {
        Ok(true) => Ok(()),
        Ok(false) => Err(BrokerError::Exposed { listener: name.clone(), host: host.clone() }),
        Err(cause) => {
            let flag = if name == MAIN_LISTENER { "--port" } else { "--listeners" };
            Err(BrokerError::Listen { address: Address::new(host, *port), flag, cause })
        }
    }
}

fn load_tls(
    wanted: &ExtraListener,
    access: &Access,
) -> Result<Option<Reloading<ServerConfig>>, BrokerError> {
    let security = wanted.security;
    if !security.has_tls() {
        return Ok(None);
    }
    let needs = |flags| BrokerError::NeedsFiles { listener: wanted.name.clone(), security, flags };
    let identity = access.identity.as_ref().ok_or_else(|| needs("--tls-cert and --tls-key"))?;
    let authority = access.client_authority.as_deref().ok_or_else(|| needs("--tls-client-ca"));
    let authority = (security == Security::Mtls).then_some(authority).transpose()?;
    Ok(Some(Reloading::server(identity, authority)?))
}

/// Binds all but the main listener, whose sockets are given.
pub(crate) fn open(
    plans: Vec<Plan>,
    main: Vec<TcpListener>,
) -> Result<(Vec<Door>, Vec<Listener>), BrokerError> {
    let (mut doors, mut listeners, mut main) = (Vec::new(), Vec::<Listener>::new(), Some(main));
    for Plan { wanted, tls } in plans {
        let ExtraListener { name, security, host, port, advertise } = wanted;
        let bound = main.take().map_or_else(|| listen(&host, port, "port in --listeners"), Ok);
        let sockets = match (bound, listeners.iter().find(|it| it.bound.port() == port)) {
            (Err(BrokerError::PortTaken { .. }), Some(rival)) => {
                return Err(BrokerError::SharedPort(rival.name.clone(), name, port));
            }
            (bound, _) => bound?,
        };
        let bound = local_address(&sockets[0])?;
        let mut advertised = advertise.unwrap_or_else(|| Address::new(reachable_name(&host), 0));
        if advertised.port == 0 {
            advertised.port = bound.port();
        }
        listeners.push(Listener { name, security, bound, advertised });
        doors
            .push(Door { sockets: sockets.into_iter().map(adopt).collect::<Result<_, _>>()?, tls });
    }
    Ok((doors, listeners))
}

pub(crate) fn adopt(listener: TcpListener) -> Result<tokio::net::TcpListener, BrokerError> {
    tokio::net::TcpListener::from_std(listener).map_err(BrokerError::system("listen"))
}

impl Door {
    /// For a new connection. It looks whether the files have changed.
    pub(crate) fn tls(&self, name: &str) -> Option<Arc<ServerConfig>> {
        Some(self.tls.as_ref()?.current(|reloaded| match reloaded {
            Ok(()) => tracing::info!("listener {name} has reloaded its certificates"),
            Err(error) => tracing::warn!("listener {name} keeps its old certificates: {error}"),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Nothing is bound.
    fn is_exposed(host: &str, security: Security, allow_unauthenticated: bool) -> bool {
        let (name, host) = (MAIN_LISTENER.into(), host.into());
        let wanted = ExtraListener { name, security, host, port: 0, advertise: None };
        let access = Access { allow_unauthenticated, ..Access::default() };
        matches!(check(wanted, &access), Err(BrokerError::Exposed { .. }))
    }

    #[test]
    fn only_loopback_needs_neither_authentication_nor_the_flag() {
        for host in ["localhost", "127.0.0.2", "::1", "::ffff:127.0.0.1"] {
            assert!(!is_exposed(host, Security::Plaintext, false), "{host}");
        }
        for host in ["0.0.0.0", "::", "192.0.2.1"] {
            assert!(is_exposed(host, Security::Plaintext, false), "{host}");
            assert!(is_exposed(host, Security::Ssl, false), "{host}");
            assert!(!is_exposed(host, Security::Plaintext, true), "{host}");
            assert!(!is_exposed(host, Security::SaslPlaintext, false), "{host}");
        }
    }
}
