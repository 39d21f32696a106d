//! Cases written as a line of steps and the partition that they leave.

use super::*;

impl Rig {
    /// With brokers at distinct addresses, and partition `t/0` on the first `replicas` of them.
    pub(super) fn with_partition(brokers: u8, replicas: i32, min_isr: Option<&str>) -> Self {
        let mut rig = Self::with_brokers(&[]);
        for directory in 1..=brokers {
            rig.register(at_own_port(directory, 1)).unwrap();
        }
        let brokers = (1..=replicas).map(BrokerId).collect();
        let layout = Layout::Assigned(vec![Assignment { partition: 0, brokers }]);
        let settings = Vec::from_iter(min_isr.map(|min| setting("min.insync.replicas", min)));
        rig.create(NewTopic { name: "t".into(), layout, settings }).unwrap();
        rig
    }

    pub(super) fn partition(&self) -> &Partition {
        self.cluster.topic("t").unwrap().partition(0).unwrap()
    }

    pub(super) fn epoch(&self, broker: i32) -> BrokerEpoch {
        self.cluster.broker(BrokerId(broker)).unwrap().epoch
    }

    /// What the leader of `t/0` would send.
    pub(super) fn isr_change(&self, members: &[i32]) -> IsrChange {
        let partition = self.partition();
        IsrChange {
            topic: self.cluster.topic("t").unwrap().id,
            index: 0,
            leader: partition.replica_on(partition.leader.unwrap()).unwrap().id,
            leader_epoch: partition.leader_epoch,
            partition_epoch: partition.epoch,
            isr: members.iter().map(|&id| (BrokerId(id), self.epoch(id))).collect(),
        }
    }

    pub(super) fn key(&self) -> PartitionKey {
        PartitionKey { topic: self.cluster.topic("t").unwrap().id, index: 0 }
    }

    /// Steps are a verb and one digit for each broker. A rearrangement whose verb ends in `!` is
    /// made by hand. Returns the first refusal.
    pub(super) fn run(&mut self, script: &str) -> Option<String> {
        script.split(", ").filter(|step| !step.is_empty()).find_map(|step| {
            let (verb, digits) = step.split_once(' ').unwrap_or((step, "1"));
            let ids: Vec<_> = digits.bytes().map(|digit| i32::from(digit - b'0')).collect();
            match self.apply(self.command(verb, &ids)) {
                Outcome::IsrChanged(accepted) if accepted != [true] => Some("refused".into()),
                Outcome::Rearranged(results) => {
                    results[0].as_ref().err().map(|it| format!("{it:?}"))
                }
                Outcome::Registered(Err(error)) => Some(format!("{error:?}")),
                Outcome::Operated(Err(error)) => {
                    format!("{error:?}").split(' ').next().map(Into::into)
                }
                _ => None,
            }
        })
    }

    fn command(&self, verb: &str, ids: &[i32]) -> Command {
        let (broker, epoch) = (BrokerId(ids[0]), self.epoch(ids[0]));
        let replica = || self.partition().replica_on(broker).unwrap().id;
        let restart = at_own_port(ids[0] as u8, self.cluster.version().0 as u8);
        let rearrange = |step| {
            let (partition, is_manual) = (self.key(), verb.ends_with('!'));
            Command::Rearrange(vec![Rearrangement { partition, epoch: None, step, is_manual }])
        };
        match verb.trim_end_matches('!') {
            "move" => {
                rearrange(Step::Replicas(ids.iter().map(|&id| (BrokerId(id), None)).collect()))
            }
            "core" => rearrange(Step::Core { broker, core: CoreId(1) }),
            "lead" => rearrange(Step::Leader(broker)),
            "renew" => rearrange(Step::Renew(broker)),
            "cancel" => rearrange(Step::Cancel),
            "unpin" => rearrange(Step::Unpin),
            "mark" => {
                let leader_epoch = self.partition().leader_epoch;
                Command::MarkUnavailable(vec![Mark { partition: self.key(), broker, leader_epoch }])
            }
            "fill" => Command::SetNearlyFull(broker, true),
            "isr" => Command::ChangeIsr(vec![self.isr_change(ids)]),
            "resign" => Command::ChangeIsr(vec![self.isr_change(&[])]),
            "fence" => Command::Fence { broker, epoch },
            "unfence" => Command::Unfence { broker, epoch },
            "stop" => Command::HandOver { broker, epoch },
            "lose" => Command::LoseReplicas(vec![replica()]),
            "restart" => Command::Register(restart),
            "cut" => Command::Register(Registration { was_cut: true, ..restart }),
            "wipe" => Command::Register(Registration {
                directory: DirectoryId([99 + ids[0] as u8; 16]),
                ..restart
            }),
            "disconnect" => Command::Disconnect { broker, force: false },
            "force" => Command::Disconnect { broker, force: true },
            "readmit" => Command::Readmit(broker),
            "elect" => Command::ForceElection { topic: "t".into(), index: 0, replica: replica() },
            _ => panic!("no step is called {verb}"),
        }
    }

    /// `t/0` as its leader and epoch, and its sets of brokers. Empty sets are left out.
    pub(super) fn state(&self) -> String {
        let partition = self.partition();
        let released = self.cluster.brokers().filter(|each| each.is_released());
        let sets = [
            ("on", partition.replicas.iter().map(|each| each.broker).collect()),
            ("isr", partition.isr.clone()),
            ("electable", partition.electable.clone()),
            ("released", released.map(|each| each.id).collect()),
        ];
        let leader = partition.leader.map_or("-".into(), |id| id.to_string());
        let mut state = format!("{leader}@{}", partition.leader_epoch);
        for (name, set) in sets.iter().filter(|(_, set)| !set.is_empty()) {
            state += &format!(" {name} {}", String::from_iter(set.iter().map(BrokerId::to_string)));
        }
        state
    }
}

pub(super) fn at_own_port(directory: u8, incarnation: u8) -> Registration {
    let client_address = Address::new("localhost", directory.into());
    Registration { client_address, ..registration(directory, incarnation) }
}

/// A refusal comes before the state.
#[track_caller]
pub(super) fn check(brokers: u8, replicas: i32, cases: &[(&str, &str)]) {
    for &(script, expected) in cases {
        let mut rig = Rig::with_partition(brokers, replicas, None);
        let refusal = rig.run(script).map_or(String::new(), |refusal| refusal + ": ");
        assert_eq!(refusal + &rig.state(), expected, "after {script}");
    }
}
