//! Flags, environment variables and the configuration file.

use std::fs;

use crate::client::Client;
use crate::process::{Process, broker_command, check_refusal, directory};

fn partitions_of_a_new_topic(command: &mut std::process::Command, topic: &str) -> usize {
    let mut broker = Process::spawn(command);
    let mut client = Client::connect(&broker.address());
    client.create(topic, -1, &[]);
    let topics = client.metadata().topics;
    topics.iter().find(|found| found.name.as_deref() == Some(topic)).unwrap().partitions.len()
}

#[test]
fn a_flag_beats_the_environment_which_beats_the_file() {
    let data = directory();
    let file = data.path().join("broker.toml");
    let command = || broker_command(&data.path().join("data"), 1);
    assert_eq!(partitions_of_a_new_topic(&mut command(), "default"), 1);

    let text = "\u{feff}# saved on Windows\r\npartitions = 2\r\nidle_timeout = \"1m\"\r\n";
    fs::write(&file, text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap();
    assert_eq!(partitions_of_a_new_topic(command().env("MILLRACE_CONFIG", &file), "utf-16"), 2);

    fs::write(&file, text).unwrap();
    let mut command = command();
    assert_eq!(partitions_of_a_new_topic(command.arg("--config").arg(&file), "file"), 2);
    assert_eq!(
        partitions_of_a_new_topic(command.env("MILLRACE_PARTITIONS", "3"), "environment"),
        3
    );
    assert_eq!(partitions_of_a_new_topic(command.args(["--partitions", "4"]), "flag"), 4);
}

#[test]
fn the_advertised_address_is_what_clients_are_told() {
    let (data, port) = (directory(), crate::durability::steady_port());
    for (advertise, told) in [("127.0.0.2:1234", 1234), ("127.0.0.2", port)] {
        let flags = ["--advertise", advertise, "--port", &port.to_string()];
        let mut broker = Process::spawn(broker_command(data.path(), 1).args(flags));
        assert_eq!(broker.address(), format!("127.0.0.2:{told}"));
        let node = Client::connect(&format!("127.0.0.1:{port}")).metadata().brokers.remove(0);
        assert_eq!((node.host.as_str(), node.port), ("127.0.0.2", told.into()));
    }
}

#[test]
fn a_bad_setting_is_named_with_its_source() {
    let data = directory();
    let command = || broker_command(data.path(), 1);
    for (flags, words) in [
        (["--port", "70000"], ["--port", "0 to 65535"]),
        (["--broker-id", "-1"], ["--broker-id", "from 0"]),
        (["--partitions", "0"], ["--partitions", "from 1"]),
        (["--cores", "1-0"], ["--cores", "0,2-3"]),
        (["--cores", "1023"], ["CPU 1023", "--cores"]),
        (["--memory", "lots"], ["--memory", "512MiB"]),
        (["--memory", "1MiB"], ["too little", "--memory 8MiB"]),
        (["--host", "localhost:9092"], ["--host", "without a port"]),
        (["--prot", "1"], ["--prot", "did you mean --port"]),
        (["--data-dir", "/dev/null/data"], ["/dev/null/data", "--data-dir"]),
        (["--config", "absent.toml"], ["absent.toml", "--config"]),
    ] {
        check_refusal(command().args(flags), &words);
    }
    check_refusal(command().env("MILLRACE_MEMORY", "lots"), &["MILLRACE_MEMORY", "512MiB"]);

    let file = data.path().join("broker.toml");
    for (text, words) in [
        ("\nhost = localhost", "line 2"),
        ("prot = 1", "no setting \"prot\""),
        ("partitions = 1.5", "whole number"),
        ("memory = \"lots\"", "512MiB"),
        ("data-dir = \"a\"\ndata_dir = \"b\"", "twice"),
    ] {
        fs::write(&file, text).unwrap();
        check_refusal(command().arg("--config").arg(&file), &["broker.toml", words]);
    }
}
