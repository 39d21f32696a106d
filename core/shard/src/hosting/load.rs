//! Reading a coordinator's log, one bounded step in each round.

use std::hash::BuildHasher;

use bytes::Bytes;
use millrace_coordinator::Machine;
use millrace_metadata::ReplicaId;
use millrace_protocol::{Offset, batch};
use millrace_storage::{Disk, Extent, ReadLimit, StorageError};
use rustc_hash::FxBuildHasher;

use super::hosted::{Appends, Hosted, Stage};
use super::{Coordinators, Hosts};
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
pub(super) struct Reading<M: Machine> {
    loader: M::Loader,
    next: Offset,
    /// The cold read that is under way.
    awaited: Option<u64>,
    /// It waits for nothing but its turn.
    pub can_go_on: bool,
}

impl<M: Machine> Reading<M> {
    fn take<'a>(&mut self, pieces: impl IntoIterator<Item = &'a Bytes>) -> Result<(), String> {
        let from = self.next;
        for (header, batch) in pieces.into_iter().flat_map(|piece| batch::split(piece)) {
            M::read(&mut self.loader, batch).map_err(|error| error.to_string())?;
            self.next = header.next_offset();
        }
        self.can_go_on = true;
        if self.next > from { Ok(()) } else { Err(format!("no batch follows offset {from}")) }
    }
}

impl<M: Machine> Hosts<M> {
    fn take_read(&mut self, id: ReplicaId, number: u64, read: Result<Bytes, String>, now: Now) {
        let Some(hosted) = self.hosted.get_mut(&id) else { return };
        let Stage::Reading(reading) = &mut hosted.stage else { return };
        if reading.awaited.take_if(|awaited| *awaited == number).is_none() {
            return;
        }
        self.due.insert(id);
        if let Err(reason) = read.and_then(|batches| reading.take([&batches])) {
            give_up(hosted, id, &reason, now);
        }
    }
}

impl<D: Disk> Shard<D> {
    pub fn poll_group_read(&mut self) -> Option<GroupRead<D::File>> {
        self.coordinators.reads.pop_front()
    }

    pub fn handle_group_read(
        &mut self,
        GroupRead { extent, replica, number }: GroupRead<D::File>,
        result: Result<Bytes, StorageError>,
        now: Now,
    ) {
        extent.damage(&result).into_iter().for_each(|damage| self.store.report(damage));
        let result = result.map_err(|error| error.to_string());
        self.coordinators.groups.take_read(replica, number, result.clone(), now);
        self.coordinators.transactions.take_read(replica, number, result, now);
    }

    pub(super) fn load<M: Machine>(&mut self, id: ReplicaId, hosted: &mut Hosted<M>, now: Now) {
        if let Stage::Waiting(pause) = &mut hosted.stage {
            pause.take_if(|until| *until <= now.instant);
            let partition = &self.partitions[&id];
            let Ok((log, _)) = partition.serve(&self.store, None) else { return };
            // An append whose outcome was unknown is in the log, and must be in memory too.
            if pause.is_some() || partition.settled_watermark() != Ok(log.end()) {
                return;
            }
            let (loader, next) = (M::Loader::default(), log.start());
            hosted.stage = Stage::Reading(Reading { loader, next, awaited: None, can_go_on: true });
        }
        if let Stage::Reading(reading) = &mut hosted.stage {
            match self.read_on(id, reading) {
                Ok(false) => return,
                Ok(true) => {}
                Err(reason) => return give_up(hosted, id, &reason, now),
            }
            let seed = FxBuildHasher.hash_one((id.0, hosted.term.epoch, now.timestamp));
            let coordinator =
                M::begin(&self.coordinators.config, &self.cluster, hosted.term.epoch, seed);
            hosted.stage = Stage::Building(std::mem::take(&mut reading.loader), coordinator.into());
        }
        hosted.stage = match std::mem::replace(&mut hosted.stage, Stage::Waiting(None)) {
            Stage::Building(mut loader, mut coordinator) => {
                if coordinator.build(&mut loader, now.into()) {
                    if let Some(error) = M::unreadable(&loader) {
                        tracing::warn!("in {}, {error} and is ignored", self.partitions[&id]);
                    }
                    Stage::Serving(coordinator, Appends::default())
                } else {
                    Stage::Building(loader, coordinator)
                }
            }
            other => other,
        };
    }

    /// Tells whether the whole log has been read.
    fn read_on<M: Machine>(
        &mut self,
        id: ReplicaId,
        reading: &mut Reading<M>,
    ) -> Result<bool, String> {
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
                    let Coordinators { reads, next_read, .. } = &mut self.coordinators;
                    *next_read += 1;
                    reads.push_back(GroupRead { extent, replica: id, number: *next_read });
                    reading.awaited = Some(*next_read);
                }
                // The partition is touched once its segment is open.
                None => {}
            }
        }
        Ok(reading.next >= until)
    }
}

fn give_up<M: Machine>(hosted: &mut Hosted<M>, replica: ReplicaId, reason: &str, now: Now) {
    tracing::error!("cannot load replica {} of {}: {reason}", replica.0, M::TOPIC);
    hosted.start_over(now);
}
