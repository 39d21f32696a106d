//! The guard against DNS rebinding.
//!
//! Any web page can point a name of its own at 127.0.0.1, and then read what a browser gets from
//! there. It cannot hide that name, so a server without a login answers only to names it knows.

use std::net::{Ipv4Addr, Ipv6Addr};

/// Whether a `Host` header holds an IP address, `localhost` or one of `names`.
pub(crate) fn is_known(header: &str, names: &[String]) -> bool {
    let host = match header.rsplit_once(':') {
        Some((host, port)) if port.bytes().all(|byte| byte.is_ascii_digit()) => host,
        _ => header,
    };
    if let Some(inner) = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        return inner.parse::<Ipv6Addr>().is_ok();
    }
    let mut known = names.iter().map(String::as_str).chain(["localhost"]);
    let is_same =
        |name: &str| name.trim_end_matches('.').eq_ignore_ascii_case(host.trim_end_matches('.'));
    host.parse::<Ipv4Addr>().is_ok() || known.any(is_same)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_addresses_and_known_names_pass() {
        let names = ["mill.example".to_owned()];
        for host in
            ["localhost", "LOCALHOST.:80", "127.0.0.1:9644", "[::1]", "[::1]:1", "Mill.example"]
        {
            assert!(is_known(host, &names), "{host}");
        }
        for host in
            ["", "a.example", "localhost.a.example", "127.0.0.1.a.example:1", "[a]", "localhost:x"]
        {
            assert!(!is_known(host, &names), "{host}");
        }
    }
}
