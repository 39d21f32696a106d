//! What every handler is given, and what it gives back.

use std::cell::{Cell, RefCell};
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use millrace_protocol::{
    DecodeError, Output, Request, RequestHeader, encode_response, weigh_request,
};
use millrace_replica::Gaps;

use super::fetch::Session;
use super::{Rights, Rule};
use crate::connection::{Close, Frame, Gate, Pending, Pipeline, Respond};
use crate::executor::{Core, Permit};
use crate::limits::{ALLOWANCE_BYTES, SMALL_RESPONSE_BYTES};
use crate::metrics::Tally;

/// Handling a request takes about this many times the memory of its decoded form.
const HANDLING_FACTOR: usize = 4;
/// And this much more, however small it is.
const REQUEST_BYTES: usize = 1 << 10;
/// What remembering one refused batch takes.
const GAP_BYTES: usize = 64;

/// The state of one connection.
#[derive(Debug)]
pub(crate) struct Client {
    pub core: Rc<Core>,
    pub gate: Gate,
    pub(super) address: Option<IpAddr>,
    /// Its address as Kafka shows it, behind a slash.
    pub host: String,
    pub is_leaving: Cell<bool>,
    /// Others wait for the memory of the connection's requests.
    pub is_hurried: Cell<bool>,
    pub(super) was_denied: Cell<bool>,
    /// An internal topic could not be created for it, and the log has said so.
    pub(super) lacked_topic: Cell<bool>,
    pub(super) session: RefCell<Option<Session>>,
    /// By a hash of the topic, and the partition.
    pub(super) gaps: RefCell<Gaps<(u64, i32)>>,
    gap_memory: RefCell<Permit>,
}

impl Client {
    pub(crate) fn new(core: Rc<Core>, address: Option<IpAddr>, gate: Gate) -> Self {
        let address = address.map(|address| address.to_canonical());
        Self {
            gap_memory: RefCell::new(core.sessions.charge(0)),
            core,
            gate,
            address,
            host: address.map(|address| format!("/{address}")).unwrap_or_default(),
            is_leaving: Cell::new(false),
            is_hurried: Cell::new(false),
            was_denied: Cell::new(false),
            lacked_topic: Cell::new(false),
            session: RefCell::new(None),
            gaps: RefCell::default(),
        }
    }

    /// Whether a request may go on waiting for records or for a group.
    pub(super) fn may_wait(&self) -> bool {
        !self.is_leaving.get() && !self.is_hurried.get()
    }

    /// Closing is safe where forgetting is not: the batches behind a gap are never read.
    pub(crate) fn account_for_gaps(&self) -> Result<(), Close> {
        let bytes = (self.gaps.borrow().len() * GAP_BYTES).saturating_sub(ALLOWANCE_BYTES / 4);
        self.gap_memory.borrow_mut().try_resize(bytes).then_some(()).ok_or(Close::TooManyGaps)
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

    pub(super) fn rights(&self) -> Rights<'_> {
        self.client.rights()
    }

    /// Waits for the memory to build a response that may be much larger than its request.
    pub(super) async fn reserve_response(&self, bytes: usize) -> Option<Permit> {
        if bytes <= SMALL_RESPONSE_BYTES {
            return None;
        }
        Some(self.core().responses.reserve(bytes).await)
    }

