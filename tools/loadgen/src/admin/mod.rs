//! Preparing the topic and the producers before the load, and deleting the topic after it.

mod connection;

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use millrace_protocol::messages::create_topics::{CreatableTopic, CreatableTopicConfig};
use millrace_protocol::messages::delete_topics::DeleteTopicState;
use millrace_protocol::messages::list_offsets::{ListOffsetsPartition, ListOffsetsTopic};
use millrace_protocol::messages::{
    CreateTopicsRequest, DeleteTopicsRequest, InitProducerIdRequest, ListOffsetsRequest,
    SaslHandshakeRequest,
};
use millrace_protocol::{ErrorCode, Offset};

use self::connection::Connection;
use crate::cluster::{BrokerIndex, Cluster};
use crate::error::Failure;
use crate::{Acks, Error, Options};

const DEFAULT_PARTITIONS: usize = 16;
const BACK_OFF: Duration = Duration::from_millis(50);
/// Producers times partitions. Each pair has about 100 bytes of state.
const MAX_LANES: usize = 10_000_000;

/// An idempotent producer's id and epoch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Identity {
    pub id: i64,
    pub epoch: i16,
}

/// What the load starts from.
#[derive(Debug)]
pub(crate) struct Prepared {
    pub cluster: Cluster,
    /// Where each partition is read from.
    pub starts: Vec<Offset>,
    /// One for each producer; `None` if it is not idempotent.
    pub identities: Vec<Option<Identity>>,
}

pub(crate) fn prepare(options: &Options) -> Result<Prepared, Error> {
    let security = options.access.load().map_err(Error::Options)?;
    let mut admin = Admin::new(options, Cluster::new(&options.topic, &options.addresses, security));
    // A wrong address is the likeliest mistake, so it is reported at once.
    if let Err(failure) = admin.refresh() {
        let (addresses, cause) = (options.addresses.join(","), failure.survive()?);
        return Err(admin.demand_for_login().unwrap_or(Error::Unreachable { addresses, cause }));
    }
    admin.persist("creating the topic", Admin::find_or_create_topic)?;
    admin.check_partitions()?;
    let starts = admin.persist("waiting for the topic's leaders", Admin::start_offsets)?;
    let identities = (0..options.producers)
        .map(|_| match options.acks == Acks::None || options.is_bare {
            true => Ok(None),
            false => admin.persist("asking for a producer id", Admin::identity).map(Some),
        })
        .collect::<Result<_, _>>()?;
    Ok(Prepared { cluster: admin.cluster, starts, identities })
}

pub(crate) fn sum(offsets: &[Offset]) -> u64 {
    offsets.iter().map(|offset| offset.0 as u64).sum()
}

/// Fails unless the topic has grown by as many records as were acknowledged.
pub(crate) fn confirm_count(
    options: &Options,
    cluster: Cluster,
    stored_before: u64,
    acknowledged: u64,
) -> Result<Cluster, Error> {
    let mut admin = Admin::new(options, cluster);
    let ends = admin.persist("asking for the end offsets", Admin::start_offsets)?;
    match sum(&ends).saturating_sub(stored_before) {
        stored if stored == acknowledged => Ok(admin.cluster),
        stored => Err(Error::Miscounted { acknowledged, stored }),
    }
}

pub(crate) fn delete_topic(options: &Options, cluster: Cluster) -> Result<(), Error> {
    Admin::new(options, cluster).persist("deleting the topic", Admin::delete_topic)
}

#[derive(Debug)]
struct Admin<'a> {
    options: &'a Options,
    cluster: Cluster,
    connections: BTreeMap<BrokerIndex, Connection>,
    /// The broker that last answered Metadata.
    informant: BrokerIndex,
}

impl<'a> Admin<'a> {
    fn new(options: &'a Options, cluster: Cluster) -> Self {
        Self { options, cluster, connections: BTreeMap::new(), informant: 0 }
    }

