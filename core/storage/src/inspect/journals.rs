//! The live journal files: what is wrong with them, and what they hold for each log.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::source::{Source, names_in, whole};
use super::{Finding, Problem};
use crate::journal::format::{LogSet, RECORD_HEADER_BYTES, RecordHeader};
use crate::journal::reader::{self, End};
use crate::layout::{BROKEN, JOURNAL, SPARE, numbered};
use crate::recovery::{Gaps, Overlay};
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
    pub gaps: Gaps,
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
        let (mut gaps, (readable, live, bytes)) = (Gaps::default(), Default::default());
        let mut all = Self { source, layout, readable, live, gaps: Gaps::default(), bytes };
        for number in numbered(&names_in(&*all.source, &all.layout.roster())?, JOURNAL) {
            if numbered(&names, JOURNAL).all(|present| present != number) {
                gaps.add(number, LogSet::ALL, "the file is missing".into());
                findings.push(Finding::new(all.layout.journal(number, JOURNAL), Problem::Missing));
            }
        }
        let mut whole_spans = BTreeMap::new();
        let (mut spans, mut bytes) = (BTreeMap::new(), BTreeMap::<LogId, usize>::new());
        for name in &names {
            let path = all.layout.journals().join(name);
            let number_as = |kind| numbered(std::slice::from_ref(name), kind).next();
            let Some(number) = number_as(JOURNAL) else {
                let problem = number_as(BROKEN).map_or(Problem::Foreign, |_| Problem::Leftover);
                findings.extend(number_as(SPARE).is_none().then(|| Finding::new(path, problem)));
                continue;
            };
            all.live += 1;
            let count = |header: &RecordHeader, payload: &[u8]| {
                *bytes.entry(LogId(header.log.get())).or_default() +=
                    RECORD_HEADER_BYTES + payload.len();
            };
            let read = whole(&*all.source, &path).map_err(StorageError::from).and_then(|data| {
                whole_spans
                    .extend(gaps.read(&all.layout, number, &data, count)?.map(|it| (number, it)));
                Ok((reader::survey(&data, number, &path, |_, _| {})?, data.len() as u64))
            });
            match read {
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
        gaps.check_links(&whole_spans);
        (all.readable, all.gaps, all.bytes) = (spans.into_keys().collect(), gaps, bytes);
        Ok(all)
    }

    /// Fills in the records of these logs. Of a damaged file, every whole commit counts.
    pub(super) fn gather(
        &self,
        overlays: &mut BTreeMap<LogId, Overlay>,
    ) -> Result<(), StorageError> {
        if overlays.keys().any(|id| self.bytes.contains_key(id)) {
            for &number in &self.readable {
                let data = whole(&*self.source, &self.layout.journal(number, JOURNAL))?;
                Gaps::default().read(&self.layout, number, &data, |header, payload| {
                    if let Some(overlay) = overlays.get_mut(&LogId(header.log.get())) {
                        overlay.add(header, payload);
                    }
                })?;
            }
        }
        for (id, overlay) in overlays.iter_mut() {
            overlay.doubt = self.gaps.doubt(&self.layout, *id);
        }
        Ok(())
    }
}
