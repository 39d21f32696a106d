//! LIST: the tables, and the ids that pick one entity out of them.
//!
//! Each kind of id has its own shape, so no two collide: broker `1`, core `1:0`, observer `o7`,
//! partition `orders/0`, and for a topic its UUID. Names come after ids: a topic's, then a group's.

use std::collections::BTreeMap;

use millrace_metadata::{Broker, BrokerId, Cluster, ClusterId, CoreId, Partition, Topic};

use super::answer::Cell;
use super::execute::{gap_warning, gaps};
use super::groups::Groups;
use super::{Answer, Host, ObserverRow, Role};

pub(super) async fn all(host: &impl Host) -> Answer {
    let (cluster, rows) = (&*host.cluster(), &host.observers().await);
    let groups = Groups::gather(host, cluster).await;
    let loads = Loads::of(cluster);
    let answer = observers(Answer::default(), rows);
    let answer = loads.brokers(answer, cluster.brokers());
    let answer = loads
        .cores(answer, cluster.brokers().filter(|each| !each.is_released()).flat_map(cores_of));
    let sorted = Vec::from_iter(cluster.topics().map(|topic| &**topic));
    let answer =
        partitions(topics(answer, &sorted), sorted.iter().copied().flat_map(partitions_of));
    let answer = groups.all(answer);
    cluster.id().into_iter().fold(answer, |answer, id| answer.note(format!("Cluster {id}.")))
}

pub(super) async fn one(host: &impl Host, id: &str) -> Answer {
    let (cluster, rows) = (&*host.cluster(), &host.observers().await);
    match (by_id(cluster, rows, id), cluster.topic(id)) {
        (Some(answer), None) => return answer,
        (Some(answer), Some(namesake)) => {
            return answer.note(format!("For the topic named {id}: LIST {}", topic_id(namesake)));
        }
        (None, Some(named)) => return topic(named),
        (None, None) => {}
    }
    let groups = Groups::gather(host, cluster).await;
    groups.one(id).unwrap_or_else(|| {
        let others = cluster.topics().map(|topic| &*topic.name).chain(["ALL"]);
        groups.miss("nothing has the id or name", id, others)
    })
}

pub(super) async fn group(host: &impl Host, name: &str) -> Answer {
    let cluster = host.cluster();
    let groups = Groups::gather(host, &cluster).await;
    groups.one(name).unwrap_or_else(|| groups.miss("there is no group", name, []))
}

fn by_id(cluster: &Cluster, rows: &[ObserverRow], id: &str) -> Option<Answer> {
    let answer = Answer::default();
    let find_broker = |id: &str| cluster.brokers().find(|broker| broker.id.to_string() == id);
    let held = |broker: BrokerId, core: Option<CoreId>| {
        let here = cluster
            .replicas_on(broker)
            .filter(move |(.., each)| core.is_none_or(|core| core == each.core));
        here.map(|(topic, partition, _)| (&**topic, partition))
    };
    if let Some(broker) = find_broker(id) {
        let loads = Loads::of(cluster);
        let answer = loads.cores(loads.brokers(answer, [broker]), cores_of(broker));
        Some(partitions(answer, held(broker.id, None)))
    } else if let Some((broker, core)) = id.split_once(':') {
        let (broker, core) =
            cores_of(find_broker(broker)?).find(|(_, each)| each.to_string() == core)?;
        Some(partitions(
            Loads::of(cluster).cores(answer, [(broker, core)]),
            held(broker, Some(core)),
        ))
    } else if let Some((name, index)) = id.split_once('/') {
        let topic = cluster.topic(name)?;
        let partition = topic.partition(index.parse().ok()?)?;
        Some(replicas(partitions(answer, [(&**topic, partition)]), partition))
    } else if let Some(row) = rows.iter().find(|row| observer_id(row).eq_ignore_ascii_case(id)) {
        Some(observers(answer, std::slice::from_ref(row)))
    } else {
        cluster.topics_unsorted().find(|each| topic_id(each) == id).map(|found| topic(found))
    }
}

fn topic(topic: &Topic) -> Answer {
    let answer = partitions(topics(Answer::default(), &[topic]), partitions_of(topic));
    match gaps(topic).as_slice() {
        [] => answer,
        gaps => answer.note(gap_warning(&topic.name, gaps)),
    }
}

fn observer_id(row: &ObserverRow) -> String {
    format!("o{}", row.id)
}

/// Kafka writes all its UUIDs alike.
fn topic_id(topic: &Topic) -> String {
    ClusterId(topic.id.0).to_string()
}

fn core_id(broker: BrokerId, core: CoreId) -> Cell {
    Cell::Text(format!("{broker}:{core}"))
}

fn cores_of(broker: &Broker) -> impl Iterator<Item = (BrokerId, CoreId)> {
    (0..broker.cores).map(|core| (broker.id, CoreId(core)))
}

fn partitions_of(topic: &Topic) -> impl Iterator<Item = (&Topic, &Partition)> {
    topic.partitions().iter().map(move |partition| (topic, partition))
}

fn observers(answer: Answer, rows: &[ObserverRow]) -> Answer {
    let rows = rows.iter().map(|row| {
        let role = match row.role {
            Role::Leader => "leader",
            Role::Follower => "follower",
            Role::Learner => "learner",
        };
        [
            Cell::Text(observer_id(row)),
            Cell::text(&row.address),
            Cell::text(role),
            Cell::Flag(row.reachable),
        ]
    });
    answer.table("observers", ["id", "address", "role", "reachable"], rows)
}

