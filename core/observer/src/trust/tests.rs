//! The handshake between two ends on loopback, sometimes with a relay between them.

use std::sync::Mutex;

use millrace_metadata::message::{Hello, Message, Service, ToBroker};
use millrace_security::authority::Authority;
use tempfile::{TempDir, tempdir};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::net::tcp::{ReadHalf, WriteHalf};

use super::handshake::{ACCEPTED, PROOF_BYTES, REFUSED};
use super::*;
use crate::wire;

const OLD: &str = "the-old-secret-of-this-cluster";
const NEW: &str = "the-new-secret-of-this-cluster";
/// Where an offer has its options.
const OPTIONS: usize = 9;

fn source(text: &str) -> Option<SecretSource> {
    Some(SecretSource::Variable("SECRET", Secret::new(text)))
}

fn secret(text: &str) -> Trust {
    Trust::load(source(text), None).unwrap()
}

struct Keys {
    ours: Authority,
    other: Authority,
    folder: TempDir,
}

impl Keys {
    fn new() -> Self {
        let folder = tempdir().unwrap();
        let [ours, other] = ["ours", "other"].map(|name| Authority::new(folder.path(), name));
        let both = [&ours.path, &other.path].map(|path| std::fs::read(path).unwrap()).concat();
        std::fs::write(folder.path().join("both"), both).unwrap();
        Self { ours, other, folder }
    }

    /// For a host that is not the one dialled.
    fn files(&self, name: &str, signer: &Authority, trusted: &str) -> Option<CertificateFiles> {
        let identity = signer.issue_for(name, &["elsewhere.invalid"]);
        Some(CertificateFiles { identity, authority: self.folder.path().join(trusted) })
    }

    fn member(&self, name: &str, secret: Option<SecretSource>) -> Trust {
        Trust::load(secret, self.files(name, &self.ours, "ours.crt")).unwrap()
    }
}

async fn listen() -> (TcpListener, Address) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().into();
    (listener, address)
}

async fn connect(to: &Address) -> TcpStream {
    TcpStream::connect((to.host.as_str(), to.port)).await.unwrap()
}

/// Sends a message, and has it echoed.
async fn call(trust: &Trust, address: &Address) -> Result<(), WireError> {
    let (mut reader, mut writer) = wire::dial(trust, address, Service::Broker).await?;
    writer.send(ToBroker::Identify).await?;
    assert_eq!(reader.receive::<ToBroker>().await?, ToBroker::Identify);
    Ok(())
}

async fn echo(trust: &Trust, listener: &TcpListener) -> Result<(), WireError> {
    let caller = trust.admit(listener.accept().await?.0, &Pass::default()).await?;
    let (mut reader, mut writer) = wire::answer(caller, Service::Broker).await?;
    writer.send(reader.receive::<ToBroker>().await?).await
}

/// The caller's outcome and the listener's, as text.
fn outcomes(ends: [Result<(), WireError>; 2]) -> [String; 2] {
    ends.map(|end| end.map_or_else(|error| error.to_string(), |()| "ok".into()))
}

async fn meet(caller: &Trust, listening: &Trust) -> [String; 2] {
    let (listener, address) = listen().await;
    outcomes(tokio::join!(call(caller, &address), echo(listening, &listener)).into())
}

#[track_caller]
fn check(outcomes: [String; 2], words: [&str; 2]) {
    let is_as_told = |at: usize| match words[at] {
        "ok" => outcomes[at] == "ok",
        words => outcomes[at].contains(words),
    };
    assert!(is_as_told(0) && is_as_told(1), "{outcomes:#?}");
}

/// Copies until either side is done, and flips `bits` in the byte at `at`.
async fn copy(
    (mut from, mut to): (ReadHalf<'_>, WriteHalf<'_>),
    (at, bits): (usize, u8),
    record: &Mutex<Vec<u8>>,
) {
    while let Ok(byte) = from.read_u8().await {
        let is_chosen = record.lock().unwrap().len() == at;
        record.lock().unwrap().push(byte);
        let _ = to.write_u8(if is_chosen { byte ^ bits } else { byte }).await;
    }
    let _ = to.shutdown().await;
}

/// Meets through a relay, which may change a byte of the caller's. Also gives what each side sent.
async fn relayed(trust: &Trust, change: (usize, u8)) -> ([String; 2], [Vec<u8>; 2]) {
    let ((listener, address), (front, relay_address)) = (listen().await, listen().await);
    let records: [Mutex<Vec<u8>>; 2] = Default::default();
    let relay = async {
        let (mut near, mut far) = (front.accept().await.unwrap().0, connect(&address).await);
        let ((from_near, to_near), (from_far, to_far)) = (near.split(), far.split());
        tokio::join!(
            copy((from_near, to_far), change, &records[0]),
            copy((from_far, to_near), (0, 0), &records[1])
        )
    };
    let (called, echoed, _) =
        tokio::join!(call(trust, &relay_address), echo(trust, &listener), relay);
    (outcomes([called, echoed]), records.map(|record| record.into_inner().unwrap()))
}

fn holds(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}

