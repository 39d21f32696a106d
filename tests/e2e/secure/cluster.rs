//! Brokers, observers and consoles that prove themselves to each other.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use millrace::trust::guard;
use millrace_observer::{SecretSource, Trust};
use millrace_protocol::ErrorCode;
use millrace_security::Secret;
use millrace_security::authority::Authority;

use super::rig::{ADMIN, ADMIN_PASSWORD, Keys, SCRAM, Secured, connect_tls, log_in};
use crate::cluster::console::Console;
use crate::cluster::load::Load;
use crate::cluster::replicas::check_identical;
use crate::cluster::rig::{Rig, free_address};
use crate::process::{OBSERVER, Process, broker_command, check_refusal, directory, until};

const SECRET: &str = "what-this-cluster-keeps-to-itself";
const WRONG: &str = "what-another-cluster-keeps-to-itself";

fn flag(name: &str, path: &Path) -> String {
    format!("--{name}={}", path.display())
}

fn secret(keys: &Keys, text: &str) -> Vec<String> {
    let path = keys.folder.path().join(format!("secret-{}", text.len()));
    fs::write(&path, format!("{text}\n")).unwrap();
    vec![flag("cluster-secret-file", &path)]
}

/// For a host that nobody dials.
fn certificate(name: &str, signer: &Authority, trusted: &Path) -> Vec<String> {
    let identity = signer.issue_for(name, &["member.invalid"]);
    let (chain, key) =
        (flag("cluster-tls-cert", &identity.chain), flag("cluster-tls-key", &identity.key));
    vec![chain, key, flag("cluster-tls-ca", trusted)]
}

pub(crate) fn secret_and_certificate(keys: &Keys) -> Vec<String> {
    [secret(keys, SECRET), certificate("member", &keys.authority, &keys.authority.path)].concat()
}

#[track_caller]
fn until_said(process: &Process, words: &[&str]) {
    let has_all = |line: &str| words.iter().all(|word| line.contains(word));
    until(words[0], || process.output().lines().any(has_all).then_some(()));
}

#[test]
fn a_cluster_with_a_secret_and_tls_replicates_and_fails_over() {
    let (keys, mut rig) = (Keys::new(), Rig::empty());
    (rig.trust_flags, rig.cores) = (secret_and_certificate(&keys), 2);
    rig.fill(3, 3);
    rig.console_of(2).run("BALANCE PAUSE");
    let mut load = Load::start(&rig);

    // The connections that the failures bring about use a new certificate.
    keys.authority.issue_for("member", &["renewed.invalid"]);
    let all = rig.until_whole();
    let (observer, broker) = (rig.leading_observer(&all).unwrap(), all.leader("load/0").unwrap());
    rig.kill_observer(observer);
    rig.kill_broker(broker);
    rig.console().until("the broker is replaced", |all| all.does_without(broker));
    load.advance();
    rig.start_observer(observer);
    rig.start_broker(broker);
    rig.until_whole();
    assert!(load.verify().leader_changes > 0);

    // Many TLS records, and more than a socket takes at once.
    let leader = rig.until_whole().leader("load/0").unwrap();
    assert_eq!(rig.client(leader).produce_as_leader("load", &[7; 900_000]).0, ErrorCode::NONE);
    until_said(&rig.brokers[&(broker % 3 + 1)], &["reloaded the cluster certificate"]);
    for process in rig.brokers.values().chain(rig.observers.values()) {
        let output = process.output();
        assert!(!output.contains(SECRET) && !output.contains("refused an internal"), "{output}");
    }
    check_identical(rig, 6);
}

#[test]
fn connect_reaches_brokers_whose_clients_need_tls_and_a_login() {
    let (keys, mut rig) = (Keys::new(), Rig::empty());
    rig.trust_flags = secret(&keys, SECRET);
    rig.start_observer(1);
    let (console, observer) = (rig.console(), rig.observer_address(1).to_owned());
    let connect = |rig: &Rig, id| format!("CONNECT {}", rig.broker_address(id));

    // A member, a standalone broker, one that is searching, and a standalone stranger.
    let others = [vec![observer], Vec::new(), vec![free_address()], secret(&keys, WRONG)];
    for (id, arguments) in (1..).zip(others) {
        let broker = Process::spawn(keys.secure(&mut rig.broker_command(id)).args(arguments));
        rig.brokers.insert(id, broker);
    }
    for id in [1, 2, 4] {
        rig.brokers.get_mut(&id).unwrap().address();
    }
    until_said(&rig.brokers[&3], &["waiting for an observer"]);
    console.check_refusal(&connect(&rig, 4), "its cluster secret differs");
    until_said(&rig.brokers[&4], &["refused an internal connection from 127.0.0.1", "differs"]);
    rig.brokers.remove(&4).unwrap().stop();
    console.run(&connect(&rig, 2));
    console.run(&connect(&rig, 3));

    // Links with a secret alone carry records, and the observer's calls get answers.
    console.until_whole(1, 3);
    console.run("CREATE TOPIC t PARTITIONS 1");
    console.run("MOVE t 0 LEADER 1");
    let mut client = connect_tls(rig.broker_address(1), &keys.authority.path, None);
    log_in(&mut client, SCRAM, ADMIN, ADMIN_PASSWORD).unwrap();
    assert_eq!(client.produce_as_leader("t", b"thrice"), (ErrorCode::NONE, 0));
    let all = console.until("every broker has reported", |all| {
        all.is_healthy() && all.rows("brokers").iter().all(|row| row["free_bytes"].is_u64())
    });
    assert_eq!(all.brokers("t/0", "isr"), [1, 2, 3]);
}

