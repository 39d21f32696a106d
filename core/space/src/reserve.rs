//! Blocks and inodes that no other program can take, given up bit by bit to writes that find the
//! disk full.
//!
//! Such a write, creation or rename has changed nothing that repeating it does not change again, so
//! it is repeated in place. That does not hold for a sync, which must never come here on its own.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::Errno;

use crate::ledger::Stall;
use crate::{Amount, Claim, Room, Space};

/// The file that holds the blocks. The others are empty, and numbered from 0.
const BLOCKS: &str = "blocks";
/// What is given up at once. It is little, since whatever filled the disk may take the rest.
const SLICE: Amount = Amount { bytes: 512 << 10, files: 1 };
/// Writes that were given space have this long to use it.
const RETAKE_PAUSE: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(100);

/// Why a write to a directory that is being deleted did not wait for space.
#[derive(Debug, thiserror::Error)]
#[error("the disk is full, and the file is no longer wanted")]
pub struct Abandoned;

#[derive(Debug)]
struct Stock {
    files: u64,
    given_at: Option<Instant>,
}

#[derive(Debug)]
struct Inner {
    directory: PathBuf,
    space: Space,
    stock: Mutex<Stock>,
    /// How many slices have been given up.
    gifts: AtomicU64,
    is_stopping: AtomicBool,
}

/// A directory of files that hold nothing. Clones share it.
#[derive(Clone, Debug)]
pub struct Reserve(Arc<Inner>);

/// One operation's attempts on a disk that may be full.
#[derive(Debug)]
pub struct Shortage {
    /// The gifts that came before the last attempt.
    gifts: u64,
    stall: Option<Stall>,
}

impl Shortage {
    pub fn is_cause_of(error: &io::Error) -> bool {
        matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
    }
}

impl Reserve {
    /// Its name in the directory that it serves.
    pub const NAME: &str = "reserve";

    /// Finds what an earlier run left, and changes nothing.
    pub fn within(directory: &Path) -> Self {
        let directory = directory.join(Self::NAME);
        let files = (0..).take_while(|number: &u64| directory.join(number.to_string()).exists());
        let stock = Mutex::new(Stock { files: files.count() as u64, given_at: None });
        let (space, gifts, is_stopping) = Default::default();
        Self(Arc::new(Inner { directory, space, stock, gifts, is_stopping }))
    }

    pub fn space(&self) -> &Space {
        &self.0.space
    }

    /// The directory that it serves.
    pub(crate) fn site(&self) -> &Path {
        self.0.directory.parent().expect("it was joined to one")
    }

    fn stock(&self) -> MutexGuard<'_, Stock> {
        self.0.stock.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A copy of the file may be sparse, so its length alone says nothing.
    fn held(&self, stock: &Stock) -> Amount {
        let found = fs::metadata(self.0.directory.join(BLOCKS));
        let bytes = found.map_or(0, |found| found.len().min(found.blocks() * 512));
        Amount { bytes, files: stock.files }
    }

    /// What is free, and what it holds.
    pub(crate) fn survey(&self) -> (Amount, Amount) {
        let stock = self.stock();
        (Room::free_at(self.site()), self.held(&stock))
    }

    /// Comes as close to `target` as leaves `spared` free, and tells whether it got there. Blocks.
    pub fn keep(&self, target: Amount, spared: Amount) -> bool {
        let mut stock = self.stock();
        let held = self.held(&stock);
        if held == target || stock.given_at.is_some_and(|at| at.elapsed() < RETAKE_PAUSE) {
            return held.covers(target);
        }
        let within_reach = held + (Room::free_at(self.site()) - spared - SLICE);
        match self.resize(&mut stock, target.least(within_reach)) {
            Err(error) if Shortage::is_cause_of(&error) => false,
            // Being unable to keep a reserve is no reason to refuse writes.
            Err(error) => {
                tracing::debug!("cannot keep {}: {error}", self.0.directory.display());
                true
            }
            Ok(()) => within_reach.covers(target),
        }
    }

