//! Bringing logs back after a stop of any kind. Every step can be repeated after a second crash.

mod cut;
mod gaps;
mod log;
mod note;
mod overlay;
pub(crate) mod strays;

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;

use futures_util::{StreamExt, stream};

pub use self::cut::Restart;
pub(crate) use self::cut::{begin as begin_cut, restart, truncate};
pub(crate) use self::gaps::Gaps;
pub use self::gaps::{distrust, distrust_all};
pub use self::log::Recovered;
pub(crate) use self::log::recover;
pub(crate) use self::note::{read_note, with_end, write_note};
pub(crate) use self::overlay::{Basis, Overlay, Stranded, rescue_stranded};
use crate::journal;
use crate::journal::format::LogSet;
use crate::journal::reader::End;
use crate::layout::{BROKEN, JOURNAL, SPARE, numbered};
use crate::scan::read_around_faults;
use crate::{Config, Disk, JournalPlan, Layout, LogId, LogState, StorageError, roster};

/// The state of a data directory whose journals are empty.
#[derive(Debug)]
pub struct Replayed<S> {
    /// The logs that have a directory, or should have one.
    pub logs: Vec<LogId>,
    /// Those of them that were recovered on the way, for [`Store::expect`](crate::Store::expect).
    pub recovered: Vec<(LogId, Recovered<S>)>,
    /// One for each core.
    pub journals: Vec<JournalPlan>,
    /// An unfinished write was removed. It may have been damage, which looks the same.
    pub was_cut: bool,
    /// Commits are lost, so [`distrust`] must be called before any log is created.
    pub has_suspects: bool,
}

