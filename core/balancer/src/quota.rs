//! How many steps each broker may be asked for at once.

use millrace_metadata::{BrokerId, Cluster, Step};
use rustc_hash::FxHashMap;

use crate::plan::Route;
use crate::{Config, CurrentLayout};

pub(crate) struct Quota<'a> {
    config: &'a Config,
    /// The number and the bytes of the copies to each broker.
    incoming: FxHashMap<BrokerId, (usize, u64)>,
    /// By source and destination. A source gets half of a destination's places, so that one that
    /// is stuck leaves some for the others.
    links: FxHashMap<(Option<BrokerId>, BrokerId), usize>,
    handovers: FxHashMap<BrokerId, usize>,
}

impl<'a> Quota<'a> {
    /// With the copies under way counted.
    pub(crate) fn new(config: &'a Config, cluster: &Cluster, current: &CurrentLayout) -> Self {
        let (incoming, links, handovers) = Default::default();
        let mut quota = Self { config, incoming, links, handovers };
        for layout in current.partitions.iter().filter(|layout| layout.is_fixed) {
            let Some(partition) = cluster.partition(layout.key) else { continue };
            for &to in partition.added().iter().filter(|&&to| partition.is_adding(to)) {
                quota.count_copy(partition.leader, to, layout.disk_bytes());
            }
        }
        quota
    }

    /// Counts the step, if it is within the limits.
    pub(crate) fn admit(&mut self, route: &Route<'_>, step: &Step) -> bool {
        match *step {
            Step::Replicas(ref target) => {
                let source = route.partition.leader;
                let brokers = target.iter().map(|&(broker, _)| broker);
                let newcomers = brokers.filter(|&id| route.partition.replica_on(id).is_none());
                let fits = newcomers.clone().all(|to| self.has_place(source, to));
                if fits {
                    newcomers.for_each(|to| self.count_copy(source, to, route.layout.disk_bytes()));
                }
                fits
            }
            Step::Core { broker, .. } | Step::Leader(broker) => {
                let count = self.handovers.entry(broker).or_default();
                *count += 1;
                *count <= self.config.handovers_per_broker
            }
            Step::Renew(_) | Step::Cancel | Step::Unpin => true,
        }
    }

    fn has_place(&self, source: Option<BrokerId>, to: BrokerId) -> bool {
        let (copies, bytes) = self.incoming.get(&to).copied().unwrap_or_default();
        let from_source = self.links.get(&(source, to)).copied().unwrap_or(0);
        copies < self.config.copies_per_broker
            && from_source < self.config.copies_per_broker.div_ceil(2)
            && (from_source == 0 || bytes < self.config.copy_bytes_per_broker)
    }

    fn count_copy(&mut self, source: Option<BrokerId>, to: BrokerId, bytes: u64) {
        let incoming = self.incoming.entry(to).or_default();
        *incoming = (incoming.0 + 1, incoming.1.saturating_add(bytes));
        *self.links.entry((source, to)).or_default() += 1;
    }
}