#[tokio::test]
async fn only_like_means_meet_and_both_sides_say_why_not() {
    let keys = Keys::new();
    let kinds = [
        (Trust::default(), "no cluster secret or certificate"),
        (secret(OLD), "only a cluster secret"),
        (keys.member("a", None), "only a cluster certificate"),
        (keys.member("b", source(OLD)), "a cluster secret and a certificate"),
    ];
    for (caller, calls_with) in &kinds {
        for (listener, listens_with) in &kinds {
            let told = |ours: &str, theirs: &str| match ours == theirs {
                true => "ok".into(),
                false => format!("it has {theirs}, and this program has {ours}: give every"),
            };
            let words: [String; 2] =
                [told(calls_with, listens_with), told(listens_with, calls_with)];
            check(meet(caller, listener).await, [&words[0], &words[1]]);
        }
    }
}

#[tokio::test]
async fn a_wrong_secret_is_refused_whatever_the_certificate() {
    let keys = Keys::new();
    check(meet(&secret(OLD), &secret(NEW)).await, ["secret differs"; 2]);
    let (old, new) = (keys.member("a", source(OLD)), keys.member("b", source(NEW)));
    check(meet(&old, &new).await, ["secret differs"; 2]);
}

#[tokio::test]
async fn another_authoritys_certificate_is_refused_whatever_the_secret() {
    let keys = Keys::new();
    let member = keys.member("member", source(OLD));
    let stranger = Trust::load(source(OLD), keys.files("stranger", &keys.other, "both")).unwrap();
    let theirs = "its certificate is not trusted (another authority signed it)";
    let ours = "does not trust this program's certificate (another authority signed it)";
    check(meet(&stranger, &member).await, [ours, theirs]);
    check(meet(&member, &stranger).await, [theirs, ours]);
}

#[tokio::test]
async fn the_secret_changes_in_three_steps_without_a_restart() {
    let folder = tempdir().unwrap();
    let files = ["a", "b"].map(|name| folder.path().join(name));
    let write = |at: usize, text: &str| {
        std::fs::write(folder.path().join("draft"), text).unwrap();
        std::fs::rename(folder.path().join("draft"), &files[at]).unwrap();
    };
    let [a, b] = [0, 1].map(|at| {
        write(at, OLD);
        Trust::load(Some(SecretSource::File(files[at].clone())), None).unwrap()
    });
    for text in [format!("{OLD}\r\n{NEW}\r\n"), format!("{NEW}\n\n{OLD}"), format!("{NEW}\n")] {
        for at in 0..2 {
            write(at, &text);
            check(meet(&a, &b).await, ["ok"; 2]);
            check(meet(&b, &a).await, ["ok"; 2]);
        }
    }
    check(meet(&secret(OLD), &a).await, ["secret differs"; 2]);
    write(0, "short");
    check(meet(&secret(NEW), &a).await, ["ok"; 2]);
    // The listener's proof is checked too, though it has accepted the caller's.
    check(meet(&a, &secret(&format!("{OLD}\n{NEW}"))).await, ["secret differs", "closed"]);
}

#[tokio::test]
async fn certificates_are_reloaded_and_a_bad_one_keeps_the_old() {
    let keys = Keys::new();
    let member = keys.member("member", None);
    let moving = Trust::load(None, keys.files("moving", &keys.other, "both")).unwrap();
    check(meet(&moving, &member).await, ["does not trust", "not trusted"]);
    let identity = keys.ours.issue("moving");
    check(meet(&moving, &member).await, ["ok"; 2]);
    std::fs::write(identity.chain, "damaged").unwrap();
    check(meet(&member, &moving).await, ["ok"; 2]);
}

#[tokio::test]
async fn the_secret_is_not_on_the_wire_and_with_tls_nor_is_any_message() {
    let keys = Keys::new();
    let hello = Hello::new(Service::Broker).encode();
    for (trust, is_readable) in [(secret(OLD), true), (keys.member("a", source(OLD)), false)] {
        let (outcomes, records) = relayed(&trust, (0, 0)).await;
        check(outcomes, ["ok"; 2]);
        for record in records {
            assert!(OLD.as_bytes().windows(8).all(|part| !holds(&record, part)));
            assert_eq!(holds(&record, &hello), is_readable);
        }
    }
}

#[tokio::test]
async fn a_recording_of_either_side_is_refused() {
    let trust = secret(OLD);
    let (_, [said_by_caller, said_by_listener]) = relayed(&trust, (0, 0)).await;
    let (listener, address) = listen().await;
    let replay = async |mut stream: TcpStream, said: &[u8]| {
        stream.write_all(said).await.unwrap();
        let mut heard = Vec::new();
        let _ = stream.read_to_end(&mut heard).await;
        heard
    };

    let replaying = async { replay(connect(&address).await, &said_by_caller).await };
    let (heard, echoed) = tokio::join!(replaying, echo(&trust, &listener));
    assert!(matches!(echoed, Err(WireError::Refused(Refusal::WrongSecret))));
    assert_eq!(heard[Offer::BYTES..], [REFUSED], "a stranger gets no proof and no hello");

    let replaying = async { replay(listener.accept().await.unwrap().0, &said_by_listener).await };
    let (_, called) = tokio::join!(replaying, call(&trust, &address));
    assert!(matches!(called, Err(WireError::Refused(Refusal::WrongSecret))));
}

