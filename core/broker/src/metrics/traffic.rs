//! The families that come from the cores' counts.

use std::collections::BTreeMap;

use millrace_http::Exposition;
use millrace_metadata::message::Latencies;
use millrace_protocol::ErrorCode;
use millrace_shard::Flow;

use super::meter::Api;
use super::{Reading, keep_heaviest};

const DENIALS: [ErrorCode; 4] = [
    ErrorCode::TOPIC_AUTHORIZATION_FAILED,
    ErrorCode::GROUP_AUTHORIZATION_FAILED,
    ErrorCode::CLUSTER_AUTHORIZATION_FAILED,
    ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
];

fn sum_apis(readings: &[Reading]) -> BTreeMap<&'static str, Api> {
    let mut sums = BTreeMap::<_, Api>::new();
    for api in readings.iter().flat_map(|it| &it.counts.apis).filter(|api| api.requests > 0) {
        let sum = sums.entry(api.name).or_default();
        sum.requests += api.requests;
        sum.request_bytes += api.request_bytes;
        sum.response_bytes += api.response_bytes;
        sum.times.add(&api.times);
        for (code, count) in &api.errors {
            *sum.errors.entry(*code).or_default() += count;
        }
    }
    sums
}

pub(super) fn describe_requests(out: &mut Exposition, readings: &[Reading]) {
    let apis = sum_apis(readings);
    let mut family = |name, help, part: fn(&Api) -> u64| {
        out.counters(name, help, ["api"], apis.iter().map(|(api, it)| ([(*api).into()], part(it))));
    };
    family("requests", "Requests from clients.", |it| it.requests);
    family("request_bytes", "The size of requests.", |it| it.request_bytes);
    family("response_bytes", "The size of responses.", |it| it.response_bytes);

    let times = apis.iter().map(|(api, it)| ([(*api).into()], it.times));
    let help = "From reading a request to having its response.";
    out.histograms("request_duration_seconds", help, ["api"], times);

    let errors = apis.iter().flat_map(|(api, it)| {
        it.errors.iter().map(move |(code, count)| (*api, ErrorCode(*code), *count))
    });
    let denied = errors.clone().filter(|(_, code, _)| DENIALS.contains(code));
    let denied: u64 = denied.map(|(.., count)| count).sum();
    let rows = errors.map(|(api, code, count)| ([api.into(), code.to_string()], count));
    out.counters("request_errors", "Responses, by their first error.", ["api", "error"], rows);
    out.counter("denied_requests", "Responses whose first error is a missing ACL.", denied);

    let mut closes = BTreeMap::<_, u64>::new();
    for (reason, count) in readings.iter().flat_map(|it| &it.counts.closes) {
        *closes.entry(*reason).or_default() += count;
    }
    let rows = closes.into_iter().map(|(reason, count)| ([reason.into()], count));
    out.counters("closed_connections", "Client connections that have ended.", ["reason"], rows);
}

fn by_core<T>(
    readings: &[Reading],
    part: fn(&Reading) -> T,
) -> impl Iterator<Item = ([String; 1], T)> {
    readings.iter().enumerate().map(move |(core, reading)| ([core.to_string()], part(reading)))
}

pub(super) fn describe_cores(out: &mut Exposition, readings: &[Reading]) {
    let stuck = by_core(readings, |it| it.is_stuck);
    out.gauges("core_stuck", "Whether a core failed to answer this scrape.", ["core"], stuck);
    let busy = by_core(readings, |it| it.cpu_time.as_secs_f64());
    out.counters("core_busy_seconds", "A core's CPU time.", ["core"], busy);
    let connections = by_core(readings, |it| it.connections);
    out.gauges("connections", "Open client connections.", ["core"], connections);

    let mut family = |name, help, part: fn(&Reading) -> u64| {
        out.counters(name, help, ["core"], by_core(readings, part));
    };
    family("core_requests", "Requests that a core has read.", Reading::requests);
    family("produced_records", "Records appended.", |it| it.shard.totals.flow.produced_records);
    family("produced_bytes", "Batches appended.", |it| it.shard.totals.flow.produced_bytes);
    family("fetched_bytes", "Batches sent to consumers.", |it| it.shard.totals.flow.fetched_bytes);
    family("replication_sent_bytes", "Batches sent to followers.", |it| {
        it.shard.totals.bytes_to_followers
    });
    family("replication_received_bytes", "Batches taken from leaders.", |it| {
        it.shard.totals.bytes_from_leaders
    });
    family("core_moves", "Replicas taken over from another core.", |it| {
        it.shard.totals.adopted_replicas
    });
    family("transaction_letters", "Messages about transactions to other cores.", |it| {
        it.counts.letters
    });
    family("dropped_transaction_letters", "Those that found no room or no link.", |it| {
        it.counts.dropped_letters
    });

    let (mut journal, mut segment) = (Latencies::default(), Latencies::default());
    for reading in readings {
        journal.add(&reading.counts.journal_syncs);
        segment.add(&reading.counts.segment_syncs);
    }
    let rows = [(["journal".into()], journal), (["segment".into()], segment)];
    out.histograms("sync_duration_seconds", "Writes that producers wait for.", ["file"], rows);
}

/// Gives the number of topics that were left out.
pub(super) fn describe_topics(out: &mut Exposition, readings: &[Reading]) -> usize {
    let mut sums = BTreeMap::<&str, Flow>::new();
    for (topic, flow) in readings.iter().flat_map(|it| &it.shard.totals.topics) {
        *sums.entry(topic).or_default() += *flow;
    }
    let mut topics = Vec::from_iter(sums);
    let omitted = keep_heaviest(&mut topics, |(_, it)| it.produced_bytes + it.fetched_bytes);
    let mut family = |name, help, part: fn(&Flow) -> u64| {
        let rows = topics.iter().map(|(topic, flow)| ([(*topic).into()], part(flow)));
        out.counters(name, help, ["topic"], rows);
    };
    family("topic_produced_records", "Records appended.", |it| it.produced_records);
    family("topic_produced_bytes", "Batches appended.", |it| it.produced_bytes);
    family("topic_fetched_bytes", "Batches sent to consumers.", |it| it.fetched_bytes);
    omitted
}
