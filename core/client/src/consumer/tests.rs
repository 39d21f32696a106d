//! The parts of the consumer that need no broker.

use std::collections::BTreeSet;

use bytes::Bytes;
use millrace_protocol::batch::{self, BatchBuilder, BatchError, Compression, Marker, Stamp};
use millrace_protocol::messages::fetch::AbortedTransaction;
use millrace_protocol::{LeaderEpoch, Offset, crc32c};

use super::Assignor;
use super::aborts::Aborts;
use super::chunk::{Checked, Chunk, check};
use super::group::assignor::assign;
use super::place::Place;
use super::protocol::{
    decode_assignment, decode_subscription, encode_assignment, encode_subscription,
};
use crate::{ErrorKind, TopicPartition};

const ATTRIBUTES: usize = 21;
const RECORD_COUNT: usize = 57;

fn records(base: i64, count: i64, compression: Compression) -> Vec<u8> {
    filled(BatchBuilder::new().compression(compression), base, count)
}

fn filled(mut builder: BatchBuilder, base: i64, count: i64) -> Vec<u8> {
    (base..base + count).for_each(|at| builder.push(0, None, Some(&at.to_be_bytes()), &[]));
    stamped(builder.finish(), base)
}

fn stamped(batch: Bytes, base: i64) -> Vec<u8> {
    let mut bytes = Vec::from(batch);
    let (base_offset, leader_epoch) = (Offset(base), LeaderEpoch(3));
    Stamp { base_offset, leader_epoch, max_timestamp: 0, log_append_time: false }.apply(&mut bytes);
    bytes
}

/// Overwrites bytes, and keeps the CRC right.
fn edited(mut batch: Vec<u8>, at: usize, bytes: &[u8]) -> Vec<u8> {
    batch[at..][..bytes.len()].copy_from_slice(bytes);
    let crc = crc32c(&batch[ATTRIBUTES..]);
    batch[ATTRIBUTES - 4..ATTRIBUTES].copy_from_slice(&crc.to_be_bytes());
    batch
}

/// Each message's offset with the position after it, and then the last position or the fault.
fn read(bytes: &[u8], from: i64) -> (Vec<(i64, i64)>, Result<i64, BatchError>) {
    read_without(bytes, from, &[])
}

/// `aborted` has producer ids with first offsets.
fn read_without(
    bytes: &[u8],
    from: i64,
    aborted: &[(i64, i64)],
) -> (Vec<(i64, i64)>, Result<i64, BatchError>) {
    let row = |&(producer_id, first_offset)| AbortedTransaction { producer_id, first_offset };
    let aborts = Aborts::new(aborted.iter().map(row).collect());
    let mut chunk = Chunk::new(TopicPartition::new("t", 0), Bytes::copy_from_slice(bytes), aborts);
    let (mut place, mut seen) = (Place::at(from), Vec::new());
    loop {
        match chunk.next(&mut place) {
            Ok(Some(message)) => {
                assert_eq!(message.value(), Some(&message.offset().to_be_bytes()[..]));
                seen.push((message.offset(), place.offset.unwrap()));
            }
            outcome => return (seen, outcome.map(|_| place.offset.unwrap())),
        }
    }
}

#[test]
fn the_position_passes_whatever_has_no_message() {
    for codec in [Compression::None, Compression::Zstd] {
        let keep = |record: &batch::Record<'_>| [1, 3].contains(&record.offset.0);
        let mut compacted = batch::retain(&records(0, 5, codec), 1000, keep).unwrap().unwrap();
        batch::stretch(&mut compacted, Offset(8));
        let blank = batch::blank(Offset(8)..Offset(20), LeaderEpoch(3));
        let control = edited(records(22, 1, Compression::None), ATTRIBUTES, &[0, 0x30]);
        let log = [compacted, blank, records(20, 2, codec), control].concat();

        assert_eq!(read(&log, 0), (vec![(1, 2), (3, 8), (20, 21), (21, 22)], Ok(23)));
        assert_eq!(read(&log, 2), (vec![(3, 8), (20, 21), (21, 22)], Ok(23)));
        assert_eq!(read(&log, 4), (vec![(20, 21), (21, 22)], Ok(23)));
        assert_eq!(read(&log, 21), (vec![(21, 22)], Ok(23)));
        assert_eq!(read(&log, 30), (vec![], Ok(30)));
    }
}

#[test]
fn an_aborted_transaction_hides_its_producers_batches_up_to_its_marker() {
    let by = |id, base| filled(BatchBuilder::new().producer(id, 0, 0).transactional(), base, 2);
    let end = |producer_id, commits, base| {
        let marker = Marker { producer_id, producer_epoch: 0, coordinator_epoch: 0, commits };
        stamped(marker.encode(0), base)
    };
    let log = [
        by(1, 0),
        by(2, 2),
        records(4, 1, Compression::None),
        by(1, 5),
        end(2, true, 7),
        end(1, false, 8),
        by(1, 9),
        by(2, 11),
        end(1, true, 13),
        by(1, 14),
        end(2, false, 16),
        end(1, false, 17),
    ];
    let offsets = |batches: &[Vec<u8>], from, aborted: &[_]| {
        let (seen, end) = read_without(&batches.concat(), from, aborted);
        (Vec::from_iter(seen.into_iter().map(|(offset, _)| offset)), end.unwrap())
    };
    let aborted = [(2, 11), (1, 0), (1, 14)];
    assert_eq!(offsets(&log, 0, &aborted), (vec![2, 3, 4, 9, 10], 18));
    assert_eq!(offsets(&log, 0, &[]), (vec![0, 1, 2, 3, 4, 5, 6, 9, 10, 11, 12, 14, 15], 18));
    // A response may begin or end within a transaction, and begin before the position.
    assert_eq!(offsets(&log[3..], 6, &aborted), (vec![9, 10], 18));
    assert_eq!(offsets(&log, 10, &aborted), (vec![10], 18));
    assert_eq!(offsets(&log[..4], 0, &aborted), (vec![2, 3, 4], 7));
}

