//! The groups that this broker coordinates, and their lag.
//!
//! A partition's end is known only to its leader, so a scrape asks the other brokers that lead
//! what these groups read.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::join_all;
use millrace_coordinator::partition_of;
use millrace_http::Exposition;
use millrace_metadata::message::{FromBroker, ToBroker};
use millrace_metadata::{BrokerId, Cluster, OFFSETS_PARTITIONS, OFFSETS_TOPIC, ReplicaId, Topic};
use millrace_observer::{Trust, ask_broker};
use millrace_shard::LogSummary;
use millrace_shard::groups::{CommittedOffset, GroupSummary};
use rustc_hash::FxHashMap;
use tokio::time::timeout;

use super::keep_heaviest;
use crate::executor::Shared;

/// A frozen broker still accepts connections.
const DEADLINE: Duration = Duration::from_secs(2);

/// In order of id.
pub(super) struct Groups(Vec<GroupSummary>);

impl Groups {
    pub(super) fn new(
        by_core: Vec<Option<Vec<GroupSummary>>>,
        cluster: &Cluster,
        us: BrokerId,
    ) -> Self {
        // A deposed coordinator may not know it yet.
        let homes = cluster.topic(OFFSETS_TOPIC);
        let is_ours = |group: &GroupSummary| {
            let index = partition_of(&group.id, OFFSETS_PARTITIONS as usize);
            homes.and_then(|it| it.partition(index)).is_some_and(|home| home.leader == Some(us))
        };
        let mut groups = Vec::from_iter(by_core.into_iter().flatten().flatten().filter(is_ours));
        groups.sort_by(|a, b| a.id.cmp(&b.id));
        // One that changed core between two answers is in both.
        groups.dedup_by(|a, b| a.id == b.id);
        Self(groups)
    }

    /// Each group's offsets, a topic at a time.
    fn offsets_by_topic<'a>(
        &'a self,
        cluster: &'a Cluster,
    ) -> impl Iterator<Item = (&'a str, &'a Topic, &'a [CommittedOffset])> {
        self.0.iter().flat_map(move |group| {
            let topics = group.offsets.chunk_by(|a, b| a.topic == b.topic);
            topics.filter_map(move |it| Some((&*group.id, &**cluster.topic(&it[0].topic)?, it)))
        })
    }

    /// The other live brokers that lead a partition of a topic that is read.
    fn leaders_abroad(&self, cluster: &Cluster, us: BrokerId) -> BTreeSet<BrokerId> {
        let topics =
            FxHashMap::from_iter(self.offsets_by_topic(cluster).map(|(_, it, _)| (it.id, it)));
        let leaders = topics.values().flat_map(|it| it.partitions()).filter_map(|it| it.leader);
        leaders.filter(|leader| *leader != us && cluster.is_alive(*leader)).collect()
    }

    /// Gives the number of groups that were left out.
    pub(super) fn describe_members(&self, out: &mut Exposition) -> usize {
        out.gauge("groups", "Groups that are coordinated here.", self.0.len());
        let mut groups = Vec::from_iter(&self.0);
        let omitted = keep_heaviest(&mut groups, |group| group.members);
        let rows = groups.into_iter().map(|group| ([group.id.clone()], group.members));
        out.gauges("group_members", "A group's members.", ["group"], rows);
        omitted
    }

    /// Gives the number of series that were left out for being too many.
    pub(super) fn describe_lag(
        &self,
        out: &mut Exposition,
        cluster: &Cluster,
        logs: &[Option<Vec<LogSummary>>],
        abroad: Vec<(ReplicaId, i64)>,
    ) -> usize {
        let led = logs.iter().flatten().flatten().filter(|log| log.leads);
        let ends =
            FxHashMap::from_iter(led.map(|it| (it.replica, it.high_watermark.0)).chain(abroad));
        let (mut lags, mut unknown) = (Vec::new(), 0_usize);
        for (group, topic, offsets) in self.offsets_by_topic(cluster) {
            match lag(topic, offsets, &ends) {
                Some(lag) => lags.push((group, &*topic.name, lag)),
                None => unknown += 1,
            }
        }
        let omitted = keep_heaviest(&mut lags, |(.., lag)| *lag);
        let rows = lags.into_iter().map(|(group, topic, lag)| ([group.into(), topic.into()], lag));
        out.gauges("group_lag", "Records after a group's offsets.", ["group", "topic"], rows);
        out.gauge("unknown_lags", "Lags left out, as a leader did not answer.", unknown);
        omitted
    }
}

/// `None` if any partition's end is unknown, since a part of the sum would look like progress.
fn lag(
    topic: &Topic,
    offsets: &[CommittedOffset],
    ends: &FxHashMap<ReplicaId, i64>,
) -> Option<i64> {
    offsets.iter().try_fold(0, |sum: i64, committed| {
        let Some(partition) = topic.partition(committed.partition) else { return Some(sum) };
        let end = ends.get(&partition.replica_on(partition.leader?)?.id)?;
        Some(sum.saturating_add(end.saturating_sub(committed.offset.max(0)).max(0)))
    })
}

pub(super) async fn watermarks_abroad(
    groups: &Groups,
    cluster: &Cluster,
    shared: &Shared,
    trust: &Trust,
) -> Vec<(ReplicaId, i64)> {
    let mut calls = Vec::new();
    for id in groups.leaders_abroad(cluster, shared.broker) {
        let Some(broker) = cluster.broker(id) else { continue };
        let question = ToBroker::Watermarks(shared.cluster_id);
        calls.push(timeout(DEADLINE, ask_broker(trust, &broker.internal_address, question)));
    }
    let mut ends = Vec::new();
    for answer in join_all(calls).await {
        if let Ok(Ok(FromBroker::Watermarks(more))) = answer {
            ends.extend(more);
        }
    }
    ends
}
