use std::sync::Arc;
use std::time::Duration;

use expect_test::expect;

use super::*;

const BROKER: GroupTimes = GroupTimes {
    session_timeout: Duration::from_secs(45),
    heartbeat_interval: Duration::from_secs(1),
};

pub(super) fn topic(name: &str) -> Resource {
    Resource::Topic(name.into())
}

pub(super) fn group(id: &str) -> Resource {
    Resource::Group { id: id.into(), broker: BROKER }
}

/// Each edit is `name=value`, `name+=items`, `name-=items`, or a bare name to delete.
pub(super) fn alteration(resource: Resource, edits: &str) -> Alteration {
    let edit = |text: &str| {
        let Some((name, value)) = text.split_once('=') else { return (text.into(), Edit::Delete) };
        match (name.strip_suffix('+'), name.strip_suffix('-')) {
            (Some(name), _) => (name.into(), Edit::Append(value.into())),
            (_, Some(name)) => (name.into(), Edit::Subtract(value.into())),
            _ => (name.into(), Edit::Set(value.into())),
        }
    };
    Alteration { resource, replaces: false, edits: edits.split_whitespace().map(edit).collect() }
}

impl Rig {
    pub(super) fn alter_all(
        &mut self,
        alterations: Vec<Alteration>,
        validate_only: bool,
    ) -> Vec<Result<(), AlterError>> {
        let command = Command::AlterSettings { alterations, validate_only };
        let Outcome::SettingsAltered(results) = self.apply(command) else { panic!() };
        results
    }

    pub(super) fn alter(&mut self, resource: Resource, edits: &str) -> Result<(), AlterError> {
        self.alter_all(vec![alteration(resource, edits)], false).remove(0)
    }

    pub(super) fn settings(&self, topic: &str) -> &TopicSettings {
        &self.cluster.topic(topic).unwrap().settings
    }
}

fn with_topics() -> Rig {
    let mut rig = Rig::with_brokers(&[1]);
    rig.create_all(vec![NewTopic::new("a", 1), NewTopic::new("b", 1)], false);
    rig
}

