//! Reading while brokers die, and logs and topics change under the consumer.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use millrace_client::{Client, ClientConfig, ConsumerConfig, ErrorKind, OffsetReset, Position};

use super::member::Member;
use super::topic::{Topic, check_next, failure, number};
use crate::cluster::rig::{Rig, THREE};
use crate::library::{Server, block_on};
use crate::process::{PATIENCE, directory, until};

#[test]
fn a_restart_in_mid_stream_loses_and_repeats_nothing() {
    let mut server = Server::own(&[]);
    block_on(async {
        let topic = Topic::create(&server.client().await, 2).await;
        let mut member = Member::join(&topic, topic.group()).await;
        for round in 0..2 {
            let numbers = round * 2000..(round + 1) * 2000;
            topic.write(numbers.start..numbers.start + 1000).await;
            check_next(&mut member.consumer, &topic, numbers.start..numbers.start + 1000).await;
            topic.write(numbers.start + 1000..numbers.end).await;
            server.restart();
            check_next(&mut member.consumer, &topic, numbers.start + 1000..numbers.end).await;
            member.consumer.commit().await.unwrap();
            assert_eq!(topic.committed().await, [numbers.end; 2]);
        }
        assert_eq!(member.heard(), ["assigned 0 1"]);
    });
}

#[test]
fn a_long_outage_is_reported_and_survived() {
    let mut server = Server::own(&[]);
    block_on(async {
        let topic = Topic::create(&server.client().await, 1).await;
        let hasty = ClientConfig::new(server.address()).retry_timeout(Duration::from_millis(200));
        let client = Client::connect(hasty).await.unwrap();
        let view = Topic { client, name: topic.name.clone(), partitions: 1 };
        let mut consumer = view.consumer(ConsumerConfig::new()).await;
        server.kill();
        assert_eq!(failure(&mut consumer).await.kind(), ErrorKind::Network);
        server.restart();
        topic.write(0..3).await;
        check_next(&mut consumer, &topic, 0..3).await;
    });
}

#[test]
fn a_member_follows_its_leaders_and_its_coordinator() {
    let mut rig = Rig::start(1, 3);
    let addresses = THREE.map(|id| rig.broker_address(id)).join(",");
    block_on(async {
        let client = Client::connect(addresses).await.unwrap();
        let topic = Topic::create_with(&client, 3, |topic| topic.replicas(3)).await;
        let mut member = Member::join(&topic, topic.group()).await;
        topic.write(0..100).await;
        check_next(&mut member.consumer, &topic, 0..100).await;
        member.consumer.commit().await.unwrap();
        topic.write(100..200).await;

        let victim = topic.admin().describe_group(&topic.name).await.unwrap().coordinator;
        let rows = until("every replica is in sync", || {
            let mut client = rig.client(victim as usize);
            let rows = client.partitions(&topic.name);
            let all = [client.partitions("__consumer_offsets"), rows.clone()].concat();
            all.iter().all(|row| row.isr_nodes.len() == 3).then_some(rows)
        });
        assert!(rows.iter().any(|row| row.leader_id == victim), "it leads none of {rows:?}");
        rig.kill_broker(victim as usize);
        topic.write(200..300).await;
        check_next(&mut member.consumer, &topic, 100..300).await;
        member.consumer.commit().await.unwrap();
        assert_eq!(topic.committed().await, [300; 3]);
        assert_eq!(member.heard(), ["assigned 0 1 2"]);

        // Only a heartbeat to the new coordinator can tell it of this.
        let second = Member::join(&topic, topic.group()).await;
        Member::settle(&mut [member, second]).await;
    });
}

#[test]
fn a_log_that_was_cut_back_is_noticed_though_it_has_grown_again() {
    let mut server = Server::own(&[]);
    let backup = directory();
    block_on(async {
        let topic = Topic::create(&server.client().await, 1).await;
        topic.write(0..3).await;
        server.kill();
        let copy = |from: &Path, to: &Path| {
            std::fs::remove_dir_all(to).unwrap();
            assert!(Command::new("cp").arg("-a").args([from, to]).status().unwrap().success());
        };
        copy(server.data(), backup.path());
        server.restart();
        topic.write(3..6).await;
        let mut following = topic.consumer(ConsumerConfig::new()).await;
        let mut failing =
            topic.consumer(ConsumerConfig::new().offset_reset(OffsetReset::Fail)).await;
        failing.seek(&topic.at(0), Position::Start).await.unwrap();
        check_next(&mut following, &topic, 0..6).await;
        check_next(&mut failing, &topic, 0..6).await;

        // Nothing is awaited here, so the consumers see only the outcome: a later epoch, in which
        // offsets 3 and up hold other records.
        server.kill();
        copy(backup.path(), server.data());
        for _ in 0..2 {
            server.restart();
            let mut writer = crate::client::Client::connect(server.address());
            until("it leads", || writer.try_values(&topic.name, 0).ok());
        }
        let mut writer = crate::client::Client::connect(server.address());
        for number in 103..108 {
            writer.produce_as_leader(&topic.name, number.to_string().as_bytes());
        }
        check_next(&mut following, &topic, 103..108).await;
        let error = failure(&mut failing).await;
        assert_eq!(error.code(), 3);
        assert!(error.to_string().contains("cut back to offset 3"), "{error}");
    });
}

#[test]
fn a_deleted_topic_is_reported_and_its_successor_is_not_read_from_the_old_position() {
    let server = Server::start();
    block_on(async {
        let topic = Topic::create(&server.client().await, 1).await;
        topic.write(0..5).await;
        let mut following = topic.consumer(topic.group().auto_commit(None)).await;
        check_next(&mut following, &topic, 0..5).await;
        let mut failing =
            topic.consumer(ConsumerConfig::new().offset_reset(OffsetReset::Fail)).await;
        failing.seek(&topic.at(0), Position::Offset(4)).await.unwrap();
        check_next(&mut failing, &topic, 4..5).await;

        topic.delete().await;
        assert_eq!(failure(&mut following).await.code(), 1);
        topic.recreate().await;
        topic.write(100..110).await;
        following.commit().await.unwrap();
        assert_eq!(topic.committed().await, [0; 0]);
        for (consumer, expected) in [(&mut following, Ok(100)), (&mut failing, Err(3))] {
            let outcome = loop {
                match consumer.poll(PATIENCE).await {
                    Err(error) if error.code() == 1 => {}
                    outcome => break outcome,
                }
            };
            let first = outcome.map(|messages| number(&messages[0]));
            assert_eq!(first.map_err(|error| error.code()), expected);
        }
    });
}
