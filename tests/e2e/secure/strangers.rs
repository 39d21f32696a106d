//! Connections that do not log in.

use std::io::Write;

use millrace_protocol::ErrorCode;
use millrace_protocol::messages::{ApiVersionsRequest, SaslHandshakeRequest};

use super::rig::Secured;
use crate::client::Client;

#[test]
fn the_deadline_covers_the_handshake_and_the_login_but_nothing_after() {
    let mut broker = Secured::start(&["--login-timeout", "3s"]);
    let mut admin = broker.admin();
    let (mut silent, mut halfway) =
        (Client::connect(&broker.address), Client::connect(&broker.address));
    halfway.0.write_all(&[0x16, 3, 1, 2, 0, 1]).unwrap();
    let mut undecided = broker.connect();
    undecided.call(&SaslHandshakeRequest { mechanism: "PLAIN".into() });

    assert!(silent.is_closed() && halfway.is_closed() && undecided.is_closed());
    broker.process.line_after("within --login-timeout");
    assert_eq!(admin.metadata().brokers.len(), 1);
}

#[test]
fn strangers_can_take_half_of_the_connections_and_make_way_for_a_user() {
    let mut broker = Secured::start(&["--max-connections", "8", "--login-timeout", "1h"]);
    let mut strangers = [(); 4].map(|()| broker.connect());
    for stranger in &mut strangers {
        stranger.call(&ApiVersionsRequest::default());
    }
    let mut users = [(); 3].map(|()| broker.admin());
    assert!(users.iter_mut().all(|user| user.metadata().brokers.len() == 1));

    assert!(strangers[0].is_closed());
    broker.process.line_after("the oldest of too many connections");
    let old = ApiVersionsRequest {
        client_software_name: "a".into(),
        client_software_version: "1".into(),
    };
    assert_eq!(strangers[1].call(&old).error_code, ErrorCode::NONE);
}
