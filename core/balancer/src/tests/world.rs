//! A real cluster's metadata, with make-believe brokers that report load and finish copies.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use millrace_metadata::message::{LoadReport, ReplicaLoad};
use millrace_metadata::*;
use millrace_protocol::TopicId;

use super::seconds;
use crate::{Balancer, Config, Policy, Registry};

pub(super) const GRACE: Duration = seconds(100);
pub(super) const DISK_BYTES: u64 = 1000 << 30;

pub(super) struct World {
    pub(super) cluster: Cluster,
    pub(super) balancer: Balancer,
    pub(super) policy: Arc<dyn Policy>,
    pub(super) now: Instant,
    pub(super) random: fastrand::Rng,
    /// Requests a second at the leader. A follower has a third as many.
    pub(super) rates: BTreeMap<PartitionKey, f64>,
    pub(super) sizes: BTreeMap<PartitionKey, u64>,
    /// What else is on each disk.
    pub(super) clutter: BTreeMap<BrokerId, u64>,
    /// Each report is off by up to this share.
    pub(super) noise: f64,
    /// The chance that a replica which is behind catches up in a given second.
    pub(super) pace: f64,
    /// Alive, but never catching up.
    pub(super) stuck: BTreeSet<BrokerId>,
    requests: BTreeMap<ReplicaId, f64>,
    ticks: u64,
}

pub(super) type Taken = Vec<(Rearrangement, String)>;

impl World {
    /// With a broker for each core count.
    pub(super) fn new(policy: &str, cores: &[u16]) -> Self {
        let mut world = Self {
            cluster: Cluster::default(),
            balancer: balancer(),
            policy: Registry::default().get(policy).unwrap(),
            now: Instant::now(),
            random: fastrand::Rng::with_seed(0),
            rates: BTreeMap::new(),
            sizes: BTreeMap::new(),
            clutter: BTreeMap::new(),
            noise: 0.0,
            pace: 1.0,
            stuck: BTreeSet::new(),
            requests: BTreeMap::new(),
            ticks: 0,
        };
        world.apply(Command::Found(ClusterId([7; 16])));
        cores.iter().for_each(|&cores| _ = world.join(cores, None));
        world
    }

    pub(super) fn apply(&mut self, command: Command) -> Outcome {
        self.cluster.apply(&command).outcome
    }

    /// As when another observer takes the lead.
    pub(super) fn replace_balancer(&mut self) {
        self.balancer = balancer();
    }

    pub(super) fn join(&mut self, cores: u16, rack: Option<&str>) -> BrokerId {
        let number = self.cluster.brokers().len() as u8 + 1;
        self.apply(Command::Register(Registration {
            cluster_id: None,
            broker_id: None,
            directory: DirectoryId([number; 16]),
            incarnation: Incarnation([number; 16]),
            reconnecting: false,
            client_address: Address::new("localhost", 9000 + u16::from(number)),
            internal_address: Address::new("localhost", 10_000 + u16::from(number)),
            rack: rack.map(Into::into),
            cores,
            was_cut: false,
            listeners: Vec::new(),
        }));
        assert!(self.cluster.is_alive(BrokerId(number.into())));
        BrokerId(number.into())
    }

    pub(super) fn create(
        &mut self,
        name: &str,
        partitions: i32,
        replicas: Option<i16>,
    ) -> Vec<PartitionKey> {
        let layout = Layout::Counts { partitions, replication_factor: replicas };
        self.create_as(name, layout)
    }

    pub(super) fn create_on(&mut self, name: &str, brokers: &[&[i32]]) -> Vec<PartitionKey> {
        let assignments = brokers.iter().zip(0..).map(|(brokers, partition)| Assignment {
            partition,
            brokers: brokers.iter().copied().map(BrokerId).collect(),
        });
        self.create_as(name, Layout::Assigned(assignments.collect()))
    }

    fn create_as(&mut self, name: &str, layout: Layout) -> Vec<PartitionKey> {
        let id = TopicId([self.cluster.topics().len() as u8 + 1; 16]);
        let topics = vec![(id, NewTopic { layout, ..NewTopic::new(name, 1) })];
        self.apply(Command::CreateTopics { topics, validate_only: false });
        let width = self.cluster.topic(name).unwrap().width();
        (0..width).map(|index| PartitionKey { topic: id, index }).collect()
    }

    pub(super) fn set_alive(&mut self, broker: BrokerId, is_alive: bool) {
        let epoch = self.cluster.broker(broker).unwrap().epoch;
        self.apply(match is_alive {
            true => Command::Unfence { broker, epoch },
            false => Command::Fence { broker, epoch },
        });
    }

    pub(super) fn set_paused(&mut self, is_paused: bool) {
        self.apply(Command::SetBalancing(Balancing { is_paused, ..Balancing::default() }));
    }

    pub(super) fn mark(&mut self, partition: PartitionKey, broker: BrokerId) {
        let leader_epoch = self.partition(partition).leader_epoch;
        self.apply(Command::MarkUnavailable(vec![Mark { partition, broker, leader_epoch }]));
    }

    /// Where it is.
    pub(super) fn pin(&mut self, partition: PartitionKey) {
        let target = self.partition(partition).target().into_iter().map(|broker| (broker, None));
        let step = Step::Replicas(target.collect());
        self.apply(Command::Rearrange(vec![Rearrangement {
            partition,
            epoch: None,
            step,
            is_manual: true,
        }]));
    }

    pub(super) fn partition(&self, key: PartitionKey) -> &Partition {
        self.cluster.partition(key).unwrap()
    }

