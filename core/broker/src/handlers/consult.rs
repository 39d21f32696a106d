//! Taking an operation to the coordinator of a group or a transactional id, on whichever core that is.

use std::collections::BTreeSet;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use futures_channel::oneshot;
use millrace_coordinator::{
    Answer, Caller, GroupError, Machine, Operation, Request, TransactionCoordinator, home,
};
use millrace_metadata::{
    CreateTopicError, OFFSETS_TOPIC, Operation as Right, Replica, ReplicaId, TRANSACTIONS_TOPIC,
};
use millrace_observer::{Results, Versioned};
use millrace_protocol::ErrorCode;
use millrace_shard::Command;
use millrace_shard::groups::GroupCommand;
use millrace_shard::transactions::TransactionCommand;

use super::admin::decision::decide;
use super::{Call, Client, Target};
use crate::disk::File;
use crate::executor::Core;

/// Asks the observer for each of these internal topics.
pub(super) async fn create_internal(
    core: &Core,
    topics: Vec<&str>,
) -> Results<(), CreateTopicError> {
    let (admin, mut results) = (&core.shared.admin, Vec::new());
    let mut version = core.cluster().version();
    for topic in topics {
        let created = match topic {
            OFFSETS_TOPIC => admin.create_offsets_topic().await?,
            _ => admin.create_transactions_topic().await?,
        };
        version = created.version;
        results.push(created.value);
    }
    Ok(Versioned { version, value: results })
}

/// Creates an internal topic at its first use, or says why it is still missing.
pub(super) async fn provide(client: &Client, topic: &str) -> Result<(), String> {
    let core = &client.core;
    if core.cluster().topic(topic).is_some() {
        return Ok(());
    }
    let creating = decide(core, [((), Ok(topic))], |topics| create_internal(core, topics));
    let Some(((), Err((_, cause)))) = Box::pin(creating).await.pop() else { return Ok(()) };
    let problem = format!("cannot create {topic}: {cause}");
    // Clients retry, for as long as an upgrade takes.
    if !client.lacked_topic.replace(true) {
        tracing::warn!("{problem}");
    }
    Err(problem)
}

/// The error for a listing of all this broker's coordinators, of which one gave `error`.
pub(super) fn listing_error(error: &GroupError) -> ErrorCode {
    match error.code {
        // Clients ask again after this error, and not after the other.
        ErrorCode::NOT_COORDINATOR => ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
        code => code,
    }
}

/// A coordinator's answer, yet to come.
pub(super) struct Consultation<T> {
    answer: Answer<T>,
    /// Set if the answer may take minutes, which not every connection can wait for.
    client: Option<Rc<Client>>,
}

impl<T> Consultation<T> {
    pub(super) fn refused(error: GroupError) -> Self {
        let (reply, answer) = oneshot::channel();
        let _ = reply.send(Err(error));
        Self { answer, client: None }
    }
}

impl<T> Future for Consultation<T> {
    type Output = Result<T, GroupError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        match Pin::new(&mut self.answer).poll(context) {
            Poll::Ready(Ok(result)) => Poll::Ready(result),
            Poll::Pending if self.client.as_ref().is_none_or(|it| it.may_wait()) => Poll::Pending,
            Poll::Ready(Err(_)) | Poll::Pending => {
                Poll::Ready(Err(ErrorCode::NOT_COORDINATOR.into()))
            }
        }
    }
}

impl Call {
    fn place_in(&self, topic: &str, key: &str) -> Option<Replica> {
        home(&self.core().cluster(), topic, key)?.replica_on(self.core().shared.broker).copied()
    }

    /// This broker's replica of a group's partition.
    pub(super) fn place(&self, group_id: &str) -> Option<Replica> {
        self.place_in(OFFSETS_TOPIC, group_id)
    }

    /// The partitions of an internal topic that this broker leads.
    pub(super) fn places(&self, topic: &str) -> Vec<Replica> {
        let (cluster, broker) = (self.core().cluster(), self.core().shared.broker);
        let partitions = cluster.topic(topic).into_iter().flat_map(|topic| topic.partitions());
        let led = partitions.filter(|partition| partition.leader == Some(broker));
        led.filter_map(|partition| partition.replica_on(broker).copied()).collect()
    }

    /// Sends an operation in the command that `wrap` makes of it.
    pub(super) fn submit<M: Machine, O: Operation<M>>(
        &self,
        place: Option<Replica>,
        operation: O,
        wrap: impl FnOnce(ReplicaId, Request<M>) -> Command<File>,
    ) -> Consultation<O::Output> {
        let client_id = self.client_id.as_deref().unwrap_or_default();
        let caller = Caller::new(client_id, &self.client.host, self.version)
            .checked_as(self.rights().checked_principal());
        let (request, answer) = Request::<M>::new(operation, caller);
        match place {
            Some(Replica { id, core, .. }) => self.core().send(core, wrap(id, request)),
            None => request.refuse(ErrorCode::NOT_COORDINATOR),
        }
        Consultation { answer, client: None }
    }

    pub(super) fn consult_transactions_at<O: Operation<TransactionCoordinator>>(
        &self,
        place: Option<Replica>,
        operation: O,
    ) -> Consultation<O::Output> {
        self.submit(place, operation, |replica, request| {
            Command::Transaction(TransactionCommand::Request { replica, request })
        })
    }

    /// Consults the coordinator of a transactional id.
    pub(super) fn consult_transaction<O: Operation<TransactionCoordinator>>(
        &self,
        id: &str,
        operation: O,
    ) -> Consultation<O::Output> {
        match id {
            "" => Consultation::refused(ErrorCode::INVALID_REQUEST.into()),
            _ => self.consult_transactions_at(self.place_in(TRANSACTIONS_TOPIC, id), operation),
        }
    }

    /// The operation is on its way when this returns.
    pub(super) fn consult<O: Operation>(
        &self,
        place: Option<Replica>,
        operation: O,
    ) -> Consultation<O::Output> {
        self.submit(place, operation, |replica, request| {
            Command::Group(GroupCommand::Request { replica, request, receipt: None })
        })
    }

    /// For an operation that waits for other members. Returns once the coordinator has it.
    pub(super) async fn park<O: Operation>(
        &self,
        place: Option<Replica>,
        operation: O,
    ) -> Consultation<O::Output> {
        let (receipt, taken) = oneshot::channel();
        let consultation = self.submit(place, operation, |replica, request| {
            Command::Group(GroupCommand::Request { replica, request, receipt: Some(receipt) })
        });
        let _ = taken.await;
        Consultation { client: Some(self.client.clone()), ..consultation }
    }

    /// Consults each group once, however often it is named: its answer may be large. A group on
    /// which the caller lacks `right` is not consulted.
    pub(super) fn consult_each<O: Operation>(
        &self,
        group_ids: Vec<String>,
        right: Right,
        operation: fn(String) -> O,
    ) -> Vec<(String, Consultation<O::Output>)> {
        let (rights, mut seen) = (self.rights(), BTreeSet::new());
        let distinct = group_ids.into_iter().filter(|id| seen.insert(id.clone()));
        let consult = |id: String| {
            let answer = match rights.check(right, Target::Group(&id)) {
                Ok(()) => self.consult(self.place(&id), operation(id.clone())),
                Err(denial) => Consultation::refused(denial.into()),
            };
            (id, answer)
        };
        distinct.map(consult).collect()
    }
}
