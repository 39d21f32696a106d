//! The flags for the HTTP server and the log's format, which brokers and observers share.

use std::path::PathBuf;

use millrace_http::{HttpConfig, Listen};
use millrace_security::tls::Identity;

use crate::logging::Format;
use crate::values;

#[derive(Debug, clap::Args)]
pub struct WatchFlags {
    /// Where to serve metrics, health, readiness and an observer's page; without a port, the first
    /// free one from 9644
    #[arg(long, value_name = "HOST[:PORT]|off", default_value = "localhost", value_parser = place)]
    http: Place,
    /// More names by which it may be called while it needs no login
    #[arg(long, value_name = "NAME,...", value_parser = names)]
    http_names: Option<Names>,
    /// A certificate chain in PEM format, which makes it HTTPS
    #[arg(long, value_name = "FILE")]
    http_tls_cert: Option<PathBuf>,
    /// That certificate's key
    #[arg(long, value_name = "FILE")]
    http_tls_key: Option<PathBuf>,
    /// How the log on standard error is written
    #[arg(long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    pub log_format: Format,
}

#[derive(Clone, Debug)]
struct Place(Option<Listen>);

#[derive(Clone, Debug)]
struct Names(Vec<String>);

fn place(text: &str) -> Result<Place, String> {
    if text.trim().eq_ignore_ascii_case("off") {
        return Ok(Place(None));
    }
    // A resolver would read a bare number as an IPv4 address.
    if let Ok(port) = text.trim().trim_start_matches(':').parse::<u16>()
        && !text.contains("::")
    {
        return Err(format!("expected a host too, as in localhost:{port}"));
    }
    let (host, port) =
        values::listen_address(text).map_err(|_| "expected HOST, HOST:PORT or off")?;
    Ok(Place(Some(Listen { host, port })))
}

fn names(text: &str) -> Result<Names, String> {
    text.split(',').map(values::host).collect::<Result<_, _>>().map(Names)
}

impl WatchFlags {
    /// A program whose main port is any free one leaves the default port to others too.
    pub fn http(
        &self,
        is_any_port: bool,
        needs_login: bool,
        allows_unauthenticated: bool,
    ) -> Result<HttpConfig, String> {
        let tls = match (self.http_tls_cert.clone(), self.http_tls_key.clone()) {
            (Some(chain), Some(key)) => Some(Identity { chain, key }),
            (None, None) => None,
            _ => return Err("HTTPS needs both --http-tls-cert and --http-tls-key".into()),
        };
        let listen = (self.http.0.clone())
            .map(|Listen { host, port }| Listen { host, port: port.or(is_any_port.then_some(0)) });
        let names = self.http_names.clone().map_or(Vec::new(), |names| names.0);
        Ok(HttpConfig { listen, tls, names, needs_login, allows_unauthenticated })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_is_a_host_with_or_without_a_port_or_else_off() {
        let read = |text| place(text).map(|place| place.0.map(|it| (it.host, it.port)));
        assert_eq!(read("OFF"), Ok(None));
        assert_eq!(read("::1"), Ok(Some(("::1".into(), None))));
        assert_eq!(read("localhost:80"), Ok(Some(("localhost".into(), Some(80)))));
        assert_eq!(read("9644"), Err("expected a host too, as in localhost:9644".into()));
        assert_eq!(read("a:b"), Err("expected HOST, HOST:PORT or off".into()));
    }
}
