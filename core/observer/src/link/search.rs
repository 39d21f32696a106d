//! Finding the leading observer, and registering with it.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use millrace_metadata::message::{FromObserver, Quorum, Service, Term, ToObserver};
use millrace_metadata::{Address, Cluster, RegisterError, Registered, Registration};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::LinkError;
use super::connection::Connection;
use crate::wire::{self, GREETING_DEADLINE, Reader, WireError, Writer, within};
use crate::{Position, Refusal, Trust};

const FIRST_RETRY: Duration = Duration::from_millis(10);
/// Between questions to an observer that is up, but does not lead.
const POLL: Duration = Duration::from_millis(50);
/// A search that ends sooner is not worth a line in the log.
const QUIET: Duration = Duration::from_millis(300);
/// Nor is one that has had no answer yet, until this has passed: the machine may just be busy.
const SILENT: Duration = Duration::from_secs(3);
const MOST_CANDIDATES: usize = 64;
/// How long a starting broker that one observer has refused waits for another to trust it.
const SECOND_OPINION: Duration = Duration::from_secs(2);

/// What the broker has heard of its quorum.
#[derive(Debug, Default)]
pub(super) struct View {
    /// The latest that had a leader.
    pub(super) term: Term,
    pub(super) members: Vec<Address>,
    /// The leader's address in `members`, and the one at which it was in fact reached.
    pub(super) alias: Option<(Address, Address)>,
}

impl View {
    pub(super) fn new(members: Vec<Address>) -> Self {
        Self { members, ..Self::default() }
    }

    /// Takes in the word of an observer of the broker's own cluster. Returns whether it was news.
    pub(super) fn learn(&mut self, quorum: &Quorum) -> bool {
        let is_newer = quorum.leader.is_some() && quorum.term > self.term;
        if is_newer {
            self.term = quorum.term;
        }
        let has_moved = quorum.leads && quorum.term == self.term && quorum.members != self.members;
        if has_moved {
            self.members = quorum.members.clone();
        }
        is_newer || has_moved
    }
}

pub(super) struct Search {
    pub(super) trust: Trust,
    pub(super) given: Vec<Address>,
    pub(super) retry_interval: Duration,
    pub(super) view: watch::Sender<View>,
}

/// One address that is being asked, again and again.
struct Candidate {
    address: Address,
    line: Option<(Reader, Writer)>,
    pause: Duration,
}

impl Candidate {
    fn new(address: Address) -> Self {
        Self { address, line: None, pause: Duration::ZERO }
    }

    async fn ask(
        mut self,
        trust: &Trust,
        question: ToObserver,
    ) -> (Self, Result<Quorum, WireError>) {
        if !self.pause.is_zero() {
            sleep(self.pause).await;
        }
        let answer = within(GREETING_DEADLINE, async {
            let (mut reader, mut writer) = match self.line.take() {
                Some(line) => line,
                None => wire::dial(trust, &self.address, Service::Observer).await?,
            };
            writer.send(question).await?;
            let FromObserver::Quorum(quorum) = reader.receive().await? else {
                return Err(WireError::OutOfTurn);
            };
            self.line = Some((reader, writer));
            Ok(quorum)
        })
        .await;
        (self, answer)
    }
}

/// Decides whether refusals are the broker's own fault. Anyone can refuse, so one that has ever
/// been trusted never takes the blame.
struct Blame {
    was_trusted: bool,
    refusers: Vec<Address>,
    first_refused: Option<Instant>,
}

impl Blame {
    fn note(&mut self, address: &Address, refusal: Refusal, asked: usize) -> Result<(), LinkError> {
        if self.was_trusted {
            WireError::from(refusal).report(address);
            return Ok(());
        }
        if !self.refusers.contains(address) {
            self.refusers.push(address.clone());
        }
        let since = *self.first_refused.get_or_insert_with(Instant::now);
        if self.refusers.len() < asked && since.elapsed() < SECOND_OPINION {
            return Ok(());
        }
        Err(LinkError::Untrusted { address: address.clone(), refusal })
    }
}

