//! A group's offsets as a part of transactions.

use std::time::Duration;

use millrace_client::{
    Client, ClientConfig, Consumer, ConsumerConfig, ErrorKind, OffsetReset, Remedy,
};

use super::scene::{GLANCE, check_committed, check_failure, committed, under_both};
use crate::library::consumer::member::Member;
use crate::library::consumer::topic::{Topic, check_next, number};

#[test]
fn a_pipeline_that_aborts_and_is_replaced_copies_each_record_once() {
    under_both(async |scene| {
        let (output, input) = (&scene.topic, Topic::create(&scene.topic.client, 3).await);
        input.write(0..40).await;
        let start = async || {
            let config = committed().group(&input.name).max_poll_records(7);
            (scene.producer().await, Member::join(&input, config).await.consumer)
        };
        let (mut producer, mut consumer) = start().await;
        let (mut round, mut copied) = (0, 0);
        while copied < 120 {
            let messages = consumer.poll(Duration::from_secs(60)).await.unwrap();
            let mut transaction = producer.begin().await.unwrap();
            for message in &messages {
                let copy = output.record(message.partition(), number(message).to_string());
                transaction.enqueue(copy).await.unwrap();
            }
            transaction.send_positions(&mut consumer).await.unwrap();
            round += 1;
            if round == 5 {
                // As in a crash, the transaction is left open with its offsets.
                std::mem::forget(transaction);
                consumer.close().await.unwrap();
                (producer, consumer) = start().await;
            } else if round % 3 == 1 {
                drop(transaction);
                consumer.rewind().await.unwrap();
            } else {
                transaction.commit().await.unwrap();
                copied += messages.len();
            }
        }
        check_committed(output, 0..40).await;
        for partition in 0..3 {
            assert_eq!(consumer.committed(&input.at(partition)).await.unwrap(), Some(40));
        }
    });
}

#[test]
fn offsets_in_an_open_transaction_hold_back_whoever_would_start_from_them() {
    under_both(async |scene| {
        let (topic, mut producer) = (&scene.topic, scene.producer().await);
        topic.write(0..5).await;
        let mut consumer = topic.consumer(committed().group(&topic.name)).await;
        let mut transaction = producer.begin().await.unwrap();
        transaction.send_offsets(&mut consumer, (0..3).map(|it| (topic.at(it), 3))).await.unwrap();
        assert!(topic.committed().await.is_empty());

        let hasty = ClientConfig::new(&scene.relay.address).retry_timeout(GLANCE);
        let client = Client::connect(hasty).await.unwrap();
        let mut other = Consumer::new(&client, topic.group()).unwrap();
        let error = other.committed(&topic.at(0)).await.unwrap_err();
        assert!(error.to_string().contains("an open transaction holds them"), "{error}");

        let mut member = Member::join(topic, committed().group(&topic.name)).await;
        for _ in 0..100 {
            member.turn().await;
        }
        assert!(member.partitions().is_empty());
        transaction.commit().await.unwrap();
        check_next(&mut member.consumer, topic, 3..5).await;
    });
}

#[test]
fn what_was_read_before_a_rebalance_cannot_be_committed_after_it() {
    under_both(async |scene| {
        let (topic, mut producer) = (&scene.topic, scene.producer().await);
        let config = committed().group(&topic.name);
        topic.write(0..2).await;
        let mut first = Member::join(topic, config.clone()).await;
        check_next(&mut first.consumer, topic, 0..2).await;
        let mut second = Member::join(topic, config).await;
        while first.heard().len() < 3 || second.partitions().is_empty() {
            first.turn().await;
            second.turn().await;
        }
        let mut transaction = producer.begin().await.unwrap();
        let sent = transaction.send_positions(&mut first.consumer).await;
        check_failure(sent, ErrorKind::Rebalanced, Remedy::Abort);
        check_failure(transaction.commit().await, ErrorKind::Aborted, Remedy::Abort);

        first.consumer.rewind().await.unwrap();
        let mut transaction = producer.begin().await.unwrap();
        transaction.send_positions(&mut first.consumer).await.unwrap();
        transaction.commit().await.unwrap();
        let own = topic.at(first.partitions()[0]);
        assert_eq!(first.consumer.committed(&own).await.unwrap(), Some(0));
    });
}

