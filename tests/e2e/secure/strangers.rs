//! Connections that do not log in.

use std::io::Write;

use millrace_protocol::ErrorCode;
use millrace_protocol::messages::{
    ApiVersionsRequest, SaslAuthenticateRequest, SaslHandshakeRequest,
};

use super::rig::Secured;
use crate::client::Client;
use crate::process::until;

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

#[test]
fn a_wrong_password_is_logged_even_if_the_connection_is_reset() {
    let broker = Secured::start(&[]);
    // A reset may overtake the password, and then there was no guess.
    until("a guess is logged", || {
        let mut client = broker.connect();
        client.call(&ApiVersionsRequest::default());
        client.send(&SaslHandshakeRequest { mechanism: "PLAIN".into() });
        client.send(&SaslAuthenticateRequest { auth_bytes: b"\0admin\0wrong".to_vec().into() });
        // Closing with an answer unread resets the connection.
        client.0.sock.peek(&mut [0]).unwrap();
        drop(client);
        broker.process.output().contains(r#"the login of "admin" with PLAIN failed"#).then_some(())
    });
}
