//! The balancer's loop, with brokers that only report and catch up.

use std::sync::Mutex;

use millrace_metadata::message::LoadReport;
use millrace_metadata::{IsrChange, Partition};
use tokio::task::JoinSet;

use super::quorum::{leader, three};
use super::*;
use crate::balancing::surveys::is_nearly_full;
use crate::console::Host;

const GIB: u64 = 1 << 30;

struct Broker {
    link: Link,
    /// `None` takes calls and never answers them.
    report: Arc<Mutex<Option<LoadReport>>>,
    _listener: JoinSet<std::convert::Infallible>,
}

fn disk(free_gib: u64, total_gib: u64) -> LoadReport {
    LoadReport { free_bytes: free_gib * GIB, total_bytes: total_gib * GIB, replicas: Vec::new() }
}

impl Broker {
    async fn join(site: &Site, directory: u8, report: Option<LoadReport>) -> Self {
        let (own, report) = (Site::new(), Arc::new(Mutex::new(report)));
        let (mut tasks, internal_address, shared) = (JoinSet::new(), own.address(), report.clone());
        tasks.spawn(listener::serve(listener::adopt(own.listener).unwrap(), move |stream, _| {
            let report = shared.lock().unwrap().clone();
            answer_observer(Proved::without_proof(stream), async |_| match report {
                Some(report) => Some(FromBroker::Load(report)),
                None => std::future::pending().await,
            })
        }));
        let config = LinkConfig { internal_address, ..site.broker(directory) };
        Self { link: Link::connect(config).await.unwrap(), report, _listener: tasks }
    }

    fn partitions(&self) -> Vec<Partition> {
        self.link.cluster().borrow().topic("t").unwrap().partitions().to_vec()
    }

