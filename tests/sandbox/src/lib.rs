//! Internal to Millrace: a broker for the examples in the client's documentation.

use std::error::Error;
use std::sync::mpsc;
use std::time::Duration;

use millrace_broker::{Notice, Settings};
use rustix::process::{Signal, getpid, kill_process};
use rustix::thread::sched_getcpu;

/// It only keeps a broken example from hanging.
const PATIENCE: Duration = Duration::from_secs(90);

/// Runs `example` with the address of a new broker. That stops on a signal to the whole process,
/// which suits a doctest, since each has its own.
///
/// # Panics
/// If the example fails.
pub fn run(example: impl AsyncFnOnce(&str) -> Result<(), Box<dyn Error>>) {
    let data = tempfile::tempdir().expect("a temporary directory can be made");
    let settings = Settings {
        observers: Vec::new(),
        retry_interval: Duration::from_secs(1),
        rack: None,
        broker_id: None,
        host: "127.0.0.1".to_owned(),
        port: Some(0),
        advertise: None,
        internal_port: Some(0),
        observer_port: Some(0),
        policy: None,
        data_dir: data.path().to_owned(),
        partitions: 1,
        auto_create_topics: true,
        cpus: Some(vec![sched_getcpu()]),
        memory_bytes: Some(64 << 20),
        max_connections: 100,
        idle_timeout: PATIENCE,
        scrub_rate: 0,
        scrub_interval: Duration::MAX,
        groups: Default::default(),
        access: Default::default(),
        trust: Default::default(),
        http: Default::default(),
    };
    let (sender, ready) = mpsc::channel();
    let broker = std::thread::spawn(move || {
        let listen = move |notice: Notice<'_>| {
            if let Notice::Ready(address) = notice {
                _ = sender.send(address.to_string());
            }
        };
        millrace_broker::run(&settings, listen).expect("the broker runs");
    });
    let address = ready.recv().expect("the broker starts");

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = runtime
        .expect("a runtime can be made")
        .block_on(async { tokio::time::timeout(PATIENCE, example(&address)).await });
    kill_process(getpid(), Signal::TERM).expect("a process may signal itself");
    broker.join().expect("the broker stops");
    outcome.expect("the example ends").expect("the example succeeds");
}
