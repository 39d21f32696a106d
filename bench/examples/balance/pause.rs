//! How long a partition keeps a client waiting when it moves between cores.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use millrace_bench::cluster::{Cluster, Site, TOPIC, rows, until};
use millrace_bench::link::Link;
use millrace_bench::verdict::Verdict;
use millrace_bench::{Result, machine};
use millrace_protocol::ErrorCode;
use millrace_protocol::batch::BatchBuilder;
use millrace_protocol::messages::produce::{PartitionProduceData, TopicProduceData};
use millrace_protocol::messages::{MetadataRequest, ProduceRequest};

const MOVES: usize = 41;
/// How long the client is watched after each command's answer.
const AFTERMATH: Duration = Duration::from_millis(100);
const LIMIT: Duration = Duration::from_millis(10);

/// Writes one record after another to the only partition, so that one is always waiting.
struct Writer {
    link: Link,
    request: ProduceRequest,
}

impl Writer {
    fn connect(address: &str) -> Result<Self> {
        let mut link = Link::connect(address)?;
        let everything = MetadataRequest { topics: None, ..Default::default() };
        let topic = until("the topic is known", || Ok(link.call(&everything)?.topics.pop()))?;
        let mut batch = BatchBuilder::new();
        batch.push(-1, None, Some(&[0; 1024]), &[]);
        let partition_data = vec![PartitionProduceData { index: 0, records: Some(batch.finish()) }];
        let topic_data =
            vec![TopicProduceData { name: TOPIC.into(), topic_id: topic.topic_id, partition_data }];
        let request =
            ProduceRequest { acks: -1, timeout_ms: 30_000, topic_data, ..Default::default() };
        Ok(Self { link, request })
    }

    fn write(&mut self) -> Result<()> {
        match self.link.call(&self.request)?.responses[0].partition_responses[0].error_code {
            ErrorCode::NONE => Ok(()),
            code => Err(format!("a write was refused with {code:?}").into()),
        }
    }

    /// Gives each command in turn. Returns the longest acknowledgement around each, sorted.
    fn waits_around(
        &mut self,
        cluster: &Cluster<'_>,
        command: impl Fn(usize) -> String + Sync,
    ) -> Result<Vec<Duration>> {
        let (longest_us, is_over) = (AtomicU64::new(0), AtomicBool::new(false));
        let around = |number| {
            cluster.ask(&command(number)).map_err(|error| error.to_string())?;
            thread::sleep(AFTERMATH);
            // With no acknowledgement at all, the pause outlasted the look.
            Ok::<_, String>(match longest_us.swap(0, Ordering::Relaxed) {
                0 => AFTERMATH,
                longest => Duration::from_micros(longest),
            })
        };
        thread::scope(|scope| {
            let commands = scope.spawn(|| {
                let waits: std::result::Result<Vec<_>, _> = (0..MOVES).map(around).collect();
                is_over.store(true, Ordering::Relaxed);
                waits
            });
            while !is_over.load(Ordering::Relaxed) {
                let sent = Instant::now();
                self.write()?;
                longest_us.fetch_max(sent.elapsed().as_micros() as u64, Ordering::Relaxed);
            }
            let mut waits = commands.join().expect("the commands do not panic")?;
            waits.sort();
            Ok(waits)
        })
    }
}

fn median(label: &str, waits: &[Duration]) -> Duration {
    let (median, longest) = (waits[waits.len() / 2], waits[waits.len() - 1]);
    println!("{label:>22}: median {median:.2?}, longest {longest:.2?}");
    median
}

/// Each of `movers` names a check, and counts from the leader to the broker whose replica moves.
fn check_cluster(
    verdict: &mut Verdict,
    site: &Site,
    brokers: usize,
    movers: &[(&str, usize)],
) -> Result<()> {
    let [first, second] = machine::two_cpus()?;
    let mut cluster = Cluster::without_brokers(site, 1)?;
    (0..brokers)
        .try_for_each(|_| cluster.add_broker(&["--cores", &format!("{first},{second}")]))?;
    cluster.create(TOPIC, 1, brokers)?;
    let list = format!("LIST {TOPIC}/0");
    let listed = cluster.ask(&list)?;
    let leader = rows(&listed, "partitions")[0]["leader"].as_u64().ok_or("no leader")? as usize;
    let mut writer = Writer::connect(&cluster.brokers[leader - 1].address)?;
    until("the leader takes writes", || Ok(writer.write().ok()))?;

    median("no move", &writer.waits_around(&cluster, |_| list.clone())?);
    for (name, distance) in movers {
        let broker = (leader - 1 + distance) % brokers + 1;
        let to_core = |core| format!("MOVE {TOPIC} 0 BROKER {broker} CORE {}", core % 2);
        // So that every command that is measured changes the core.
        cluster.ask(&to_core(1))?;
        verdict.time_under(name, median(name, &writer.waits_around(&cluster, to_core)?), LIMIT);
    }
    Ok(())
}

pub(crate) fn check(verdict: &mut Verdict, site: &Site) -> Result<()> {
    check_cluster(verdict, site, 1, &[("sole replica's pause", 0)])?;
    check_cluster(verdict, site, 3, &[("leader's pause", 0), ("follower's pause", 1)])
}
