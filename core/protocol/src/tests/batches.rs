//! Well-formed batches: building, validating, stamping and reading them.

use bytes::{Bytes, BytesMut};
use kafka_protocol::protocol::StrBytes;
use kafka_protocol::records as theirs;

use super::heap::allocated_by;
use crate::batch::*;
use crate::{Crc32c, LeaderEpoch, Offset, crc32c};

pub(super) const MIB: usize = 1 << 20;

pub(super) const RULES: Rules = Rules {
    max_batch_bytes: 11 * MIB,
    max_message_bytes: 10 * MIB,
    max_inflated_bytes: 32 * MIB,
    allow_zstd: true,
    require_keys: false,
    timestamp_bounds: i64::MIN..=i64::MAX,
};

/// Three records, whose timestamps are 100, 300 and 200.
pub(super) fn small_batch(compression: Compression) -> Vec<u8> {
    let mut builder = BatchBuilder::new().compression(compression);
    builder.push(100, Some(b"k"), Some(b"value value value"), &[("h", Some(b"v")), ("n", None)]);
    builder.push(300, None, Some(b""), &[]);
    builder.push(200, Some(b""), None, &[]);
    builder.finish().into()
}

/// `batch` with its length and its CRC made right again.
pub(super) fn resealed(mut batch: Vec<u8>) -> Vec<u8> {
    let (length, crc) = (batch.len() as i32 - 12, crc32c(&batch[21..]));
    batch[8..12].copy_from_slice(&length.to_be_bytes());
    batch[17..21].copy_from_slice(&crc.to_be_bytes());
    batch
}

/// Enough records, of sizes varied enough, that many of them straddle a decompressor's window.
fn reference_records() -> Vec<theirs::Record> {
    let mut random = fastrand::Rng::with_seed(2);
    let mut field = |most: usize| {
        let bytes: Vec<u8> = (0..random.usize(..most)).map(|_| random.u8(..4)).collect();
        (random.u8(..5) > 0).then(|| Bytes::from(bytes))
    };
    let record = |index: i32| theirs::Record {
        transactional: false,
        control: false,
        delete_horizon: false,
        partition_leader_epoch: -1,
        producer_id: 7,
        producer_epoch: 3,
        timestamp_type: theirs::TimestampType::Creation,
        offset: index.into(),
        sequence: 40 + index,
        timestamp: 1_700_000_000_000 + i64::from(index * 7919 % 100_000),
        key: field(10),
        value: field(if index % 1000 == 1 { 200_000 } else { 100 }),
        headers: (0..index % 3).map(|n| (StrBytes::from(format!("h{n}")), field(20))).collect(),
    };
    (0..5000).map(record).collect()
}

const REFERENCE_CODECS: [theirs::Compression; 5] = {
    use theirs::Compression::*;
    [None, Gzip, Snappy, Lz4, Zstd]
};

#[test]
fn batches_of_the_reference_are_valid_and_read_back() {
    let records = reference_records();
    let max_timestamp = records.iter().map(|record| record.timestamp).max().unwrap();
    for (ours, compression) in Compression::ALL.into_iter().zip(REFERENCE_CODECS) {
        let mut batch = BytesMut::new();
        let options = theirs::RecordEncodeOptions { version: 2, compression };
        theirs::RecordBatchEncoder::encode(&mut batch, &records, &options).unwrap();
        assert_eq!(validate(&batch, &RULES), Ok(Validated { max_timestamp }), "{ours}");

        let header = verify(&batch).unwrap();
        assert_eq!((header.size(), header.compression()), (batch.len(), Some(ours)));
        assert_eq!((header.record_count(), header.next_offset()), (5000, Offset(5000)));
        assert_eq!((header.producer_id(), header.producer_epoch()), (7, 3));
        assert_eq!((header.base_sequence(), header.last_sequence()), (40, 5039));

        let mut expected = records.iter();
        visit(&batch, usize::MAX, |record| {
            let expected = expected.next().unwrap();
            assert_eq!((record.offset.0, record.timestamp), (expected.offset, expected.timestamp));
            assert_eq!(record.key, expected.key.as_deref());
            assert_eq!(record.value, expected.value.as_deref());
            let headers = expected.headers.iter();
            assert!(
                record.headers.eq(headers.map(|(key, value)| (key.as_bytes(), value.as_deref())))
            );
        })
        .unwrap();
        assert!(expected.next().is_none());
    }
}

#[test]
fn the_reference_reads_built_batches() {
    let records = reference_records();
    for (ours, compression) in Compression::ALL.into_iter().zip(REFERENCE_CODECS) {
        let mut builder = BatchBuilder::new().producer(7, 3, 40).compression(ours);
        for record in &records {
            let headers = record.headers.iter();
            let headers: Vec<_> = headers.map(|(key, value)| (&**key, value.as_deref())).collect();
            builder.push(
                record.timestamp,
                record.key.as_deref(),
                record.value.as_deref(),
                &headers,
            );
        }
        let mut batch = builder.finish();
        let max_timestamp = verify(&batch).unwrap().max_timestamp();
        assert_eq!(validate(&batch, &RULES), Ok(Validated { max_timestamp }));
        let decoded = theirs::RecordBatchDecoder::decode(&mut batch).unwrap();
        assert_eq!(decoded.compression, compression);
        assert!(decoded.records == records, "{ours}");
    }
}

