//! Taking an operation to a group's coordinator, on whichever core that is.

use std::collections::BTreeSet;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use futures_channel::oneshot::{self, Sender};
use millrace_coordinator::{Answer, Caller, GroupError, Operation, Request, partition_of};
use millrace_metadata::{Cluster, OFFSETS_TOPIC, Operation as Right, Partition, Replica};
use millrace_protocol::ErrorCode;
use millrace_shard::Command;
use millrace_shard::groups::GroupCommand;

use crate::handlers::{Call, Client, Target};

/// The partition of the offsets topic whose leader coordinates a group.
pub(super) fn home<'a>(cluster: &'a Cluster, group_id: &str) -> Option<&'a Partition> {
    let topic = cluster.topic(OFFSETS_TOPIC)?;
    topic.partition(partition_of(group_id, topic.partitions().len()))
}

/// A coordinator's answer, yet to come.
pub(super) struct Consultation<T> {
    answer: Answer<T>,
    /// Set if the answer may take minutes, which not every connection can wait for.
    client: Option<Rc<Client>>,
}

impl<T> Consultation<T> {
    fn refused(error: GroupError) -> Self {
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
    /// This broker's replica of a group's partition.
    pub(super) fn place(&self, group_id: &str) -> Option<Replica> {
        home(&self.core().cluster(), group_id)?.replica_on(self.core().shared.broker).copied()
    }

    fn submit<O: Operation>(
        &self,
        place: Option<Replica>,
        operation: O,
        receipt: Option<Sender<()>>,
    ) -> Answer<O::Output> {
        let client_id = self.client_id.as_deref().unwrap_or_default();
        let caller = Caller::new(client_id, &self.client.host, self.version)
            .checked_as(self.rights().checked_principal());
        let (request, answer) = Request::new(operation, caller);
        match place {
            Some(Replica { id: replica, core, .. }) => {
                let command = GroupCommand::Request { replica, request, receipt };
                self.core().send(core, Command::Group(command));
            }
            None => request.refuse(ErrorCode::NOT_COORDINATOR),
        }
        answer
    }

    /// The operation is on its way when this returns.
    pub(super) fn consult<O: Operation>(
        &self,
        place: Option<Replica>,
        operation: O,
    ) -> Consultation<O::Output> {
        Consultation { answer: self.submit(place, operation, None), client: None }
    }

    /// For an operation that waits for other members. Returns once the coordinator has it.
    pub(super) async fn park<O: Operation>(
        &self,
        place: Option<Replica>,
        operation: O,
    ) -> Consultation<O::Output> {
        let (receipt, taken) = oneshot::channel();
        let answer = self.submit(place, operation, Some(receipt));
        let _ = taken.await;
        Consultation { answer, client: Some(self.client.clone()) }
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
