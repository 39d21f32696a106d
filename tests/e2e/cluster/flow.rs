//! A cluster on one machine, started with no more than the documented arguments.

use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use super::console::{Console, Listing};
use super::load::Load;
use crate::client::Client;
use crate::process::{BROKER, OBSERVER, Process, directory, take_turn};

const PORTS: [u16; 6] = [5555, 5556, 5557, 9092, 9093, 9094];

/// The brokers, and the observers with the first one first.
fn start(folder: &Path) -> ([Process; 3], [Process; 3]) {
    let run = |program, arguments: &[&str]| {
        Process::spawn(Command::new(program).args(arguments).current_dir(folder))
    };
    let mut brokers = [(); 3].map(|()| run(BROKER, &["localhost:5555"]));
    brokers.iter_mut().for_each(|broker| drop(broker.line_after("waiting for an observer")));
    let follow = ["-f", "localhost:5555"];
    let mut observers = [run(OBSERVER, &[]), run(OBSERVER, &follow), run(OBSERVER, &follow)];
    observers.iter_mut().for_each(|observer| drop(observer.line_after("ready for commands")));
    let mut addresses = brokers.each_mut().map(Process::address);
    addresses.sort();
    assert_eq!(addresses, ["localhost:9092", "localhost:9093", "localhost:9094"]);
    (brokers, observers)
}

/// The cluster's id, and each member's id and address.
fn identities(all: &Listing) -> Vec<Value> {
    let members = all.rows("observers").iter().chain(all.rows("brokers"));
    let members = members.flat_map(|row| [&row["id"], &row["address"]]);
    members.chain([&all.0["notes"]]).cloned().collect()
}

#[test]
fn six_commands_make_a_cluster_that_survives_a_restart() {
    let _turn = take_turn();
    if let Some(port) = PORTS.iter().find(|port| TcpListener::bind(("127.0.0.1", **port)).is_err())
    {
        return eprintln!("skipped, since another program has port {port}");
    }
    let (folder, console) = (directory(), Console::at("localhost:5555".into()));
    // What a standalone broker leaves in the folder must not get in the way.
    let mut standalone = Process::spawn(Command::new(BROKER).current_dir(folder.path()));
    Client::connect(&standalone.address()).create("earlier", 1, &[]);
    standalone.stop();

    let (brokers, mut observers) = start(folder.path());
    console.until_whole(3, 3);
    for (observer, line, answer) in [
        (0, "CREATE TOPIC orders", "OK"),
        (1, "create  partition orders;\r", "OK"),
        (2, "CREATE PARTITION orders", "OK"),
        (0, "DELETE TOPIC orders", "ERR: "),
        (1, "DELETE PARTITION orders 1", "OK"),
        (2, "CRAETE TOPIC other", "ERR: "),
        (0, "LIST orders", "OK"),
        (1, "CREATE TOPIC spare", "OK"),
        (2, "DELETE TOPIC spare", "OK"),
        (0, "HELP", "OK"),
    ] {
        let last = observers[observer].answer_to(line);
        assert!(last.starts_with(answer), "{line}: {last}");
    }
    let mut load = Load::start_at("localhost:9092");
    let before = console.until_whole(3, 3);
    assert_eq!(before.rows("topics").len(), 2);
    assert!(before.rows("partitions").iter().all(|row| row["isr"].as_array().unwrap().len() == 3));
    for broker in brokers {
        assert_eq!(broker.output().matches("waiting for an observer").count(), 1);
        broker.stop();
    }
    for mut observer in observers {
        assert_eq!(observer.answer_to("EXIT"), "OK");
        assert_eq!(observer.wait().code(), Some(0));
    }

    let _running = start(folder.path());
    let after = console.until_whole(3, 3);
    assert_eq!(identities(&after), identities(&before));
    assert_eq!(after.rows("topics"), before.rows("topics"));
    load.advance();
    load.verify();
}
