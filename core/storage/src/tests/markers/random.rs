//! Random transactions, passes and power cuts, against what the whole log would have shown.

use std::collections::BTreeMap;
use std::time::Duration;

use millrace_protocol::Offset;
use millrace_protocol::batch::Marker;

use super::bench::{Bench, REMEMBERED};
use crate::LogState;
use crate::tests::model::{Owned, header, records};

const PRODUCERS: std::ops::Range<i64> = REMEMBERED - 3..REMEMBERED + 2;

struct Run {
    bench: Bench,
    /// When a batch of each marker's transaction was last seen, or else when it was written.
    seen: BTreeMap<Offset, Duration>,
    /// The most that every replica has been said to have.
    replicated: Offset,
}

fn values(records: &[Owned]) -> BTreeMap<&[u8], Offset> {
    let mut values = BTreeMap::new();
    for record in records {
        let key = record.key.as_deref().unwrap();
        match record.value {
            Some(_) => values.insert(key, record.offset),
            None => values.remove(key),
        };
    }
    values
}

impl Run {
    fn write(&mut self) {
        let random = &mut self.bench.random;
        let producer = random.i64(PRODUCERS).to_string();
        let letters = (0..random.u8(1..4)).map(|_| random.choice(*b"abcdefghijxyABCDX").unwrap());
        let letters = String::from_utf8(letters.collect()).unwrap();
        let word = match random.u8(..10) {
            0..2 => letters,
            2..6 => producer + &letters,
            6..8 => producer + "+",
            _ => producer + "-",
        };
        self.seen.insert(self.bench.log().end(), self.bench.time);
        self.bench.write(&word);
    }

    /// The records before `until` that are in no transaction, or in one that has committed.
    fn committed(&self, until: Offset) -> Vec<Owned> {
        let counts = |batch: &&bytes::Bytes| {
            let header = header(batch);
            let commits = || self.bench.marker_of(header).is_some_and(|(_, it)| it.commits);
            header.base_offset() < until
                && !header.is_control()
                && (!header.is_transactional() || commits())
        };
        self.bench.written.iter().filter(counts).flat_map(|batch| records(batch)).collect()
    }

    fn check_readers(&mut self) {
        let (shown, all) = (self.bench.read_committed(), self.committed(self.bench.stable()));
        for record in &shown {
            let found = all.binary_search_by_key(&record.offset, |it| it.offset);
            assert_eq!(found.ok().map(|at| &all[at]), Some(record), "it was not committed");
        }
        assert_eq!(values(&shown), values(&all));
    }

    fn check_copy(&mut self) {
        let (began, copy) = (self.bench.time, self.bench.copy());
        let copy = BTreeMap::from_iter(copy.iter().map(|it| (header(it).base_offset(), it)));
        let (bench, needed) = (&self.bench, self.bench.log().state().needed_batches());
        for batch in copy.values().filter(|it| header(it).producer_id() < 0) {
            assert!(!header(batch).is_transactional() && !header(batch).is_control());
        }
        for original in bench.written.iter().filter(|it| header(it).is_transactional()) {
            let (was, at) = (header(original), header(original).base_offset());
            let kept = copy.get(&at).filter(|it| header(it).producer_id() >= 0);
            let Some(kept) = kept else {
                assert!(at < bench.stable() && !needed.contains(&at), "{at} is gone");
                if was.is_control() {
                    let due = self.seen[&at] + bench.compaction.tombstone_retention;
                    assert!(bench.time + Duration::from_millis(1) >= due, "{at} went too soon");
                    assert!(at < bench.log().purged() && at < self.replicated);
                }
                continue;
            };
            let is = header(kept);
            assert!(is.is_transactional() && is.next_offset() == was.next_offset());
            assert_eq!(Marker::decode(kept), Marker::decode(original));
            assert!(at < bench.stable() || **kept == *original, "{at} is not stable");
            if let Some((marker, _)) = bench.marker_of(was).filter(|_| !was.is_control()) {
                let is_there = copy.get(&marker).is_some_and(|it| header(it).is_control());
                assert!(is_there, "{at} has lost its marker");
                self.seen.insert(marker, began);
            }
        }
    }

    /// Given time, all that is left is values, and what the producers' state needs.
    fn check_end(&mut self) {
        PRODUCERS.for_each(|producer| {
            self.seen.insert(self.bench.log().end(), self.bench.time);
            self.bench.write(&format!("{producer}-"));
        });
        (self.bench.segment_bytes, self.bench.replicated) = (1, None);
        self.replicated = self.bench.write("z").log().end();
        let mut rounds = 0;
        while self.bench.log().contents.history.cleaned.0 + 1 < self.replicated.0 {
            self.bench.wait(0);
            rounds += 1;
            assert!(rounds < 100, "compaction is stuck");
        }
        self.bench.wait(101).wait(101).wait(101);
        self.check_readers();
        self.check_copy();

        let (copy, needed) = (self.bench.copy(), self.bench.log().state().needed_batches());
        let (all, mut left, mut open) = (self.committed(self.replicated), Vec::new(), Vec::new());
        for batch in &copy {
            let (header, at) = (header(batch), header(batch).base_offset());
            if header.is_control() {
                let had_batches = open.extract_if(.., |id| *id == header.producer_id()).count() > 0;
                assert!(had_batches || needed.contains(&at), "marker {at} stays for ever");
            } else {
                assert!(
                    header.record_count() > 0 || !header.is_transactional() || needed.contains(&at)
                );
                open.push(header.producer_id());
                left.extend(records(batch).iter().map(|record| record.offset));
            }
        }
        let mut live = Vec::from_iter(values(&all).into_values());
        live.sort_unstable();
        assert_eq!(left, live);
    }
}

fn run(seed: u64) {
    let mut bench = Bench::new(seed);
    bench.segment_bytes = bench.random.u64(1..600);
    bench.compaction.segment_bytes = bench.random.u64(1..2000);
    bench.replicated = Some(Offset(0));
    let mut run = Run { bench, seen: BTreeMap::new(), replicated: Offset(0) };
    for _ in 0..250 {
        match run.bench.random.u8(..20) {
            0..9 => run.write(),
            9..14 => {
                run.bench.tend();
                (0..run.bench.random.u16(..400)).for_each(|_| _ = run.bench.step());
            }
            14 | 15 => run.bench.time += Duration::from_secs(run.bench.random.u64(..80)),
            16 => {
                run.replicated.0 = run.bench.random.i64(run.replicated.0..=run.bench.log().end().0);
                run.bench.replicated = Some(run.replicated);
            }
            17 => run.bench.cut_power(),
            18 => run.check_readers(),
            _ => run.check_copy(),
        }
    }
    run.check_end();
}

#[test]
fn readers_of_committed_data_see_the_same_through_passes_and_power_cuts() {
    for seed in 0..40 {
        assert!(std::panic::catch_unwind(|| run(seed)).is_ok(), "seed {seed} fails");
    }
}
