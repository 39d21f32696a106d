//! Removing the offsets, and then the groups, that nobody uses any more.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::GroupState;
use crate::group::{Group, Membership};
use crate::scope::Scope;

/// How often each group is looked at, unless the retention is short.
const SWEEP_INTERVAL: Duration = Duration::from_secs(600);
/// A coordinator that often moves must still get to sweep.
const FIRST_SWEEP: Duration = Duration::from_secs(10);

fn interval(scope: &Scope<'_>) -> Duration {
    (scope.config.offsets_retention / 4).clamp(Duration::from_millis(100), SWEEP_INTERVAL)
}

impl Group {
    pub(crate) fn plan_sweep(&mut self, scope: &mut Scope<'_>) {
        self.next_sweep.get_or_insert_with(|| scope.after(interval(scope).min(FIRST_SWEEP)));
    }

    pub(crate) fn sweep(&mut self, scope: &mut Scope<'_>) {
        self.next_sweep = Some(scope.after(interval(scope)));
        let emptied = match (&self.membership, self.state()) {
            (Membership::Classic(classic), GroupState::Empty) => Some(classic.state_timestamp),
            (Membership::Consumer(consumer), GroupState::Empty) => Some(consumer.emptied_timestamp),
            // The subscriptions of members that are yet to join are not known.
            (_, GroupState::PreparingRebalance | GroupState::CompletingRebalance) => return,
            (_, GroupState::Stable | GroupState::Reconciling) => None,
        };
        let (now, subscribed) = (scope.now.timestamp, self.subscribed(scope.cluster));
        let is_older = |timestamp: i64, age: Duration| {
            i128::from(now) - i128::from(timestamp) >= age.as_millis() as i128
        };
        let retention = scope.config.offsets_retention;
        // A tombstone would undo what an open transaction is about to commit.
        let claimed: BTreeSet<_> =
            self.offsets.pending.iter().map(|(key, _)| key.clone()).collect();
        self.offsets.erase_if(scope, |topic, index, value| {
            let is_expired = match value.expire_timestamp {
                ..0 => is_older(value.commit_timestamp.max(emptied.unwrap_or(0)), retention),
                chosen => now >= chosen,
            };
            is_expired && !subscribed.contains(topic) && !claimed.contains(&(topic.into(), index))
        });
        let is_awaited = matches!(&self.membership, Membership::Classic(it) if it.has_pending());
        if self.offsets.is_empty()
            && !is_awaited
            && emptied.is_some_and(|emptied| is_older(emptied, interval(scope)))
        {
            self.erase_membership(scope);
        }
    }
}
