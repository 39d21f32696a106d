//! Asking the observer for changes, from any thread.

use std::ops::Range;
use std::time::Duration;

use millrace_metadata::message::{Message, Request, ToObserver};
use millrace_metadata::{
    AccessChange, AccessError, Acl, AclFilter, AlterError, Alteration, CreateTopicError,
    CreatedTopic, DeleteTopicError, DeletedTopic, GrowError, Growth, IsrChange, NewTopic, Outcome,
    RearrangeError, Rearrangement, ReplicaId, TopicRef, Version,
};
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};

/// For the requests that replication waits on. Their callers try again.
const URGENT_DEADLINE: Duration = Duration::from_secs(2);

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
    #[error("the request is too large, so nothing was done: name fewer things at a time")]
    TooLarge,
    #[error("the observer did not answer: the request may or may not have been carried out")]
    UnknownOutcome,
    /// Refused: nothing was done.
    #[error("the leading observer runs a version that cannot do this: upgrade every observer")]
    OldObserver,
}

pub(super) type Reply = oneshot::Sender<Result<Versioned<Outcome>, AdminError>>;

#[derive(Debug)]
pub(super) struct Call {
    pub(super) frame: Vec<u8>,
    pub(super) first_version: u16,
    pub(super) reply: Reply,
}

/// The value of a call's outcome, which must be of this kind.
macro_rules! outcome {
    ($call:expr, $kind:path) => {
        match $call.await? {
            Versioned { version, value: $kind(value) } => Ok(Versioned { version, value }),
            _ => Err(AdminError::UnknownOutcome),
        }
    };
}

/// One result for each thing that was asked, in order.
pub type Results<T, E> = Result<Versioned<Vec<Result<T, E>>>, AdminError>;

/// Its futures need no tokio runtime, and each of them ends: the link keeps the deadlines.
#[derive(Clone, Debug)]
pub struct Admin {
    calls: mpsc::Sender<Call>,
    runtime: Handle,
}

impl Admin {
    pub(super) fn new(calls: mpsc::Sender<Call>) -> Self {
        Self { calls, runtime: Handle::current() }
    }

    pub async fn create_topics(
        &self,
        topics: Vec<NewTopic>,
        validate_only: bool,
    ) -> Results<CreatedTopic, CreateTopicError> {
        outcome!(self.call(Request::CreateTopics { topics, validate_only }), Outcome::TopicsCreated)
    }

    /// Succeeds if the topic exists afterwards, whoever created it.
    pub async fn create_offsets_topic(
        &self,
    ) -> Result<Versioned<Result<(), CreateTopicError>>, AdminError> {
        outcome!(self.call(Request::CreateOffsetsTopic), Outcome::OffsetsTopicCreated)
    }

    /// Likewise. Refused until every broker, and the leading observer, has transactions.
    pub async fn create_transactions_topic(
        &self,
    ) -> Result<Versioned<Result<(), CreateTopicError>>, AdminError> {
        outcome!(self.call(Request::CreateTransactionsTopic), Outcome::TransactionsTopicCreated)
    }

    pub async fn delete_topics(
        &self,
        topics: Vec<TopicRef>,
    ) -> Results<DeletedTopic, DeleteTopicError> {
        outcome!(self.call(Request::DeleteTopics(topics)), Outcome::TopicsDeleted)
    }

    pub async fn create_partitions(
        &self,
        growths: Vec<Growth>,
        validate_only: bool,
    ) -> Results<(), GrowError> {
        let request = Request::CreatePartitions { growths, validate_only };
        outcome!(self.call(request), Outcome::PartitionsCreated)
    }

    pub async fn alter_settings(
        &self,
        alterations: Vec<Alteration>,
        validate_only: bool,
    ) -> Results<(), AlterError> {
        let request = Request::AlterSettings { alterations, validate_only };
        outcome!(self.call(request), Outcome::SettingsAltered)
    }

    pub async fn rearrange(&self, steps: Vec<Rearrangement>) -> Results<(), RearrangeError> {
        outcome!(self.call(Request::Rearrange(steps)), Outcome::Rearranged)
    }

    pub async fn alter_access(&self, change: AccessChange) -> Results<(), AccessError> {
        outcome!(self.call(Request::AlterAccess(change)), Outcome::AccessAltered)
    }

    /// Gives the ACLs that each filter matched.
    pub async fn delete_acls(&self, filters: Vec<AclFilter>) -> Results<Vec<Acl>, AccessError> {
        outcome!(self.call(Request::DeleteAcls(filters)), Outcome::AclsDeleted)
    }

    /// Ids that no other call has had or will have.
    pub async fn allocate_producer_ids(&self) -> Result<Versioned<Range<i64>>, AdminError> {
        outcome!(self.call(Request::AllocateProducerIds), Outcome::ProducerIds)
    }

    /// Whether each was accepted, in order. Ends within two seconds.
    pub async fn change_isr(
        &self,
        changes: Vec<IsrChange>,
    ) -> Result<Versioned<Vec<bool>>, AdminError> {
        outcome!(self.call_urgently(Request::ChangeIsr(changes)), Outcome::IsrChanged)
    }

    /// Reports this broker's replicas as damaged. Ends within two seconds.
    pub async fn lose_replicas(
        &self,
        replicas: Vec<ReplicaId>,
    ) -> Result<Versioned<()>, AdminError> {
        let Versioned { version, .. } = self.call_urgently(Request::LoseReplicas(replicas)).await?;
        Ok(Versioned { version, value: () })
    }

    /// Gives away the lead of every partition that has a successor, for as long as this process
    /// runs. Ends within two seconds.
    pub async fn hand_over(&self) -> Result<Versioned<()>, AdminError> {
        let Versioned { version, .. } = self.call_urgently(Request::HandOver).await?;
        Ok(Versioned { version, value: () })
    }

    async fn call_urgently(&self, request: Request) -> Result<Versioned<Outcome>, AdminError> {
        let admin = self.clone();
        let timed = async move { tokio::time::timeout(URGENT_DEADLINE, admin.call(request)).await };
        match self.runtime.spawn(timed).await {
            Ok(Ok(result)) => result,
            _ => Err(AdminError::UnknownOutcome),
        }
    }

    async fn call(&self, request: Request) -> Result<Versioned<Outcome>, AdminError> {
        let first_version = request.first_version();
        let frame = ToObserver::Request(request).encode().map_err(|_| AdminError::TooLarge)?;
        let (reply, answer) = oneshot::channel();
        let call = Call { frame, first_version, reply };
        self.calls.send(call).await.map_err(|_| AdminError::Unavailable)?;
        answer.await.unwrap_or(Err(AdminError::UnknownOutcome))
    }
}
