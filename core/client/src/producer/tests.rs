//! A lane against a model of a broker that loses requests and answers.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use bytes::Bytes;
use millrace_protocol::ErrorCode;
use millrace_protocol::batch::{self, BatchBuilder, Compression};
use tokio::time::Instant;

use super::lane::{Lane, Settled};
use super::parcel::{Numbering, Parcel};
use crate::{Error, ErrorKind, Result};

const RECORDS_PER_BATCH: u32 = 4;
const BATCHES: u32 = 60;

fn refusal<T>(code: ErrorCode) -> Result<T> {
    Err(Error::from_broker(code, "refused", None))
}

fn is_bad(number: u32) -> bool {
    number % 37 == 5
}

/// Kafka's rules for one producer and one partition.
#[derive(Default)]
struct Log {
    records: Vec<u32>,
    producer: Option<(i64, i16)>,
    /// The first sequence, the next one and the offset of the last five batches.
    recent: VecDeque<(i32, i32, i64)>,
}

impl Log {
    fn append(&mut self, bytes: &Bytes) -> Result<i64> {
        let header = batch::verify(bytes).unwrap();
        let mut numbers = Vec::new();
        batch::visit(bytes, usize::MAX, |record| numbers.push(record.timestamp as u32)).unwrap();
        if numbers.iter().copied().any(is_bad) {
            return refusal(ErrorCode::INVALID_RECORD);
        }
        let producer = (header.producer_id(), header.producer_epoch());
        let (first, next) =
            (header.base_sequence(), header.last_sequence().wrapping_add(1) & i32::MAX);
        if self.producer == Some(producer) {
            if let Some(&(.., offset)) = self.recent.iter().find(|it| (it.0, it.1) == (first, next))
            {
                return Ok(offset);
            }
            if first != self.recent.back().unwrap().1 {
                return refusal(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER);
            }
        } else if self.producer.is_some_and(|(id, _)| id == producer.0) && first != 0 {
            return refusal(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER);
        } else {
            self.recent.clear();
        }
        self.producer = Some(producer);
        self.recent.push_back((first, next, self.records.len() as i64));
        self.recent.drain(..self.recent.len().saturating_sub(5));
        self.records.extend(numbers);
        Ok(self.recent.back().unwrap().2)
    }
}

/// Runs batches through a lane, and gives the log and each record's result.
fn run(seed: u64, fault_percent: u8, patience: Duration) -> (Vec<u32>, BTreeMap<u32, Result<i64>>) {
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut lane, mut log, mut now) = (Lane::default(), Log::default(), Instant::now());
    let (mut on_the_wire, mut results, mut pushed) = (VecDeque::new(), BTreeMap::new(), 0);
    // Both the epoch and the sequence are about to run out.
    let mut first = Numbering { producer_id: 1, epoch: i16::MAX - 2, sequence: i32::MAX - 9 };
    while pushed < BATCHES || !lane.is_empty() {
        now += Duration::from_millis(random.u64(..40));
        if pushed < BATCHES && random.bool() {
            let mut builder = BatchBuilder::new();
            let numbers = pushed * RECORDS_PER_BATCH..(pushed + 1) * RECORDS_PER_BATCH;
            numbers.for_each(|number| builder.push(number.into(), None, None, &[("h", None)]));
            lane.push(Parcel::new(pushed.into(), 0, now + patience, builder));
            pushed += 1;
        }
        let mut settled = Vec::from_iter(std::iter::from_fn(|| lane.expire(now)));
        while lane.is_ready(now) && lane.unsent().is_some() {
            if lane.spent_id() == Some(first.producer_id) {
                first = Numbering { producer_id: first.producer_id + 1, epoch: 0, sequence: 0 };
            }
            on_the_wire.extend(lane.launch(first, Compression::Snappy));
        }
        if random.u8(..3) == 0
            && let Some((ticket, bytes)) = on_the_wire.pop_front()
        {
            let lost = Err(Error::new(ErrorKind::Network, "lost"));
            let answer = match (random.u8(..100) < fault_percent).then(|| random.u8(..3)) {
                None => log.append(&bytes),
                Some(0) => refusal(ErrorCode::NOT_ENOUGH_REPLICAS),
                Some(1) => lost,
                Some(_) => log.append(&bytes).map_or(lost.clone(), |_| lost),
            };
            settled.extend(lane.land(ticket, answer, now));
        }
        for Settled { serial, records, result } in settled {
            for (step, index) in records.enumerate() {
                let result = result.clone().map(|offset| offset + step as i64);
                assert!(
                    results.insert(serial as u32 * RECORDS_PER_BATCH + index, result).is_none()
                );
            }
        }
    }
    assert_eq!(results.len() as u32, BATCHES * RECORDS_PER_BATCH);
    (log.records, results)
}

