//! The observers' quorum as one `Cluster`: a command is committed at the moment that it is applied.

use std::collections::BTreeMap;
use std::time::Duration;

use millrace_metadata::{
    Address, Cluster, ClusterId, Command, Incarnation, Layout, NewTopic, Outcome, Partition,
    Registration, Topic,
};
use millrace_protocol::TopicId;

use super::node::{Place, broker_of};
use super::world::World;
use crate::Proposals;

const TOPIC: TopicId = TopicId([1; 16]);
const ROUND: Duration = Duration::from_millis(100);
const SESSION: Duration = Duration::from_millis(800);

#[derive(Default)]
pub(super) struct Observer {
    pub cluster: Cluster,
    pub down_until: Duration,
    heard: BTreeMap<usize, Duration>,
}

pub(super) fn topic(cluster: &Cluster) -> &Topic {
    cluster.topic_by_id(TOPIC).expect("the topic is never deleted")
}

/// Of every topic, the cluster's own included.
pub(super) fn all_partitions(cluster: &Cluster) -> impl Iterator<Item = (&Topic, &Partition)> {
    cluster.topics_unsorted().flat_map(|topic| topic.partitions().iter().map(|it| (&**topic, it)))
}

pub(super) fn new_topic(
    partitions: i32,
    (replicas, minimum): (i16, u16),
    mut settings: Vec<(&str, String)>,
) -> NewTopic {
    settings.push(("min.insync.replicas", minimum.to_string()));
    NewTopic {
        name: "t".into(),
        layout: Layout::Counts { partitions, replication_factor: Some(replicas) },
        settings: settings.into_iter().map(|(name, value)| (name.into(), Some(value))).collect(),
    }
}

impl World {
    pub(super) fn found_cluster(&mut self) {
        self.commit(Command::Found(ClusterId([1; 16])));
        (0..self.nodes.len()).for_each(|node| self.start(node));
        let replication = [(3, 2), (3, 2), (3, 2), (3, 2), (3, 3), (3, 1), (2, 1), (2, 2)]
            [self.random.usize(..8)];
        if self.transacting.is_on() {
            self.create_internal_topics(replication);
        }
        let settings = self.cleaning.settings(&mut self.random);
        let topic = new_topic(self.histories.len() as i32, replication, settings);
        self.commit(Command::CreateTopics { topics: vec![(TOPIC, topic)], validate_only: false });
        self.hold_round();
    }

    pub(super) fn reaches_observer(&self, node: usize) -> bool {
        self.time >= self.observer.down_until.max(self.nodes[node].no_observer_until)
    }

    pub(super) fn register(&mut self, node: usize, cores: usize, was_cut: bool) -> bool {
        let registration = Registration {
            cluster_id: None,
            broker_id: Some(broker_of(node)),
            directory: self.nodes[node].directory,
            incarnation: Incarnation::new(self.random.u128(..).to_le_bytes()),
            reconnecting: false,
            client_address: Address::new("simulated", node as u16),
            internal_address: Address::new("simulated", node as u16),
            rack: None,
            cores: cores as u16,
            was_cut,
            listeners: Vec::new(),
        };
        let Outcome::Registered(Ok(registered)) = self.commit(Command::Register(registration))
        else {
            return false;
        };
        self.nodes[node].epoch = registered.epoch;
        self.observer.heard.insert(node, self.time);
        true
    }

    pub(super) fn commit(&mut self, command: Command) -> Outcome {
        let before = self.observer.cluster.clone();
        let applied = self.observer.cluster.apply(&command);
        if applied.change.is_none() {
            return applied.outcome;
        }
        self.note(format_args!("{command:?}"));
        if before.topic_by_id(TOPIC).is_some() {
            let after = self.observer.cluster.clone();
            for ((_, old), (topic, new)) in all_partitions(&before).zip(all_partitions(&after)) {
                if old != new {
                    self.tally(&command, topic, old, new);
                }
            }
            self.check_complete_replicas();
        }
        (0..self.nodes.len()).for_each(|node| self.send_metadata(node));
        applied.outcome
    }

