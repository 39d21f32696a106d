//! Flags, environment variables and the configuration file.

use std::fs;

use millrace_protocol::messages::*;

use crate::client::Client;
use crate::process::{Process, broker_command, check_refusal, directory, until};
use crate::transactions::producer::{Producer, errors, insist};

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
fn the_settings_of_transactions_hold_and_are_shown_under_kafkas_names() {
    let data = directory();
    let flags = ["--transaction-max-timeout", "1m", "--transactional-id-expiry", "500ms"];
    let mut broker = Process::spawn(broker_command(data.path(), 1).args(flags));
    let client = &mut Client::connect(&broker.address());
    insist(client, &Producer::find("p"));
    let init = |ms| InitProducerIdRequest { transaction_timeout_ms: ms, ..Producer::init("p") };
    insist(client, &init(60_000));
    assert_eq!(errors(client, &init(60_001)), "INVALID_TRANSACTION_TIMEOUT");
    until("the id expires", || {
        (errors(client, &Producer::describe("p")) == "TRANSACTIONAL_ID_NOT_FOUND").then_some(())
    });

    let resource = describe_configs::DescribeConfigsResource {
        resource_type: 4,
        resource_name: client.metadata().controller_id.to_string(),
        configuration_keys: None,
    };
    let request = DescribeConfigsRequest { resources: vec![resource], ..Default::default() };
    let settings = client.call(&request).results.remove(0).configs;
    for (name, value) in [
        ("transaction.max.timeout.ms", "60000"),
        ("transactional.id.expiration.ms", "500"),
        ("transaction.state.log.num.partitions", "50"),
        ("transaction.state.log.replication.factor", "1"),
        ("transaction.state.log.min.isr", "1"),
        ("transaction.state.log.segment.bytes", "8388608"),
    ] {
        let shown = settings.iter().find(|it| it.name == name).and_then(|it| it.value.as_deref());
        assert_eq!(shown, Some(value), "{name}");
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
        (["--transaction-max-timeout", "0s"], ["--transaction-max-timeout", "30s"]),
        (["--transactional-id-expiry", "7"], ["--transactional-id-expiry", "30s"]),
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
