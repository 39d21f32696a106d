//! LIST: the tables, and the ids that pick one entity out of them.
//!
//! Each kind of id has its own shape, so no two collide: broker `1`, core `1:0`, observer `o7`,
//! partition `orders/0`, and for a topic its UUID. Names come after ids: a topic's, then a group's.

use millrace_metadata::{Balancing, BrokerId, Cluster, ClusterId, CoreId, Partition, Topic};

use super::answer::Cell;
use super::execute::{gap_warning, gaps};
use super::groups::Groups;
use super::partitions::{self, with_moves};
use super::usage::{Totals, cores_of};
use super::{Answer, Host, ObserverRow, Role, Usage};

pub(super) async fn all(host: &impl Host) -> Answer {
    let usage = &host.usage().await;
    let (cluster, rows) = (&*host.cluster(), &host.observers().await);
    let groups = Groups::gather(host, cluster).await;
    let totals = Totals::of(cluster, usage);
    let answer = balancer(observers(Answer::default(), rows), cluster, usage);
    let answer = totals.brokers(answer, cluster.brokers());
    let answer = totals
        .cores(answer, cluster.brokers().filter(|each| !each.is_released()).flat_map(cores_of));
    let sorted = Vec::from_iter(cluster.topics().map(|topic| &**topic));
    let answer =
        with_moves(topics(answer, &sorted), sorted.iter().copied().flat_map(partitions::of), usage);
    let answer = groups.all(answer);
    cluster.id().into_iter().fold(answer, |answer, id| answer.note(format!("Cluster {id}.")))
}

pub(super) async fn one(host: &impl Host, id: &str) -> Answer {
    let usage = &host.usage().await;
    let (cluster, rows) = (&*host.cluster(), &host.observers().await);
    match (by_id(cluster, rows, usage, id), cluster.topic(id)) {
        (Some(answer), None) => return answer,
        (Some(answer), Some(namesake)) => {
            return answer.note(format!("For the topic named {id}: LIST {}", topic_id(namesake)));
        }
        (None, Some(named)) => return topic(named, usage),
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

fn by_id(cluster: &Cluster, rows: &[ObserverRow], usage: &Usage, id: &str) -> Option<Answer> {
    let answer = Answer::default();
    let find_broker = |id: &str| cluster.brokers().find(|broker| broker.id.to_string() == id);
    let held = |broker: BrokerId, core: Option<CoreId>| {
        let here = cluster
            .replicas_on(broker)
            .filter(move |(.., each)| core.is_none_or(|core| core == each.core));
        here.map(|(topic, partition, _)| (&**topic, partition))
    };
    if let Some(broker) = find_broker(id) {
        let totals = Totals::of(cluster, usage);
        let answer = totals.cores(totals.brokers(answer, [broker]), cores_of(broker));
        Some(with_moves(answer, held(broker.id, None), usage))
    } else if let Some((broker, core)) = id.split_once(':') {
        let (broker, core) =
            cores_of(find_broker(broker)?).find(|(_, each)| each.to_string() == core)?;
        let answer = Totals::of(cluster, usage).cores(answer, [(broker, core)]);
        Some(with_moves(answer, held(broker, Some(core)), usage))
    } else if let Some((name, index)) = id.split_once('/') {
        let topic = cluster.topic(name)?;
        let partition = topic.partition(index.parse().ok()?)?;
        let answer = with_moves(answer, [(&**topic, partition)], usage);
        Some(partitions::replicas(answer, partition, usage))
    } else if let Some(row) = rows.iter().find(|row| observer_id(row).eq_ignore_ascii_case(id)) {
        Some(observers(answer, std::slice::from_ref(row)))
    } else {
        cluster.topics_unsorted().find(|each| topic_id(each) == id).map(|found| topic(found, usage))
    }
}

fn topic(topic: &Topic, usage: &Usage) -> Answer {
    let answer = with_moves(topics(Answer::default(), &[topic]), partitions::of(topic), usage);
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

fn balancer(answer: Answer, cluster: &Cluster, usage: &Usage) -> Answer {
    let Balancing { policy, is_paused } = cluster.balancing();
    let count = |wanted: fn(&Partition) -> bool| {
        let all = cluster.topics_unsorted().flat_map(|topic| topic.partitions());
        Cell::count(all.filter(|partition| wanted(partition)).count())
    };
    let row = [
        Cell::text(policy),
        Cell::Flag(*is_paused),
        count(Partition::is_moving),
        count(|partition| partition.is_pinned),
        usage.problem.as_ref().map_or(Cell::Empty, Cell::text),
    ];
    answer.table("balancer", ["policy", "paused", "moving", "pinned", "problem"], [row])
}
