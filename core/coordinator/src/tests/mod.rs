//! A coordinator over a log in memory, where a test decides when appends are committed.

mod assignors;
mod classic;
mod consumer;
mod limits;
mod log;
mod offsets;
mod pending;
mod random;
mod records;
mod script;
mod transactions;

use std::time::{Duration, Instant};

use millrace_metadata::{
    AccessChange, Acl, Address, Cluster, ClusterId, Command, DirectoryId, Incarnation, NewTopic,
    PatternType, Permission, Registration, ResourceType, TopicRef,
};
use millrace_protocol::{ErrorCode, LeaderEpoch, TopicId};

use self::log::Record;
use crate::{
    Answer, Caller, Config, Coordinator, Machine, Now, Operation, Request, TopicChanges,
    UnreadableRecord,
};

const GROUP: &str = "g";

struct Rig<M = Coordinator> {
    config: Config,
    cluster: Cluster,
    coordinator: M,
    epoch: LeaderEpoch,
    log: Vec<Record>,
    now: Now,
    /// For topic ids and seeds.
    serial: u8,
    /// Whose ACLs the requests are subject to.
    principal: Option<String>,
    host: &'static str,
}

impl Rig {
    fn new() -> Self {
        Self::with(Config::default())
    }

    fn with(config: Config) -> Self {
        Self::of(config)
    }
}

impl<M: Machine> Rig<M> {
    /// With topics `t` of four partitions and `u` of two.
    fn of(config: Config) -> Self {
        let (mut cluster, epoch) = (Cluster::default(), LeaderEpoch(0));
        cluster.apply(&Command::Found(ClusterId([1; 16])));
        let coordinator = M::begin(&config, &cluster, epoch, 0);
        let now = Now { instant: Instant::now(), timestamp: 1000 };
        let mut rig = Self {
            config,
            cluster,
            coordinator,
            epoch,
            log: Vec::new(),
            now,
            serial: 0,
            principal: None,
            host: "/host",
        };
        rig.register();
        rig.create("t", 4);
        rig.create("u", 2);
        rig
    }

    /// The one broker, at first or after it was fenced.
    fn register(&mut self) {
        let broker_id = self.cluster.brokers().next().map(|broker| broker.id);
        self.change(&Command::Register(Registration {
            directory: DirectoryId([2; 16]),
            incarnation: Incarnation([self.cluster.version().0 as u8; 16]),
            cluster_id: broker_id.and(self.cluster.id()),
            broker_id,
            client_address: Address::new("localhost", 1),
            internal_address: Address::new("localhost", 2),
            cores: 1,
            rack: None,
            was_cut: false,
            listeners: Vec::new(),
            reconnecting: false,
        }));
    }

    fn change(&mut self, command: &Command) {
        let old = self.cluster.clone();
        self.cluster.apply(command);
        let changes = TopicChanges::between(&old, &self.cluster);
        self.coordinator.handle_cluster(&self.cluster, &changes, self.now);
    }

    fn create(&mut self, name: &str, partitions: i32) {
        self.serial = self.serial.wrapping_add(1);
        let topics = vec![(TopicId([self.serial; 16]), NewTopic::new(name, partitions))];
        self.change(&Command::CreateTopics { topics, validate_only: false });
    }

    fn delete(&mut self, name: &str) {
        self.change(&Command::DeleteTopics(vec![TopicRef::Name(name.into())]));
    }

    /// Allows or denies Describe on a topic.
    fn store_acl(&mut self, permission: Permission, user: &str, host: &str, topic: &str) {
        let acl = Acl {
            resource_type: ResourceType::Topic,
            pattern_type: PatternType::Literal,
            name: topic.into(),
            principal: format!("User:{user}"),
            host: host.into(),
            operation: millrace_metadata::Operation::Describe,
            permission,
        };
        self.change(&Command::AlterAccess(AccessChange::CreateAcls(vec![acl])));
    }

    fn ask<O: Operation<M>>(&mut self, operation: O, version: i16) -> Answer<O::Output> {
        let caller =
            Caller::new("client", self.host, version).checked_as(self.principal.as_deref());
        let (request, answer) = Request::new(operation, caller);
        self.coordinator.handle(request, self.now);
        answer
    }

    /// At the latest version, for an operation that waits for nobody.
    fn call<O: Operation<M>>(&mut self, operation: O) -> Result<O::Output, ErrorCode> {
        let mut answer = self.ask(operation, i16::MAX);
        self.commit();
        answer.try_recv().unwrap().unwrap().map_err(|error| error.code)
    }

    /// Gives the size of each batch.
    fn commit(&mut self) -> Vec<usize> {
        let mut sizes = Vec::new();
        while let Some(batch) = self.coordinator.poll_batch(self.now) {
            log::append(&mut self.log, &batch);
            self.coordinator.handle_committed();
            sizes.push(batch.len());
        }
        sizes
    }

    /// Calls the coordinator only when it asks for that.
    fn wait(&mut self, time: Duration) {
        let end = self.now.instant + time;
        loop {
            let due = self.coordinator.deadline().filter(|at| *at <= end);
            let step = due.unwrap_or(end).saturating_duration_since(self.now.instant);
            self.now.instant += step;
            self.now.timestamp += step.as_millis() as i64;
            if due.is_none() {
                return;
            }
            self.coordinator.handle_time(self.now);
        }
    }

    fn compact(&mut self, drops: impl FnMut() -> bool) {
        log::compact(&mut self.log, drops);
    }

    fn live_records(&mut self) -> usize {
        self.commit();
        self.compact(|| true);
        self.log.iter().filter(|(_, value, _)| value.is_some()).count()
    }

    /// What is not committed is lost.
    fn fail_over(&mut self) -> Option<UnreadableRecord> {
        let mut loader = M::Loader::default();
        log::batches(&self.log).for_each(|batch| M::read(&mut loader, &batch).unwrap());
        self.serial = self.serial.wrapping_add(1);
        self.epoch.0 += 1;
        let seed = (self.now.timestamp as u64).wrapping_mul(256) + u64::from(self.serial);
        self.coordinator = M::begin(&self.config, &self.cluster, self.epoch, seed);
        while !self.coordinator.build(&mut loader, self.now) {}
        M::unreadable(&loader).cloned()
    }
}
