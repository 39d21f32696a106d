//! Damage to stored logs, one at a time and only where the rules promise to survive it.

use std::collections::BTreeSet;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::time::Duration;

use millrace_metadata::ReplicaId;
use millrace_protocol::Offset;
use millrace_protocol::batch::{BatchHeader, HEADER_BYTES};
use millrace_storage::inspect::Source;
use millrace_storage::{Disk, LogId, Pace, distrust};

use super::node::broker_of;
use super::world::World;
use crate::partition::log_id;

const PACE: Pace =
    Pace { bytes_per_second: NonZeroU64::new(2 << 20).unwrap(), interval: Duration::from_secs(4) };

/// The latest damage.
#[derive(Default)]
pub(super) struct Harm {
    node: usize,
    replicas: Vec<ReplicaId>,
    /// The file, the byte and its wrong value. Cleaning or a truncation may remove it unnoticed.
    flip: Option<(PathBuf, u64, u8)>,
    /// No other replica may ever be reported.
    pub all: BTreeSet<ReplicaId>,
}

fn directory_of(id: ReplicaId) -> PathBuf {
    Path::new("/replicas").join(id.to_string())
}

impl World {
    fn held_by(&self, node: usize) -> Vec<ReplicaId> {
        self.observer.cluster.replicas_on(broker_of(node)).map(|(.., it)| it.id).collect()
    }

    pub(super) fn has_unrepaired_damage(&self) -> bool {
        let Harm { node, replicas, flip, .. } = &self.harm;
        let is_wrong = |(path, byte, value): &(PathBuf, u64, u8)| {
            self.nodes[*node].disk.bytes(path, *byte, 1).is_ok_and(|found| found == [*value])
        };
        !replicas.is_empty()
            && flip.as_ref().is_none_or(is_wrong)
            && self.held_by(*node).iter().any(|id| replicas.contains(id))
    }

    fn note_harm(
        &mut self,
        node: usize,
        replicas: Vec<ReplicaId>,
        flip: Option<(PathBuf, u64, u8)>,
    ) {
        self.note(format_args!("damaged {replicas:?}: {flip:?}"));
        self.harm.all.extend(&replicas);
        (self.harm.node, self.harm.replicas, self.harm.flip) = (node, replicas, flip);
        self.scrub_if_damaged(node);
    }

    /// Only then, since scrubbing every broker would slow each seed down.
    pub(super) fn scrub_if_damaged(&mut self, node: usize) {
        if self.harm.node == node && self.has_unrepaired_damage() {
            for place in self.places(node) {
                self.on(place, Duration::ZERO, move |world| {
                    let now = world.now();
                    world.shard(place).store.start_scrubbing(PACE, now.instant, now.timestamp);
                });
            }
        }
    }

    /// In a file of aborts, or in a sealed segment's first batch, and there often in a field that
    /// its checksum leaves out.
    pub(super) fn flip_bit(&mut self, node: usize) -> Option<()> {
        let held = self.held_by(node);
        let (id, disk) = (self.random.choice(held)?, self.nodes[node].disk.clone());
        let mut cores = self.nodes[node].cores.iter();
        let end = cores.find_map(|core| core.shard.store.log(log_id(id)))?.settled_end();
        let mut names = disk.names(&directory_of(id)).ok()?;
        let is_aborts = names.iter().any(|name| name.ends_with(".aborts")) && self.random.bool();
        names.retain(|name| {
            name.ends_with(if is_aborts { ".aborts" } else { ".log" })
                && name[..20].parse().is_ok_and(|at: i64| at < end.0)
        });
        let path = directory_of(id).join(self.random.choice(names)?);
        let size = BatchHeader::view(&disk.bytes(&path, 0, HEADER_BYTES).ok()?)?.size();
        let limit = if is_aborts || self.random.bool() { 17 } else { size };
        let (byte, bit, mut value) = (self.random.usize(..limit), self.random.u8(..8), 0);
        disk.edit(&path, |data| {
            data[byte] ^= 1 << bit;
            value = data[byte];
        });
        self.note_harm(node, vec![id], Some((path, byte as u64, value)));
        self.reach("flipped bits", true);
        // Otherwise the scrubber is nearly always the first to meet it.
        if self.random.bool() {
            self.consumers.iter_mut().for_each(|consumer| consumer.offset = Offset(0));
        }
        Some(())
    }

    /// Whether the broker runs or not.
    pub(super) fn delete_replica(&mut self, node: usize) {
        let (mut held, disk) = (self.held_by(node), self.nodes[node].disk.clone());
        held.retain(|id| disk.length(&Path::new("/roster").join(id.to_string())).is_ok());
        let Some(id) = self.random.choice(held) else { return };
        self.delete_directory(node, &directory_of(id));
        self.note_harm(node, vec![id], None);
        self.reach("deleted replicas", true);
    }

    /// Of a broker that has just been killed.
    pub(super) fn delete_journal(&mut self, node: usize) {
        self.delete_directory(node, Path::new("/journal"));
        self.note_harm(node, self.held_by(node), None);
        self.reach("deleted journals", true);
    }

    fn delete_directory(&self, node: usize, path: &Path) {
        let disk = &self.nodes[node].disk;
        let deletion = async {
            disk.sync_directory(Path::new("/roster")).await?;
            disk.remove_directory(path).await?;
            disk.sync_directory(path.parent().expect("it is not the root")).await
        };
        disk.complete(deletion).unwrap().unwrap();
    }

    /// What a broker does between registering and serving, once its journal has lost commits.
    pub(super) fn distrust_absent(&mut self, node: usize, logs: &mut Vec<LogId>) {
        let mut absent = Vec::from_iter(self.held_by(node).into_iter().map(log_id));
        absent.retain(|id| !logs.contains(id));
        let (disk, layout) = (&self.nodes[node].disk, super::node::layout());
        let marked = disk.complete(distrust(disk, &layout, &absent)).unwrap().unwrap();
        self.harm.all.extend(marked.iter().map(|id| ReplicaId(id.0)));
        logs.extend(marked);
    }
}
