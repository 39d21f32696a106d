//! What the console may do on the leading observer.

use std::sync::Arc;
use std::time::Duration;

use millrace_metadata::message::{FromBroker, Invitation, Report, ToBroker};
use millrace_metadata::{Address, BrokerId, Cluster, Command, Outcome, ReplicaId};
use millrace_protocol::{LeaderEpoch, Offset};
use tokio::time::timeout;

use crate::console::{Called, Decision, Host, ObserverRow, Role, Usage};
use crate::node::Node;
use crate::quorum;
use crate::wire::WireError;

const COMMIT_DEADLINE: Duration = Duration::from_secs(10);

async fn call(node: &Node, address: &Address, question: ToBroker) -> Result<FromBroker, String> {
    let answer = node.ask(address, question).await;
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
        match call(self, client, ToBroker::Identify).await? {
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
        match call(self, client, ToBroker::Invite(invitation)).await? {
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
        match call(self, &holder.internal_address, question).await? {
            FromBroker::LogEnd(Some((epoch, offset))) => Ok((LeaderEpoch(epoch), Offset(offset))),
            _ => Err(missing()),
        }
    }

    async fn report(&self, broker: BrokerId) -> Result<Report, String> {
        let cluster = self.feed.cluster();
        let (id, asked) = cluster.id().zip(cluster.broker(broker)).ok_or("it is not registered")?;
        match call(self, &asked.internal_address, ToBroker::Report(id)).await? {
            FromBroker::Report(report) => Ok(report),
            _ => Err(WireError::OutOfTurn.to_string()),
        }
    }

    async fn usage(&self) -> Usage {
        match self.helm.steering().await {
            Ok(steering) => steering.usage(&self.feed.cluster()).await,
            Err(_) => Usage::default(),
        }
    }

    async fn plan(&self) -> Result<Vec<Decision>, String> {
        self.helm.steering().await?.plan(self.feed.cluster()).await
    }

    async fn balance(&self) -> Result<Vec<Decision>, String> {
        self.helm.steering().await?.trigger().await
    }

    fn history(&self) -> Vec<(Duration, Decision)> {
        self.helm.history()
    }
}
