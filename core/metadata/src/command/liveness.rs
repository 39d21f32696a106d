//! A broker falls silent, is heard again, or announces that it is stopping.

use super::{Draft, Outcome};
use crate::change::Fact;
use crate::{Broker, BrokerEpoch, BrokerId};

impl Draft<'_> {
    pub(super) fn fence(&mut self, id: BrokerId, epoch: BrokerEpoch) -> Outcome {
        if self.mark(id, epoch, |broker| broker.fenced = true) {
            self.revise_replicas_on(id, |_, partition| partition.leave_isr(id));
        }
        Outcome::Done
    }

    pub(super) fn unfence(&mut self, id: BrokerId, epoch: BrokerEpoch) -> Outcome {
        if self.mark(id, epoch, |broker| broker.fenced = false) {
            // Settling them holds the elections.
            self.revise(|partition| partition.electable.contains(&id), |_, _| {});
        }
        Outcome::Done
    }

    pub(super) fn hand_over(&mut self, id: BrokerId, epoch: BrokerEpoch) -> Outcome {
        if self.mark(id, epoch, |broker| broker.handing_over = true) {
            // Where it leads, settling deposes it if there is a successor.
            self.revise_replicas_on(id, |_, partition| {
                if partition.leader != Some(id) {
                    partition.leave_isr(id);
                }
            });
        }
        Outcome::Done
    }

    /// Whether that changed anything.
    fn mark(&mut self, id: BrokerId, epoch: BrokerEpoch, edit: impl FnOnce(&mut Broker)) -> bool {
        let Some(old) = self.cluster.broker(id) else { return false };
        let mut new = old.clone();
        edit(&mut new);
        let changed = old.epoch == epoch && !old.is_released() && new != *old;
        if changed {
            self.record(Fact::Broker(new));
        }
        changed
    }
}