#[test]
fn records_are_written_in_order_at_most_once_and_as_their_results_say() {
    let (mut written, mut expired) = (0, 0);
    for seed in 0..300 {
        let (log, results) = run(seed, 25, Duration::from_secs([3, 10, 1000][seed as usize % 3]));
        assert!(log.is_sorted_by(|a, b| a < b), "seed {seed}: {log:?}");
        for (number, result) in results {
            match result {
                Ok(offset) => {
                    assert_eq!(log[offset as usize], number, "seed {seed}");
                    written += 1;
                }
                Err(error) if error.to_string().contains("may have been written") => expired += 1,
                Err(error) => assert!(!log.contains(&number), "seed {seed}: {number}: {error}"),
            }
        }
    }
    assert!(written > 10_000 && expired > 100, "{written} written, {expired} in doubt");
}

#[test]
fn only_the_bad_records_of_a_batch_fail() {
    for seed in 0..20 {
        let (log, results) = run(seed, 0, Duration::from_secs(1000));
        assert_eq!(log, Vec::from_iter(results.keys().copied().filter(|&number| !is_bad(number))));
        for (number, result) in results {
            let expected = is_bad(number).then_some(ErrorKind::InvalidMessage);
            assert_eq!(result.err().map(|error| error.kind()), expected);
        }
    }
}

#[test]
fn a_transactional_lane_numbers_only_under_the_epoch_that_it_is_given() {
    let (mut lane, now) = (Lane::new(true), Instant::now());
    let push = |lane: &mut Lane| {
        let mut builder = BatchBuilder::new();
        (0..RECORDS_PER_BATCH).for_each(|_| builder.push(0, None, None, &[]));
        lane.push(Parcel::new(0, 0, now + Duration::from_secs(1), builder));
    };
    let launch = |lane: &mut Lane, epoch, expected: (i32, i32)| {
        assert!(lane.is_ready(now));
        let first = Numbering { producer_id: 1, epoch, sequence: 0 };
        let (ticket, bytes) = lane.launch(first, Compression::None).unwrap();
        let header = batch::verify(&bytes).unwrap();
        assert!(header.is_transactional() && header.producer_epoch() == epoch);
        assert_eq!((header.base_sequence(), header.record_count()), expected);
        ticket
    };
    (0..3).for_each(|_| push(&mut lane));
    let first = launch(&mut lane, 7, (0, 4));
    assert!(lane.land(first, Ok(0), now).is_some());

    // A batch that is too large is halved within its own sequences.
    let (large, behind) = (launch(&mut lane, 7, (4, 4)), launch(&mut lane, 7, (8, 4)));
    assert!(lane.land(large, refusal(ErrorCode::MESSAGE_TOO_LARGE), now).is_none());
    assert!(lane.land(behind, refusal(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER), now).is_none());
    for expected in [(4, 2), (6, 2), (8, 4)] {
        let ticket = launch(&mut lane, 7, expected);
        assert!(lane.land(ticket, Ok(0), now).unwrap().result.is_ok());
    }

    push(&mut lane);
    let lost = launch(&mut lane, 7, (12, 4));
    let settled = lane.land(lost, refusal(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER), now);
    assert!(settled.unwrap().result.is_err());

    (0..2).for_each(|_| push(&mut lane));
    launch(&mut lane, 8, (0, 4));
    assert!(!lane.is_ready(now), "an epoch's first batch travels alone");
}
