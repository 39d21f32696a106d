//! `RecordHandler` and its run loop.

use std::future::pending;
use std::time::Duration;

use millrace_client::{
    Client, Consumer, ConsumerConfig, Error, HandlerContext, Message, OffsetReset, Position,
    Producer, ProducerConfig, Record, RecordHandler, TopicPartition,
};
use tokio::sync::Notify;

use super::{Server, block_on, unique};

const TICK: Duration = Duration::from_millis(10);
const RECORDS: i64 = 4;

#[derive(Debug)]
enum Trouble {
    Client(#[expect(dead_code, reason = "shown when a test fails")] Error),
    Refused(i64),
}

impl From<Error> for Trouble {
    fn from(error: Error) -> Self {
        Self::Client(error)
    }
}

/// Notes its calls, and rings at a tick that has seen every record.
#[derive(Default)]
struct Recorder<'a> {
    calls: Vec<String>,
    done: Option<&'a Notify>,
    commits: bool,
    refuses: Option<i64>,
    skips_from: Option<i64>,
}

impl RecordHandler for Recorder<'_> {
    type Error = Trouble;

    async fn on_partition_assigned(
        &mut self,
        _: &mut HandlerContext<'_>,
        _: &TopicPartition,
        committed: Option<i64>,
    ) -> Result<(), Trouble> {
        self.calls.push(format!("assigned {committed:?}"));
        Ok(())
    }

    async fn on_partition_revoked(
        &mut self,
        context: &mut HandlerContext<'_>,
        partition: &TopicPartition,
        is_lost: bool,
    ) -> Result<(), Trouble> {
        self.calls.push(format!("revoked {is_lost}"));
        if self.commits {
            context.commit([(partition.clone(), RECORDS)]).await?;
        }
        Ok(())
    }

    async fn on_receive(
        &mut self,
        context: &mut HandlerContext<'_>,
        message: Message,
    ) -> Result<(), Trouble> {
        let offset = message.offset();
        if self.refuses == Some(offset) {
            return Err(Trouble::Refused(offset));
        }
        self.calls.push(offset.to_string());
        if self.skips_from == Some(offset) {
            let partition = TopicPartition::new(message.topic(), 0);
            context.seek(&partition, Position::Offset(RECORDS - 1)).await?;
        }
        Ok(())
    }

    async fn on_tick(
        &mut self,
        _: &mut HandlerContext<'_>,
        _: &TopicPartition,
        next_offset: i64,
    ) -> Result<(), Trouble> {
        self.done.iter().filter(|_| next_offset == RECORDS).for_each(|done| done.notify_one());
        Ok(())
    }
}

async fn filled_topic(client: &Client) -> String {
    let (topic, producer) =
        (unique("handled"), Producer::new(client, ProducerConfig::new()).unwrap());
    let records =
        Vec::from_iter((0..RECORDS).map(|_| Record::new(topic.as_str(), "x").partition(0)));
    assert!(producer.send_batch(records).await.iter().all(Result::is_ok));
    topic
}

fn from_the_start() -> ConsumerConfig {
    ConsumerConfig::new().offset_reset(OffsetReset::Earliest)
}

async fn member(client: &Client, topic: &str, commits: Option<Duration>) -> Consumer {
    let config = from_the_start().group(topic).auto_commit(commits);
    let mut consumer = Consumer::new(client, config).unwrap();
    consumer.subscribe([topic]).await.unwrap();
    consumer
}

#[test]
fn a_run_resumes_at_the_record_that_its_handler_failed_on() {
    let (server, done) = (Server::start(), Notify::new());
    block_on(async {
        let client = server.client().await;
        let topic = filled_topic(&client).await;
        let hourly = Some(Duration::from_secs(3_600));
        let mut first = Recorder { refuses: Some(2), ..Recorder::default() };
        let outcome = member(&client, &topic, hourly).await.run(&mut first, TICK, pending()).await;
        assert!(matches!(outcome, Err(Trouble::Refused(2))), "{outcome:?}");
        assert_eq!(first.calls, ["assigned None", "0", "1", "revoked false"]);

        for expected in [&["assigned Some(2)", "2", "3"][..], &["assigned Some(4)"]] {
            let mut next = Recorder { done: Some(&done), commits: true, ..Recorder::default() };
            member(&client, &topic, None)
                .await
                .run(&mut next, TICK, done.notified())
                .await
                .unwrap();
            assert_eq!(next.calls, [expected, &["revoked false"]].concat());
        }
    });
}

#[test]
fn a_handler_needs_no_group_and_a_seek_drops_the_rest_of_the_batch() {
    let (server, done) = (Server::start(), Notify::new());
    block_on(async {
        let client = server.client().await;
        let mut consumer = Consumer::new(&client, from_the_start()).unwrap();
        consumer.assign([TopicPartition::new(filled_topic(&client).await, 0)]).await.unwrap();
        let mut handler =
            Recorder { done: Some(&done), skips_from: Some(0), ..Recorder::default() };
        consumer.run(&mut handler, TICK, done.notified()).await.unwrap();
        assert_eq!(handler.calls, ["assigned None", "0", "3", "revoked false"]);
    });
}
