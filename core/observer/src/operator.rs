//! Getting a console's line to the leading observer, and what the console may do there.

use std::sync::Arc;
use std::time::Duration;

use millrace_metadata::message::{
    FromBroker, Invitation, Message, Report, Service, ToBroker, ToObserver,
};
use millrace_metadata::{Address, BrokerId, Cluster, Command, Outcome, ReplicaId};
use millrace_protocol::{LeaderEpoch, Offset};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout};

use crate::console::{self, Answer, Called, Host, ObserverRow, Role};
use crate::node::Node;
use crate::wire::{self, GREETING_DEADLINE, Reader, WireError, Writer, within};
use crate::{calls, quorum};

/// How long a line waits for a leader. Several elections fit in it.
const LEADER_DEADLINE: Duration = Duration::from_secs(8);
const COMMIT_DEADLINE: Duration = Duration::from_secs(10);
/// A frozen leader is given up after this, in favour of its successor.
const DIAL_DEADLINE: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(50);
/// A command may take as long as its data does to move, so whoever runs it shows that it is alive.
const KEEPALIVE: Duration = Duration::from_secs(1);

#[derive(Debug, Serialize, Deserialize)]
struct Line {
    text: String,
    /// Set by a follower. A line is forwarded only once, so it cannot go round in a circle.
    forwarded_for: Option<millrace_metadata::ClusterId>,
}

#[derive(Debug, Serialize, Deserialize)]
enum Progress {
    Working,
    /// Nothing was done.
    NotLeading,
    Answer(Answer),
}

impl Message for Line {
    const LIMIT: usize = 1 << 20;
}

impl Message for Progress {
    const LIMIT: usize = millrace_metadata::message::LARGE;
}

/// Runs a console's line through the observer at `address`, which need not be the leader.
pub async fn send_line(address: &Address, text: String) -> Answer {
    match send(address, Line { text, forwarded_for: None }, GREETING_DEADLINE).await {
        Ok(answer) => answer,
        Err(cause) => Answer::error(format!("cannot reach the observer at {address}: {cause}")),
    }
}

/// An error means that nothing was done.
async fn send(address: &Address, line: Line, patience: Duration) -> Result<Answer, WireError> {
    let (mut reader, mut writer) = within(patience, wire::dial(address, Service::Observer)).await?;
    writer.send(ToObserver::Console).await?;
    writer.send(line).await?;
    loop {
        match within(GREETING_DEADLINE, reader.receive()).await {
            Ok(Progress::Working) => {}
            Ok(Progress::NotLeading) => return Err(WireError::Closed),
            Ok(Progress::Answer(answer)) => return Ok(answer),
            Err(cause) => {
                return Ok(Answer::error(format!(
                    "lost the observer at {address} ({cause}): the command may or may not have \
                     been carried out"
                )));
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
    let mut running = std::pin::pin!(run(node, text));
    loop {
        match timeout(KEEPALIVE, &mut running).await {
            Ok(answer) => return writer.send(Progress::Answer(answer)).await,
            Err(_) => writer.send(Progress::Working).await?,
        }
    }
}

pub(crate) async fn run(node: &Node, text: String) -> Answer {
    node.leads.want_founding();
    let deadline = Instant::now() + LEADER_DEADLINE;
    while Instant::now() < deadline {
        if node.led_term().is_some() {
            return console::execute(node, &text).await;
        }
        let quorum = node.quorum();
        if let Some(leader) = quorum.leader.filter(|_| node.leader() != Some(node.id())) {
            let line = Line { text: text.clone(), forwarded_for: quorum.cluster_id };
            if let Ok(answer) = send(&leader, line, DIAL_DEADLINE).await {
                return answer;
            }
        }
        sleep(RETRY).await;
    }
    Answer::error(
        "no observer leads, so nothing was done: start a majority of the observers, or rebuild \
         the quorum with --recover"
            .to_owned(),
    )
}

async fn ask_broker(address: &Address, question: ToBroker) -> Result<FromBroker, String> {
    let answer = calls::ask(address, question).await;
    answer.map_err(|cause| format!("cannot reach a broker at {address}: {cause}"))
}

impl Host for Node {
    fn cluster(&self) -> Arc<Cluster> {
        self.feed.cluster()
    }

    async fn propose(&self, command: Command) -> Result<Outcome, String> {
        let outcome = timeout(COMMIT_DEADLINE, self.proposer.decide(command)).await;
        outcome.ok().flatten().ok_or_else(|| {
            "a majority of the observers did not answer: the command may or may not take effect"
                .into()
        })
    }

    async fn observers(&self) -> Vec<ObserverRow> {
        let stored = self.membership();
        let row = |(id, address): (u64, Address)| {
            let role = match stored.membership().voter_ids().any(|voter| voter == id) {
                true if id == self.id() => Role::Leader,
                true => Role::Follower,
                false => Role::Learner,
            };
            ObserverRow { id, address: address.to_string(), role, reachable: self.hears(id) }
        };
        self.members().into_iter().map(row).collect()
    }

    async fn remove_observer(&self, id: u64) -> Result<(), String> {
        quorum::remove(self, id).await
    }

    async fn call_broker(&self, client: &Address) -> Result<Called, String> {
        match ask_broker(client, ToBroker::Identify).await? {
            FromBroker::Identity(it) => Ok(Called {
                client_address: it.client_address,
                broker_id: it.broker_id,
                cluster_id: it.cluster_id,
                holds_data: it.holds_data,
            }),
            _ => Err(WireError::OutOfTurn.to_string()),
        }
    }

    async fn invite_broker(&self, client: &Address) -> Result<(), String> {
        let cluster_id = self.cluster_id().ok_or("this observer has no cluster")?;
        let invitation = Invitation { cluster_id, observers: self.quorum().members };
        match ask_broker(client, ToBroker::Invite(invitation)).await? {
            FromBroker::Accepted => Ok(()),
            FromBroker::Declined(reason) => Err(reason),
            _ => Err(WireError::OutOfTurn.to_string()),
        }
    }

    async fn log_end(
        &self,
        broker: BrokerId,
        replica: ReplicaId,
    ) -> Result<(LeaderEpoch, Offset), String> {
        let missing = || format!("broker {broker} does not hold replica {replica}");
        let cluster = self.feed.cluster();
        let mut held = cluster.replicas_on(broker).map(|(_, _, each)| each);
        let core = held.find(|each| each.id == replica).ok_or_else(missing)?.core;
        let (cluster_id, holder) = cluster.id().zip(cluster.broker(broker)).ok_or_else(missing)?;
        let question = ToBroker::LogEnd { cluster_id, core, replica };
        match ask_broker(&holder.internal_address, question).await? {
            FromBroker::LogEnd(Some((epoch, offset))) => Ok((LeaderEpoch(epoch), Offset(offset))),
            _ => Err(missing()),
        }
    }

    async fn report(&self, broker: BrokerId) -> Result<Report, String> {
        let cluster = self.feed.cluster();
        let (id, asked) = cluster.id().zip(cluster.broker(broker)).ok_or("it is not registered")?;
        match ask_broker(&asked.internal_address, ToBroker::Report(id)).await? {
            FromBroker::Report(report) => Ok(report),
            _ => Err(WireError::OutOfTurn.to_string()),
        }
    }
}
