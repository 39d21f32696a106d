//! Commits that the journals have lost, and which logs may have had records in them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use crate::journal::format::{LogSet, Place, RecordHeader};
use crate::journal::reader::{self, End, Span};
use crate::layout::{JOURNAL, PARTIAL, SUSPECTS};
use crate::{BLOCK, Disk, Layout, LogId, StorageError, roster};

use super::note::write_note;

/// What one journal file has lost.
#[derive(Debug)]
struct Gap {
    logs: LogSet,
    /// Logs with a later record in the file. If one has no hole before that, it has lost nothing.
    continued: BTreeSet<LogId>,
    detail: String,
}

/// Why a log may lack acknowledged records that nothing else would miss.
#[derive(Clone, Debug)]
pub(crate) struct Doubt {
    journal: PathBuf,
    detail: String,
    /// Any loss would leave a hole.
    pub shows: bool,
}

impl Doubt {
    pub(crate) fn damage(&self, loss: &str) -> StorageError {
        StorageError::damaged(&self.journal, format!("{}, so {loss}", self.detail))
    }
}

/// By file number.
#[derive(Debug, Default)]
pub(crate) struct Gaps(BTreeMap<u64, Gap>);

impl Gaps {
    pub(crate) fn add(&mut self, number: u64, logs: LogSet, detail: String) {
        let first = Gap { logs, continued: BTreeSet::new(), detail };
        let gap = self.0.entry(number).or_insert(first);
        gap.logs.merge(logs);
        gap.continued.clear();
    }

    /// The commit at `byte` is lost. If the next whole one `follows` it, that names its logs.
    fn add_commit(&mut self, number: u64, byte: u64, follows: Option<Place>) {
        let exact = follows.filter(|place| place.file == number && place.start == byte);
        let detail = format!("the commit at byte {byte} is broken, and is not the last");
        self.add(number, exact.map_or(LogSet::ALL, |place| place.logs), detail);
    }

    /// Calls `visit` with each record of each whole commit, those after damage included.
    pub(crate) fn read(
        &mut self,
        layout: &Layout,
        number: u64,
        data: &[u8],
        mut visit: impl FnMut(&RecordHeader, &[u8]),
    ) -> Result<Option<Span>, StorageError> {
        let Some(identity) = reader::identity(data, number, &layout.journal(number, JOURNAL))?
        else {
            self.add(number, LogSet::ALL, "its header is not valid".into());
            return Ok(None);
        };
        let mut span = reader::run(&identity, data, BLOCK, &mut visit);
        while matches!(span.ending, End::NotLast | End::Malformed) {
            let next = reader::next_whole(&identity, data, span.end as usize + BLOCK);
            self.add_commit(number, span.end, next.map(|(_, follows)| follows));
            let Some((at, _)) = next else { break };
            let continued = &mut self.0.get_mut(&number).expect("it was just added").continued;
            let rest = reader::run(&identity, data, at, |header, payload| {
                continued.extend((!payload.is_empty()).then_some(LogId(header.log.get())));
                visit(header, payload);
            });
            span = Span { follows: span.follows, ..rest };
        }
        let size = data.len() as u64;
        if size < identity.bytes && (span.ending != End::Clean || span.end + BLOCK as u64 > size) {
            self.add(number, LogSet::ALL, format!("it was shortened to {size} bytes"));
        }
        Ok(Some(span))
    }

    /// Blocks that cannot be read were taken for zeros, and so may hide the last commits.
    pub(crate) fn check_faults(&mut self, number: u64, span: &Span, faults: &[u64]) {
        let hides = |at: &&u64| **at == span.end || (**at > span.end && span.ending != End::Clean);
        if let Some(at) = faults.iter().find(hides) {
            self.add(number, LogSet::ALL, format!("byte {at} cannot be read"));
        }
    }

