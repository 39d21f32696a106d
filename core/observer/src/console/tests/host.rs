//! A leading observer in memory, with brokers that do what the console waits for.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use millrace_metadata::message::{GroupReport, Report};
use millrace_metadata::*;
use millrace_protocol::{LeaderEpoch, Offset, TopicId};

use crate::console::{Called, Decision, Host, ObserverRow, Role, Usage};

pub(super) const CLUSTER: ClusterId = ClusterId([7; 16]);

pub(super) struct Memory(Mutex<State>);

#[derive(Default)]
pub(super) struct State {
    pub(super) cluster: Cluster,
    pub(super) observers: Vec<ObserverRow>,
    /// By port.
    pub(super) listening: BTreeMap<u16, Called>,
    pub(super) logs: BTreeMap<BrokerId, (LeaderEpoch, Offset)>,
    /// Each with the broker that reports it.
    pub(super) groups: Vec<(BrokerId, GroupReport)>,
    pub(super) frozen: Vec<BrokerId>,
    pub(super) usage: Usage,
    pub(super) planned: Vec<Decision>,
    begun: Vec<Decision>,
}

impl Memory {
    /// Broker 1 is at port 9091, and so on. The last of three observers is unreachable.
    pub(super) fn with_brokers(brokers: u8) -> Self {
        let mut state = State::default();
        state.cluster.apply(&Command::Found(CLUSTER));
        for id in 1..=brokers {
            let port = 9090 + u16::from(id);
            state.cluster.apply(&Command::Register(registration(port, 1)));
            state.listen(port, Some(id.into()), Some(CLUSTER), true);
        }
        for (id, role) in (1..).zip([Role::Leader, Role::Follower, Role::Follower]) {
            let address = format!("localhost:{}", 5554 + id);
            state.observers.push(ObserverRow { id, address, role, reachable: id < 3 });
        }
        Self(Mutex::new(state))
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }
}

impl State {
    pub(super) fn listen(
        &mut self,
        port: u16,
        id: Option<i32>,
        cluster_id: Option<ClusterId>,
        holds_data: bool,
    ) {
        let client_address = Address::new("localhost", port);
        self.listening.insert(
            port,
            Called { client_address, broker_id: id.map(BrokerId), cluster_id, holds_data },
        );
    }

    pub(super) fn set_alive(&mut self, id: i32, alive: bool) {
        let &Broker { id: broker, epoch, .. } = self.cluster.broker(BrokerId(id)).unwrap();
        self.cluster.apply(&if alive {
            Command::Unfence { broker, epoch }
        } else {
            Command::Fence { broker, epoch }
        });
    }

    /// Every live replica that has a leader joins the ISR.
    pub(super) fn catch_up(&mut self) {
        let before = self.cluster.clone();
        for topic in before.topics() {
            for partition in topic.partitions() {
                let Some(leader) = partition.leader else { continue };
                let brokers =
                    partition.replicas.iter().filter_map(|each| before.broker(each.broker));
                self.cluster.apply(&Command::ChangeIsr(vec![IsrChange {
                    topic: topic.id,
                    index: partition.index,
                    leader: partition.replica_on(leader).unwrap().id,
                    leader_epoch: partition.leader_epoch,
                    partition_epoch: partition.epoch,
                    isr: brokers
                        .filter(|each| each.is_alive())
                        .map(|each| (each.id, each.epoch))
                        .collect(),
                }]));
            }
        }
    }
}

fn registration(port: u16, incarnation: u8) -> Registration {
    Registration {
        cluster_id: None,
        broker_id: None,
        directory: DirectoryId([port as u8; 16]),
        incarnation: Incarnation([incarnation; 16]),
        reconnecting: false,
        client_address: Address::new("localhost", port),
        internal_address: Address::new("localhost", port.wrapping_add(100)),
        rack: None,
        cores: 2,
        was_cut: false,
        listeners: Vec::new(),
    }
}

impl Host for Memory {
    fn cluster(&self) -> Arc<Cluster> {
        Arc::new(self.state().cluster.clone())
    }

    async fn propose(&self, mut command: Command) -> Result<Outcome, String> {
        let cluster = &mut self.state().cluster;
        // Random ids would spoil the snapshots.
        let fixed = TopicId([cluster.version().0 as u8; 16]);
        match &mut command {
            Command::CreateEmptyTopic { id, .. } => *id = fixed,
            Command::CreateTopics { topics, .. } => topics[0].0 = fixed,
            _ => {}
        }
        Ok(cluster.apply(&command).outcome)
    }

    async fn observers(&self) -> Vec<ObserverRow> {
        self.state().observers.clone()
    }

    async fn remove_observer(&self, id: u64) -> Result<(), String> {
        self.state().observers.retain(|row| row.id != id);
        Ok(())
    }

    async fn call_broker(&self, client: &Address) -> Result<Called, String> {
        self.state()
            .listening
            .get(&client.port)
            .cloned()
            .ok_or(format!("nothing listens at {client}"))
    }

    /// The broker at port 9999 never follows its invitation.
    async fn invite_broker(&self, client: &Address) -> Result<(), String> {
        if client.port != 9999 {
            self.state().cluster.apply(&Command::Register(registration(client.port, 2)));
        }
        Ok(())
    }

    async fn log_end(
        &self,
        broker: BrokerId,
        _: ReplicaId,
    ) -> Result<(LeaderEpoch, Offset), String> {
        self.state().logs.get(&broker).copied().ok_or("no answer".into())
    }

    async fn usage(&self) -> Usage {
        self.state().usage.clone()
    }

    async fn plan(&self) -> Result<Vec<Decision>, String> {
        Ok(self.state().planned.clone())
    }

    async fn balance(&self) -> Result<Vec<Decision>, String> {
        let mut state = self.state();
        let planned = std::mem::take(&mut state.planned);
        state.begun.extend(planned.clone());
        Ok(planned)
    }

    fn history(&self) -> Vec<(Duration, Decision)> {
        self.state().begun.iter().map(|begun| (Duration::from_secs(7), begun.clone())).collect()
    }

    async fn report(&self, broker: BrokerId) -> Result<Report, String> {
        if self.state().frozen.contains(&broker) {
            std::future::pending::<()>().await;
        }
        let state = self.state();
        let groups = state.groups.iter().filter(|(reporter, _)| *reporter == broker);
        let held = state.cluster.replicas_on(broker);
        Ok(Report {
            groups: groups.map(|(_, group)| group.clone()).collect(),
            watermarks: held.map(|(.., replica)| (replica.id, 100)).collect(),
        })
    }
}
