//! Reading assigned partitions of a healthy broker.

use std::collections::BTreeSet;
use std::time::{Duration, UNIX_EPOCH};

use futures_util::{FutureExt, StreamExt};
use millrace_client::{
    Compression, Consumer, ConsumerConfig, ErrorKind, Header, NewTopic, OffsetReset, Position,
    ProducerConfig, Record, TopicPartition,
};

use super::topic::{Topic, check_next, failure, idle, number, numbers, read};
use crate::library::{Server, block_on};
use crate::process::PATIENCE;

/// For records with ancient timestamps.
fn timeless(topic: NewTopic) -> NewTopic {
    topic.setting("retention.ms", "-1")
}

#[test]
fn every_field_arrives_under_every_codec() {
    let server = Server::start();
    block_on(async {
        let topic = Topic::create_with(&server.client().await, 1, timeless).await;
        let mut consumer = topic.consumer(ConsumerConfig::new()).await;
        let headers = [Header::new("a", "1"), Header::null("b"), Header::new("a", "")];
        let codecs = ["none", "gzip", "snappy", "lz4", "zstd"];
        for (first, codec) in (0..).step_by(3).zip(codecs) {
            let full = topic.record(0, [0, 255]).key("key").timestamp_ms(1234);
            let records = vec![
                headers.iter().cloned().fold(full, Record::header),
                topic.record(0, ""),
                Record::tombstone(&*topic.name, ""),
            ];
            let config = ProducerConfig::new().compression(codec.parse::<Compression>().unwrap());
            topic.send(config, records).await;

            let [full, empty, tombstone] = &read(&mut consumer, 3).await[..] else { panic!() };
            assert_eq!((full.topic(), full.partition(), full.offset()), (&*topic.name, 0, first));
            assert_eq!((full.key(), full.value()), (Some(&b"key"[..]), Some(&[0, 255][..])));
            assert_eq!((full.timestamp_ms(), full.headers()), (1234, &headers[..]));
            assert_eq!(full.key_bytes().unwrap(), "key");
            assert_eq!((empty.key(), empty.value_bytes()), (None, Some("".into())));
            assert_eq!((tombstone.key(), tombstone.value()), (Some(&b""[..]), None));
            assert_eq!((tombstone.offset(), tombstone.headers()), (first + 2, &[][..]));
        }
    });
}

#[test]
fn a_large_message_and_a_quiet_partition_are_not_crowded_out() {
    let server = Server::start();
    block_on(async {
        let roomy = |topic: NewTopic| topic.setting("max.message.bytes", "11000000");
        let topic = Topic::create_with(&server.client().await, 3, roomy).await;
        let large = Vec::from_iter((0..10 << 20).map(|at: u32| (at % 251) as u8));
        let mut records = vec![topic.record(0, vec![7; 10_000]); 2000];
        records.extend([topic.record(1, large.clone()), topic.record(2, "quiet")]);
        topic.send(ProducerConfig::new(), records).await;

        let messages = read(&mut topic.consumer(ConsumerConfig::new()).await, 2002).await;
        let turn = |partition| messages.iter().position(|it| it.partition() == partition).unwrap();
        assert!(messages[turn(1)].value() == Some(&large[..]));
        assert!(turn(1) < 1000 && turn(2) < 1000, "{} and {}", turn(1), turn(2));
    });
}

#[test]
fn a_poll_does_not_inflate_all_that_has_been_fetched() {
    let server = Server::start();
    block_on(async {
        let topic = Topic::create(&server.client().await, 1).await;
        let config = ProducerConfig::new().compression("zstd".parse().unwrap());
        topic.send(config, vec![topic.record(0, vec![0; 4 << 20]); 12]).await;
        let mut consumer = topic.consumer(ConsumerConfig::new()).await;
        assert_eq!(consumer.poll(crate::process::PATIENCE).await.unwrap().len(), 4);
    });
}

#[test]
fn the_position_is_just_past_what_was_handed_out() {
    let server = Server::start();
    block_on(async {
        let topic = Topic::create(&server.client().await, 1).await;
        topic.write(0..1000).await;
        let mut consumer = topic.consumer(ConsumerConfig::new().max_poll_records(1)).await;
        assert_eq!(consumer.position(&topic.at(0)).await.unwrap(), 0);
        check_next(&mut consumer, &topic, 0..4).await;
        assert_eq!(consumer.position(&topic.at(0)).await.unwrap(), 4);

        let streamed = consumer.stream().take(3).map(|message| number(&message.unwrap()));
        assert_eq!(streamed.collect::<Vec<_>>().await, [4, 5, 6]);
        assert_eq!(consumer.position(&topic.at(0)).await.unwrap(), 7);
        assert_eq!(consumer.end_offsets(&[topic.at(0)]).await.unwrap(), [1000]);

        // Each poll is dropped the first time that it would wait.
        let (mut seen, mut dropped) = (Vec::new(), 0);
        let reading = async {
            while seen.len() < 1993 {
                match consumer.poll(PATIENCE).now_or_never() {
                    Some(messages) => seen.extend(numbers(&messages.unwrap())),
                    None => {
                        dropped += 1;
                        tokio::task::yield_now().await;
                    }
                }
            }
        };
        tokio::join!(reading, topic.write(1000..2000));
        assert_eq!(seen, Vec::from_iter(7..2000));
        assert!(dropped > 0);
    });
}

