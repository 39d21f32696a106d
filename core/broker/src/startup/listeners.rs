//! Binding ports.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs};

use millrace_metadata::Address;
use socket2::{Domain, Socket, Type};

use crate::{BrokerError, DEFAULT_PORT};

/// Connections that wait to be accepted. The kernel may cap it lower.
const BACKLOG: i32 = 4096;

/// The addresses of `host`, IPv4 first. Clients differ in which one of `localhost` they try, so it
/// has both whatever the hosts file says.
fn resolve(host: &str) -> io::Result<Vec<IpAddr>> {
    if host.eq_ignore_ascii_case("localhost") {
        return Ok(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]);
    }
    let mut addresses: Vec<_> = (host, 0).to_socket_addrs()?.map(|address| address.ip()).collect();
    addresses.sort_unstable();
    addresses.dedup();
    Ok(addresses)
}

/// Whether only this machine can reach what listens on `host`.
pub fn is_loopback(host: &str) -> io::Result<bool> {
    Ok(resolve(host)?.iter().all(|ip| ip.to_canonical().is_loopback()))
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

/// Binds one port on all addresses that this machine has.
fn bind_all(addresses: &[IpAddr], mut port: u16) -> io::Result<Vec<TcpListener>> {
    let (mut listeners, mut absent) = (Vec::new(), ErrorKind::AddrNotAvailable.into());
    for &ip in addresses {
        match bind(SocketAddr::new(ip, port)) {
            Ok(listener) => {
                port = listener.local_addr()?.port();
                listeners.push(listener);
            }
            Err(e)
                if matches!(e.raw_os_error(), Some(libc::EADDRNOTAVAIL | libc::EAFNOSUPPORT)) =>
            {
                absent = e;
            }
            Err(error) => return Err(error),
        }
    }
    if listeners.is_empty() { Err(absent) } else { Ok(listeners) }
}

/// At least one listener, all on the same port. `flag` is for error messages.
pub(crate) fn listen(
    host: &str,
    port: u16,
    flag: &'static str,
) -> Result<Vec<TcpListener>, BrokerError> {
    let is_taken = |error: &io::Error| error.kind() == ErrorKind::AddrInUse;
    let address = Address::new(host, port);
    resolve(host)
        .and_then(|addresses| super::outlast_predecessor(|| bind_all(&addresses, port), is_taken))
        .map_err(|cause| match is_taken(&cause) {
            true => BrokerError::PortTaken { address, flag },
            false => BrokerError::Listen { address, flag, cause },
        })
}

/// Listens on the remembered port if it is free, or else on the first free one from the default.
pub(crate) fn listen_on_free_port(
    host: &str,
    remembered: Option<u16>,
) -> Result<Vec<TcpListener>, BrokerError> {
    if let Some(Ok(listeners)) = remembered.map(|port| listen(host, port, "--port")) {
        return Ok(listeners);
    }
    let is_taken = |result: &io::Result<_>| {
        result.as_ref().is_err_and(|error| error.kind() == ErrorKind::AddrInUse)
    };
    let first_free = |addresses: Vec<IpAddr>| {
        let mut attempts = (DEFAULT_PORT..=u16::MAX).map(|port| bind_all(&addresses, port));
        attempts.find(|result| !is_taken(result)).unwrap_or(Err(ErrorKind::AddrInUse.into()))
    };
    resolve(host).and_then(first_free).map_err(|cause| BrokerError::Listen {
        address: Address::new(host, DEFAULT_PORT),
        flag: "--port",
        cause,
    })
}

/// Listens on the given port, or else on the remembered one if it is free, or else on any.
pub(crate) fn listen_internally(
    ip: IpAddr,
    given: Option<u16>,
    remembered: Option<u16>,
    flag: &'static str,
) -> Result<TcpListener, BrokerError> {
    if let (None, Some(port)) = (given, remembered)
        && let Ok(listener) = bind(SocketAddr::new(ip, port))
    {
        return Ok(listener);
    }
    Ok(listen(&ip.to_string(), given.unwrap_or(0), flag)?.swap_remove(0))
}

pub(crate) fn local_address(listener: &TcpListener) -> Result<SocketAddr, BrokerError> {
    listener.local_addr().map_err(BrokerError::system("find a listener's address"))
}

/// The name by which others reach `host`.
pub(crate) fn reachable_name(host: &str) -> String {
    if host.parse::<IpAddr>().is_ok_and(|ip| ip.is_unspecified()) {
        return rustix::system::uname().nodename().to_string_lossy().into_owned();
    }
    host.to_owned()
}
