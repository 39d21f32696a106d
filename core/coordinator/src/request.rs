//! What is asked of a coordinator, and how it answers.

use std::fmt::Debug;

use futures_channel::oneshot::{self, Receiver, Sender};
use millrace_protocol::ErrorCode;

use crate::limits::CLIENT_ID_BYTES;
use crate::{Coordinator, Now};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupError {
    pub code: ErrorCode,
    pub message: Option<String>,
}

impl GroupError {
    pub(crate) fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: Some(message.into()) }
    }
}

impl From<ErrorCode> for GroupError {
    fn from(code: ErrorCode) -> Self {
        Self { code, message: None }
    }
}

/// It is cancelled if its coordinator goes away, which leaves the outcome unknown.
pub type Answer<T> = Receiver<Result<T, GroupError>>;
pub(crate) type Reply<T> = Sender<Result<T, GroupError>>;

/// Who sent a request, and at which version.
#[derive(Clone, Debug, Default)]
pub struct Caller {
    pub(crate) client_id: String,
    pub(crate) host: String,
    pub(crate) version: i16,
    pub(crate) principal: Option<String>,
}

impl Caller {
    pub fn new(client_id: &str, host: &str, version: i16) -> Self {
        let client_id = client_id[..client_id.floor_char_boundary(CLIENT_ID_BYTES)].into();
        Self { client_id, host: host.into(), version, principal: None }
    }

    /// With a principal, its regular expression matches only the topics that it may describe.
    pub fn checked_as(self, principal: Option<&str>) -> Self {
        Self { principal: principal.map(String::from), ..self }
    }
}

/// Something that a coordinator does on request.
pub trait Operation<M = Coordinator>: Debug + Send + 'static {
    type Output: Debug + Send + 'static;
    /// It can be served while the log takes no appends.
    const ONLY_READS: bool = false;

    fn perform(self, coordinator: &mut M, caller: Caller, reply: Reply<Self::Output>, now: Now);
}

trait Errand<M>: Debug + Send {
    fn finish(self: Box<Self>, by: Result<(&mut M, Now), ErrorCode>);
}

impl<M, O: Operation<M>> Errand<M> for (O, Caller, Reply<O::Output>) {
    fn finish(self: Box<Self>, by: Result<(&mut M, Now), ErrorCode>) {
        let (operation, caller, reply) = *self;
        match by {
            Ok((coordinator, now)) => operation.perform(coordinator, caller, reply, now),
            Err(code) => drop(reply.send(Err(code.into()))),
        }
    }
}

/// Any operation, on its way to its coordinator.
#[derive(Debug)]
pub struct Request<M = Coordinator> {
    errand: Box<dyn Errand<M>>,
    only_reads: bool,
}

impl<M> Request<M> {
    pub fn new<O: Operation<M>>(operation: O, caller: Caller) -> (Self, Answer<O::Output>) {
        let (reply, answer) = oneshot::channel();
        (Self { errand: Box::new((operation, caller, reply)), only_reads: O::ONLY_READS }, answer)
    }

    pub fn only_reads(&self) -> bool {
        self.only_reads
    }

    pub fn refuse(self, code: ErrorCode) {
        self.errand.finish(Err(code));
    }

    pub(crate) fn perform(self, coordinator: &mut M, now: Now) {
        self.errand.finish(Ok((coordinator, now)));
    }
}
