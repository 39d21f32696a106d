//! Getting a console's line to the leading observer, and what it says back to the console.

use std::time::Duration;

use millrace_metadata::Address;
use millrace_metadata::message::{Message, Quorum, Service, ToObserver};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, timeout};

use crate::console::{self, Answer, Interim, Sink};
use crate::node::Node;
use crate::watch::{self, Seen};
use crate::wire::{self, GREETING_DEADLINE, Reader, WireError, Writer, within};
use crate::{Refusal, Trust};

/// How long a line waits for a leader. Several elections fit in it.
const LEADER_DEADLINE: Duration = Duration::from_secs(8);
/// A frozen leader is given up after this, in favour of its successor.
const DIAL_DEADLINE: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(50);
const WATCH_RETRY: Duration = Duration::from_millis(250);
/// A command may take as long as its data does to move, so whoever runs it shows that it is alive.
const KEEPALIVE: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Line {
    text: String,
    /// Set by a follower. A line is forwarded only once, so it cannot go round in a circle.
    forwarded_for: Option<millrace_metadata::ClusterId>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Progress {
    /// Says where else a WATCH could go on.
    Working(Quorum),
    /// Nothing was done.
    NotLeading,
    Answer(Answer),
    Interim(Interim),
}

impl Message for Line {
    const LIMIT: usize = 1 << 20;
}

impl Message for Progress {
    const LIMIT: usize = millrace_metadata::message::LARGE;
}

const NO_LEADER: &str = "no observer leads, so nothing was done: start a majority of the \
                         observers, or rebuild the quorum with --recover";

/// Fails only if the observer at `address` and this console do not trust each other. One that is
/// down may be up by the first command.
pub async fn check_welcome(trust: &Trust, address: &Address) -> Result<(), String> {
    match wire::dial(trust, address, Service::Observer).await {
        Err(WireError::Refused(refusal)) => Err(refused_by(address, &refusal)),
        _ => Ok(()),
    }
}

fn refused_by(address: &Address, refusal: &Refusal) -> String {
    format!("cannot talk to the observer at {address}: {refusal}")
}

/// Runs a console's line through the observer at `address`, which need not be the leader. A WATCH
/// runs until it is dropped, and turns to the other observers if that one is lost.
pub async fn send_line(trust: &Trust, address: &Address, text: String, sink: Sink) -> Answer {
    let is_watch = console::is_watch(&text);
    let line = Line { text, forwarded_for: None };
    let mut relay = Relay::to(trust, &sink);
    let answer = match relay.send(address, &line, GREETING_DEADLINE).await {
        Ok(answer) => answer,
        Err(WireError::Refused(refusal)) => Answer::error(refused_by(address, &refusal)),
        Err(cause) => Answer::error(format!("cannot reach the observer at {address}: {cause}")),
    };
    if !is_watch || relay.seen.is_empty() {
        return answer;
    }
    tracing::warn!("lost the observer at {address}; the watch goes on when any observer answers");
    while !sink.is_closed() {
        for member in relay.quorum.members.clone().iter().chain([address]) {
            if let Err(cause) = relay.send(member, &line, DIAL_DEADLINE).await {
                cause.report(member);
            }
        }
        sleep(WATCH_RETRY).await;
    }
    Answer::default()
}

/// Passes on what observers say about a line.
struct Relay<'a> {
    trust: &'a Trust,
    sink: &'a Sink,
    seen: Seen,
    quorum: Quorum,
}

impl<'a> Relay<'a> {
    fn to(trust: &'a Trust, sink: &'a Sink) -> Self {
        Self { trust, sink, seen: Seen::default(), quorum: Quorum::default() }
    }

    /// An error means that nothing was done.
    async fn send(
        &mut self,
        address: &Address,
        line: &Line,
        patience: Duration,
    ) -> Result<Answer, WireError> {
        let dialing = wire::dial(self.trust, address, Service::Observer);
        let (mut reader, mut writer) = within(patience, dialing).await?;
        writer.send(ToObserver::Console).await?;
        writer.send(line.clone()).await?;
        loop {
            match within(GREETING_DEADLINE, reader.receive()).await {
                // Another cluster's observer has taken the address since the watch began.
                Ok(Progress::Working(quorum))
                    if self.quorum.cluster_id.is_some_and(|id| quorum.cluster_id != Some(id)) =>
                {
                    return Err(WireError::Closed);
                }
                Ok(Progress::Working(quorum)) => self.quorum = quorum,
                Ok(Progress::NotLeading) => return Err(WireError::Closed),
                Ok(Progress::Answer(answer)) => return Ok(answer),
                Ok(Progress::Interim(Interim::Update(update))) => {
                    if !matches!(self.seen.pass(update, self.sink).await, Ok(true)) {
                        return Err(WireError::Closed);
                    }
                }
                Ok(Progress::Interim(progress)) => drop(self.sink.try_send(progress)),
                Err(cause) => {
                    return Ok(Answer::error(format!(
                        "lost the observer at {address} ({cause}): the command may or may not \
                         have been carried out"
                    )));
                }
            }
        }
    }
}

pub(crate) async fn converse(
    node: &Node,
    mut reader: Reader,
    mut writer: Writer,
) -> Result<(), WireError> {
    let Line { text, forwarded_for } = within(GREETING_DEADLINE, reader.receive()).await?;
    if forwarded_for.is_some() && (forwarded_for != node.cluster_id() || node.led_term().is_none())
    {
        return writer.send(Progress::NotLeading).await;
    }
    let (sink, mut said) = console::channel();
    let mut running = std::pin::pin!(run(node, text, &sink));
    let mut keepalive = interval(KEEPALIVE);
    keepalive.set_missed_tick_behavior(MissedTickBehavior::Delay);
    writer.send(Progress::Working(node.quorum())).await?;
    keepalive.reset();
    loop {
        let progress = tokio::select! {
            answer = &mut running => return writer.send(Progress::Answer(answer)).await,
            Some(interim) = said.recv() => Progress::Interim(interim),
            _ = keepalive.tick() => Progress::Working(node.quorum()),
        };
        writer.send(progress).await.map_err(WireError::quietly)?;
    }
}

pub(crate) async fn run(node: &Node, text: String, sink: &Sink) -> Answer {
    node.leads.want_founding();
    if console::is_watch(&text) {
        if timeout(LEADER_DEADLINE, node.until(Node::known_term)).await.is_err() {
            return Answer::error(NO_LEADER.into());
        }
        watch::stream(node, sink).await;
        return Answer::default();
    }
    let deadline = Instant::now() + LEADER_DEADLINE;
    while Instant::now() < deadline {
        if node.led_term().is_some() {
            return console::execute(node, &text, sink).await;
        }
        let quorum = node.quorum();
        if let Some(leader) = quorum.leader.filter(|_| node.leader() != Some(node.id())) {
            let line = Line { text: text.clone(), forwarded_for: quorum.cluster_id };
            match Relay::to(&node.caller.trust, sink).send(&leader, &line, DIAL_DEADLINE).await {
                Ok(answer) => return answer,
                Err(cause) => cause.report(&leader),
            }
        }
        sleep(RETRY).await;
    }
    Answer::error(NO_LEADER.into())
}
