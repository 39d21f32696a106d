//! Finding valid batches beyond damage, where the broker itself gives up.

use std::io;
use std::path::PathBuf;

use millrace_protocol::Offset;
use millrace_protocol::batch::{self, BatchError, BatchHeader, HEADER_BYTES};

use super::shadow::{Shadow, at_once};
use super::source::if_present;
use crate::contents::Contents;
use crate::disk::PIECE;
use crate::layout::{LogDirectory, SEGMENT, named};
use crate::scan::Scanner;
use crate::segment::Segment;
use crate::{Disk, StorageError, checkpoint};

/// More offsets than one segment can span.
const FARTHEST: i64 = 1 << 40;

/// The place and offset of the first valid batch after the broken one that should start at `byte`
/// with `offset`. It starts before the offset `end`.
pub(super) fn resume(
    shadow: &Shadow,
    path: &PathBuf,
    (byte, offset): (u64, Offset),
    end: Offset,
) -> io::Result<Option<(u64, Offset)>> {
    let try_at = |at: u64, data: &[u8]| -> io::Result<Option<(u64, Offset)>> {
        let base = BatchHeader::view(data).map(BatchHeader::base_offset);
        let Some(base) = base.filter(|base| offset < *base && *base < end) else { return Ok(None) };
        if !matches!(
            batch::verify(&data[..HEADER_BYTES]),
            Ok(_) | Err(BatchError::Truncated { .. })
        ) {
            return Ok(None);
        }
        let found = at_once(at_once(Scanner::new(shadow, path, at, base))?.next())?;
        Ok(found.map(|_| (at, base)))
    };
    // Its own length is tried first, since a search could take a record's value for a batch.
    let head = shadow.bytes(path, byte, HEADER_BYTES)?;
    let after = byte + BatchHeader::view(&head).map_or(0, |header| header.size() as u64);
    if let Some(found) = try_at(after, &shadow.bytes(path, after, HEADER_BYTES)?)? {
        return Ok(Some(found));
    }
    for start in (byte..shadow.length(path)?).step_by(PIECE) {
        let data = shadow.bytes(path, start, PIECE + HEADER_BYTES - 1)?;
        for (at, window) in (start..).zip(data.windows(HEADER_BYTES)) {
            if let Some(found) = try_at(at, window)? {
                return Ok(Some(found));
            }
        }
    }
    Ok(None)
}

/// Stretches `segment` to the last valid batch of its file.
fn measure(shadow: &Shadow, path: &PathBuf, segment: &mut Segment) -> io::Result<()> {
    if if_present(shadow.length(path))?.is_none() {
        return Ok(());
    }
    let mut place = Some((segment.size, segment.next));
    while let Some((byte, offset)) = place {
        (segment.size, segment.next) = (byte, offset);
        let mut scanner = at_once(Scanner::new(shadow, path, byte, offset))?;
        while let Some(header) = at_once(scanner.next())? {
            (segment.size, segment.next) =
                (segment.size + header.size() as u64, header.next_offset());
            segment.max_timestamp = segment.max_timestamp.max(header.max_timestamp());
        }
        let end = Offset(segment.next.0.saturating_add(FARTHEST));
        place = resume(shadow, path, (segment.size, segment.next), end)?;
    }
    Ok(())
}

/// The checkpoint's contents and the segments of a log that recovery has refused: those listed, and
/// the files after them. Each reaches to the next, and the last to `acknowledged` at least.
pub(super) fn segments(
    shadow: &Shadow,
    directory: &LogDirectory,
    acknowledged: Offset,
) -> Result<(Option<Contents>, Vec<Segment>), StorageError> {
    let checkpoint = at_once(checkpoint::open_slots(shadow, directory))?.newest;
    let is_cutting = checkpoint.as_ref().is_some_and(|it| it.cutting);
    let contents = checkpoint.map(|it| it.contents);
    let mut segments = Vec::from_iter(contents.iter().flat_map(Contents::segments).copied());
    if is_cutting {
        return Ok((contents, segments));
    }
    if let Some(active) = segments.last_mut() {
        measure(shadow, &directory.segment(active.name()), active)?;
    }
    let mut names = named(&at_once(shadow.list(&directory.path))?, SEGMENT);
    names.retain(|name| contents.is_none() || name.edition == 0);
    for editions in names.chunk_by(|a, b| a.base == b.base) {
        let name = editions[editions.len() - 1];
        match segments.last_mut() {
            Some(last) if name.base < last.next || name.base == last.base => continue,
            Some(last) => last.next = name.base,
            None => {}
        }
        let mut segment = Segment::empty(name, 0);
        measure(shadow, &directory.segment(name), &mut segment)?;
        segments.push(segment);
    }
    if let Some(last) = segments.last_mut() {
        last.next = last.next.max(acknowledged);
    }
    Ok((contents, segments))
}
