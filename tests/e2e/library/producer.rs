//! The producer.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::FutureExt;
use millrace_client::{
    Acks, Admin, Client, ClientConfig, Compression, Consumer, ConsumerConfig, Delivery, Error,
    ErrorKind, Header, Message, NewTopic, OffsetReset, Placement, Producer, ProducerConfig, Record,
    TopicPartition,
};
use rustix::process::Signal;

use super::{Server, block_on, unique};
use crate::cluster::rig::Rig;
use crate::process::PATIENCE;

async fn topic_with(client: &Client, partitions: i32, settings: &[(&str, &str)]) -> String {
    let name = unique("produced");
    let topic = NewTopic::new(name.as_str()).partitions(partitions);
    let topic = settings.iter().fold(topic, |topic, &(key, value)| topic.setting(key, value));
    Admin::new(client).create_topic(topic).await.unwrap();
    name
}

/// Every record of a topic, by partition and offset.
async fn contents(client: &Client, topic: &str) -> BTreeMap<(i32, i64), Message> {
    let partitions = Admin::new(client).describe_topic(topic).await.unwrap().partitions;
    let names = Vec::from_iter(partitions.iter().map(|it| TopicPartition::new(topic, it.id)));
    let config = ConsumerConfig::new().offset_reset(OffsetReset::Earliest);
    let mut consumer = Consumer::new(client, config).unwrap();
    let total: i64 = consumer.end_offsets(&names).await.unwrap().iter().sum();
    consumer.assign(names).await.unwrap();
    let mut found = BTreeMap::new();
    while (found.len() as i64) < total {
        let messages = consumer.poll(PATIENCE).await.unwrap();
        found.extend(messages.into_iter().map(|it| ((it.partition(), it.offset()), it)));
    }
    found
}

fn text(message: &Message) -> &str {
    str::from_utf8(message.value().unwrap()).unwrap()
}

fn producer(client: &Client, config: ProducerConfig) -> Producer {
    Producer::new(client, config).unwrap()
}

fn codes(error: Error) -> (u16, Option<i16>) {
    (error.code(), error.kafka_code())
}

#[test]
fn every_way_of_sending_tells_where_the_record_is() {
    let server = Server::start();
    block_on(async {
        let client = server.client().await;
        let topic = topic_with(&client, 3, &[]).await;
        let codecs = ["none", "gzip", "snappy", "lz4", "zstd"];
        let compressed = codecs.map(|it| ProducerConfig::new().compression(it.parse().unwrap()));
        let others =
            [ProducerConfig::new().acks(Acks::Leader), ProducerConfig::new().idempotent(false)];
        let (mut receipts, mut numbers) = (Vec::new(), 0..);
        let mut next = || Record::new(topic.as_str(), numbers.next().unwrap().to_string());
        for config in compressed.into_iter().chain(others) {
            let producer = producer(&client, config.batch_bytes(200));
            receipts.push(producer.send(next()).await);
            receipts.extend(producer.send_batch((0..100).map(|_| next())).await);
            let delivery = producer.enqueue(next()).await.unwrap();
            // The last handle is gone, and the record still arrives.
            drop(producer);
            receipts.push(delivery.await);
        }
        let found = contents(&client, &topic).await;
        assert_eq!(found.len(), receipts.len());
        for (number, receipt) in receipts.into_iter().map(Result::unwrap).enumerate() {
            assert_eq!(receipt.topic(), topic);
            assert_eq!(text(&found[&(receipt.partition(), receipt.offset())]), number.to_string());
        }
        // Round-robin, with 102 records from each producer.
        assert_eq!(found.keys().filter(|(partition, _)| *partition == 1).count(), 7 * 34);
    });
    assert_eq!("brotli".parse::<Compression>().unwrap_err().code(), 9);
}

#[test]
fn a_record_keeps_its_fields_and_a_partitioner_places_it() {
    let server = Server::start();
    block_on(async {
        let client = server.client().await;
        let topic = topic_with(&client, 4, &[]).await;
        let by_header =
            |record: &Placement<'_>| record.headers.first().map(|_| record.partitions - 1);
        let producer = producer(&client, ProducerConfig::new().partitioner(by_header));
        let headers = [Header::new("a", "1"), Header::null("a"), Header::new("", "")];
        let full = Record::new(topic.as_str(), "").key("k").timestamp_ms(1_700_000_000_000);
        let full = headers.iter().cloned().fold(full, Record::header);
        let records = [full.clone(), full.partition(0), Record::tombstone(topic.as_str(), "")];
        let receipts = producer.send_batch(records).await;
        let partitions = Vec::from_iter(receipts.into_iter().map(|it| it.unwrap().partition()));
        // The empty key is a key, and Java's murmur2 of it is 275646681.
        assert_eq!(partitions, [3, 0, 275_646_681 % 4]);

        let found = contents(&client, &topic).await;
        let (full, tombstone) = (&found[&(3, 0)], &found[&(1, 0)]);
        assert_eq!((full.key(), text(full)), (Some(&b"k"[..]), ""));
        assert_eq!((full.headers(), full.timestamp_ms()), (&headers[..], 1_700_000_000_000));
        assert_eq!((tombstone.key(), tombstone.value()), (Some(&b""[..]), None));
    });
}