    /// Brings every live replica of `t` into its ISR, as its leader would, until all are as wanted.
    async fn catch_up_until(&self, is_wanted: impl Fn(&[Partition]) -> bool) {
        let catching_up = async {
            loop {
                let cluster = self.link.cluster().borrow().clone();
                let topic = cluster.topic("t").unwrap();
                let changes = topic.partitions().iter().filter_map(|partition| {
                    let brokers =
                        partition.replicas.iter().filter_map(|it| cluster.broker(it.broker));
                    let isr = brokers.filter(|it| it.is_alive()).map(|it| (it.id, it.epoch));
                    let change = IsrChange {
                        topic: topic.id,
                        index: partition.index,
                        leader: partition.replica_on(partition.leader?)?.id,
                        leader_epoch: partition.leader_epoch,
                        partition_epoch: partition.epoch,
                        isr: isr.collect(),
                    };
                    (change.isr.len() > partition.isr.len()).then_some(change)
                });
                let _ = self.link.admin().change_isr(changes.collect()).await;
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        tokio::select! {
            () = eventually(|| is_wanted(&self.partitions())) => {}
            () = catching_up => {}
        }
    }
}

async fn command(observer: &Observer, line: &str) -> String {
    let answer = observer.command(line.into(), console::channel().0).await;
    assert!(answer.is_ok(), "{answer}");
    answer.to_string()
}

fn is_on(partition: &Partition, brokers: [i32; 3]) -> bool {
    !partition.is_moving()
        && partition.replicas.len() == 3
        && brokers.iter().all(|&id| partition.isr.contains(&BrokerId(id)))
}

#[tokio::test]
async fn a_new_leader_finishes_the_moves_under_the_same_policy() {
    let (sites, mut observers) = three().await;
    let first = Broker::join(&sites[0], 1, Some(disk(50, 100))).await;
    create(&first.link, "t", 4).await;
    command(&observers[1], "BALANCE POLICY count").await;
    let _second = Broker::join(&sites[0], 2, Some(disk(50, 100))).await;
    eventually(|| first.partitions().iter().any(Partition::is_moving)).await;

    let lost = leader(&observers).await;
    observers.remove(lost).shutdown().await;
    let _third = Broker::join(&sites[(lost + 1) % 3], 3, Some(disk(50, 100))).await;
    first.catch_up_until(|all| all.iter().all(|partition| is_on(partition, [1, 2, 3]))).await;
    assert_eq!(observers[0].cluster().balancing().policy, "count");
    assert!(command(&observers[0], "BALANCE HISTORY").await.contains("t/0"));
}

#[tokio::test]
async fn a_stuck_broker_holds_up_neither_reports_nor_moves() {
    let site = Site::new();
    let observer = site.start().await;
    let stuck = Broker::join(&site, 1, None).await;
    create(&stuck.link, "t", 2).await;
    let others = [
        Broker::join(&site, 2, Some(disk(50, 100))).await,
        Broker::join(&site, 3, Some(disk(50, 100))).await,
    ];
    stuck.catch_up_until(|all| all.iter().all(|partition| is_on(partition, [1, 2, 3]))).await;

    for (free_gib, is_full) in [(1, true), (50, false)] {
        *others[1].report.lock().unwrap() = Some(disk(free_gib, 100));
        let broker = || observer.cluster().broker(BrokerId(3)).unwrap().clone();
        eventually(|| broker().is_nearly_full() == is_full).await;
    }
    let reported = observer.node().usage().await.free_bytes;
    assert_eq!(Vec::from_iter(reported.into_keys()), [BrokerId(2), BrokerId(3)]);
}

#[tokio::test]
async fn a_dead_brokers_replicas_are_rebuilt_after_the_grace_period() {
    let site = Site::new();
    let balancer = BalancerConfig { policy: None, grace: Duration::from_millis(100) };
    let config = ObserverConfig { balancer, ..site.config(site.directory.path()) };
    let _observer = Observer::start(config).await.unwrap();
    let mut brokers = Vec::new();
    for directory in 1..=4 {
        brokers.push(Broker::join(&site, directory, Some(disk(50, 100))).await);
    }
    create(&brokers[0].link, "t", 4).await;
    brokers.remove(1);
    brokers[0].catch_up_until(|all| all.iter().all(|partition| is_on(partition, [1, 3, 4]))).await;
}

#[tokio::test]
async fn a_plan_changes_nothing_and_a_paused_balancer_begins_nothing() {
    let site = Site::new();
    let observer = site.start().await;
    let first = Broker::join(&site, 1, Some(disk(50, 100))).await;
    create(&first.link, "t", 1).await;
    command(&observer, "BALANCE PAUSE").await;
    let _second = Broker::join(&site, 2, Some(disk(50, 100))).await;

    assert!(command(&observer, "BALANCE PLAN").await.contains("t/0  replicas 1 -> 1,2"));
    assert!(command(&observer, "BALANCE").await.contains("moves: none"));
    assert_eq!(observer.cluster().topic("t").unwrap().partitions()[0].replicas.len(), 1);
    command(&observer, "RESUME").await;
    eventually(|| first.partitions()[0].is_moving()).await;
}

#[tokio::test]
async fn the_policy_flag_is_said_once_at_start() {
    let site = Site::new();
    let start = async |policy: Option<&str>| {
        let balancer = BalancerConfig { policy: policy.map(String::from), ..Default::default() };
        Observer::start(ObserverConfig { balancer, ..site.config(site.directory.path()) }).await
    };
    let observer = start(Some("count")).await.unwrap();
    let _link = site.link(1).await;
    eventually(|| observer.cluster().balancing().policy == "count").await;
    observer.shutdown().await;

    let observer = start(None).await.unwrap();
    command(&observer, "BALANCE").await;
    assert_eq!(observer.cluster().balancing().policy, "count");
    observer.shutdown().await;

    let observer = start(Some("load")).await.unwrap();
    eventually(|| observer.cluster().balancing().policy == "load").await;
}

#[test]
fn nearly_full_scales_with_the_disk_and_does_not_flap() {
    // Whether it is, if it was not and if it was.
    for (free_gib, total_gib, expected) in [
        (20, 4000, [false, false]),
        (7, 4000, [false, true]),
        (4, 4000, [true, true]),
        (4, 40, [false, false]),
        (3, 40, [false, true]),
        (1, 40, [true, true]),
        (0, 0, [false, true]),
    ] {
        let verdicts = [false, true].map(|was| is_nearly_full(&disk(free_gib, total_gib), was));
        assert_eq!(verdicts, expected, "{free_gib} of {total_gib} GiB");
    }
}