#[tokio::test]
async fn a_callers_own_offer_and_proof_do_not_satisfy_it() {
    let ((listener, address), trust) = (listen().await, secret(OLD));
    let mirror = async {
        let mut stream = listener.accept().await.unwrap().0;
        let (mut offer, mut proof) = ([0; Offer::BYTES], [0; PROOF_BYTES]);
        stream.read_exact(&mut offer).await.unwrap();
        stream.write_all(&offer).await.unwrap();
        stream.read_exact(&mut proof).await.unwrap();
        stream.write_all(&[&[ACCEPTED][..], &proof].concat()).await.unwrap();
        stream
    };
    let (_stream, called) = tokio::join!(mirror, call(&trust, &address));
    assert!(matches!(called, Err(WireError::Refused(Refusal::WrongSecret))));
}

#[tokio::test]
async fn a_relay_can_change_neither_the_options_nor_a_message() {
    let keys = Keys::new();
    let (plain, both) = (secret(OLD), keys.member("a", source(OLD)));
    // With the certificate's bit cleared, with the link's set, and with an unknown one set.
    check(relayed(&both, (OPTIONS, 2)).await.0, ["closed", "it has only a cluster secret"]);
    check(relayed(&plain, (OPTIONS, 4)).await.0, ["secret differs"; 2]);
    check(relayed(&keys.member("b", None), (OPTIONS, 128)).await.0, ["altered"; 2]);
    check(relayed(&plain, (OPTIONS - 1, 2)).await.0, ["closed", "version 3"]);

    let hello = Offer::BYTES + PROOF_BYTES;
    let body = hello + Hello::SIZE + 32 + ToBroker::Identify.encode().unwrap().len() - 1;
    for at in [hello + Hello::SIZE - 1, body] {
        assert_eq!(relayed(&plain, (at, 1)).await.0[1], WireError::Altered.to_string());
    }
}

/// The relay has a good certificate and no secret, and joins two TLS connections.
#[tokio::test]
async fn a_proof_does_not_carry_over_to_another_tls_connection() {
    let keys = Keys::new();
    let (trust, relay) = (keys.member("a", source(OLD)), keys.member("relay", None));
    let tls = relay.0.unwrap().current().tls.unwrap();
    let ((listener, address), (front, relay_address)) = (listen().await, listen().await);
    let relay = async {
        let (mut near, mut far) = (front.accept().await.unwrap().0, connect(&address).await);
        let mut offer = [0; Offer::BYTES];
        near.read_exact(&mut offer).await.unwrap();
        far.write_all(&offer).await.unwrap();
        far.read_exact(&mut offer).await.unwrap();
        near.write_all(&offer).await.unwrap();
        let (mut near, mut far) =
            (tls.accept(near).await.unwrap(), tls.connect(far).await.unwrap());
        let _ = tokio::io::copy_bidirectional(near.io(), far.io()).await;
    };
    let (called, echoed, ()) =
        tokio::join!(call(&trust, &relay_address), echo(&trust, &listener), relay);
    check(outcomes([called, echoed]), ["secret differs"; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_stalls_in_the_handshake_is_dropped() {
    let ((listener, address), trust) = (listen().await, secret(OLD));
    let mut stream = connect(&address).await;
    let means = Means { secret: true, certificate: false };
    stream.write_all(&Offer::new(means, Purpose::Messages).0).await.unwrap();
    assert!(matches!(echo(&trust, &listener).await, Err(WireError::TimedOut)));
}

#[test]
fn what_cannot_work_is_refused_at_the_start_without_being_quoted() {
    let keys = Keys::new();
    let file = |name: &str, text: &str| {
        let path = keys.folder.path().join(name);
        std::fs::write(&path, text).unwrap();
        Some(SecretSource::File(path))
    };
    let missing = Some(SecretSource::File(keys.folder.path().join("missing")));
    for (secret, files, words) in [
        (source("hunter2"), None, "SECRET is not usable: a secret needs 16 bytes"),
        (file("second", &format!("{OLD}\nhunter2")), None, "needs 16 bytes"),
        (file("blank", "  \n"), None, "needs 16 bytes"),
        (file("empty", ""), None, "it is empty"),
        (file("three", &[OLD; 3].join("\n")), None, "it has 3 lines"),
        (missing, None, "cannot read"),
        (None, keys.files("a", &keys.other, "ours.crt"), "would refuse it (another authority"),
        (None, keys.files("b", &keys.ours, "missing"), "cannot read"),
    ] {
        let error = Trust::load(secret, files).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
        assert!(!error.contains("hunter2") && !error.contains(OLD), "{error}");
    }
    assert!(!format!("{:?}", secret(OLD)).contains(OLD));
}

#[test]
fn a_certificate_is_no_secret() {
    let keys = Keys::new();
    let all =
        [Trust::default(), keys.member("a", None), keys.member("b", source(OLD)), secret(OLD)];
    assert_eq!(all.map(|trust| trust.has_secret()), [false, false, true, true]);
}
