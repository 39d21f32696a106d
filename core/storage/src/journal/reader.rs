//! Reading a journal file back.

use std::collections::BTreeMap;
use std::path::Path;

use zerocopy::FromBytes;

use super::format::{COMMIT_HEADER_BYTES, CommitHeader, Identity, Place, RecordHeader};
use crate::layout::JOURNAL;
use crate::{BLOCK, Layout, StorageError, envelope};

/// How a file's run of whole commits begins and ends.
#[derive(Debug)]
pub(crate) struct Span {
    /// What the first commit follows, if there is one.
    pub follows: Option<Place>,
    pub end: u64,
    /// A commit was begun at `end`.
    pub broken: bool,
}

enum Found<'a> {
    Whole(Place, &'a [u8]),
    /// A commit was begun here.
    Broken,
    Nothing,
}

fn commit_at<'a>(identity: &Identity, data: &'a [u8], position: usize) -> Found<'a> {
    let Some(Ok((header, rest))) = data.get(position..).map(CommitHeader::ref_from_prefix) else {
        return Found::Nothing;
    };
    let tagged = header.tag == identity.tag(position as u64);
    let records = rest.get(..header.length.get() as usize);
    let checksum = |records| identity.checksum(position as u64, header.follows, records);
    match records.filter(|records| header.checksum == checksum(records)) {
        Some(records) if tagged => Found::Whole(header.follows, records),
        None if !tagged => Found::Nothing,
        _ => Found::Broken,
    }
}

fn damaged(path: &Path, detail: &str) -> StorageError {
    let cure = "restore the data directory from a copy, or move this file away to start without \
                the records that only it holds";
    StorageError::damaged(path, format!("{detail}; {cure}"))
}

fn not_last(path: &Path, position: u64) -> StorageError {
    damaged(path, &format!("the commit at byte {position} is broken, and is not the last"))
}

/// Makes sure that each file which another continues was read to its end.
pub(crate) fn check_links(
    layout: &Layout,
    spans: &BTreeMap<u64, Span>,
) -> Result<(), StorageError> {
    for Place { file, byte } in spans.values().filter_map(|span| span.follows) {
        if let Some(earlier) = spans.get(&file.get()).filter(|earlier| earlier.end < byte.get()) {
            return Err(not_last(&layout.journal(file.get(), JOURNAL), earlier.end));
        }
    }
    Ok(())
}

/// Calls `visit` with each record of each whole commit.
///
/// A commit is only begun once the one before it is synced. So a broken commit that has another
/// after it was not torn by a crash: it is damaged, and acknowledged records are in it.
pub(crate) fn read(
    data: &[u8],
    number: u64,
    path: &Path,
    mut visit: impl FnMut(&RecordHeader, &[u8]),
) -> Result<Span, StorageError> {
    let identity = envelope::unseal::<Identity>(data, path)?
        .filter(|identity| identity.number == number)
        .ok_or_else(|| damaged(path, "its header is not valid"))?;

    let (mut position, mut follows) = (BLOCK, None);
    let broken = loop {
        let mut records = match commit_at(&identity, data, position) {
            Found::Whole(place, records) => {
                follows.get_or_insert(place);
                records
            }
            Found::Broken => break true,
            Found::Nothing => break false,
        };
        let next = position + (COMMIT_HEADER_BYTES + records.len()).next_multiple_of(BLOCK);
        while !records.is_empty() {
            let split = RecordHeader::ref_from_prefix(records).ok().and_then(|(header, rest)| {
                Some((header, rest.split_at_checked(header.length.get() as usize)?))
            });
            let Some((header, (payload, rest))) = split else {
                return Err(damaged(path, &format!("the commit at byte {position} is malformed")));
            };
            visit(header, payload);
            records = rest;
        }
        position = next;
    };

    let is_tagged = |at: usize| data[at..].starts_with(&identity.tag(at as u64).to_le_bytes());
    if (position + BLOCK..data.len()).step_by(BLOCK).any(is_tagged) {
        return Err(not_last(path, position as u64));
    }
    Ok(Span { follows, end: position as u64, broken })
}
