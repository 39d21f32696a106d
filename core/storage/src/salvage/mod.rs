//! Making a damaged log whole again, with blanks where its records are lost. docs/inspection.md is
//! the manual.
//!
//! A [`Plan`] is made without writing anything. Carrying it out writes new editions beside the
//! damaged segments, as compaction does, and a checkpoint puts them all to use at once.

mod aborts;
mod epochs;
mod evidence;
mod local;
mod plan;
mod rewrite;
mod stored;
mod walk;

use std::io;
use std::ops::Range;
use std::path::Path;

use millrace_protocol::Offset;

pub use self::local::LocalDisk;
pub use self::plan::Plan;
use crate::inspect::{Inspector, Replica};
use crate::{Disk, LogState, StorageError};

/// The journals are read once for this many logs.
const LOGS_AT_ONCE: usize = 256;

/// What shows that a batch which follows a destroyed header is not part of a record's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proof {
    /// An index, a checkpoint or a journal has its place, or that of a batch that leads to it.
    Strict,
    /// It is enough that consecutive batches lead from it to such a place, or to the file's end.
    Consecutive,
}

/// What a repair comes to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    pub offsets: Range<Offset>,
    /// In order, and no two touch.
    pub lost: Vec<Range<Offset>>,
    /// How many of the lost offsets [`Proof::Consecutive`] would keep.
    pub unproven: u64,
    /// The log may have been longer than anything on disk shows.
    pub is_end_unknown: bool,
    /// About the room that the new files take.
    pub bytes: u64,
}

/// A disk on which a file can be given a second name.
#[allow(async_fn_in_trait, reason = "a disk's futures never leave their core")]
pub trait Linking: Disk {
    /// False if it cannot, and the file has to be copied.
    async fn link(&self, _from: &Path, _to: &Path) -> io::Result<bool> {
        Ok(false)
    }
}

#[cfg(any(test, feature = "simulation"))]
impl Linking for crate::simulation::SimulatedDisk {}

impl<S: LogState> Inspector<S> {
    /// Plans the repair of each of `wanted` in turn.
    pub fn plans<'a>(
        &'a self,
        wanted: &'a [Replica],
        proof: Proof,
    ) -> impl Iterator<Item = (&'a Replica, Result<Plan<S>, StorageError>)> {
        wanted.chunks(LOGS_AT_ONCE).flat_map(move |replicas| {
            let mut gathered = evidence::gather(self, replicas);
            replicas.iter().map(move |replica| {
                let all = gathered.as_mut().map_err(|error| error.clone());
                let evidence = all.map(|all| all.remove(&replica.id).unwrap_or_default());
                (replica, evidence.and_then(|it| Plan::make(self, replica.id, it, proof)))
            })
        })
    }
}
