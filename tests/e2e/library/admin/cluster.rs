//! Three brokers, and then two.

use std::collections::BTreeSet;

use millrace_client::{Admin, Client, NewTopic, SettingChange};

use super::{Filled, ranges};
use crate::cluster::rig::{Rig, THREE};
use crate::command::run;
use crate::library::block_on;

#[test]
fn every_broker_is_asked_and_an_offline_partition_is_still_described() {
    let mut rig = Rig::start(1, 3);
    // A partition with one replica must stay where it was put.
    assert_eq!(rig.observers.get_mut(&1).unwrap().answer_to("BALANCE PAUSE"), "OK");
    block_on(async {
        let client = Client::connect(rig.broker_address(1)).await.unwrap();
        let admin = Admin::new(&client);
        admin.create_topic(NewTopic::new("wide").partitions(3)).await.unwrap();
        for id in THREE {
            let partitions = rig.client(id).partitions("wide");
            assert_eq!(partitions.iter().filter(|it| it.leader_id > 0).count(), 3);
        }
        let first = admin.describe_topic("wide").await.unwrap().partitions.remove(0);
        assert_eq!((first.replicas.len(), first.in_sync.len()), (3, 3));
        admin.alter_topic_settings("wide", [SettingChange::set("segment.ms", "9")]).await.unwrap();
        admin.delete_topic("wide").await.unwrap();
        assert!(THREE.iter().all(|id| rig.client(*id).partitions("wide").is_empty()));

        let topic = Filled::create(&client, &[4, 4, 4]).await;
        admin.delete_records([0, 1, 2].map(|id| (topic.at(id), 1))).await.unwrap();
        let names = ["a", "b", "c", "odd\nid"];
        for group in names {
            admin.set_offsets(group, [0, 1, 2].map(|id| (topic.at(id), 2))).await.unwrap();
        }
        let groups = admin.list_groups().await.unwrap();
        assert_eq!(Vec::from_iter(groups.iter().map(|it| &it.id)), names);
        assert_eq!(BTreeSet::from_iter(groups.iter().map(|it| it.coordinator)).len(), 3);

        let partitions = admin.describe_topic(&topic.name).await.unwrap().partitions;
        let lost = partitions.iter().position(|it| it.leader == Some(3)).unwrap();
        rig.kill_broker(3);
        let mut expected = [Some((1, 4)); 3];
        expected[lost] = None;
        assert_eq!(ranges(&admin, &topic.name).await, expected);
        assert_eq!(admin.list_groups().await.unwrap().len(), 4);
        let lags = Vec::from_iter(admin.lag("a").await.unwrap().iter().map(|it| it.lag()));
        assert_eq!(lags, expected.map(|range| range.map(|_| 2)));

        let address = rig.broker_address(1);
        let table = run(address, &["topic", "describe", &topic.name]).ok();
        let statuses = Vec::from_iter(table.lines().skip(1).map(|it| it.ends_with(" ok")));
        assert_eq!(statuses, expected.map(|range| range.is_some()), "{table}");
        let described = run(address, &["group", "describe", "a"]);
        assert!(described.stderr.contains("leaves out offline partitions: 1"), "{described:?}");
        assert!(described.ok().contains("TOTAL-LAG    4\n"));
        run(address, &["group", "reset", "a", "--to-end"]).fails(&["is offline"]);
    });
}
