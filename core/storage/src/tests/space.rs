//! Appends are refused while the disk can still take all that was accepted.

use millrace_space::{Amount, Limit};

use super::rig::Rig;
use crate::{Claim, LogId};

/// For what no append pays for, such as the first journal files of three cores.
const FLOOR: Amount = Amount { bytes: 768 << 10, files: 48 };

/// Gives a rig's disk a capacity, which it panics on passing.
pub(super) struct SmallDisk {
    capacity: Amount,
    floor: Amount,
}

impl SmallDisk {
    pub(super) fn under(rig: &mut Rig) -> Self {
        let (bytes, files) = (rig.random.u64(700 << 10..2 << 20), rig.random.u64(50..200));
        Self::with_room(rig, Amount { bytes, files }, FLOOR)
    }

    fn with_room(rig: &Rig, room: Amount, floor: Amount) -> Self {
        let disk = Self { capacity: rig.disk.used() + room + floor, floor };
        rig.disk.set_capacity(disk.capacity);
        disk.measure(rig);
        disk
    }

    pub(super) fn measure(&self, rig: &Rig) {
        let limit =
            Limit { floor: self.floor, slack: Amount::of_bytes(16 << 10), may_resume: true };
        rig.config.space.measure(|| self.capacity - rig.disk.used(), |_| limit);
    }

    pub(super) fn enlarge(self, rig: &Rig) {
        Self::with_room(rig, Amount { bytes: 1 << 40, files: 1 << 20 }, self.floor);
    }
}

fn started(cores: usize) -> Rig {
    let mut rig = Rig::new(1);
    assert!(rig.restart(cores).unwrap());
    rig
}

/// Appends until space, not room, is what is lacking. The disk is not measured meanwhile.
fn fill(rig: &mut Rig, bytes: usize, mut next_log: impl FnMut(&mut Rig) -> LogId) -> usize {
    let mut accepted = 0;
    loop {
        let id = next_log(rig);
        if !rig.store(id).has_space(bytes + 100, Claim::Produce) {
            rig.age();
            return accepted;
        }
        match rig.append(id, bytes) {
            true => accepted += 1,
            false => rig.settle(),
        }
    }
}

#[test]
fn cores_fill_a_disk_together_and_deleting_to_the_end_empties_it() {
    let mut rig = started(3);
    let disk = SmallDisk::with_room(&rig, Amount { bytes: 8 << 20, files: 1000 }, FLOOR);
    let ids = [(); 3].map(|()| rig.create());
    let any = |rig: &mut Rig| ids[rig.random.usize(..3)];
    // A checkpoint is paid for each time, and what it did not use returns with a measurement.
    let fill_up = |rig: &mut Rig| -> usize {
        let round = |_| {
            disk.measure(rig);
            fill(rig, 20_000, any)
        };
        (0..6).map(round).sum()
    };
    let first = fill_up(&mut rig);
    assert!(first > 300, "only {first} batches fitted");

    for id in ids {
        rig.delete_before(id, rig.models[&id].acknowledged);
    }
    rig.settle();
    assert!(ids.iter().all(|id| rig.store(*id).log(*id).unwrap().bytes() == 0));
    let second = fill_up(&mut rig);
    assert!(second > 300, "only {second} batches fitted afterwards");
    rig.check_all();
}

#[test]
fn a_small_record_pays_for_its_logs_files() {
    for room in [Amount { bytes: 2 << 20, files: 1000 }, Amount { bytes: 64 << 20, files: 300 }] {
        let mut rig = started(2);
        SmallDisk::with_room(&rig, room, Amount::NONE);
        let logs = fill(&mut rig, 10, Rig::create);
        assert!((50..85).contains(&logs), "{logs} logs fitted into {room:?}");
    }
}

#[test]
fn a_store_at_rest_owes_only_its_credit() {
    let mut rig = started(1);
    let ids = [(); 8].map(|()| rig.create());
    for turn in 0..400 {
        rig.append(ids[turn % 8], 9000);
        rig.step();
    }
    rig.remove(ids[0]);
    rig.settle();
    rig.age();
    assert!(rig.config.space.owed().bytes < 200 << 10, "{:?}", rig.config.space.owed());
    rig.stores.clear();
    assert_eq!(rig.config.space.owed(), Amount::NONE);
}
