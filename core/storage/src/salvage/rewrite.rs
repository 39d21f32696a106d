//! Carrying out a plan. The log's note keeps it offline until the last step, and every earlier
//! step leaves files from which the same plan is made again.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use millrace_protocol::Offset;
use millrace_protocol::batch::{self, BatchHeader, MAX_SPAN, Marker, Stamp};

use super::plan::Part;
use super::stored::Stored;
use super::walk::reframe;
use super::{Linking, Plan};
use crate::aborts::PER_FILE;
use crate::contents::Contents;
use crate::disk::{PIECE, remove_if_present, write_padded};
use crate::inspect::{Source, names_in};
use crate::layout::{INDEX, LogDirectory, Name, PARTIAL, SEGMENT, named};
use crate::recovery::{begin_cut, write_note};
use crate::segment::{self, Segment};
use crate::{Index, LogState, StorageError, roster};

impl<S: LogState> Plan<S> {
    /// Returns the directory that has the files which were replaced.
    pub async fn carry_out<D: Linking>(mut self, disk: &D) -> Result<PathBuf, StorageError> {
        let (directory, end) = (self.layout.log(self.id), self.report.offsets.end);
        let names = names_in(&*self.shadow.source, &directory.path)?;
        let originals = self.keep_originals(disk, &directory, &names).await?;
        if !self.has_note {
            let detail = format!("the repair of its offsets up to {end} has not finished");
            write_note(disk, &directory, &StorageError::damaged(&directory.path, detail)).await?;
        }

        let old = &self.checkpoint.contents;
        let mut contents = Contents {
            generation: old.generation,
            start: self.report.offsets.start,
            history: old.history.clone(),
            ..Contents::empty(end)
        };
        for part in self.parts.iter().filter(|it| it.segment.edition > old.history.edition) {
            contents.history.note_found(part.segment);
        }
        let used = [SEGMENT, INDEX, PARTIAL].into_iter().flat_map(|kind| named(&names, kind));
        let edition = used.map(|name| name.edition).fold(contents.history.edition, u64::max) + 1;
        contents.history.edition = edition;

        for part in std::mem::take(&mut self.parts) {
            let name = Name { base: part.segment.base, edition };
            let written = self.write(disk, &directory, &part, name, contents.active.start).await;
            if written.is_err() {
                remove_if_present(disk, &directory.file(name, PARTIAL)).await?;
            }
            let Segment { first_seen, last_seen, .. } = part.segment;
            let sealed = Segment { first_seen, last_seen, ..written? };
            contents.sealed.push(sealed);
            contents.active.start = sealed.end();
        }
        contents.aborts = std::mem::take(&mut self.aborts.list);
        for spill in contents.aborts.spill(PER_FILE, contents.generation) {
            spill.write(disk, &directory).await?;
        }
        disk.sync_directory(&directory.path).await?;

        self.state.note_salvage();
        let checkpoint = &mut self.checkpoint;
        (checkpoint.contents, checkpoint.state) = (contents, self.state.encode());
        checkpoint.tail.clear();
        begin_cut(disk, &directory, checkpoint).await?;
        roster::enter(disk, &directory.entry()).await?;
        roster::enter(disk, &directory.repair_mark()).await?;
        roster::strike(disk, &directory.damage_note()).await?;
        Ok(originals)
    }

    /// Every file but the segments that stay, with their indexes, in a directory that no run has used.
    async fn keep_originals<D: Linking>(
        &self,
        disk: &D,
        directory: &LogDirectory,
        names: &[String],
    ) -> Result<PathBuf, StorageError> {
        let (root, source) = (self.layout.originals(), &*self.shadow.source);
        let taken = names_in(source, &root)?;
        let mut free =
            (1..).map(|run| format!("{}-{run}", self.id)).filter(|it| !taken.contains(it));
        let originals = root.join(free.next().expect("numbers do not run out"));
        roster::revive(disk, &root).await?;
        roster::revive(disk, &originals).await?;

        let staying = self.parts.iter().filter(|it| it.is_intact).map(|it| it.segment.name());
        let staying = Vec::from_iter(staying);
        for name in names {
            let one = std::slice::from_ref(name);
            let (segment, index) = (named(one, SEGMENT).pop(), named(one, INDEX).pop());
            let stays = segment.or(index).is_some_and(|it| staying.binary_search(&it).is_ok());
            if stays || !named(one, PARTIAL).is_empty() {
                continue;
            }
            // The others, and the next active segment, are changed in place.
            let is_only_removed = segment.is_some_and(|it| it != self.report.offsets.end.into());
            let (from, to) = (directory.path.join(name), originals.join(name));
            if !(is_only_removed && disk.link(&from, &to).await?) {
                copy(disk, source, &from, &to).await?;
            }
        }
        disk.sync_directory(&originals).await?;
        Ok(originals)
    }

