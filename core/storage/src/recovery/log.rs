//! Recovering one log. docs/storage.md has the table of cases, and `tests::recovery` a test for each.

use millrace_protocol::Offset;
use millrace_protocol::batch::Marker;

use super::note::{read_note, with_end, write_note};
use super::overlay::Basis;
use super::{Overlay, cut, strays};
use crate::checkpoint::{self, Checkpoint};
use crate::contents::Contents;
use crate::disk::{block_floor, read_tail};
use crate::layout::{ABORTS, DAMAGE_NOTE, LogDirectory, Name, REPAIR_MARK, SEGMENT, named};
use crate::scan::Scanner;
use crate::segment::{self, MISSING, Segment, incomplete};
use crate::{Disk, LogState, StorageError, roster};

/// A log whose files hold exactly what its checkpoint says, durably.
#[derive(Debug)]
pub struct Recovered<S> {
    pub(crate) checkpoint: Checkpoint,
    pub(crate) state: S,
    /// An unfinished write was removed.
    pub(crate) was_cut: bool,
    /// It still has the mark of a repair, which the next recovery removes.
    pub(crate) is_marked: bool,
}

/// Applies `overlay` and takes in every valid batch past the checkpoint.
pub(crate) async fn recover<D: Disk, S: LogState>(
    disk: &D,
    directory: &LogDirectory,
    mut overlay: Overlay,
) -> Result<Recovered<S>, StorageError> {
    let slots = noting(disk, directory, checkpoint::open_slots(disk, directory).await).await?;
    let names = disk.list(&directory.path).await?;
    // Only a rescue needs it, and the rest of a checkpoint can be large.
    let (basis, has_basis) = (slots.newest.as_ref().map(Basis::of), slots.newest.is_some());
    let basis = basis.unwrap_or_default();
    if names.iter().any(|name| name == DAMAGE_NOTE)
        && let Some(detail) = read_note(disk, directory).await?
    {
        // A crash may have come between the note and the rescue, or in the middle of a repair.
        if overlay.is_last_copy {
            overlay.after(&basis).rescue(disk, directory, has_basis).await?;
        }
        return Err(StorageError::damaged(&directory.path, detail));
    }
    let (is_last_copy, was_repaired) =
        (overlay.is_last_copy, names.iter().any(|name| name == REPAIR_MARK));
    if was_repaired {
        overlay.doubt = None;
        // Outside a replay those journals are gone, and new ones are about to be written.
        if !is_last_copy {
            roster::strike(disk, &directory.repair_mark()).await?;
        }
    }

    let is_doubted = overlay.doubt.is_some();
    match restore(disk, directory, slots, names, &mut overlay).await {
        Ok(recovered) => Ok(Recovered { is_marked: was_repaired && is_last_copy, ..recovered }),
        // The note comes first, since writing the records hides that a file was missing or short.
        Err(error) if error.is_damage() && is_last_copy => {
            let overlay = overlay.after(&basis);
            let error = with_end(error, directory, overlay.durable, is_doubted);
            write_note(disk, directory, &error).await?;
            overlay.rescue(disk, directory, has_basis).await?;
            Err(error)
        }
        result => noting(disk, directory, result).await,
    }
}

/// Notes any damage, since the evidence may be in a journal that is about to be retired.
pub(super) async fn noting<D: Disk, T>(
    disk: &D,
    directory: &LogDirectory,
    result: Result<T, StorageError>,
) -> Result<T, StorageError> {
    let Some(error) = result.as_ref().err().filter(|error| error.is_damage()) else {
        return result;
    };
    write_note(disk, directory, error).await?;
    Err(match error {
        StorageError::Io(cause) => StorageError::damaged(&directory.path, cause.to_string()),
        other => other.clone(),
    })
}

