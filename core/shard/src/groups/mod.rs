//! Hosts a coordinator for each partition of the offsets topic that this core leads.

use std::marker::PhantomData;
use std::time::Instant;

use millrace_coordinator::Config;
use millrace_storage::Disk;

use crate::partition::Partition;
use crate::{Now, Shard};

#[derive(Debug)]
pub enum GroupCommand {}

#[derive(Debug)]
pub(crate) struct Groups<F>(PhantomData<F>);

impl<F> Groups<F> {
    pub(crate) fn new(_config: Config) -> Self {
        Self(PhantomData)
    }

    /// Says that a partition's role, log or watermark may have changed, or that it is going.
    pub(crate) fn touch(&mut self, _partition: &Partition) {}

    pub(crate) fn deadline(&self) -> Option<Instant> {
        None
    }
}

impl<D: Disk> Shard<D> {
    pub(crate) fn handle_group(&mut self, command: GroupCommand, _now: Now) {
        match command {}
    }

    pub(crate) fn reconcile_groups(&mut self, _now: Now) {}

    pub(crate) fn drive_groups(&mut self, _now: Now) {
        let _ = &self.groups;
    }
}
