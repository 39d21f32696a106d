//! Reading a coordinator's log, one bounded step in each round.

use std::hash::BuildHasher;

use bytes::Bytes;
use millrace_coordinator::Loader;
use millrace_metadata::ReplicaId;
use millrace_protocol::{Offset, batch};
use millrace_storage::{Disk, Extent, ReadLimit, StorageError};
use rustc_hash::FxBuildHasher;

use super::hosted::{Append, Hosted, Stage};
use crate::{Data, Now, Shard, fetch};

const STEP_BYTES: usize = 256 << 10;

/// A cold read for the shard's driver to carry out, and to give to [`Shard::handle_group_read`].
#[derive(Debug)]
pub struct GroupRead<F> {
    pub extent: Box<Extent<F>>,
    replica: ReplicaId,
    number: u64,
}

#[derive(Debug)]
pub(super) struct Reading {
    loader: Loader,
    next: Offset,
    /// The cold read that is under way.
    awaited: Option<u64>,
    /// It waits for nothing but its turn.
    pub can_go_on: bool,
}

impl Reading {
    fn take<'a>(&mut self, pieces: impl IntoIterator<Item = &'a Bytes>) -> Result<(), String> {
        let from = self.next;
        for (header, batch) in pieces.into_iter().flat_map(|piece| batch::split(piece)) {
            if !header.is_control() {
                self.loader.read(batch).map_err(|error| error.to_string())?;
            }
            self.next = header.next_offset();
        }
        self.can_go_on = true;
        if self.next > from { Ok(()) } else { Err(format!("no batch follows offset {from}")) }
    }
}

impl<D: Disk> Shard<D> {
    pub fn poll_group_read(&mut self) -> Option<GroupRead<D::File>> {
        self.groups.reads.pop_front()
    }

    pub fn handle_group_read(
        &mut self,
        GroupRead { extent, replica, number }: GroupRead<D::File>,
        result: Result<Bytes, StorageError>,
        now: Now,
    ) {
        extent.damage(&result).into_iter().for_each(|damage| self.store.report(damage));
        let Some(hosted) = self.groups.hosted.get_mut(&replica) else { return };
        let Stage::Reading(reading) = &mut hosted.stage else { return };
        if reading.awaited.take_if(|awaited| *awaited == number).is_none() {
            return;
        }
        self.groups.due.insert(replica);
        let result = result.map_err(|error| error.to_string());
        if let Err(reason) = result.and_then(|batches| reading.take([&batches])) {
            give_up(hosted, replica, &reason, now);
        }
    }

    pub(super) fn load(&mut self, id: ReplicaId, hosted: &mut Hosted, now: Now) {
        if let Stage::Waiting(pause) = &mut hosted.stage {
            pause.take_if(|until| *until <= now.instant);
            let partition = &self.partitions[&id];
            let Ok((log, _)) = partition.serve(&self.store, None) else { return };
            // An append whose outcome was unknown is in the log, and must be in memory too.
            if pause.is_some() || partition.settled_watermark() != Ok(log.end()) {
                return;
            }
            let (loader, next) = (Loader::default(), log.start());
            hosted.stage = Stage::Reading(Reading { loader, next, awaited: None, can_go_on: true });
        }
        if let Stage::Reading(reading) = &mut hosted.stage {
            match self.read_on(id, reading) {
                Ok(false) => return,
                Ok(true) => {}
                Err(reason) => return give_up(hosted, id, &reason, now),
            }
            let seed = FxBuildHasher.hash_one((id.0, hosted.term.epoch, now.timestamp));
            let coordinator = Loader::coordinator(&self.groups.config, &self.cluster, seed);
            hosted.stage = Stage::Building(std::mem::take(&mut reading.loader), coordinator.into());
        }
        hosted.stage = match std::mem::replace(&mut hosted.stage, Stage::Waiting(None)) {
            Stage::Building(mut loader, mut coordinator) => {
                if loader.build(&mut coordinator, now.into()) {
                    if let Some(error) = loader.unreadable() {
                        tracing::warn!("in {}, {error} and is ignored", self.partitions[&id]);
                    }
                    Stage::Serving(coordinator, Append::None)
                } else {
                    Stage::Building(loader, coordinator)
                }
            }
            other => other,
        };
    }

    /// Tells whether the whole log has been read.
    fn read_on(&mut self, id: ReplicaId, reading: &mut Reading) -> Result<bool, String> {
        let partition = &self.partitions[&id];
        let (log, _) = partition.serve(&self.store, None).map_err(|code| code.to_string())?;
        let until = log.end();
        reading.next = reading.next.max(log.start());
        if reading.next < until && reading.awaited.is_none() {
            reading.can_go_on = false;
            let limit = ReadLimit { until, bytes: STEP_BYTES, at_least_one: true };
            let data = fetch::read(&mut self.store, partition, reading.next, limit);
            match data.map_err(|code| code.to_string())? {
                Some(Data::Cached(slices)) => reading.take(&slices.pieces)?,
                Some(Data::Cold(extent)) => {
                    self.groups.next_read += 1;
                    let number = self.groups.next_read;
                    self.groups.reads.push_back(GroupRead { extent, replica: id, number });
                    reading.awaited = Some(number);
                }
                // The partition is touched once its segment is open.
                None => {}
            }
        }
        Ok(reading.next >= until)
    }
}

fn give_up(hosted: &mut Hosted, replica: ReplicaId, reason: &str, now: Now) {
    tracing::error!("cannot load the groups of replica {}: {reason}", replica.0);
    hosted.start_over(now);
}