#[test]
fn a_response_is_taken_up_to_a_partial_or_damaged_batch() {
    let (first, second) = (records(0, 2, Compression::None), records(2, 2, Compression::None));
    let outcome = |rest: &[u8]| {
        let mut place = Place::at(0);
        let Checked { bytes, rest } = check(&[&first, rest].concat(), &mut place);
        assert_eq!((bytes, place.offset, place.leader_epoch), (first.len(), Some(2), Some(3)));
        rest.unwrap()
    };
    for length in 1..second.len() {
        assert!(matches!(outcome(&second[..length]), BatchError::Truncated { .. }));
    }
    for at in ATTRIBUTES - 5..second.len() {
        let mut damaged = second.clone();
        damaged[at] ^= 1;
        let fault = outcome(&damaged);
        assert!(matches!(fault, BatchError::WrongCrc { .. } | BatchError::WrongMagic { .. }));
    }
}

#[test]
fn a_batch_that_contradicts_itself_is_a_fault() {
    let counted = |count: i32| {
        read(&edited(records(0, 2, Compression::None), RECORD_COUNT, &count.to_be_bytes()), 0)
    };
    let malformed = |index| Err(BatchError::MalformedRecord { index });
    assert_eq!(counted(3), (vec![(0, 1), (1, 2)], malformed(2)));
    assert_eq!(counted(1), (vec![], Err(BatchError::TrailingData)));
    assert_eq!(counted(-1), (vec![], malformed(0)));

    let mut narrow = records(0, 2, Compression::None);
    batch::stretch(&mut narrow, Offset(1));
    assert_eq!(read(&narrow, 0), (vec![(0, 1)], malformed(1)));
    let mislabelled = edited(records(0, 2, Compression::None), ATTRIBUTES, &[0, 1]);
    let undecodable = BatchError::Undecodable { compression: Compression::Gzip };
    assert_eq!(read(&mislabelled, 0), (vec![], Err(undecodable)));
}

/// Each letter of a member is a topic that it subscribes to.
#[track_caller]
fn check_shares(assignor: Assignor, members: &[&str], topics: &[(&str, usize)], expected: &[&str]) {
    let members = Vec::from_iter(members.iter().map(|it| it.chars().map(String::from).collect()));
    let shares = assign(assignor, &members, topics).into_iter().map(|share| {
        Vec::from_iter(share.iter().map(|it| format!("{}{}", it.topic, it.partition))).join(" ")
    });
    assert_eq!(Vec::from_iter(shares), expected);
}

#[test]
fn range_gives_the_first_members_the_extra_partitions_of_each_topic() {
    let range = Assignor::Range;
    check_shares(range, &["ab", "ab"], &[("a", 3), ("b", 3)], &["a0 a1 b0 b1", "a2 b2"]);
    check_shares(range, &["a", "a", "a"], &[("a", 8)], &["a0 a1 a2", "a3 a4 a5", "a6 a7"]);
    check_shares(range, &["a", "a", "a"], &[("a", 2), ("b", 1)], &["a0", "a1", ""]);
    check_shares(range, &["a", "", "ab"], &[("a", 2), ("b", 2)], &["a0", "", "a1 b0 b1"]);
}

#[test]
fn round_robin_deals_on_across_topics_and_skips_those_who_do_not_subscribe() {
    let deal = Assignor::RoundRobin;
    check_shares(deal, &["ab", "ab"], &[("a", 3), ("b", 3)], &["a0 a2 b1", "a1 b0 b2"]);
    let topics = [("a", 1), ("b", 2), ("c", 3)];
    check_shares(deal, &["a", "ab", "abc"], &topics, &["a0", "b0", "b1 c0 c1 c2"]);
    check_shares(deal, &["b", "a", "b"], &topics, &["b1", "a0", "b0"]);
}

#[test]
fn the_embedded_protocol_is_kafkas() {
    let topics = BTreeSet::from(["t".to_owned()]);
    assert_eq!(encode_subscription(&topics), b"\0\0\0\0\0\x01\0\x01t\0\0\0\0"[..]);
    // Version 3, with null user data, no owned partitions, a generation and no rack.
    let later = b"\0\x03\0\0\0\x01\0\x01t\xff\xff\xff\xff\0\0\0\0\0\0\0\x07\xff\xff";
    assert_eq!(decode_subscription(&Bytes::from_static(later)).unwrap(), topics);

    let partitions = [TopicPartition::new("t", 1), TopicPartition::new("t", 4)];
    let encoded = encode_assignment(&partitions);
    assert_eq!(encoded, b"\0\0\0\0\0\x01\0\x01t\0\0\0\x02\0\0\0\x01\0\0\0\x04\0\0\0\0"[..]);
    assert_eq!(decode_assignment(&encoded).unwrap(), partitions);
    assert_eq!(decode_assignment(&Bytes::new()).unwrap(), []);
    for length in 1..encoded.len() {
        let error = decode_assignment(&encoded.slice(..length)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Protocol);
    }
}
