//! The planning benchmark: 100,000 partitions on 100 brokers of 32 cores, and then one broker more.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use millrace_balancer::{Balancer, Config, Plan, Policy, Registry};
use millrace_bench::Result;
use millrace_bench::verdict::Verdict;
use millrace_metadata::message::{LoadReport, ReplicaLoad};
use millrace_metadata::{
    Address, BrokerId, Cluster, ClusterId, Command, DirectoryId, Incarnation, NewTopic, Outcome,
    Rearrangement, Registration, Step,
};
use millrace_protocol::TopicId;

const BROKERS: u8 = 100;
const CORES: u16 = 32;
const PARTITIONS: i32 = 100_000;
const REPLICAS: usize = 3 * PARTITIONS as usize;

const TIME_LIMIT: Duration = Duration::from_secs(1);
const MOVE_LIMIT: f64 = 1.2;

struct Scenario {
    name: &'static str,
    topics: i32,
    /// Racks of equal size, or none.
    racks: u8,
    /// The share of partitions with load, whose rates range over two orders of magnitude.
    hot_share: f64,
}

const SCENARIOS: [Scenario; 4] = [
    Scenario { name: "idle", topics: 1000, racks: 0, hot_share: 0.0 },
    Scenario { name: "wide", topics: 10, racks: 0, hot_share: 0.0 },
    Scenario { name: "racks", topics: 10_000, racks: 5, hot_share: 0.0 },
    Scenario { name: "busy", topics: 1000, racks: 0, hot_share: 0.3 },
];

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    Verdict::conclude(measure())
}

fn measure() -> Result<Verdict> {
    let mut verdict = Verdict::default();
    let registry = Registry::default();
    for scenario in &SCENARIOS {
        let cluster = found(scenario);
        for policy in registry.names().into_iter().filter_map(|name| registry.get(name)) {
            let name = format!("{} {}", policy.name(), scenario.name);
            let mut site = Site::new(scenario, cluster.clone(), &*policy)?;
            let mut slowest = site.settle()?;
            join(&mut site.cluster, scenario, BROKERS);
            let (plan, time) = site.plan()?;
            slowest = slowest.max(time);
            verdict.time_under(&format!("{name} time"), slowest, TIME_LIMIT);

            let least = REPLICAS / usize::from(BROKERS + 1);
            let copies = site.copies(&plan);
            let (all, filled) =
                (copies.len(), copies.iter().filter(|id| id.0 > BROKERS.into()).count());
            let ratio = all as f64 / least as f64;
            let steps = plan.moves.len();
            let measured = format!(
                "{all} copies, {ratio:.2} times the least (limit {MOVE_LIMIT}), in {steps} steps"
            );
            verdict.add(&format!("{name} moves"), filled >= least && ratio <= MOVE_LIMIT, measured);
        }
    }
    Ok(verdict)
}

fn found(scenario: &Scenario) -> Cluster {
    let mut cluster = Cluster::default();
    cluster.apply(&Command::Found(ClusterId([1; 16])));
    (0..BROKERS).for_each(|number| join(&mut cluster, scenario, number));
    let topics = (1..=scenario.topics).map(|number| {
        let topic = NewTopic::new(format!("topic{number}"), PARTITIONS / scenario.topics);
        (TopicId(i128::from(number).to_be_bytes()), topic)
    });
    let topics = Vec::from_iter(topics);
    for half in topics.chunks(topics.len() / 2) {
        cluster.apply(&Command::CreateTopics { topics: half.to_vec(), validate_only: false });
    }
    assert_eq!(cluster.topics().map(|topic| topic.width()).sum::<i32>(), PARTITIONS);
    cluster
}

fn join(cluster: &mut Cluster, scenario: &Scenario, number: u8) {
    let host = format!("broker{number}");
    cluster.apply(&Command::Register(Registration {
        cluster_id: None,
        broker_id: None,
        directory: DirectoryId([number; 16]),
        incarnation: Incarnation([number; 16]),
        reconnecting: false,
        client_address: Address::new(&host, 9092),
        internal_address: Address::new(&host, 9093),
        rack: number.checked_rem(scenario.racks).map(|rack| format!("rack{rack}")),
        cores: CORES,
        was_cut: false,
        listeners: Vec::new(),
    }));
}

struct Site<'a> {
    cluster: Cluster,
    balancer: Balancer,
    policy: &'a dyn Policy,
    now: Instant,
}

impl<'a> Site<'a> {
    /// With every broker's load known.
    fn new(scenario: &Scenario, cluster: Cluster, policy: &'a dyn Policy) -> Result<Self> {
        let (mut balancer, mut now) = (Balancer::new(Config::default()), Instant::now());
        balancer.poll(&cluster, policy, now)?;
        for seconds in [0, 2] {
            now += Duration::from_secs(seconds);
            for (broker, report) in reports(&cluster, scenario, seconds) {
                balancer.handle_load(broker, &report, now);
            }
        }
        Ok(Self { cluster, balancer, policy, now })
    }

    fn plan(&mut self) -> Result<(Plan, Duration)> {
        let start = Instant::now();
        let plan = self.balancer.plan(&self.cluster, self.policy, self.now)?;
        Ok((plan, start.elapsed()))
    }

    /// Carries out plans until none is left, so that the next is due to the new broker alone. A
    /// copy counts as done once it has begun. Gives the longest time that a plan took.
    fn settle(&mut self) -> Result<Duration> {
        let mut slowest = Duration::ZERO;
        for _ in 0..10 {
            let (plan, time) = self.plan()?;
            slowest = slowest.max(time);
            if plan.moves.is_empty() {
                return Ok(slowest);
            }
            let mut steps = Vec::from_iter(plan.moves.into_iter().map(|each| Rearrangement {
                partition: each.partition,
                epoch: None,
                step: each.step,
                is_manual: false,
            }));
            steps.dedup_by_key(|step| step.partition);
            let all_done = Outcome::Rearranged(vec![Ok(()); steps.len()]);
            if self.cluster.apply(&Command::Rearrange(steps)).outcome != all_done {
                return Err("the metadata refused a step".into());
            }
        }
        Err("the plans do not end".into())
    }

    /// The broker that each new replica goes to.
    fn copies(&self, plan: &Plan) -> Vec<BrokerId> {
        let mut copies = Vec::new();
        for each in &plan.moves {
            if let (Step::Replicas(target), Some(old)) =
                (&each.step, self.cluster.partition(each.partition))
            {
                copies.extend(
                    target.iter().map(|it| it.0).filter(|&id| old.replica_on(id).is_none()),
                );
            }
        }
        copies
    }
}

/// The counters after so many seconds.
fn reports(cluster: &Cluster, scenario: &Scenario, seconds: u64) -> BTreeMap<BrokerId, LoadReport> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut reports = BTreeMap::<_, LoadReport>::new();
    for partition in cluster.topics().flat_map(|topic| topic.partitions()) {
        let is_hot = random.f64() < scenario.hot_share;
        let appends = if is_hot { (20.0 * 100_f64.powf(random.f64())) as u64 * seconds } else { 0 };
        for replica in &partition.replicas {
            let reads = if partition.leader == Some(replica.broker) { 3 * appends } else { 0 };
            let report = reports.entry(replica.broker).or_default();
            (report.free_bytes, report.total_bytes) = (5 << 40, 8 << 40);
            report.replicas.push(ReplicaLoad {
                replica: replica.id,
                bytes_in: 4096 * appends,
                bytes_out: 4096 * reads,
                requests: appends + reads,
                disk_bytes: 1 << 30,
            });
        }
    }
    reports
}
