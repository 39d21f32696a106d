//! The Raft log and vote: whole in memory, and on disk as the records that led there.
//!
//! The committed position is not stored, which saves a sync per change. Instead the observer
//! serves nobody until it has applied its whole log.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;
use std::sync::{Arc, Mutex, MutexGuard};

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{LogState, RaftLogReader};

use super::blocking;
use super::directory::Directory;
use super::record_file::{Contents, Kind, RecordFile};
use super::stored::{self, LogRecord, Seat};
use crate::ObserverError;
use crate::raft::{Entry, LogId, Types, Vote};
use crate::random::random_node_id;

#[derive(Clone, Debug, Default)]
struct Log {
    seat: Option<Seat>,
    vote: Option<stored::Vote>,
    purged: Option<stored::LogId>,
    entries: BTreeMap<u64, stored::Entry>,
    file_length: u64,
}

impl Log {
    fn take_in(&mut self, record: LogRecord) {
        match record {
            LogRecord::Seat(seat) => self.seat = Some(seat),
            LogRecord::Vote(vote) => self.vote = Some(vote),
            LogRecord::Entries(entries) => {
                self.entries.extend(entries.into_iter().map(|entry| (entry.id.index, entry)));
            }
            LogRecord::TruncatedFrom(index) => drop(self.entries.split_off(&index)),
            LogRecord::PurgedThrough(id) => {
                self.entries = self.entries.split_off(&(id.index + 1));
                self.purged = Some(id);
            }
        }
    }

    /// The fewest records that give this log.
    fn into_records(self) -> Vec<LogRecord> {
        let entries = LogRecord::Entries(self.entries.into_values().collect());
        let first =
            self.seat.map(LogRecord::Seat).into_iter().chain(self.vote.map(LogRecord::Vote));
        first.chain(self.purged.map(LogRecord::PurgedThrough)).chain([entries]).collect()
    }
}

/// Clones are for reading. What they see is already on disk.
#[derive(Clone, Debug)]
pub(crate) struct LogStore {
    node_id: u64,
    log: Arc<Mutex<Log>>,
    /// Locked apart from `log`, so that readers do not wait for the disk.
    file: Arc<Mutex<RecordFile>>,
}

impl LogStore {
    pub(super) fn create(directory: Arc<Directory>) -> Result<Self, ObserverError> {
        let node_id = random_node_id();
        let file = RecordFile::create::<LogRecord>(directory, Kind::Log, node_id, &[])?;
        Ok(Self::new(node_id, Log::default(), file))
    }

    pub(super) fn recover(
        directory: Arc<Directory>,
        contents: &Contents,
    ) -> Result<Self, ObserverError> {
        let mut log = Log::default();
        contents.records()?.into_iter().for_each(|record| log.take_in(record));
        Ok(Self::new(contents.node_id, log, RecordFile::resume(directory, contents)?))
    }

    fn new(node_id: u64, mut log: Log, file: RecordFile) -> Self {
        log.file_length = file.length();
        Self { node_id, log: Arc::new(Mutex::new(log)), file: Arc::new(Mutex::new(file)) }
    }

    pub(super) fn node_id(&self) -> u64 {
        self.node_id
    }

    pub(crate) fn seat(&self) -> Option<Seat> {
        self.log().seat
    }

    pub(crate) async fn save_seat(&self, seat: Seat) -> io::Result<()> {
        self.write(LogRecord::Seat(seat)).await
    }

    pub(super) fn purged(&self) -> Option<LogId> {
        self.log().purged.map(Into::into)
    }

    pub(crate) fn file_length(&self) -> u64 {
        self.log().file_length
    }

    fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().expect("nothing panics while holding the log")
    }

    async fn write(&self, record: LogRecord) -> io::Result<()> {
        let store = self.clone();
        let work = move || {
            let mut file = store.file.lock().expect("nothing panics while holding the file");
            if matches!(record, LogRecord::PurgedThrough(_)) || file.has_older_format() {
                let mut rest = store.log().clone();
                rest.take_in(record.clone());
                file.rewrite(&rest.into_records())?;
            } else {
                file.append(&record)?;
            }
            let mut log = store.log();
            log.take_in(record);
            log.file_length = file.length();
            Ok(())
        };
        Ok(blocking(work).await?)
    }
}

impl RaftLogReader<Types> for LogStore {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        // Not `range(range)`, which panics if the end is before the start.
        let log = self.log();
        let from = log.entries.range((range.start_bound(), std::ops::Bound::Unbounded));
        let within = from.take_while(|(index, _)| range.contains(index));
        Ok(within.map(|(_, entry)| entry.clone().into()).collect())
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.log().vote.map(Into::into))
    }
}

impl RaftLogStorage<Types> for LogStore {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let log = self.log();
        let last = log.entries.last_key_value().map(|(_, entry)| entry.id).or(log.purged);
        Ok(LogState {
            last_purged_log_id: log.purged.map(Into::into),
            last_log_id: last.map(Into::into),
        })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        self.write(LogRecord::Vote((*vote).into())).await
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
        I::IntoIter: Send,
    {
        self.write(LogRecord::Entries(entries.into_iter().map(Into::into).collect())).await?;
        flushed.io_completed(Ok(()));
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        self.write(LogRecord::TruncatedFrom(last.map_or(0, |id| id.index + 1))).await
    }

    async fn purge(&mut self, through: LogId) -> io::Result<()> {
        self.write(LogRecord::PurgedThrough(through.into())).await
    }
}