    /// Repeats `step` on fresh connections and metadata until it works or the timeout passes.
    fn persist<T>(
        &mut self,
        doing: &'static str,
        step: impl Fn(&mut Self) -> Result<T, Failure>,
    ) -> Result<T, Error> {
        let (started, timeout) = (Instant::now(), self.options.timeout);
        let mut outcome = step(self);
        loop {
            let cause = match outcome {
                Ok(value) => return Ok(value),
                Err(failure) => failure.survive()?,
            };
            if started.elapsed() > timeout {
                return Err(Error::Stalled { timeout, doing, cause: Some(cause) });
            }
            self.connections.clear();
            thread::sleep(BACK_OFF);
            outcome = self.refresh().and_then(|()| step(self));
        }
    }

    fn connection(&mut self, broker: BrokerIndex) -> Result<&mut Connection, Failure> {
        let connection = match self.connections.remove(&broker) {
            Some(connection) => connection,
            None => Connection::open(&self.cluster, broker, self.options.timeout)?,
        };
        Ok(self.connections.entry(broker).or_insert(connection))
    }

    /// A broker that requires a login hangs up on any other request, and gives no reason.
    fn demand_for_login(&mut self) -> Option<Error> {
        if self.cluster.security.login.is_some() {
            return None;
        }
        // Only the brokers that answered at first have one.
        let (broker, _) = self.connections.pop_first()?;
        let offer = self.connection(broker).ok()?.call(&SaslHandshakeRequest::default()).ok()?;
        (offer.error_code == ErrorCode::UNSUPPORTED_SASL_MECHANISM)
            .then(|| Error::NoLogin(offer.mechanisms.join(", ")))
    }

    fn controller(&mut self) -> Result<&mut Connection, Failure> {
        self.connection(self.cluster.controller.unwrap_or(self.informant))
    }

    fn timeout_ms(&self) -> i32 {
        i32::try_from(self.options.timeout.as_millis()).unwrap_or(i32::MAX)
    }

    fn refresh(&mut self) -> Result<(), Failure> {
        let request = self.cluster.metadata_request();
        let mut untried = self.cluster.brokers.len();
        loop {
            untried -= 1;
            match self.connection(self.informant).and_then(|broker| broker.call(&request)) {
                Ok(metadata) => {
                    self.cluster.learn(&metadata);
                    let code = ErrorCode::TOPIC_AUTHORIZATION_FAILED;
                    if metadata.topics.iter().any(|topic| topic.error_code == code) {
                        let what = format!("to describe the topic {}", self.options.topic);
                        return Err(Failure::refusal(what, code, None));
                    }
                    return Ok(());
                }
                Err(Failure::Passing(_)) if untried > 0 => {
                    self.informant = (self.informant + 1) % self.cluster.brokers.len();
                }
                Err(failure) => return Err(failure),
            }
        }
    }

    fn find_or_create_topic(&mut self) -> Result<(), Failure> {
        if self.cluster.partitions() > 0 {
            return Ok(());
        }
        let (options, timeout_ms) = (self.options, self.timeout_ms());
        if options.producers == 0 {
            let reason = format!("there is no topic {} for --producers 0 to read", options.topic);
            return Err(Error::Options(reason).into());
        }
        let controller = self.controller()?;
        // Earlier versions cannot ask for the broker's default.
        let default = if controller.versions.of::<CreateTopicsRequest>()? >= 4 { -1 } else { 1 };
        let configs = options.topic_config.iter().cloned();
        let topic = CreatableTopic {
            name: options.topic.clone(),
            num_partitions: options.partitions.unwrap_or(DEFAULT_PARTITIONS) as i32,
            replication_factor: options.replication_factor.unwrap_or(default),
            assignments: Vec::new(),
            configs: configs
                .map(|(name, value)| CreatableTopicConfig { name, value: Some(value) })
                .collect(),
        };
        let request = CreateTopicsRequest { topics: vec![topic], timeout_ms, validate_only: false };
        for topic in controller.call(&request)?.topics {
            if !matches!(topic.error_code, ErrorCode::NONE | ErrorCode::TOPIC_ALREADY_EXISTS) {
                let what = format!("to create the topic {}", options.topic);
                return Err(Failure::refusal(what, topic.error_code, topic.error_message));
            }
        }
        self.refresh()?;
        match self.cluster.partitions() {
            0 => Err(Failure::Passing("the topic has no partitions".into())),
            _ => Ok(()),
        }
    }

