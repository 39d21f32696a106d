//! A copy of one core's counts, which that core makes.

use std::time::Duration;

use millrace_shard::Figures;

use super::meter::Counts;
use crate::executor::{Core, Pool};

/// Of one share of a core's memory.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Usage {
    pub used_bytes: usize,
    pub limit_bytes: usize,
    /// What those who wait have asked for.
    pub wanted_bytes: usize,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Reading {
    /// The core did not answer, and the rest is its last answer.
    pub(super) is_stuck: bool,
    pub(super) cpu_time: Duration,
    pub(super) connections: usize,
    pub(super) counts: Counts,
    pub(super) shard: Figures,
    pub(super) memory: Vec<(&'static str, Usage)>,
}

impl Reading {
    pub(crate) fn of(core: &Core) -> Self {
        let (shard, shares) = (core.shard().figures(), core.shared.shares);
        let filled = |used_bytes, limit_bytes| Usage { used_bytes, limit_bytes, wanted_bytes: 0 };
        let memory = vec![
            ("requests", usage_of(&core.requests)),
            ("handling", usage_of(&core.handling)),
            ("responses", usage_of(&core.responses)),
            ("sessions", core.sessions.usage()),
            ("replication", core.replication.usage()),
            ("cache", filled(shard.cached_bytes, shares.cache)),
            ("producers", filled(shard.producer_bytes, shares.state_bytes())),
        ];
        Self {
            is_stuck: false,
            cpu_time: thread_cpu_time(),
            connections: core.connections.borrow().len(),
            counts: core.meter.counts(),
            shard,
            memory,
        }
    }

    pub(super) fn requests(&self) -> u64 {
        self.counts.apis.iter().map(|api| api.requests).sum()
    }
}

fn usage_of(pool: &Pool) -> Usage {
    let (main, small) = (pool.main.usage(), pool.small.usage());
    Usage {
        used_bytes: main.used_bytes + small.used_bytes,
        limit_bytes: main.limit_bytes + small.limit_bytes,
        wanted_bytes: main.wanted_bytes + small.wanted_bytes,
    }
}

/// An executor sleeps when it has no work, so this is its load, and the kernel has counted it.
fn thread_cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid to write to. After a failure it is still zero.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &raw mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