fn topics(answer: Answer, topics: &[&Topic]) -> Answer {
    let rows = topics.iter().map(|topic| {
        let replicas = topic.partitions().iter().map(Partition::replication).min();
        let replicas = replicas.or(topic.replication_factor.map(usize::from));
        [
            Cell::Text(topic_id(topic)),
            Cell::text(&topic.name),
            Cell::count(topic.partitions().len()),
            replicas.map_or(Cell::Empty, Cell::count),
        ]
    });
    answer.table("topics", ["id", "name", "partitions", "replicas"], rows)
}

pub(super) fn partitions<'a>(
    answer: Answer,
    partitions: impl IntoIterator<Item = (&'a Topic, &'a Partition)>,
) -> Answer {
    let rows = partitions.into_iter().map(|(topic, partition)| {
        // Every set is in the order of the replicas, so that the columns compare at a glance.
        let brokers = |wanted: &dyn Fn(&BrokerId) -> bool| {
            let brokers = partition.replicas.iter().map(|each| each.broker).filter(wanted);
            Cell::Numbers(brokers.map(|id| id.0.into()).collect())
        };
        let state = match partition.isr.len() {
            _ if partition.leader.is_none() => "offline",
            isr if isr < topic.min_isr(partition) => "below-min-isr",
            _ if partition.is_moving() => "moving",
            isr if isr < partition.replicas.len() => "under-replicated",
            _ => "healthy",
        };
        [
            Cell::Text(format!("{}/{}", topic.name, partition.index)),
            partition.leader.map_or(Cell::Empty, |id| Cell::Number(id.0.into())),
            Cell::Number(partition.leader_epoch.0.into()),
            brokers(&|_| true),
            brokers(&|id| partition.isr.contains(id)),
            brokers(&|id| partition.electable.contains(id)),
            Cell::text(state),
        ]
    });
    answer.table(
        "partitions",
        ["id", "leader", "epoch", "replicas", "isr", "electable", "state"],
        rows,
    )
}

fn replicas(answer: Answer, partition: &Partition) -> Answer {
    let rows = partition.replicas.iter().map(|replica| {
        let role = match replica.broker {
            broker if partition.leader == Some(broker) => "leader",
            broker if partition.isr.contains(&broker) => "in-sync",
            broker if partition.electable.contains(&broker) => "electable",
            _ => "out-of-sync",
        };
        let replaces = partition.replacements().find(|&(_, to)| to == replica.broker);
        [
            Cell::Number(replica.broker.0.into()),
            core_id(replica.broker, replica.core),
            Cell::text(role),
            replaces.map_or(Cell::Empty, |(from, _)| Cell::Number(from.0.into())),
        ]
    });
    answer.table("replicas", ["broker", "core", "role", "replaces"], rows)
}

/// The replicas that each core holds, and how many of them lead.
struct Loads(BTreeMap<(BrokerId, CoreId), (usize, usize)>);

impl Loads {
    fn of(cluster: &Cluster) -> Self {
        let mut loads = BTreeMap::<_, (usize, usize)>::new();
        for partition in cluster.topics_unsorted().flat_map(|topic| topic.partitions()) {
            for replica in &partition.replicas {
                let (replicas, leaders) = loads.entry((replica.broker, replica.core)).or_default();
                *replicas += 1;
                *leaders += usize::from(partition.leader == Some(replica.broker));
            }
        }
        Self(loads)
    }

    fn total(&self, cores: impl IntoIterator<Item = (BrokerId, CoreId)>) -> [Cell; 2] {
        let loads = cores.into_iter().filter_map(|core| self.0.get(&core));
        loads
            .fold([0, 0], |[replicas, leaders], load| [replicas + load.0, leaders + load.1])
            .map(Cell::count)
    }

    fn brokers<'a>(&self, answer: Answer, brokers: impl IntoIterator<Item = &'a Broker>) -> Answer {
        let rows = brokers.into_iter().map(|broker| {
            let state = match broker {
                _ if broker.is_released() => "released",
                _ if broker.is_fenced() && broker.is_leaving() => "down,leaving",
                _ if broker.is_fenced() => "down",
                _ if broker.is_handing_over() => "stopping",
                _ if broker.is_leaving() => "leaving",
                _ => "alive",
            };
            let [replicas, leaders] = self.total(cores_of(broker));
            [
                Cell::Number(broker.id.0.into()),
                Cell::text(&broker.client_address),
                broker.rack.as_ref().map_or(Cell::Empty, Cell::text),
                Cell::text(state),
                Cell::count(broker.cores.into()),
                replicas,
                leaders,
            ]
        });
        answer.table(
            "brokers",
            ["id", "address", "rack", "state", "cores", "replicas", "leaders"],
            rows,
        )
    }

    fn cores(&self, answer: Answer, cores: impl IntoIterator<Item = (BrokerId, CoreId)>) -> Answer {
        let rows = cores.into_iter().map(|(broker, core)| {
            let [replicas, leaders] = self.total([(broker, core)]);
            [core_id(broker, core), replicas, leaders]
        });
        answer.table("cores", ["id", "replicas", "leaders"], rows)
    }
}