#[test]
fn uncompressed_records_are_validated_and_visited_without_allocating() {
    let batch = small_batch(Compression::None);
    let work = || (validate(&batch, &RULES).is_ok(), visit(&batch, 0, |_| {}).is_ok());
    assert_eq!(allocated_by(work), ((true, true), 0));
}

#[test]
fn a_wrong_maximum_timestamp_is_found_and_stamped_over() {
    let mut batch = small_batch(Compression::None);
    batch[35..43].fill(0xff);
    let mut batch = resealed(batch);
    let Validated { max_timestamp } = validate(&batch, &RULES).unwrap();
    let (base_offset, leader_epoch) = (Offset(50), LeaderEpoch(4));
    Stamp { base_offset, leader_epoch, max_timestamp, log_append_time: false }.apply(&mut batch);
    let header = verify(&batch).unwrap();
    assert_eq!((header.base_offset(), header.next_offset()), (Offset(50), Offset(53)));
    assert_eq!((header.leader_epoch(), header.max_timestamp()), (leader_epoch, 300));
}

#[test]
fn timestamps_are_searched_in_offset_order_under_both_types() {
    for compression in Compression::ALL {
        let mut batch = small_batch(compression);
        let (base_offset, leader_epoch) = (Offset(50), LeaderEpoch(4));
        let stamp = Stamp { base_offset, leader_epoch, max_timestamp: 300, log_append_time: false };
        stamp.apply(&mut batch);
        assert_eq!(batch[16..], small_batch(compression)[16..]);
        assert_eq!(first_at_or_after(&batch, Offset(0), 100), Ok(Some((Offset(50), 100))));
        assert_eq!(first_at_or_after(&batch, Offset(0), 150), Ok(Some((Offset(51), 300))));
        assert_eq!(first_at_or_after(&batch, Offset(0), 301), Ok(None));

        Stamp { max_timestamp: 900, log_append_time: true, ..stamp }.apply(&mut batch);
        assert!(verify(&batch).unwrap().is_log_append_time());
        assert_eq!(first_at_or_after(&batch, Offset(0), 301), Ok(Some((Offset(50), 900))));
        assert_eq!(first_at_or_after(&batch, Offset(0), 901), Ok(None));
        visit(&batch, MIB, |record| assert_eq!(record.timestamp, 900)).unwrap();
    }
}

#[test]
fn split_stops_at_a_partial_or_impossible_batch() {
    let batch = small_batch(Compression::None);
    let three = batch.repeat(3);
    for end in 0..=three.len() {
        let whole = split(&three[..end]).inspect(|(_, bytes)| assert_eq!(*bytes, batch));
        assert_eq!(whole.count(), end / batch.len());
    }
    for filler in [0, 0xff] {
        assert_eq!(split(&[batch.clone(), vec![filler; 200]].concat()).count(), 1);
    }
    assert_eq!(BatchHeader::view(&[0xff; HEADER_BYTES]).unwrap().size(), 0);
}

#[test]
fn sequences_wrap_to_zero() {
    for (base, last) in [(-1, -1), (i32::MAX - 2, i32::MAX), (i32::MAX - 1, 0), (i32::MAX, 1)] {
        let mut builder = BatchBuilder::new().producer(1, 0, base);
        (0..3).for_each(|_| builder.push(0, None, None, &[]));
        assert_eq!(verify(&builder.finish()).unwrap().last_sequence(), last);
    }
}

#[test]
fn the_crc_is_castagnoli_whole_or_in_pieces() {
    assert_eq!(crc32c(b"123456789"), 0xe306_9283);
    let bytes: Vec<u8> = (0..5000).map(|n| (n % 251) as u8).collect();
    let mut crc = Crc32c::new();
    bytes.chunks(777).for_each(|piece| crc.update(piece));
    assert_eq!(crc.finish(), crc32c(&bytes));
}

#[test]
fn a_compacted_batch_keeps_its_offsets_and_a_stretched_one_loses_its_producer() {
    use crate::batch::{blank, retain, stretch, verify, visit};

    for codec in Compression::ALL {
        let mut builder = BatchBuilder::new().producer(7, 1, 10).compression(codec);
        (0..4).for_each(|n| builder.push(100 + n, Some(b"k"), Some(b"v"), &[("h", None)]));
        let batch = builder.finish();
        assert_eq!(retain(&batch, 1000, |_| true), Ok(None));

        let mut kept = retain(&batch, 1000, |record| record.offset.0 % 2 == 0).unwrap().unwrap();
        let mut seen = Vec::new();
        visit(&kept, 1000, |it| seen.push((it.offset.0, it.timestamp, it.headers.count())))
            .unwrap();
        assert_eq!(seen, [(0, 100, 1), (2, 102, 1)]);
        let header = verify(&kept).unwrap();
        assert_eq!((header.max_timestamp(), header.last_sequence()), (102, 13));
        assert!(header.is_compacted() && !verify(&batch).unwrap().is_compacted());
        assert_eq!(first_at_or_after(&kept, Offset(1), 0), Ok(Some((Offset(2), 102))));

        stretch(&mut kept, Offset(9));
        let header = verify(&kept).unwrap();
        assert_eq!((header.next_offset(), header.producer_id()), (Offset(9), -1));
        let emptied = retain(&batch, 1000, |_| false).unwrap().unwrap();
        assert_eq!(verify(&emptied).unwrap().compression(), Some(Compression::None));
    }
    let batch = blank(Offset(5)..Offset(8), LeaderEpoch(2));
    let header = verify(&batch).unwrap();
    assert_eq!((header.base_offset().0, header.next_offset().0, header.record_count()), (5, 8, 0));
}
