//! Reading a journal file back.

use std::path::Path;

use zerocopy::FromBytes;

use super::format::{COMMIT_HEADER_BYTES, CommitHeader, Identity, RecordHeader};
use crate::{BLOCK, StorageError, envelope};

enum Found<'a> {
    Whole(&'a [u8]),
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
    match records.filter(|records| header.checksum == identity.checksum(position as u64, records)) {
        Some(records) if tagged => Found::Whole(records),
        None if !tagged => Found::Nothing,
        _ => Found::Broken,
    }
}

/// Calls `visit` with each record of each whole commit, and returns the position of a broken last
/// commit, if there is one.
///
/// A commit is only begun once the one before it is synced. So a broken commit that has another
/// after it was not torn by a crash: it is damaged, and acknowledged records are in it.
pub(crate) fn read(
    data: &[u8],
    number: u64,
    path: &Path,
    mut visit: impl FnMut(&RecordHeader, &[u8]),
) -> Result<Option<usize>, StorageError> {
    let damaged = |detail: String| {
        let cure = "restore the data directory from a copy, or move this file away to start \
                    without the records that only it holds";
        StorageError::damaged(path, format!("{detail}; {cure}"))
    };
    let identity = envelope::unseal::<Identity>(data, path)?
        .filter(|identity| identity.number == number)
        .ok_or_else(|| damaged("its header is not valid".into()))?;

    let mut position = BLOCK;
    let broken = loop {
        let mut records = match commit_at(&identity, data, position) {
            Found::Whole(records) => records,
            Found::Broken => break true,
            Found::Nothing => break false,
        };
        let next = position + (COMMIT_HEADER_BYTES + records.len()).next_multiple_of(BLOCK);
        while !records.is_empty() {
            let split = RecordHeader::ref_from_prefix(records).ok().and_then(|(header, rest)| {
                Some((header, rest.split_at_checked(header.length.get() as usize)?))
            });
            let Some((header, (payload, rest))) = split else {
                return Err(damaged(format!("the commit at byte {position} is malformed")));
            };
            visit(header, payload);
            records = rest;
        }
        position = next;
    };

    let is_tagged = |at: usize| data[at..].starts_with(&identity.tag(at as u64).to_le_bytes());
    if (position + BLOCK..data.len()).step_by(BLOCK).any(is_tagged) {
        return Err(damaged(format!(
            "the commit at byte {position} is broken, and is not the last"
        )));
    }
    Ok(broken.then_some(position))
}
