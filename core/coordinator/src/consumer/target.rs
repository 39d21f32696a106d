//! Setting the members' targets.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::ConsumerGroup;
use super::subscription::alike;
use crate::TopicChanges;
use crate::assignors::{Assignor, Pool, Share};
use crate::scope::Scope;

impl ConsumerGroup {
    /// The one that most members ask for.
    pub(super) fn assignor(&self) -> Assignor {
        let votes = |assignor: &Assignor| {
            let wishes = self.members.values().map(|member| member.profile.assignor.as_deref());
            Reverse(wishes.filter(|wish| *wish == Some(assignor.name())).count())
        };
        Assignor::ALL.into_iter().min_by_key(votes).expect("there are assignors")
    }

    /// The members whose targets should change, with the new ones.
    fn plan(&self, scope: &Scope<'_>) -> Vec<(String, Share)> {
        // A static member keeps its place in this order when it comes back under another id.
        let mut members: Vec<_> = self.members.iter().collect();
        members.sort_by_key(|(_, member)| {
            (member.profile.instance_id.is_none(), member.profile.instance_id.as_deref())
        });
        let profiles = members.iter().map(|&(_, member)| &member.profile);
        let pools = alike(profiles, scope.cluster).into_iter().map(|(profile, members)| {
            let names = self.topics_of(profile, scope.cluster);
            let topics = names.filter_map(|name| Some(&**scope.cluster.topic(name)?)).collect();
            Pool { members, topics }
        });
        let previous: Vec<_> = members.iter().map(|(_, member)| &member.target).collect();
        let targets = self.assignor().assign(&pools.collect::<Vec<_>>(), &previous);
        let planned = members.into_iter().zip(targets);
        let changed = planned.filter(|((_, member), target)| member.target != *target);
        changed.map(|((id, _), target)| (id.clone(), target)).collect()
    }

    fn adopt(&mut self, plan: Vec<(String, Share)>, scope: &mut Scope<'_>) {
        for (id, target) in plan {
            let member = self.members.get_mut(&id).expect("the plan is for these members");
            member.target = target;
            member.save_target(&id, scope);
        }
        self.save_target_epoch(scope);
    }

    /// Ends a change that [`ConsumerGroup::raise_epoch`] began.
    pub(super) fn retarget(&mut self, scope: &mut Scope<'_>) {
        let used: BTreeSet<_> = self.members.values().flat_map(|it| &it.profile.pattern).collect();
        self.patterns.retain(|text, _| used.contains(text));
        self.adopt(self.plan(scope), scope);
    }

    /// Begins a new epoch if the targets no longer fit the topics.
    pub(super) fn review(&mut self, scope: &mut Scope<'_>) {
        let plan = self.plan(scope);
        if !plan.is_empty() {
            self.raise_epoch(scope);
            self.adopt(plan, scope);
        }
    }

    pub(crate) fn may_use(&self, changes: &TopicChanges) -> bool {
        let mut named = self.members.values().flat_map(|member| &member.profile.topics);
        named.any(|name| changes.names.contains(name.as_str()))
            || self.patterns.values().any(|pattern| pattern.matches_any(changes))
            || changes.has_new_acls
                && self.members.values().any(|it| it.profile.principal.is_some())
    }

    pub(crate) fn handle_topics(&mut self, changes: &TopicChanges, scope: &mut Scope<'_>) {
        for pattern in self.patterns.values_mut() {
            pattern.handle_topics(changes, scope.cluster);
        }
        scope.is_resized = true;
        self.review(scope);
    }
}