#[test]
fn seeking_discards_what_was_fetched_ahead() {
    let server = Server::start();
    block_on(async {
        let topic = Topic::create_with(&server.client().await, 1, timeless).await;
        let records = (0..100).map(|at| topic.record(0, at.to_string()).timestamp_ms(at * 1000));
        topic.send(ProducerConfig::new(), records.collect()).await;
        let mut consumer = topic.consumer(ConsumerConfig::new().max_poll_records(1)).await;
        let time = |ms| Position::Time(UNIX_EPOCH + Duration::from_millis(ms));
        let seeks = [(Position::Offset(57), 57), (Position::Start, 0), (time(41_500), 42)];
        for (position, offset) in seeks {
            consumer.seek(&topic.at(0), position).await.unwrap();
            assert_eq!(consumer.position(&topic.at(0)).await.unwrap(), offset);
            check_next(&mut consumer, &topic, offset..offset + 2).await;
        }
        for (position, end) in [(time(100_000), 100), (Position::End, 101)] {
            consumer.seek(&topic.at(0), position).await.unwrap();
            idle(&mut consumer).await;
            topic.write(end..end + 1).await;
            check_next(&mut consumer, &topic, end..end + 1).await;
        }
    });
}

#[test]
fn assigning_again_keeps_the_positions_of_those_that_stay() {
    let server = Server::start();
    block_on(async {
        let topic = Topic::create(&server.client().await, 3).await;
        topic.write(0..2).await;
        let mut consumer = Consumer::new(&topic.client, ConsumerConfig::new()).unwrap();
        idle(&mut consumer).await;
        consumer.assign([topic.at(1), topic.at(0)]).await.unwrap();
        read(&mut consumer, 4).await;
        topic.write(2..3).await;
        consumer.assign([topic.at(2), topic.at(1), topic.at(2)]).await.unwrap();
        assert_eq!(consumer.assignment(), [topic.at(1), topic.at(2)]);
        let messages = read(&mut consumer, 4).await;
        let seen = BTreeSet::from_iter(messages.iter().map(|it| (it.partition(), number(it))));
        assert_eq!(seen, BTreeSet::from([(1, 2), (2, 0), (2, 1), (2, 2)]));
    });
}

#[test]
fn an_offset_outside_the_log_follows_the_policy() {
    let server = Server::start();
    block_on(async {
        let topic = Topic::create(&server.client().await, 1).await;
        topic.write(0..10).await;
        topic.admin().delete_records([(topic.at(0), 4)]).await.unwrap();
        let with = async |reset| topic.consumer(ConsumerConfig::new().offset_reset(reset)).await;

        let mut failing = with(OffsetReset::Fail).await;
        assert_eq!(failure(&mut failing).await.kind(), ErrorKind::NoOffset);
        assert_eq!(failing.position(&topic.at(0)).await.unwrap_err().kind(), ErrorKind::NoOffset);
        let mut earliest = with(OffsetReset::Earliest).await;
        for offset in [3, 11] {
            failing.seek(&topic.at(0), Position::Offset(offset)).await.unwrap();
            let error = failure(&mut failing).await;
            assert_eq!((error.code(), error.kafka_code()), (3, Some(1)));
            earliest.seek(&topic.at(0), Position::Offset(offset)).await.unwrap();
            check_next(&mut earliest, &topic, 4..10).await;
        }
        assert_eq!(failure(&mut failing).await.code(), 3);
        failing.seek(&topic.at(0), Position::Offset(8)).await.unwrap();
        check_next(&mut failing, &topic, 8..10).await;

        let mut latest = with(OffsetReset::Latest).await;
        assert_eq!(latest.position(&topic.at(0)).await.unwrap(), 10);
        latest.seek(&topic.at(0), Position::Offset(0)).await.unwrap();
        while latest.position(&topic.at(0)).await.unwrap() != 10 {
            idle(&mut latest).await;
        }
        topic.write(10..12).await;
        check_next(&mut latest, &topic, 10..12).await;
    });
}

#[test]
fn mistakes_are_refused_and_change_nothing() {
    let server = Server::start();
    block_on(async {
        let topic = Topic::create(&server.client().await, 1).await;
        let mut consumer = topic.consumer(ConsumerConfig::new()).await;
        let unknown = TopicPartition::new(format!("{}-not", topic.name), 0);
        for (partition, code) in [(unknown, 1), (topic.at(1), 2), (topic.at(-1), 2)] {
            assert_eq!(consumer.assign([partition.clone()]).await.unwrap_err().code(), code);
            assert_eq!(consumer.end_offsets(&[partition]).await.unwrap_err().code(), code);
        }
        let new = |config| Consumer::new(&topic.client, config);
        let mut assigned = topic.consumer(topic.group()).await;
        let mut subscribed = new(topic.group()).unwrap();
        subscribed.subscribe([&topic.name]).await.unwrap();
        let refusals = [
            consumer.seek(&topic.at(1), Position::Start).await,
            consumer.seek(&topic.at(0), Position::Offset(-1)).await,
            consumer.position(&topic.at(1)).await.map(drop),
            consumer.commit().await,
            consumer.committed(&topic.at(0)).await.map(drop),
            consumer.subscribe([&topic.name]).await,
            assigned.subscribe([&topic.name]).await,
            assigned.commit_offsets([(topic.at(0), -1)]).await,
            subscribed.assign([topic.at(0)]).await,
            subscribed.subscribe([""; 0]).await,
            subscribed.subscribe(["no spaces"]).await,
            new(ConsumerConfig::new().group("")).map(drop),
            new(ConsumerConfig::new().max_poll_records(0)).map(drop),
            new(ConsumerConfig::new().session_timeout(Duration::ZERO)).map(drop),
        ];
        for (index, refusal) in refusals.into_iter().enumerate() {
            assert_eq!(refusal.map_err(|it| it.kind()), Err(ErrorKind::InvalidArgument), "{index}");
        }
        topic.write(0..1).await;
        assert_eq!(numbers(&consumer.poll(Duration::MAX).await.unwrap()), [0]);
    });
}
