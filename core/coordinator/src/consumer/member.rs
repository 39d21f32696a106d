//! A member of a consumer group, and its steps towards its target.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use millrace_protocol::TopicId;

use crate::assignors::{Share, Slot};
use crate::limits::MEMBER_OVERHEAD_BYTES;
use crate::records::ProfileValue;
use crate::scope::{Scope, duration};

/// The epochs with which a member joins, leaves, and as a static member leaves its place empty.
pub(super) const JOINING: i32 = 0;
pub(super) const LEAVING: i32 = -1;
pub(super) const AWAY: i32 = -2;

/// What a subscribed name or a partition takes in a member, apart from its text.
const ITEM_BYTES: usize = 48;

pub(super) fn by_topic<'a>(slots: impl Iterator<Item = &'a Slot>) -> BTreeMap<TopicId, Vec<i32>> {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    slots.for_each(|(topic, index)| topics.entry(*topic).or_default().push(*index));
    topics
}

pub(super) fn profile_bytes(profile: &ProfileValue) -> usize {
    let optional = [&profile.instance_id, &profile.rack_id, &profile.pattern, &profile.principal]
        .into_iter()
        .flatten();
    let texts = optional.chain([&profile.client_id, &profile.client_host]).chain(&profile.topics);
    MEMBER_OVERHEAD_BYTES + texts.map(|text| ITEM_BYTES + text.len()).sum::<usize>()
}

pub(super) fn session_timeout(scope: &Scope<'_>) -> Duration {
    let own = scope.cluster.group_settings(scope.id).session_timeout;
    own.unwrap_or(scope.config.session_timeout)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// It has all of its target for its epoch.
    Settled,
    /// It keeps its epoch until it has let go of some partitions, for which it has until then.
    Revoking(Instant),
    /// Part of its target is still held by others.
    Awaiting,
}

#[derive(Debug)]
pub(super) struct Member {
    /// Its topics are sorted.
    pub profile: ProfileValue,
    pub epoch: i32,
    pub previous_epoch: i32,
    pub stage: Stage,
    pub target: Share,
    /// Both with the epoch at which each partition was given.
    pub assigned: BTreeMap<Slot, i32>,
    pub revoking: BTreeMap<Slot, i32>,
    /// It has said that it owns just what it is assigned. Until then every answer repeats that:
    /// librdkafka gives an answer up after one heartbeat interval, and does not ask again.
    pub has_confirmed: bool,
    pub session_deadline: Instant,
}

impl Member {
    pub(super) fn new(scope: &mut Scope<'_>) -> Self {
        let (profile, target, assigned, revoking) = Default::default();
        Self {
            profile,
            epoch: JOINING,
            previous_epoch: JOINING,
            stage: Stage::Settled,
            target,
            assigned,
            revoking,
            has_confirmed: false,
            session_deadline: scope.after(session_timeout(scope)),
        }
    }

    pub(super) fn bytes(&self) -> usize {
        let slots = self.target.len() + self.assigned.len() + self.revoking.len();
        profile_bytes(&self.profile) + slots * ITEM_BYTES
    }

    /// All that it may be reading.
    pub(super) fn slots(&self) -> impl Iterator<Item = &Slot> {
        self.assigned.keys().chain(self.revoking.keys())
    }

    pub(super) fn revocation_deadline(&self, scope: &mut Scope<'_>) -> Stage {
        Stage::Revoking(scope.after(duration(self.profile.rebalance_timeout_ms)))
    }

    /// A static member that has stopped keeps its assignment, and reads nothing meanwhile.
    pub(super) fn go_away(&mut self, held: &mut BTreeSet<Slot>) {
        self.release(held);
        self.assigned.values_mut().for_each(|since| *since = JOINING);
        (self.previous_epoch, self.epoch, self.stage) = (self.epoch, AWAY, Stage::Settled);
    }

    fn release(&mut self, held: &mut BTreeSet<Slot>) {
        std::mem::take(&mut self.revoking).keys().for_each(|slot| _ = held.remove(slot));
    }

    /// Takes the next step, and tells whether its assignment changed. A member that does not say
    /// what it owns is taken to own all that it did.
    pub(super) fn reconcile(
        &mut self,
        group_epoch: i32,
        owned: Option<&Share>,
        held: &mut BTreeSet<Slot>,
        scope: &mut Scope<'_>,
    ) -> bool {
        let still_owns = |slots: &BTreeMap<Slot, i32>| {
            slots.keys().any(|slot| owned.is_none_or(|owned| owned.contains(slot)))
        };
        if self.stage == Stage::Settled && self.epoch == group_epoch {
            return false;
        }
        if !still_owns(&self.revoking) {
            self.release(held);
        }
        let is_overdue = !self.revoking.is_empty();
        let before = self.assigned.len();
        self.revoking.extend(self.assigned.extract_if(.., |slot, _| !self.target.contains(slot)));
        let kept = self.assigned.len();
        if still_owns(&self.revoking) {
            if !is_overdue {
                self.stage = self.revocation_deadline(scope);
            }
            return kept < before;
        }

        self.release(held);
        let free = self.target.iter().filter(|slot| held.insert(**slot));
        self.assigned.extend(free.map(|slot| (*slot, group_epoch)));
        let is_complete = self.assigned.len() == self.target.len();
        self.stage = if is_complete { Stage::Settled } else { Stage::Awaiting };
        if self.epoch != group_epoch {
            (self.previous_epoch, self.epoch) = (self.epoch, group_epoch);
        }
        kept < before || kept < self.assigned.len()
    }
}