    /// For a response whose size is known only once it is built. None is held while its memory is
    /// waited for, so it may be built twice.
    pub(super) async fn build_response<T>(
        &self,
        build: impl AsyncFn() -> T,
        size: impl Fn(&T) -> usize,
    ) -> (T, Option<Permit>) {
        let (responses, turn) =
            (&self.core().responses, self.core().unsized_answers.reserve(1).await);
        let response = build().await;
        let bytes = size(&response);
        let memory = (bytes > SMALL_RESPONSE_BYTES).then(|| responses.try_reserve(bytes));
        if !matches!(memory, Some(None)) {
            return (response, memory.flatten());
        }
        drop((response, turn));
        let mut memory = responses.reserve(bytes).await;
        let response = build().await;
        if !memory.try_resize(size(&response)) {
            memory = responses.main.charge(size(&response));
        }
        (response, Some(memory))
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
    /// It has no default, so that no request is served because nobody thought of its rule.
    const RULE: Rule<Self>;
    const ADVERTISED: RangeInclusive<i16> = Self::VERSIONS;
    /// Its answer may wait for other clients, so it gives its memory back after the first step.
    /// Otherwise enough of them would keep out the requests that they wait for.
    const PARKS: bool = false;
    /// What each topic, partition or other entry that it names takes, with its row in the response.
    const ENTRY_BYTES: usize = 512;

    /// Whether the connection's next request must wait for its answer, as all do in Kafka. Such a
    /// request makes its changes in the second step, so it neither overtakes nor is overtaken.
    fn goes_alone(&self) -> bool {
        false
    }

    /// Runs before the connection's next request is read, so this is where changes begin. The
    /// future that it returns runs once all earlier requests have been answered, and so sees
    /// their effects.
    async fn handle(self, call: Call) -> impl Future<Output = Reply<Self::Response>> + 'static;
}

struct Responder<R: Request> {
    header: RequestHeader,
    reply: Pin<Box<dyn Future<Output = Reply<R::Response>>>>,
    /// For its frame, and for handling it.
    memory: Option<(Rc<Permit>, Permit)>,
    tally: Tally,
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
                self.tally.finish(output.len() - before, output.take_error());
                // A large answer to a large request inherits the request's memory.
                let is_large = output.len() - before > SMALL_RESPONSE_BYTES;
                let mut inherited = || self.memory.take_if(|(_, it)| is_large && it.bytes() > 0);
                Ok(memory.or_else(|| Some(inherited()?.1)))
            }
            Reply::Nothing => {
                self.tally.finish(0, None);
                Ok(None)
            }
            Reply::Close(close) => {
                let error = match close {
                    Close::UnacknowledgedFailure(code) => Some(code),
                    _ => None,
                };
                self.tally.finish(0, error);
                Err(close)
            }
        })
    }

    fn holds_memory(&self) -> bool {
        (self.memory.as_ref()).is_some_and(|(frame, handling)| {
            frame.bytes() > ALLOWANCE_BYTES || handling.bytes() > 0
        })
    }

    fn is_overdue(&self, wasted: Duration, now: Instant) -> bool {
        self.memory.as_ref().is_some_and(|(frame, handling)| {
            frame.is_overdue(wasted, now) || handling.is_overdue(wasted, now)
        })
    }
}

fn tally<R: Request>(core: &Core, frame_bytes: usize) -> Tally {
    core.meter.begin::<R>(frame_bytes, core.timers.turn_began())
}

pub(super) async fn begin<R: Handler>(
    client: &Rc<Client>,
    pipeline: &Pipeline,
    frame: Frame,
) -> Result<Pending, Close> {
    let Frame { bytes, buffer_bytes, memory } = frame;
    let tally = tally::<R>(&client.core, bytes.len());
    let (pool, limit) = (&client.core.handling, client.core.shared.shares.request_handling_bytes());
    let decode = || {
        let decoded =
            weigh_request::<R>(&bytes, limit / HANDLING_FACTOR, R::ENTRY_BYTES / HANDLING_FACTOR);
        decoded.map_err(|error| match error {
            DecodeError::HeapLimit { .. } => Close::NamesTooMuch(limit),
            other => other.into(),
        })
    };
    let request = decode()?;
    let needed = REQUEST_BYTES + request.heap_bytes * HANDLING_FACTOR;
    let at_once = match client.gate.is_logging_in() {
        // A login's requests are small and come one at a time. Strangers must not make users wait
        // for memory, nor wait for it themselves, where their deadline cannot end them.
        true => Some(pool.small.charge(0)),
        false => pipeline.allowance(pool, needed).or_else(|| pool.try_reserve(needed)),
    };
    let (request, handling) = match at_once {
        Some(handling) => (request, handling),
        None => {
            // Only the frame has memory so far.
            drop(request);
            let handling = Box::pin(pipeline.reserve(pool, needed)).await;
            (decode()?, handling)
        }
    };
    // The cache keeps a large batch in its buffer only if nothing else refers to that.
    drop(bytes);
    let (version, client_id) = (request.header.api_version, request.client_id);
    let call = Call { client: client.clone(), version, client_id, buffer_bytes };
    if let Some((refuse, failure)) = R::RULE.objection(client, &request.body) {
        let reply = Box::pin(std::future::ready(refuse(request.body, failure).into()));
        let memory = Some((memory, handling));
        return Ok(Box::new(Responder::<R> { header: request.header, reply, memory, tally }));
    }
    pipeline.is_barred.set(request.body.goes_alone());
    let reply = Box::pin(request.body.handle(call).await);
    let memory = (!R::PARKS).then_some((memory, handling));
    Ok(Box::new(Responder::<R> { header: request.header, reply, memory, tally }))
}

/// A response to a request that was not decoded.
pub(super) fn respond<R: Handler>(
    client: &Client,
    header: RequestHeader,
    response: R::Response,
) -> Pending {
    let reply = Box::pin(std::future::ready(response.into()));
    Box::new(Responder::<R> { header, reply, memory: None, tally: tally::<R>(&client.core, 0) })
}