#[test]
fn edits_of_a_topic() {
    let mut rig = with_topics();
    let steps = [
        "retention.ms=5 cleanup.policy+=compact",
        "cleanup.policy+=delete,compact",
        "cleanup.policy-=delete retention.ms no.such",
        "cleanup.policy-=compact",
        "flush.ms=1 cleanup.policy+=shred",
        "flush.ms=1 retention.ms+=5",
        "flush.ms=1 log.retention.ms=5",
        "flush.ms=1 remote.storage.enable=true",
        "max.compaction.lag.ms=10 cleanup.policy",
        "min.compaction.lag.ms=11",
        "min.compaction.lag.ms=11 max.compaction.lag.ms=11",
    ];
    let lines = steps.map(|edits| {
        let before = rig.cluster.clone();
        match rig.alter(topic("a"), edits) {
            Ok(()) => format!("{:?}\n", rig.settings("a").own()),
            Err(error) => {
                assert!(rig.cluster == before);
                format!("{error}\n")
            }
        }
    });
    expect![[r#"
        {"cleanup.policy": "delete,compact", "retention.ms": "5"}
        {"cleanup.policy": "delete,compact", "retention.ms": "5"}
        {"cleanup.policy": "compact"}
        {"cleanup.policy": ""}
        "shred" is not a valid cleanup.policy: expected a list of compact and delete
        retention.ms is not a list, so nothing can be appended to it or subtracted from it
        there is no topic setting named "log.retention.ms"
        remote.storage.enable=true is not supported, because there is no tiered storage: leave the setting out
        {"max.compaction.lag.ms": "10"}
        min.compaction.lag.ms (11) cannot exceed max.compaction.lag.ms (10)
        {"max.compaction.lag.ms": "11", "min.compaction.lag.ms": "11"}
    "#]].assert_eq(&lines.concat());
}

#[test]
fn each_resource_succeeds_or_fails_alone_and_a_rehearsal_changes_nothing() {
    let mut rig = with_topics();
    let all = ["a", "nowhere", "b"].map(|name| alteration(topic(name), "retention.bytes=7"));
    for (validate_only, bytes) in [(true, None), (false, Some(7))] {
        let results = rig.alter_all(all.to_vec(), validate_only);
        assert_eq!(results, [Ok(()), Err(AlterError::UnknownTopic), Ok(())]);
        assert_eq!(["a", "b"].map(|name| rig.settings(name).retention_bytes), [bytes; 2]);
    }
    let version = rig.cluster.version();
    rig.alter_all(all.to_vec(), false);
    assert_eq!(rig.cluster.version(), version);

    let whole = Alteration { replaces: true, ..alteration(topic("a"), "retention.ms=-1") };
    assert_eq!(rig.alter_all(vec![whole], false), [Ok(())]);
    assert_eq!((rig.settings("a").retention, rig.settings("a").retention_bytes), (None, None));
}

#[test]
fn a_cluster_default_acts_on_every_topic_without_a_value_of_its_own() {
    let mut rig = with_topics();
    rig.alter(topic("a"), "retention.ms=1").unwrap();
    let before = rig.cluster.topic("b").unwrap().clone();
    rig.alter(Resource::Cluster, "log.retention.ms=2 log.cleanup.policy=compact").unwrap();
    assert!(!Arc::ptr_eq(&before, rig.cluster.topic("b").unwrap()));
    let created = rig.create(NewTopic::new("c", 1)).unwrap();
    assert_eq!(&created.settings, rig.settings("c"));
    let retentions =
        |rig: &Rig| ["a", "b", "c"].map(|it| rig.settings(it).retention.unwrap().as_millis());
    assert_eq!(retentions(&rig), [1, 2, 2]);

    let retention = rig.settings("a").effective(1).find(|it| it.name == "retention.ms").unwrap();
    let layers = retention.layers.iter().map(|it| (it.name, it.value.as_str(), it.source));
    let expected = [
        ("retention.ms", "1", SettingSource::Topic),
        ("log.retention.ms", "2", SettingSource::Cluster),
        ("log.retention.ms", "604800000", SettingSource::Default),
    ];
    assert_eq!(Vec::from_iter(layers), expected);

    rig.alter(topic("b"), "cleanup.policy+=delete").unwrap();
    assert_eq!(rig.settings("b").own()["cleanup.policy"], "compact,delete");
    rig.alter(Resource::Cluster, "log.retention.ms").unwrap();
    assert_eq!(retentions(&rig), [1, 604_800_000, 604_800_000]);
}

#[test]
fn refusals_for_the_cluster_and_for_groups() {
    let mut rig = with_topics();
    rig.alter(topic("b"), "max.compaction.lag.ms=10").unwrap();
    let cases = [
        (Resource::Cluster, "retention.ms=1"),
        (Resource::Cluster, "leader.replication.throttled.rate=0"),
        (Resource::Broker(BrokerId(1)), "log.retention.ms=1"),
        (Resource::Broker(BrokerId(9)), "leader.replication.throttled.rate=1"),
        (Resource::Cluster, "message.max.bytes=-1"),
        (Resource::Cluster, "unclean.leader.election.enable=true"),
        (Resource::Cluster, "log.cleaner.min.compaction.lag.ms=11"),
        (group("g"), "share.isolation.level=read_committed"),
        (group("g"), "consumer.heartbeat.interval.ms=45000"),
        (group("g"), "consumer.session.timeout.ms=1000"),
        (group("g"), "consumer.session.timeout.ms=999"),
        (group(&"g".repeat(1025)), "consumer.session.timeout.ms=5000"),
    ];
    let lines = cases.map(|(it, edits)| format!("{}\n", rig.alter(it, edits).unwrap_err()));
    expect![[r#"
        "retention.ms" cannot be set for the cluster: only the defaults of topic settings can, such as log.retention.ms, and leader.replication.throttled.rate
        "0" is not a valid leader.replication.throttled.rate: expected an integer, at least 1
        log.retention.ms cannot be changed for one broker: set a default for topics on the whole cluster (--entity-default), and anything else but leader.replication.throttled.rate when the broker starts
        there is no broker 9
        "-1" is not a valid message.max.bytes: expected an integer from 0 to 2147483647
        unclean.leader.election.enable=true is not supported, because a replica that is out of sync is elected only by an operator: leave the setting out
        in the topic b, min.compaction.lag.ms (11) cannot exceed max.compaction.lag.ms (10)
        there is no group setting named "share.isolation.level": a group has consumer.session.timeout.ms and consumer.heartbeat.interval.ms
        consumer.heartbeat.interval.ms (45000) must be below consumer.session.timeout.ms (45000)
        consumer.heartbeat.interval.ms (1000) must be below consumer.session.timeout.ms (1000)
        "999" is not a valid consumer.session.timeout.ms: expected an integer from 1000 to 1800000
        to have settings, a group needs an id of 1 to 1024 bytes
    "#]].assert_eq(&lines.concat());
}

#[test]
fn a_list_cannot_grow_without_bound() {
    let (mut rig, name) = (with_topics(), "leader.replication.throttled.replicas");
    let mut append = |broker: i32| {
        let items = Vec::from_iter((0..3000).map(|index| format!("{index}:{broker}"))).join(",");
        rig.alter(topic("a"), &format!("{name}+={items}"))
    };
    assert_eq!([append(1), append(2)], [Ok(()), Err(SettingError::TooLong(name.into()).into())]);
}

#[test]
fn a_bounded_number_of_groups_have_settings() {
    let mut rig = with_topics();
    let session = "consumer.session.timeout.ms=6000";
    let all = (0..=limits::CONFIGURED_GROUPS).map(|id| alteration(group(&id.to_string()), session));
    let mut results = rig.alter_all(all.collect(), false);
    assert_eq!(results.pop(), Some(Err(AlterError::TooManyGroups)));
    assert!(results.iter().all(Result::is_ok));

    rig.alter(group("0"), "consumer.heartbeat.interval.ms=500").unwrap();
    let expected = GroupSettings {
        session_timeout: Some(Duration::from_secs(6)),
        heartbeat_interval: Some(Duration::from_millis(500)),
    };
    assert_eq!(rig.cluster.group_settings("0"), expected);
    rig.alter(group("1"), "consumer.session.timeout.ms").unwrap();
    assert_eq!(rig.cluster.group_settings("1"), GroupSettings::default());
    rig.alter(group("another"), session).unwrap();
}

#[test]
fn a_replica_is_electable_only_while_the_minimum_holds_the_watermark() {
    let cases = [
        ("isr 12, isr 1", 1, "", "1@0 on 123 isr 1"),
        ("isr 12, isr 1", 1, "fence 1", "-@1 on 123 electable 1"),
        ("isr 12, isr 1", 3, "", "1@0 on 123 isr 1 electable 2"),
        // Broker 3 left while records were still being committed.
        ("isr 12", 3, "", "1@0 on 123 isr 12"),
        ("isr 12", 3, "fence 2", "1@0 on 123 isr 1 electable 2"),
        ("fence 1, fence 2, fence 3", 1, "", "-@3 on 123 electable 23"),
        ("fence 1, fence 2, fence 3", 1, "unfence 2", "2@4 on 123 isr 2"),
    ];
    for resource in [topic("t"), Resource::Cluster] {
        for (before, minimum, after, expected) in cases {
            let mut rig = Rig::with_partition(3, 3, None);
            rig.run(before);
            rig.alter(resource.clone(), &format!("min.insync.replicas={minimum}")).unwrap();
            rig.run(after);
            assert_eq!(rig.state(), expected, "{before}, minimum {minimum}, {after}");
        }
    }
}
