//! Limits on connections, and clients that misbehave.

use std::io::Write;
use std::net::TcpListener;

use millrace_protocol::ErrorCode;
use millrace_protocol::batch::{BatchBuilder, Compression};
use millrace_protocol::messages::{FetchRequest, MetadataRequest, ProduceRequest};

use crate::client::{Client, batch_of, fetch, frame, outcome, produce};
use crate::process::{Process, broker_command, directory, until};

pub(crate) fn with_broker(cores: usize, flags: &[&str], test: impl FnOnce(&str)) {
    let data = directory();
    let mut broker = Process::spawn(broker_command(data.path(), cores).args(flags));
    test(&broker.address());
    broker.stop();
}

#[test]
fn localhost_answers_on_both_loopback_addresses() {
    with_broker(1, &[], |address| {
        let port = address.strip_prefix("localhost:").unwrap();
        for host in ["127.0.0.1", "[::1]"] {
            if TcpListener::bind(format!("{host}:0")).is_ok() {
                assert_eq!(Client::connect(&format!("{host}:{port}")).metadata().brokers.len(), 1);
            }
        }
    });
}

#[test]
fn connections_beyond_the_limit_are_closed_until_one_leaves() {
    with_broker(2, &["--max-connections", "3"], |address| {
        let mut clients: Vec<_> = (0..3).map(|_| Client::connect(address)).collect();
        clients.iter_mut().for_each(|client| drop(client.metadata()));
        assert!(Client::connect(address).is_closed());
        clients.pop();
        until("there is room", || {
            let mut client = Client::connect(address);
            let _ = client.0.write_all(&frame(&MetadataRequest::default()));
            client.try_receive::<MetadataRequest>()
        });
    });
}

#[test]
fn idle_and_stalled_connections_are_closed_but_not_a_waiting_fetch() {
    with_broker(1, &["--idle-timeout", "2s"], |address| {
        let mut waiting = Client::connect(address);
        waiting.create("t", 1, &[]);
        waiting.send(&fetch("t", 0, 0, i32::MAX));
        let (mut idle, mut stalled) = (Client::connect(address), Client::connect(address));
        stalled.0.write_all(&frame(&produce("t", 0, batch_of(&[0; 500])))[..300]).unwrap();
        assert!(idle.is_closed() && stalled.is_closed());

        assert_eq!(Client::connect(address).produce("t", 0, b"x"), (ErrorCode::NONE, 0));
        let response = waiting.try_receive::<FetchRequest>().unwrap();
        assert_eq!(response.responses[0].partitions[0].high_watermark, 1);
    });
}

#[test]
fn a_frame_that_could_never_fit_is_refused_by_its_size_alone() {
    for (memory, size) in [("1GiB", (100 << 20) + 1), ("8MiB", 4 << 20)] {
        with_broker(1, &["--memory", memory], |address| {
            let mut client = Client::connect(address);
            client.0.write_all(&i32::to_be_bytes(size)).unwrap();
            assert!(client.is_closed());
        });
    }
}

#[test]
fn small_requests_pass_while_large_ones_wait_for_memory() {
    with_broker(1, &["--memory", "32MiB"], |address| {
        let mut small = Client::connect(address);
        small.create("t", 2, &[]);
        let large = frame(&produce("t", 0, batch_of(&vec![9; 10 << 20])));
        let mut clients = [(); 3].map(|()| Client::connect(address));
        clients.iter_mut().for_each(|client| client.0.write_all(&large[..1000]).unwrap());
        (0..20).for_each(|n| assert_eq!(small.produce("t", 1, b"x"), (ErrorCode::NONE, n)));

        std::thread::scope(|scope| {
            for client in &mut clients {
                scope.spawn(|| {
                    client.0.write_all(&large[1000..]).unwrap();
                    assert_eq!(
                        outcome(client.try_receive::<ProduceRequest>().unwrap()).0,
                        ErrorCode::NONE
                    );
                });
            }
        });
        assert!(small.values("t", 0) == vec![vec![9; 10 << 20]; 3]);
    });
}

#[test]
fn a_batch_may_inflate_to_64_mib_and_no_further() {
    with_broker(1, &[], |address| {
        let mut client = Client::connect(address);
        client.create("t", 1, &[]);
        let mut send = |records| {
            let mut builder = BatchBuilder::new().compression(Compression::Zstd);
            (0..records).for_each(|_| builder.push(0, None, Some(&vec![0; 1 << 20]), &[]));
            outcome(client.call(&produce("t", 0, builder.finish())))
        };
        assert_eq!(
            [send(63), send(64)],
            [(ErrorCode::NONE, 0), (ErrorCode::MESSAGE_TOO_LARGE, -1)]
        );
    });
}

/// More requests than the mailboxes hold cross cores at once, and each core often runs dry.
#[test]
fn deep_pipelines_across_cores_keep_their_order() {
    with_broker(4, &[], |address| {
        Client::connect(address).create("t", 64, &[]);
        std::thread::scope(|scope| {
            for partition in 0..64 {
                scope.spawn(move || {
                    let mut client = Client::connect(address);
                    let burst = frame(&produce("t", partition, batch_of(b"x"))).repeat(300);
                    for round in 0..3 {
                        client.0.write_all(&burst).unwrap();
                        for offset in round * 300..(round + 1) * 300 {
                            let response = client.try_receive::<ProduceRequest>().unwrap();
                            assert_eq!(outcome(response), (ErrorCode::NONE, offset));
                        }
                    }
                });
            }
        });
    });
}

#[test]
fn automatic_creation_can_be_turned_off() {
    use millrace_protocol::messages::metadata::MetadataRequestTopic;

    for (flag, code) in
        [("true", ErrorCode::NONE), ("false", ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)]
    {
        with_broker(1, &["--auto-create-topics", flag], |address| {
            let topic = MetadataRequestTopic { name: Some("new".into()), ..Default::default() };
            let request = MetadataRequest {
                topics: Some(vec![topic]),
                allow_auto_topic_creation: true,
                ..Default::default()
            };
            assert_eq!(Client::connect(address).call(&request).topics[0].error_code, code);
        });
    }
}
