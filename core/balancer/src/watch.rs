//! What the metadata does not say of brokers: their disks, and how long they have been as they are.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use millrace_metadata::message::LoadReport;
use millrace_metadata::{BrokerId, Cluster};
use rustc_hash::FxHashMap;

use crate::{Config, Disk};

/// How long the brokers' loads take to be their usual ones, after one is back and in sync.
const SETTLING: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub(crate) struct Watched {
    /// As reported, with every replica counted as departing until it is found to stay.
    pub(crate) disk: Option<Disk>,
    pub(crate) down_since: Option<Instant>,
    /// It is given nothing until then, because a copy to it stalled.
    pub(crate) shunned_until: Option<Instant>,
    known_since: Instant,
    /// One tells of its disk, and a second of its load.
    missing_reports: u8,
    /// When it came back, until it is in sync.
    returned_at: Option<Instant>,
    settles_at: Option<Instant>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Watch(BTreeMap<BrokerId, Watched>);

impl Watch {
    /// Says whether a broker has joined or come back.
    pub(crate) fn observe(&mut self, cluster: &Cluster, now: Instant) -> bool {
        let (mut holders, mut behind) = (BTreeSet::new(), BTreeSet::new());
        for partition in cluster.topics_unsorted().flat_map(|topic| topic.partitions()) {
            for broker in partition.replicas.iter().map(|replica| replica.broker) {
                holders.insert(broker);
                if !partition.isr.contains(&broker) && !partition.is_adding(broker) {
                    behind.insert(broker);
                }
            }
        }
        self.0.retain(|&id, _| cluster.broker(id).is_some_and(|broker| !broker.is_released()));
        let mut has_arrival = false;
        for broker in cluster.brokers().filter(|broker| !broker.is_released()) {
            let watched = self.0.entry(broker.id).or_insert_with(|| {
                has_arrival = true;
                Watched {
                    disk: None,
                    down_since: None,
                    shunned_until: None,
                    known_since: now,
                    missing_reports: 1 + u8::from(holders.contains(&broker.id)),
                    returned_at: None,
                    settles_at: None,
                }
            });
            if !broker.is_alive() {
                watched.down_since.get_or_insert(now);
            } else if watched.down_since.take().is_some() {
                has_arrival = true;
                watched.returned_at = holders.contains(&broker.id).then_some(now);
            }
            if watched.returned_at.take_if(|_| !behind.contains(&broker.id)).is_some() {
                watched.settles_at = Some(now + SETTLING);
            }
        }
        has_arrival
    }

    /// Says whether this report was being waited for.
    pub(crate) fn record(&mut self, broker: BrokerId, report: &LoadReport) -> bool {
        let Some(watched) = self.0.get_mut(&broker) else { return false };
        let &LoadReport { free_bytes, total_bytes, .. } = report;
        // Cores answer one after another, so both may list a replica that is changing core.
        let sizes =
            FxHashMap::from_iter(report.replicas.iter().map(|it| (it.replica, it.disk_bytes)));
        let departing_bytes = sizes.into_values().fold(0, u64::saturating_add);
        watched.disk =
            (total_bytes > 0).then_some(Disk { free_bytes, total_bytes, departing_bytes });
        let was_missing = watched.missing_reports > 0;
        watched.missing_reports -= u8::from(was_missing);
        was_missing
    }

    pub(crate) fn get(&self, broker: BrokerId) -> Option<&Watched> {
        self.0.get(&broker)
    }

    pub(crate) fn has_been_down(&self, broker: BrokerId, time: Duration, now: Instant) -> bool {
        let since = self.get(broker).and_then(|watched| watched.down_since);
        since.is_some_and(|since| now.saturating_duration_since(since) >= time)
    }

    /// Until when planning waits for a live broker's first reports.
    pub(crate) fn warming_until(&self, config: &Config, now: Instant) -> Option<Instant> {
        let unheard =
            self.0.values().filter(|it| it.missing_reports > 0 && it.down_since.is_none());
        let ends = unheard.filter_map(|watched| watched.known_since.checked_add(config.warm_up));
        ends.filter(|&end| end > now).max()
    }

    pub(crate) fn is_disturbed(&self, config: &Config, now: Instant) -> bool {
        let is_recent = |at: Instant| now.saturating_duration_since(at) < config.grace;
        self.0.values().any(|watched| {
            watched.down_since.or(watched.returned_at).is_some_and(is_recent)
                || watched.settles_at.is_some_and(|at| now < at)
        })
    }

    pub(crate) fn shun(&mut self, broker: BrokerId, until: Option<Instant>) {
        self.0.entry(broker).and_modify(|watched| watched.shunned_until = until);
    }

    pub(crate) fn forgive(&mut self) {
        self.0.values_mut().for_each(|watched| watched.shunned_until = None);
    }

    /// When a grace period or a shunning next ends.
    pub(crate) fn deadline(&self, config: &Config, now: Instant) -> Option<Instant> {
        let ends = self.0.values().flat_map(|watched| {
            [watched.down_since.and_then(|at| at.checked_add(config.grace)), watched.shunned_until]
        });
        ends.flatten().filter(|&end| end > now).min()
    }
}
