//! TLS on the client ports.

use std::io::{self, Read, Write};
use std::net::TcpStream;

use millrace_protocol::ErrorCode;
use millrace_protocol::messages::{
    ApiVersionsRequest, FetchRequest, MetadataRequest, ProduceRequest,
};
use millrace_security::authority::Authority;
use millrace_security::tls::Identity;
use rustls::StreamOwned;

use super::rig::{ADMIN, ADMIN_PASSWORD, Keys, SCRAM, Secured, TlsClient, connect_tls, log_in};
use crate::client::{Client, batch_of, fetch, frame, outcome, produce};

/// What the client is told when it tries a request.
#[track_caller]
fn failure(mut client: TlsClient) -> String {
    let sent = client.0.write_all(&frame(&ApiVersionsRequest::default()));
    sent.and_then(|()| client.0.read_exact(&mut [0])).unwrap_err().to_string()
}

fn patterned(length: usize) -> Vec<u8> {
    let mut pattern = Vec::from_iter(0..251).repeat(length / 251 + 1);
    pattern.truncate(length);
    pattern
}

#[test]
fn large_messages_and_deep_pipelines_arrive_whole() {
    // With so little memory, a large frame must begin to arrive before any is reserved.
    let broker = Secured::start(&["--memory", "64MiB"]);
    let mut client = broker.admin();
    client.create("t", 2, &[]);

    let large = patterned(10 << 20);
    assert_eq!(client.produce("t", 0, &large), (ErrorCode::NONE, 0));
    // The socket is full long before the client reads.
    (0..2).for_each(|_| client.send(&fetch("t", 0, 0, 0)));
    broker.admin().metadata();
    for _ in 0..2 {
        let mut response = client.try_receive::<FetchRequest>().unwrap();
        let batch = response.responses.remove(0).partitions.remove(0).records.concat();
        assert!(batch[batch.len() - 1 - large.len()..].starts_with(&large));
    }

    // Frames begin and end at all sorts of places in records.
    let values = Vec::from_iter((0..600).map(|n| patterned(if n % 8 == 0 { n * 131 } else { n })));
    let frames = values.iter().map(|value| frame(&produce("t", 1, batch_of(value))));
    client.0.write_all(&Vec::from_iter(frames).concat()).unwrap();
    for offset in 0..600 {
        let response = client.try_receive::<ProduceRequest>().unwrap();
        assert_eq!(outcome(response), (ErrorCode::NONE, offset));
    }
    assert!(client.values("t", 1) == values);

    // What comes together with a goodbye is answered, and the broker says its own.
    client.0.conn.writer().write_all(&frame(&MetadataRequest::default())).unwrap();
    client.0.conn.send_close_notify();
    assert!(client.try_receive::<MetadataRequest>().is_some());
    assert_eq!(client.0.read(&mut [0]).unwrap(), 0);
}

/// Sends a few bytes at a time.
struct Dribble(TcpStream);

impl Read for Dribble {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for Dribble {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for piece in bytes.chunks(3) {
            self.0.write_all(piece)?;
            std::thread::yield_now();
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn records_may_come_in_pieces_but_not_damaged_or_to_the_wrong_port() {
    let mut broker = Secured::start(&["--listeners", "open=plaintext://localhost:0"]);
    let (session, stream) = broker.connect().0.into_parts();
    let mut slow = Client(StreamOwned::new(session, Dribble(stream)));
    log_in(&mut slow, SCRAM, ADMIN, ADMIN_PASSWORD).unwrap();
    assert_eq!(slow.metadata().brokers.len(), 1);

    let mut damaged = broker.admin();
    damaged.0.sock.write_all(&[&[0x17, 3, 3, 0, 40][..], &[7; 40]].concat()).unwrap();
    assert!(damaged.0.read(&mut [0]).unwrap_err().to_string().contains("BadRecordMac"));
    broker.process.line_after("TLS failed");

    let (mut plain, mut alert) = (Client::connect(&broker.address), Vec::new());
    plain.send(&ApiVersionsRequest::default());
    plain.0.read_to_end(&mut alert).unwrap();
    assert_eq!(alert[..2], [0x15, 3]);
    assert!(
        broker.process.line_after("sent plaintext to a port that has TLS").ends_with("SASL_SSL")
    );

    let open = broker.process.line_after("listener open (plaintext) on ");
    failure(connect_tls(&open, &broker.keys.authority.path, None));
    assert!(broker.process.line_after("began TLS on a port that has none").ends_with("PLAINTEXT"));
}

#[test]
fn a_certificate_names_its_holder_and_only_a_trusted_one_is_taken() {
    let keys = Keys::new();
    let authority = keys.authority.path.to_str().unwrap();
    let (mut broker, address) =
        keys.start(&["--security", "mtls", "--tls-client-ca", authority, "--admin", "CN=ann"]);
    let connect =
        |identity: Option<&Identity>| connect_tls(&address, &keys.authority.path, identity);

    let mut ann = connect(Some(&keys.authority.issue("ann")));
    ann.create("t", 1, &[]);
    assert_eq!(ann.produce("t", 0, b"x"), (ErrorCode::NONE, 0));
    let mut bob = connect(Some(&keys.authority.issue("bob")));
    assert_eq!(bob.produce("t", 0, b"x").0, ErrorCode::TOPIC_AUTHORIZATION_FAILED);

    assert!(failure(connect(None)).contains("CertificateRequired"));
    broker.line_after("the client showed no certificate");
    let rival = Authority::new(keys.folder.path(), "rival");
    assert!(failure(connect(Some(&rival.issue("ann")))).contains("UnknownCA"));
    broker.line_after("the client's certificate is not signed by --tls-client-ca");
    assert!(failure(connect_tls(&address, &rival.path, None)).contains("UnknownIssuer"));
    broker.line_after("the client does not trust this broker's certificate");
}

#[test]
fn new_certificates_are_used_without_a_restart_and_bad_ones_are_not() {
    let mut broker = Secured::start(&[]);
    let mut early = broker.admin();
    let next = Authority::new(broker.keys.folder.path(), "next");
    assert_eq!(next.issue("broker"), broker.keys.broker);
    let is_served = |address| {
        log_in(&mut connect_tls(address, &next.path, None), SCRAM, ADMIN, ADMIN_PASSWORD).is_ok()
    };
    assert!(is_served(&broker.address));
    assert!(failure(broker.connect()).contains("UnknownIssuer"));
    broker.process.line_after("listener main has reloaded its certificates");

    std::fs::write(&broker.keys.broker.chain, "half a file").unwrap();
    assert!(is_served(&broker.address));
    assert!(broker.process.line_after("keeps its old certificates").contains("broker.crt"));
    assert_eq!(early.metadata().brokers.len(), 1);
}
