//! Tests as scripts. Each line is a step, then after `=>` every answer that it lets out.
//!
//! A step is a verb, a subject and `key=value` options. Members go by short names, and remember what
//! they are told, unless the step has `lost=yes`.

mod classic;
mod consumer;
mod pending;

use std::collections::BTreeMap;
use std::time::Duration;

use millrace_metadata::Command;
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::consumer_group_heartbeat::TopicPartitions;
use millrace_protocol::messages::offset_commit::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use millrace_protocol::messages::offset_delete::{
    OffsetDeleteRequestPartition, OffsetDeleteRequestTopic,
};
use millrace_protocol::messages::{OffsetCommitRequest, OffsetDeleteRequest};

use super::{GROUP, Rig};
use crate::{DeleteGroup, Operation, Summarize};

#[derive(Clone, Debug, Default)]
pub(super) struct Client {
    pub id: String,
    /// Its generation or member epoch.
    pub epoch: i32,
    instance_id: Option<String>,
    /// What a classic leader has to assign to.
    followers: Vec<String>,
    pub assignment: Vec<TopicPartitions>,
}

pub(super) struct Step<'a> {
    pub verb: &'a str,
    pub subject: &'a str,
    options: BTreeMap<&'a str, &'a str>,
}

impl<'a> Step<'a> {
    pub(super) fn parse(line: &'a str) -> Self {
        let mut words = line.split_whitespace();
        let (verb, subject) = (words.next().unwrap(), words.next().unwrap_or_default());
        Self { verb, subject, options: words.map(|word| word.split_once('=').unwrap()).collect() }
    }

    pub(super) fn text(&self, key: &str) -> Option<String> {
        self.options.get(key).map(|value| (*value).into())
    }

    pub(super) fn number(&self, key: &str, usual: i32) -> i32 {
        self.options.get(key).map_or(usual, |value| value.parse().unwrap())
    }

    pub(super) fn list(&self, key: &str) -> Option<Vec<String>> {
        Some(self.options.get(key)?.split_terminator(',').map(String::from).collect())
    }

    fn partition(&self) -> (String, i32) {
        place(self.options.get("at").unwrap_or(&"t0"))
    }

    fn group(&self) -> String {
        self.text("group").unwrap_or(GROUP.into())
    }
}

/// Such as `t3`.
pub(super) fn place(name: &str) -> (String, i32) {
    let (topic, index) = name.split_at(1);
    (topic.into(), index.parse().unwrap())
}

pub(super) fn check_lines(script: &str, mut run: impl FnMut(&str) -> String) {
    for (number, line) in script.lines().enumerate().filter(|(_, it)| !it.trim().is_empty()) {
        let (step, expected) = line.split_once("=>").unwrap_or((line, ""));
        assert_eq!(run(step), expected.trim(), "line {number}: {}", step.trim());
    }
}

/// Tells of an answer once it has come.
type Awaited = Box<dyn FnMut(&mut Script) -> Option<String>>;

pub(super) struct Script {
    pub rig: Rig,
    pub clients: BTreeMap<String, Client>,
    /// By member id.
    names: BTreeMap<String, String>,
    awaited: Vec<Awaited>,
}

pub(super) fn check(script: &str) {
    Script::new(Rig::new()).check(script);
}

impl Script {
    pub(super) fn new(rig: Rig) -> Self {
        Self { rig, clients: BTreeMap::new(), names: BTreeMap::new(), awaited: Vec::new() }
    }

    pub(super) fn check(&mut self, script: &str) {
        check_lines(script, |line| self.run(line));
    }

    pub(super) fn run(&mut self, line: &str) -> String {
        let step = Step::parse(line);
        let mut told = Vec::from_iter(self.take(&step));
        if !step.options.contains_key("uncommitted") {
            self.rig.commit();
        }
        let mut awaited = std::mem::take(&mut self.awaited);
        awaited.retain_mut(|tell| tell(self).map(|answer| told.push(answer)).is_none());
        self.awaited = awaited;
        told.join("; ")
    }

