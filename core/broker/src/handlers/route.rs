//! Finding the core that owns a partition, and sending each core one message for all of its own.

use std::sync::Arc;

use futures_channel::oneshot::{Receiver, Sender};
use millrace_metadata::{BrokerId, Cluster, CoreId, Operation, Replica, Topic};
use millrace_protocol::{ErrorCode, TopicId};
use millrace_shard::Command;

use super::{Rights, Target};
use crate::disk::File;
use crate::executor::Core;

pub(super) fn by_name<'a>(cluster: &'a Cluster, name: &str) -> Result<&'a Arc<Topic>, ErrorCode> {
    cluster.topic(name).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
}

pub(super) fn by_id(cluster: &Cluster, id: TopicId) -> Result<&Arc<Topic>, ErrorCode> {
    cluster.topic_by_id(id).ok_or(ErrorCode::UNKNOWN_TOPIC_ID)
}

/// The right is checked first, so that a caller without it cannot tell whether the topic exists.
pub(super) fn allowed_by_name<'a>(
    cluster: &'a Cluster,
    rights: &Rights<'_>,
    operation: Operation,
    name: &str,
) -> Result<&'a Arc<Topic>, ErrorCode> {
    rights.check(operation, Target::Topic(name))?;
    by_name(cluster, name)
}

/// ACLs go by name, so here the topic is found first. An id cannot be guessed.
pub(super) fn allowed_by_id<'a>(
    cluster: &'a Cluster,
    rights: &Rights<'_>,
    operation: Operation,
    id: TopicId,
) -> Result<&'a Arc<Topic>, ErrorCode> {
    let topic = by_id(cluster, id)?;
    rights.check(operation, Target::Topic(&topic.name))?;
    Ok(topic)
}

/// Only the brokers themselves change an internal topic.
pub(super) fn writable(topic: &Arc<Topic>) -> Result<&Arc<Topic>, ErrorCode> {
    if topic.is_internal() { Err(ErrorCode::INVALID_TOPIC_EXCEPTION) } else { Ok(topic) }
}

/// This broker's replica of a partition.
pub(super) fn replica(topic: &Topic, index: i32, broker: BrokerId) -> Result<Replica, ErrorCode> {
    let partition = topic.partition(index).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
    partition.replica_on(broker).copied().ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)
}

/// The core that has a replica now, for a request that has waited since it found the replica.
pub(super) fn core_now(core: &Core, topic: TopicId, index: i32, found: Replica) -> CoreId {
    let cluster = core.cluster();
    let now = by_id(&cluster, topic).and_then(|topic| replica(topic, index, found.broker));
    now.unwrap_or(found).core
}

/// Work for each core that has any, in order of first mention.
#[derive(Debug, Default)]
pub(super) struct ByCore<T>(pub Vec<(CoreId, T)>);

impl<T: Default> ByCore<T> {
    pub(super) fn of(&mut self, core: CoreId) -> &mut T {
        let at = self.0.iter().position(|(known, _)| *known == core).unwrap_or_else(|| {
            self.0.push((core, T::default()));
            self.0.len() - 1
        });
        &mut self.0[at].1
    }
}

/// Questions, each with the place in the response where its answer belongs.
impl<Q, P> ByCore<(Vec<Q>, Vec<P>)> {
    pub(super) fn add(&mut self, core: CoreId, question: Q, place: P) {
        let (questions, places) = self.of(core);
        questions.push(question);
        places.push(place);
    }

    /// Sends every core its questions before it returns, which keeps a connection's order.
    pub(super) fn send<A>(
        self,
        core: &Core,
        command: impl Fn(Vec<Q>, Sender<Vec<A>>) -> Command<File>,
    ) -> Asked<P, A> {
        let ask = |(to, (questions, places))| (core.ask(to, |it| command(questions, it)), places);
        Asked(self.0.into_iter().map(ask).collect())
    }

    /// Asks all the cores at once, and collects the answers.
    pub(super) async fn ask<A>(
        self,
        core: &Core,
        command: impl Fn(Vec<Q>, Sender<Vec<A>>) -> Command<File>,
    ) -> Vec<(P, Option<A>)> {
        let mut all = Vec::new();
        self.send(core, command).for_each(|place, answer| all.push((place, answer))).await;
        all
    }
}

/// The answers that cores owe, with their places.
pub(super) struct Asked<P, A>(Vec<(Receiver<Vec<A>>, Vec<P>)>);

impl<P, A> Asked<P, A> {
    /// A core that is stopping gives no answers.
    pub(super) async fn for_each(self, mut take: impl FnMut(P, Option<A>)) {
        for (answers, places) in self.0 {
            let mut answers = answers.await.unwrap_or_default().into_iter();
            places.into_iter().for_each(|place| take(place, answers.next()));
        }
    }
}
