//! Retention, deletion on request and compaction, which half the seeds go without.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use millrace_protocol::{Offset, batch};
use millrace_storage::Log;

use super::history::{Entry, KEYS, entries};
use super::observer::topic;
use super::world::World;
use crate::{Command, Deletion, State};

#[derive(Clone, Copy)]
pub(super) struct Cleaning {
    pub deletes: bool,
    pub compacts: bool,
}

impl Cleaning {
    pub(super) fn pick(random: &mut fastrand::Rng) -> Self {
        let choice = random.u8(..10);
        Self { deletes: matches!(choice, 0..3), compacts: matches!(choice, 2..5) }
    }

    pub(super) fn is_on(self) -> bool {
        self.deletes || self.compacts
    }

    pub(super) fn settings(self, random: &mut fastrand::Rng) -> Vec<(&'static str, String)> {
        let mut settings = Vec::new();
        if self.is_on() {
            settings.push(("segment.ms", random.u32(200..3000).to_string()));
        }
        if self.deletes {
            settings.push(("retention.bytes", random.u32(..100_000).to_string()));
        }
        if self.compacts {
            settings.extend([
                ("cleanup.policy", if self.deletes { "compact,delete" } else { "compact" }.into()),
                ("delete.retention.ms", random.u32(..500).to_string()),
                ("min.cleanable.dirty.ratio", "0.1".into()),
            ]);
        }
        settings
    }
}

/// Where each key that has a value got it.
fn values(entries: impl Iterator<Item = (Offset, Entry)>, start: Offset) -> BTreeMap<u8, Offset> {
    let mut values = BTreeMap::new();
    for (offset, entry) in entries.filter(|(offset, entry)| *offset >= start && entry.key < KEYS) {
        match entry.is_tombstone {
            true => values.remove(&entry.key),
            false => values.insert(entry.key, offset),
        };
    }
    values
}

impl World {
    pub(super) fn start_deleting(&mut self) {
        if self.cleaning.deletes {
            self.after(Duration::from_secs(1), Self::delete_records);
        }
    }

    fn delete_records(&mut self) {
        if !self.is_stormy {
            return;
        }
        let pause = self.up_to(2000);
        self.after(pause, Self::delete_records);
        let index = self.random.usize(..self.histories.len());
        let partition = &topic(&self.observer.cluster).partitions()[index];
        let Some(&leader) = partition.leader.and_then(|id| partition.replica_on(id)) else {
            return;
        };
        let Some(place) = self.place(leader.broker, leader.core) else { return };
        let before = Some(Offset(self.histories[index].end().0 - self.random.i64(0..20)));
        let before = before.filter(|_| self.random.u8(..4) > 0);
        self.at_replica(place, leader.id, Duration::ZERO, move |world, place| {
            let delete =
                |reply| Command::Delete(vec![Deletion { replica: leader.id, before, reply }]);
            world.ask(place, delete, move |world, result| {
                world.note(format_args!("replica {} deletes: {result:?}", leader.id));
                world.reach("deletions on request", result.is_ok());
                let deleted = &mut world.histories[index].deleted;
                *deleted = result.unwrap_or_default().max(*deleted);
            });
        });
    }

    /// No value is lost, and none that a tombstone deleted has come back.
    pub(super) fn check_cleaned(&mut self, index: usize, log: &Log<State>, bytes: &[u8]) {
        self.reach("purged tombstones", log.purged().0 > 0);
        let (history, start) = (&self.histories[index], log.start());
        assert!(start >= history.deleted && (self.cleaning.deletes || start.0 == 0));
        let held = batch::split(bytes).flat_map(|(it, batch)| entries(it.base_offset(), batch));
        let committed = history.committed.iter().map(|(offset, entry)| (*offset, *entry));
        // Cleaning can remove all of a transaction before anybody has seen how it ended.
        let is_open = |(_, entry): &(_, Entry)| self.counts(index, entry.serial).is_none();
        let unsure = BTreeSet::from_iter(committed.clone().filter(is_open).map(|(_, it)| it.key));
        let counts = |(_, entry): &(_, Entry)| {
            !unsure.contains(&entry.key) && self.counts(index, entry.serial) == Some(true)
        };
        let (held, committed) = (held.filter(counts), committed.filter(counts));
        assert_eq!(values(held, start), values(committed, start), "committed values differ");
    }
}
