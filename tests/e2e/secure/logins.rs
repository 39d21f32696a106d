//! SASL: each mechanism, both handshakes, refusals, and logging in again.

use std::io::{Read, Write};

use bytes::Buf;
use millrace_protocol::messages::alter_user_scram_credentials::ScramCredentialUpsertion;
use millrace_protocol::messages::{
    AlterUserScramCredentialsRequest, ApiVersionsRequest, FetchRequest, MetadataRequest,
    SaslAuthenticateRequest, SaslHandshakeRequest,
};
use millrace_protocol::{ErrorCode, Output, encode_request};
use millrace_security::Secret;
use millrace_security::sasl::{Login, Mechanism};
use millrace_security::scram::Hash;

use super::rig::{ADMIN, ADMIN_PASSWORD, SCRAM, Secured, TlsClient, log_in};
use crate::client::fetch;
use crate::process::until;

const SHA_512: Mechanism = Mechanism::Scram(Hash::Sha512);

/// With a credential for SHA-512 alone.
fn add_user(admin: &mut TlsClient, name: &str, password: &str) {
    let (salt, iterations) = (b"some salt".to_vec(), 4096);
    let salted = Hash::Sha512.stretch(&Secret::new(password), &salt, iterations);
    let upsertions = vec![ScramCredentialUpsertion {
        name: name.into(),
        mechanism: 2,
        iterations: iterations as i32,
        salt: salt.into(),
        salted_password: salted.expose().to_vec().into(),
    }];
    let response = admin.call(&AlterUserScramCredentialsRequest { upsertions, deletions: vec![] });
    assert_eq!(response.results[0].error_code, ErrorCode::NONE);
}

/// Sends a frame with no header, and gives the next one, or `None` if the connection closes.
fn trade(client: &mut TlsClient, token: &[u8]) -> Option<Vec<u8>> {
    client.0.write_all(&[&(token.len() as u32).to_be_bytes(), token].concat()).unwrap();
    let mut size = [0; 4];
    client.0.read_exact(&mut size).ok()?;
    let mut answer = vec![0; u32::from_be_bytes(size) as usize];
    client.0.read_exact(&mut answer).unwrap();
    Some(answer)
}

fn log_in_with_version_0(
    client: &mut TlsClient,
    mechanism: Mechanism,
    password: &str,
) -> Option<()> {
    let (mut output, request) =
        (Output::new(), SaslHandshakeRequest { mechanism: mechanism.name().into() });
    encode_request(&mut output, 0, 7, None, &request);
    let answer = trade(client, &output.copy_to_bytes(output.len())[4..])?;
    assert_eq!(answer[..6], [0, 0, 0, 7, 0, 0]);
    let (mut exchange, first) = Login::new(mechanism, ADMIN, Secret::new(password)).begin();
    let mut next = Some(first);
    while let Some(token) = next {
        next = exchange.step(&trade(client, &token)?).unwrap();
    }
    Some(())
}

