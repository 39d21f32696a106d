//! Clients that hold memory which others need.

use std::io::Write;

use millrace_protocol::ErrorCode;
use millrace_protocol::batch::{BatchBuilder, Compression};
use millrace_protocol::messages::elect_leaders::TopicPartitions;
use millrace_protocol::messages::{ElectLeadersRequest, FetchRequest, ProduceRequest};

use crate::client::{Client, batch_of, fetch, frame, outcome, produce};
use crate::connections::with_broker;

/// Each share holds one message of this size.
const LARGE_BYTES: usize = 10 << 20;

fn with_small_broker(test: impl FnOnce(&mut Client, &dyn Fn(&[u8]) -> Client)) {
    with_broker(1, &["--memory", "32MiB"], |address| {
        let mut client = Client::connect(address);
        client.create("t", 2, &[("retention.ms", "-1")]);
        test(&mut client, &|opening| {
            let mut other = Client::connect(address);
            other.0.write_all(opening).unwrap();
            other
        });
    });
}

/// Enough of them that the time-out of 30 s, taken in turn, would outlast the test's patience.
#[test]
fn stalled_senders_lose_their_memory_to_one_that_sends() {
    with_small_broker(|client, open| {
        let large = frame(&produce("t", 0, batch_of(&vec![1; LARGE_BYTES])));
        let mut stalled: Vec<_> = (0..5).map(|_| open(&large[..200_000])).collect();
        let _sizes: Vec<_> = (0..200).map(|_| open(&large[..100])).collect();
        let _small: Vec<_> = (0..200).map(|_| open(&60_000_i32.to_be_bytes())).collect();
        assert_eq!(client.produce("t", 1, &[2; 50_000]), (ErrorCode::NONE, 0));
        assert_eq!(client.produce("t", 0, &vec![1; LARGE_BYTES]), (ErrorCode::NONE, 0));
        assert!(stalled[0].is_closed());
    });
}

#[test]
fn consumers_that_never_read_lose_their_memory_to_one_that_does() {
    with_small_broker(|client, open| {
        client.produce("t", 0, &vec![1; LARGE_BYTES]);
        client.produce("t", 1, &[2; 50_000]);
        let _deaf: Vec<_> = (0..5).map(|_| open(&frame(&fetch("t", 0, 0, 0)).repeat(9))).collect();
        assert_eq!(client.values("t", 1), [[2; 50_000]]);
        assert!(client.values("t", 0) == [vec![1; LARGE_BYTES]]);
    });
}

#[test]
fn a_fetch_ends_early_if_others_need_the_memory_of_the_requests_behind_it() {
    with_small_broker(|client, open| {
        let large = frame(&produce("t", 0, batch_of(&vec![1; LARGE_BYTES])));
        let mut waiting = open(&[frame(&fetch("t", 1, 0, i32::MAX)), large].concat());
        client.call(&fetch("t", 0, 0, i32::MAX));
        assert_eq!(client.produce("t", 0, &vec![1; LARGE_BYTES]), (ErrorCode::NONE, 1));
        assert!(waiting.try_receive::<FetchRequest>().is_some());
        assert_eq!(outcome(waiting.try_receive::<ProduceRequest>().unwrap()), (ErrorCode::NONE, 0));
    });
}

#[test]
fn what_a_request_may_name_and_a_batch_inflate_to_follows_the_budget() {
    with_small_broker(|client, open| {
        let mut send = |records| {
            let mut builder = BatchBuilder::new().compression(Compression::Zstd);
            (0..records).for_each(|_| builder.push(0, None, Some(&vec![0; 1 << 20]), &[]));
            outcome(client.call(&produce("t", 0, builder.finish()))).0
        };
        assert_eq!([send(11), send(12)], [ErrorCode::NONE, ErrorCode::MESSAGE_TOO_LARGE]);

        let is_answered = |count| {
            let topics = vec![TopicPartitions { topic: "t".into(), partitions: vec![0; count] }];
            let request =
                ElectLeadersRequest { topic_partitions: Some(topics), ..Default::default() };
            open(&frame(&request)).try_receive::<ElectLeadersRequest>().is_some()
        };
        assert_eq!([is_answered(11_000), is_answered(13_000)], [true, false]);
    });
}
