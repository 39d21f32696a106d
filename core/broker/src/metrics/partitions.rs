//! The families about the broker's replicas.

use millrace_http::Exposition;
use millrace_metadata::{BrokerId, Cluster};
use millrace_shard::LogSummary;
use rustc_hash::FxHashMap;

use super::{Reading, keep_heaviest};

/// A partition is counted by its leader alone, so that the brokers' counts can be added.
pub(super) fn describe(out: &mut Exposition, cluster: &Cluster, us: BrokerId, cores: &[Reading]) {
    let (mut replicas, mut leaders) = (vec![0_usize; cores.len()], vec![0_usize; cores.len()]);
    let [mut under_replicated, mut below_minimum, mut moving] = [0_usize; 3];
    let [mut out_of_sync, mut arriving] = [0_usize; 2];
    for (topic, partition, replica) in cluster.replicas_on(us) {
        let (core, leads) = (usize::from(replica.core.0), partition.leader == Some(us));
        if core < cores.len() {
            replicas[core] += 1;
            leaders[core] += usize::from(leads);
        }
        if leads {
            under_replicated += usize::from(partition.isr.len() < partition.replication());
            below_minimum += usize::from(partition.isr.len() < topic.min_isr(partition));
            moving += usize::from(partition.is_moving());
        } else if partition.is_adding(us) {
            arriving += 1;
        } else if !partition.isr.contains(&us) {
            out_of_sync += 1;
        }
    }
    let offline = cores.iter().map(|it| it.shard.offline_replicas).sum();

    let by_core = |counts: Vec<usize>| {
        counts.into_iter().enumerate().map(|(core, count)| ([core.to_string()], count))
    };
    out.gauges("replicas", "Replicas on a core.", ["core"], by_core(replicas));
    out.gauges("leaders", "Replicas on a core that lead.", ["core"], by_core(leaders));
    for (name, help, count) in [
        ("under_replicated_partitions", "Led here, with a replica out of sync.", under_replicated),
        ("below_minimum_partitions", "Led here, with too few replicas in sync.", below_minimum),
        ("moving_partitions", "Led here, and moving between brokers.", moving),
        ("arriving_replicas", "Replicas that a move is copying here.", arriving),
        ("out_of_sync_replicas", "Other replicas here that are not in sync.", out_of_sync),
        ("offline_replicas", "Replicas here whose logs are damaged.", offline),
    ] {
        out.gauge(name, help, count);
    }
}

/// Gives the number of topics that were left out. Unless every core answered there are no sizes,
/// rather than wrong ones.
pub(super) fn describe_sizes(
    out: &mut Exposition,
    cluster: &Cluster,
    us: BrokerId,
    logs: &[Option<Vec<LogSummary>>],
) -> usize {
    if logs.iter().any(Option::is_none) {
        return 0;
    }
    let logs = logs.iter().flatten().flatten();
    let sizes = FxHashMap::from_iter(logs.map(|log| (log.replica, log.bytes)));
    out.gauge("stored_bytes", "The size of all replicas here.", sizes.values().sum::<u64>());

    let topics = cluster.topics().filter_map(|topic| {
        let held = topic.partitions().iter().filter_map(|it| sizes.get(&it.replica_on(us)?.id));
        Some((&*topic.name, held.copied().reduce(u64::saturating_add)?))
    });
    let mut topics = Vec::from_iter(topics);
    let omitted = keep_heaviest(&mut topics, |(_, bytes)| *bytes);
    let rows = topics.into_iter().map(|(topic, bytes)| ([topic.into()], bytes));
    out.gauges("topic_stored_bytes", "The size of a topic's replicas here.", ["topic"], rows);
    omitted
}
