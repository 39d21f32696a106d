//! Where a log ends, and where a reader stands, when there are transactions in it.

use std::time::Duration;

use millrace_client::{
    Consumer, ConsumerConfig, Error, HandlerContext, Message, OffsetReset, Position,
    ProducerConfig, RecordHandler, TopicPartition, TransactionalProducer,
};
use tokio::sync::Notify;

use super::scene::{GLANCE, committed, written};
use crate::library::consumer::topic::{Topic, check_next, idle, number};
use crate::library::{Server, block_on, unique};

async fn producer(topic: &Topic) -> TransactionalProducer {
    TransactionalProducer::init(&topic.client, unique("id"), ProducerConfig::new()).await.unwrap()
}

async fn end(consumer: &mut Consumer, topic: &Topic) -> i64 {
    consumer.end_offsets(&[topic.at(0)]).await.unwrap()[0]
}

#[test]
fn an_open_transaction_ends_the_log_for_readers_of_committed_records() {
    let server = Server::start();
    block_on(async {
        let topic = Topic::create(&server.client().await, 1).await;
        let (mut slow, mut quick) = (producer(&topic).await, producer(&topic).await);
        topic.write(0..1).await;
        let open = written(&mut slow, &topic, 1).await;
        topic.write(2..3).await;
        let aborted = written(&mut quick, &topic, 9).await;

        let mut reader = topic.consumer(committed().group(&topic.name)).await;
        assert_eq!(end(&mut topic.consumer(ConsumerConfig::new()).await, &topic).await, 4);
        assert_eq!(end(&mut reader, &topic).await, 1);
        check_next(&mut reader, &topic, 0..1).await;
        let mut latest = topic.consumer(committed().offset_reset(OffsetReset::Latest)).await;
        let mut sought = topic.consumer(committed()).await;
        sought.seek(&topic.at(0), Position::End).await.unwrap();
        aborted.abort().await.unwrap();
        idle(&mut reader).await;

        open.commit().await.unwrap();
        for consumer in [&mut reader, &mut latest, &mut sought] {
            check_next(consumer, &topic, 1..3).await;
        }
        while reader.position(&topic.at(0)).await.unwrap() < 6 {
            idle(&mut reader).await;
        }
        reader.commit().await.unwrap();
        assert_eq!((topic.committed().await, end(&mut reader, &topic).await), (vec![6], 6));
    });
}

#[test]
fn an_aborted_transaction_is_skipped_over_many_fetches_and_from_its_middle() {
    let server = Server::start();
    block_on(async {
        let topic = Topic::create(&server.client().await, 1).await;
        let mut producer = producer(&topic).await;
        let transaction = producer.begin().await.unwrap();
        for _ in 0..10 {
            transaction.send(topic.record(0, vec![0; 400_000])).await.unwrap();
        }
        transaction.abort().await.unwrap();
        written(&mut producer, &topic, 0).await.commit().await.unwrap();
        let mut reader = topic.consumer(committed()).await;
        for offset in [0, 5, 10] {
            reader.seek(&topic.at(0), Position::Offset(offset)).await.unwrap();
            check_next(&mut reader, &topic, 0..1).await;
        }
    });
}

/// Rings at a tick that has reached the end.
struct Tally<'a> {
    numbers: Vec<i64>,
    end: i64,
    done: &'a Notify,
}

impl RecordHandler for Tally<'_> {
    type Error = Error;

    async fn on_receive(&mut self, _: &mut HandlerContext<'_>, it: Message) -> Result<(), Error> {
        self.numbers.push(number(&it));
        Ok(())
    }

    async fn on_tick(
        &mut self,
        _: &mut HandlerContext<'_>,
        _: &TopicPartition,
        next_offset: i64,
    ) -> Result<(), Error> {
        if next_offset == self.end {
            self.done.notify_one();
        }
        Ok(())
    }
}

#[test]
fn a_handler_reaches_the_end_of_a_log_that_ends_in_an_abort() {
    let server = Server::start();
    block_on(async {
        let topic = Topic::create(&server.client().await, 1).await;
        let mut producer = producer(&topic).await;
        written(&mut producer, &topic, 0).await.commit().await.unwrap();
        written(&mut producer, &topic, 1).await.abort().await.unwrap();
        for (config, expected) in [(committed(), &[0][..]), (ConsumerConfig::new(), &[0, 1])] {
            let (done, group) = (Notify::new(), unique("handled"));
            let mut tally = Tally { numbers: Vec::new(), end: 4, done: &done };
            let config = config.group(&group).auto_commit(Some(Duration::from_secs(3600)));
            topic.consumer(config).await.run(&mut tally, GLANCE, done.notified()).await.unwrap();
            assert_eq!(tally.numbers, expected);
            assert_eq!(topic.admin().committed_offsets(&group).await.unwrap()[&topic.at(0)], 4);
        }
    });
}