#[test]
fn ten_mebibytes_need_no_tuning() {
    let server = Server::own(&[]);
    block_on(async {
        let client = server.client().await;
        let producer = producer(&client, ProducerConfig::new());
        let mut value = vec![0; 10 << 20];
        fastrand::fill(&mut value);
        let sizes = [1, 10 << 20, 10 << 20, 10 << 20, 10 << 20, 1];
        let records = sizes.map(|size| Record::new("large", value[..size].to_vec()).partition(0));
        assert!(producer.send_batch(records).await.iter().all(Result::is_ok));
        let found = contents(&client, "large").await;
        assert!(found.values().map(|it| it.value().unwrap()).eq(sizes.map(|size| &value[..size])));

        for (size, kafka_code) in [((10 << 20) + 1, Some(10)), (65 << 20, None)] {
            let error = producer.send(Record::new("large", vec![0; size])).await.unwrap_err();
            assert_eq!(codes(error), (5, kafka_code));
        }
    });
}

#[test]
fn a_bad_record_fails_alone_and_with_its_code() {
    let server = Server::start();
    block_on(async {
        let client = server.client().await;
        let settings = [("cleanup.policy", "compact"), ("max.message.bytes", "2000")];
        let topic = topic_with(&client, 1, &settings).await;
        let producer = producer(&client, ProducerConfig::new().create_topics(false));
        let good = |number: usize| {
            Record::new(topic.as_str(), format!("{number:200}")).key(number.to_string())
        };
        producer.send(good(0)).await.unwrap();

        let mut records = Vec::from_iter((1..40).map(good));
        records.insert(30, Record::new(unique("missing"), "x"));
        records.insert(20, good(0).partition(1));
        records.insert(10, Record::new(topic.as_str(), "no key"));
        records.insert(5, Record::new(topic.as_str(), vec![0; 3000]).key("large"));
        records.push(Record::new("not a name", "x"));
        let failures = producer.send_batch(records).await.into_iter().filter_map(Result::err);
        let expected = [(5, Some(10)), (4, Some(87)), (2, None), (1, Some(3)), (9, Some(17))];
        assert_eq!(Vec::from_iter(failures.map(codes)), expected);
        let found = contents(&client, &topic).await;
        assert!(found.values().map(|it| text(it).trim().parse::<usize>().unwrap()).eq(0..40));

        // A flush reports what nobody was waiting for, and only once.
        producer.flush().await.unwrap();
        drop(producer.enqueue(Record::new(topic.as_str(), "no key")).await.unwrap());
        assert_eq!(producer.flush().await.unwrap_err().kind(), ErrorKind::InvalidMessage);
        producer.flush().await.unwrap();
    });
    assert_eq!(ErrorKind::None.code(), 0);
}

#[test]
fn a_topic_may_be_made_anew_or_go_under_a_producer() {
    let server = Server::start();
    block_on(async {
        let client = server.client().await;
        let (admin, topic) = (Admin::new(&client), topic_with(&client, 1, &[]).await);
        let producer = producer(&client, ProducerConfig::new().create_topics(false));
        let record = |partition| Record::new(topic.as_str(), "x").partition(partition);
        producer.send(record(0)).await.unwrap();
        admin.delete_topic(&topic).await.unwrap();
        assert_eq!(producer.send(record(0)).await.unwrap_err().kind(), ErrorKind::TopicNotFound);
        admin.create_topic(NewTopic::new(topic.as_str()).partitions(2)).await.unwrap();
        for partition in [1, 0] {
            assert_eq!(producer.send(record(partition)).await.unwrap().offset(), 0);
        }
    });
}

