//! Scripts for the transaction coordinator, in the form of those for groups.
//!
//! Every producer has the transactional id `x` unless its step has `of`, and remembers the id and
//! epoch that it is told. After a step's answers come the marks that it lets out.

mod admin;
mod limits;
mod marks;
mod producers;
mod random;
mod records;

use std::collections::BTreeMap;
use std::time::Duration;

use millrace_metadata::{Command, PartitionKey};
use millrace_protocol::messages::{EndTxnRequest, InitProducerIdRequest};
use millrace_protocol::{ErrorCode, TopicId};

use super::Rig;
use super::script::{Step, check_lines, place};
use crate::{
    AddPartitions, Config, DescribeTransaction, EndTransaction, Enlist, InitProducer, Issued, Mark,
    Operation, TransactionCoordinator,
};

/// By name.
type Producers = BTreeMap<String, (i64, i16)>;
/// Tells of an answer once it has come.
type Awaited = Box<dyn FnMut(&mut Producers) -> Option<String>>;

struct Script {
    rig: Rig<TransactionCoordinator>,
    producers: Producers,
    awaited: Vec<Awaited>,
    /// Every mark so far.
    marks: Vec<Mark>,
}

fn check(script: &str) {
    Script::new(Config::default()).check(script);
}

fn issued(producer: &mut (i64, i16), issued: Issued) -> String {
    let Issued::Producer { id, epoch } = issued else { return "needs an id".into() };
    *producer = (id, epoch);
    format!("{id}/{epoch}")
}

impl Script {
    fn new(config: Config) -> Self {
        let (producers, awaited, marks) = Default::default();
        Self { rig: Rig::of(config), producers, awaited, marks }
    }

    fn check(&mut self, script: &str) {
        check_lines(script, |line| self.run(line));
    }

    fn run(&mut self, line: &str) -> String {
        let step = Step::parse(line);
        let mut told = Vec::from_iter(self.take(&step));
        if step.text("uncommitted").is_none() {
            self.rig.commit();
        }
        self.awaited.retain_mut(|tell| tell(&mut self.producers).map(|it| told.push(it)).is_none());
        while let Some(mark) = self.rig.coordinator.poll_mark() {
            let verb = if mark.marker.commits { "commit" } else { "abort" };
            let (id, epoch) = (mark.marker.producer_id, mark.marker.producer_epoch);
            let topic = &self.rig.cluster.topic_by_id(mark.partition.topic).unwrap().name;
            told.push(format!("{topic}{} {verb} {id}/{epoch}", mark.partition.index));
            self.marks.push(mark);
        }
        told.join("; ")
    }

    fn key(&self, name: &str) -> PartitionKey {
        let (topic, index) = place(name);
        let topic = self.rig.cluster.topic(&topic).map_or(TopicId([99; 16]), |topic| topic.id);
        PartitionKey { topic, index }
    }