    fn check_partitions(&self) -> Result<(), Error> {
        let (topic, found) = (&self.options.topic, self.cluster.partitions());
        if let Some(wanted) = self.options.partitions.filter(|&wanted| wanted != found) {
            return Err(Error::Options(format!(
                "the topic {topic} exists with {found} partitions, not {wanted}; choose another --topic"
            )));
        }
        if found * self.options.producers > MAX_LANES {
            let reason = format!("producers times partitions must be at most {MAX_LANES}");
            return Err(Error::Options(reason));
        }
        Ok(())
    }

    /// Also shows that every partition's leader is serving it.
    fn start_offsets(&mut self) -> Result<Vec<Offset>, Failure> {
        let timestamp = match self.options.producers {
            0 => ListOffsetsPartition::EARLIEST,
            _ => ListOffsetsPartition::LATEST,
        };
        let mut by_leader = BTreeMap::<_, Vec<_>>::new();
        for partition in 0..self.cluster.partitions() {
            let leaderless = || Failure::Passing(format!("partition {partition} has no leader"));
            let leader = self.cluster.leader(partition).ok_or_else(leaderless)?;
            let partition_index = partition as i32;
            let wanted = ListOffsetsPartition { partition_index, timestamp, ..Default::default() };
            by_leader.entry(leader).or_default().push(wanted);
        }
        let mut starts = vec![None; self.cluster.partitions()];
        for (leader, partitions) in by_leader {
            let request = ListOffsetsRequest {
                replica_id: -1,
                topics: vec![ListOffsetsTopic { name: self.cluster.topic.clone(), partitions }],
                timeout_ms: self.timeout_ms(),
                ..Default::default()
            };
            let response = self.connection(leader)?.call(&request)?;
            for found in response.topics.into_iter().flat_map(|topic| topic.partitions) {
                if found.error_code.is_error() {
                    let what =
                        format!("to list the offsets of partition {}", found.partition_index);
                    return Err(Failure::refusal(what, found.error_code, None));
                }
                if let Some(start) = starts.get_mut(found.partition_index as usize) {
                    *start = Some(Offset(found.offset));
                }
            }
        }
        let starts = starts.into_iter().collect::<Option<_>>();
        Ok(starts.ok_or_else(|| Error::Malformed("ListOffsets left out a partition".into()))?)
    }

    fn identity(&mut self) -> Result<Identity, Failure> {
        let request =
            InitProducerIdRequest { transaction_timeout_ms: i32::MAX, ..Default::default() };
        let response = self.connection(self.informant)?.call(&request)?;
        if response.error_code.is_error() {
            return Err(Failure::refusal(
                "to give a producer id".into(),
                response.error_code,
                None,
            ));
        }
        Ok(Identity { id: response.producer_id, epoch: response.producer_epoch })
    }

    fn delete_topic(&mut self) -> Result<(), Failure> {
        let name = &self.options.topic;
        let request = DeleteTopicsRequest {
            topics: vec![DeleteTopicState { name: Some(name.clone()), ..Default::default() }],
            topic_names: vec![name.clone()],
            timeout_ms: self.timeout_ms(),
        };
        for topic in self.controller()?.call(&request)?.responses {
            if !matches!(topic.error_code, ErrorCode::NONE | ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
            {
                let what = format!("to delete the topic {name}");
                return Err(Failure::refusal(what, topic.error_code, topic.error_message));
            }
        }
        Ok(())
    }
}
