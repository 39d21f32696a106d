//! A member of a group that notes what its listener hears.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use millrace_client::{
    Consumer, ConsumerConfig, Message, RebalanceContext, RebalanceListener, TopicPartition,
};

use super::topic::Topic;

#[derive(Clone, Default)]
struct Notes(Arc<Mutex<Vec<String>>>);

impl Notes {
    fn add(&self, what: &str, partitions: &[TopicPartition]) {
        let note =
            partitions.iter().fold(what.to_owned(), |it, at| format!("{it} {}", at.partition));
        self.0.lock().unwrap().push(note);
    }
}

impl RebalanceListener for Notes {
    async fn on_assigned(&mut self, partitions: &[TopicPartition], _: &mut RebalanceContext) {
        self.add("assigned", partitions);
    }

    async fn on_revoked(&mut self, partitions: &[TopicPartition], _: &mut RebalanceContext) {
        self.add("revoked", partitions);
    }

    async fn on_lost(&mut self, partitions: &[TopicPartition]) {
        self.add("lost", partitions);
    }
}

pub(in crate::library) struct Member {
    pub consumer: Consumer,
    /// What [`Self::turn`] has been handed.
    pub messages: Vec<Message>,
    notes: Notes,
}

impl Member {
    /// It joins at its first poll.
    pub(in crate::library) async fn join(topic: &Topic, config: ConsumerConfig) -> Self {
        let (mut consumer, notes) =
            (Consumer::new(&topic.client, config).unwrap(), Notes::default());
        consumer.subscribe_with([&topic.name], notes.clone()).await.unwrap();
        Self { consumer, messages: Vec::new(), notes }
    }

    pub(in crate::library) fn heard(&self) -> Vec<String> {
        self.notes.0.lock().unwrap().clone()
    }

    pub(in crate::library) fn partitions(&self) -> Vec<i32> {
        self.consumer.assignment().iter().map(|it| it.partition).collect()
    }

    pub(in crate::library) async fn turn(&mut self) {
        self.messages.extend(self.consumer.poll(Duration::from_millis(5)).await.unwrap());
    }

    pub(in crate::library) async fn until(&mut self, is_done: impl Fn(&Self) -> bool) {
        while !is_done(self) {
            self.turn().await;
        }
    }

    /// Polls them all until each has partitions, and returns these in order.
    pub(in crate::library) async fn settle(members: &mut [Self]) -> Vec<Vec<i32>> {
        while members.iter().any(|member| member.partitions().is_empty()) {
            for member in &mut *members {
                member.turn().await;
            }
        }
        let mut shares = Vec::from_iter(members.iter().map(Self::partitions));
        shares.sort();
        shares
    }

    /// Returns all that it heard.
    pub(in crate::library) async fn close(self) -> Vec<String> {
        self.consumer.close().await.unwrap();
        self.notes.0.lock().unwrap().clone()
    }
}
