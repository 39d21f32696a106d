//! Topics, their settings and their records.

use millrace_client::{Admin, ErrorKind, NewTopic, SettingChange, SettingSource};

use super::{Filled, ranges, refused};
use crate::library::{Server, block_on, unique};

#[test]
fn a_topic_is_created_grown_and_deleted() {
    let server = Server::start();
    let life = |admin: Admin, name: String| async move {
        admin.create_topic(NewTopic::new(&name).partitions(2)).await.unwrap();
        let listed = admin.list_topics().await.unwrap();
        let row = listed.iter().find(|topic| topic.name == name).unwrap();
        assert_eq!((row.partitions, row.replicas, row.is_internal), (2, 1, false));
        let second = admin.describe_topic(&name).await.unwrap().partitions.remove(1);
        let only = vec![second.leader.unwrap()];
        assert_eq!((second.id, &second.replicas, &second.in_sync), (1, &only, &only));
        refused(admin.create_topic(NewTopic::new(&name)).await, ErrorKind::TopicExists, "already");

        admin.grow_topic(&name, 3).await.unwrap();
        assert_eq!(ranges(&admin, &name).await, [Some((0, 0)); 3]);
        refused(admin.grow_topic(&name, 3).await, ErrorKind::InvalidArgument, "3 partition");
        refused(admin.grow_topic(&name, 1).await, ErrorKind::InvalidArgument, "3 partition");

        admin.delete_topic(&name).await.unwrap();
        let missing = ErrorKind::TopicNotFound;
        refused(admin.describe_topic(&name).await, missing, &name);
        refused(admin.grow_topic(&name, 4).await, missing, &name);
        refused(admin.topic_settings(&name).await, missing, &name);
        let reset = [SettingChange::reset("retention.ms")];
        refused(admin.alter_topic_settings(&name, reset).await, missing, &name);
        refused(admin.delete_topic(&name).await, missing, &name);
        assert!(admin.list_topics().await.unwrap().iter().all(|topic| topic.name != name));

        let (new, invalid) = (NewTopic::new(&name), ErrorKind::InvalidArgument);
        refused(admin.create_topic(new.clone().replicas(7)).await, invalid, "7");
        refused(admin.create_topic(new.clone().partitions(0)).await, invalid, "partition");
        refused(admin.create_topic(new.setting("no.such", "1")).await, invalid, "no.such");
        refused(admin.create_topic(NewTopic::new("a b")).await, invalid, "a b");
        refused(admin.describe_topic("a b").await, invalid, "a b");
        let long = "x".repeat(40_000);
        assert_eq!(admin.create_topic(NewTopic::new(&long)).await.unwrap_err().kind(), invalid);
        assert_eq!(admin.describe_topic(&long).await.unwrap_err().kind(), invalid);
    };
    // Spawning shows that the futures are `Send`.
    block_on(async {
        tokio::spawn(life(Admin::new(&server.client().await), unique("life"))).await.unwrap()
    });
}

#[test]
fn settings_are_changed_together_or_not_at_all() {
    let server = Server::start();
    block_on(async {
        let (admin, name) = (Admin::new(&server.client().await), unique("settings"));
        let topic = NewTopic::new(&name).setting("retention.ms", "1").setting("retention.ms", "-1");
        admin.create_topic(topic.setting("segment.ms", "60000")).await.unwrap();
        let own = async || {
            let settings = admin.topic_settings(&name).await.unwrap().into_iter();
            let own = settings.filter(|it| it.source == SettingSource::Topic);
            Vec::from_iter(own.map(|it| format!("{}={}", it.name, it.value.unwrap())))
        };
        assert_eq!(own().await, ["retention.ms=-1", "segment.ms=60000"]);

        let compact = SettingChange::set("cleanup.policy", "compact");
        let bad = [compact.clone(), SettingChange::set("retention.bytes", "soon")];
        let result = admin.alter_topic_settings(&name, bad).await;
        refused(result, ErrorKind::InvalidArgument, "retention.bytes");
        assert_eq!(own().await, ["retention.ms=-1", "segment.ms=60000"]);

        let long = [SettingChange::set("retention.bytes", format!("1{}2", " ".repeat(40_000)))];
        refused(
            admin.alter_topic_settings(&name, long).await,
            ErrorKind::InvalidArgument,
            "longer",
        );

        let good = [compact, SettingChange::reset("retention.ms")];
        admin.alter_topic_settings(&name, good).await.unwrap();
        assert_eq!(own().await, ["cleanup.policy=compact", "segment.ms=60000"]);
        let settings = admin.topic_settings(&name).await.unwrap();
        let retention = settings.iter().find(|it| it.name == "retention.ms").unwrap();
        assert_eq!(retention.value.as_deref(), Some("604800000"));
        assert_eq!(retention.source, SettingSource::Default);
    });
}

#[test]
fn records_are_found_by_time_and_deleted() {
    let server = Server::start();
    block_on(async {
        let client = server.client().await;
        let (admin, topic) = (Admin::new(&client), Filled::create(&client, &[5, 2, 0]).await);
        let found = admin.offsets_at([0, 1, 2].map(|id| topic.at(id)), topic.time(2500)).await;
        assert_eq!(Vec::from_iter(found.unwrap().into_values()), [3, 2, 0]);

        let trim = async |rows: &[(i32, i64)]| {
            admin.delete_records(rows.iter().map(|(id, offset)| (topic.at(*id), *offset))).await
        };
        refused(trim(&[(0, 1), (1, 3)]).await, ErrorKind::OffsetOutOfRange, "offset 3");
        refused(trim(&[(0, -1)]).await, ErrorKind::OffsetOutOfRange, "offset -1");
        refused(trim(&[(0, 1), (3, 0)]).await, ErrorKind::InvalidPartition, "partition 3");
        assert_eq!(ranges(&admin, &topic.name).await, [(0, 5), (0, 2), (0, 0)].map(Some));
        trim(&[(0, 3), (1, 2)]).await.unwrap();
        trim(&[(0, 1)]).await.unwrap();
        assert_eq!(ranges(&admin, &topic.name).await, [(3, 5), (2, 2), (0, 0)].map(Some));

        let compact = [SettingChange::set("cleanup.policy", "compact")];
        admin.alter_topic_settings(&topic.name, compact).await.unwrap();
        // Kafka shows a setting a moment before its logs act on it.
        while trim(&[(0, 3)]).await.is_ok() {}
        refused(trim(&[(0, 4)]).await, ErrorKind::InvalidArgument, "cleanup.policy");
    });
}
