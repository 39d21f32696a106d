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

fn damaged(path: &Path, detail: &str) -> StorageError {
    let cure = "restore the data directory from a copy, or move this file away to start without \
                the records that only it holds";
    StorageError::damaged(path, format!("{detail}; {cure}"))
}

fn not_last(path: &Path, position: u64) -> StorageError {
    damaged(path, &format!("the commit at byte {position} is broken, and is not the last"))
}

/// The files that were not read as far as the point where another continues them.
pub(crate) fn unfinished(spans: &BTreeMap<u64, Span>) -> impl Iterator<Item = u64> {
    let is_beyond = |place: &Place| {
        spans.get(&place.file.get()).is_some_and(|earlier| earlier.end < place.byte.get())
    };
    spans.values().filter_map(|span| span.follows).filter(is_beyond).map(|place| place.file.get())
}

/// Makes sure that each file which another continues was read to its end.
pub(crate) fn check_links(
    layout: &Layout,
    spans: &BTreeMap<u64, Span>,
) -> Result<(), StorageError> {
    match unfinished(spans).next() {
        Some(number) => Err(not_last(&layout.journal(number, JOURNAL), spans[&number].end)),
        None => Ok(()),
    }
}

/// Like [`survey`], but damage is an error.
pub(crate) fn read(
    data: &[u8],
    number: u64,
    path: &Path,
    visit: impl FnMut(&RecordHeader, &[u8]),
) -> Result<Span, StorageError> {
    let span = survey(data, number, path, visit)?;
    match span.ending {
        End::Clean | End::Torn => Ok(span),
        End::BadHeader => Err(damaged(path, "its header is not valid")),
        End::Malformed => {
            Err(damaged(path, &format!("the commit at byte {} is malformed", span.end)))
        }
        End::NotLast => Err(not_last(path, span.end)),
    }
}

/// Calls `visit` with each record of each whole commit, up to the first that is not.
pub(crate) fn survey(
    data: &[u8],
    number: u64,
    path: &Path,
    mut visit: impl FnMut(&RecordHeader, &[u8]),
) -> Result<Span, StorageError> {
    let identity = envelope::unseal::<Identity>(data, path)?;
    let Some(identity) = identity.filter(|identity| identity.number == number) else {
        return Ok(Span { follows: None, end: 0, ending: End::BadHeader });
    };

    let (mut position, mut follows) = (BLOCK, None);
    let mut ending = loop {
        let mut records = match commit_at(&identity, data, position) {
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
                return Ok(Span { follows, end: position as u64, ending: End::Malformed });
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
    Ok(Span { follows, end: position as u64, ending })
}
