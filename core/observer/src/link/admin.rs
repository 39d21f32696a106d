//! Asking the observer for changes, from any thread.

use std::ops::Range;

use millrace_metadata::message::{Message, Request, ToObserver};
use millrace_metadata::{
    CreateTopicError, CreatedTopic, DeleteTopicError, DeletedTopic, NewTopic, Outcome, TopicRef,
    Version,
};
use tokio::sync::{mpsc, oneshot};

/// A result, and the version of the cluster at which it holds. The link's watch has already
/// reached that version.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Versioned<T> {
    pub version: Version,
    pub value: T,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AdminError {
    /// Refused: nothing was done.
    #[error("the observer cannot be reached, so nothing was done: try again")]
    Unavailable,
    /// Refused: nothing was done.
    #[error("the request is too large, so nothing was done: name fewer topics at a time")]
    TooLarge,
    #[error("the observer did not answer: the request may or may not have been carried out")]
    UnknownOutcome,
}

pub(super) type Reply = oneshot::Sender<Result<Versioned<Outcome>, AdminError>>;

#[derive(Debug)]
pub(super) struct Call {
    pub(super) frame: Vec<u8>,
    pub(super) reply: Reply,
}

/// Its futures need no tokio runtime, and each of them ends: the link keeps the deadlines.
#[derive(Clone, Debug)]
pub struct Admin {
    calls: mpsc::Sender<Call>,
}

impl Admin {
    pub(super) fn new(calls: mpsc::Sender<Call>) -> Self {
        Self { calls }
    }

    /// One result for each topic, in order.
    pub async fn create_topics(
        &self,
        topics: Vec<NewTopic>,
        validate_only: bool,
    ) -> Result<Versioned<Vec<Result<CreatedTopic, CreateTopicError>>>, AdminError> {
        match self.call(Request::CreateTopics { topics, validate_only }).await? {
            Versioned { version, value: Outcome::TopicsCreated(value) } => {
                Ok(Versioned { version, value })
            }
            _ => Err(AdminError::UnknownOutcome),
        }
    }

    /// One result for each topic, in order.
    pub async fn delete_topics(
        &self,
        topics: Vec<TopicRef>,
    ) -> Result<Versioned<Vec<Result<DeletedTopic, DeleteTopicError>>>, AdminError> {
        match self.call(Request::DeleteTopics(topics)).await? {
            Versioned { version, value: Outcome::TopicsDeleted(value) } => {
                Ok(Versioned { version, value })
            }
            _ => Err(AdminError::UnknownOutcome),
        }
    }

    /// Ids that no other call has had or will have.
    pub async fn allocate_producer_ids(&self) -> Result<Versioned<Range<i64>>, AdminError> {
        match self.call(Request::AllocateProducerIds).await? {
            Versioned { version, value: Outcome::ProducerIds(value) } => {
                Ok(Versioned { version, value })
            }
            _ => Err(AdminError::UnknownOutcome),
        }
    }

    async fn call(&self, request: Request) -> Result<Versioned<Outcome>, AdminError> {
        let frame = ToObserver::Request(request).encode().map_err(|_| AdminError::TooLarge)?;
        let (reply, answer) = oneshot::channel();
        self.calls.send(Call { frame, reply }).await.map_err(|_| AdminError::Unavailable)?;
        answer.await.unwrap_or(Err(AdminError::UnknownOutcome))
    }
}
