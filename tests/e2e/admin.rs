//! Growing and describing topics, and changing settings while the broker runs.

use millrace_protocol::ErrorCode;
use millrace_protocol::messages::create_partitions::CreatePartitionsTopic;
use millrace_protocol::messages::describe_configs::{
    DescribeConfigsResource, DescribeConfigsResult,
};
use millrace_protocol::messages::describe_topic_partitions::{Cursor, TopicRequest};
use millrace_protocol::messages::incremental_alter_configs::{
    AlterConfigsResource, AlterableConfig,
};
use millrace_protocol::messages::metadata::MetadataRequestTopic;
use millrace_protocol::messages::*;

use crate::client::Client;
use crate::process::{Process, broker_command, directory};

type Resource<'a> = (i8, &'a str);
type Edit<'a> = (&'a str, i8, Option<&'a str>);

const TOPIC: Resource<'_> = (2, "t");
const CLUSTER: Resource<'_> = (4, "");
const BROKER: Resource<'_> = (4, "1");
const GROUP: Resource<'_> = (32, "g");
const DELETE: i8 = 1;

fn set<'a>(name: &'a str, value: &'a str) -> Edit<'a> {
    (name, 0, Some(value))
}

fn start(data: &std::path::Path) -> (Process, Client) {
    let mut broker = Process::spawn(broker_command(data, 2).args(["--partitions", "3"]));
    let client = Client::connect(&broker.address());
    (broker, client)
}

fn alter(client: &mut Client, all: &[(Resource<'_>, &[Edit<'_>])]) -> Vec<ErrorCode> {
    let config = |&(name, config_operation, value): &Edit<'_>| AlterableConfig {
        name: name.into(),
        config_operation,
        value: value.map(Into::into),
    };
    let resources = all.iter().map(|&((resource_type, name), edits)| AlterConfigsResource {
        resource_type,
        resource_name: name.into(),
        configs: edits.iter().map(config).collect(),
    });
    let request =
        IncrementalAlterConfigsRequest { resources: resources.collect(), validate_only: false };
    client.call(&request).responses.iter().map(|row| row.error_code).collect()
}

fn describe(
    client: &mut Client,
    (kind, name): Resource<'_>,
    keys: &[&str],
) -> DescribeConfigsResult {
    let resources = vec![DescribeConfigsResource {
        resource_type: kind,
        resource_name: name.into(),
        configuration_keys: Some(keys.iter().map(|&key| key.into()).collect()),
    }];
    let request =
        DescribeConfigsRequest { resources, include_synonyms: true, ..Default::default() };
    client.call(&request).results.remove(0)
}

/// Each setting as its synonyms, `name=value@source`, of which the first must be in force.
fn layers(client: &mut Client, resource: Resource<'_>, keys: &[&str]) -> Vec<String> {
    let lines = describe(client, resource, keys).configs.into_iter().map(|setting| {
        let first = &setting.synonyms[0];
        assert_eq!((&setting.value, setting.config_source), (&first.value, first.source));
        let layers = setting.synonyms.into_iter();
        Vec::from_iter(layers.map(|it| format!("{}={}@{}", it.name, it.value.unwrap(), it.source)))
    });
    lines.map(|layers| layers.join(" ")).collect()
}

#[test]
fn settings_act_at_once_and_survive_a_crash() {
    let data = directory();
    let (broker, mut client) = start(data.path());
    client.create("t", 2, &[("flush.ms", "1")]);
    client.create("other", 2, &[]);
    let fits = |client: &mut Client, topic| {
        [0, 1].map(|index| client.produce(topic, index, &[0; 2000]).0 == ErrorCode::NONE)
    };
    let changes: [(_, &[_]); 2] = [
        (CLUSTER, &[set("message.max.bytes", "1000")]),
        (GROUP, &[set("consumer.session.timeout.ms", "6000")]),
    ];
    assert_eq!(alter(&mut client, &changes), [ErrorCode::NONE; 2]);
    assert_eq!(fits(&mut client, "t"), [false; 2]);

    for (validate_only, expected) in [(true, false), (false, true)] {
        let (name, value) = ("max.message.bytes".into(), Some("3000".into()));
        let resources = vec![alter_configs::AlterConfigsResource {
            resource_type: TOPIC.0,
            resource_name: TOPIC.1.into(),
            configs: vec![alter_configs::AlterableConfig { name, value }],
        }];
        let response = client.call(&AlterConfigsRequest { resources, validate_only });
        assert_eq!(response.responses[0].error_code, ErrorCode::NONE);
        assert_eq!(fits(&mut client, "t"), [expected; 2]);
    }

    drop(broker);
    let (_broker, mut client) = start(data.path());
    assert_eq!([fits(&mut client, "t"), fits(&mut client, "other")], [[true; 2], [false; 2]]);
    let inherited = "message.max.bytes=1000@3 message.max.bytes=11534336@5";
    let expected = [
        format!("log.flush.interval.ms={}@5", i64::MAX),
        format!("max.message.bytes=3000@1 {inherited}"),
    ];
    assert_eq!(layers(&mut client, TOPIC, &["max.message.bytes", "flush.ms", "no.such"]), expected);
    assert_eq!(layers(&mut client, CLUSTER, &[]), ["message.max.bytes=1000@3"]);
    let keys = ["message.max.bytes", "num.partitions"];
    assert_eq!(layers(&mut client, BROKER, &keys), [inherited, "num.partitions=3@4"]);
    let described = describe(&mut client, BROKER, &keys).configs;
    let kinds = Vec::from_iter(described.iter().map(|it| (it.read_only, it.config_type)));
    assert_eq!(kinds, [(false, 3), (true, 3)]);
    assert_eq!(
        layers(&mut client, GROUP, &["consumer.session.timeout.ms"]),
        ["consumer.session.timeout.ms=6000@8 group.consumer.session.timeout.ms=45000@5"]
    );

    let mut list = |types: &[i8]| {
        let response = client.call(&ListConfigResourcesRequest { resource_types: types.into() });
        let names = response.config_resources.into_iter().map(|it| it.resource_name);
        (response.error_code, Vec::from_iter(names).join(" "))
    };
    assert_eq!(list(&[]), (ErrorCode::NONE, "g 1 other t".into()));
    assert_eq!(list(&[32, 16]), (ErrorCode::NONE, "g".into()));
    assert_eq!(list(&[2, 3]), (ErrorCode::UNSUPPORTED_VERSION, String::new()));
}

