//! A leader that reaches the observers, but too few followers to commit, lets another try.

use crate::{BrokerId, Cluster, Partition, Topic};

impl Cluster {
    /// Who would take over, if the partition commits nothing and could do without its leader.
    ///
    /// The turn goes round the replicas, since nobody knows which of them reach each other.
    pub fn stand_in(&self, topic: &Topic, partition: &Partition) -> Option<BrokerId> {
        let (leader, min_isr) = (partition.leader?, topic.min_isr(partition));
        let later = partition.brokers().skip_while(|id| *id != leader).skip(1);
        let earlier = partition.brokers().take_while(|id| *id != leader);
        let living: Vec<_> = later.chain(earlier).filter(|id| self.is_alive(*id)).collect();
        if partition.isr.len() >= min_isr || living.len() < min_isr {
            return None;
        }
        living.into_iter().find(|&id| {
            // What recovery cut may have been damage, and the leader's log is known to be whole.
            let is_doubtful =
                !partition.isr.contains(&id) && self.broker(id).is_some_and(|it| it.was_cut);
            partition.is_complete_on(id) && !is_doubtful && !partition.unavailable.contains(&id)
        })
    }
}

impl Partition {
    /// The ISR does not grow, so the watermark still stands and the old leader stays electable.
    pub(super) fn resign(&mut self, stand_in: BrokerId) {
        if let Some(leader) = self.leader {
            self.leave_isr(leader);
        }
        self.disqualify(stand_in);
        self.isr.push(stand_in);
        self.leader = Some(stand_in);
    }
}