    fn take(&mut self, step: &Step<'_>) -> Option<String> {
        let (rig, name) = (&mut self.rig, step.subject);
        match step.verb {
            "wait" => rig.wait(Duration::from_millis(name.parse().unwrap())),
            "jump" => rig.now.timestamp += name.parse::<i64>().unwrap(),
            "failover" => assert_eq!(rig.fail_over(), None),
            "create" => rig.create(name, step.number("partitions", 1)),
            "delete" => rig.delete(name),
            "shrink" => {
                let index = step.number("index", 0);
                rig.change(&Command::DeletePartition { topic: name.into(), index });
            }
            "down" => {
                let broker = rig.cluster.brokers().next().unwrap();
                rig.change(&Command::Fence { broker: broker.id, epoch: broker.epoch });
            }
            "up" => rig.register(),
            "records" => return Some(rig.live_records().to_string()),
            "show" => return Some(self.show(if name.is_empty() { "x" } else { name })),
            // Gives the last record, and so the producer, this epoch.
            "age" => {
                let epoch = step.number("epoch", 0) as i16;
                let value = rig.log.last_mut().unwrap().1.as_mut().unwrap();
                value[10..12].copy_from_slice(&epoch.to_be_bytes());
                assert_eq!(rig.fail_over(), None);
                self.producers.get_mut(name).unwrap().1 = epoch;
            }
            // Answers the partition's last mark, or one that many before it.
            "marked" | "refused" => {
                let key = self.key(name);
                let mut marks = self.marks.iter().rev().filter(|mark| mark.partition == key);
                let mark = *marks.nth(step.number("back", 0) as usize).unwrap();
                let result = (step.verb == "marked").then_some(());
                let result = result.ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER);
                self.rig.coordinator.handle_marked(mark, result, self.rig.now);
            }
            _ => self.produce(step),
        }
        None
    }

    fn produce(&mut self, step: &Step<'_>) {
        let (id, epoch) = *self.producers.entry(step.subject.into()).or_insert((-1, -1));
        let producer_id = step.number("id", id as i32).into();
        let producer_epoch = step.number("epoch", epoch.into()) as i16;
        let transactional_id = step.text("of").unwrap_or("x".into());
        let fresh_id = step.text("fresh").map(|id| id.parse().unwrap());
        let places = step.list("at").unwrap_or(vec!["t0".into()]);
        match step.verb {
            "init" => {
                let request = InitProducerIdRequest {
                    transactional_id: Some(transactional_id),
                    transaction_timeout_ms: step.number("timeout", 60_000),
                    producer_id,
                    producer_epoch,
                };
                self.send(step, InitProducer { request, fresh_id }, issued);
            }
            "add" => {
                let partitions = places.iter().map(|name| place(name)).collect();
                let add =
                    AddPartitions { transactional_id, producer_id, producer_epoch, partitions };
                self.send(step, add, |_, ()| "ok".into());
            }
            "verify" | "enlist" => {
                let (partition, adds) = (self.key(&places[0]), step.verb == "enlist");
                let transactional_id = transactional_id.into();
                let enlist =
                    Enlist { transactional_id, producer_id, producer_epoch, partition, adds };
                self.send(step, enlist, |_, enlisted| format!("serial {}", enlisted.serial));
            }
            "commit" | "abort" => {
                let committed = step.verb == "commit";
                let request =
                    EndTxnRequest { transactional_id, producer_id, producer_epoch, committed };
                self.send(step, EndTransaction { request, fresh_id }, issued);
            }
            verb => panic!("no step is called {verb}"),
        }
    }

    /// At version 4 unless the step has `v`. With `lost` the producer does not remember the answer.
    fn send<O: Operation<TransactionCoordinator>>(
        &mut self,
        step: &Step<'_>,
        operation: O,
        tell: fn(&mut (i64, i16), O::Output) -> String,
    ) {
        let mut answer = self.rig.ask(operation, step.number("v", 4) as i16);
        let (name, is_lost) = (step.subject.to_owned(), step.text("lost").is_some());
        self.awaited.push(Box::new(move |producers| {
            let told = match answer.try_recv().transpose()? {
                Ok(Ok(output)) if is_lost => tell(&mut (0, 0), output),
                Ok(Ok(output)) => tell(producers.entry(name.clone()).or_default(), output),
                Ok(Err(error)) => error.code.to_string(),
                Err(_) => "dropped".into(),
            };
            Some(format!("{name}: {told}"))
        }));
    }

    fn show(&mut self, id: &str) -> String {
        let it = match self.rig.call(DescribeTransaction(id.into())) {
            Ok(found) => found,
            Err(code) => return code.to_string(),
        };
        let places = it.topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|index| format!(" {}{index}", topic.topic))
        });
        let places = places.collect::<String>();
        format!("{} {}/{}{places}", it.transaction_state, it.producer_id, it.producer_epoch)
    }
}

/// Producer `a`, as 7/0, with a transaction open on `t0`.
const OPEN: &str = "init a fresh=7 => a: 7/0 \n add a => a: ok \n";

fn check_open(script: &str) {
    check(&format!("{OPEN}{script}"));
}
