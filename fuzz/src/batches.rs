//! Record batches. An input is a byte of choices, then a batch whose length and CRC are set here.

use millrace_protocol::batch::{
    self, BatchBuilder, BatchHeader, Compression, HEADER_BYTES, Marker, Record, Rules, Stamp,
};
use millrace_protocol::{LeaderEpoch, Offset, crc32c};

use crate::heap;

const INFLATED_BYTES: usize = 256 << 10;
/// The largest block of lz4 is 4 MiB, and one that is linked needs its predecessor.
const HEAP_BYTES: usize = (9 << 20) + 4 * INFLATED_BYTES;

const RULES: Rules = Rules {
    max_batch_bytes: 1 << 20,
    max_message_bytes: 128 << 10,
    max_inflated_bytes: INFLATED_BYTES,
    allow_zstd: true,
    require_keys: false,
    timestamp_bounds: i64::MIN..=i64::MAX,
};

/// A record's offset and timestamp, and a checksum of its key, value and headers.
type Outline = (Offset, i64, [Option<u32>; 3]);

fn outline(record: &Record<'_>) -> Outline {
    let fields = [record.key, record.value, Some(record.headers.encoded())];
    (record.offset, record.timestamp, fields.map(|field| field.map(crc32c)))
}

fn records(batch: &[u8]) -> Option<Vec<Outline>> {
    let mut all = Vec::new();
    let visited = batch::visit(batch, INFLATED_BYTES, |mut record| {
        all.push(outline(&record));
        record.headers.by_ref().for_each(drop);
        assert!(record.headers.encoded().is_empty(), "a header is malformed");
    });
    visited.ok().map(|()| all)
}

pub fn check(input: &[u8]) -> bool {
    let Some((&choices, sent)) = input.split_first() else { return false };
    assert!(batch::split(sent).map(|(_, batch)| batch.len()).sum::<usize>() <= sent.len());
    assert!(batch::validate(sent, &RULES).is_err() || batch::verify(sent).is_ok());
    if let Some(marker) = Marker::decode(sent) {
        assert_eq!(Marker::decode(&marker.encode(0)), Some(marker));
    }
    if sent.len() < HEADER_BYTES {
        return false;
    }
    let mut batch = sent.to_vec();
    batch[8..12].copy_from_slice(&(sent.len() as u32 - 12).to_be_bytes());
    batch[17..21].copy_from_slice(&crc32c(&sent[21..]).to_be_bytes());

    let validated = heap::within(HEAP_BYTES, || batch::validate(&batch, &RULES));
    _ = heap::within(HEAP_BYTES, || batch::visit(&batch, INFLATED_BYTES, |_| {}));
    let (read, marker) = (records(&batch), Marker::decode(&batch));
    let Ok(validated) = validated else {
        // A follower and a stored log hold batches that no producer may send.
        read.inspect(|all| check_rewrites(&batch, all, choices));
        return marker.is_some();
    };
    assert_eq!(marker, None, "a producer can end a transaction");

    let stamp = Stamp {
        base_offset: Offset(1000),
        leader_epoch: LeaderEpoch(3),
        max_timestamp: validated.max_timestamp,
        log_append_time: false,
    };
    stamp.apply(&mut batch);
    let header = *batch::verify(&batch).unwrap();
    let all = records(&batch).expect("what a broker takes, a consumer can read");
    assert!(all.iter().map(|record| record.0.0).eq(1000..header.next_offset().0));
    assert_eq!(all.iter().map(|record| record.1).fold(-1, i64::max), validated.max_timestamp);

    let (from, time, _) = all[usize::from(choices) % all.len()];
    assert_eq!(batch::first_at_or_after(&batch, from, time), Ok(Some((from, time))));
    check_rewrites(&batch, &all, choices);

    let end = Offset(header.next_offset().0 + i64::from(choices));
    batch::stretch(&mut batch, end);
    assert_eq!(batch::verify(&batch).map(BatchHeader::next_offset), Ok(end));
    assert_eq!(records(&batch), Some(all));
    true
}

/// Compaction keeps exactly the records that `choices` has a bit for.
fn check_rewrites(batch: &[u8], all: &[Outline], choices: u8) {
    let is_kept = |offset: Offset| choices >> (offset.0 & 7) & 1 == 1;
    let kept = Vec::from_iter(all.iter().copied().filter(|record| is_kept(record.0)));
    match batch::retain(batch, INFLATED_BYTES, |record| is_kept(record.offset)).unwrap() {
        None => assert_eq!(kept, all),
        Some(rewritten) => {
            let span = |it: &BatchHeader| (it.base_offset(), it.next_offset(), it.last_sequence());
            assert_eq!(batch::verify(&rewritten).map(span), batch::verify(batch).map(span));
            assert_eq!(records(&rewritten), Some(kept));
        }
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for codec in Compression::ALL {
        // The largest straddles the window through which a batch is decompressed.
        let sizes = [(1, 0), (5, 9), (40, 30), (2, 40_000)];
        for (count, bytes) in sizes.into_iter().take(3 + usize::from(codec != Compression::None)) {
            let mut builder = BatchBuilder::new().compression(codec).producer(9, 1, count);
            for index in 0..count {
                let (key, value) = ([index as u8], vec![b'a' + index as u8; bytes]);
                let headers = [("h", Some(&b"v"[..])), ("", None)];
                let (key, value) =
                    ((index % 3 > 0).then_some(&key[..]), (index != 3).then_some(&value[..]));
                builder.push(i64::from(index * 7 % 5), key, value, &headers[..index as usize % 3]);
            }
            seeds.push([&[0b0110_0101][..], &builder.finish()].concat());
        }
    }
    for commits in [false, true] {
        let marker = Marker { producer_id: 9, producer_epoch: 1, coordinator_epoch: 2, commits };
        seeds.push([&[u8::from(commits)][..], &marker.encode(5)].concat());
    }
    seeds
}
