//! The observer's metrics. All come from its own memory, so a scrape calls no broker.

use millrace_http::Exposition;
use millrace_metadata::{Broker, Cluster};
use openraft::async_runtime::WatchReceiver;

use super::apart;
use super::census::{BROKER_STATES, Census, Held, Tally, broker_state, members};
use super::quorum::{ROLES, name, role};
use crate::node::Node;
use crate::raft::LogId;

pub(super) async fn measure(node: &Node) -> Exposition {
    let cluster = node.feed.cluster();
    let counted = cluster.clone();
    let tally = apart(move || Tally::of(&counted)).await;
    let mut out = Exposition::default();
    raft(node, &mut out);
    brokers(&cluster, &tally, &mut out);
    partitions(&tally, &mut out);
    balancer(node, &cluster, &mut out);
    out
}

fn raft(node: &Node, out: &mut Exposition) {
    let raft = node.raft.metrics().borrow_watched().clone();
    let index = |id: Option<LogId>| id.map_or(0, |id| id.index);
    let last = raft.last_log_index.unwrap_or(0);
    let roles = ROLES.map(|each| ([each.to_owned()], each == role(raft.state)));
    out.gauges("observer_role", "1 for its role in Raft", ["role"], roles);
    let is_in_touch = node.check_contact().is_ok();
    out.gauge("observer_in_quorum", "Whether it hears its leader, or a majority", is_in_touch);
    out.gauge("observer_term", "Raft's term", raft.current_term);
    let stages = [
        ("appended", last),
        ("committed", index(raft.local_committed)),
        ("applied", index(raft.last_applied)),
        ("snapshot", index(raft.snapshot)),
    ];
    let stages = stages.map(|(stage, index)| ([stage.to_owned()], index));
    out.gauges("observer_log_index", "The last entry of its log at each stage", ["stage"], stages);
    let voters = raft.membership_config.membership().voter_ids().count();
    out.gauge("observer_voters", "Members of the quorum that vote", voters);

    let peers = || raft.replication.iter().flatten().filter(|&(&id, _)| id != node.id());
    out.gauges(
        "observer_peer_lag_entries",
        "On the leader: entries that a member lacks",
        ["peer"],
        peers().map(|(&id, &matched)| ([name(id)], last.saturating_sub(index(matched)))),
    );
    out.gauges(
        "observer_peer_reachable",
        "On the leader: whether a member has answered lately",
        ["peer"],
        peers().map(|(&id, _)| ([name(id)], node.hears(id))),
    );
}

fn brokers(cluster: &Cluster, tally: &Tally, out: &mut Exposition) {
    out.gauge("cluster_metadata_version", "Rises with every change", cluster.version().0);
    let count = |state| members(cluster).filter(|broker| broker_state(broker) == state).count();
    let states = BROKER_STATES.map(|state| ([state.to_owned()], count(state)));
    out.gauges("cluster_brokers", "Brokers in each state", ["state"], states);

    let mut each = |name, help, value: &dyn Fn(&Broker) -> usize| {
        let rows = members(cluster).map(|broker| ([broker.id.to_string()], value(broker)));
        out.gauges(name, help, ["broker"], rows);
    };
    let sum = |broker: &Broker, part: fn(Held) -> usize| tally.cores(broker).map(part).sum();
    each("cluster_broker_up", "Whether it sends heartbeats", &|it| (!it.is_fenced()).into());
    each("cluster_broker_replicas", "Replicas that it holds", &|it| sum(it, |held| held.replicas));
    each("cluster_broker_leaders", "Partitions that it leads", &|it| sum(it, |held| held.leaders));
    each("cluster_broker_nearly_full", "Whether its disk is too full for new replicas", &|it| {
        it.is_nearly_full().into()
    });
}

fn partitions(tally: &Tally, out: &mut Exposition) {
    let Census { partitions, offline, below_min_isr, under_replicated, moving, pinned } =
        tally.census;
    for (name, help, count) in [
        ("cluster_topics", "Topics", tally.topics),
        ("cluster_partitions", "Partitions", partitions),
        ("cluster_partitions_offline", "Partitions with no leader", offline),
        ("cluster_partitions_below_min_isr", "Partitions that refuse acks=all", below_min_isr),
        ("cluster_partitions_under_replicated", "Partitions with a short ISR", under_replicated),
        ("cluster_partitions_moving", "Partitions on their way between brokers", moving),
        ("cluster_partitions_pinned", "Partitions that were placed by hand", pinned),
    ] {
        out.gauge(name, help, count);
    }
}

fn balancer(node: &Node, cluster: &Cluster, out: &mut Exposition) {
    let is_paused = cluster.balancing().is_paused;
    out.gauge("cluster_balancer_paused", "Whether the balancer is paused", is_paused);
    let is_failing = node.helm.steering_now().is_some_and(|it| it.problem().is_some());
    out.gauge("observer_balancer_failing", "Whether its balancer's last run failed", is_failing);
    let past = node.helm.past();
    let totals = past.totals().iter().map(|(reason, &count)| ([reason.clone()], count));
    out.counters("observer_moves", "Moves that its balancer has begun", ["reason"], totals);
}