async fn restore<D: Disk, S: LogState>(
    disk: &D,
    directory: &LogDirectory,
    slots: checkpoint::Slots,
    mut names: Vec<String>,
    overlay: &mut Overlay,
) -> Result<Recovered<S>, StorageError> {
    let (on_disk, doubt) = (&named(&names, SEGMENT), overlay.doubt.take());
    let is_entered = roster::has(disk, &directory.entry()).await?;
    if is_entered && slots.newest.is_none() && on_disk.is_empty() {
        let detail = "its files are missing, with every offset that they held";
        return Err(StorageError::damaged(&directory.path, detail));
    }
    let lost = slots.newest.is_none() && !on_disk.is_empty();
    let mut checkpoint = match slots.newest {
        Some(newest) => newest,
        None => {
            let mut first = Checkpoint::first(S::default().encode());
            match on_disk.first().and_then(|first| newest_at(on_disk, first.base)) {
                Some(name) => first.contents = Contents::empty(name),
                None => first.save(disk, directory).await?,
            }
            first
        }
    };
    check_active(disk, directory, checkpoint.contents.active, on_disk).await?;
    let is_missing = |segment: &Segment| on_disk.binary_search(&segment.name()).is_err();
    let missing = checkpoint.contents.sealed.iter().copied().find(is_missing);
    let aborts = named(&names, ABORTS);
    let mut listed = checkpoint.contents.aborts.files.iter();
    let missing = missing.map(|segment| incomplete(directory, segment, MISSING)).or_else(|| {
        listed.find(|it| aborts.binary_search(&it.name()).is_err()).map(|it| it.missing(directory))
    });
    if checkpoint.cutting {
        cut::finish(disk, directory, &mut checkpoint).await?;
        names = disk.list(&directory.path).await?;
    } else if slots.other_is_unsafe {
        checkpoint.save_next(disk, directory).await?;
    }
    let mut state = checkpoint.state::<S>(directory)?;

    *overlay = std::mem::take(overlay).after(&Basis::of(&checkpoint));
    overlay.apply(disk, directory, !lost).await?;
    let saved = checkpoint.contents.active;
    let mut present = named(&names, SEGMENT);
    present.extend(overlay.segments().map(Name::from));
    present.sort_unstable();
    // A compacted segment is whole before it gets its name, but only a checkpoint puts it to use.
    present.retain(|name| lost || name.edition == 0);
    let clean = take_in(disk, directory, &present, &mut checkpoint, &mut state).await?;

    let active = checkpoint.contents.active;
    let path = directory.segment(active.base);
    if active.next < overlay.durable {
        let (from, to) = (active.next, overlay.durable);
        let detail = format!("the acknowledged offsets from {from} up to {to} cannot be read");
        return Err(match doubt {
            Some(doubt) => doubt.damage(&detail),
            None => StorageError::damaged(path, detail),
        });
    }
    if let Some(doubt) = doubt.filter(|doubt| !doubt.shows || !clean) {
        let loss = format!("acknowledged records from offset {} on may be missing", active.next);
        return Err(doubt.damage(&loss));
    }
    if lost && !clean {
        let detail = format!("its checkpoints are lost, and offset {} cannot be read", active.next);
        return Err(StorageError::damaged(path, detail));
    }

    if lost {
        tracing::warn!("rebuilt the checkpoints of {} from its segments", directory.path.display());
    }
    checkpoint.state = state.encode();
    if !clean {
        tracing::warn!("cut an unfinished write at offset {} of {}", active.next, path.display());
        cut::begin(disk, directory, &mut checkpoint).await?;
    } else if lost || active != saved {
        checkpoint.save_next(disk, directory).await?;
    }
    if !is_entered {
        roster::enter(disk, &directory.entry()).await?;
    }
    // Reported last, so that the journal's records are saved for when the file is put back.
    match missing {
        Some(error) => Err(error),
        None => {
            // Only without a checkpoint can the journal have brought a replaced segment back.
            if lost || !strays::among(&names, directory, &checkpoint.contents).is_empty() {
                strays::sweep(disk, directory, &mut checkpoint).await?;
            }
            Ok(Recovered { checkpoint, state, was_cut: !clean, is_marked: false })
        }
    }
}

fn newest_at(names: &[Name], base: Offset) -> Option<Name> {
    let after = names.partition_point(|name| name.base <= base);
    names[..after].last().copied().filter(|name| name.base == base)
}

/// Makes sure that what the checkpoint counts on is there, before any write could hide its absence.
async fn check_active<D: Disk>(
    disk: &D,
    directory: &LogDirectory,
    active: Segment,
    on_disk: &[Name],
) -> Result<(), StorageError> {
    if active.size == 0 {
        return Ok(());
    }
    if on_disk.binary_search(&active.name()).is_err() {
        return Err(incomplete(directory, active, MISSING));
    }
    if disk.size_at(&directory.segment(active.base)).await? < block_floor(active.size) {
        return Err(incomplete(directory, active, "the file is shorter than what was synced"));
    }
    Ok(())
}

/// Advances `checkpoint` over the valid batches that follow it, syncing their files. Tells whether
/// nothing but padding is left beyond.
async fn take_in<D: Disk, S: LogState>(
    disk: &D,
    directory: &LogDirectory,
    present: &[Name],
    checkpoint: &mut Checkpoint,
    state: &mut S,
) -> Result<bool, StorageError> {
    let contents = &mut checkpoint.contents;
    let mut clean = true;
    while let Some(name) = newest_at(present, contents.active.base) {
        contents.active.edition = name.edition;
        let before = contents.active;
        let file = disk.open(&directory.segment(name)).await?;
        let mut scanner = Scanner::new(disk, &file, before.size, before.next).await?;
        while let Some((header, batch)) = scanner.next_batch().await? {
            contents.push(&header);
            contents.aborts.recent.extend(state.apply(&header, Marker::decode(&batch)));
        }
        let tail = scanner.tail();
        clean = scanner.rest_is_zeros().await?;
        disk.sync(&file).await?;

        let active = contents.active;
        if name.edition > 0 {
            contents.history.note_found(active);
        }
        let is_sealed = name.edition > 0 || newest_at(present, active.next).is_some();
        if active.size == 0 || !is_sealed {
            checkpoint.tail = match tail {
                Some(tail) => tail,
                None => read_tail(disk, &file, active.size).await?,
            };
            break;
        }
        let (sealed, index) = contents.roll();
        checkpoint.tail.clear();
        segment::save_index(disk, directory, sealed, index).await?;
    }
    disk.sync_directory(&directory.path).await?;
    let is_last = present.last().is_none_or(|last| last.base <= contents.active.base);
    Ok(clean && is_last && contents.active.edition == 0)
}
