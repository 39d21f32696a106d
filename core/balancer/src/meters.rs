//! Turning the brokers' counters into the loads of replicas and of partitions.

use std::time::{Duration, Instant};

use millrace_metadata::message::ReplicaLoad;
use millrace_metadata::{BrokerId, Cluster, Partition, PartitionKey, Replica, ReplicaId, Version};
use rustc_hash::FxHashMap;

use crate::Load;

/// A partition's leader is busy from this share of a core: ten requests a second.
const BUSY_CPU: f64 = 0.000_04;
/// Unless the busy leaders together take this much of one core, the cluster counts as idle. It is
/// a sum because no move changes that.
const FLOOR_CPU: f64 = 0.005;
/// A shorter time between reports gives rates that are mostly rounding.
const SHORTEST_SPAN: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    Leader,
    /// A leader that also feeds a new replica, and so sends more than it usually does.
    Source,
    Follower,
    Behind,
}

impl Role {
    fn of(partition: &Partition, broker: BrokerId) -> Self {
        match partition.leader == Some(broker) {
            true if partition.is_moving() => Self::Source,
            true => Self::Leader,
            false if partition.isr.contains(&broker) => Self::Follower,
            false => Self::Behind,
        }
    }
}

#[derive(Clone, Debug)]
struct Meter {
    partition: PartitionKey,
    broker: BrokerId,
    role: Role,
    stays: bool,
    /// The last version of the cluster that had it.
    seen: Version,
    /// The last reading, with the role that the replica had then.
    reading: Option<(ReplicaLoad, Instant, Role)>,
    load: Option<Load>,
    /// When it last received anything, or else became known.
    fed_at: Instant,
}

/// What it costs to lead and to follow one partition, wherever that is done.
#[derive(Clone, Debug, Default)]
pub(crate) struct Profile {
    leader: Option<Load>,
    follower: Option<Load>,
    seen: Version,
    followers: u32,
    disk_bytes: u64,
    /// The leader's share of a core, by the lower of the last sample and the smoothed load. It
    /// rises slowly and falls at once.
    activity: f64,
    pub(crate) busy_at: Option<Instant>,
}

impl Profile {
    pub(crate) fn leader_load(&self) -> Load {
        Load { disk_bytes: self.disk_bytes, ..self.leader.unwrap_or_default() }
    }

    /// Until one has been measured: it appends what the leader does, and serves nobody.
    pub(crate) fn follower_load(&self) -> Load {
        let leader = self.leader_load();
        let guess = Load { bytes_out: 0.0, requests: leader.requests / 2.0, ..leader };
        Load { disk_bytes: self.disk_bytes, ..self.follower.unwrap_or(guess) }
    }

    fn take(&mut self, role: Role, sample: Load, span: Duration) {
        match role {
            Role::Source if self.leader.is_some() => {}
            Role::Leader | Role::Source => {
                self.activity = blend(&mut self.leader, sample, span).min(sample.cpu());
            }
            Role::Follower => _ = blend(&mut self.follower, sample, span / self.followers.max(1)),
            Role::Behind => {}
        }
    }
}

/// Gives the new share of a core.
fn blend(load: &mut Option<Load>, sample: Load, span: Duration) -> f64 {
    let load = load.get_or_insert(sample);
    load.blend(&sample, span);
    load.cpu()
}

/// Holds only what is in the cluster, whatever brokers report.
#[derive(Clone, Debug, Default)]
pub(crate) struct Meters {
    replicas: FxHashMap<ReplicaId, Meter>,
    profiles: FxHashMap<PartitionKey, Profile>,
}

impl Meters {
    pub(crate) fn observe(&mut self, cluster: &Cluster, now: Instant) {
        let seen = cluster.version();
        for topic in cluster.topics_unsorted() {
            for partition in topic.partitions() {
                let key = PartitionKey { topic: topic.id, index: partition.index };
                let profile = self.profiles.entry(key).or_default();
                profile.seen = seen;
                profile.followers = partition.isr.len().saturating_sub(1) as u32;
                if partition.leader.is_none() {
                    profile.activity = 0.0;
                }
                for &Replica { id, broker, .. } in &partition.replicas {
                    let (role, stays) =
                        (Role::of(partition, broker), !partition.is_removing(broker));
                    let meter = self.replicas.entry(id).or_insert(Meter {
                        partition: key,
                        broker,
                        role,
                        stays,
                        seen,
                        reading: None,
                        load: None,
                        fed_at: now,
                    });
                    (meter.role, meter.stays, meter.seen) = (role, stays, seen);
                    if role == Role::Behind && !cluster.is_alive(broker) {
                        meter.load = None;
                    }
                }
            }
        }
        self.replicas.retain(|_, meter| meter.seen == seen);
        self.profiles.retain(|_, profile| profile.seen == seen);
    }

