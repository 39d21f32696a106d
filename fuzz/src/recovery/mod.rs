//! Journal and segment recovery. An input is a list of edits to the files of a small store.

mod image;

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;
use std::sync::LazyLock;

use millrace_protocol::{Offset, batch};
use millrace_shard::State;
use millrace_storage::inspect::{Inspector, Limits, Replica, Severity, Standing};
use millrace_storage::salvage::Proof;
use millrace_storage::simulation::SimulatedDisk;
use millrace_storage::{Disk, LogId, Read, ReadLimit};

use self::image::{Image, JOURNAL_BYTES, LOGS, Running, layout};
use crate::heap;

static IMAGE: LazyLock<Image> = LazyLock::new(Image::make);

/// An action, a file, a place in it, and an argument. The last two take two bytes each.
const EDIT_BYTES: usize = 6;
const EDITS: usize = 12;
const ACTIONS: u8 = 7;

/// The simulated disk holds every file several times over.
const HEAP_BYTES: usize = 16 << 20;
/// More than any recovery of this store takes.
const DISK_STEPS: u64 = 100_000;

const LIMITS: Limits = Limits {
    journal_memory_bytes: 1 << 20,
    first_journal_bytes: JOURNAL_BYTES,
    inflated_bytes: 1 << 20,
};

/// `None` is a file that was deleted.
fn edit(file: &mut Option<Vec<u8>>, action: u8, place: u16, argument: u16) {
    let Some(data) = file.as_mut().filter(|data| !data.is_empty()) else { return };
    let (at, [low, high]) = (usize::from(place) % data.len(), argument.to_le_bytes());
    let end = |bytes: usize| data.len().min(at + bytes);
    let (run, sector) = (at..end(usize::from(high) * 16 + 1), at / 512 * 512..end(512 - at % 512));
    match action % ACTIONS {
        0 => data[at] ^= low,
        1 => data[run].fill(low),
        2 => data[sector].fill(0),
        3 => data.truncate(at),
        4 => *file = None,
        5 => data.extend(vec![low; usize::from(high) * 32]),
        // A write that went to the wrong place.
        _ => {
            let from = &IMAGE.files[usize::from(low) % IMAGE.files.len()].1;
            let from = from.iter().skip(usize::from(high) * 512).take(4096);
            data[sector.start..].iter_mut().zip(from).for_each(|(old, new)| *old = *new);
        }
    }
}

pub fn check(input: &[u8]) -> bool {
    let mut files = Vec::from_iter(IMAGE.files.iter().map(|(_, data)| Some(data.clone())));
    for &[action, file, a, b, c, d] in input.as_chunks::<EDIT_BYTES>().0.iter().take(EDITS) {
        let file = &mut files[usize::from(file) % IMAGE.files.len()];
        edit(file, action, u16::from_le_bytes([a, b]), u16::from_le_bytes([c, d]));
    }
    let (disk, mut touched) = (SimulatedDisk::new(0), Vec::new());
    for ((path, original), file) in IMAGE.files.iter().zip(files) {
        let directory = path.parent().unwrap();
        touched.extend((file.as_ref() != Some(original)).then_some(directory));
        let Some(data) = file else { continue };
        for part in [directory.parent().unwrap(), directory, path] {
            disk.complete(disk.create(part)).unwrap().unwrap();
        }
        disk.edit(path, |stored| *stored = data);
    }
    disk.stop_after(DISK_STEPS);
    heap::within(HEAP_BYTES, || {
        // Half of the inputs are repaired without a start in between, while their journals are live.
        if input.len().is_multiple_of(2) {
            recover(&disk, &touched);
        }
        repair(&disk);
    });
    true
}

/// With the replicas that are damaged.
fn inspect(disk: &SimulatedDisk) -> (Inspector<State>, Vec<Replica>) {
    let inspector = Inspector::open(Rc::new(disk.clone()), layout(), LIMITS).unwrap();
    let all = LOGS.map(|id| Replica { standing: Standing::Unnamed, id });
    let mut damaged = Vec::new();
    for (replica, log) in inspector.logs(&all).map(Result::unwrap) {
        log.verify(|it| {
            damaged.extend((it.severity() == Severity::Damage).then(|| replica.clone()))
        });
    }
    damaged.dedup();
    (inspector, damaged)
}

/// Afterwards every log is online and can be read to its end.
fn repair(disk: &SimulatedDisk) {
    let (inspector, damaged) = inspect(disk);
    for (_, plan) in inspector.plans(&damaged, Proof::Strict) {
        disk.complete(plan.unwrap().carry_out(disk)).expect("a repair ends").unwrap();
    }
    let served = read_all(&mut Running::start(disk, 4).unwrap());
    assert_eq!(served.values().filter(|(_, is_whole)| *is_whole).count(), LOGS.len(), "{served:?}");
}

fn recover(disk: &SimulatedDisk, touched: &[&Path]) {
    inspect(disk);
    let [journals, logs] = layout().directories();
    let is_touched = |directory: &Path| touched.contains(&directory);
    let served = read_all(&mut Running::start(disk, 2).expect("no damage prevents a start"));
    for id in LOGS {
        if !is_touched(&journals) && !is_touched(&logs.join(id.to_string())) {
            assert_eq!(served.get(&id), Some(&(IMAGE.ends[&id], true)), "log {id} was whole");
        }
    }
    let again = read_all(&mut Running::start(disk, 3).unwrap());
    assert!(again.iter().all(|(id, log)| served.get(id) == Some(log)), "a second start differs");
}

/// For each log that is online, its end and whether all of it can be read.
fn read_all(running: &mut Running) -> BTreeMap<LogId, (Offset, bool)> {
    let read_log = |id| {
        let (start, end) = running.store.log(id).map(|log| (log.start(), log.end()))?;
        let offsets = (start.0..end.0).step_by(2).take(50);
        let unread = offsets.filter(|offset| read(running, id, Offset(*offset)).is_none());
        Some((id, (end, unread.count() == 0)))
    };
    LOGS.into_iter().filter_map(read_log).collect()
}

/// Whatever is served was written, to this log and at this offset.
fn read(running: &mut Running, id: LogId, from: Offset) -> Option<()> {
    let until = running.store.log(id)?.end();
    let limit = ReadLimit { until, bytes: 1, at_least_one: true };
    let data = match running.store.read(id, from, limit).ok()? {
        Read::Cached(_) => panic!("nothing was appended"),
        Read::Cold(extent) => running.disk.complete(extent.read(&running.disk)).unwrap().ok()?,
        Read::Loading => {
            running.settle();
            return read(running, id, from);
        }
    };
    let (header, served) = batch::split(&data).next().expect("a read gives a batch");
    assert!((header.base_offset()..header.next_offset()).contains(&from));
    // No checksum covers the leader epoch.
    let is_same = |it: &[u8]| it[..12] == served[..12] && it[16..] == served[16..];
    let was_written = IMAGE.written.iter().any(|(log, batch)| *log == id && is_same(batch));
    assert!(
        was_written || header.record_count() == 0,
        "log {id} serves at {from} what was never written"
    );
    Some(())
}

/// No edit, and each kind of edit to each file.
pub fn seeds() -> Vec<Vec<u8>> {
    let edits = (0..IMAGE.files.len() as u8).flat_map(|file| {
        let with_start = move |action: u8| EDIT_BYTES + usize::from((action + file) % 2);
        (0..ACTIONS)
            .map(move |action| [action, file, 90, 16, 1, 1, 0][..with_start(action)].to_vec())
    });
    edits.chain([Vec::new()]).collect()
}
