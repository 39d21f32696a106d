//! Reading from the rig's stores, and comparing with the model.

use std::collections::HashMap;

use bytes::Bytes;
use millrace_protocol::{Offset, batch};

use super::model::{Owned, header, records};
use super::rig::Rig;
use crate::{LogId, Lookup, Read, ReadLimit, StorageError};

impl Rig {
    /// Reads as a fetch does. `None` if the disk stopped.
    pub(super) fn read(
        &mut self,
        id: LogId,
        from: Offset,
        limit: ReadLimit,
    ) -> Option<Result<Vec<u8>, StorageError>> {
        loop {
            if let Some(error) = self.failure_while_loading(id) {
                return Some(Err(error));
            }
            return match self.store(id).read(id, from, limit) {
                Ok(Read::Cached(slices)) => Some(Ok(slices.pieces.concat())),
                Ok(Read::Cold(extent)) => {
                    self.disk.complete(extent.read(&self.disk)).map(|read| read.map(Vec::from))
                }
                Ok(Read::Loading) if self.step() => continue,
                Ok(Read::Loading) => None,
                Err(error) => Some(Err(error)),
            };
        }
    }

    /// A load that meets damage closes its log, which must then not be asked again.
    fn failure_while_loading(&mut self, id: LogId) -> Option<StorageError> {
        self.store(id).log(id).is_none().then(|| {
            self.settle();
            self.models[&id].failure.clone()
        })?
    }

    /// Checks one read against the model, and returns the offset after it.
    pub(super) fn check_read(&mut self, id: LogId, from: Offset, bytes: usize) -> Option<Offset> {
        let until = self.models[&id].acknowledged;
        let data = self.read(id, from, ReadLimit { until, bytes, at_least_one: true })?.unwrap();
        let found: Vec<_> = batch::split(&data).map(|(_, batch)| batch).collect();
        assert_eq!(found.concat().len(), data.len(), "only whole batches are returned");
        let with_records = found.iter().filter(|batch| header(batch).record_count() > 0).count();
        assert!(with_records <= 1 || data.len() <= bytes, "the limit holds");
        let next = header(found.last().expect("a read makes progress")).next_offset();
        let (model, base) = (&self.models[&id], header(found[0]).base_offset());
        if model.compacts() {
            assert!(base <= from && from < header(found[0]).next_offset());
            let (kept, mut expected) = (records(&data), model.records(base..next));
            expected.retain(|record| {
                let may_go = record.offset < model.start || model.may_go.contains(&record.offset);
                !may_go || kept.iter().any(|it| it.offset == record.offset)
            });
            assert!(kept == expected, "log {id} lost or changed a record near {from}");
        } else {
            let batches = &model.batches;
            let first = batches.partition_point(|batch| header(batch).next_offset() <= from);
            assert!(found == batches[first..first + found.len()], "log {id} changed near {from}");
        }
        assert!(next <= until, "a read stops at its bound");
        Some(next)
    }

    pub(super) fn check_time(&mut self, id: LogId, timestamp: i64) {
        let found = loop {
            assert!(self.failure_while_loading(id).is_none(), "log {id} is damaged");
            match self.store(id).offset_before_time(id, timestamp, Offset(0)).unwrap() {
                Lookup::Loading if self.step() => {}
                Lookup::Loading => return,
                Lookup::From(offset) => break Some(offset),
                Lookup::Nothing => break None,
            }
        };
        let batches = &self.models[&id].batches;
        let Some(wanted) = batches.iter().position(|b| header(b).max_timestamp() >= timestamp)
        else {
            return assert_eq!(found, None);
        };
        let found = found.expect("a record is new enough");
        assert!(
            found <= header(&batches[wanted]).base_offset(),
            "the look-up went past its record"
        );
        let passed = batches[..wanted].iter().filter(|batch| header(batch).base_offset() >= found);
        assert!(passed.map(Bytes::len).sum::<usize>() <= 16 << 10, "the look-up is far from it");
    }

    /// Reads every acknowledged record of every log back.
    pub(super) fn check_all(&mut self) {
        for id in self.ids() {
            assert!(self.models[&id].failure.is_none(), "log {id}: {:?}", self.models[&id].failure);
            let mut at = Some(self.models[&id].start);
            while let Some(from) = at.filter(|from| *from < self.models[&id].acknowledged) {
                let bytes = self.random.usize(..150_000);
                at = self.check_read(id, from, bytes);
            }
            if self.models[&id].compacts() {
                self.check_nothing_returns(id);
            }
            self.check_all_aborts(id);
        }
    }

    /// The records of a log that is at rest, from its start on. `None` if the disk stopped.
    pub(super) fn read_all(&mut self, id: LogId) -> Option<Vec<Owned>> {
        let (start, until) = (self.models[&id].start, self.models[&id].acknowledged);
        let (mut from, mut all) = (start, Vec::new());
        while from < until {
            let limit = ReadLimit { until, bytes: 1 << 20, at_least_one: true };
            let data = self.read(id, from, limit)?.unwrap();
            from = batch::split(&data).last().unwrap().0.next_offset();
            all.extend(records(&data).into_iter().filter(|record| record.offset >= start));
        }
        Some(all)
    }

    /// No record outlives a later one with its key, which would bring an old value back.
    fn check_nothing_returns(&mut self, id: LogId) {
        let Some(kept) = self.read_all(id) else { return };
        let model = &self.models[&id];
        let mut newest = HashMap::new();
        newest.extend(
            model.records(model.start..model.end()).into_iter().map(|it| (it.key, it.offset)),
        );
        for record in kept.iter().filter(|record| record.key.is_some()) {
            let last = newest[&record.key];
            let is_kept = kept.iter().any(|record| record.offset == last);
            assert!(is_kept, "log {id} has offset {} but not {last}", record.offset);
        }
    }
}
