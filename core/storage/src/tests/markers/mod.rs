//! Compaction of logs with transactions, case by case.

mod bench;
mod random;

use std::time::Duration;

use millrace_protocol::Offset;
use millrace_protocol::batch::Marker;

use self::bench::Bench;
use super::model::{header, records};

impl Bench {
    /// A sign for each offset. A dot has no record, and `_` is a header that names its producer.
    fn shown(&mut self) -> String {
        let mut shown = vec![b'.'; self.log().end().0 as usize];
        for batch in self.copy() {
            let (header, marker) = (header(&batch), Marker::decode(&batch));
            if header.record_count() == 0 && header.producer_id() >= 0 {
                shown[header.base_offset().0 as usize] = b'_';
            }
            for record in records(&batch) {
                let letter = match (marker, &record.key.unwrap()[..]) {
                    (Some(marker), _) => b"-+"[usize::from(marker.commits)],
                    (None, [0, 0, 0, kind]) => b'x' + kind,
                    (None, key) => key[0],
                };
                shown[record.offset.0 as usize] =
                    record.value.map_or(letter.to_ascii_uppercase(), |_| letter);
            }
        }
        String::from_utf8(shown).unwrap()
    }

    /// The same before and after a power cut.
    #[track_caller]
    fn expect(&mut self, expected: &str) -> &mut Self {
        assert_eq!(self.shown(), expected);
        self.cut_power();
        assert_eq!(self.shown(), expected, "after a restart");
        self
    }
}

/// With a segment for each batch, and with all in one.
fn check(case: impl Fn(&mut Bench)) {
    for segment_bytes in [1, 1 << 20] {
        let mut bench = Bench::new(1);
        bench.compaction.segment_bytes = segment_bytes;
        case(&mut bench);
    }
}

#[test]
fn compaction_stops_at_an_open_transaction() {
    check(|bench| {
        bench.write("a a 1a a b b z").wait(0).expect(".aaabbz");
        bench.write("1+").wait(0).expect("...a.bz+");
    });
}

#[test]
fn aborted_records_go_and_make_nothing_obsolete() {
    check(|bench| {
        bench.write("ab 1aB 2c 1c 2+ 1- 1d 1+ z").wait(0).expect("ab..c.+-d+z");
        bench.wait(99).expect("ab..c.+-d+z").wait(1).expect("ab..c.+.d+z");
        assert_eq!(bench.log().purged(), Offset(8));
    });
}

#[test]
fn a_markers_key_is_no_key() {
    check(|bench| {
        bench.write("xy 1a 1+ 2b 2- 3c 3+ z").wait(0).expect("xya+.-c+z");
        bench.write("xy d").wait(0).expect("..a+.-c+zxyd");
    });
}

#[test]
fn a_marker_has_its_time_from_when_its_last_record_goes() {
    check(|bench| {
        bench.write("1a 1b 1+ a z").wait(1000).expect(".b+az");
        bench.write("b c").wait(99).expect("..+azbc").wait(1).expect("...azbc");
    });
}

#[test]
fn a_marker_outlasts_its_tombstone_in_an_idle_log() {
    check(|bench| {
        bench.write("a 1A 1+ z").wait(99).expect(".A+z").wait(1).expect("..+z");
        bench.wait(99).expect("..+z").wait(1).expect("...z");
    });
}

#[test]
fn a_marker_that_is_spent_later_does_not_go_with_an_earlier_one() {
    check(|bench| {
        bench.write("1a 1+ 2b 2+ b c").wait(50).write("a d").wait(50).expect(".+..bcad");
        bench.wait(49).expect(".+..bcad").wait(1).expect("....bcad");
    });
}

#[test]
fn a_marker_stays_for_a_header_that_is_kept_and_while_it_is_needed() {
    check(|bench| {
        bench.write("8a 8- 8+ 8+ b").wait(1000).expect("_-.+b");
        bench.write("8c 8+ d").wait(99).expect(".-.+bc+d").wait(1).expect("....bc+d");
    });
}

#[test]
fn a_marker_stays_until_every_replica_has_it() {
    check(|bench| {
        bench.replicated = Some(Offset(1));
        bench.write("a 1+ z").wait(1000).expect("a+z").replicated = None;
        assert_eq!(bench.log().purged(), Offset(0));
        assert_eq!(bench.wait(0).expect("a.z").log().purged(), Offset(2));
    });
}

#[test]
fn a_transaction_is_followed_over_passes_that_fill_their_table() {
    check(|bench| {
        bench.write("1abcdefghijklm 2abc 1nopqrstuvw 2no 2- 1+ z").wait(0).wait(100);
        bench.expect("abcdefghijklm...nopqrstuvw...+z");
    });
}

#[test]
fn a_marker_whose_records_were_deleted_goes_in_time() {
    check(|bench| {
        bench.write("1a b 1+ z").wait(1000).delete_before(1).write("c").wait(99).expect(".b+zc");
        bench.wait(1).expect(".b.zc");
    });
}

#[test]
fn a_shorter_retention_applies_to_markers_that_have_a_horizon() {
    check(|bench| {
        bench.write("1+ a").wait(5).compaction.tombstone_retention = Duration::from_secs(10);
        bench.write("2+ b").wait(5).expect(".a+b").wait(5).expect(".a.b");
    });
}

#[test]
fn a_horizon_from_another_replica_counts_for_nothing() {
    check(|bench| {
        let copied = |producer_id| {
            let marker =
                Marker { producer_id, producer_epoch: 0, coordinator_epoch: 0, commits: true };
            Marker::with_horizon(&marker.encode(0), Some(1)).unwrap().into()
        };
        bench.write("3+ b").wait(50).write("1a").append(copied(1));
        bench.append(copied(2));
        bench.write("c").wait(50).expect(".ba++c");
        let copy = bench.copy();
        assert!(copy.iter().filter_map(|it| header(it).delete_horizon()).eq([150_000]));
    });
}
