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
fn values() {
    let cases = [
        ("cleanup.policy", " delete "),
        ("cleanup.policy", "compact, delete"),
        ("cleanup.policy", "shred"),
        ("compression.gzip.level", "0"),
        ("compression.type", "zstd"),
        ("flush.messages", "1"),
        ("leader.replication.throttled.replicas", "0:1"),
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
    ];
    let lines = cases.map(|(name, value)| match validate(&[setting(name, value)]) {
        Ok(_) => format!("{name}: accepted\n"),
        Err(error) => format!("{error}\n"),
    });
    expect![[r#"
        cleanup.policy: accepted
        cleanup.policy=compact,delete is not supported, because logs are not compacted: leave the setting out
        "shred" is not a valid cleanup.policy: expected a list of compact and delete
        "0" is not a valid compression.gzip.level: expected -1, or an integer from 1 to 9
        compression.type=zstd is not supported, because batches are stored as their producer compressed them: leave the setting out
        flush.messages: accepted
        leader.replication.throttled.replicas=0:1 is not supported, because replication is not throttled: leave the setting out
        "createtime" is not a valid message.timestamp.type: expected one of CreateTime, LogAppendTime
        "NaN" is not a valid min.cleanable.dirty.ratio: expected a number from 0 to 1
        "0" is not a valid min.insync.replicas: expected an integer from 1 to 2147483647
        preallocate: accepted
        retention.bytes=1000 is not supported, because records are kept until their topic is deleted: leave the setting out
        retention.ms: accepted
        "soon" is not a valid retention.ms: expected an integer, at least -1
        retention.ms=1000 is not supported, because records are kept until their topic is deleted: leave the setting out
        "1048575" is not a valid segment.bytes: expected an integer from 1048576 to 2147483647
        "2147483648" is not a valid segment.bytes: expected an integer from 1048576 to 2147483647
        segment.ms=1000 is not supported, because segments roll only by size: leave the setting out
        there is no topic setting named "segment.size"
    "#]].assert_eq(&lines.concat());
    let null = validate(&[("flush.ms".into(), None)]);
    assert_eq!(null, Err(SettingError::Null("flush.ms".into())));
}
