mod acls;
mod alter;
mod brokers;
mod failover;
mod formats;
mod growth;
mod internal_topics;
mod moves;
mod operator;
mod placement;
mod quotas;
mod random;
mod script;
mod settings;
mod topics;
mod users;

use millrace_protocol::TopicId;

use crate::*;

const CLUSTER: ClusterId = ClusterId([7; 16]);

/// A cluster that checks each command against a broker that follows only the changes.
#[derive(Default)]
struct Rig {
    cluster: Cluster,
    changes: Vec<Change>,
    topic_ids: u128,
}

impl Rig {
    /// With one broker for each core count.
    fn with_brokers(cores: &[u16]) -> Self {
        let mut rig = Self::default();
        rig.apply(Command::Found(CLUSTER));
        for (&cores, directory) in cores.iter().zip(1..) {
            rig.register(Registration { cores, ..registration(directory, 1) }).unwrap();
        }
        rig
    }

    fn apply(&mut self, command: Command) -> Outcome {
        let mut follower = self.cluster.clone();
        let Applied { outcome, change } = self.cluster.apply(&command);
        if let Some(change) = change {
            follower.replay(&change).unwrap();
            assert!(follower.replay(&change).is_err());
            self.changes.push(change);
        }
        assert!(follower == self.cluster);
        assert!(Cluster::restore(&self.cluster.snapshot()).unwrap() == self.cluster);
        outcome
    }

    fn register(&mut self, registration: Registration) -> Result<Registered, RegisterError> {
        let Outcome::Registered(result) = self.apply(Command::Register(registration)) else {
            panic!()
        };
        result
    }

    fn access(&mut self, change: AccessChange) -> Vec<Result<(), AccessError>> {
        let Outcome::AccessAltered(results) = self.apply(Command::AlterAccess(change)) else {
            panic!()
        };
        results
    }

    fn create_all(
        &mut self,
        topics: Vec<NewTopic>,
        validate_only: bool,
    ) -> Vec<Result<CreatedTopic, CreateTopicError>> {
        let with_id = |topic| {
            self.topic_ids += 1;
            (TopicId(self.topic_ids.to_le_bytes()), topic)
        };
        let topics = topics.into_iter().map(with_id).collect();
        let command = Command::CreateTopics { topics, validate_only };
        let Outcome::TopicsCreated(results) = self.apply(command) else { panic!() };
        results
    }

    fn create(&mut self, topic: NewTopic) -> Result<CreatedTopic, CreateTopicError> {
        self.create_all(vec![topic], false).remove(0)
    }

    /// Each partition as `broker.core` for its replicas, then its leader epoch.
    fn layout(&self, topic: &str) -> String {
        let partitions = self.cluster.topic(topic).unwrap().partitions().iter().map(|partition| {
            let replicas =
                partition.replicas.iter().map(|each| format!("{}.{}", each.broker, each.core));
            format!("{}@{}", replicas.collect::<Vec<_>>().join("+"), partition.leader_epoch)
        });
        partitions.collect::<Vec<_>>().join(" ")
    }
}

fn registration(directory: u8, incarnation: u8) -> Registration {
    Registration {
        cluster_id: None,
        broker_id: None,
        directory: DirectoryId([directory; 16]),
        incarnation: Incarnation([incarnation; 16]),
        reconnecting: false,
        client_address: Address::new("localhost", 9092),
        internal_address: Address::new("::1", 9093),
        rack: None,
        cores: 2,
        was_cut: false,
        listeners: Vec::new(),
    }
}

fn setting(name: &str, value: &str) -> (String, Option<String>) {
    (name.into(), Some(value.into()))
}
