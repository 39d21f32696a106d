//! What can be asked of a cluster, and the deciding of it.

mod create_topics;
mod delete_topics;
mod register;

use std::ops::Range;

pub use create_topics::{Assignment, CreateTopicError, CreatedTopic, Layout, NewTopic};
pub use delete_topics::{DeleteTopicError, DeletedTopic, TopicRef};
use millrace_protocol::TopicId;
pub use register::{RegisterError, Registered, Registration};
use serde::{Deserialize, Serialize};

use crate::change::{Counters, Fact};
use crate::limits::PRODUCER_ID_BLOCK;
use crate::{Change, Cluster, ClusterId, Version};

/// Whatever must be random is chosen by the proposer, and arrives in the command.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    /// Does nothing to a cluster that has an id.
    Found(ClusterId),
    Register(Registration),
    CreateTopics {
        topics: Vec<(TopicId, NewTopic)>,
        validate_only: bool,
    },
    DeleteTopics(Vec<TopicRef>),
    AllocateProducerIds,
}

/// The answer to each kind of [`Command`]. Lists are in the order of the request. Append only.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Founded(ClusterId),
    Registered(Result<Registered, RegisterError>),
    TopicsCreated(Vec<Result<CreatedTopic, CreateTopicError>>),
    TopicsDeleted(Vec<Result<DeletedTopic, DeleteTopicError>>),
    ProducerIds(Range<i64>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Applied {
    /// Holds only once `change` is durable.
    pub outcome: Outcome,
    /// `None` if the cluster is as it was.
    pub change: Option<Change>,
}

impl Cluster {
    /// Carries out a command. Equal clusters give equal results.
    pub fn apply(&mut self, command: &Command) -> Applied {
        let mut draft = Draft { cluster: self, facts: Vec::new() };
        let outcome = match command {
            Command::Found(id) => Outcome::Founded(draft.found(*id)),
            Command::Register(broker) => Outcome::Registered(draft.register(broker)),
            Command::CreateTopics { topics, validate_only: false } => {
                Outcome::TopicsCreated(draft.create_topics(topics))
            }
            Command::CreateTopics { topics, validate_only: true } => {
                let mut trial = Draft { cluster: &mut draft.cluster.clone(), facts: Vec::new() };
                Outcome::TopicsCreated(trial.create_topics(topics))
            }
            Command::DeleteTopics(topics) => Outcome::TopicsDeleted(draft.delete_topics(topics)),
            Command::AllocateProducerIds => Outcome::ProducerIds(draft.allocate_producer_ids()),
        };
        Applied { outcome, change: draft.finish() }
    }
}

/// A change being made. The cluster is altered only through facts, so replaying them gives the
/// same cluster.
struct Draft<'a> {
    cluster: &'a mut Cluster,
    facts: Vec<Fact>,
}

impl Draft<'_> {
    fn record(&mut self, fact: Fact) {
        self.cluster.learn(&fact).expect("a command checks its facts first");
        self.facts.push(fact);
    }

    fn version(&self) -> Version {
        Version(self.cluster.version.0 + 1)
    }

    fn finish(self) -> Option<Change> {
        if self.facts.is_empty() {
            return None;
        }
        let version = self.version();
        self.cluster.version = version;
        Some(Change { version, facts: self.facts })
    }

    fn found(&mut self, id: ClusterId) -> ClusterId {
        self.cluster.id.unwrap_or_else(|| {
            self.record(Fact::Founded(id));
            id
        })
    }

    fn allocate_producer_ids(&mut self) -> Range<i64> {
        let counters = self.cluster.counters;
        let block = counters.next_producer_id..counters.next_producer_id + PRODUCER_ID_BLOCK;
        self.record(Fact::Counters(Counters { next_producer_id: block.end, ..counters }));
        block
    }
}