    /// Finds the files that end before the point where another continues them.
    pub(crate) fn check_links(&mut self, spans: &BTreeMap<u64, Span>) {
        for place in spans.values().filter_map(|span| span.follows) {
            let number = place.file.get();
            if let Some(earlier) = spans.get(&number).filter(|it| it.end < place.byte.get()) {
                self.add_commit(number, earlier.end, Some(place));
            }
        }
        // A file whose first commit is broken no longer says which one it continues.
        let is_unlinked = |span: &Span| span.follows.is_none() && span.end > BLOCK as u64;
        if let Some((later, _)) = spans.iter().rfind(|(_, span)| is_unlinked(span)) {
            for (number, span) in spans.range(..later).filter(|(_, it)| it.ending == End::Torn) {
                self.add_commit(*number, span.end, None);
            }
        }
    }

    pub(crate) fn has(&self, number: u64) -> bool {
        self.0.contains_key(&number)
    }

    pub(crate) fn doubt(&self, layout: &Layout, id: LogId) -> Option<Doubt> {
        let gaps = self.0.iter().filter(|(_, gap)| gap.logs.may_hold(id));
        let (number, gap) = gaps.min_by_key(|(_, gap)| gap.continued.contains(&id))?;
        let (journal, detail) = (layout.journal(*number, JOURNAL), gap.detail.clone());
        Some(Doubt { journal, detail, shows: gap.continued.contains(&id) })
    }

    /// A log that was only in the lost commits has left no trace, and only the metadata knows of
    /// it. So the suspicion is kept until [`distrust`] is given the assigned logs.
    pub(super) async fn publish<D: Disk>(
        &self,
        disk: &D,
        layout: &Layout,
    ) -> Result<(), StorageError> {
        for (number, Gap { logs, detail, .. }) in &self.0 {
            let path = layout.journal(*number, JOURNAL);
            tracing::error!("{}", StorageError::damaged(path, detail));
            roster::enter(disk, &layout.roster().join(format!("{logs}.{SUSPECTS}"))).await?;
        }
        Ok(())
    }
}

pub(super) fn suspects(entry: &str) -> Option<LogSet> {
    LogSet::parse(entry.strip_suffix(SUSPECTS)?.strip_suffix('.')?)
}

/// After a replay that left suspects: marks as damaged those of the `absent` logs, which are
/// assigned and have no directory, that may have been in a lost commit. Returns them.
pub async fn distrust<D: Disk>(
    disk: &D,
    layout: &Layout,
    absent: &[LogId],
) -> Result<Vec<LogId>, StorageError> {
    let mut entries = disk.list(&layout.roster()).await?;
    entries.retain(|entry| suspects(entry).is_some());
    let sets = Vec::from_iter(entries.iter().filter_map(|entry| suspects(entry)));
    let mut marked = absent.to_vec();
    marked.retain(|id| sets.iter().any(|set| set.may_hold(*id)));
    let detail = "commits are lost, so acknowledged records from offset 0 on may be missing";
    for &id in &marked {
        // With the entry, a note that a crash has torn still leaves the log damaged.
        roster::enter(disk, &layout.log(id).entry()).await?;
        write_note(disk, &layout.log(id), &StorageError::damaged(layout.journals(), detail))
            .await?;
    }
    for entry in entries {
        roster::strike(disk, &layout.roster().join(entry)).await?;
    }
    Ok(marked)
}

/// Makes the next replay distrust every log. For a directory that has lost its roster and more.
pub async fn distrust_all<D: Disk>(disk: &D, layout: &Layout) -> Result<(), StorageError> {
    // An empty roster would pass for a whole one, so it gets its name last.
    let draft = layout.roster().with_extension(PARTIAL);
    // No journal file has this number, so it will be missed.
    let entry = layout.journal_entry(0);
    roster::enter(disk, &draft.join(entry.file_name().unwrap_or_default())).await?;
    disk.rename(&draft, &layout.roster()).await?;
    Ok(disk.sync_directory(layout.root()).await?)
}