/// Moves what all journals hold into the logs, whichever cores wrote them, and retires the
/// journals. It holds about `memory_bytes` of records at a time.
pub async fn replay<D: Disk, S: LogState>(
    disk: &D,
    layout: &Layout,
    config: &Config,
    cores: usize,
    memory_bytes: usize,
) -> Result<Replayed<S>, StorageError> {
    for directory in [layout.roster(), layout.journals(), layout.logs()] {
        disk.create_directory(&directory).await?;
        disk.sync_directory(&directory).await?;
    }
    disk.sync_directory(layout.root()).await?;

    let names = disk.list(&layout.journals()).await?;
    let mut live = Vec::new();
    let mut live_bytes = 0;
    for number in numbered(&names, JOURNAL) {
        let file = disk.open(&layout.journal(number, JOURNAL)).await?;
        // A killed process may have left a commit readable but not durable.
        disk.sync(&file).await?;
        live_bytes += disk.size(&file).await?;
        live.push((number, file));
    }

    let passes = live_bytes.div_ceil(memory_bytes as u64).max(1);
    // That saves a copy of what checkpoints already cover, which is about half.
    let keeps_files = 2 * live_bytes <= memory_bytes as u64;
    let (mut was_cut, mut lossy, mut recovered) = (false, BTreeSet::new(), Vec::new());
    let entries = disk.list(&layout.roster()).await?;
    let mut missing = BTreeSet::from_iter(numbered(&entries, JOURNAL));
    missing.retain(|number| live.iter().all(|(present, _)| present != number));
    lossy.extend(missing.iter().copied());
    let stored = stored_logs(disk, layout).await?;
    for pass in 0..passes {
        let mut overlays = BTreeMap::<LogId, Overlay>::new();
        let mut spans = BTreeMap::new();
        let mut gaps = Gaps::default();
        missing.iter().for_each(|it| gaps.add(*it, LogSet::ALL, "the file is missing".into()));
        // The next file is read while this one is taken apart.
        let read =
            async |(number, file): &(u64, _)| (*number, read_around_faults(disk, file).await);
        let mut files = pin!(stream::iter(&live).map(read).buffered(2));
        while let Some((number, read)) = files.next().await {
            let (data, faults) = read?;
            let span = gaps.read(layout, number, &data, |header, payload| {
                if header.log.get() % passes == pass {
                    let overlay = overlays.entry(LogId(header.log.get())).or_default();
                    match keeps_files {
                        true => overlay.add_shared(header, data.slice_ref(payload)),
                        false => overlay.add(header, payload),
                    }
                }
            })?;
            if let Some(span) = span {
                gaps.check_faults(number, &span, &faults);
                spans.insert(number, span);
            }
        }
        gaps.check_links(&spans);
        gaps.publish(disk, layout).await?;
        for &id in stored.iter().filter(|id| id.0 % passes == pass) {
            if gaps.doubt(layout, id).is_some() {
                overlays.entry(id).or_default();
            }
        }
        for (id, overlay) in &mut overlays {
            (overlay.doubt, overlay.is_last_copy) = (gaps.doubt(layout, *id), true);
        }
        lossy.extend(live.iter().map(|(number, _)| *number).filter(|number| gaps.has(*number)));
        spans.retain(|number, _| !lossy.contains(number));
        for (number, span) in spans.iter().filter(|(_, span)| span.ending == End::Torn && pass == 0)
        {
            let path = layout.journal(*number, JOURNAL);
            tracing::warn!("cut an unfinished commit at byte {} of {}", span.end, path.display());
            was_cut = true;
        }
        let mut results = stream::iter(overlays)
            .map(|(id, overlay)| async move {
                (id, recover::<D, S>(disk, &layout.log(id), overlay).await)
            })
            .buffer_unordered(config.open_jobs());
        while let Some((id, result)) = results.next().await {
            match result {
                Ok(mut log) => {
                    // A store needs neither, and there may be tens of thousands.
                    (log.checkpoint.tail, log.checkpoint.state) = Default::default();
                    was_cut |= log.was_cut;
                    recovered.extend((!log.is_marked).then_some((id, log)));
                }
                // A damaged log keeps a note, and is reported if anyone opens it.
                Err(StorageError::Damaged { .. }) => {}
                Err(error) => return Err(error),
            }
        }
    }

    let numbers = live.into_iter().map(|(number, _)| number).chain(missing);
    // The sound files are kept too: they tell a repair where the batches after a hole begin.
    let (broken, mut spares): (Vec<u64>, Vec<u64>) = numbers.partition(|_| !lossy.is_empty());
    for &number in &broken {
        roster::strike(disk, &layout.journal_entry(number)).await?;
        let (from, to) = (layout.journal(number, JOURNAL), layout.journal(number, BROKEN));
        roster::if_found(disk.rename(&from, &to).await)?;
    }
    journal::retire(disk, layout, &spares).await?;
    spares.extend(numbered(&names, SPARE));
    spares.sort_unstable_by(|a, b| b.cmp(a));
    let used = spares.iter().copied().chain(broken).chain(numbered(&names, BROKEN));
    let first_number = used.max().map_or(1, |highest| highest + 1);
    let useful = cores * (config.replay_bytes / config.journal_file_bytes + 3) as usize;
    for number in spares.split_off(useful.min(spares.len())) {
        disk.remove(&layout.journal(number, SPARE)).await?;
    }
    let journals = (0..cores)
        .map(|core| JournalPlan {
            first_number: first_number + core as u64,
            stride: cores as u64,
            spares: spares.iter().copied().skip(core).step_by(cores).rev().collect(),
        })
        .collect();

    let logs = stored_logs(disk, layout).await?.into_iter().collect();
    let entries = disk.list(&layout.roster()).await?;
    let has_suspects = entries.iter().any(|entry| gaps::suspects(entry).is_some());
    Ok(Replayed { logs, recovered, journals, was_cut, has_suspects })
}

async fn stored_logs<D: Disk>(disk: &D, layout: &Layout) -> Result<BTreeSet<LogId>, StorageError> {
    let names = [disk.list(&layout.logs()).await?, disk.list(&layout.roster()).await?].concat();
    Ok(names.iter().filter_map(|name| name.parse().ok()).map(LogId).collect())
}
