//! Having each partition of a decided transaction write its marker.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use millrace_metadata::PartitionKey;
use millrace_protocol::batch::Marker;
use millrace_protocol::{ErrorCode, LeaderEpoch};
use serde::{Deserialize, Serialize};

use super::state::{State, Transaction};
use crate::scope::Scope;

/// The first and the longest wait before a mark is repeated.
const AFTER_REFUSAL: [Duration; 2] = [Duration::from_millis(10), Duration::from_millis(500)];
const AFTER_SILENCE: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(2)];

/// Asks a partition's leader for a marker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub partition: PartitionKey,
    pub leader_epoch: LeaderEpoch,
    /// Of the transaction that it ends.
    pub serial: u64,
    pub marker: Marker,
}

/// Marks to be sent, by producer id and partition, so that repeats cannot pile up.
pub(super) type Post = BTreeMap<(i64, PartitionKey), Mark>;

/// A partition that has yet to confirm its marker.
#[derive(Debug, Default)]
struct Target {
    /// The latest leader that was sent a mark. Only its answer counts, since only it can vouch that
    /// no mark will be written after the next transaction has begun.
    addressed: Option<LeaderEpoch>,
    repeat_at: Option<Instant>,
    is_awaited: bool,
    refusals: u8,
    silences: u8,
}

fn back_off([first, longest]: [Duration; 2], times: u8) -> Duration {
    (first * (1 << times.min(8))).min(longest)
}

#[derive(Debug)]
pub(super) struct Marking {
    marker: Marker,
    targets: BTreeMap<PartitionKey, Target>,
}

impl Marking {
    pub(super) fn producer_id(&self) -> i64 {
        self.marker.producer_id
    }

    pub(super) fn awaits(&self, partition: PartitionKey) -> bool {
        self.targets.contains_key(&partition)
    }
}

impl Transaction {
    pub(super) fn start_marking(
        &mut self,
        epoch: LeaderEpoch,
        post: &mut Post,
        scope: &mut Scope<'_>,
    ) {
        let marker = Marker {
            producer_id: self.producer.id,
            producer_epoch: self.producer.epoch,
            coordinator_epoch: epoch.0,
            commits: self.state == State::PrepareCommit,
        };
        let topics = self.partitions.topics();
        let topics = topics.filter_map(|(name, all)| Some((scope.cluster.topic(name)?.id, all)));
        let targets = topics.flat_map(|(topic, indexes)| {
            indexes.iter().map(move |&index| (PartitionKey { topic, index }, Target::default()))
        });
        self.marking = Some(Marking { marker, targets: targets.collect() });
        self.send_marks(post, scope);
    }

    /// Sends those that are due, or whose partition has a new leader.
    pub(super) fn send_marks(&mut self, post: &mut Post, scope: &mut Scope<'_>) {
        let Some(Marking { marker, targets }) = &mut self.marking else { return };
        targets.retain(|&partition, target| {
            let (slot, found) =
                ((marker.producer_id, partition), scope.cluster.partition(partition));
            let Some(leader_epoch) = found.and_then(|it| it.leader.and(Some(it.leader_epoch)))
            else {
                post.remove(&slot);
                return found.is_some();
            };
            if target.addressed != Some(leader_epoch) {
                *target = Target { addressed: Some(leader_epoch), ..Target::default() };
            }
            if target.repeat_at.is_none_or(|at| scope.has_passed(at)) {
                target.silences = target.silences.saturating_add(target.is_awaited.into());
                target.repeat_at = Some(scope.after(back_off(AFTER_SILENCE, target.silences)));
                target.is_awaited = true;
                let mark = Mark { partition, leader_epoch, serial: self.serial, marker: *marker };
                post.insert(slot, mark);
            }
            true
        });
        if targets.is_empty() {
            self.complete(scope);
        }
    }

    pub(super) fn handle_marked(
        &mut self,
        mark: Mark,
        result: Result<(), ErrorCode>,
        post: &mut Post,
        scope: &mut Scope<'_>,
    ) {
        let Some(Marking { marker, targets }) = &mut self.marking else { return };
        let Some(target) = targets.get_mut(&mark.partition) else { return };
        let latest = (self.serial, *marker, target.addressed);
        if (mark.serial, mark.marker, Some(mark.leader_epoch)) != latest {
            return;
        }
        if result.is_ok() {
            post.remove(&(marker.producer_id, mark.partition));
            targets.remove(&mark.partition);
            if targets.is_empty() {
                self.complete(scope);
            }
        } else if std::mem::take(&mut target.is_awaited) {
            target.repeat_at = Some(scope.after(back_off(AFTER_REFUSAL, target.refusals)));
            target.refusals = target.refusals.saturating_add(1);
        }
    }
}