    fn take(&mut self, step: &Step<'_>) -> Option<String> {
        let (rig, name) = (&mut self.rig, step.subject);
        match step.verb {
            "wait" => rig.wait(Duration::from_millis(name.parse().unwrap())),
            "failover" => assert_eq!(rig.fail_over(), None),
            "create" => rig.create(name, step.number("partitions", 1)),
            "delete" => rig.delete(name),
            "grow" => rig.change(&Command::CreatePartition { topic: name.into() }),
            "shrink" => {
                let index = step.number("index", 0);
                rig.change(&Command::DeletePartition { topic: name.into(), index });
            }
            "records" => return Some(rig.live_records().to_string()),
            "show" => return Some(self.show()),
            "drop" => self.send(step, DeleteGroup(step.group()), |_, _, ()| "ok".into()),
            "commit" => self.commit(step),
            "stage" => self.stage(step),
            "mark" => self.mark(step),
            "fetch" => self.fetch(step),
            "forget" => self.forget(step),
            "join" | "sync" | "beat" | "leave" => self.take_classic(step),
            _ => self.take_consumer(step),
        }
        None
    }

    fn client(&mut self, name: &str) -> &mut Client {
        self.clients.entry(name.into()).or_insert(Client { epoch: -1, ..Client::default() })
    }

    fn send<O: Operation>(
        &mut self,
        step: &Step<'_>,
        operation: O,
        tell: fn(&mut Self, &str, O::Output) -> String,
    ) {
        let mut answer = self.rig.ask(operation, step.number("version", 9) as i16);
        let name = step.subject.to_owned();
        if step.options.contains_key("lost") {
            return;
        }
        self.awaited.push(Box::new(move |script| {
            let told = match answer.try_recv().transpose()? {
                Ok(Ok(output)) => tell(script, &name, output),
                Ok(Err(error)) => error.code.to_string(),
                Err(_) => "dropped".into(),
            };
            Some(format!("{name}: {told}"))
        }));
    }

    fn show(&mut self) -> String {
        let groups = self.rig.call(Summarize { with_offsets: true }).unwrap();
        let Some(group) = groups.first() else { return "nothing".into() };
        let offsets = group.offsets.iter();
        let offsets = offsets.map(|it| format!(", {}{} at {}", it.topic, it.partition, it.offset));
        let (kind, state, members) = (group.group_type, group.state, group.members);
        format!("{kind} {state} with {members}{}", offsets.collect::<String>())
    }

    fn commit(&mut self, step: &Step<'_>) {
        let (client, (name, partition_index)) = (self.client(step.subject), step.partition());
        let row = OffsetCommitRequestPartition {
            partition_index,
            committed_offset: step.number("offset", 1).into(),
            committed_metadata: Some("x".repeat(step.number("note", 0) as usize)),
            ..Default::default()
        };
        let request = OffsetCommitRequest {
            group_id: step.group(),
            generation_id_or_member_epoch: step.number("epoch", client.epoch),
            member_id: client.id.clone(),
            group_instance_id: client.instance_id.clone(),
            retention_time_ms: step.number("retention", -1).into(),
            topics: vec![OffsetCommitRequestTopic { name, partitions: vec![row] }],
        };
        self.send(step, request, |_, _, it| outcome(it.topics[0].partitions[0].error_code));
    }

    fn forget(&mut self, step: &Step<'_>) {
        let (name, partition_index) = step.partition();
        let partitions = vec![OffsetDeleteRequestPartition { partition_index }];
        let topics = vec![OffsetDeleteRequestTopic { name, partitions }];
        let request = OffsetDeleteRequest { group_id: step.group(), topics };
        self.send(step, request, |_, _, topics| outcome(topics[0].partitions[0].error_code));
    }
}

fn outcome(code: ErrorCode) -> String {
    if code.is_error() { code.to_string() } else { "ok".into() }
}
