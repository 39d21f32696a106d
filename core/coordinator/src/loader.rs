//! Building a coordinator from its log.
//!
//! Only the last value of each key is kept, and nothing is interpreted until the log has been read.
//! So neither the order of different keys nor compaction can change the result.

use std::collections::BTreeMap;

use bytes::Bytes;
use millrace_metadata::Cluster;
use millrace_protocol::batch::{self, BatchError};

use crate::classic::ClassicGroup;
use crate::consumer::ConsumerGroup;
use crate::group::{Group, Membership};
use crate::records::{Key, Stored, UnreadableRecord};
use crate::scope::Scope;
use crate::{Config, Coordinator, Now};

/// A coordinator writes no compressed batch. This is for one that came from elsewhere.
const INFLATED_BYTES: usize = 64 << 20;
/// About how many records one step of building takes.
const RECORDS_PER_STEP: usize = 4096;

type Values = BTreeMap<Box<[u8]>, Bytes>;

#[derive(Debug, Default)]
pub struct Loader {
    /// By group id.
    groups: BTreeMap<String, Values>,
    unreadable: Option<UnreadableRecord>,
}

impl Loader {
    /// Takes the log's next batch.
    pub fn read(&mut self, batch: &[u8]) -> Result<(), BatchError> {
        batch::visit(batch, INFLATED_BYTES, |record| {
            let Some((id, key)) = record.key.and_then(|key| Some((Key::group_of(key)?, key)))
            else {
                return;
            };
            let value = record.value.map(Bytes::copy_from_slice);
            match (self.groups.get_mut(id), value) {
                (Some(values), Some(value)) => drop(values.insert(key.into(), value)),
                (None, Some(value)) => {
                    self.groups.insert(id.into(), [(key.into(), value)].into());
                }
                (Some(values), None) => {
                    values.remove(key);
                    if values.is_empty() {
                        self.groups.remove(id);
                    }
                }
                (None, None) => {}
            }
        })
    }

    /// A coordinator with no groups yet, for [`Loader::build`]. The seed makes its members' ids.
    pub fn coordinator(config: &Config, cluster: &Cluster, seed: u64) -> Coordinator {
        Coordinator::new(config.clone(), cluster.clone(), seed)
    }

    /// Moves some groups into the coordinator, and tells whether that was the last of them.
    pub fn build(&mut self, coordinator: &mut Coordinator, now: Now) -> bool {
        let mut records = 0;
        while records < RECORDS_PER_STEP
            && let Some((id, values)) = self.groups.pop_first()
        {
            records += values.len();
            let mut stored = Stored::default();
            for (key, value) in values {
                if let Err(error) = stored.insert(&key, &value) {
                    self.unreadable.get_or_insert(error);
                }
            }
            coordinator.step(&id, now, |group, scope| restore(group, stored, scope));
        }
        self.groups.is_empty()
    }

    /// The first record that had to be skipped.
    pub fn unreadable(&self) -> Option<&UnreadableRecord> {
        self.unreadable.as_ref()
    }
}

fn restore(group: &mut Group, stored: Stored, scope: &mut Scope<'_>) {
    scope.is_resized = true;
    for (topic, partition, offset) in stored.offsets {
        group.offsets.insert(&topic, partition, offset);
    }
    group.offsets.remove_orphans(scope);
    // A change of protocol erases the old records before it writes new ones.
    if let Some(classic) = stored.classic {
        group.membership = Membership::Classic(ClassicGroup::restore(classic, scope));
    } else if stored.consumer.is_present() {
        group.membership = Membership::Consumer(ConsumerGroup::restore(stored.consumer, scope));
    }
}
