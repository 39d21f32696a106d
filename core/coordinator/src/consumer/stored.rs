//! A consumer group as records.
//!
//! A step's records may be split between batches, so each prefix of them must make sense. A change
//! first raises the group's epoch and ends with the targets' epoch; a member's profile is the first
//! of its records to come and the last to go; and a partition is let go of before it is given.

use std::collections::BTreeMap;

use super::member::{Member, Stage, by_topic};
use super::{ConsumerGroup, Pattern};
use crate::assignors::Slot;
use crate::records::{
    EpochValue, Key, PartitionsValue, ProgressValue, StoredConsumer, StoredMember, TargetValue,
};
use crate::scope::Scope;

const SETTLED: i8 = 0;
const REVOKING: i8 = 1;
const AWAITING: i8 = 2;

fn to_values<'a>(
    slots: impl Iterator<Item = &'a Slot>,
    epochs: Option<&BTreeMap<Slot, i32>>,
) -> Vec<PartitionsValue> {
    let topics = by_topic(slots).into_iter().map(|(topic_id, partitions)| PartitionsValue {
        epochs: epochs.map(|of| partitions.iter().map(|index| of[&(topic_id, *index)]).collect()),
        topic_id,
        partitions,
    });
    topics.collect()
}

fn from_values(topics: Vec<PartitionsValue>) -> impl Iterator<Item = (Slot, i32)> {
    topics.into_iter().flat_map(|PartitionsValue { topic_id, partitions, epochs }| {
        let epochs = epochs.into_iter().flatten().chain(std::iter::repeat(0));
        partitions.into_iter().map(move |index| (topic_id, index)).zip(epochs)
    })
}

impl Member {
    pub(super) fn save_profile(&self, id: &str, scope: &mut Scope<'_>) {
        scope.write(Key::Profile(id), &self.profile);
    }

    pub(super) fn save_target(&self, id: &str, scope: &mut Scope<'_>) {
        scope.write(Key::Target(id), &TargetValue { topics: to_values(self.target.iter(), None) });
    }

    pub(super) fn save_progress(&self, id: &str, scope: &mut Scope<'_>) {
        let value = ProgressValue {
            epoch: self.epoch,
            previous_epoch: self.previous_epoch,
            state: match self.stage {
                Stage::Settled => SETTLED,
                Stage::Revoking(_) => REVOKING,
                Stage::Awaiting => AWAITING,
            },
            assigned: to_values(self.assigned.keys(), Some(&self.assigned)),
            revoking: to_values(self.revoking.keys(), Some(&self.revoking)),
        };
        scope.write(Key::Progress(id), &value);
    }

    pub(super) fn erase(id: &str, scope: &mut Scope<'_>) {
        for key in [Key::Progress(id), Key::Target(id), Key::Profile(id)] {
            scope.erase(key);
        }
    }

    fn restore(stored: StoredMember, scope: &mut Scope<'_>) -> Option<Self> {
        let StoredMember { profile, target, progress } = stored;
        let mut member = Self {
            profile: profile?,
            epoch: progress.epoch,
            previous_epoch: progress.previous_epoch,
            target: from_values(target.topics).map(|(slot, _)| slot).collect(),
            assigned: from_values(progress.assigned).collect(),
            revoking: from_values(progress.revoking).collect(),
            ..Self::new(scope)
        };
        member.stage = match progress.state {
            SETTLED => Stage::Settled,
            REVOKING => member.revocation_deadline(scope),
            _ => Stage::Awaiting,
        };
        Some(member)
    }
}

impl ConsumerGroup {
    pub(super) fn raise_epoch(&mut self, scope: &mut Scope<'_>) {
        self.epoch = self.epoch.checked_add(1).unwrap_or(1);
        let value = EpochValue { epoch: self.epoch, emptied_timestamp: self.emptied_timestamp };
        scope.write(Key::Epoch, &value);
    }

    pub(super) fn save_target_epoch(&self, scope: &mut Scope<'_>) {
        scope.write(Key::TargetEpoch, &EpochValue { epoch: self.epoch, ..Default::default() });
    }

    /// For a group without members.
    pub(crate) fn erase(self, scope: &mut Scope<'_>) {
        scope.erase(Key::TargetEpoch);
        scope.erase(Key::Epoch);
    }

    /// Every session and every wait starts anew, and topics may have changed meanwhile.
    pub(crate) fn restore(stored: StoredConsumer, scope: &mut Scope<'_>) -> Self {
        let EpochValue { epoch, emptied_timestamp } = stored.epoch.unwrap_or_default();
        let mut group = Self { epoch, emptied_timestamp, ..Self::default() };
        for (id, stored) in stored.members {
            let Some(member) = Member::restore(stored, scope) else {
                Member::erase(&id, scope);
                continue;
            };
            if let Some(text) = &member.profile.pattern
                && !group.patterns.contains_key(text)
                && let Ok(pattern) = Pattern::new(text, scope.cluster)
            {
                group.patterns.insert(text.clone(), pattern);
            }
            group.held.extend(member.slots());
            group.members.insert(id, member);
        }
        if stored.target_epoch.is_some_and(|target| target.epoch == epoch) {
            group.review(scope);
        } else {
            group.retarget(scope);
        }
        group
    }
}
