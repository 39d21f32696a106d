//! What was acknowledged is there after any stop.

use std::fs;
use std::io::Write;
use std::net::TcpListener;
use std::path::Path;

use millrace_loadgen::{Control, Options, run_with};
use millrace_protocol::messages::{FetchRequest, ProduceRequest};
use millrace_protocol::{ErrorCode, batch};
use rustix::process::Signal;

use crate::client::{Client, batch_of, fetch, frame, outcome, produce};
use crate::process::{PATIENCE, Process, broker_command, directory, until};

/// A port to restart on. It lies below those that the kernel hands out, so nobody takes it meanwhile.
pub(crate) fn steady_port() -> u16 {
    static NEXT: std::sync::atomic::AtomicU16 = std::sync::atomic::AtomicU16::new(0);
    let first = 20_000 + (std::process::id() % 100) as u16 * 100;
    let ports =
        std::iter::repeat_with(|| first + NEXT.fetch_add(1, std::sync::atomic::Ordering::Relaxed));
    ports.take(1000).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

#[test]
fn kills_under_load_and_other_core_counts_lose_nothing() {
    let (data, port) = (directory(), steady_port().to_string());
    // Little memory and small segments bring eviction, checkpoints and rolls into a short run.
    let start = |cores| {
        Process::spawn(
            broker_command(data.path(), cores).args(["--port", &port, "--memory", "64MiB"]),
        )
    };
    let mut broker = start(2);
    let address = broker.address();
    let load = |topic: &str, record_size, rate| Options {
        topic: topic.into(),
        partitions: Some(12),
        topic_config: vec![("segment.bytes".into(), "1048576".into())],
        producers: 3,
        consumers: 2,
        record_size,
        rate: Some(rate),
        duration: Some(PATIENCE * 5),
        timeout: PATIENCE,
        verify: true,
        quiet: true,
        ..Options::new(&address)
    };
    let loads = [(load("journalled", 700, 8000), 2000), (load("bypassing", 200_000, 60), 15)];
    let controls = [Control::default(), Control::default()];

    std::thread::scope(|scope| {
        let runs = [0, 1].map(|n| {
            scope.spawn({
                let (options, control) = (&loads[n].0, &controls[n]);
                move || run_with(options, control)
            })
        });
        for cores in [2, 4, 1, 3, 1, 2] {
            for n in 0..2 {
                let goal = controls[n].acknowledged() + loads[n].1;
                until("the load goes on", || {
                    (controls[n].acknowledged() >= goal || runs[n].is_finished()).then_some(())
                });
            }
            // The successor starts while the kernel is still taking its predecessor down.
            broker.signal(Signal::KILL);
            broker = start(cores);
            broker.address();
        }
        controls.iter().for_each(Control::stop);
        for run in runs {
            let report = run.join().unwrap().unwrap();
            assert!(report.verification.is_some() && report.broken_connections > 0);
        }
    });
    broker.stop();
}

#[test]
fn a_signal_lets_requests_in_flight_finish() {
    for signal in [Signal::TERM, Signal::INT] {
        let data = directory();
        let mut broker = Process::spawn(&mut broker_command(data.path(), 2));
        let (mut writer, mut reader) =
            (Client::connect(&broker.address()), Client::connect(&broker.address()));
        writer.create("t", 2, &[]);
        // One write, so that the answer to the first request shows that the broker has the second.
        reader
            .0
            .write_all(&[frame(&fetch("t", 1, 0, 0)), frame(&fetch("t", 1, 0, i32::MAX))].concat())
            .unwrap();
        reader.try_receive::<FetchRequest>().unwrap();
        writer.0.write_all(&frame(&produce("t", 0, batch_of(b"x"))).repeat(400)).unwrap();
        writer.try_receive::<ProduceRequest>().unwrap();

        broker.signal(signal);
        let answers: Vec<_> =
            std::iter::from_fn(|| writer.try_receive::<ProduceRequest>().map(outcome)).collect();
        assert!(
            answers.iter().copied().eq((1..).take(answers.len()).map(|n| (ErrorCode::NONE, n)))
        );
        assert!(reader.try_receive::<FetchRequest>().is_some(), "a waiting fetch is answered");
        assert_eq!(broker.wait().code(), Some(0));

        let mut broker = Process::spawn(&mut broker_command(data.path(), 1));
        let stored = Client::connect(&broker.address()).values("t", 0);
        assert_eq!(stored.len(), answers.len() + 1, "exactly what was answered is stored");
    }
}

#[test]
fn a_backlog_is_read_whole_and_from_anywhere_though_it_is_read_ahead() {
    let data = directory();
    let mut broker = Process::spawn(&mut broker_command(data.path(), 1));
    let mut client = Client::connect(&broker.address());
    client.create("t", 1, &[]);
    let values = Vec::from_iter((0..20).map(|number| vec![number; 300_000]));
    values.iter().for_each(|value| assert_eq!(client.produce("t", 0, value).0, ErrorCode::NONE));
    broker.stop();

    let mut broker = Process::spawn(&mut broker_command(data.path(), 1));
    let mut client = Client::connect(&broker.address());
    for offset in [0, 3, 3, 4, 0, 19, 6] {
        let records = client.fetch("t", 0, offset).records.concat();
        let bases = batch::split(&records).map(|(header, _)| header.base_offset().0);
        assert_eq!(Vec::from_iter(bases), Vec::from_iter(offset..20.min(offset + 3)));
    }
    assert!(client.values("t", 0) == values);
}

fn replicas(data: &Path) -> usize {
    fs::read_dir(data.join("replicas")).unwrap().count()
}

#[test]
fn a_deleted_topic_leaves_no_files_even_if_the_journal_brings_them_back() {
    let data = directory();
    let mut broker = Process::spawn(&mut broker_command(data.path(), 2));
    let mut client = Client::connect(&broker.address());
    for topic in ["kept", "gone"] {
        client.create(topic, 2, &[]);
        assert_eq!(client.produce(topic, 0, b"small").0, ErrorCode::NONE);
        assert_eq!(client.produce(topic, 1, &[7; 300_000]).0, ErrorCode::NONE);
    }
    client.delete("gone");
    until("the files are gone", || (replicas(data.path()) == 1).then_some(()));
    drop(broker);

    let mut broker = Process::spawn(&mut broker_command(data.path(), 2));
    let mut client = Client::connect(&broker.address());
    until("the files are gone again", || (replicas(data.path()) == 2).then_some(()));
    assert_eq!(client.values("kept", 0), [b"small"]);
    assert_eq!(client.values("kept", 1), [[7; 300_000]]);
}

#[test]
fn damage_stops_only_its_own_partition() {
    let data = directory();
    let mut broker = Process::spawn(&mut broker_command(data.path(), 1));
    let mut client = Client::connect(&broker.address());
    client.create("t", 3, &[]);
    (0..3).for_each(|partition| assert_eq!(client.produce("t", partition, &[7; 20_000]).1, 0));
    broker.stop();
    let segment = |replica: u8| data.path().join(format!("replicas/{replica}/{:020}.log", 0));
    fs::remove_file(segment(1)).unwrap();
    let mut flipped = fs::read(segment(2)).unwrap();
    flipped[1000] ^= 1;
    fs::write(segment(2), flipped).unwrap();

    let mut broker = Process::spawn(&mut broker_command(data.path(), 1));
    let mut client = Client::connect(&broker.address());
    assert_eq!(client.produce("t", 0, b"x"), (ErrorCode::KAFKA_STORAGE_ERROR, -1));
    assert_eq!(client.fetch("t", 1, 0).error_code, ErrorCode::KAFKA_STORAGE_ERROR);
    assert_eq!(client.values("t", 2), [[7; 20_000]]);
    assert!(broker.line_after("partition t-0 is offline: ").contains("the file is missing"));
    assert!(broker.line_after("partition t-1 is offline: ").contains(segment(2).to_str().unwrap()));
}
