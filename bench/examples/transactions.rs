//! What a transaction costs: its commit, and the whole of it beside the same records without one.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use bytes::Bytes;
use clap::Parser;
use futures_util::future::try_join_all;
use millrace_bench::broker::Broker;
use millrace_bench::verdict::Verdict;
use millrace_bench::{Result, build, machine};
use millrace_client::{
    Admin, Client, Consumer, ConsumerConfig, Isolation, NewTopic, Producer, ProducerConfig, Record,
    TopicPartition, TransactionalProducer,
};

const PARTITIONS: i32 = 4;
const RECORD_BYTES: usize = 1024;
const COMMIT_LIMIT: Duration = Duration::from_millis(10);
/// How long reading back may go without a record.
const PATIENCE: Duration = Duration::from_secs(30);

/// Runs transactions back to back, each with a record for four partitions, and fails unless the
/// commit's p99 is under 10 ms.
#[derive(Debug, Parser)]
#[command(name = "transactions")]
struct Flags {
    /// Any Kafka-protocol brokers to measure, in place of one that is started here
    #[arg(conflicts_with_all = ["broker", "disk"])]
    address: Option<String>,
    /// The broker program [default: this checkout's, built for release]
    #[arg(long, value_name = "PATH")]
    broker: Option<PathBuf>,
    /// A directory on the disk to use
    #[arg(long, value_name = "DIRECTORY")]
    disk: Option<PathBuf>,
    /// Measured rounds with transactions, each followed by one without
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Rounds of each kind that come first, and are not measured
    #[arg(long, value_name = "ROUNDS", default_value_t = 1)]
    warm_up: u16,
    /// Transactions in a round
    #[arg(long, default_value_t = 2000, value_parser = clap::value_parser!(u32).range(1..))]
    count: u32,
}

#[derive(Debug, Default)]
struct Times(Vec<Duration>);

impl Times {
    fn percentile(&mut self, percent: usize) -> Duration {
        self.0.sort_unstable();
        self.0[(self.0.len() * percent).div_ceil(100) - 1]
    }

    fn row(&mut self, name: &str) -> String {
        let [p50, p99, max] = [50, 99, 100].map(|it| self.percentile(it).as_secs_f64() * 1e3);
        format!("{name:24}{p50:9.3}{p99:9.3}{max:9.3}")
    }

    /// How many fit in a second, back to back.
    fn rate(&self) -> f64 {
        self.0.len() as f64 / self.0.iter().sum::<Duration>().as_secs_f64()
    }
}

#[derive(Debug, Default)]
struct Figures {
    commit: Times,
    /// With any wait for the last transaction's markers, which its commit leaves out.
    whole: Times,
    plain: Times,
}

struct Load {
    transactional: TransactionalProducer,
    plain: Producer,
    records: Vec<Record>,
}

impl Load {
    async fn round(&mut self, count: u32, figures: &mut Figures) -> Result<()> {
        for _ in 0..count {
            let begun = Instant::now();
            let transaction = self.transactional.begin().await?;
            try_join_all(self.records.iter().map(|it| transaction.send(it.clone()))).await?;
            let acknowledged = Instant::now();
            transaction.commit().await?;
            figures.commit.0.push(acknowledged.elapsed());
            figures.whole.0.push(begun.elapsed());
        }
        for _ in 0..count {
            let begun = Instant::now();
            try_join_all(self.records.iter().map(|it| self.plain.send(it.clone()))).await?;
            figures.plain.0.push(begun.elapsed());
        }
        Ok(())
    }
}

/// How many records a reader of committed ones finds.
async fn read_back(client: &Client, topic: &str) -> Result<u64> {
    let partitions = Vec::from_iter((0..PARTITIONS).map(|it| TopicPartition::new(topic, it)));
    let ends = Consumer::new(client, ConsumerConfig::new())?.end_offsets(&partitions).await?;
    let mut consumer =
        Consumer::new(client, ConsumerConfig::new().isolation(Isolation::Committed))?;
    consumer.assign(partitions.clone()).await?;
    let (mut found, mut progressed) = (0, Instant::now());
    for (partition, end) in partitions.iter().zip(ends) {
        while consumer.position(partition).await? < end && progressed.elapsed() < PATIENCE {
            if let count @ 1.. = consumer.poll(Duration::from_millis(20)).await?.len() {
                (found, progressed) = (found + count as u64, Instant::now());
            }
        }
    }
    Ok(found)
}

async fn measure(flags: &Flags, address: &str) -> Result<Verdict> {
    let client = Client::connect(address).await?;
    let (admin, topic) = (Admin::new(&client), format!("transactions-{:08x}", fastrand::u32(..)));
    let transactional = TransactionalProducer::init(&client, &topic, ProducerConfig::new()).await?;
    admin.create_topic(NewTopic::new(&topic).partitions(PARTITIONS)).await?;
    let value = Bytes::from_iter((0..RECORD_BYTES).map(|_| fastrand::u8(..)));
    let record = |partition| Record::new(&*topic, value.clone()).partition(partition);
    let plain = Producer::new(&client, ProducerConfig::new())?;
    let mut load = Load { transactional, plain, records: (0..PARTITIONS).map(record).collect() };

    for _ in 0..flags.warm_up {
        load.round(flags.count, &mut Figures::default()).await?;
    }
    let (mut figures, stolen) = (Figures::default(), machine::stolen_time());
    for _ in 0..flags.rounds {
        load.round(flags.count, &mut figures).await?;
    }
    let Figures { commit, whole, plain } = &mut figures;
    println!("{:24}{:>9}{:>9}{:>9}{:>12}", "Milliseconds", "p50", "p99", "max", "a second");
    println!("{}", commit.row("Commit"));
    println!("{}{:12.0}", whole.row("Whole transaction"), whole.rate());
    println!("{}{:12.0}", plain.row("Without a transaction"), plain.rate());
    if let Some((before, after)) = stolen.zip(machine::stolen_time()) {
        println!("A hypervisor withheld the CPUs for {:?}", after - before);
    }

    let mut verdict = Verdict::default();
    verdict.time_under("commit p99", commit.percentile(99), COMMIT_LIMIT);
    let rounds = 2 * (u64::from(flags.warm_up) + u64::from(flags.rounds));
    let sent = rounds * u64::from(flags.count) * PARTITIONS as u64;
    let found = read_back(&client, &topic).await?;
    verdict.add("read back", found == sent, format_args!("{found} of {sent} records"));
    admin.delete_topic(&topic).await?;
    Ok(verdict)
}

async fn run(flags: Flags) -> Result<Verdict> {
    let [broker_cpu, client_cpu] = machine::two_cpus()?;
    if let Some(address) = &flags.address {
        machine::pin(client_cpu)?;
        return measure(&flags, address).await;
    }
    let program = flags.broker.clone().map_or_else(|| build::release("broker"), Ok)?;
    let directory = machine::directory_on_disk(flags.disk.as_deref())?;
    let broker = Broker::start(&program, &directory.path().join("data"), broker_cpu)?;
    machine::pin(client_cpu)?;
    let verdict = measure(&flags, &broker.address).await?;
    broker.stop()?;
    Ok(verdict)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    Verdict::conclude(run(Flags::parse()).await)
}
