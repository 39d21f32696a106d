//! Health, readiness, and the server's port.

use std::net::TcpListener;

use super::http::{Metrics, get, url_of};
use crate::cluster::rig::Rig;
use crate::process::{Process, broker_command, check_refusal, directory, until};

#[test]
fn a_broker_is_healthy_while_it_joins_and_ready_once_it_serves() {
    let mut rig = Rig::empty();
    rig.start_broker(1);
    let url = rig.brokers.get_mut(&1).unwrap().line_after("health and readiness are served at ");
    let probe = |path| {
        let response = get(&url, path, &[]);
        (response.status, response.body)
    };
    assert_eq!(probe("/health"), (200, "healthy\n".into()));
    assert_eq!(probe("/ready"), (503, "joining its cluster\n".into()));
    assert_eq!(Metrics::scrape(&url, &[]).values("ready", &[]), [0.0]);

    rig.start_observer(1);
    assert_eq!(url_of(rig.brokers.get_mut(&1).unwrap()), url);
    until("it is ready", || (probe("/ready") == (200, "ready\n".into())).then_some(()));
    let rebound = get(&url, "/metrics", &["Host: other.example"]);
    assert_eq!((rebound.status, &*rebound.headers["cache-control"]), (421, "no-store"));
}

#[test]
fn a_port_that_cannot_be_had_is_explained_and_none_need_be() {
    let data = directory();
    let command = |flags: &[&str]| {
        let mut command = broker_command(data.path(), 1);
        command.args(flags);
        command
    };
    let holder = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = holder.local_addr().unwrap().to_string();
    check_refusal(&mut command(&["--http", &taken]), &[&taken, "is in use", "--http"]);
    check_refusal(&mut command(&["--http", "0.0.0.0"]), &["HTTP", "--allow-unauthenticated"]);
    check_refusal(&mut command(&["--http-tls-key", "key.pem"]), &["--http-tls-cert"]);

    let mut broker = Process::spawn(&mut command(&["--http", "off"]));
    broker.address();
    broker.signal(rustix::process::Signal::TERM);
    assert!(broker.wait().success() && !broker.output().contains("http://"));
}
