//! A broker under measurement, and one measurement of it.

use std::thread;
use std::time::{Duration, Instant, SystemTime};

use millrace_bench::Result;
use millrace_bench::link::Link;
use millrace_bench::process::Gauge;
use millrace_loadgen::{Options, Report, run};
use millrace_protocol::batch::BatchBuilder;
use millrace_protocol::messages::create_topics::{CreatableTopic, CreatableTopicConfig};
use millrace_protocol::messages::delete_topics::DeleteTopicState;
use millrace_protocol::messages::metadata::MetadataRequestTopic;
use millrace_protocol::messages::produce::{PartitionProduceData, TopicProduceData};
use millrace_protocol::messages::{
    CreateTopicsRequest, DeleteTopicsRequest, MetadataRequest, ProduceRequest,
};

const PATIENCE: Duration = Duration::from_secs(120);
const TIMEOUT_MS: i32 = PATIENCE.as_millis() as i32;

pub(crate) struct System {
    pub name: &'static str,
    pub address: String,
    pub gauge: Gauge,
    /// For every topic.
    pub settings: Vec<(String, String)>,
}

pub(crate) struct Sample {
    pub report: Report,
    /// The broker's CPU time for each record written, or else read.
    pub cpu_us: f64,
}

/// Runs a load on a topic that exists, and charges it with the CPU time of these processes.
pub(crate) fn sample(gauges: &[Gauge], load: &Options) -> Result<Sample> {
    let used = || gauges.iter().map(Gauge::cpu_time).sum::<Result<Duration>>();
    let before = used()?;
    let report = run(load)?;
    let records = if load.producers > 0 { report.acknowledged } else { report.consumed.records };
    Ok(Sample { cpu_us: (used()? - before).as_secs_f64() * 1e6 / records as f64, report })
}

impl System {
    pub(crate) fn new(name: &'static str, address: &str, gauge: Gauge) -> Self {
        Self { name, address: address.into(), gauge, settings: Vec::new() }
    }

    /// The defaults, for a topic that nobody has used.
    pub(crate) fn options(&self) -> Options {
        let topic = format!("compare-{:08x}", fastrand::u32(..));
        Options { topic, quiet: true, timeout: PATIENCE, ..Options::new(&self.address) }
    }

    pub(crate) fn sample(&self, load: &Options) -> Result<Sample> {
        sample(&[self.gauge], load)
    }

    /// Makes the load's topic for the time of `work`.
    pub(crate) fn with_topic<T>(
        &self,
        load: &Options,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.create(load)?;
        let outcome = work();
        let deleted = self.delete(load);
        outcome.and_then(|value| deleted.map(|()| value))
    }

    pub(crate) fn delete(&self, load: &Options) -> Result<()> {
        let topics =
            vec![DeleteTopicState { name: Some(load.topic.clone()), ..Default::default() }];
        let request = DeleteTopicsRequest { topics, timeout_ms: TIMEOUT_MS, ..Default::default() };
        match Link::connect(&self.address)?.call(&request)?.responses.first() {
            Some(topic) if topic.error_code.is_error() => {
                Err(format!("cannot delete a topic: {}", topic.error_code).into())
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn measure(&self, load: &Options) -> Result<Sample> {
        self.with_topic(load, || self.sample(load))
    }

    /// Returns once each partition of the load's topic has acknowledged a record.
    pub(crate) fn create(&self, load: &Options) -> Result<()> {
        let settings = self.settings.iter().chain(&load.topic_config).cloned();
        let configs =
            settings.map(|(name, value)| CreatableTopicConfig { name, value: Some(value) });
        let topic = CreatableTopic {
            name: load.topic.clone(),
            num_partitions: load.partitions.unwrap_or(1).try_into()?,
            replication_factor: 1,
            assignments: Vec::new(),
            configs: configs.collect(),
        };
        let request = CreateTopicsRequest {
            topics: vec![topic],
            timeout_ms: TIMEOUT_MS,
            validate_only: false,
        };
        let response = Link::connect(&self.address)?.call(&request)?;
        match response.topics.iter().find(|topic| topic.error_code.is_error()) {
            Some(topic) => Err(format!("cannot create a topic: {}", topic.error_code).into()),
            None => self.touch(&load.topic),
        }
    }

    /// Writes a record to every partition, as soon as it will take one.
    pub(crate) fn touch(&self, topic: &str) -> Result<()> {
        let (mut link, deadline) = (Link::connect(&self.address)?, Instant::now() + PATIENCE);
        let mut batch = BatchBuilder::new();
        batch.push(SystemTime::UNIX_EPOCH.elapsed()?.as_millis() as i64, None, Some(b"first"), &[]);
        let batch = batch.finish();
        let named = MetadataRequestTopic { name: Some(topic.into()), ..Default::default() };
        let question = MetadataRequest {
            topics: Some(vec![named]),
            allow_auto_topic_creation: false,
            ..Default::default()
        };
        let mut left = None;
        while Instant::now() < deadline {
            let Some(found) = link.call(&question)?.topics.pop() else { break };
            if !found.partitions.is_empty() {
                let left =
                    left.get_or_insert_with(|| Vec::from_iter(0..found.partitions.len() as i32));
                let data = |&index| PartitionProduceData { index, records: Some(batch.clone()) };
                let topic_data = vec![TopicProduceData {
                    name: topic.into(),
                    topic_id: found.topic_id,
                    partition_data: left.iter().map(data).collect(),
                }];
                let request = ProduceRequest {
                    acks: -1,
                    timeout_ms: TIMEOUT_MS,
                    topic_data,
                    ..Default::default()
                };
                let answers = link.call(&request)?.responses.into_iter();
                let answers = answers.flat_map(|topic| topic.partition_responses);
                *left = answers.filter(|it| it.error_code.is_error()).map(|it| it.index).collect();
                if left.is_empty() {
                    return Ok(());
                }
            }
            thread::sleep(Duration::from_millis(1));
        }
        Err(format!("{} takes no records in {topic}", self.name).into())
    }
}