impl Search {
    /// Asks every known observer at once, since any may be frozen. The cluster that it returns is
    /// at `seen` or later.
    pub(super) async fn join(
        &self,
        registration: &Registration,
        seen: Position,
    ) -> Result<(Connection, Registered, Cluster), LinkError> {
        let members = self.view.borrow().members.clone();
        // With other members to turn to, one that lost its data is no reason to give up.
        let has_others = members.len() > 1;
        let cluster_id = registration.cluster_id;
        let question = ToObserver::Locate { cluster_id, observers: members.clone() };
        let mut unasked = [self.given.clone(), members].concat();
        let (mut asked, mut calls) = (Vec::new(), FuturesUnordered::new());
        let mut complaint = Some(Instant::now() + SILENT);
        let quiet_until = Instant::now() + QUIET;
        let was_trusted = registration.reconnecting;
        let mut blame = Blame { was_trusted, refusers: Vec::new(), first_refused: None };
        loop {
            for address in unasked.drain(..) {
                if asked.len() < MOST_CANDIDATES && !asked.contains(&address) {
                    asked.push(address.clone());
                    calls.push(Candidate::new(address).ask(&self.trust, question.clone()));
                }
            }
            let (mut candidate, answer) = tokio::select! {
                Some(next) = calls.next() => next,
                () = sleep_until(complaint.unwrap_or_else(Instant::now)), if complaint.is_some() => {
                    self.complain(&asked);
                    complaint = None;
                    continue;
                }
                else => std::future::pending().await,
            };
            let address = candidate.address.clone();
            // A running broker outlasts whatever has borrowed an observer's port.
            let is_named = !registration.reconnecting && self.given.contains(&address);
            let slower = (candidate.pause * 2).max(FIRST_RETRY).min(self.retry_interval);
            candidate.pause = slower;
            blame.was_trusted |= answer.is_ok();
            match answer {
                Err(WireError::Refused(refusal)) => blame.note(&address, refusal, asked.len())?,
                Err(WireError::Message(cause)) if is_named => {
                    return Err(LinkError::NotAnObserver { address, cause: cause.to_string() });
                }
                Err(_) => {}
                Ok(quorum) => match cluster_id.zip(quorum.cluster_id).filter(|(a, b)| a != b) {
                    // Its leader says whether it holds another cluster's metadata, or none.
                    Some((broker, observer)) if is_named && (has_others || !quorum.leads) => {
                        return Err(RegisterError::WrongCluster { broker, observer }.into());
                    }
                    Some(_) if has_others || !quorum.leads => {}
                    _ if !quorum.leads || has_others && quorum.term < self.view.borrow().term => {
                        candidate.pause = POLL;
                        unasked = quorum.members;
                    }
                    _ => {
                        let line = candidate.line.take().expect("an answer leaves its line open");
                        match self.register(line, &address, &quorum, registration, seen).await {
                            Ok(None) => {}
                            Err(LinkError::WentBack { .. }) if has_others => {}
                            Ok(Some(joined)) => return Ok(joined),
                            Err(error) => return Err(error),
                        }
                    }
                },
            }
            complaint = complaint.map(|_| quiet_until);
            calls.push(candidate.ask(&self.trust, question.clone()));
        }
    }

    /// `None` if the observer went away, or lost the lead.
    async fn register(
        &self,
        line: (Reader, Writer),
        address: &Address,
        quorum: &Quorum,
        registration: &Registration,
        seen: Position,
    ) -> Result<Option<(Connection, Registered, Cluster)>, LinkError> {
        let mut view = self.view.subscribe();
        let term = quorum.term.max(view.borrow().term);
        let replaced = async { view.wait_for(|view| view.term > term).await.is_ok() };
        let opened = tokio::select! {
            opened = Connection::open(line, address.clone(), quorum.term, registration) => opened,
            _ = replaced => return Ok(None),
        };
        let Ok(answer) = opened else { return Ok(None) };
        let joined = answer?;
        let position = Position::new(quorum.term, joined.2.version());
        if position.is_behind(seen) {
            return Err(LinkError::WentBack { observer: position, broker: seen });
        }
        self.view.send_replace(View {
            term: quorum.term,
            members: quorum.members.clone(),
            alias: quorum.leader.clone().map(|leader| (leader, address.clone())),
        });
        Ok(Some(joined))
    }

    fn complain(&self, asked: &[Address]) {
        let addresses = asked.iter().map(Address::to_string).collect::<Vec<_>>().join(", ");
        let interval = self.retry_interval;
        tracing::warn!(
            "waiting for an observer at {addresses}; will keep trying every {interval:?}"
        );
    }
}
