//! What every handler is given, and what it gives back.

use std::cell::{Cell, RefCell};
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use millrace_protocol::{Output, Request, RequestHeader, decode_request, encode_response};
use millrace_replica::Gaps;

use super::fetch::Session;
use crate::connection::{Close, Frame, Pending, Respond};
use crate::executor::{Core, Permit};
use crate::limits::SMALL_RESPONSE_BYTES;

/// Handling a request takes about this many times the memory of its decoded form.
const HANDLING_FACTOR: usize = 4;

/// The state of one connection.
#[derive(Debug)]
pub(crate) struct Client {
    pub core: Rc<Core>,
    /// Its address as Kafka shows it, behind a slash.
    pub host: String,
    /// The connection is closing, so no request should wait for records or for a group.
    pub is_leaving: Cell<bool>,
    pub(super) session: RefCell<Option<Session>>,
    /// By a hash of the topic, and the partition.
    pub(super) gaps: RefCell<Gaps<(u64, i32)>>,
}

impl Client {
    pub(crate) fn new(core: Rc<Core>, address: Option<IpAddr>) -> Self {
        Self {
            core,
            host: address.map(|address| format!("/{}", address.to_canonical())).unwrap_or_default(),
            is_leaving: Cell::new(false),
            session: RefCell::new(None),
            gaps: RefCell::default(),
        }
    }
}

pub(super) struct Call {
    pub client: Rc<Client>,
    pub version: i16,
    pub client_id: Option<String>,
    /// The size of the allocation that the request's records lie in.
    pub buffer_bytes: usize,
}

impl Call {
    pub(super) fn core(&self) -> &Rc<Core> {
        &self.client.core
    }

    /// Waits for the memory to build a response that may be much larger than its request.
    pub(super) async fn reserve_response(&self, bytes: usize) -> Option<Permit> {
        if bytes <= SMALL_RESPONSE_BYTES {
            return None;
        }
        Some(self.core().responses.reserve(bytes).await)
    }
}

pub(super) enum Reply<R> {
    /// With the memory that it holds until it is sent.
    Send(R, Option<Permit>),
    Nothing,
    Close(Close),
}

impl<R> From<R> for Reply<R> {
    fn from(response: R) -> Self {
        Self::Send(response, None)
    }
}

/// A request is handled in two steps, and either may be empty.
pub(super) trait Handler: Request + 'static {
    const ADVERTISED: RangeInclusive<i16> = Self::VERSIONS;
    /// Its answer may wait for other clients, so it gives its memory back after the first step.
    /// Otherwise enough of them would keep out the requests that they wait for.
    const PARKS: bool = false;

    /// Runs before the connection's next request is read, so this is where changes begin. The
    /// future that it returns runs once all earlier requests have been answered, and so sees
    /// their effects.
    async fn handle(self, call: Call) -> impl Future<Output = Reply<Self::Response>> + 'static;
}

struct Responder<R: Request> {
    header: RequestHeader,
    reply: Pin<Box<dyn Future<Output = Reply<R::Response>>>>,
    memory: Option<(Rc<Permit>, Permit)>,
}

impl<R: Request> Respond for Responder<R> {
    fn poll_respond(
        &mut self,
        output: &mut Output,
        context: &mut Context<'_>,
    ) -> Poll<Result<Option<Permit>, Close>> {
        let RequestHeader { api_version, correlation_id, .. } = self.header;
        Poll::Ready(match ready!(self.reply.as_mut().poll(context)) {
            Reply::Send(response, memory) => {
                let before = output.len();
                encode_response::<R>(output, api_version, correlation_id, &response);
                // A large answer to a large request inherits the request's memory.
                let is_large = output.len() - before > SMALL_RESPONSE_BYTES;
                Ok(memory.or_else(|| Some(self.memory.take_if(|_| is_large)?.1)))
            }
            Reply::Nothing => Ok(None),
            Reply::Close(close) => Err(close),
        })
    }
}

pub(super) async fn begin<R: Handler>(client: &Rc<Client>, frame: Frame) -> Result<Pending, Close> {
    let Frame { bytes, buffer_bytes, memory } = frame;
    let request = decode_request::<R>(bytes, client.core.shared.shares.decoded_bytes())?;
    let handling = memory.budget().charge(request.heap_bytes * HANDLING_FACTOR);
    let (version, client_id) = (request.header.api_version, request.client_id);
    let call = Call { client: client.clone(), version, client_id, buffer_bytes };
    let reply = Box::pin(request.body.handle(call).await);
    let memory = (!R::PARKS).then_some((memory, handling));
    Ok(Box::new(Responder::<R> { header: request.header, reply, memory }))
}

/// A response to a request that was not decoded.
pub(super) fn respond<R: Handler>(header: RequestHeader, response: R::Response) -> Pending {
    let reply = Box::pin(std::future::ready(response.into()));
    Box::new(Responder::<R> { header, reply, memory: None })
}
