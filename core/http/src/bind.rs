//! Finding and binding the port.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, ToSocketAddrs};
use std::time::Duration;

use millrace_metadata::Address;
use tokio::net::TcpListener;

use crate::{DEFAULT_PORT, HttpConfig, HttpError, Listen};

/// Ports that are tried from the default, before any will do.
const DEFAULT_PORTS: u16 = 100;
/// A port that was free on one address may be taken on the next, and a dying predecessor may
/// still hold one that was asked for.
const ATTEMPTS: usize = 20;
const RETRY: Duration = Duration::from_millis(25);

#[derive(Debug)]
pub(crate) struct Bound {
    pub listeners: Vec<TcpListener>,
    pub port: u16,
    pub is_loopback: bool,
}

/// Browsers differ in which address of `localhost` they try, so it has both.
fn resolve(host: &str) -> io::Result<Vec<IpAddr>> {
    if host.eq_ignore_ascii_case("localhost") {
        return Ok(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]);
    }
    let mut addresses = Vec::from_iter((host, 0).to_socket_addrs()?.map(|address| address.ip()));
    addresses.sort_unstable();
    addresses.dedup();
    Ok(addresses)
}

/// Binds one port on those of `addresses` that this machine has.
fn bind_all(addresses: &[IpAddr], mut port: u16) -> io::Result<(Vec<TcpListener>, u16)> {
    let (mut listeners, mut absent) = (Vec::new(), ErrorKind::AddrNotAvailable.into());
    for &ip in addresses {
        match std::net::TcpListener::bind((ip, port)) {
            Ok(listener) => {
                port = listener.local_addr()?.port();
                listener.set_nonblocking(true)?;
                listeners.push(TcpListener::from_std(listener)?);
            }
            Err(error) => match error.raw_os_error() {
                Some(libc::EADDRNOTAVAIL | libc::EAFNOSUPPORT) => absent = error,
                _ => return Err(error),
            },
        }
    }
    if listeners.is_empty() { Err(absent) } else { Ok((listeners, port)) }
}

pub(crate) fn bind(listen: &Listen, config: &HttpConfig) -> Result<Bound, HttpError> {
    let address = || Address::new(&listen.host, listen.port.unwrap_or(DEFAULT_PORT));
    let failed = |cause| HttpError::Listen { address: address(), cause };
    let addresses = resolve(&listen.host).map_err(failed)?;
    let is_loopback = addresses.iter().all(|ip| ip.to_canonical().is_loopback());
    if !is_loopback && !config.needs_login && !config.allows_unauthenticated {
        return Err(HttpError::Unguarded(listen.host.clone()));
    }

    let usual = (DEFAULT_PORT..DEFAULT_PORT + DEFAULT_PORTS).filter(|_| listen.port.is_none());
    for port in usual.chain([listen.port.unwrap_or(0); ATTEMPTS]) {
        match bind_all(&addresses, port) {
            Ok((listeners, port)) => return Ok(Bound { listeners, port, is_loopback }),
            Err(error) if error.kind() != ErrorKind::AddrInUse => return Err(failed(error)),
            Err(_) if listen.port == Some(port) && port != 0 => std::thread::sleep(RETRY),
            Err(_) => {}
        }
    }
    Err(HttpError::PortTaken(address()))
}
