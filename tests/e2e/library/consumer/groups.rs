//! Sharing topics in a group.

use std::time::Duration;

use futures_util::FutureExt;
use millrace_client::{
    Assignor, Consumer, ErrorKind, Position, RebalanceContext, RebalanceListener, TopicPartition,
};
use rustix::process::Signal;

use super::member::Member;
use super::topic::{Topic, check_next, failure, number, numbers};
use crate::library::{Server, block_on, unique};
use crate::process::PATIENCE;

async fn members(topic: &Topic) -> usize {
    topic.admin().describe_group(&topic.name).await.unwrap().members.len()
}

async fn until_empty(topic: &Topic) {
    while members(topic).await > 0 {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

#[test]
fn members_share_and_hand_over_without_loss_or_repetition() {
    let server = Server::start();
    let share = async |assignor, expected: [&[i32]; 2]| {
        let topic = Topic::create(&server.client().await, 5).await;
        // Only a rebalance or closing commits.
        let config = topic.group().assignor(assignor).auto_commit(Some(Duration::MAX));
        let mut first = Member::join(&topic, config.clone()).await;
        topic.write(0..10).await;
        check_next(&mut first.consumer, &topic, 0..10).await;

        let mut both = [first, Member::join(&topic, config).await];
        assert_eq!(Member::settle(&mut both).await, expected);
        topic.write(10..20).await;
        for member in &mut both {
            member.until(|it| it.messages.len() >= it.partitions().len() * 10).await;
            for partition in member.partitions() {
                let own = member.messages.iter().filter(|it| it.partition() == partition);
                assert_eq!(numbers(own), Vec::from_iter(10..20));
            }
        }
        let [mut stayer, leaver] = both;
        let foreign = [(topic.at(leaver.partitions()[0]), 0)];
        let refusal = stayer.consumer.commit_offsets(foreign).await.unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::Rebalanced);

        leaver.close().await;
        assert_eq!(members(&topic).await, 1);
        let half = String::from_iter(stayer.partitions().iter().map(|it| format!(" {it}")));
        stayer.until(|it| it.partitions().len() == 5).await;
        topic.write(20..30).await;
        check_next(&mut stayer.consumer, &topic, 20..30).await;
        let tenures = [" 0 1 2 3 4", &half, " 0 1 2 3 4"];
        let heard = tenures.map(|it| [format!("assigned{it}"), format!("revoked{it}")]);
        assert_eq!(stayer.close().await, heard.concat());
        assert_eq!((topic.committed().await, members(&topic).await), (vec![30; 5], 0));
    };
    block_on(async {
        tokio::join!(
            share(Assignor::Range, [&[0, 1, 2], &[3, 4]]),
            share(Assignor::RoundRobin, [&[0, 2, 4], &[1, 3]]),
        )
    });
}

#[test]
fn a_member_that_stops_polling_leaves_and_is_fenced() {
    let server = Server::start();
    block_on(async {
        let topic = Topic::create(&server.client().await, 1).await;
        topic.write(0..3).await;
        let config = topic.group().auto_commit(None);
        let hasty = config.clone().max_poll_interval(Duration::from_secs(1));
        let mut slow = Member::join(&topic, hasty).await;
        slow.until(|it| it.messages.len() >= 3).await;
        until_empty(&topic).await;

        let mut successor = Member::join(&topic, config.session_timeout(4 * PATIENCE)).await;
        check_next(&mut successor.consumer, &topic, 0..3).await;
        successor.consumer.commit_offsets([(topic.at(0), 2)]).await.unwrap();
        let error = slow.consumer.commit().await.unwrap_err();
        assert_eq!((error.kind(), error.kafka_code()), (ErrorKind::Rebalanced, Some(25)));
        let outsider = topic.consumer(topic.group()).await.commit().await.unwrap_err();
        assert_eq!(outsider.kind(), ErrorKind::Rebalanced);
        assert_eq!(topic.committed().await, [2]);

        // Dropping leaves the group too. The session would outlast the test.
        drop(successor);
        until_empty(&topic).await;
        check_next(&mut slow.consumer, &topic, 2..3).await;
        assert!(slow.heard().ends_with(&["lost 0".to_owned(), "assigned 0".to_owned()]));
    });
}

#[test]
fn heartbeats_keep_a_busy_member_and_silence_makes_it_let_go() {
    let server = Server::own(&[]);
    block_on(async {
        let topic = Topic::create(&server.client().await, 1).await;
        let session = Duration::from_secs(2);
        let mut member = Member::join(&topic, topic.group().session_timeout(session)).await;
        member.until(|it| !it.partitions().is_empty()).await;
        tokio::time::sleep(session * 5 / 4).await;
        member.consumer.commit().await.unwrap();
        member.turn().await;
        assert_eq!(member.heard(), ["assigned 0"]);

        server.process().freeze();
        member.until(|it| it.partitions().is_empty()).await;
        server.process().signal(Signal::CONT);
        member.until(|it| !it.partitions().is_empty()).await;
        assert_eq!(member.heard(), ["assigned 0", "lost 0", "assigned 0"]);
    });
}

#[test]
fn a_group_follows_topics_that_appear_grow_and_go() {
    let server = Server::start();
    block_on(async {
        let mut topic =
            Topic { client: server.client().await, name: unique("late"), partitions: 1 };
        let mut member = Member::join(&topic, topic.group()).await;
        member.until(|it| it.heard() == ["assigned"]).await;
        topic.recreate().await;
        topic.write(0..2).await;
        check_next(&mut member.consumer, &topic, 0..2).await;

        topic.admin().grow_topic(&topic.name, 2).await.unwrap();
        topic.partitions = 2;
        member.until(|it| it.partitions() == [0, 1]).await;
        topic.write(2..4).await;
        check_next(&mut member.consumer, &topic, 2..4).await;

        topic.delete().await;
        member.until(|it| it.heard().last().unwrap() == "assigned").await;
        let other = Topic::create(&topic.client, 1).await;
        other.write(7..8).await;
        member.consumer.subscribe([&other.name]).await.unwrap();
        check_next(&mut member.consumer, &other, 7..8).await;
    });
}

/// Starts at offset 5, and commits 100 more than where it ends.
struct Skipper;

impl RebalanceListener for Skipper {
    async fn on_assigned(&mut self, partitions: &[TopicPartition], context: &mut RebalanceContext) {
        assert_eq!(context.position(&partitions[0]), Some(0));
        context.seek(&partitions[0], Position::Offset(5)).await.unwrap();
        context.commit().await.unwrap();
    }

    async fn on_revoked(&mut self, partitions: &[TopicPartition], context: &mut RebalanceContext) {
        let offset = context.position(&partitions[0]).unwrap() + 100;
        context.commit_offsets([(partitions[0].clone(), offset)]).await.unwrap();
    }
}

#[test]
fn a_listener_seeks_and_commits_even_across_dropped_polls() {
    let server = Server::start();
    block_on(async {
        let topic = Topic::create(&server.client().await, 1).await;
        topic.write(0..10).await;
        let config = topic.group().auto_commit(None).max_poll_records(1);
        let mut consumer = Consumer::new(&topic.client, config).unwrap();
        // Spawning shows that the futures are `Send`.
        let task = tokio::spawn(async move {
            consumer.subscribe_with([&topic.name], Skipper).await.unwrap();
            let messages = loop {
                match consumer.poll(PATIENCE).now_or_never() {
                    Some(messages) => break messages.unwrap(),
                    None => tokio::time::sleep(Duration::from_millis(1)).await,
                }
            };
            assert_eq!((number(&messages[0]), topic.committed().await), (5, vec![5]));

            consumer.close().await.unwrap();
            assert_eq!(topic.committed().await, [106]);
        });
        task.await.unwrap();
    });
}

#[test]
fn a_refusal_to_join_reaches_the_poll() {
    let server = Server::start();
    block_on(async {
        let topic = Topic::create(&server.client().await, 1).await;
        let mut first = Member::join(&topic, topic.group()).await;
        first.until(|it| !it.partitions().is_empty()).await;
        let brief = topic.group().session_timeout(Duration::from_millis(100));
        for (config, code) in [(topic.group().assignor(Assignor::RoundRobin), 23), (brief, 26)] {
            let error = failure(&mut Member::join(&topic, config).await.consumer).await;
            assert_eq!(
                (error.kind(), error.kafka_code()),
                (ErrorKind::InvalidArgument, Some(code))
            );
        }
    });
}
