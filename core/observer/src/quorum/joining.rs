//! An observer's own place in a quorum: founding one, joining one, and staying in it.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use millrace_metadata::{Address, ClusterId};
use openraft::BasicNode;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::members;
use super::message::{Answer, Call};
use crate::node::Node;
use crate::store::stored::Seat;
use crate::wire::{DEADLINE, WireError, within};
use crate::{ObserverError, Refusal, random_id};

/// How long an empty observer listens before it founds a cluster. A leader calls its members
/// several times in that span, and so do members that have no leader.
const GRACE: Duration = Duration::from_millis(1200);
const RETRY: Duration = Duration::from_millis(250);
/// Between a settled member's announcements, which are how it learns of its removal.
const SETTLED: Duration = Duration::from_secs(2);
const MOST_LEADS: usize = 32;

/// What callers have told an observer about where it might belong.
#[derive(Debug, Default)]
pub(crate) struct Leads(watch::Sender<Heard>);

#[derive(Debug, Default)]
struct Heard {
    observers: Vec<Address>,
    is_founding_wanted: bool,
}

impl Leads {
    /// These are members of a cluster that exists.
    pub(crate) fn follow(&self, addresses: impl IntoIterator<Item = Address>) {
        self.0.send_modify(|heard| {
            for address in addresses {
                if heard.observers.len() < MOST_LEADS && !heard.observers.contains(&address) {
                    heard.observers.push(address);
                }
            }
        });
    }

    /// A caller needs a leader, and knows of no cluster. Until one does, an empty observer stays
    /// free to be found by its former cluster.
    pub(crate) fn want_founding(&self) {
        self.0.send_modify(|heard| heard.is_founding_wanted = true);
    }

    fn observers(&self) -> Vec<Address> {
        self.0.borrow().observers.clone()
    }
}

/// Starts a quorum of one. The cluster's id is drawn now, and enters its metadata with the first
/// broker.
pub(crate) async fn found(node: &Node) -> Result<(), ObserverError> {
    let seat = Seat { cluster: ClusterId(random_id()), node: node.id() };
    node.caller.log.save_seat(seat).await.map_err(ObserverError::raft)?;
    let members = BTreeMap::from([(node.id(), BasicNode::new(&node.caller.address))]);
    node.raft.initialize(members).await.map_err(ObserverError::raft)
}

/// Runs for as long as the observer has, or may get, a place.
pub(crate) async fn keep_seat(
    node: &Node,
    targets: &[Address],
) -> Result<Infallible, ObserverError> {
    let is_empty = !node.raft.is_initialized().await.map_err(ObserverError::raft)?;
    // Only until it has been seated once, or a removal would never stick.
    let mut may_join = !targets.is_empty() || is_empty && !found_unless_called(node).await?;
    let (mut is_settled, mut has_complained) = (false, false);
    let mut is_starting = true;
    loop {
        let is_leading = node.led_term().is_some();
        let is_seated = if is_leading {
            members::seat(node, node.id(), &node.caller.address, false).await == Ok(true)
        } else {
            false
        };
        // A leader still asks its targets at first, in case they are another cluster's.
        let asked = if is_settled { &[] } else { targets };
        let mut addresses = asked.to_vec();
        if !is_leading {
            addresses.extend(node.quorum().members.into_iter().chain(node.leads.observers()));
        }
        let mut reception = Reception::default();
        let round = announce(node, addresses, asked, may_join, &mut reception);
        let is_seated = timeout(DEADLINE, round).await.unwrap_or(Ok(false))? || is_seated;

        // Only an observer that has just started, or has yet to meet its first member, takes the
        // blame for a refusal. Anyone can refuse, so later on that would let a stranger stop it.
        is_starting &= !is_leading && !reception.was_trusted;
        for (address, refusal) in reception.refusals {
            if is_starting {
                return Err(ObserverError::Untrusted { address, refusal });
            }
            WireError::from(refusal).report(&address);
        }
        is_starting &= node.cluster_id().is_none();

        if is_seated && !is_settled && !is_leading {
            tracing::info!("this observer is a voter in the quorum");
        }
        if let (false, Some(target)) = (is_seated || is_settled || has_complained, targets.first())
        {
            tracing::info!("waiting for the quorum of the observer at {target}; will keep trying");
            has_complained = true;
        }
        is_settled |= is_seated;
        may_join &= !is_seated;
        sleep(if is_seated { SETTLED } else { RETRY }).await;
    }
}

/// Returns whether it founded a cluster.
async fn found_unless_called(node: &Node) -> Result<bool, ObserverError> {
    let mut heard = node.leads.0.subscribe();
    let _ = timeout(GRACE, heard.wait_for(|heard| !heard.observers.is_empty())).await.is_ok();
    let _ = heard.wait_for(|h| h.is_founding_wanted || !h.observers.is_empty()).await.is_ok();
    if let Some(member) = node.leads.observers().first() {
        tracing::info!("joining the cluster of the observer at {member}");
        return Ok(false);
    }
    found(node).await?;
    tracing::info!("founded a new cluster");
    Ok(true)
}

/// How the observers that one round of announcements reached took this one's proof.
#[derive(Default)]
struct Reception {
    was_trusted: bool,
    refusals: Vec<(Address, Refusal)>,
}

/// Calls all of `addresses` at once, since any may be frozen. Returns whether a leader answered.
async fn announce(
    node: &Node,
    addresses: Vec<Address>,
    targets: &[Address],
    may_join: bool,
    reception: &mut Reception,
) -> Result<bool, ObserverError> {
    let ask = |address: Address| async move {
        let answer = within(DEADLINE, async {
            let mut line = node.caller.dial(&address).await?;
            node.caller.exchange(&mut line, None, Call::Announce { may_join }).await
        });
        (answer.await, address)
    };
    let (mut asked, mut calls) = (vec![node.caller.address.clone()], FuturesUnordered::new());
    let mut unasked = addresses;
    loop {
        for address in unasked.drain(..) {
            if asked.len() <= MOST_LEADS && !asked.contains(&address) {
                asked.push(address.clone());
                calls.push(ask(address));
            }
        }
        let Some((answer, address)) = calls.next().await else { return Ok(false) };
        let is_target = targets.contains(&address);
        // A target may be this observer, under another name.
        let is_own = matches!(answer, Ok(Answer::AskOthers { from, .. }) if from == node.id());
        reception.was_trusted |= answer.is_ok() && !is_own;
        match (answer, node.cluster_id()) {
            (Err(WireError::Refused(refusal)), _) => reception.refusals.push((address, refusal)),
            (Ok(Answer::Done), _) => return Ok(true),
            (Ok(Answer::NotAMember), _) => return Err(ObserverError::Removed),
            (Ok(Answer::AskOthers { from, address, members }), _) => {
                node.caller.sight(from, &address);
                unasked = members;
            }
            (Ok(Answer::WrongCluster(theirs)), Some(ours)) if is_target => {
                return Err(ObserverError::WrongCluster { ours, theirs, address });
            }
            (Err(WireError::Message(cause)), None) if is_target => {
                return Err(ObserverError::NotAnObserver { address, cause: cause.to_string() });
            }
            _ => {}
        }
    }
}
