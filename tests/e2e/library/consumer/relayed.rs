//! What the consumer sends, and what it makes of answers that a healthy Millrace never gives.

use millrace_client::{Consumer, ConsumerConfig, Position, ProducerConfig};
use millrace_protocol::messages::FetchResponse;

use super::relay::Relay;
use super::topic::{Topic, check_next, failure, idle, numbers, read};
use crate::library::block_on;
use crate::process::PATIENCE;

/// Changes the records of partition 0 in every answer.
fn edit_records(relay: &Relay, edit: fn(&mut Vec<u8>)) {
    relay.tap.lock().unwrap().edit_response =
        Some(Box::new(move |response: &mut FetchResponse| {
            let rows = response.responses.iter_mut().flat_map(|topic| &mut topic.partitions);
            for row in rows.filter(|row| row.partition_index == 0 && !row.records.is_empty()) {
                let mut records = row.records.concat();
                edit(&mut records);
                row.records = vec![records.into()];
            }
        }));
}

#[test]
fn a_corrupt_batch_stops_only_its_partition_and_only_while_it_is_corrupt() {
    block_on(async {
        let relay = Relay::start().await;
        let topic = Topic::create(&relay.client, 2).await;
        for number in 0..2 {
            topic.send(ProducerConfig::new(), vec![topic.record(0, number.to_string())]).await;
        }
        edit_records(&relay, |records| *records.last_mut().unwrap() ^= 1);
        let mut consumer = topic.consumer(ConsumerConfig::new()).await;
        assert_eq!(numbers(&read(&mut consumer, 1).await), [0]);
        for _ in 0..2 {
            let error = failure(&mut consumer).await;
            assert_eq!(error.code(), 4);
            assert!(error.to_string().contains("at offset 1: the batch's CRC"), "{error}");
        }
        let next = async |consumer: &mut Consumer| loop {
            match consumer.poll(PATIENCE).await {
                Ok(messages) => break numbers(&messages),
                Err(error) => assert_eq!(error.code(), 4),
            }
        };
        topic.send(ProducerConfig::new(), vec![topic.record(1, "7")]).await;
        assert_eq!(next(&mut consumer).await, [7]);
        assert_eq!(consumer.position(&topic.at(0)).await.unwrap(), 1);
        relay.tap.lock().unwrap().edit_response = None;
        assert_eq!(next(&mut consumer).await, [1]);
    });
}

#[test]
fn a_partial_batch_is_fetched_again() {
    block_on(async {
        let relay = Relay::start().await;
        let topic = Topic::create(&relay.client, 1).await;
        for number in 0..10 {
            topic.write(number..number + 1).await;
        }
        edit_records(&relay, |records| records.truncate(170));
        check_next(&mut topic.consumer(ConsumerConfig::new()).await, &topic, 0..10).await;
    });
}

#[test]
fn a_session_carries_only_changes_and_its_loss_or_lack_does_no_harm() {
    block_on(async {
        let relay = Relay::start().await;
        let topic = Topic::create(&relay.client, 20).await;
        let mut consumer = topic.consumer(ConsumerConfig::new()).await;
        for number in 0..3 {
            topic.send(ProducerConfig::new(), vec![topic.record(5, number.to_string())]).await;
            assert_eq!(numbers(&read(&mut consumer, 1).await), [number]);
        }
        // The session's epoch, and how many partitions the request names.
        let last_request = || {
            let request = relay.tap.lock().unwrap().requests.last().cloned().unwrap();
            let named = request.topics.iter().map(|topic| topic.partitions.len()).sum::<usize>();
            (request.session_epoch, named)
        };
        assert!(matches!(last_request(), (2.., ..=1)), "{:?}", last_request());

        // The broker first denies knowing the session, and then opens none.
        relay.tap.lock().unwrap().edit_request =
            Some(Box::new(|request| match request.session_epoch {
                0 => request.session_epoch = -1,
                _ => request.session_id ^= 1,
            }));
        for number in 3..6 {
            topic.write(number..number + 1).await;
            check_next(&mut consumer, &topic, number..number + 1).await;
        }
        assert_eq!(last_request(), (0, 20));
    });
}

#[test]
fn fetching_ahead_is_bounded() {
    block_on(async {
        let relay = Relay::start().await;
        let topic = Topic::create(&relay.client, 1).await;
        topic.send(ProducerConfig::new(), vec![topic.record(0, vec![0; 1 << 16]); 400]).await;
        let mut consumer = topic.consumer(ConsumerConfig::new().max_poll_records(1)).await;
        let fetched = || relay.tap.lock().unwrap().response_bytes;
        for count in 0..400 {
            // Each of these round trips is a chance for the fetcher to run further ahead.
            consumer.end_offsets(&[topic.at(0)]).await.unwrap();
            assert!(fetched() < (count << 16) + (12 << 20), "{} at {count}", fetched());
            assert_eq!(read(&mut consumer, 1).await[0].offset(), count as i64);
        }
        // A seek must give back the room of what it discards.
        for _ in 0..10 {
            consumer.seek(&topic.at(0), Position::Start).await.unwrap();
            assert_eq!(read(&mut consumer, 1).await[0].offset(), 0);
        }
        consumer.seek(&topic.at(0), Position::End).await.unwrap();
        idle(&mut consumer).await;
    });
}
