//! A core's journal: the files that make small appends durable with one sync.

mod files;
pub(crate) mod format;
pub(crate) mod reader;

use std::collections::VecDeque;

pub(crate) use files::{JournalFile, Preparation, retire};

use self::format::{LogSet, Place};
use crate::disk::BLOCK;
use crate::{Config, Disk, Layout, LogId, StorageError};

/// A core's share of the journal directory.
#[derive(Clone, Debug)]
pub struct JournalPlan {
    /// Cores count in steps of `stride` from different starts, so no number is used twice.
    pub(crate) first_number: u64,
    pub(crate) stride: u64,
    /// The numbers of retired files that this core may reuse.
    pub(crate) spares: Vec<u64>,
}

/// Which files exist, and how full the current one is.
#[derive(Debug)]
pub(crate) struct Journal<F> {
    pub current: JournalFile<F>,
    position: u64,
    /// How many the current file holds.
    commits: u64,
    /// Where the last commit began, and its logs.
    last: (u64, LogSet),
    next: Option<JournalFile<F>>,
    /// Full files that recovery still needs, oldest first, as number and bytes used.
    closed: VecDeque<(u64, u64)>,
    closed_bytes: u64,
    plan: JournalPlan,
    random: fastrand::Rng,
}

impl<F> Journal<F> {
    pub(crate) async fn start<D: Disk<File = F>>(
        disk: &D,
        layout: &Layout,
        config: &Config,
        mut plan: JournalPlan,
        seed: u64,
    ) -> Result<Self, StorageError> {
        let mut random = fastrand::Rng::with_seed(seed);
        let first = Preparation {
            number: plan.first_number,
            salt: random.u64(..),
            spare: plan.spares.pop(),
            bytes: config.first_journal_bytes,
            commit_bytes: config.commit_bytes as u64,
        };
        let current = first.run(disk, layout).await?;
        let closed = VecDeque::new();
        let position = BLOCK as u64;
        let last = (position, LogSet::default());
        Ok(Self {
            current,
            position,
            commits: 0,
            last,
            next: None,
            closed,
            closed_bytes: 0,
            plan,
            random,
        })
    }

    /// What a restart would have to replay, apart from the current file.
    pub(crate) fn closed_bytes(&self) -> u64 {
        self.closed_bytes
    }

    /// Where the last commit ended.
    pub(crate) fn end(&self) -> Place {
        let (file, byte) = (self.current.number.into(), self.position.into());
        Place { file, byte, start: self.last.0.into(), logs: self.last.1 }
    }

    /// Finds the place for a commit. If the next file is not ready the current one grows, since a
    /// slower sync is better than a stall.
    pub(crate) fn reserve(&mut self, bytes: u64, logs: &[LogId]) -> u64 {
        if self.position + bytes > self.current.bytes
            && let Some(next) = self.next.take()
        {
            let full = std::mem::replace(&mut self.current, next);
            self.closed.push_back((full.number, self.position));
            self.closed_bytes += self.position;
            (self.position, self.commits) = (BLOCK as u64, 0);
        }
        self.commits += 1;
        self.last = (self.position, LogSet::of(logs));
        self.position += bytes;
        self.position - bytes
    }

    /// The next file to make, once the current one is a quarter full.
    pub(crate) fn plan_next(&mut self, config: &Config) -> Option<Preparation> {
        let due = self.next.is_none() && self.position > self.current.bytes / 4;
        due.then(|| Preparation {
            number: self.current.number + self.plan.stride,
            salt: self.random.u64(..),
            spare: self.plan.spares.pop(),
            bytes: (self.current.bytes * 4).min(config.journal_file_bytes),
            commit_bytes: self.position / self.commits.max(1),
        })
    }

    pub(crate) fn handle_prepared(&mut self, file: JournalFile<F>) {
        self.next = Some(file);
    }

    /// Gives up the oldest file, if it precedes the oldest that a log still needs.
    pub(crate) fn release(&mut self, oldest_needed: Option<u64>) -> Option<u64> {
        let &(number, bytes) = self.closed.front()?;
        if oldest_needed.is_some_and(|needed| needed <= number) {
            return None;
        }
        self.closed.pop_front();
        self.closed_bytes -= bytes;
        Some(number)
    }

    pub(crate) fn handle_retired(&mut self, number: u64) {
        self.plan.spares.push(number);
    }

    /// The numbers of all files that a restart would read.
    pub(crate) fn live_numbers(&self) -> Vec<u64> {
        let open = [Some(&self.current), self.next.as_ref()].into_iter().flatten();
        self.closed.iter().map(|(number, _)| *number).chain(open.map(|file| file.number)).collect()
    }
}
