//! Passing a log to another core's store.
//!
//! It leaves fully checkpointed, so it pins no journal here. Replay reads every core's journal,
//! and within a generation a place only ever gets one value, so the generation stays as it is.

use super::{Entry, Phase, Store};
use crate::layout::Name;
use crate::log::AtRest;
use crate::{Disk, Log, LogId, LogState};

/// All that a store needs to go on with a log, without reading anything.
#[derive(Debug)]
pub struct Parcel<S> {
    log: AtRest<S>,
    discards: Vec<Name>,
}

impl<D: Disk, S: LogState> Store<D, S> {
    /// Begins to give a ready log up. [`Store::poll_parcel`] has it once it is checkpointed.
    pub fn release(&mut self, id: LogId) {
        let entry = self.logs.get_mut(&id).filter(|entry| entry.phase == Phase::Ready);
        entry.expect("only ready logs are released").phase = Phase::Leaving;
        self.attend(id);
    }

    /// Call it after [`Store::poll_job`].
    pub fn poll_parcel(&mut self) -> Option<(LogId, Parcel<S>)> {
        self.parcels.pop_front()
    }

    /// The log is ready at once.
    pub fn adopt(&mut self, id: LogId, Parcel { log, discards }: Parcel<S>) {
        let entry = Entry { log: Log::at_rest(log), ..Entry::new(Phase::Ready) };
        assert!(self.logs.insert(id, entry).is_none(), "log {id} is open");
        self.cleaner.discard(id, discards);
        self.attend(id);
    }

    pub(super) fn pack(&mut self, id: LogId) {
        let discards = self.cleaner.take_discards(id);
        let log = self.forget(id).expect("the caller found the log").log.into_rest();
        self.parcels.push_back((id, Parcel { log, discards }));
    }
}
