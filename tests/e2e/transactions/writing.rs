//! The order of one connection's requests, and the errors of each version.

use std::io::{Read, Write};

use bytes::Buf;
use millrace_protocol::messages::*;
use millrace_protocol::{ErrorCode, Output, Request, decode_response, encode_request};

use super::producer::{Producer, errors, insist, settled};
use crate::process::until;
use crate::secure::rig::{Secured, TlsClient};
use crate::secure::rules::scene::{call_at, errors_in};

type Receive = Box<dyn Fn(&mut TlsClient) -> String>;

/// Adds a request to `output`, and gives what reads the errors of its response.
fn queue<R: Request>(output: &mut Output, version: i16, request: &R) -> Receive {
    encode_request(output, version, 0, None, request);
    Box::new(move |client| {
        let mut size = [0; 4];
        client.0.read_exact(&mut size).unwrap();
        let mut frame = vec![0; u32::from_be_bytes(size) as usize];
        client.0.read_exact(&mut frame).unwrap();
        let response = decode_response::<R>(frame.into(), version, usize::MAX).unwrap();
        errors_in(&format!("{:?}", response.body))
    })
}

fn errors_at<R: Request>(client: &mut TlsClient, version: i16, request: &R) -> String {
    errors_in(&format!("{:?}", call_at(client, version, request)))
}

#[test]
fn whole_transactions_that_are_sent_at_once_keep_their_order() {
    let broker = Secured::start(&[]);
    let client = &mut broker.admin();
    client.create("t", 2, &[]);
    let producers = Vec::from_iter((0..12).map(|it| Producer::start(client, &format!("p{it}"))));
    let (mut output, mut answers) = (Output::new(), Vec::new());
    for (number, producer) in producers.iter().enumerate() {
        let is_old = number % 2 == 0;
        let (produce, end) = if is_old { (9, 3) } else { (12, 5) };
        if is_old {
            answers.push(queue(&mut output, 3, &producer.add(&[("t", 0), ("t", 1)])));
        }
        for index in 0..2 {
            answers.push(queue(
                &mut output,
                produce,
                &producer.produce("t", index, &producer.name),
            ));
        }
        answers.push(queue(&mut output, end, &producer.end(true)));
    }
    client.0.write_all(&output.copy_to_bytes(output.len())).unwrap();
    answers.iter().for_each(|receive| assert_eq!(receive(client), ""));
    let names = Vec::from_iter(producers.into_iter().map(|producer| producer.name));
    for index in 0..2 {
        assert_eq!(until("the markers are written", || settled(client, "t", index)), names);
    }
}