#[test]
fn each_stranger_is_told_the_cure_and_the_members_go_on() {
    let (keys, mut rig) = (Keys::new(), Rig::empty());
    let member = secret_and_certificate(&keys);
    rig.trust_flags = member.clone();
    rig.fill(1, 1);
    let (console, observer) = (rig.console(), rig.observer_address(1).to_owned());

    let other = Authority::new(keys.folder.path(), "other");
    let both = keys.folder.path().join("both.crt");
    let authorities = [&keys.authority.path, &other.path].map(|path| fs::read(path).unwrap());
    fs::write(&both, authorities.concat()).unwrap();
    let with = |extra| [member.clone(), extra].concat();
    let cases = [
        (Vec::new(), "--cluster-secret-file", Some("it has no cluster secret or certificate")),
        (secret(&keys, SECRET), "--cluster-tls-cert", Some("it has only a cluster secret")),
        (with(secret(&keys, WRONG)), "the same --cluster-secret-file", Some("secret differs")),
        (with(certificate("a", &other, &both)), "its --cluster-tls-ca", Some("is not trusted")),
        (with(certificate("b", &other, &other.path)), "this program's --cluster-tls-ca", None),
    ];
    for (flags, cure, logged) in cases {
        rig.trust_flags = flags.clone();
        let mut broker = Process::spawn(rig.broker_command(2).arg(&observer));
        let mut follower = Process::spawn(rig.observer_command(2).args(["-f", &observer]));
        let mut prompt = Command::new(OBSERVER);
        let mut prompt = Process::spawn(prompt.args(["--connect", &observer]).args(&flags));
        for process in [&mut broker, &mut follower, &mut prompt] {
            assert_eq!(process.wait().code(), Some(1));
            until_said(process, &["error: ", &observer, cure]);
        }
        rig.console().check_refusal("CREATE TOPIC theirs", cure);
        let logged = logged.unwrap_or("does not trust this program's certificate");
        until_said(&rig.observers[&1], &["refused an internal connection from 127.0.0.1", logged]);
    }

    let all = console.until_whole(1, 1);
    assert_eq!(["observers", "brokers", "topics"].map(|table| all.rows(table).len()), [1, 1, 0]);
    assert!(!rig.observers[&1].output().contains(SECRET));
}

#[test]
fn a_standalone_broker_with_logins_makes_a_secret_and_keeps_it() {
    let Secured { mut process, keys, .. } = Secured::start(&[]);
    let path = keys.data().join("cluster-secret");
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    let made = fs::read_to_string(&path).unwrap();
    Console::at(process.line_after("observer on "))
        .check_refusal("LIST ALL", "--cluster-secret-file");
    assert!(!process.output().contains(made.trim()));
    process.stop();

    let (mut process, _) = keys.start(&[]);
    let mut console = Command::new(OBSERVER);
    console.args(["--connect", &process.line_after("observer on "), "-c", "LIST ALL"]);
    assert!(Process::spawn(console.env("MILLRACE_CLUSTER_SECRET", made)).wait().success());
}

#[test]
fn settings_that_would_leave_a_way_in_are_refused() {
    let (keys, data) = (Keys::new(), directory());
    let broker = || broker_command(data.path(), 1);
    check_refusal(keys.secure(&mut broker()).arg(free_address()), &["--cluster-secret-file"]);
    let clients = Authority::new(keys.folder.path(), "clients");
    let member = certificate("member", &keys.authority, &keys.authority.path);
    for arguments in [member, vec![free_address()]] {
        let mut mutual = broker();
        keys.secure(&mut mutual).args([
            "--security",
            "mtls",
            &flag("tls-client-ca", &clients.path),
        ]);
        check_refusal(mutual.args(arguments), &["an mtls listener needs a cluster secret"]);
    }
    check_refusal(broker().env("MILLRACE_CLUSTER_SECRET", "short"), &["16 bytes"]);
    check_refusal(broker().arg(flag("cluster-tls-ca", &keys.authority.path)), &["all three"]);

    // The guard binds nothing, so neither does this test.
    let mut observer = Command::new(OBSERVER);
    observer.args(["--listen", "0.0.0.0:0", "--data-dir"]).arg(data.path().join("observer"));
    check_refusal(&mut observer, &["--cluster-secret-file", "--allow-unauthenticated"]);
    let trust = Trust::load(Some(SecretSource::Variable("SECRET", Secret::new(SECRET))), None);
    guard(&trust.unwrap(), "0.0.0.0", false).unwrap();
    guard(&Trust::default(), "0.0.0.0", true).unwrap();
}
