//! Transactional batches, and the markers that end them.

use bytes::Bytes;
use kafka_protocol::records as theirs;

use super::batches::{RULES, resealed, small_batch};
use crate::batch::*;
use crate::{LeaderEpoch, Offset};

const TIME: i64 = 1_700_000_000_000;
const COMMIT: Marker = Marker {
    producer_id: 0x0102_0304_0506_0708,
    producer_epoch: 0x090a,
    coordinator_epoch: 0x0b0c_0d0e,
    commits: true,
};
const ABORT: Marker = Marker { commits: false, ..COMMIT };

fn read_by_reference(mut batch: Bytes) -> Vec<theirs::Record> {
    theirs::RecordBatchDecoder::decode(&mut batch).unwrap().records
}

/// The expected bytes are what `MemoryRecords.withEndTransactionMarker` gives in Kafka 4.3.1.
#[test]
fn a_marker_has_kafkas_bytes() {
    for (marker, crc, kind) in [(ABORT, "f1dc7dd0", "0000"), (COMMIT, "05e2ab98", "0001")] {
        let expected = format!(
            "0000000000000000 00000042 ffffffff 02 {crc} 0030 00000000 \
             0000018bcfe56800 0000018bcfe56800 0102030405060708 090a ffffffff 00000001 \
             20 00 00 00 08 0000{kind} 0c 00000b0c0d0e 00"
        );
        let batch = marker.encode(TIME);
        let hex = String::from_iter(batch.iter().map(|byte| format!("{byte:02x}")));
        assert_eq!(hex, expected.replace(' ', ""));
        assert_eq!(Marker::decode(&batch), Some(marker));

        let [record] = &read_by_reference(batch)[..] else { panic!() };
        assert!(record.control && record.transactional);
    }
}

#[test]
fn a_marker_is_read_once_stamped_and_before_other_batches() {
    let marker = Marker { coordinator_epoch: -1, ..ABORT };
    let mut batch = marker.encode(TIME).to_vec();
    let (base_offset, leader_epoch) = (Offset(41), LeaderEpoch(3));
    Stamp { base_offset, leader_epoch, max_timestamp: 5, log_append_time: true }.apply(&mut batch);
    batch.extend(COMMIT.encode(TIME));
    assert_eq!(verify(&batch).map(BatchHeader::next_offset), Ok(Offset(42)));
    assert_eq!(Marker::decode(&batch), Some(marker));
}

#[test]
fn nothing_else_is_taken_for_a_marker() {
    let whole = COMMIT.encode(TIME).to_vec();
    for end in 0..whole.len() {
        assert_eq!(Marker::decode(&whole[..end]), None, "cut at {end}");
    }
    let edits = [
        ("another format", 16, 1),
        ("a client's record with the same bytes", 22, 0x10),
        ("no transaction", 22, 0x20),
        ("compressed", 22, 0x31),
        ("no record", 60, 0),
        ("a key of a negative version", 66, 0xff),
        ("another kind of control record", 69, 2),
        ("a value of a negative version", 71, 0xff),
    ];
    for (what, at, byte) in edits {
        let mut batch = whole.clone();
        batch[at] = byte;
        assert_eq!(Marker::decode(&resealed(batch)), None, "{what}");
    }
    assert_eq!(Marker::decode(&small_batch(Compression::None)), None);
}

#[test]
fn a_client_cannot_send_a_marker() {
    assert_eq!(validate(&COMMIT.encode(TIME), &RULES), Err(BatchError::ControlBatch));
}

#[test]
fn a_transactional_batch_keeps_its_flag_in_every_codec_and_when_renumbered() {
    for codec in Compression::ALL {
        let mut builder = BatchBuilder::new().producer(7, 3, 0).transactional().compression(codec);
        builder.push(TIME, None, Some(b"value"), &[]);
        let batch = renumber(builder.finish(), 8, 4, 9);
        assert_eq!(validate(&batch, &RULES), Ok(Validated { max_timestamp: TIME }));
        assert_eq!(verify(&batch).unwrap().compression(), Some(codec));

        let [record] = &read_by_reference(batch)[..] else { panic!() };
        assert!(record.transactional && !record.control, "{codec}");
        assert_eq!((record.producer_id, record.producer_epoch, record.sequence), (8, 4, 9));
    }
}