#[test]
fn every_mechanism_takes_the_right_password_and_no_other() {
    let mut broker = Secured::start(&["--log-level", "trace"]);
    for mechanism in Mechanism::ALL {
        let mut client = broker.connect();
        client.call(&ApiVersionsRequest::default());
        assert_eq!(log_in(&mut client, mechanism, ADMIN, ADMIN_PASSWORD), Ok(0));
        client.create(&format!("new-{mechanism}"), 1, &[]);

        let mut old = broker.connect();
        log_in_with_version_0(&mut old, mechanism, ADMIN_PASSWORD).unwrap();
        old.create(&format!("old-{mechanism}"), 1, &[]);
        assert_eq!(log_in_with_version_0(&mut broker.connect(), mechanism, "a-wrong-one"), None);

        let [known, unknown] = [ADMIN, "nobody"].map(|user| {
            let mut client = broker.connect();
            let (code, message) = log_in(&mut client, mechanism, user, "a-wrong-one").unwrap_err();
            assert!(client.is_closed());
            (code, message.replace(user, "NAME"))
        });
        assert_eq!(known, unknown);
        assert_eq!(known.0, ErrorCode::SASL_AUTHENTICATION_FAILED);
    }

    // An unknown user is given the same salt each time, as a real one is.
    let salt = |user: &str| {
        let mut client = broker.connect();
        client.call(&SaslHandshakeRequest { mechanism: SCRAM.name().into() });
        let auth_bytes = format!("n,,n={user},r=abc").into_bytes().into();
        let challenge = client.call(&SaslAuthenticateRequest { auth_bytes }).auth_bytes;
        str::from_utf8(&challenge).unwrap().split_once(",s=").unwrap().1.to_owned()
    };
    assert_eq!(salt("nobody"), salt("nobody"));
    assert_ne!(salt("nobody"), salt("somebody"));
    assert_eq!(salt("nobody").len(), salt(ADMIN).len());

    add_user(&mut broker.admin(), "ann, é=", "pässword");
    let accepts =
        |mechanism| log_in(&mut broker.connect(), mechanism, "ann, é=", "pässword").is_ok();
    assert_eq!([Mechanism::Plain, SCRAM, SHA_512].map(accepts), [true, false, true]);

    log_in(&mut broker.connect(), Mechanism::Plain, "eve\nERROR \x1b[2J", "a-wrong-one")
        .unwrap_err();
    broker.process.line_after(r#"the login of "eve\nERROR \u{1b}[2J" with PLAIN failed"#);
    let log = broker.process.output();
    assert!(!log.contains("a-wrong-one") && !log.contains(ADMIN_PASSWORD));
}

#[test]
fn nothing_but_a_login_is_served_before_one() {
    let mut broker = Secured::start(&[]);
    let mut hasty = broker.connect();
    hasty.send(&MetadataRequest::default());
    assert!(hasty.is_closed());
    broker.process.line_after("sent a request (API key 3) without logging in");

    // Nor does a request get in behind a token that is still being judged.
    let mut behind = broker.connect();
    behind.call(&SaslHandshakeRequest { mechanism: "PLAIN".into() });
    behind.send(&SaslAuthenticateRequest { auth_bytes: b"\0admin\0wrong".to_vec().into() });
    behind.send(&MetadataRequest::default());
    assert!(behind.try_receive::<SaslAuthenticateRequest>().unwrap().error_code.is_error());
    assert!(behind.is_closed());

    let mut large = broker.connect();
    large.0.write_all(&9000_u32.to_be_bytes()).unwrap();
    assert!(large.is_closed());
    broker.process.line_after("sent over 8 KiB at once without logging in");

    let mut chatty = broker.connect();
    (0..8).for_each(|_| drop(chatty.call(&ApiVersionsRequest::default())));
    chatty.send(&ApiVersionsRequest::default());
    assert!(chatty.is_closed());

    let mut kerberos = broker.connect();
    let answer = kerberos.call(&SaslHandshakeRequest { mechanism: "GSSAPI".into() });
    assert_eq!(answer.error_code, ErrorCode::UNSUPPORTED_SASL_MECHANISM);
    assert_eq!(answer.mechanisms, ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]);
    assert!(kerberos.is_closed());

    let (mut early, token) = (broker.connect(), SaslAuthenticateRequest::default());
    assert_eq!(early.call(&token).error_code, ErrorCode::ILLEGAL_SASL_STATE);
    assert!(early.is_closed());

    // A session that never ends cannot be renewed, and is none the worse for the attempt.
    let mut admin = broker.admin();
    let again = log_in(&mut admin, SCRAM, ADMIN, ADMIN_PASSWORD).unwrap_err();
    assert_eq!([again.0, admin.call(&token).error_code], [ErrorCode::ILLEGAL_SASL_STATE; 2]);
    admin.create("t", 1, &[]);
}

#[test]
fn a_session_is_renewed_only_by_the_same_user_in_the_same_way() {
    let broker = Secured::start(&["--max-session", "1h"]);
    let mut client = broker.admin();
    client.create("t", 1, &[]);
    add_user(&mut client, "ann", "hers");

    // What was asked before is answered first.
    client.send(&fetch("t", 0, 0, 50));
    client.send(&SaslHandshakeRequest { mechanism: SCRAM.name().into() });
    assert!(client.try_receive::<FetchRequest>().is_some());
    assert_eq!(client.try_receive::<SaslHandshakeRequest>().unwrap().error_code, ErrorCode::NONE);
    client.send(&MetadataRequest::default());
    assert!(client.is_closed());

    for (mechanism, user, password) in
        [(SHA_512, "ann", "hers"), (SCRAM, ADMIN, ADMIN_PASSWORD), (SHA_512, ADMIN, "wrong")]
    {
        let mut client = broker.connect();
        for _ in 0..2 {
            assert_eq!(log_in(&mut client, SHA_512, ADMIN, ADMIN_PASSWORD), Ok(3_600_000));
            assert_eq!(client.produce("t", 0, b"x").0, ErrorCode::NONE);
        }
        let refusal = log_in(&mut client, mechanism, user, password).unwrap_err();
        assert_eq!(refusal.0, ErrorCode::SASL_AUTHENTICATION_FAILED);
        assert!(client.is_closed());
    }
}

#[test]
fn an_expired_session_can_be_renewed_and_nothing_else() {
    let mut broker = Secured::start(&["--max-session", "200ms"]);
    let (mut older, mut client) = (broker.admin(), broker.admin());
    until("the session ends", || {
        client.send(&MetadataRequest::default());
        client.is_closed().then_some(())
    });
    broker.process.line_after("did not log in again within --max-session");
    assert_eq!(log_in(&mut older, SCRAM, ADMIN, ADMIN_PASSWORD), Ok(200));
}