    fn tally(&mut self, command: &Command, topic: &Topic, old: &Partition, new: &Partition) {
        self.note(format_args!("    {}: {new:?}", topic.name));
        let elected = new.leader.filter(|_| new.leader_epoch > old.leader_epoch);
        if topic.is_internal() {
            let core = |it: &Partition| Some(it.replica_on(new.leader?)?.core);
            self.reach("coordinators changing core", elected.is_none() && core(old) != core(new));
            return self.reach("coordinators elected", elected.is_some());
        }
        let minimum = topic.min_isr(new);
        self.reach("elections", elected.is_some());
        let is_outsider = elected.is_some_and(|leader| !old.isr.contains(&leader));
        self.reach("elections from outside the ISR", is_outsider);
        self.reach("below-minimum spells", old.isr.len() >= minimum && new.isr.len() < minimum);
        if matches!(command, Command::Rearrange(_)) {
            self.reach("rearrangements", true);
            self.reach("leaders handing over", new.leader != old.leader);
        }
        if matches!(command, Command::LoseReplicas(_)) {
            self.reach("repairs from a peer", new.replicas != old.replicas);
        }
        if matches!(command, Command::ChangeIsr(_)) {
            self.reach("evictions", new.isr.len() < old.isr.len());
            self.reach("moves", old.is_moving() && !new.is_moving());
        }
    }

    /// Versions overtake each other, and a broker takes only the newest, so some are skipped.
    pub(super) fn send_metadata(&mut self, node: usize) {
        let cluster = self.observer.cluster.clone();
        if let Some(first) = self.places(node).next()
            && self.reaches_observer(node)
            && self.nodes[node].routes.version() < cluster.version()
        {
            let is_late = self.time < self.nodes[node].late_metadata_until;
            let delay = if is_late { Duration::from_secs(1) } else { Duration::ZERO };
            let delay = delay + self.up_to(30);
            self.on(first, delay, move |world| world.publish(first, cluster));
        }
    }

    fn hold_round(&mut self) {
        self.after(ROUND, Self::hold_round);
        self.check_complete_replicas();
        for node in 0..self.nodes.len() {
            let (broker, epoch) = (broker_of(node), self.nodes[node].epoch);
            if self.time < self.observer.down_until {
                self.observer.heard.insert(node, self.time);
            } else if self.reaches_observer(node) && self.nodes[node].is_running(self.time) {
                self.observer.heard.insert(node, self.time);
                self.commit(Command::Unfence { broker, epoch });
                self.send_metadata(node);
            } else if self.time >= self.observer.heard[&node] + SESSION {
                self.commit(Command::Fence { broker, epoch });
            }
        }
    }

    /// One request at a time, as in the broker. One that has timed out may still be committed.
    pub(super) fn send_proposals(&mut self, place: Place) {
        let core = self.core(place);
        let proposals = (!core.is_proposing).then(|| core.shard.poll_proposals()).flatten();
        let Some(Proposals { changes, lost }) = proposals else { return };
        core.is_proposing = true;
        assert!(lost.iter().all(|id| self.harm.all.contains(id)), "{lost:?} are not all damaged");
        let longest = if self.is_unlucky(4) { 2000 } else { 10 };
        let delay = self.up_to(longest);
        if self.reaches_observer(place.node) && !self.is_unlucky(8) {
            self.after(delay, move |world| {
                if world.time >= world.observer.down_until && !lost.is_empty() {
                    world.commit(Command::LoseReplicas(lost));
                }
                if world.time >= world.observer.down_until
                    && let Outcome::IsrChanged(taken) = world.commit(Command::ChangeIsr(changes))
                {
                    world.reach("stale proposals", taken.contains(&false));
                }
            });
        }
        let patience = delay.min(Duration::from_millis(500));
        self.on(place, patience, move |world| world.core(place).is_proposing = false);
    }

    /// A client asks any broker, and keeps what it has if that is newer.
    pub(super) fn refresh(&mut self, view: &Cluster) -> Cluster {
        let node = &self.nodes[self.random.usize(..self.nodes.len())];
        let known = node.cores.first().map(|core| &core.shard.cluster);
        known.filter(|known| known.version() > view.version()).unwrap_or(view).clone()
    }
}
