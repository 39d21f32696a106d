//! A coordinator over a log in memory, where a test decides when appends are committed.

mod assignors;
mod classic;
mod consumer;
mod limits;
mod offsets;
mod random;
mod records;
mod script;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use millrace_metadata::{
    AccessChange, Acl, Address, Cluster, ClusterId, Command, DirectoryId, Incarnation, NewTopic,
    PatternType, Permission, Registration, ResourceType, TopicRef,
};
use millrace_protocol::batch::{self, BatchBuilder};
use millrace_protocol::{ErrorCode, TopicId};

use crate::{Answer, Caller, Config, Coordinator, Loader, Now, Operation, Request, TopicChanges};

const GROUP: &str = "g";

type Record = (Vec<u8>, Option<Vec<u8>>);

struct Rig {
    config: Config,
    cluster: Cluster,
    coordinator: Coordinator,
    log: Vec<Record>,
    now: Now,
    /// For topic ids and seeds.
    serial: u8,
    /// Whose ACLs the requests are subject to.
    principal: Option<String>,
    host: &'static str,
}

impl Rig {
    /// With topics `t` of four partitions and `u` of two.
    fn new() -> Self {
        Self::with(Config::default())
    }

    fn with(config: Config) -> Self {
        let mut cluster = Cluster::default();
        cluster.apply(&Command::Found(ClusterId([1; 16])));
        cluster.apply(&Command::Register(Registration {
            directory: DirectoryId([2; 16]),
            incarnation: Incarnation([3; 16]),
            cluster_id: None,
            broker_id: None,
            client_address: Address::new("localhost", 1),
            internal_address: Address::new("localhost", 2),
            cores: 1,
            rack: None,
            was_cut: false,
            listeners: Vec::new(),
            reconnecting: false,
        }));
        let coordinator = Loader::coordinator(&config, &cluster, 0);
        let now = Now { instant: Instant::now(), timestamp: 1000 };
        let mut rig = Self {
            config,
            cluster,
            coordinator,
            log: Vec::new(),
            now,
            serial: 0,
            principal: None,
            host: "/host",
        };
        rig.create("t", 4);
        rig.create("u", 2);
        rig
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

    fn ask<O: Operation>(&mut self, operation: O, version: i16) -> Answer<O::Output> {
        let caller =
            Caller::new("client", self.host, version).checked_as(self.principal.as_deref());
        let (request, answer) = Request::new(operation, caller);
        self.coordinator.handle(request, self.now);
        answer
    }

    /// At the latest version, for an operation that waits for nobody.
    fn call<O: Operation>(&mut self, operation: O) -> Result<O::Output, ErrorCode> {
        let mut answer = self.ask(operation, i16::MAX);
        self.commit();
        answer.try_recv().unwrap().unwrap().map_err(|error| error.code)
    }

    /// Gives the size of each batch.
    fn commit(&mut self) -> Vec<usize> {
        let mut sizes = Vec::new();
        while let Some(batch) = self.coordinator.poll_batch(self.now) {
            let keep = |it: batch::Record<'_>| {
                self.log.push((it.key.unwrap().into(), it.value.map(Vec::from)));
            };
            batch::visit(&batch, 0, keep).unwrap();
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

    /// Drops those superseded records for which `drops` says so.
    fn compact(&mut self, mut drops: impl FnMut() -> bool) {
        let last: BTreeMap<_, _> =
            self.log.iter().enumerate().map(|(at, (key, _))| (key.clone(), at)).collect();
        let numbered = std::mem::take(&mut self.log).into_iter().enumerate();
        let kept = numbered.filter(|(at, (key, _))| last[key] == *at || !drops());
        self.log = kept.map(|(_, record)| record).collect();
    }

    fn live_records(&mut self) -> usize {
        self.commit();
        self.compact(|| true);
        self.log.iter().filter(|(_, value)| value.is_some()).count()
    }

    /// What is not committed is lost.
    fn fail_over(&mut self) -> Loader {
        let (mut loader, mut batch) = (Loader::default(), BatchBuilder::new());
        self.log.iter().for_each(|(key, value)| batch.push(0, Some(key), value.as_deref(), &[]));
        loader.read(&batch.finish()).unwrap();
        self.serial = self.serial.wrapping_add(1);
        let seed = self.now.timestamp as u64 * 256 + u64::from(self.serial);
        self.coordinator = Loader::coordinator(&self.config, &self.cluster, seed);
        while !loader.build(&mut self.coordinator, self.now) {}
        loader
    }
}
