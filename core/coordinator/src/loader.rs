//! Building a group coordinator from its log.
//!
//! Only the last committed value of each key is kept, beside those of open transactions, and nothing
//! is interpreted until the log has been read. So neither the order of different keys nor compaction
//! can change the result.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use millrace_protocol::batch::{self, BatchError, BatchHeader, Marker};

use crate::classic::ClassicGroup;
use crate::consumer::ConsumerGroup;
use crate::group::{Group, Membership};
use crate::limits::{INFLATED_BYTES, RECORDS_PER_STEP};
use crate::offsets::{Claim, Pending};
use crate::records::{Key, Stored, UnreadableRecord};
use crate::scope::Scope;
use crate::{Coordinator, Now};

/// One group's, by key.
#[derive(Debug, Default)]
struct Values {
    committed: BTreeMap<Box<[u8]>, Bytes>,
    pending: Pending<Box<[u8]>, Bytes>,
}

#[derive(Debug, Default)]
pub struct Loader {
    /// By group id.
    groups: BTreeMap<String, Values>,
    /// The groups that each open transaction has written to.
    open: BTreeMap<i64, BTreeSet<String>>,
    pub(crate) unreadable: Option<UnreadableRecord>,
}

impl Loader {
    pub(crate) fn read(&mut self, batch: &[u8]) -> Result<(), BatchError> {
        let header = BatchHeader::view(batch);
        if header.is_some_and(BatchHeader::is_control) {
            Marker::decode(batch).into_iter().for_each(|marker| self.end(marker));
            return Ok(());
        }
        let producer_id = header.filter(|it| it.is_transactional()).map(BatchHeader::producer_id);
        batch::visit(batch, INFLATED_BYTES, |record| {
            let Some((id, key)) = record.key.and_then(|key| Some((Key::group_of(key)?, key)))
            else {
                return;
            };
            match (producer_id, record.value.map(Bytes::copy_from_slice)) {
                (None, Some(value)) => self.edit(id, |values| {
                    values.pending.overtake(key);
                    values.committed.insert(key.into(), value);
                }),
                (None, None) => self.edit(id, |values| {
                    values.pending.remove(key);
                    values.committed.remove(key);
                }),
                (Some(producer_id), Some(value)) => {
                    self.open.entry(producer_id).or_default().insert(id.into());
                    let claim = Claim { producer_id, value, is_overtaken: false };
                    self.edit(id, |values| drop(values.pending.add(key.into(), claim)));
                }
                // No transaction deletes anything.
                (Some(_), None) => {}
            }
        })
    }

    fn end(&mut self, Marker { producer_id, commits, .. }: Marker) {
        for id in self.open.remove(&producer_id).into_iter().flatten() {
            self.edit(&id, |values| {
                let ended = values.pending.end(producer_id, commits).into_iter();
                let won = ended.filter_map(|(key, value, wins)| wins.then_some((key, value)));
                values.committed.extend(won);
            });
        }
    }

    fn edit(&mut self, id: &str, change: impl FnOnce(&mut Values)) {
        let values = match self.groups.get_mut(id) {
            Some(values) => values,
            None => self.groups.entry(id.into()).or_default(),
        };
        change(values);
        if values.committed.is_empty() && values.pending.is_empty() {
            self.groups.remove(id);
        }
    }

    pub(crate) fn build(&mut self, coordinator: &mut Coordinator, now: Now) -> bool {
        let mut records = 0;
        while records < RECORDS_PER_STEP
            && let Some((id, Values { committed, pending })) = self.groups.pop_first()
        {
            let mut stored = Stored::default();
            let mut count = |result: Result<(), UnreadableRecord>| {
                records += 1;
                self.unreadable = self.unreadable.take().or(result.err());
            };
            committed.iter().for_each(|(key, value)| count(stored.insert(key, value)));
            for (key, claims) in pending.iter() {
                claims.iter().for_each(|claim| count(stored.claim(key, claim.clone())));
            }
            coordinator.step(&id, now, |group, scope| restore(group, stored, scope));
        }
        self.groups.is_empty()
    }
}

fn restore(group: &mut Group, stored: Stored, scope: &mut Scope<'_>) {
    scope.is_resized = true;
    for (topic, partition, offset) in stored.offsets {
        group.offsets.insert(&topic, partition, offset);
    }
    for (topic, partition, claim) in stored.pending {
        group.offsets.claim(&topic, partition, claim);
    }
    group.offsets.remove_orphans(scope);
    // A change of protocol erases the old records before it writes new ones.
    if let Some(classic) = stored.classic {
        group.membership = Membership::Classic(ClassicGroup::restore(classic, scope));
    } else if stored.consumer.is_present() {
        group.membership = Membership::Consumer(ConsumerGroup::restore(stored.consumer, scope));
    }
}
