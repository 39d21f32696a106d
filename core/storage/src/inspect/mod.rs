//! Reading a stopped broker's files without changing them. docs/inspection.md is the manual.
//!
//! Each log goes through recovery itself, on a disk that keeps every change in memory. So what is
//! shown is what the next start would serve.

mod batches;
mod catalog;
mod finding;
mod journals;
mod log;
mod remnants;
mod shadow;
mod source;
mod verify;

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::rc::Rc;

pub use self::batches::Batch;
pub(crate) use self::batches::check_records;
pub use self::catalog::{Catalog, Label};
pub use self::finding::{Finding, Flaw, Problem, Severity};
use self::journals::Journals;
pub use self::log::{LogView, SegmentView};
pub(crate) use self::shadow::{Shadow, at_once};
use self::source::if_present;
pub use self::source::{LocalFiles, Source};
pub(crate) use self::source::{names_in, whole};
pub use self::verify::Totals;
use crate::recovery::Overlay;
use crate::{Layout, LogId, LogState, StorageError};

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The journals' records that are held at a time, unless one log alone has more.
    pub journal_memory_bytes: usize,
    /// The size of the smallest journal file that a store makes.
    pub first_journal_bytes: u64,
    /// What one batch's records may take once they are decompressed.
    pub inflated_bytes: usize,
}

/// What the catalog says of a log.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Named(Label),
    /// It is newer than the catalog, or the catalog is lost.
    Unnamed,
    /// It was deleted or has moved away, so nothing that is left of it is served.
    Deleted,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Replica {
    pub standing: Standing,
    pub id: LogId,
}

/// A data directory that nobody writes to.
#[derive(Debug)]
pub struct Inspector<S> {
    /// In order of topic and partition.
    pub replicas: Vec<Replica>,
    /// Those that concern no single log.
    pub findings: Vec<Finding>,
    pub(crate) source: Rc<dyn Source>,
    pub(crate) layout: Layout,
    pub(crate) limits: Limits,
    journals: Journals,
    state: PhantomData<S>,
}

impl<S: LogState> Inspector<S> {
    /// Reads the journals and the catalog. It fails only if a directory cannot be listed.
    pub fn open(
        source: Rc<dyn Source>,
        layout: Layout,
        limits: Limits,
    ) -> Result<Self, StorageError> {
        let mut findings = Vec::new();
        let least_bytes = limits.first_journal_bytes;
        let journals =
            Journals::survey(source.clone(), layout.clone(), least_bytes, &mut findings)?;

        let path = layout.catalog();
        let stored = if_present(whole(&*source, &path)).map_err(StorageError::from);
        let catalog = stored.and_then(|data| match data {
            Some(data) => Catalog::decode(&data, &path),
            None => Ok(Some(Catalog::default())),
        });
        let is_invalid = matches!(catalog, Ok(None));
        let catalog = catalog.map_err(|error| findings.push(Finding::of(&path, error)));
        let Catalog { next_id, logs } = catalog.ok().flatten().unwrap_or_default();
        let named = logs.into_iter().map(|(id, label)| (LogId(id), Standing::Named(label)));
        let mut standings = BTreeMap::from_iter(named);

        let mut held = Vec::from_iter(journals.bytes.keys().copied());
        for name in names_in(&*source, &layout.logs())? {
            let path = layout.logs().join(&name);
            match name.parse().ok().map(LogId).filter(|id| id.to_string() == name) {
                Some(id) if id.0 < next_id && !standings.contains_key(&id) => {
                    findings.push(Finding::new(path, Problem::Leftover));
                    held.push(id);
                }
                Some(id) => held.push(id),
                None => findings.push(Finding::new(path, Problem::Foreign)),
            }
        }
        held.extend(
            names_in(&*source, &layout.roster())?.iter().flat_map(|it| it.parse().map(LogId)),
        );
        for id in held {
            let standing = if id.0 < next_id { Standing::Deleted } else { Standing::Unnamed };
            standings.entry(id).or_insert(standing);
        }
        if is_invalid || standings.values().any(|standing| *standing == Standing::Unnamed) {
            findings.push(Finding::new(path, Problem::LostCatalog));
        }
        let mut replicas =
            Vec::from_iter(standings.into_iter().map(|(id, standing)| Replica { standing, id }));
        replicas.sort_unstable();
        Ok(Self { replicas, findings, source, layout, limits, journals, state: PhantomData })
    }

    /// How many journal files the next start would replay. A clean stop leaves none.
    pub fn live_journals(&self) -> usize {
        self.journals.live
    }

    /// Whether a lost commit may have held some of this log's records.
    pub(crate) fn doubts(&self, id: LogId) -> bool {
        self.journals.gaps.doubt(&self.layout, id).is_some_and(|doubt| !doubt.shows)
    }

    /// Recovers each of `wanted` in turn. An error means that a journal can no longer be read.
    pub fn logs<'a>(
        &'a self,
        wanted: &'a [Replica],
    ) -> impl Iterator<Item = Result<(&'a Replica, LogView<S>), StorageError>> {
        let mut overlays = BTreeMap::new();
        wanted.iter().enumerate().map(move |(place, replica)| {
            if !overlays.contains_key(&replica.id) {
                overlays = self.overlays_from(&wanted[place..])?;
            }
            let overlay = overlays.remove(&replica.id).unwrap_or_default();
            let (shadow, directory) =
                (Shadow::over(self.source.clone()), self.layout.log(replica.id));
            let mut view = LogView::recover(shadow, directory, overlay, self.limits.inflated_bytes);
            if self.journals.live == 0 {
                let torn = view.findings.iter_mut().filter(|it| it.problem == Problem::TornTail);
                torn.for_each(|finding| finding.problem = Problem::StrayTail);
            }
            Ok((replica, view))
        })
    }

    /// The journals' records for the first of `replicas`, and for as many more as fit in memory.
    fn overlays_from(
        &self,
        replicas: &[Replica],
    ) -> Result<BTreeMap<LogId, Overlay>, StorageError> {
        let (mut overlays, mut bytes) = (BTreeMap::new(), 0);
        for Replica { id, .. } in replicas {
            bytes += self.journals.bytes.get(id).copied().unwrap_or(0);
            if bytes > self.limits.journal_memory_bytes && !overlays.is_empty() {
                break;
            }
            overlays.insert(*id, Overlay::default());
        }
        self.journals.gather(&mut overlays)?;
        Ok(overlays)
    }
}
