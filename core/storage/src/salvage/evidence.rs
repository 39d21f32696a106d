//! What the journals, live or retired, and a note of damage say about a log.

use std::collections::BTreeMap;
use std::ops::Range;

use millrace_protocol::{LeaderEpoch, Offset, batch};
use zerocopy::FromBytes;

use super::stored::Forgiving;
use crate::inspect::{Inspector, Replica, names_in, whole};
use crate::journal::format::{COMMIT_HEADER_BYTES, CommitHeader, Identity, RecordHeader};
use crate::journal::reader::{self, End};
use crate::layout::{BROKEN, JOURNAL, SPARE, numbered};
use crate::recovery::Overlay;
use crate::{BLOCK, LogId, StorageError};

#[derive(Debug, Default)]
pub(super) struct Evidence {
    /// From the whole commits of live journals.
    pub live: Overlay,
    /// From those of damaged journals, which a start has set aside.
    pub set_aside: Overlay,
    /// Where a batch starts or ends, as generation, segment and byte.
    pub boundaries: Vec<(u64, Offset, u64)>,
    /// The generation and offsets of batches in broken commits. Nothing vouches for them.
    pub glimpsed: Vec<(u64, Range<Offset>)>,
}

pub(super) fn gather<S>(
    inspector: &Inspector<S>,
    replicas: &[Replica],
) -> Result<BTreeMap<LogId, Evidence>, StorageError> {
    let (source, layout) = (Forgiving::over(inspector.source.clone()), &inspector.layout);
    let mut all = BTreeMap::from_iter(replicas.iter().map(|it| (it.id, Evidence::default())));
    let names = names_in(&*source, &layout.journals())?;
    for kind in [SPARE, BROKEN, JOURNAL] {
        for number in numbered(&names, kind) {
            let path = layout.journal(number, kind);
            let data = whole(&*source, &path)?;
            let identity = reader::identity(&data, number, &path)?;
            if let Some(identity) = identity.or_else(|| guess_identity(&data, number)) {
                read(&mut all, kind, &identity, &data);
            }
        }
    }
    Ok(all)
}

/// The first commit's tag gives away the salt, and each commit's checksum then confirms it. No
/// later block is asked, since a client may have chosen its bytes.
fn guess_identity(data: &[u8], number: u64) -> Option<Identity> {
    let (first, _) = CommitHeader::ref_from_prefix(data.get(BLOCK..)?).ok()?;
    Some(Identity { number, salt: first.tag.get().wrapping_sub(BLOCK as u64), bytes: 0 })
}

fn read(all: &mut BTreeMap<LogId, Evidence>, kind: &str, identity: &Identity, data: &[u8]) {
    let mut next = Some(BLOCK);
    while let Some(at) = next {
        let span = reader::run(identity, data, at, |header, payload| {
            if let Some(evidence) = all.get_mut(&LogId(header.log.get())) {
                evidence.add(kind, header, payload);
            }
        });
        let broken = span.end as usize;
        next = reader::next_whole(identity, data, broken + BLOCK).map(|(at, _)| at);
        if span.ending != End::Clean && kind != SPARE {
            let records = data.get(broken + COMMIT_HEADER_BYTES..next.unwrap_or(data.len()));
            glimpse(all, records.unwrap_or_default());
        }
    }
}

fn glimpse(all: &mut BTreeMap<LogId, Evidence>, mut records: &[u8]) {
    while let Ok((header, rest)) = RecordHeader::ref_from_prefix(records) {
        let (payload, rest) = rest.split_at(rest.len().min(header.length.get() as usize));
        if let Some(evidence) = all.get_mut(&LogId(header.log.get())) {
            let headers = batch::split(payload).map(|(batch, _)| batch);
            let offsets = headers.filter_map(|it| super::walk::claim(it, it.base_offset()));
            evidence.glimpsed.extend(offsets.map(|it| (header.generation.get(), it)));
        }
        records = rest;
    }
}

impl Evidence {
    fn add(&mut self, kind: &str, header: &RecordHeader, payload: &[u8]) {
        match kind {
            JOURNAL => self.live.add(header, payload),
            BROKEN => self.set_aside.add(header, payload),
            _ => {}
        }
        let start = u64::from(header.byte.get());
        // What a bypass leaves to the journal starts with a block, which may be inside a batch.
        let starts = Some(start).filter(|start| !start.is_multiple_of(BLOCK as u64));
        let (generation, segment) = (header.generation.get(), Offset(header.segment.get()));
        let places = starts.into_iter().chain([start + payload.len() as u64]);
        self.boundaries.extend(places.map(|byte| (generation, segment, byte)));
    }
}

/// A `damaged` file's text, which may be all that is left of what a retired journal showed.
#[derive(Debug, Default)]
pub(super) struct Note(pub Option<String>);

impl Note {
    fn numbers_after(&self, words: &'static str) -> impl Iterator<Item = i64> {
        let rests = self.0.iter().flat_map(move |text| text.split(words).skip(1));
        rests.filter_map(|rest| rest.split(|it: char| !it.is_ascii_digit()).next()?.parse().ok())
    }

    /// The offsets before this one were given out.
    pub(super) fn end(&self) -> Option<Offset> {
        self.numbers_after(" up to ").max().map(Offset)
    }

    /// An epoch that damage has put into the log's history.
    pub(super) fn false_epoch(&self) -> Option<LeaderEpoch> {
        self.numbers_after(" claim leader epoch ").next()?.try_into().ok().map(LeaderEpoch)
    }

    pub(super) fn doubts_the_end(&self) -> bool {
        self.0.as_ref().is_some_and(|text| text.contains("may be missing"))
    }
}
