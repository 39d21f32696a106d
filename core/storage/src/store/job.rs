//! Disk work that runs while the store goes on.

use std::fmt;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use super::aborted::Window;
use super::read::OpenSegment;
use crate::compaction::Step;
use crate::flush::Flushed;
use crate::journal::JournalFile;
use crate::layout::Name;
use crate::recovery::Recovered;
use crate::scrub::Checked;
use crate::{Disk, LogId, StorageError};

/// Jobs are limited by kind, so that one kind cannot crowd out another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Lane {
    Commit,
    Urgent,
    Open,
    Load,
    Journal,
    Removal,
    Compaction,
    Scrub,
    Background,
}

impl Lane {
    pub(super) const COUNT: usize = Self::Background as usize + 1;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Written {
    Journal,
    Segment,
}

pub(super) enum Outcome<F, S> {
    Committed(Vec<LogId>),
    /// With the pin that a checkpoint releases.
    Flushed(LogId, Option<u64>, Flushed<F>),
    /// A flush met damage. With its pin.
    Spoiled(LogId, Option<u64>, StorageError),
    Scrubbed(Box<Result<Checked, StorageError>>),
    /// Whether a log that is not open is noted as damaged.
    Examined(LogId, bool),
    /// A flush of a log that is being removed found the disk full.
    Abandoned(LogId, Option<u64>),
    Opened(LogId, Box<Result<Recovered<S>, StorageError>>),
    /// With nothing if the segment had gone meanwhile.
    Loaded(LogId, Name, Option<OpenSegment<F>>),
    Gathered(LogId, Name, Result<Window, StorageError>),
    Stepped(LogId, Box<Step>),
    Discarded(LogId),
    Prepared(JournalFile<F>),
    Retired(u64),
    Removed,
}

/// Disk work. Run it to its end, and give the result to [`super::Store::handle_done`].
pub struct Job<D: Disk, S> {
    pub(super) lane: Lane,
    /// What it counts for among the background's writes.
    pub(super) weight: u64,
    work: LocalBoxFuture<'static, Result<Outcome<D::File, S>, StorageError>>,
}

/// The result of a [`Job`].
pub struct Done<D: Disk, S> {
    pub(super) lane: Lane,
    pub(super) weight: u64,
    pub(super) outcome: Result<Outcome<D::File, S>, StorageError>,
}

impl<D: Disk, S> Job<D, S> {
    pub(super) fn new(
        lane: Lane,
        work: impl Future<Output = Result<Outcome<D::File, S>, StorageError>> + 'static,
    ) -> Self {
        Self { lane, weight: 0, work: work.boxed_local() }
    }

    /// Whether a producer waits for this job. The others may get a lower share of the core.
    pub fn is_urgent(&self) -> bool {
        matches!(self.lane, Lane::Commit | Lane::Urgent | Lane::Open)
    }

    /// What it writes and syncs, if producers wait for that.
    pub fn awaited_write(&self) -> Option<Written> {
        match self.lane {
            Lane::Commit => Some(Written::Journal),
            Lane::Urgent => Some(Written::Segment),
            _ => None,
        }
    }

    pub(super) fn weighing(self, weight: u64) -> Self {
        Self { weight, ..self }
    }

    pub async fn run(self) -> Done<D, S> {
        Done { lane: self.lane, weight: self.weight, outcome: self.work.await }
    }
}

impl<D: Disk, S> fmt::Debug for Job<D, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Job").field(&self.lane).finish()
    }
}

impl<D: Disk, S> fmt::Debug for Done<D, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Done").field(&self.lane).finish()
    }
}
