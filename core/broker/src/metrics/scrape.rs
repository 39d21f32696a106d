//! One scrape of a broker that serves.

use std::sync::atomic::{AtomicU64, Ordering};

use millrace_http::Exposition;
use millrace_space::{Claim, Room};

use super::groups::{self, Groups};
use super::watch::Run;
use super::{Reading, Usage, partitions, traffic};
use crate::executor::Shared;

pub(super) async fn scrape(run: Run, mut out: Exposition) -> Exposition {
    let Run { shared, cluster, trust } = run;
    let cluster = cluster.borrow().clone();
    let inquiries = &shared.inquiries;
    let lagging = async {
        let groups = Groups::new(inquiries.groups(&shared).await, &cluster, shared.broker);
        // Second, so that no offset is newer than the watermark that it is compared with.
        let abroad = groups::watermarks_abroad(&groups, &cluster, &shared, &trust);
        let (logs, abroad) = tokio::join!(inquiries.logs(&shared), abroad);
        (groups, logs, abroad)
    };
    let (readings, room, (groups, logs, abroad)) =
        tokio::join!(inquiries.readings(&shared), inquiries.room(&shared), lagging);

    // This takes time for each partition, and heartbeats go out from this thread.
    let describing = tokio::task::spawn_blocking(move || {
        let identity = [([shared.broker.to_string(), shared.cluster_id.to_string()], true)];
        out.gauges("broker_info", "The broker's ids.", ["broker", "cluster"], identity);
        traffic::describe_requests(&mut out, &readings);
        traffic::describe_cores(&mut out, &readings);
        describe_entrance(&mut out, &shared);
        describe_memory(&mut out, &shared, &readings);
        describe_disk(&mut out, &shared, room);
        partitions::describe(&mut out, &cluster, shared.broker, &readings);
        let holds = &shared.inquiries.holds;
        let omitted = [
            ("topic_traffic", traffic::describe_topics(&mut out, &readings)),
            ("topic_stored", partitions::describe_sizes(&mut out, &cluster, shared.broker, &logs)),
            ("topic_unstable", holds.describe(&mut out, &cluster, shared.broker, &logs)),
            ("group_members", groups.describe_members(&mut out)),
            ("group_lag", groups.describe_lag(&mut out, &cluster, &logs, abroad)),
        ];
        let rows = omitted.map(|(kind, count)| ([kind.to_owned()], count));
        out.gauges("omitted_series", "Series left out for being too many.", ["kind"], rows);
        out
    });
    describing.await.unwrap_or_default()
}

fn describe_entrance(out: &mut Exposition, shared: &Shared) {
    let (counts, read) =
        (&shared.entrance.counts, |count: &AtomicU64| count.load(Ordering::Relaxed));
    out.gauge("connection_limit", "The most client connections.", shared.max_connections);
    for (name, help, count) in [
        ("refused_connections", "Connections closed at a limit.", &counts.refused_connections),
        ("failed_handshakes", "TLS handshakes that failed.", &counts.failed_handshakes),
        ("logins", "Logins that succeeded.", &counts.logins),
        ("failed_logins", "Logins that were refused.", &counts.failed_logins),
        ("throttled_requests", "Requests that exceeded a quota.", &counts.throttled_requests),
    ] {
        out.counter(name, help, read(count));
    }
    let seconds = read(&counts.throttled_micros) as f64 / 1e6;
    out.counter("throttled_seconds", "How long quotas have paused clients.", seconds);
}

fn describe_memory(out: &mut Exposition, shared: &Shared, readings: &[Reading]) {
    let used_bytes = shared.settings.groups.room.used_bytes();
    let limit_bytes = shared.cores.len() * shared.shares.state_bytes();
    let groups = ("all".to_owned(), "groups", Usage { used_bytes, limit_bytes, wanted_bytes: 0 });
    let pools = readings.iter().enumerate().flat_map(|(core, reading)| {
        reading.memory.iter().map(move |(pool, usage)| (core.to_string(), *pool, *usage))
    });
    let pools = Vec::from_iter(pools.chain([groups]));
    let mut family = |name, help, part: fn(&Usage) -> usize| {
        let rows = pools.iter().map(|(core, pool, it)| ([core.clone(), (*pool).into()], part(it)));
        out.gauges(name, help, ["core", "pool"], rows);
    };
    family("memory_used_bytes", "Memory in use.", |it| it.used_bytes);
    family("memory_limit_bytes", "A pool's share of the budget.", |it| it.limit_bytes);
    family("memory_wanted_bytes", "Memory that is waited for.", |it| it.wanted_bytes);
}

fn describe_disk(out: &mut Exposition, shared: &Shared, room: Option<Room>) {
    if let Some(Room { free_bytes, total_bytes, .. }) = room {
        out.gauge("disk_free_bytes", "Free space on the data directory's disk.", free_bytes);
        out.gauge("disk_size_bytes", "The size of that disk.", total_bytes);
    }
    let is_full = shared.disk.reserve.space().refuses(Claim::Produce);
    out.gauge("disk_full", "Whether producers are refused for lack of space.", is_full);
}
