//! `millrace user`, `acl` and `quota`, and the flags that `millrace` and `loadgen` share.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use super::callers::{Callers, PASSWORD};
use super::rig::{ADMIN, Secured};
use crate::command::{Outcome, feed};

fn run(callers: Callers<'_>, user: &str, line: &str) -> Outcome {
    feed(&mut callers.command(user, line), b"")
}

#[track_caller]
fn json_of(callers: Callers<'_>, line: &str) -> Value {
    serde_json::from_str(&run(callers, ADMIN, &format!("{line} --json")).ok()).unwrap()
}

#[test]
fn a_user_is_made_given_rights_and_removed() {
    let broker = Secured::start(&[]);
    let callers = Callers { address: &broker.address, keys: &broker.keys };
    let admin = |line: &str| run(callers, ADMIN, line);
    let set = |line, password: &str| feed(&mut callers.command(ADMIN, line), password.as_bytes());
    let produce = || feed(&mut callers.command("ann", "produce orders"), b"tea\n");

    set("user set ann", "").fails(&["no new password"]);
    set("user set ann", "old").ok();
    set("user set ann --only scram-sha-256 --iterations 5000", &format!("{PASSWORD}\r\n")).ok();
    let ann = json!({ "user": "ann", "credentials": { "SCRAM-SHA-256": 5000 } });
    assert_eq!(json_of(callers, "user list")[1], ann);
    produce().fails(&["orders", "ACLs do not allow"]);

    admin("acl allow ann --producer --consumer --topic orders --group billing").ok();
    produce().ok();
    assert_eq!(run(callers, "ann", "consume orders -g billing -n 1").ok(), "tea\n");
    admin("acl deny User:ann --producer -t ord --prefix --host 127.0.0.1").ok();
    produce().fails(&["ACLs do not allow"]);
    assert_eq!(
        admin("acl list ann --topic orders").ok(),
        "\
PRINCIPAL  PERMISSION  OPERATION  RESOURCE  NAME    PATTERN  HOST
User:ann   deny        write      topic     ord     prefix   127.0.0.1
User:ann   deny        create     topic     ord     prefix   127.0.0.1
User:ann   allow       read       topic     orders  literal  *
User:ann   allow       write      topic     orders  literal  *
User:ann   allow       create     topic     orders  literal  *
User:ann   allow       describe   topic     orders  literal  *
"
    );
    let removed = |line| json_of(callers, line).as_array().unwrap().len();
    assert_eq!(removed("acl remove ann --permission deny"), 2);
    assert_eq!(removed("acl remove ann -t orders -o read,create"), 2);
    produce().ok();
    assert_eq!(removed("acl remove ann --all"), 3);
    assert_eq!(removed("acl remove ann --all --if-exists"), 0);

    for (line, words) in [
        ("acl remove ann", "--all"),
        ("acl remove ann --all", "no ACL matches"),
        ("acl allow ann --producer", "give --topic"),
        ("acl allow ann -t orders", "give --operation"),
        ("acl allow ann --producer -t orders -g billing", "no use for --group"),
        ("acl allow ann --consumer -t ord*", "--prefix"),
        ("user delete bob", "user bob does not exist"),
    ] {
        admin(line).fails(&[words]);
    }
    assert_eq!(
        json_of(callers, "user delete ann"),
        json!([{ "user": "ann", "result": "deleted" }])
    );
    produce().fails(&["cannot log in", "check --user"]);
}

#[test]
fn quotas_are_set_listed_and_removed() {
    let broker = Secured::start(&[]);
    let callers = Callers { address: &broker.address, keys: &broker.keys };
    let admin = |line: &str| run(callers, ADMIN, line);
    admin("quota set --default-user --produce-rate 1MiB --consume-rate 2MB").ok();
    admin("quota set --for-user ann --for-client copy --consume-rate 500").ok();
    admin("quota remove --default-user --produce-rate").ok();
    assert_eq!(
        json_of(callers, "quota list"),
        json!([
            { "user": "<default>", "client": null, "produce_rate": null, "consume_rate": 2_000_000 },
            { "user": "ann", "client": "copy", "produce_rate": null, "consume_rate": 500 },
        ])
    );
    admin("quota remove --for-user ann").fails(&["no such quota"]);
    admin("quota set --produce-rate 1").fails(&["--for-user"]);
    admin("quota set --for-user ann").fails(&["--produce-rate"]);
}

#[test]
fn both_programs_log_in_or_say_why_not() {
    let broker = Secured::start(&[]);
    let callers = Callers { address: &broker.address, keys: &broker.keys };
    let folder = broker.keys.folder.path();
    fs::write(folder.join("right"), format!("{}\n", super::rig::ADMIN_PASSWORD)).unwrap();
    fs::write(folder.join("wrong"), "wrong").unwrap();
    millrace_security::authority::Authority::new(folder, "stranger");
    let loadgen = |flags: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_loadgen"));
        command.args([callers.address, "--records", "300", "--record-size", "30KiB", "--verify"]);
        feed(command.args(flags.split_whitespace()).current_dir(folder), b"")
    };
    let millrace = |flags: &str| {
        let mut command = crate::command::millrace(callers.address, &["topic", "list"]);
        feed(command.args(flags.split_whitespace()).current_dir(folder), b"")
    };

    for (flags, words) in [
        ("", "requires TLS"),
        ("--tls-ca stranger.crt", "not signed by an authority"),
        ("--tls-ca absent.crt", "cannot read absent.crt"),
        ("--tls-ca ca.crt", "requires a login"),
        ("--tls-ca ca.crt --tls-cert broker.crt", "--tls-key"),
        ("--tls-ca ca.crt --user admin", "MILLRACE_PASSWORD"),
        ("--tls-ca ca.crt --password-file right", "give --user"),
        ("--tls-ca ca.crt --user admin --password-file wrong", "password is wrong"),
    ] {
        loadgen(flags).fails(&[words]);
        millrace(flags).fails(&[words]);
    }
    for mechanism in ["plain", "SCRAM-SHA-512"] {
        let flags =
            format!("--tls-ca ca.crt --user admin --password-file right --mechanism {mechanism}");
        loadgen(&flags).ok();
        assert!(millrace(&flags).ok().contains("loadgen"));
    }
}
