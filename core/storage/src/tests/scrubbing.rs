//! What the scrubber finds, and at what pace.

use std::num::NonZeroU64;
use std::time::Duration;

use millrace_protocol::Offset;

use super::damage::failed;
use super::recovery::{LARGE, LOG, base, closed, contents, delete, first_segment, flip};
use super::rig::{Rig, layout};
use crate::checkpoint::Checkpoint;
use crate::{Pace, envelope};

const INTERVAL: Duration = Duration::from_secs(24 * 3600);
/// A step takes one large batch, counts as 64 KiB, and so lasts 16 seconds.
const PACE: Pace = Pace { bytes_per_second: NonZeroU64::new(4 << 10).unwrap(), interval: INTERVAL };

fn start(rig: &mut Rig) {
    assert!(rig.restart(1).unwrap());
    let (now, timestamp) = (rig.now, rig.timestamp());
    rig.store(LOG).start_scrubbing(PACE, now, timestamp);
}

/// Goes from one deadline to the next, as a core does, and counts them.
fn run_for(rig: &mut Rig, duration: Duration) -> usize {
    let (end, mut wakes) = (rig.now + duration, 0);
    while let Some(deadline) = rig.store(LOG).deadline().filter(|at| *at <= end) {
        (rig.now, wakes) = (deadline, wakes + 1);
        rig.settle();
    }
    rig.now = end;
    wakes
}

const PASS: Duration = Duration::from_secs(300);

#[test]
fn damage_in_any_segment_is_found_without_the_cache() {
    let damages: [fn(&Rig); 5] = [
        |rig| flip(rig, &first_segment(), 50_000),
        |rig| flip(rig, &layout().log(LOG).segment(base(rig, 4)), 70_000),
        |rig| rig.disk.edit(&first_segment(), |data| data.truncate(60_000)),
        |rig| delete(rig, &first_segment()),
        |rig| delete(rig, &layout().log(LOG).segment(base(rig, 4))),
    ];
    for damage in damages {
        let mut rig = closed(&[LARGE; 6]);
        start(&mut rig);
        run_for(&mut rig, PASS);
        assert_eq!((failed(&rig), rig.store(LOG).cached_bytes()), (vec![], 0));
        damage(&rig);
        run_for(&mut rig, INTERVAL * 3 / 2);
        assert_eq!(failed(&rig), [0]);
    }
}

#[test]
fn a_damaged_file_of_aborts_is_found() {
    let mut rig = super::aborts::stopped("aA aA aA aA");
    start(&mut rig);
    run_for(&mut rig, PASS);
    assert_eq!(failed(&rig), []);
    flip(&rig, &super::aborts::files(&rig, LOG)[0], 20);
    run_for(&mut rig, INTERVAL * 3 / 2);
    assert_eq!(failed(&rig), [0]);
}

#[test]
fn indexes_and_checkpoints_are_mended() {
    let mut rig = closed(&[LARGE; 6]);
    start(&mut rig);
    let (directory, index) = (layout().log(LOG), layout().log(LOG).index(Offset(0)));
    let before = contents(&rig, &index);
    flip(&rig, &index, 30);
    (0..2).for_each(|slot| delete(&rig, &directory.checkpoint(slot)));
    run_for(&mut rig, PASS);
    assert!(failed(&rig).is_empty() && contents(&rig, &index) == before);
    assert!((0..2).all(|slot| contents(&rig, &directory.checkpoint(slot)).starts_with(b"MRcp")));
}

#[test]
fn a_pass_keeps_its_pace_and_goes_on_after_a_restart() {
    let mut rig = closed(&[LARGE; 6]);
    flip(&rig, &layout().log(LOG).segment(base(&rig, 4)), 70_000);
    // The first round begins after a minute, so each run has time for two steps of the six.
    for expected in [&[][..], &[], &[0]] {
        start(&mut rig);
        run_for(&mut rig, Duration::from_secs(60 + 20));
        assert_eq!(failed(&rig), expected);
    }
}

#[test]
fn nothing_is_read_or_written_between_passes_even_after_a_restart() {
    let mut rig = closed(&[LARGE; 6]);
    start(&mut rig);
    run_for(&mut rig, PASS);
    flip(&rig, &first_segment(), 300);
    start(&mut rig);
    let written = rig.disk.bytes_written();
    assert_eq!(run_for(&mut rig, INTERVAL - PASS), 4);
    assert_eq!((failed(&rig), rig.disk.bytes_written()), (vec![], written));
}

#[test]
fn a_log_that_cannot_be_scrubbed_waits_for_the_next_round() {
    let mut rig = closed(&[LARGE]);
    start(&mut rig);
    let newer = envelope::seal_as(&(LOG.0, Checkpoint::first(Vec::new())), 3);
    rig.disk.edit(&layout().log(LOG).checkpoint(0), |data| *data = newer);
    assert_eq!((run_for(&mut rig, INTERVAL), failed(&rig)), (4, vec![]));
}
