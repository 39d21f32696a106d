//! Several listeners, the first administrator, and settings that the broker refuses.

use millrace_protocol::ErrorCode;
use millrace_protocol::messages::MetadataResponse;

use super::rig::{ADMIN, ADMIN_PASSWORD, Keys, SCRAM, Secured, connect_tls, log_in};
use crate::client::Client;
use crate::process::{Process, broker_command, check_refusal};

fn told(metadata: MetadataResponse) -> Vec<String> {
    metadata.brokers.iter().map(|broker| format!("{}:{}", broker.host, broker.port)).collect()
}

#[test]
fn each_listener_has_its_own_security_and_address() {
    let listeners = "open=plaintext://127.0.0.1:0,far=sasl_plaintext://127.0.0.1:0/localhost";
    let mut broker = Secured::start(&["--listeners", listeners]);
    let open = broker.process.line_after("listener open (plaintext) on ");
    let far = broker.process.line_after("listener far (sasl_plaintext) on ");
    assert!(open.starts_with("127.0.0.1:") && far.starts_with("localhost:"));

    let mut admin = broker.admin();
    admin.create("t", 1, &[]);
    assert_eq!(told(admin.metadata()), [broker.address.as_str()]);

    let mut remote = Client::connect(&far);
    log_in(&mut remote, SCRAM, ADMIN, ADMIN_PASSWORD).unwrap();
    assert_eq!(told(remote.metadata()), [far]);
    assert_eq!(remote.produce("t", 0, b"x"), (ErrorCode::NONE, 0));

    // ACLs hold there too, and it has no login to make.
    let mut anonymous = Client::connect(&open);
    let refusal = log_in(&mut anonymous, SCRAM, ADMIN, ADMIN_PASSWORD).unwrap_err();
    assert_eq!(refusal.0, ErrorCode::ILLEGAL_SASL_STATE);
    assert_eq!(told(anonymous.metadata()), [open]);
    assert_eq!(anonymous.produce("t", 0, b"x").0, ErrorCode::TOPIC_AUTHORIZATION_FAILED);
}

#[test]
fn the_administrator_keeps_its_first_password_and_its_rights() {
    let keys = Keys::new();
    keys.start(&[]).0.stop();
    let file = keys.folder.path().join("password");
    std::fs::write(&file, "another\n").unwrap();
    let try_login = |address: &str, user, password| {
        let mut client = connect_tls(address, &keys.authority.path, None);
        log_in(&mut client, SCRAM, user, password).ok().map(|_| client)
    };

    let (broker, address) = keys.start(&["--admin-password-file", file.to_str().unwrap()]);
    assert!(try_login(&address, ADMIN, "another").is_none());
    broker.stop();

    let flags = ["--admin", "second", "--admin-password-file", file.to_str().unwrap()];
    let (_broker, address) = keys.start(&flags);
    try_login(&address, "second", "another").unwrap().create("new", 1, &[]);
    try_login(&address, ADMIN, ADMIN_PASSWORD).unwrap().create("old", 1, &[]);
}

#[test]
fn unsafe_and_useless_settings_are_refused() {
    let keys = Keys::new();
    let other = keys.authority.issue("other");
    let [chain, key, wrong] =
        [&keys.broker.chain, &keys.broker.key, &other.key].map(|path| path.to_str().unwrap());
    let with_tls =
        |security, key| vec!["--security", security, "--tls-cert", chain, "--tls-key", key];
    // No machine has an address in 192.0.2.0/24, so nothing is exposed even if the guard fails.
    for (flags, words) in [
        (vec!["--host", "192.0.2.1"], ["listener main", "--allow-unauthenticated"]),
        (
            vec!["--listeners", "x=plaintext://192.0.2.1:0"],
            ["listener x", "--allow-unauthenticated"],
        ),
        (vec!["--listeners", "SSL://localhost:0"], ["--listeners", "NAME=SECURITY://"]),
        (vec!["--security", "tls"], ["--security", "sasl_ssl"]),
        (vec!["--security", "sasl_ssl"], ["listener main", "--tls-cert and --tls-key"]),
        (vec!["--tls-cert", chain], ["both", "--tls-key"]),
        (with_tls("plaintext", key), ["--tls-cert", "no effect"]),
        (with_tls("mtls", key), ["mtls", "--tls-client-ca"]),
        (with_tls("ssl", wrong), [wrong, "is not that of"]),
        (with_tls("ssl", "absent.key"), ["cannot read", "absent.key"]),
        (vec!["--admin", "ann"], ["--admin", "no effect"]),
        (vec!["--admin", "ANONYMOUS"], ["--admin", "others too"]),
        (vec!["--max-session", "1h"], ["--max-session", "no effect"]),
    ] {
        check_refusal(broker_command(&keys.data(), 1).args(flags), &words);
    }
    assert!(!keys.data().exists());

    let mut broker =
        Process::spawn(broker_command(&keys.data(), 1).args(["--security", "sasl_plaintext"]));
    broker.line_after("every request is denied: give a broker --admin");
}
