//! The live journal files: what is wrong with them, and what they hold for each log.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::source::{Source, names_in, whole};
use super::{Finding, Problem};
use crate::journal::format::{RECORD_HEADER_BYTES, RecordHeader};
use crate::journal::reader::{self, End, Span};
use crate::layout::{JOURNAL, SPARE, numbered};
use crate::recovery::Overlay;
use crate::{Layout, LogId, StorageError};

/// No write, torn or not, leaves a file with part of a sector.
const SECTOR: u64 = 512;

#[derive(Debug)]
pub(super) struct Journals {
    source: Rc<dyn Source>,
    layout: Layout,
    /// The files that could be read.
    readable: Vec<u64>,
    pub live: usize,
    /// About the memory that each log's records take.
    pub bytes: BTreeMap<LogId, usize>,
}

impl Journals {
    /// Each file was made with at least `least_bytes`.
    pub(super) fn survey(
        source: Rc<dyn Source>,
        layout: Layout,
        least_bytes: u64,
        findings: &mut Vec<Finding>,
    ) -> Result<Self, StorageError> {
        let names = names_in(&*source, &layout.journals())?;
        let mut all =
            Self { source, layout, readable: Vec::new(), live: 0, bytes: BTreeMap::new() };
        let (mut spans, mut bytes) = (BTreeMap::new(), BTreeMap::<LogId, usize>::new());
        for name in &names {
            let path = all.layout.journals().join(name);
            let number_as = |kind| numbered(std::slice::from_ref(name), kind).next();
            let Some(number) = number_as(JOURNAL) else {
                let is_foreign = number_as(SPARE).is_none();
                findings.extend(is_foreign.then(|| Finding::new(path, Problem::Foreign)));
                continue;
            };
            all.live += 1;
            let count = |header: &RecordHeader, payload: &[u8]| {
                *bytes.entry(LogId(header.log.get())).or_default() +=
                    RECORD_HEADER_BYTES + payload.len();
            };
            match all.read(number, count) {
                Ok((span, size)) => {
                    if size < least_bytes || !size.is_multiple_of(SECTOR) {
                        findings.push(Finding::new(path, Problem::ShortJournal).at(size));
                    }
                    spans.insert(number, span);
                }
                Err(error) => findings.push(Finding::of(&path, error)),
            }
        }

        let unfinished: Vec<u64> = reader::unfinished(&spans).collect();
        for (number, span) in &spans {
            let problem = match span.ending {
                End::BadHeader => Problem::JournalHeader,
                End::Malformed | End::NotLast => Problem::JournalCommit,
                End::Clean | End::Torn if unfinished.contains(number) => Problem::JournalCommit,
                End::Torn => Problem::TornTail,
                End::Clean => continue,
            };
            findings.push(Finding::new(all.layout.journal(*number, JOURNAL), problem).at(span.end));
        }
        (all.readable, all.bytes) = (spans.into_keys().collect(), bytes);
        Ok(all)
    }

    fn read(
        &self,
        number: u64,
        visit: impl FnMut(&RecordHeader, &[u8]),
    ) -> Result<(Span, u64), StorageError> {
        let path = self.layout.journal(number, JOURNAL);
        let data = whole(&*self.source, &path)?;
        Ok((reader::survey(&data, number, &path, visit)?, data.len() as u64))
    }

    /// Fills in the records of these logs. Of a damaged file, the commits before the damage count.
    pub(super) fn gather(
        &self,
        overlays: &mut BTreeMap<LogId, Overlay>,
    ) -> Result<(), StorageError> {
        if overlays.keys().any(|id| self.bytes.contains_key(id)) {
            for &number in &self.readable {
                self.read(number, |header, payload| {
                    if let Some(overlay) = overlays.get_mut(&LogId(header.log.get())) {
                        overlay.add(header, payload);
                    }
                })?;
            }
        }
        Ok(())
    }
}
