//! How transactions end: by commit, abort, failure, fencing and timeout.

use std::pin::pin;
use std::task::{Context, Waker};
use std::time::Duration;

use millrace_client::{
    Acks, ConsumerConfig, ErrorKind, NewTopic, ProducerConfig, Record, Remedy,
    TransactionalProducer,
};
use millrace_protocol::Request;
use millrace_protocol::messages::{AddPartitionsToTxnRequest, EndTxnRequest, ProduceRequest};

use super::scene::{
    check_committed, check_failure, committed, contents, enqueue, under_both, written,
};
use crate::library::consumer::topic::{Topic, check_next};
use crate::library::{Server, block_on, unique};

/// Starts a future that cannot finish at once, and drops it.
fn cancel(future: impl Future) {
    assert!(pin!(future).poll(&mut Context::from_waker(Waker::noop())).is_pending());
}

#[test]
fn only_what_is_committed_is_read() {
    under_both(async |scene| {
        let (topic, mut producer) = (&scene.topic, scene.producer().await);
        producer.begin().await.unwrap().commit().await.unwrap();
        producer.begin().await.unwrap().abort().await.unwrap();
        assert!(scene.relay.tap().seen.iter().all(|(key, _)| *key != EndTxnRequest::KEY));

        written(&mut producer, topic, 0).await.commit().await.unwrap();
        written(&mut producer, topic, 1).await.abort().await.unwrap();
        check_failure(producer.retry_commit().await, ErrorKind::Aborted, Remedy::Abort);
        written(&mut producer, topic, 2).await.commit().await.unwrap();
        drop(written(&mut producer, topic, 3).await);
        std::mem::forget(written(&mut producer, topic, 4).await);
        for number in 5..10 {
            written(&mut producer, topic, number).await.commit().await.unwrap();
        }
        check_committed(topic, [0, 2, 5, 6, 7, 8, 9]).await;
        check_next(&mut topic.consumer(ConsumerConfig::new()).await, topic, 0..10).await;

        let versions = |key| {
            let seen = scene.relay.tap().seen.clone();
            Vec::from_iter(seen.into_iter().filter(|it| it.0 == key).map(|it| it.1))
        };
        let used = [ProduceRequest::KEY, EndTxnRequest::KEY, AddPartitionsToTxnRequest::KEY];
        let expected: [&[i16]; 3] =
            if scene.is_first_protocol { [&[11], &[4], &[3]] } else { [&[12], &[5], &[]] };
        assert_eq!(used.map(versions), expected);
    });
}

#[test]
fn a_commit_sends_what_lingers_and_an_abort_discards_it() {
    under_both(async |scene| {
        let hour = Duration::from_secs(3600);
        let config = ProducerConfig::new().linger(hour).delivery_timeout(2 * hour);
        let (topic, mut producer) = (&scene.topic, scene.producer_with(config).await);
        let transaction = producer.begin().await.unwrap();
        let delivery = transaction.enqueue(topic.record(0, "7")).await.unwrap();
        tokio::task::yield_now().await;
        transaction.abort().await.unwrap();
        check_failure(delivery.await, ErrorKind::Aborted, Remedy::Abort);

        let transaction = producer.begin().await.unwrap();
        enqueue(&transaction, topic, 0..100).await;
        transaction.commit().await.unwrap();
        check_next(&mut topic.consumer(ConsumerConfig::new()).await, topic, 0..100).await;
    });
}

#[test]
fn aborts_amid_many_batches_leave_the_next_transaction_whole() {
    under_both(async |scene| {
        let config = ProducerConfig::new().batch_bytes(200).buffer_bytes(20_000);
        let (topic, mut producer) = (&scene.topic, scene.producer_with(config).await);
        for round in 0..6 {
            let transaction = producer.begin().await.unwrap();
            enqueue(&transaction, topic, round * 200..(round + 1) * 200).await;
            if round % 2 == 1 {
                transaction.commit().await.unwrap();
            }
        }
        check_committed(topic, (0..1200).filter(|number| number / 200 % 2 == 1)).await;
    });
}

#[test]
fn no_commit_succeeds_without_every_record() {
    under_both(async |scene| {
        let (topic, mut producer) = (&scene.topic, scene.producer().await);
        let narrow = |new: NewTopic| new.setting("max.message.bytes", "1000");
        let narrow = Topic::create_with(&topic.client, 1, narrow).await;

        // The broker refuses a record that nobody awaits.
        let transaction = written(&mut producer, topic, 0).await;
        transaction.enqueue(narrow.record(0, [0; 2000])).await.unwrap();
        let error = transaction.commit().await.unwrap_err();
        assert!(error.to_string().contains("MESSAGE_TOO_LARGE"), "{error}");
        check_failure(Err::<(), _>(error), ErrorKind::Aborted, Remedy::Abort);

        // The client refuses one, and the caller goes on.
        let transaction = written(&mut producer, topic, 1).await;
        let refused = transaction.send(topic.record(9, "1")).await;
        check_failure(refused, ErrorKind::InvalidPartition, Remedy::Abort);
        let next = transaction.enqueue(topic.record(0, "1")).await;
        check_failure(next, ErrorKind::Aborted, Remedy::Abort);
        check_failure(transaction.commit().await, ErrorKind::Aborted, Remedy::Abort);

        // A call is dropped while it looks its topic up.
        let transaction = written(&mut producer, topic, 2).await;
        cancel(transaction.send(Record::new(unique("unseen"), "2")));
        check_failure(transaction.commit().await, ErrorKind::Aborted, Remedy::Abort);

        // A batch that is too large for its topic is no failure, if its records are not.
        let transaction = written(&mut producer, topic, 3).await;
        enqueue(&transaction, &narrow, 0..500).await;
        transaction.commit().await.unwrap();
        check_committed(topic, [3]).await;
        check_committed(&narrow, 0..500).await;
    });
}

