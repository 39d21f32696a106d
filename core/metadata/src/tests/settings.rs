use std::time::Duration;

use expect_test::expect;

use super::*;

fn validate(given: &[(String, Option<String>)]) -> Result<TopicSettings, SettingError> {
    TopicSettings::validate(given, &Default::default())
}

#[test]
fn defaults() {
    let settings = TopicSettings::default();
    assert_eq!((settings.segment_bytes, settings.max_message_bytes), (128 << 20, 11 << 20));
    assert_eq!(settings.timestamp_type, TimestampType::CreateTime);
    assert_eq!(settings.timestamp_before_max.as_millis(), i64::MAX as u128);
    assert_eq!(settings.timestamp_after_max, Duration::from_secs(3600));
    assert_eq!(settings.min_insync_replicas, None);
    let (day, week) = (Duration::from_secs(86_400), Duration::from_secs(7 * 86_400));
    assert!(settings.deletes && !settings.compacts && settings.segment_jitter.is_zero());
    assert_eq!((settings.retention, settings.retention_bytes), (Some(week), None));
    assert_eq!((settings.segment_age, settings.delete_retention), (week, day));
    let lags = [settings.min_compaction_lag, settings.max_compaction_lag];
    assert_eq!(lags.map(|lag| lag.as_millis()), [0, i64::MAX as u128]);
    assert_eq!(settings.min_cleanable_ratio.to_string(), "0.5");
}

/// Tools copy a topic by sending back what they were told about it.
#[test]
fn every_listed_default_is_accepted_as_it_is() {
    let listed = |settings: &TopicSettings| {
        Vec::from_iter(settings.effective(1).map(|each| setting(each.name, each.value())))
    };
    let defaults = listed(&TopicSettings::default());
    assert!(defaults.is_sorted());
    assert_eq!(listed(&validate(&defaults).unwrap()), defaults);
}

#[test]
fn the_documentation_lists_every_setting_with_its_default() {
    let page = include_str!("../../../../docs/topics.md");
    for setting in TopicSettings::default().effective(1) {
        let name = setting.name;
        let value = match setting.value() {
            "" => "empty",
            "9223372036854775807" => "max",
            value => value,
        };
        assert!(page.contains(&format!("| `{name}` | {value}")), "{name}");
    }
    for EffectiveSetting { name, .. } in Cluster::default().default_settings() {
        assert!(page.contains(&format!("| `{name}` |")), "{name}");
    }
}

#[test]
fn given_values_act_and_are_listed_with_their_source() {
    let given = [
        setting("segment.bytes", " +1048576 "),
        setting("message.timestamp.type", "LogAppendTime"),
        setting("min.insync.replicas", "3"),
    ];
    let settings = validate(&given).unwrap();
    assert_eq!((settings.segment_bytes, settings.min_insync_replicas), (1 << 20, Some(3)));
    assert_eq!(settings.timestamp_type, TimestampType::LogAppendTime);
    let own = settings.effective(3).filter(|each| each.source() == SettingSource::Topic);
    assert_eq!(
        own.map(|each| each.value().to_owned()).collect::<Vec<_>>(),
        ["LogAppendTime", "3", "1048576"]
    );
}

#[test]
fn settings_that_kafka_4_does_not_list_act_and_are_listed_where_given() {
    let given = [
        setting("message.timestamp.difference.max.ms", "5"),
        setting("message.timestamp.after.max.ms", "6"),
        setting("internal.segment.bytes", "10000"),
    ];
    let settings = validate(&given).unwrap();
    let window = [settings.timestamp_before_max, settings.timestamp_after_max];
    assert_eq!((window.map(|time| time.as_millis()), settings.segment_bytes), ([5, 6], 10_000));
    assert_eq!(settings.effective(1).count(), TopicSettings::default().effective(1).count() + 2);
}

#[test]
fn values() {
    let cases = [
        ("cleanup.policy", " delete "),
        ("cleanup.policy", "compact, delete"),
        ("cleanup.policy", "shred"),
        ("compression.gzip.level", "0"),
        ("compression.type", "zstd"),
        ("flush.messages", "1"),
        ("leader.replication.throttled.replicas", "0:1"),
        ("local.retention.ms", "1000"),
        ("message.downconversion.enable", "false"),
        ("message.format.version", "2.8-IV1"),
        ("message.format.version", "new"),
        ("message.timestamp.type", "createtime"),
        ("min.cleanable.dirty.ratio", "NaN"),
        ("min.insync.replicas", "0"),
        ("preallocate", "TRUE"),
        ("retention.bytes", "1000"),
        ("retention.ms", "-1"),
        ("retention.ms", "soon"),
        ("retention.ms", "1000"),
        ("segment.bytes", "1048575"),
        ("segment.bytes", "2147483648"),
        ("segment.ms", "1000"),
        ("segment.size", "1"),
        ("unclean.leader.election.enable", "true"),
    ];
    let lines = cases.map(|(name, value)| match validate(&[setting(name, value)]) {
        Ok(_) => format!("{name}: accepted\n"),
        Err(error) => format!("{error}\n"),
    });
    expect![[r#"
        cleanup.policy: accepted
        cleanup.policy: accepted
        "shred" is not a valid cleanup.policy: expected a list of compact and delete
        "0" is not a valid compression.gzip.level: expected -1, or an integer from 1 to 9
        compression.type: accepted
        flush.messages: accepted
        leader.replication.throttled.replicas: accepted
        local.retention.ms: accepted
        message.downconversion.enable: accepted
        message.format.version: accepted
        "new" is not a valid message.format.version: expected a release of Kafka, such as 3.0 or 2.8-IV1
        "createtime" is not a valid message.timestamp.type: expected one of CreateTime, LogAppendTime
        "NaN" is not a valid min.cleanable.dirty.ratio: expected a number from 0 to 1
        "0" is not a valid min.insync.replicas: expected an integer from 1 to 2147483647
        preallocate: accepted
        retention.bytes: accepted
        retention.ms: accepted
        "soon" is not a valid retention.ms: expected an integer, at least -1
        retention.ms: accepted
        "1048575" is not a valid segment.bytes: expected an integer from 1048576 to 2147483647
        "2147483648" is not a valid segment.bytes: expected an integer from 1048576 to 2147483647
        segment.ms: accepted
        there is no topic setting named "segment.size"
        unclean.leader.election.enable=true is not supported, because a replica that is out of sync is elected only by an operator: leave the setting out
    "#]].assert_eq(&lines.concat());
    let null = validate(&[("flush.ms".into(), None)]);
    assert_eq!(null, Err(SettingError::Null("flush.ms".into())));
}
