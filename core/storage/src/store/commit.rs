//! Group commit: all that was appended during one commit goes into the next.

use millrace_space::Amount;
use zerocopy::IntoBytes;

use super::{Event, Job, Lane, Outcome, Phase, Store};
use crate::journal::format::{COMMIT_HEADER_BYTES, RECORD_HEADER_BYTES, RecordHeader};
use crate::{BLOCK, Disk, Log, LogId, LogState};

/// A journal record whose bytes are still in the cache, at `position`.
struct Planned {
    header: RecordHeader,
    position: u64,
}

/// Plans the record for as much of `position..end` as lies in one segment.
fn plan<S: LogState>(id: LogId, log: &Log<S>, position: u64, end: u64) -> Planned {
    let segment = log.contents.segment_at(position);
    let narrow = |bytes: u64| u32::try_from(bytes).expect("segments are under 4 GiB").into();
    let header = RecordHeader {
        log: id.0.into(),
        generation: log.contents.generation.into(),
        durable: log.durable().0.into(),
        segment: segment.base.0.into(),
        byte: narrow(position - segment.start),
        length: narrow(end.min(segment.end()) - position),
    };
    Planned { header, position }
}

impl<D: Disk, S: LogState> Store<D, S> {
    pub(super) fn poll_commit(&mut self) -> Option<Job<D, S>> {
        if self.running[Lane::Commit as usize] > 0 {
            return None;
        }
        let (mut logs, mut records, mut length) = (Vec::new(), Vec::new(), 0);
        while length < self.config.commit_bytes
            && let Some(id) = self.unrouted.pop_front()
        {
            let Some(entry) = self.logs.get_mut(&id) else { continue };
            let mut range = entry.log.route(self.committed + 1, self.config.bypass_bytes);
            loop {
                let record = plan(id, &entry.log, range.start, range.end);
                range.start += u64::from(record.header.length.get());
                length += RECORD_HEADER_BYTES + record.header.length.get() as usize;
                records.push(record);
                if range.is_empty() {
                    break;
                }
            }
            logs.push(id);
            self.attend(id);
        }
        if logs.is_empty() {
            return None;
        }
        for id in self.bypassed.drain(..) {
            if let Some(entry) = self.logs.get(&id).filter(|entry| entry.phase == Phase::Ready) {
                let end = entry.log.contents.active.end();
                records.push(plan(id, &entry.log, end, end));
                length += RECORD_HEADER_BYTES;
            }
        }

        let padded = (COMMIT_HEADER_BYTES + length).next_multiple_of(BLOCK);
        let mut buffer = self.disk.buffer(padded);
        let mut free = &mut buffer.as_mut()[COMMIT_HEADER_BYTES..];
        for Planned { header, position } in &records {
            let size = RECORD_HEADER_BYTES + header.length.get() as usize;
            let record = free.split_off_mut(..size).expect("the buffer was sized for the records");
            let (front, payload) = record.split_at_mut(RECORD_HEADER_BYTES);
            front.copy_from_slice(header.as_bytes());
            self.logs[&LogId(header.log.get())].log.cache.copy(*position, payload);
        }
        self.note_commit(padded as u64);
        let follows = self.journal.end();
        let at = self.journal.reserve(padded as u64, &logs);
        if at + padded as u64 > self.journal.current.bytes {
            self.account.revise(&mut self.commit_debt, Amount::of_bytes(padded as u64));
        }
        self.journal.current.identity.seal(at, follows, buffer.as_mut(), length);

        let (disk, file) = (self.disk.clone(), self.journal.current.for_commit(padded).clone());
        Some(Job::new(Lane::Commit, async move {
            disk.write(&file, at, buffer).await?;
            disk.sync(&file).await?;
            Ok(Outcome::Committed(logs))
        }))
    }

    pub(super) fn handle_committed(&mut self, logs: &[LogId]) {
        self.committed += 1;
        self.account.revise(&mut self.commit_debt, Amount::NONE);
        for &id in logs {
            self.settle(id);
        }
    }

    /// Acknowledges what a finished commit or flush has made safe.
    pub(super) fn settle(&mut self, id: LogId) {
        let Some(entry) = self.logs.get_mut(&id) else { return };
        let progress = entry.log.settle(self.committed);
        if progress.moved && entry.phase == Phase::Ready {
            self.events.push_back(Event::Durable(id));
        }
        if progress.bypass {
            self.bypassed.push(id);
        }
        self.attend(id);
    }
}