    /// Says whether any of these replicas leads a busy partition.
    pub(crate) fn record(
        &mut self,
        broker: BrokerId,
        readings: &[ReplicaLoad],
        now: Instant,
    ) -> bool {
        let mut is_any_busy = false;
        for &new in readings {
            let meter = self.replicas.get_mut(&new.replica).filter(|meter| meter.broker == broker);
            let Some(meter) = meter else { continue };
            let Some(profile) = self.profiles.get_mut(&meter.partition) else { continue };
            if matches!(meter.role, Role::Leader | Role::Source) {
                profile.disk_bytes = new.disk_bytes;
            }
            if meter.reading.is_some_and(|(_, at, _)| now < at + SHORTEST_SPAN) {
                continue;
            }
            let Some((old, at, role)) = meter.reading.replace((new, now, meter.role)) else {
                continue;
            };
            if new.bytes_in != old.bytes_in {
                meter.fed_at = now;
            }
            let Some(sample) = rates(&old, &new, now - at) else { continue };
            blend(&mut meter.load, sample, now - at);
            // A span that straddles a change of role says nothing of either.
            if role == meter.role {
                profile.take(role, sample, now - at);
            }
            is_any_busy |= profile.activity >= BUSY_CPU;
        }
        is_any_busy
    }

    pub(crate) fn load_of(&self, replica: ReplicaId) -> Load {
        let Some(meter) = self.replicas.get(&replica) else { return Load::default() };
        let disk_bytes = meter.reading.map_or(0, |(reading, ..)| reading.disk_bytes);
        Load { disk_bytes, ..meter.load.unwrap_or_default() }
    }

    /// For each replica that is not moving away: its broker, its bytes in that broker's last
    /// report, and how many it then had yet to copy.
    pub(crate) fn sizes(&self) -> impl Iterator<Item = (BrokerId, u64, u64)> {
        self.replicas.values().filter(|meter| meter.stays).map(|meter| {
            let (written, role) = meter
                .reading
                .map_or((0, Role::Behind), |(reading, _, role)| (reading.disk_bytes, role));
            let profile = (role == Role::Behind).then(|| self.profile(meter.partition)).flatten();
            (meter.broker, written, profile.map_or(0, |it| it.disk_bytes.saturating_sub(written)))
        })
    }

    pub(crate) fn fed_at(&self, replica: ReplicaId) -> Option<Instant> {
        self.replicas.get(&replica).map(|meter| meter.fed_at)
    }

    pub(crate) fn profile(&self, partition: PartitionKey) -> Option<&Profile> {
        self.profiles.get(&partition)
    }

    /// Notes which partitions are busy now, and forgets those that have not been for `hold`. Says
    /// whether any is left.
    pub(crate) fn mark_busy(&mut self, hold: Duration, now: Instant) -> bool {
        let activities = self.profiles.values().map(|profile| profile.activity);
        let has_load = activities.filter(|&cpu| cpu >= BUSY_CPU).sum::<f64>() >= FLOOR_CPU;
        let mut is_any_busy = false;
        for profile in self.profiles.values_mut() {
            profile.busy_at.take_if(|at| now.saturating_duration_since(*at) >= hold);
            if has_load && profile.activity >= BUSY_CPU {
                profile.busy_at = Some(now);
            }
            is_any_busy |= profile.busy_at.is_some();
        }
        is_any_busy
    }

    /// Forgets any load that has stopped.
    pub(crate) fn release(&mut self, now: Instant) {
        self.mark_busy(Duration::ZERO, now);
    }
}

/// `None` if a counter has started again.
fn rates(old: &ReplicaLoad, new: &ReplicaLoad, span: Duration) -> Option<Load> {
    let rate = |old: u64, new: u64| Some(new.checked_sub(old)? as f64 / span.as_secs_f64());
    Some(Load {
        bytes_in: rate(old.bytes_in, new.bytes_in)?,
        bytes_out: rate(old.bytes_out, new.bytes_out)?,
        requests: rate(old.requests, new.requests)?,
        disk_bytes: new.disk_bytes,
    })
}
