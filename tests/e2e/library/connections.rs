//! Reaching brokers, and failing to.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::time::Duration;

use millrace_client::{Admin, Client, ClientConfig, ErrorKind, NewTopic};
use rustix::process::Signal;

use super::{Server, block_on};
use crate::cluster::rig::free_address;

#[track_caller]
fn check_failure(config: impl Into<ClientConfig>, kind: ErrorKind, words: &str) {
    let error = block_on(Client::connect(config)).unwrap_err();
    assert_eq!((error.kind(), error.kafka_code()), (kind, None), "{error}");
    assert!(error.to_string().contains(words), "{error}");
}

/// A server that reads the first request, says this, and closes once the client has.
fn server_that_says(answer: &'static [u8]) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        assert!(stream.read(&mut [0; 1024]).unwrap() > 0);
        stream.write_all(answer).unwrap();
        let _ = stream.read_to_end(&mut Vec::new());
    });
    address
}

#[test]
fn a_failure_to_connect_names_its_cause() {
    let closed = free_address();
    check_failure(closed.as_str(), ErrorKind::Network, &format!("cannot reach {closed}"));
    check_failure("127.0.0.1:port", ErrorKind::InvalidArgument, "host:port");
    let silent =
        ClientConfig::new(server_that_says(b"")).request_timeout(Duration::from_millis(50));
    check_failure(silent, ErrorKind::TimedOut, "did not answer in 50ms");

    let foreign: [&[u8]; 4] = [
        b"HTTP/1.1 400 Bad Request\r\n\r\n",
        b"\xff\xff\xff\xff",
        // An answer to a request that was never sent, and one that is cut short.
        b"\0\0\0\x0a\0\0\0\x63\0\0\0\0\0\0",
        b"\0\0\0\x05\0\0\0\0\0",
    ];
    for answer in foreign {
        check_failure(server_that_says(answer), ErrorKind::Protocol, "Kafka's protocol");
    }
}

#[test]
fn one_working_address_is_enough() {
    let server = Server::own(&[]);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let list = format!("{}, {},{}", free_address(), silent.local_addr().unwrap(), server.address());
    // Waiting for the silent one would outlast the test.
    let config = ClientConfig::new(list).request_timeout(Duration::from_secs(3600));
    block_on(Client::connect(config)).unwrap();
}

#[test]
fn a_client_outlives_a_freeze_and_a_restart() {
    let mut server = Server::own(&[]);
    block_on(async {
        let patient = Admin::new(&server.client().await);
        patient.create_topic(NewTopic::new("kept").partitions(2)).await.unwrap();
        let config = ClientConfig::new(server.address()).retry_timeout(Duration::ZERO);
        let config = config.request_timeout(Duration::from_secs(2));
        let hasty = Admin::new(&Client::connect(config).await.unwrap());

        server.process().freeze();
        let error = hasty.describe_topic("kept").await.unwrap_err();
        assert_eq!((error.kind(), error.is_retriable()), (ErrorKind::TimedOut, true));
        server.process().signal(Signal::CONT);
        server.restart();
        assert_eq!(patient.describe_topic("kept").await.unwrap().partitions.len(), 2);
    });
}
