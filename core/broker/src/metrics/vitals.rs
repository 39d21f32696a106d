//! What an observer draws its page from.

use millrace_metadata::message::{CoreVitals, Vitals};
use millrace_protocol::Request;
use millrace_protocol::messages::ProduceRequest;
use millrace_space::Room;

use super::Reading;
use crate::executor::Shared;

pub(crate) async fn vitals(shared: &Shared) -> Vitals {
    // Read beside the cores' clocks, since a wait for one that is stuck would skew every rate.
    let uptime_micros = shared.began.elapsed().as_micros() as u64;
    let inquiries = &shared.inquiries;
    let (readings, room) = tokio::join!(inquiries.readings(shared), inquiries.room(shared));
    let Room { free_bytes, total_bytes, .. } = room.unwrap_or_default();
    let resident_bytes = millrace_http::resident_bytes().unwrap_or(0);
    let cores = readings.iter().map(of_core).collect();
    Vitals { uptime_micros, resident_bytes, free_bytes, total_bytes, cores }
}

fn of_core(reading: &Reading) -> CoreVitals {
    let (counts, flow) = (&reading.counts, reading.shard.totals.flow);
    let produce = counts.apis.get(ProduceRequest::KEY as usize).map(|api| api.times);
    let mut sync = counts.journal_syncs;
    sync.add(&counts.segment_syncs);
    CoreVitals {
        is_stuck: reading.is_stuck,
        busy_micros: reading.cpu_time.as_micros() as u64,
        connections: reading.connections as u32,
        requests: reading.requests(),
        errors: counts.apis.iter().flat_map(|api| api.errors.values()).sum(),
        records_in: flow.produced_records,
        bytes_in: flow.produced_bytes,
        bytes_out: flow.fetched_bytes,
        produce: produce.unwrap_or_default(),
        sync,
    }
}
