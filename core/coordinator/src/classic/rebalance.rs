//! Going from one generation to the next.

use std::cmp::Reverse;
use std::time::Duration;

use bytes::Bytes;
use millrace_protocol::ErrorCode;

use super::{ClassicGroup, Phase};
use crate::scope::Scope;

/// The least that members are waited for, whatever they ask. With none, a group would spin.
const SHORTEST_WAIT: Duration = Duration::from_millis(100);

impl ClassicGroup {
    pub(super) fn rebalance_timeout(&self) -> Duration {
        let timeouts = self.members.values().map(|member| member.profile.rebalance_timeout);
        timeouts.fold(SHORTEST_WAIT, Duration::max)
    }

    pub(super) fn enter(&mut self, phase: Phase, scope: &Scope<'_>) {
        (self.phase, self.state_timestamp) = (phase, scope.now.timestamp);
    }

    /// Puts a first generation off for one more newcomer.
    pub(super) fn expect_more(&mut self, scope: &mut Scope<'_>) {
        if let Phase::Joining { quiet_until: Some(until), .. } = &mut self.phase {
            *until = scope.after(scope.config.join_delay);
        }
    }

    /// Starts a rebalance unless one is under way, and ends it if nobody is left to wait for.
    pub(super) fn rebalance(&mut self, has_lost_members: bool, scope: &mut Scope<'_>) {
        let begins = !matches!(self.phase, Phase::Joining { .. });
        if begins {
            for member in self.members.values_mut() {
                (member.assignment, member.owes_sync) = (Bytes::new(), false);
                if member.syncing.is_some() {
                    member.dismiss(ErrorCode::REBALANCE_IN_PROGRESS, scope);
                }
            }
            self.sync_deadline = None;
            let deadline = scope.after(self.rebalance_timeout());
            let quiet_until =
                (self.phase == Phase::Empty).then(|| scope.after(scope.config.join_delay));
            self.enter(Phase::Joining { deadline, quiet_until }, scope);
        }
        if !self.try_end_joining(scope) && (begins || has_lost_members) {
            self.save(scope);
        }
    }

    /// Tells whether a generation began.
    pub(super) fn try_end_joining(&mut self, scope: &mut Scope<'_>) -> bool {
        let Phase::Joining { deadline, quiet_until } = self.phase else { return false };
        let is_complete = match quiet_until {
            Some(until) => scope.has_passed(until) || self.members.is_empty(),
            None => {
                (self.pending.is_empty() || self.members.is_empty())
                    && self.members.values().all(|member| member.joining.is_some())
            }
        };
        if !is_complete && !scope.has_passed(deadline) {
            return false;
        }
        // A static member keeps its place until its session ends.
        let count = self.members.len();
        self.members.retain(|_, it| it.joining.is_some() || it.profile.instance_id.is_some());
        let joined = self.members.iter().filter(|(_, member)| member.joining.is_some());
        let senior = joined.min_by_key(|(id, member)| (!self.is_leader(id), member.is_new));
        self.leader = senior.map(|(id, _)| id.clone());
        if self.leader.is_none() && !self.members.is_empty() {
            let deadline = scope.after(self.rebalance_timeout());
            self.phase = Phase::Joining { deadline, quiet_until: None };
            if self.members.len() < count {
                self.save(scope);
            }
            return false;
        }
        self.begin_generation(scope);
        true
    }

    fn begin_generation(&mut self, scope: &mut Scope<'_>) {
        self.generation = self.generation.checked_add(1).unwrap_or(1);
        self.protocol = self.elect_protocol();
        let mut replies = Vec::new();
        for (id, member) in &mut self.members {
            (member.is_new, member.owes_sync) = (false, true);
            if let Some(reply) = member.joining.take() {
                member.renew(scope);
                replies.push((id.clone(), reply));
            }
        }
        for (id, reply) in replies {
            scope.answer(reply, Ok(self.join_response(&id)));
        }
        if self.members.is_empty() {
            self.enter(Phase::Empty, scope);
        } else {
            self.enter(Phase::Syncing, scope);
            self.await_syncs(scope);
        }
        self.save(scope);
    }

    pub(super) fn await_syncs(&mut self, scope: &mut Scope<'_>) {
        self.sync_deadline = Some(scope.after(self.rebalance_timeout()));
    }

    /// Each member votes for its favourite among the protocols that all offer. The leader's order
    /// breaks a tie.
    pub(super) fn elect_protocol(&self) -> Option<String> {
        let profiles = || self.members.values().map(|member| &member.profile);
        let leader = self.members.get(self.leader.as_ref()?)?;
        let offered = leader.profile.protocols.iter().map(|protocol| protocol.name.as_str());
        let shared: Vec<_> =
            offered.filter(|name| profiles().all(|it| it.metadata(Some(name)).is_some())).collect();
        let mut votes = vec![0; shared.len()];
        for profile in profiles() {
            let mut names = profile.protocols.iter().map(|protocol| &protocol.name);
            votes[names.find_map(|name| shared.iter().position(|it| it == name))?] += 1;
        }
        let winner = shared.iter().zip(votes).min_by_key(|(_, votes)| Reverse(*votes));
        winner.map(|(name, _)| (*name).into())
    }
}