#[test]
fn each_version_gets_the_errors_that_it_knows() {
    let broker = Secured::start(&[]);
    let client = &mut broker.admin();
    client.create("t", 2, &[]);
    let old = Producer::start(client, "p");
    let producer = Producer::start(client, "p");
    assert_eq!((producer.id, producer.epoch), (old.id, old.epoch + 1));

    // It is the first to need the offsets topic.
    let other = Producer::start(client, "other");
    insist(client, &other.add_offsets("g"));
    insist(client, &other.commit("g", &["t"]));
    let (batch, offsets) = (producer.produce("t", 0, "x"), producer.commit("g", &["t"]));
    let unadded = ["INVALID_TXN_STATE", "TRANSACTION_ABORTABLE"];
    assert_eq!([10, 11].map(|version| errors_at(client, version, &batch)), unadded);
    assert_eq!([3, 4].map(|version| errors_at(client, version, &offsets)), unadded);
    let fenced = ["INVALID_PRODUCER_EPOCH", "PRODUCER_FENCED"];
    assert_eq!([1, 2].map(|version| errors_at(client, version, &old.add(&[("t", 0)]))), fenced);
    assert_eq!([1, 2].map(|version| errors_at(client, version, &old.add_offsets("g"))), fenced);
    assert_eq!([1, 2].map(|version| errors_at(client, version, &old.end(true))), fenced);
    assert_eq!(errors(client, &old.produce("t", 0, "x")), fenced[0]);
    assert_eq!(errors(client, &old.commit("g", &["t"])), fenced[0]);

    for (second, code) in [
        (("t", 2), "UNKNOWN_TOPIC_OR_PARTITION"),
        (("none", 0), "UNKNOWN_TOPIC_OR_PARTITION"),
        (("__consumer_offsets", 0), "TOPIC_AUTHORIZATION_FAILED"),
        (("__transaction_state", 0), "TOPIC_AUTHORIZATION_FAILED"),
    ] {
        let found = errors(client, &producer.add(&[("t", 0), second]));
        assert_eq!(found, format!("OPERATION_NOT_ATTEMPTED {code}"));
    }
    let mut mixed = batch.clone();
    mixed.topic_data.extend(other.produce("t", 1, "x").topic_data);
    let (nameless, nobody) =
        (Producer { name: String::new(), ..producer.clone() }, Producer { id: -1, ..old });
    for (found, expected) in [
        (errors(client, &mixed), "INVALID_PRODUCER_ID_MAPPING"),
        (
            errors(client, &producer.produce("__transaction_state", 0, "x")),
            "INVALID_TOPIC_EXCEPTION",
        ),
        (errors(client, &producer.marker("__transaction_state")), "INVALID_TOPIC_EXCEPTION"),
        (errors(client, &producer.marker("none")), "UNKNOWN_TOPIC_OR_PARTITION"),
        (errors(client, &nobody.marker("t")), "INVALID_REQUEST"),
        (errors(client, &producer.commit("g", &["none"])), "UNKNOWN_TOPIC_OR_PARTITION"),
        (errors(client, &producer.commit("", &["t"])), "INVALID_GROUP_ID"),
        (errors(client, &Producer::init("")), "INVALID_REQUEST"),
        (errors(client, &nameless.end(true)), "INVALID_REQUEST"),
        (errors(client, &nameless.commit("g", &["t"])), "INVALID_REQUEST"),
    ] {
        assert_eq!(found, expected);
    }
    let state = client.call(&Producer::describe("p")).transaction_states.remove(0);
    assert_eq!((state.transaction_state.as_str(), state.topics), ("Empty", Vec::new()));
    assert_eq!(client.fetch("t", 0, 0).high_watermark, 0);
}

#[test]
fn a_broker_tells_of_transactions_before_it_has_any() {
    let broker = Secured::start(&[]);
    let client = &mut broker.admin();
    let (client_software_name, client_software_version) = ("test".into(), "1".into());
    let versions = ApiVersionsRequest { client_software_name, client_software_version };
    for (version, supported) in [(3, vec![]), (4, vec![(0, 2)])] {
        let response = call_at(client, version, &versions);
        let ranges = response.supported_features.iter().map(|it| (it.min_version, it.max_version));
        assert_eq!(Vec::from_iter(ranges), supported);
        let [level] = &response.finalized_features[..] else { panic!("{response:?}") };
        assert_eq!((level.name.as_str(), level.max_version_level), ("transaction.version", 2));
        assert!(response.finalized_features_epoch >= 0);
    }

    let state_filters = vec!["Ongoing".into(), "Odd".into()];
    let mut list = ListTransactionsRequest { state_filters, ..Default::default() };
    let listed = client.call(&list);
    assert_eq!(
        (listed.error_code, listed.unknown_state_filters),
        (ErrorCode::NONE, vec!["Odd".into()])
    );
    list.transactional_id_pattern = Some("(".into());
    assert_eq!(errors(client, &list), "INVALID_REGULAR_EXPRESSION");
    assert_eq!(errors(client, &Producer::init("p")), "NOT_COORDINATOR");

    let name = Some("__transaction_state".into());
    let topics = Some(vec![metadata::MetadataRequestTopic { name, ..Default::default() }]);
    let mut ask =
        MetadataRequest { topics, allow_auto_topic_creation: false, ..Default::default() };
    assert_eq!(errors(client, &ask), "UNKNOWN_TOPIC_OR_PARTITION");
    ask.allow_auto_topic_creation = true;
    let topic = client.call(&ask).topics.remove(0);
    assert_eq!((topic.is_internal, topic.partitions.len()), (true, 50));
}

#[test]
fn nothing_transactional_reaches_a_log_before_there_is_a_transactions_topic() {
    let broker = Secured::start(&[]);
    let client = &mut broker.admin();
    client.create("t", 1, &[]);
    let producer = Producer { name: "x".repeat(1025), id: 5, epoch: 0 };
    assert_eq!(errors(client, &producer.produce("t", 0, "x")), "INVALID_REQUEST");
    assert!(client.partitions("__transaction_state").is_empty());
    assert_eq!(errors(client, &producer.marker("t")), "");
    assert!(!client.partitions("__transaction_state").is_empty());
}