#[test]
fn bad_requests_about_settings_get_kafkas_errors() {
    let data = directory();
    let (_broker, mut client) = start(data.path());
    client.create("t", 1, &[]);
    let (good, invalid) = (set("retention.ms", "1"), ErrorCode::INVALID_REQUEST);
    let cases: [(_, &[_], _); 12] = [
        (TOPIC, &[good, set("no.such", "1")], ErrorCode::INVALID_CONFIG),
        (TOPIC, &[good, ("flush.ms", 2, Some("1"))], ErrorCode::INVALID_CONFIG),
        (TOPIC, &[good, good], invalid),
        (TOPIC, &[good, ("flush.ms", 0, None)], invalid),
        (TOPIC, &[good, ("flush.ms", 4, Some("1"))], invalid),
        ((2, "nowhere"), &[good], ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
        (CLUSTER, &[set("num.partitions", "1")], invalid),
        (BROKER, &[set("log.retention.ms", "1")], invalid),
        (BROKER, &[("leader.replication.throttled.rate", DELETE, None)], ErrorCode::NONE),
        ((4, "2"), &[], invalid),
        ((32, ""), &[], invalid),
        ((3, "t"), &[], invalid),
    ];
    for (resource, edits, expected) in cases {
        assert_eq!(alter(&mut client, &[(resource, edits)]), [expected], "{resource:?} {edits:?}");
    }
    let twice: [(_, &[_]); 3] = [(TOPIC, &[good]), (CLUSTER, &[]), (TOPIC, &[])];
    assert_eq!(alter(&mut client, &twice), [invalid, ErrorCode::NONE]);
    assert_eq!(layers(&mut client, TOPIC, &["retention.ms"]), ["log.retention.ms=604800000@5"]);

    let described = [(2, "nowhere"), (2, "a b"), (4, "2"), (8, "1")]
        .map(|resource| describe(&mut client, resource, &[]).error_code);
    let (unknown, bad) =
        (ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, ErrorCode::INVALID_TOPIC_EXCEPTION);
    assert_eq!(described, [unknown, bad, invalid, invalid]);
}

#[test]
fn topics_grow_and_are_described_in_pages() {
    let data = directory();
    let (_broker, mut client) = start(data.path());
    ["a", "b", "c"].into_iter().for_each(|name| client.create(name, 2, &[]));
    let topics = [("b", 5), ("c", 3), ("a", 2), ("c", 4), ("d", 2)]
        .map(|(name, count)| CreatePartitionsTopic { name: name.into(), count, assignments: None });
    let grown =
        client.call(&CreatePartitionsRequest { topics: topics.into(), ..Default::default() });
    let codes = Vec::from_iter(grown.results.iter().map(|row| row.error_code.0));
    assert_eq!(codes, [0, 42, 37, 3]);
    assert_eq!(client.produce("b", 4, b"x"), (ErrorCode::NONE, 0));

    let mut pages = |names: &[&str], response_partition_limit, mut cursor| {
        let topics = Vec::from_iter(names.iter().map(|&name| TopicRequest { name: name.into() }));
        let mut text = String::new();
        loop {
            let topics = topics.clone();
            let request =
                DescribeTopicPartitionsRequest { topics, response_partition_limit, cursor };
            let page = client.call(&request);
            for topic in page.topics {
                text += &topic.name.unwrap();
                text.extend(topic.partitions.iter().map(|it| it.partition_index.to_string()));
                text.extend((topic.error_code.0 != 0).then(|| format!("!{}", topic.error_code.0)));
            }
            cursor = page.next_cursor;
            if cursor.is_none() {
                return text;
            }
            text += " ";
        }
    };
    let from =
        |name: &str, partition_index| Some(Cursor { topic_name: name.into(), partition_index });
    assert_eq!(pages(&[], 2000, None), "a01b01234c01");
    assert_eq!(pages(&[], 2, None), "a01 b01 b23 b4c0 c1");
    assert_eq!(pages(&["d", "a", "?", "a"], -5, None), "?!17a0 a1 d!3");
    assert_eq!(pages(&[], 9, from("b", i32::MAX)), "bc01");
    assert_eq!(pages(&[], 9, from("bb", 1)), "c01");
    assert_eq!(pages(&[], 9, from("b", -1)), "b!42");
    assert_eq!(pages(&["a", "c"], 9, from("b", 0)), "a!42c!42");
}

#[test]
fn asking_for_the_offsets_topic_creates_it_as_the_clusters_own() {
    let data = directory();
    let (_broker, mut client) = start(data.path());
    let mut ask = |allow_auto_topic_creation| {
        let name = Some("__consumer_offsets".into());
        let topics = Some(vec![MetadataRequestTopic { name, ..Default::default() }]);
        let request = MetadataRequest { topics, allow_auto_topic_creation, ..Default::default() };
        let topic = client.call(&request).topics.remove(0);
        (topic.error_code, topic.is_internal, topic.partitions.len())
    };
    assert_eq!(ask(false), (ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, false, 0));
    assert_eq!(ask(true), (ErrorCode::NONE, true, 50));
}
