//! Dealing records to lanes, on a clock that the test sets.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::Options;
use crate::meter::Meter;
use crate::schedule::{Lanes, Schedule};

const fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

#[test]
fn every_producer_has_one_lane_to_each_partition() {
    for (producers, partitions) in [(1, 7), (7, 1), (50, 16), (4, 64)] {
        let lanes = Lanes { producers, partitions };
        let pairs = (0..lanes.count()).map(|lane| (lanes.producer(lane), lanes.partition(lane)));
        assert_eq!(pairs.collect::<BTreeSet<_>>().len(), producers * partitions);
    }
}

#[test]
fn records_keep_their_intended_times_however_late_they_are_taken() {
    let options =
        Options { rate: Some(1000), duration: Some(ms(1000)), ..Options::new("unused:1") };
    let mut schedule = Schedule::new(&options, Lanes { producers: 1, partitions: 4 });
    schedule.begin(ms(100));
    assert_eq!(Vec::from_iter(schedule.advance(ms(102))), [0, 1, 2]);
    assert_eq!(schedule.next_time(), Some(ms(103)));
    assert_eq!(Vec::from_iter(schedule.advance(ms(1500))), [3, 0, 1, 2]);
    assert_eq!((schedule.backlog(3, 10), schedule.next_time()), (240, None));
    assert_eq!(schedule.intended(3, 10), Some(ms(143)));
    assert_eq!(schedule.advance(ms(2100)).count(), 0);
    assert!(schedule.is_spent(400));
    assert_eq!((schedule.backlog(3, 10), schedule.overdue(400)), (0, Some(600)));
}

#[test]
fn lingering_records_go_together_and_keep_their_intended_times() {
    let options = Options { rate: Some(1000), linger: ms(5), ..Options::new("unused:1") };
    let mut schedule = Schedule::new(&options, Lanes { producers: 1, partitions: 100 });
    schedule.begin(ms(102));
    let turns = [102, 106, 107, 111, 113]
        .map(|now| (schedule.advance(ms(now)).count(), schedule.next_time().unwrap().as_millis()));
    assert_eq!(turns, [(1, 107), (0, 107), (5, 112), (0, 112), (5, 117)]);
    assert_eq!(schedule.intended(3, 0), Some(ms(105)));
}

#[test]
fn a_gap_is_one_partitions_wait_after_the_warm_up() {
    let mut meter = Meter::new(2);
    meter.from = ms(1000);
    meter.batch_acknowledged(0, ms(0), ms(1010));
    meter.batch_acknowledged(0, ms(5000), ms(5001));
    assert_eq!(meter.longest_gap, ms(10));
    meter.batch_acknowledged(0, ms(5200), ms(5299));
    meter.batch_acknowledged(1, ms(5000), ms(5300));
    assert_eq!(meter.longest_gap, ms(300));
}

#[test]
fn a_pause_runs_from_each_acknowledgement() {
    let options = Options { pause: Some(ms(2)), ..Options::new("unused:1") };
    let mut schedule = Schedule::new(&options, Lanes { producers: 1, partitions: 1 });
    let due = [(0, 0), (0, 2), (0, 50), (1, 51), (1, 52), (1, 53)].map(|(acknowledged, now)| {
        schedule.note_acknowledged(acknowledged, ms(now));
        schedule.advance(ms(now)).count()
    });
    assert_eq!(due, [0, 1, 0, 0, 0, 1]);
}