#[test]
fn a_full_buffer_waits_and_a_flush_does_not_linger() {
    let server = Server::own(&[]);
    block_on(async {
        let client = server.client().await;
        let hour = Duration::from_secs(3600);
        let config = ProducerConfig::new().linger(hour).delivery_timeout(2 * hour);
        let producer = producer(&client, config.buffer_bytes(100_000));
        let record = || Record::new("bounded", vec![7; 30_000]).partition(0);
        producer.enqueue(record()).await.unwrap();
        producer.flush().await.unwrap();

        server.process().freeze();
        for _ in 0..3 {
            producer.enqueue(record()).await.unwrap();
        }
        let fourth = tokio::time::timeout(Duration::from_millis(100), producer.enqueue(record()));
        assert!(fourth.await.is_err());
        server.process().signal(Signal::CONT);
        // The cancelled record was not taken, and one larger than the buffer passes.
        let large = Record::new("bounded", vec![7; 200_000]).partition(0);
        let mut delivery = producer.enqueue(large).await.unwrap();
        producer.flush().await.unwrap();
        assert_eq!((&mut delivery).now_or_never().unwrap().unwrap().offset(), 4);
    });
}

#[test]
fn a_record_expires_while_its_broker_is_down_and_later_ones_arrive() {
    let mut server = Server::own(&[]);
    block_on(async {
        let client = server.client().await;
        let topic = topic_with(&client, 1, &[]).await;
        let producer =
            producer(&client, ProducerConfig::new().delivery_timeout(Duration::from_secs(3)));
        let send = |value: &'static str| producer.send(Record::new(topic.as_str(), value));
        send("before").await.unwrap();
        server.kill();
        let error = send("during").await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TimedOut);
        assert!(error.to_string().contains(server.address()), "{error}");
        server.restart();
        assert_eq!(send("after").await.unwrap().offset(), 1);
    });
}

#[test]
fn the_end_of_the_runtime_fails_what_is_unsent() {
    let server = Server::own(&[]);
    let (producer, delivery) = block_on(async {
        let config = ProducerConfig::new().linger(Duration::from_secs(20));
        let producer = producer(&server.client().await, config);
        let delivery = producer.enqueue(Record::new("unsent", "x")).await.unwrap();
        (producer, delivery)
    });
    assert_eq!(block_on(delivery).unwrap_err().kind(), ErrorKind::Closed);
    let later = block_on(producer.send(Record::new("unsent", "x")));
    assert_eq!(later.unwrap_err().kind(), ErrorKind::Closed);
}

/// Sends numbers while `disturb` is called now and then. Each must be there once, and in order.
async fn check_stream(client: &Client, topic: &str, mut disturb: impl FnMut(usize)) {
    let config = ProducerConfig::new().batch_bytes(2000).delivery_timeout(PATIENCE);
    let producer = producer(client, config.buffer_bytes(100_000));
    let mut deliveries: Vec<Delivery> = Vec::new();
    for number in 0..40_000_usize {
        let record = Record::new(topic, number.to_string());
        deliveries.push(producer.enqueue(record).await.unwrap());
        if number % 10_000 == 9_000 {
            disturb(number / 10_000);
        }
    }
    producer.flush().await.unwrap();
    let found = contents(client, topic).await;
    assert_eq!(found.len(), deliveries.len());
    let mut last = BTreeMap::new();
    for (number, delivery) in deliveries.into_iter().enumerate() {
        let receipt = delivery.await.unwrap();
        assert_eq!(text(&found[&(receipt.partition(), receipt.offset())]), number.to_string());
        assert!(last.insert(receipt.partition(), receipt.offset()) < Some(receipt.offset()));
    }
}

#[test]
fn a_stream_survives_restarts_of_its_broker() {
    let mut server = Server::own(&[]);
    block_on(async {
        let client = server.client().await;
        let topic = topic_with(&client, 4, &[]).await;
        check_stream(&client, &topic, |_| server.restart()).await;
    });
}

#[test]
fn a_stream_follows_leaders_through_a_kill_and_a_freeze() {
    let mut rig = Rig::start(1, 3);
    block_on(async {
        let config =
            ClientConfig::new(rig.broker_address(1)).request_timeout(Duration::from_secs(2));
        let client = Client::connect(config).await.unwrap();
        let topic = topic_with(&client, 6, &[]).await;
        let disturb = |step| match step {
            0 => rig.kill_broker(1),
            1 => {
                rig.start_broker(1);
                rig.until_whole();
                rig.brokers[&2].freeze();
            }
            2 => {}
            _ => rig.brokers[&2].signal(Signal::CONT),
        };
        check_stream(&client, &topic, disturb).await;
    });
}