#[test]
fn an_ending_goes_on_without_its_caller() {
    under_both(async |scene| {
        let (topic, mut producer) = (&scene.topic, scene.producer().await);
        cancel(written(&mut producer, topic, 0).await.commit());
        cancel(producer.retry_commit());
        producer.retry_commit().await.unwrap();
        cancel(written(&mut producer, topic, 1).await.abort());
        cancel(producer.begin());
        cancel(written(&mut producer, topic, 2).await.commit());

        // A commit that fails unseen is reported once, by the next `begin`.
        let transaction = written(&mut producer, topic, 3).await;
        transaction.send(topic.record(9, "3")).await.unwrap_err();
        cancel(transaction.commit());
        check_failure(producer.begin().await, ErrorKind::Aborted, Remedy::Abort);

        drop(written(&mut producer, topic, 4).await);
        drop(producer);
        check_committed(topic, [0, 2]).await;
    });
}

#[test]
fn a_newer_producer_fences_the_older() {
    under_both(async |scene| {
        let topic = &scene.topic;
        let mut first = scene.producer().await;
        let open = written(&mut first, topic, 0).await;
        let mut second = scene.producer().await;
        let successor = written(&mut second, topic, 1).await;
        check_failure(open.commit().await, ErrorKind::Fenced, Remedy::Close);
        check_failure(first.begin().await, ErrorKind::Fenced, Remedy::Close);
        successor.commit().await.unwrap();

        // One that was idle finds out when it writes, and does its successor no harm.
        let mut third = scene.producer().await;
        let successor = written(&mut third, topic, 2).await;
        let late = second.begin().await.unwrap();
        check_failure(late.send(topic.record(0, "9")).await, ErrorKind::Aborted, Remedy::Abort);
        check_failure(late.abort().await, ErrorKind::Fenced, Remedy::Close);
        successor.commit().await.unwrap();
        check_committed(topic, [1, 2]).await;
    });
}

#[test]
fn a_transaction_that_times_out_is_aborted_and_only_the_second_protocol_goes_on() {
    under_both(async |scene| {
        let config = ProducerConfig::new().transaction_timeout(Duration::from_secs(2));
        let (topic, mut producer) = (&scene.topic, scene.producer_with(config).await);
        let mut reader = topic.consumer(committed()).await;
        for (round, writes_again) in [(0, false), (1, true)] {
            let transaction = producer.begin().await.unwrap();
            // On a slow machine the timeout may come first, with the same outcome.
            let _ = transaction.send(topic.record(0, "9")).await;
            topic.write(round..round + 1).await;
            check_next(&mut reader, topic, round..round + 1).await;
            if writes_again {
                let late = transaction.send(topic.record(1, "9")).await;
                check_failure(late, ErrorKind::Aborted, Remedy::Abort);
            }
            if scene.is_first_protocol {
                return check_failure(transaction.commit().await, ErrorKind::Fenced, Remedy::Close);
            }
            check_failure(transaction.commit().await, ErrorKind::Aborted, Remedy::Abort);
        }
        loop {
            let transaction = producer.begin().await.unwrap();
            transaction.enqueue(topic.record(0, "2")).await.unwrap();
            match transaction.commit().await {
                Ok(()) => break,
                Err(error) => assert_eq!(error.remedy(), Some(Remedy::Abort), "{error}"),
            }
        }
        assert_eq!(contents(topic).await, [vec![0, 1, 2], vec![0, 1], vec![0, 1]]);
    });
}

#[test]
fn settings_that_cannot_work_are_refused() {
    let server = Server::start();
    block_on(async {
        let (client, usual) = (server.client().await, ProducerConfig::new);
        let (id, long) = (unique("refused"), "x".repeat(40_000));
        for (id, config, words) in [
            ("", usual(), "1 to 32767 bytes"),
            (&long, usual(), "1 to 32767 bytes"),
            (&id, usual().acks(Acks::Leader), "Acks::All"),
            (&id, usual().idempotent(false), "idempotent"),
            (&id, usual().linger(Duration::MAX), "linger"),
            (&id, usual().transaction_timeout(Duration::ZERO), "at least 1 ms"),
            (&id, usual().transaction_timeout(Duration::MAX), "no timeout that long"),
        ] {
            let error = TransactionalProducer::init(&client, id, config).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidArgument, "{error}");
            assert!(error.to_string().contains(words), "{error}");
        }
    });
}
