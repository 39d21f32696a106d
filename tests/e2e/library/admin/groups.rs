//! Groups on both protocols, and their offsets.

use std::time::{Duration, UNIX_EPOCH};

use millrace_client::{Admin, Consumer, ConsumerConfig, ErrorKind, TopicPartition};

use super::{Filled, join, refused};
use crate::library::{Server, block_on, unique};

/// Partition, committed offset, end and lag.
async fn lags(admin: &Admin, group: &str) -> Vec<(i32, Option<i64>, i64, Option<i64>)> {
    let rows = admin.lag(group).await.unwrap().into_iter();
    rows.map(|it| (it.partition.partition, it.committed, it.end_offset.unwrap(), it.lag()))
        .collect()
}

async fn check_listed(admin: &Admin, group: &str, state: &str, protocol: &str) {
    let listed = admin.list_groups().await.unwrap().into_iter().find(|it| it.id == group).unwrap();
    assert_eq!((&*listed.state, &*listed.protocol), (state, protocol));
    let described = admin.describe_group(group).await.unwrap();
    assert_eq!((&*described.state, &*described.protocol), (state, protocol));
    assert_eq!(described.coordinator, listed.coordinator);
}

/// The one member has both partitions, of which only the first has an offset.
async fn check_live(admin: &Admin, group: &str, topic: &Filled) {
    let member = admin.describe_group(group).await.unwrap().members.remove(0);
    assert_eq!((&*member.host, member.assignment), ("127.0.0.1", vec![topic.at(0), topic.at(1)]));
    assert_eq!(lags(admin, group).await, [(0, Some(1), 3, Some(2)), (1, None, 2, None)]);
    assert_eq!(admin.lag(group).await.unwrap()[1].member, Some(member.id));

    let live = ErrorKind::GroupNotEmpty;
    refused(admin.set_offsets(group, [(topic.at(0), 0)]).await, live, "has members");
    refused(admin.delete_offsets(group, [topic.at(0)]).await, live, "subscribes");
    refused(admin.delete_group(group).await, live, "has members");
}

#[test]
fn an_empty_groups_offsets_are_set_and_deleted() {
    let server = Server::start();
    block_on(async {
        let (client, group) = (server.client().await, &unique("empty"));
        let (admin, topic) = (Admin::new(&client), Filled::create(&client, &[5, 2, 0]).await);
        let missing = ErrorKind::GroupNotFound;
        refused(admin.delete_group(group).await, missing, group);
        refused(admin.lag(group).await, missing, group);
        refused(admin.delete_offsets(group, [topic.at(0)]).await, missing, group);

        let set = async |place, offset| {
            admin.set_offsets(group, [(topic.at(0), 1), (place, offset)]).await
        };
        refused(set(topic.at(1), -1).await, ErrorKind::InvalidArgument, "negative");
        refused(set(topic.at(3), 0).await, ErrorKind::InvalidPartition, "partition 3");
        refused(set(TopicPartition::new("none", 0), 0).await, ErrorKind::TopicNotFound, "none");
        assert!(admin.committed_offsets(group).await.unwrap().is_empty());
        set(topic.at(1), 9).await.unwrap();
        assert_eq!(lags(&admin, group).await, [(0, Some(1), 5, Some(4)), (1, Some(9), 2, Some(0))]);
        check_listed(&admin, group, "Empty", "classic").await;

        admin.delete_offsets(group, [topic.at(1)]).await.unwrap();
        assert_eq!(admin.committed_offsets(group).await.unwrap(), [(topic.at(0), 1)].into());
        admin.delete_group(group).await.unwrap();
        refused(admin.describe_group(group).await, missing, group);
        assert!(admin.list_groups().await.unwrap().iter().all(|it| it.id != *group));
    });
}

#[test]
fn live_groups_are_described_and_left_alone() {
    let server = Server::start();
    block_on(async {
        let client = server.client().await;
        let (admin, topic) = (Admin::new(&client), Filled::create(&client, &[3, 2]).await);
        let (classic, modern) = (&unique("classic"), &unique("modern"));
        for group in [classic, modern] {
            admin.set_offsets(group, [(topic.at(0), 1)]).await.unwrap();
        }

        join(server.address(), modern, "fixed", &topic.name);
        check_listed(&admin, modern, "Stable", "consumer").await;
        check_live(&admin, modern, &topic).await;
        let described = admin.describe_group(modern).await.unwrap();
        assert_eq!(described.assignor.as_deref(), Some("uniform"));
        let member = &described.members[0];
        assert_eq!((&*member.client_id, member.instance_id.as_deref()), ("test", Some("fixed")));

        let config = ConsumerConfig::new().group(classic).auto_commit(None);
        let mut consumer = Consumer::new(&client, config).unwrap();
        consumer.subscribe([&*topic.name]).await.unwrap();
        while consumer.assignment().is_empty() {
            consumer.poll(Duration::from_millis(50)).await.unwrap();
        }
        check_listed(&admin, classic, "Stable", "classic").await;
        check_live(&admin, classic, &topic).await;
        assert_eq!(admin.describe_group(classic).await.unwrap().assignor.as_deref(), Some("range"));
        consumer.close().await.unwrap();
        // Spawning shows that the futures are `Send`.
        let (group, place) = (classic.clone(), topic.at(0));
        let end = tokio::spawn(async move {
            let offsets = admin.offsets_at([place.clone()], UNIX_EPOCH).await?;
            admin.delete_records(offsets.clone()).await?;
            admin.set_offsets(&group, offsets).await?;
            assert_eq!(admin.lag(&group).await?[0].lag(), Some(3));
            admin.delete_offsets(&group, [place]).await?;
            admin.delete_group(&group).await?;
            admin.list_groups().await
        });
        assert!(end.await.unwrap().unwrap().iter().all(|it| it.id != *classic));
    });
}