    pub(super) fn partitions(&self) -> impl Iterator<Item = (PartitionKey, &Partition)> {
        self.cluster.topics().flat_map(|topic| {
            topic
                .partitions()
                .iter()
                .map(|it| (PartitionKey { topic: topic.id, index: it.index }, it))
        })
    }

    pub(super) fn replicas_on(&self, broker: BrokerId) -> usize {
        self.cluster.replicas_on(broker).count()
    }

    pub(super) fn leaders_on(&self, broker: BrokerId) -> usize {
        self.partitions().filter(|(_, partition)| partition.leader == Some(broker)).count()
    }

    fn rate(&self, key: PartitionKey, broker: BrokerId) -> f64 {
        let rate = self.rates.get(&key).copied().unwrap_or(0.0);
        if self.partition(key).leader == Some(broker) { rate } else { rate / 3.0 }
    }

    /// The replicas and the true load on each of a broker's cores.
    pub(super) fn cores(&self, broker: BrokerId) -> Vec<(usize, f64)> {
        let mut cores = vec![(0, 0.0); self.cluster.broker(broker).unwrap().cores.into()];
        for (key, partition) in self.partitions() {
            if let Some(replica) = partition.replica_on(broker) {
                let (count, load) = &mut cores[usize::from(replica.core.0)];
                (*count, *load) = (*count + 1, *load + self.rate(key, broker));
            }
        }
        cores
    }

    pub(super) fn free_bytes(&self, broker: BrokerId) -> u64 {
        let held = self
            .partitions()
            .filter(|(_, it)| it.replica_on(broker).is_some() && !it.is_adding(broker));
        let used: u64 = held.filter_map(|(key, _)| self.sizes.get(&key)).sum();
        DISK_BYTES.strict_sub(used + self.clutter.get(&broker).unwrap_or(&0))
    }

    /// Gives the steps taken, none of which the metadata may refuse.
    pub(super) fn run(&mut self, time: Duration) -> Taken {
        let mut taken = Vec::new();
        for _ in 0..time.as_secs() {
            self.now += seconds(1);
            self.ticks += 1;
            if self.ticks.is_multiple_of(2) {
                self.report();
            }
            self.catch_up();
            for round in 0.. {
                assert!(round < 100, "the steps do not end: {:?}", &taken[taken.len() - 6..]);
                let steps = self.poll();
                if steps.is_empty() {
                    break;
                }
                let command = Command::Rearrange(steps.iter().map(|it| it.0.clone()).collect());
                assert_eq!(self.apply(command), Outcome::Rearranged(vec![Ok(()); steps.len()]));
                taken.extend(steps);
            }
        }
        taken
    }

    pub(super) fn poll(&mut self) -> Taken {
        let steps = self.balancer.poll(&self.cluster, &*self.policy, self.now).unwrap();
        let partitions = BTreeSet::from_iter(steps.iter().map(|(step, _)| step.partition));
        assert_eq!(partitions.len(), steps.len());
        assert!(self.balancer.deadline().is_some_and(|deadline| deadline > self.now));
        steps
    }

    fn report(&mut self) {
        let cluster = self.cluster.clone();
        for broker in cluster.brokers().filter(|it| it.is_alive()).map(|it| it.id) {
            let replicas = cluster.replicas_on(broker).map(|(topic, partition, replica)| {
                let key = PartitionKey { topic: topic.id, index: partition.index };
                let is_in_sync = partition.isr.contains(&broker);
                let error = 1.0 + self.noise * (2.0 * self.random.f64() - 1.0);
                let added = if is_in_sync { 2.0 * self.rate(key, broker) * error } else { 0.0 };
                let requests = self.requests.entry(replica.id).or_default();
                *requests += added;
                ReplicaLoad {
                    replica: replica.id,
                    bytes_in: if self.stuck.contains(&broker) { 0 } else { self.ticks },
                    bytes_out: 0,
                    requests: *requests as u64,
                    disk_bytes: self.sizes.get(&key).filter(|_| is_in_sync).copied().unwrap_or(0),
                }
            });
            let replicas = replicas.collect();
            let report = LoadReport {
                free_bytes: self.free_bytes(broker),
                total_bytes: DISK_BYTES,
                replicas,
            };
            self.balancer.handle_load(broker, &report, self.now);
        }
    }

    fn catch_up(&mut self) {
        let (cluster, mut changes) = (&self.cluster, Vec::new());
        for topic in cluster.topics() {
            for partition in topic.partitions().iter().filter(|it| it.isr.len() < it.replicas.len())
            {
                let Some(leader) = partition.leader.and_then(|id| partition.replica_on(id)) else {
                    continue;
                };
                let brokers = partition.replicas.iter().filter_map(|it| cluster.broker(it.broker));
                let members = brokers.filter(|it| {
                    partition.isr.contains(&it.id)
                        || it.is_alive()
                            && !self.stuck.contains(&it.id)
                            && self.random.f64() < self.pace
                });
                let isr = Vec::from_iter(members.map(|it| (it.id, it.epoch)));
                changes.extend((isr.len() > partition.isr.len()).then_some(IsrChange {
                    topic: topic.id,
                    index: partition.index,
                    leader: leader.id,
                    leader_epoch: partition.leader_epoch,
                    partition_epoch: partition.epoch,
                    isr,
                }));
            }
        }
        self.apply(Command::ChangeIsr(changes));
    }
}

fn balancer() -> Balancer {
    Balancer::new(Config { grace: GRACE, ..Config::default() })
}

pub(super) fn copies(taken: &Taken) -> usize {
    taken.iter().filter(|(it, _)| matches!(it.step, Step::Replicas(_))).count()
}
