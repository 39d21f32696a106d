//! The load that brokers have reported, and the tables of brokers and cores that add it up.

use std::collections::{BTreeMap, HashMap};

use millrace_balancer::Load;
use millrace_metadata::{Broker, BrokerId, Cluster, CoreId, Partition, ReplicaId};

use super::Answer;
use super::answer::Cell;
use super::partitions::core_id;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Usage {
    /// Of each broker that has reported.
    pub free_bytes: BTreeMap<BrokerId, u64>,
    pub replicas: HashMap<ReplicaId, Load>,
    /// Why the balancer's last run failed.
    pub problem: Option<String>,
}

impl Usage {
    pub(crate) fn of(&self, replica: ReplicaId) -> Load {
        self.replicas.get(&replica).copied().unwrap_or_default()
    }

    /// The bytes that a move's new replicas have, and those that they need. `None` until the
    /// leader has reported.
    pub(crate) fn copied(&self, partition: &Partition) -> Option<[u64; 2]> {
        let size = |broker| partition.replica_on(broker).map_or(0, |it| self.of(it.id).disk_bytes);
        let whole = size(partition.leader.filter(|leader| self.free_bytes.contains_key(leader))?);
        let copied = partition.added().iter().map(|&broker| match partition.is_adding(broker) {
            true => size(broker).min(whole),
            false => whole,
        });
        Some([copied.sum(), whole * partition.added().len() as u64])
    }

    pub(super) fn cells(&self, broker: BrokerId, load: Load) -> [Cell; 4] {
        if !self.free_bytes.contains_key(&broker) {
            return [const { Cell::Unknown }; 4];
        }
        [
            Cell::Bytes(load.bytes_in.round() as u64),
            Cell::Bytes(load.bytes_out.round() as u64),
            Cell::Number(load.requests.round() as i64),
            Cell::Bytes(load.disk_bytes),
        ]
    }
}

pub(super) fn cores_of(broker: &Broker) -> impl Iterator<Item = (BrokerId, CoreId)> {
    (0..broker.cores).map(|core| (broker.id, CoreId(core)))
}

#[derive(Clone, Copy, Default)]
struct Total {
    replicas: usize,
    leaders: usize,
    load: Load,
}

/// What each core holds, and each broker under `None`.
pub(super) struct Totals<'a> {
    usage: &'a Usage,
    totals: BTreeMap<(BrokerId, Option<CoreId>), Total>,
}

impl<'a> Totals<'a> {
    pub(super) fn of(cluster: &Cluster, usage: &'a Usage) -> Self {
        let mut totals = BTreeMap::<_, Total>::new();
        for partition in cluster.topics_unsorted().flat_map(|topic| topic.partitions()) {
            for replica in &partition.replicas {
                for core in [None, Some(replica.core)] {
                    let total = totals.entry((replica.broker, core)).or_default();
                    total.replicas += 1;
                    total.leaders += usize::from(partition.leader == Some(replica.broker));
                    total.load = total.load + usage.of(replica.id);
                }
            }
        }
        Self { usage, totals }
    }

    fn cells(&self, broker: BrokerId, core: Option<CoreId>) -> impl Iterator<Item = Cell> {
        let total = self.totals.get(&(broker, core)).copied().unwrap_or_default();
        let counts = [total.replicas, total.leaders].map(Cell::count);
        counts.into_iter().chain(self.usage.cells(broker, total.load))
    }

    pub(super) fn brokers<'b>(
        &self,
        answer: Answer,
        brokers: impl IntoIterator<Item = &'b Broker>,
    ) -> Answer {
        let rows = brokers.into_iter().map(|broker| {
            let state = match broker {
                _ if broker.is_released() => "released",
                _ if broker.is_fenced() && broker.is_leaving() => "down,leaving",
                _ if broker.is_fenced() => "down",
                _ if broker.is_handing_over() => "stopping",
                _ if broker.is_leaving() => "leaving",
                _ => "alive",
            };
            let mut row = vec![
                Cell::Number(broker.id.0.into()),
                Cell::text(&broker.client_address),
                broker.rack.as_ref().map_or(Cell::Empty, Cell::text),
                Cell::text(state),
                Cell::count(broker.cores.into()),
            ];
            row.extend(self.cells(broker.id, None));
            let free = self.usage.free_bytes.get(&broker.id).copied();
            row.extend([
                free.map_or(Cell::Unknown, Cell::Bytes),
                Cell::Flag(broker.is_nearly_full()),
            ]);
            row
        });
        let columns = [
            &["id", "address", "rack", "state", "cores"][..],
            &TOTALS,
            &["free_bytes", "nearly_full"],
        ];
        answer.wide_table("brokers", &columns.concat(), rows)
    }

    pub(super) fn cores(
        &self,
        answer: Answer,
        cores: impl IntoIterator<Item = (BrokerId, CoreId)>,
    ) -> Answer {
        let rows = cores.into_iter().map(|(broker, core)| {
            [core_id(broker, core)].into_iter().chain(self.cells(broker, Some(core))).collect()
        });
        answer.wide_table("cores", &[&["id"][..], &TOTALS].concat(), rows)
    }
}

const TOTALS: [&str; 6] =
    ["replicas", "leaders", "bytes_in", "bytes_out", "requests", "disk_bytes"];
