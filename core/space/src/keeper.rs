//! The thread that measures a broker's disk, and sizes its reserve by what the cores owe.

use std::io;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crate::{Amount, Claim, Limit, Reserve, Room};

const INTERVAL: Duration = Duration::from_millis(100);
/// The reserve shrinks once the debt has been lower for this long.
const MEMORY: Duration = Duration::from_secs(60);
/// Inodes go one at a time, so those owed are only reserved once fewer than this are free.
const SCARCE_FILES: u64 = 100_000;
const MIB: u64 = 1 << 20;

/// What is set aside on a disk of a given size.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sizes {
    /// The reserve of a broker that owes nothing: enough to start, commit offsets and delete.
    pub base: Amount,
    /// What producers leave free beside the reserve.
    pub margin: Amount,
}

impl Sizes {
    pub(crate) fn of(total_bytes: u64, cores: usize) -> Self {
        let cores = cores as u64;
        // A start may have to make two journal files for each core, and their entries in the roster.
        let base = (total_bytes / 64).clamp(4 * MIB, 16 * MIB) + cores * 2 * MIB;
        Self {
            base: Amount { bytes: base, files: 16 + 4 * cores },
            margin: Amount { bytes: (total_bytes / 32).clamp(4 * MIB, 256 * MIB), files: 64 },
        }
    }

    pub(crate) fn limit(&self, claim: Claim, reserve: Amount, is_whole: bool) -> Limit {
        let slack = self.margin.quarters(1).least(Amount { bytes: 16 * MIB, files: 16 });
        let leaving = |quarters| Limit {
            floor: reserve + self.margin.quarters(quarters),
            slack,
            may_resume: is_whole,
        };
        match claim {
            Claim::Produce => leaving(4),
            Claim::Follow => leaving(3),
            Claim::Compact => leaving(1),
            // Consumers go on even when another program has taken all but the reserve.
            Claim::Coordinate => Limit {
                floor: Amount { files: 0, ..self.base.quarters(2) },
                slack: Amount::of_bytes(self.base.bytes / 16),
                may_resume: true,
            },
        }
    }
}

/// What the reserve holds beyond its base.
#[derive(Debug)]
pub(crate) struct Extra {
    pub amount: Amount,
    pub needed_at: Instant,
}

impl Extra {
    /// It shrinks on a full disk too, where it may be all that keeps writes from resuming.
    pub(crate) fn revise(&mut self, wanted: Amount, now: Instant) -> Amount {
        if wanted.covers(self.amount) || now > self.needed_at + MEMORY {
            (self.amount, self.needed_at) = (wanted, now);
        }
        self.amount = self.amount.most(wanted);
        self.amount
    }
}

struct Rounds {
    reserve: Reserve,
    cores: usize,
    extra: Extra,
}

impl Rounds {
    fn sizes(&self) -> Sizes {
        Sizes::of(Room::at(self.reserve.site()).map_or(0, |room| room.total_bytes), self.cores)
    }

    fn run(&mut self) {
        let (space, sizes, now) = (self.reserve.space(), self.sizes(), Instant::now());
        let owed = space.owed();
        let is_scarce = Room::free_at(self.reserve.site()).files < SCARCE_FILES + owed.files;
        // Half as much again, for what is accepted before the next round.
        let wanted = Amount {
            bytes: owed.quarters(6).bytes.next_multiple_of(4 * MIB),
            files: if is_scarce { owed.files + owed.files / 2 } else { 0 },
        };
        let target = sizes.base + self.extra.revise(wanted, now);
        let is_whole = self.reserve.keep(target, owed);
        let available = || {
            let (free, held) = self.reserve.survey();
            free + held
        };
        space.measure(available, |claim| {
            let limit = sizes.limit(claim, target, is_whole);
            Limit { may_resume: limit.may_resume && !space.is_stalled(), ..limit }
        });
    }
}

/// Its thread ends when it is dropped.
#[derive(Debug)]
pub struct Keeper(Option<(Sender<()>, JoinHandle<()>)>);

impl Keeper {
    /// Returns once the reserve is as whole as it can be, and its space has limits.
    pub fn start(reserve: Reserve, cores: usize) -> io::Result<Self> {
        let extra = Extra { amount: Amount::NONE, needed_at: Instant::now() };
        let mut rounds = Rounds { reserve, cores, extra };
        // What the last run owed is still in its journals.
        rounds.extra.amount = rounds.reserve.survey().1 - rounds.sizes().base;
        rounds.run();
        let (running, ended) = mpsc::channel();
        let thread = std::thread::Builder::new().name("space".into()).spawn(move || {
            while ended.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                rounds.run();
            }
        })?;
        Ok(Self(Some((running, thread))))
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        if let Some((running, thread)) = self.0.take() {
            drop(running);
            let _ = thread.join();
        }
    }
}
