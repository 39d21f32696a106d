//! The Rust client's side of the benchmark, at its default settings.

use std::collections::VecDeque;
use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use clap::{Args, ValueEnum};
use futures_util::FutureExt;
use millrace_bench::Result;
use millrace_client::{
    Bytes, Client, Compression, Consumer, ConsumerConfig, OffsetReset, Producer, ProducerConfig,
    Record, TopicPartition,
};

/// How many different values the records go through.
pub(crate) const VALUES: usize = 4096;
/// A record's key is the start of its value.
const KEY_BYTES: usize = 8;
const REAP_EVERY: usize = 1024;

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum Role {
    Produce,
    Consume,
}

/// The values come on standard input.
#[derive(Debug, Args)]
pub(crate) struct Job {
    role: Role,
    address: String,
    topic: String,
    partitions: i32,
    records: usize,
    record_bytes: usize,
    codec: Compression,
}

pub(crate) async fn run(job: Job) -> Result<()> {
    let mut pool = vec![0; VALUES * job.record_bytes];
    std::io::stdin().read_exact(&mut pool)?;
    let client = Client::connect(job.address.as_str()).await?;
    match job.role {
        Role::Produce => produce(&client, &job, pool.into()).await,
        Role::Consume => consume(&client, &job).await,
    }
}

async fn produce(client: &Client, job: &Job, pool: Bytes) -> Result<()> {
    let producer = Producer::new(client, ProducerConfig::new().compression(job.codec))?;
    let topic: Arc<str> = job.topic.as_str().into();
    let mut deliveries = VecDeque::new();
    for sent in 0..job.records {
        let start = sent % VALUES * job.record_bytes;
        let record = Record::new(topic.clone(), pool.slice(start..start + job.record_bytes));
        let key = pool.slice(start..start + KEY_BYTES);
        deliveries.push_back(producer.enqueue(record.key(key)).await?);
        while sent % REAP_EVERY == 0
            && let Some(receipt) = deliveries.front_mut().and_then(FutureExt::now_or_never)
        {
            receipt?;
            deliveries.pop_front();
        }
    }
    for delivery in deliveries {
        delivery.await?;
    }
    Ok(())
}

async fn consume(client: &Client, job: &Job) -> Result<()> {
    let config = ConsumerConfig::new().offset_reset(OffsetReset::Earliest);
    let mut consumer = Consumer::new(client, config)?;
    let partitions =
        (0..job.partitions).map(|index| TopicPartition::new(job.topic.as_str(), index));
    consumer.assign(partitions).await?;
    let mut seen = 0;
    while seen < job.records {
        let messages = consumer.poll(Duration::from_secs(30)).await?;
        let is_whole = |value: Option<usize>| value == Some(job.record_bytes);
        if messages.is_empty() || !messages.iter().all(|it| is_whole(it.value().map(|it| it.len())))
        {
            return Err("records are missing, or have a wrong length".into());
        }
        seen += messages.len();
    }
    Ok(())
}