    /// Writes a part under `name`, unless its own file can stay, and indexes it.
    async fn write<D: Linking>(
        &mut self,
        disk: &D,
        directory: &LogDirectory,
        part: &Part,
        name: Name,
        start: u64,
    ) -> Result<Segment, StorageError> {
        let (path, partial) =
            (directory.segment(part.segment.name()), directory.file(name, PARTIAL));
        let name = if part.is_intact { part.segment.name() } else { name };
        let (mut segment, mut index) = (Segment::empty(name, start), Index::default());
        let output =
            if part.is_intact { disk.open(&path).await? } else { disk.create(&partial).await? };
        let mut unwritten = Vec::new();
        let mut file = Stored::open(&self.shadow, path.clone())?;
        let mut runs = part.runs.iter().peekable();
        let mut byte = 0;
        while segment.next < part.segment.next {
            let batch = match runs.peek() {
                Some(run) if run.offsets.start <= segment.next => {
                    byte = byte.max(run.bytes.start);
                    let batch = self.read(&mut file, byte..run.bytes.end, run.is_misframed)?;
                    let batch = batch.ok_or_else(|| {
                        StorageError::damaged(&path, "it reads differently each time")
                    })?;
                    byte += batch.len() as u64;
                    runs.next_if(|run| run.bytes.end == byte);
                    batch
                }
                next => self
                    .stand_in(segment.next..next.map_or(part.segment.next, |it| it.offsets.start)),
            };
            let header = BatchHeader::view(&batch).expect("it is whole");
            segment.push(header, &mut index);
            let (marker, is_new) = (Marker::decode(&batch), header.base_offset() >= self.state_end);
            let aborted = if is_new { self.state.apply(header, marker) } else { None };
            self.aborts.push(header, marker, aborted);
            if !part.is_intact {
                unwritten.extend(batch);
                let is_last = segment.next == part.segment.next;
                let ready = if is_last { unwritten.len() } else { unwritten.len() / PIECE * PIECE };
                let places = (segment.size - unwritten.len() as u64..).step_by(PIECE);
                for (at, piece) in places.zip(unwritten[..ready].chunks(PIECE)) {
                    write_padded(disk, &output, at, piece).await?;
                }
                unwritten.drain(..ready);
            }
        }
        // An intact one too: a killed broker may have left it readable but not durable.
        disk.sync(&output).await?;
        if !part.is_intact {
            disk.rename(&partial, &directory.segment(name)).await?;
        }
        segment::save_index(disk, directory, segment, index).await?;
        Ok(segment)
    }

    /// The first batch of what is left of a run, with the right epoch.
    fn read(
        &self,
        file: &mut Stored,
        bytes: Range<u64>,
        is_misframed: bool,
    ) -> io::Result<Option<Vec<u8>>> {
        let left = (bytes.end - bytes.start) as usize;
        let size = file.header(bytes.start)?.filter(|_| !is_misframed).map_or(left, |it| it.size());
        let mut batch = file.bytes(bytes.start, size.min(left))?.to_vec();
        if is_misframed {
            reframe(&mut batch);
        }
        let Ok(&header) = batch::verify(&batch) else { return Ok(None) };
        let stamp = Stamp {
            base_offset: header.base_offset(),
            leader_epoch: self.epochs.at(header.base_offset()),
            max_timestamp: header.max_timestamp(),
            log_append_time: header.is_log_append_time(),
        };
        stamp.apply(&mut batch);
        Ok(Some(batch))
    }

    /// Stands for as many of `lost` as one batch can. Each epoch keeps its first offset.
    fn stand_in(&self, mut lost: Range<Offset>) -> Vec<u8> {
        match self.aborts.lost_marker(&lost, &self.epochs) {
            Some((offset, marker)) if offset == lost.start => return marker,
            Some((offset, _)) => lost.end = offset,
            None => {}
        }
        let end = self.epochs.reach(&lost).min(Offset(lost.start.0.saturating_add(MAX_SPAN)));
        batch::blank(lost.start..end, self.epochs.at(lost.start))
    }
}

async fn copy<D: Linking>(disk: &D, source: &dyn Source, from: &Path, to: &Path) -> io::Result<()> {
    let (length, file) = (source.length(from)?, disk.create(to).await?);
    for at in (0..length).step_by(PIECE) {
        write_padded(disk, &file, at, &source.bytes(from, at, PIECE)?).await?;
    }
    disk.truncate(&file, length).await?;
    disk.sync(&file).await
}