    fn resize(&self, stock: &mut Stock, size: Amount) -> io::Result<()> {
        let (directory, held) = (&self.0.directory, self.held(stock));
        while stock.files > size.files {
            stock.files -= 1;
            // If it is gone already, so much the better.
            let _ = fs::remove_file(directory.join(stock.files.to_string()));
        }
        if !held.covers(size) {
            fs::create_dir_all(directory)?;
        }
        if size.bytes != held.bytes {
            let mut options = File::options();
            let file = options.write(true).create(true).open(directory.join(BLOCKS))?;
            if size.bytes > held.bytes {
                allocate(&file, held.bytes, size.bytes)?;
            }
            file.set_len(size.bytes)?;
        }
        while stock.files < size.files {
            File::create(directory.join(stock.files.to_string()))?;
            stock.files += 1;
        }
        Ok(())
    }

    /// Call it before an operation's first attempt.
    pub fn begin(&self) -> Shortage {
        Shortage { gifts: self.0.gifts.load(SeqCst), stall: None }
    }

    /// Gives a slice up, unless that was done since the last attempt. False if none is left.
    fn give(&self, shortage: &mut Shortage) -> bool {
        let mut stock = self.stock();
        stock.given_at = Some(Instant::now());
        if shortage.gifts == self.0.gifts.load(SeqCst) {
            let (held, free) = (self.held(&stock), Room::free_at(self.site()));
            // Some file systems make inodes from blocks, so either kind may help with the other.
            let slice = match free.files {
                0 if held.files > 0 && free.bytes >= SLICE.bytes => Amount { bytes: 0, ..SLICE },
                1.. if held.bytes > 0 => Amount { files: 0, ..SLICE },
                _ => SLICE,
            };
            if held == Amount::NONE || self.resize(&mut stock, held - slice).is_err() {
                return false;
            }
            self.0.gifts.fetch_add(1, SeqCst);
        }
        shortage.gifts = self.0.gifts.load(SeqCst);
        true
    }

    /// Answers an attempt on `path` that failed for lack of space with how long to wait before the
    /// next, or else with the error to fail with. Blocks, but does not wait.
    pub fn relieve(
        &self,
        shortage: &mut Shortage,
        path: &Path,
        error: io::Error,
    ) -> io::Result<Duration> {
        if self.space().is_abandoned(path) {
            return Err(io::Error::other(Abandoned));
        }
        if self.give(shortage) {
            return Ok(Duration::ZERO);
        }
        if self.0.is_stopping.load(SeqCst) {
            return Err(error);
        }
        shortage.stall.get_or_insert_with(|| {
            let (stall, is_first) = self.space().stall();
            if is_first {
                let path = path.display();
                tracing::error!(
                    "the disk is full and its reserve is spent: {path} waits for space"
                );
            }
            stall
        });
        Ok(RETRY)
    }

    /// Like [`Reserve::relieve`], for a disk whose writers are to be refused from now on.
    pub fn relieve_and_refuse(
        &self,
        shortage: &mut Shortage,
        path: &Path,
        error: io::Error,
    ) -> io::Result<Duration> {
        let pause = self.relieve(shortage, path, error);
        let spent = usize::from(self.space().is_stalled());
        let refused = &Claim::ALL[..Claim::Coordinate as usize + spent];
        refused.iter().for_each(|claim| self.space().close(*claim));
        pause
    }

    /// Repeats `work` on `path` until it has had space. Blocks.
    pub fn insist<T>(&self, path: &Path, mut work: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        let mut shortage = self.begin();
        loop {
            match work() {
                Err(error) if Shortage::is_cause_of(&error) => {
                    std::thread::sleep(self.relieve(&mut shortage, path, error)?);
                }
                result => return result,
            }
        }
    }

    /// Like [`Reserve::insist`], but it fails once the reserve is spent.
    pub fn attempt<T>(&self, mut work: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        let mut shortage = self.begin();
        loop {
            match work() {
                Err(error) if Shortage::is_cause_of(&error) && self.give(&mut shortage) => {}
                result => return result,
            }
        }
    }

    /// From now on, what would have waited for space fails.
    pub fn stop_waiting(&self) {
        self.0.is_stopping.store(true, SeqCst);
    }
}

fn allocate(file: &File, from: u64, size: u64) -> io::Result<()> {
    match fallocate(file, FallocateFlags::empty(), 0, size) {
        Err(Errno::OPNOTSUPP) => {
            let zeros = vec![0; SLICE.bytes as usize];
            (from..size).step_by(zeros.len()).try_for_each(|at| file.write_all_at(&zeros, at))
        }
        result => Ok(result?),
    }
}
