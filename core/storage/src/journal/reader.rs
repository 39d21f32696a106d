//! Reading a journal file back.

use std::collections::BTreeMap;
use std::path::Path;

use zerocopy::FromBytes;

use super::format::{COMMIT_HEADER_BYTES, CommitHeader, Identity, Place, RecordHeader};
use crate::{BLOCK, StorageError, envelope};

/// How a file's run of whole commits begins and ends.
#[derive(Debug)]
pub(crate) struct Span {
    /// What the first commit follows, if there is one.
    pub follows: Option<Place>,
    pub end: u64,
    pub ending: End,
}

/// What lies at the end of a [`Span`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum End {
    Clean,
    /// A commit was begun there.
    Torn,
    BadHeader,
    Malformed,
    /// A commit is only begun once the one before it is synced. So a broken commit that has another
    /// after it was not torn by a crash: it is damaged, and acknowledged records are in it.
    NotLast,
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

/// The files that were not read as far as the point where another continues them.
pub(crate) fn unfinished(spans: &BTreeMap<u64, Span>) -> impl Iterator<Item = u64> {
    let is_beyond = |place: &Place| {
        spans.get(&place.file.get()).is_some_and(|earlier| earlier.end < place.byte.get())
    };
    spans.values().filter_map(|span| span.follows).filter(is_beyond).map(|place| place.file.get())
}

/// Calls `visit` with each record of each whole commit, up to the first that is not.
pub(crate) fn survey(
    data: &[u8],
    number: u64,
    path: &Path,
    visit: impl FnMut(&RecordHeader, &[u8]),
) -> Result<Span, StorageError> {
    Ok(match identity(data, number, path)? {
        Some(identity) => run(&identity, data, BLOCK, visit),
        None => Span { follows: None, end: 0, ending: End::BadHeader },
    })
}

/// The file's header, if that is valid.
pub(crate) fn identity(
    data: &[u8],
    number: u64,
    path: &Path,
) -> Result<Option<Identity>, StorageError> {
    Ok(envelope::unseal::<Identity>(data, path)?.filter(|identity| identity.number == number))
}

/// The first whole commit from the block at `from` on: its position, and what it follows.
pub(crate) fn next_whole(identity: &Identity, data: &[u8], from: usize) -> Option<(usize, Place)> {
    let is_tagged = |at: &usize| data[*at..].starts_with(&identity.tag(*at as u64).to_le_bytes());
    let mut begun = (from..data.len()).step_by(BLOCK).filter(is_tagged);
    begun.find_map(|at| match commit_at(identity, data, at) {
        Found::Whole(follows, _) => Some((at, follows)),
        Found::Broken | Found::Nothing => None,
    })
}

/// Like [`survey`], from the commit at `position`.
pub(crate) fn run(
    identity: &Identity,
    data: &[u8],
    mut position: usize,
    mut visit: impl FnMut(&RecordHeader, &[u8]),
) -> Span {
    let mut follows = None;
    let mut ending = loop {
        let mut records = match commit_at(identity, data, position) {
            Found::Whole(place, records) => {
                follows.get_or_insert(place);
                records
            }
            Found::Broken => break End::Torn,
            Found::Nothing => break End::Clean,
        };
        let next = position + (COMMIT_HEADER_BYTES + records.len()).next_multiple_of(BLOCK);
        while !records.is_empty() {
            let split = RecordHeader::ref_from_prefix(records).ok().and_then(|(header, rest)| {
                Some((header, rest.split_at_checked(header.length.get() as usize)?))
            });
            let Some((header, (payload, rest))) = split else {
                return Span { follows, end: position as u64, ending: End::Malformed };
            };
            visit(header, payload);
            records = rest;
        }
        position = next;
    };

    let is_tagged = |at: usize| data[at..].starts_with(&identity.tag(at as u64).to_le_bytes());
    if (position + BLOCK..data.len()).step_by(BLOCK).any(is_tagged) {
        ending = End::NotLast;
    }
    Span { follows, end: position as u64, ending }
}