#[test]
fn the_coordinator_refuses_the_offsets_of_a_member_that_has_lost_its_place() {
    under_both(async |scene| {
        let (topic, mut producer) = (&scene.topic, scene.producer().await);
        let config = committed().group(&topic.name);
        topic.write(0..2).await;
        let slow = config.clone().max_poll_interval(Duration::from_secs(3));
        let mut zombie = Member::join(topic, slow).await;
        check_next(&mut zombie.consumer, topic, 0..2).await;
        let mut heir = Member::join(topic, config).await;
        check_next(&mut heir.consumer, topic, 0..2).await;

        let mut transaction = producer.begin().await.unwrap();
        let error = transaction.send_positions(&mut zombie.consumer).await.unwrap_err();
        assert!(error.kafka_code().is_some(), "{error}");
        check_failure(Err::<(), _>(error), ErrorKind::Rebalanced, Remedy::Abort);
        check_failure(transaction.commit().await, ErrorKind::Aborted, Remedy::Abort);
        assert_eq!(heir.consumer.committed(&topic.at(0)).await.unwrap(), None);
    });
}

#[test]
fn a_rewind_with_no_committed_offset_goes_to_where_reading_began() {
    under_both(async |scene| {
        let (topic, mut producer) = (&scene.topic, scene.producer().await);
        topic.write(0..2).await;
        let config = committed().group(&topic.name).offset_reset(OffsetReset::Latest);
        let mut consumer = topic.consumer(config).await;
        topic.write(2..4).await;
        check_next(&mut consumer, topic, 2..4).await;
        let mut transaction = producer.begin().await.unwrap();
        transaction.send_positions(&mut consumer).await.unwrap();
        transaction.abort().await.unwrap();
        consumer.rewind().await.unwrap();
        check_next(&mut consumer, topic, 2..4).await;
    });
}

#[test]
fn offsets_need_a_group_that_commits_nothing_by_itself_and_partitions_that_exist() {
    under_both(async |scene| {
        let (topic, mut producer) = (&scene.topic, scene.producer().await);
        let manual = topic.group().auto_commit(None);
        for (config, partition, offset, kind) in [
            (ConsumerConfig::new().auto_commit(None), 0, 0, ErrorKind::InvalidArgument),
            (topic.group(), 0, 0, ErrorKind::InvalidArgument),
            (manual.clone(), 0, -1, ErrorKind::InvalidArgument),
            (manual, 9, 0, ErrorKind::InvalidPartition),
        ] {
            let mut consumer = Consumer::new(&topic.client, config).unwrap();
            let mut transaction = producer.begin().await.unwrap();
            let sent = transaction.send_offsets(&mut consumer, [(topic.at(partition), offset)]);
            check_failure(sent.await, kind, Remedy::Abort);
            check_failure(transaction.commit().await, ErrorKind::Aborted, Remedy::Abort);
        }
    });
}

#[test]
fn a_pipeline_can_run_as_a_task_and_serve_several_groups() {
    under_both(async |scene| {
        let (topic, mut producer) = (&scene.topic, scene.producer().await);
        let groups = [1, 2].map(|offset| (format!("{}-{offset}", topic.name), offset));
        let (client, at, record) = (topic.client.clone(), topic.at(0), topic.record(0, "0"));
        let task = tokio::spawn(async move {
            let mut transaction = producer.begin().await?;
            transaction.send(record).await?;
            let mut consumers = Vec::new();
            for (group, offset) in groups {
                let mut consumer = Consumer::new(&client, committed().group(group))?;
                transaction.send_offsets(&mut consumer, [(at.clone(), offset)]).await?;
                transaction.send_positions(&mut consumer).await?;
                consumer.rewind().await?;
                consumers.push(consumer);
            }
            transaction.commit().await.map(|()| consumers)
        });
        for (mut consumer, offset) in task.await.unwrap().unwrap().into_iter().zip([1, 2]) {
            assert_eq!(consumer.committed(&topic.at(0)).await.unwrap(), Some(offset));
        }
    });
}
