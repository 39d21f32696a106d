//! What a core counts as it serves. No other thread sees it, so a count is a plain addition.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use millrace_metadata::message::Latencies;
use millrace_protocol::{ErrorCode, Request};
use millrace_storage::Written;

#[derive(Clone, Debug, Default)]
pub(super) struct Api {
    /// Empty until it has had a request.
    pub name: &'static str,
    pub requests: u64,
    pub request_bytes: u64,
    pub response_bytes: u64,
    pub times: Latencies,
    /// Responses by their first error. Only the broker chooses codes, which bounds them.
    pub errors: BTreeMap<i16, u64>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Counts {
    /// By key.
    pub apis: Vec<Api>,
    pub journal_syncs: Latencies,
    pub segment_syncs: Latencies,
    /// Connections, by why they ended.
    pub closes: BTreeMap<&'static str, u64>,
    /// About transactions, for other cores and brokers.
    pub letters: u64,
    pub dropped_letters: u64,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Meter(Rc<RefCell<Counts>>);

/// A request that has been counted, and whose response has not.
#[derive(Debug)]
pub(crate) struct Tally {
    meter: Meter,
    key: usize,
    began: Instant,
}

impl Meter {
    pub(crate) fn begin<R: Request>(&self, bytes: usize, began: Instant) -> Tally {
        let (key, apis) = (R::KEY as usize, &mut self.0.borrow_mut().apis);
        if apis.len() <= key {
            apis.resize_with(key + 1, Api::default);
        }
        let api = &mut apis[key];
        api.name = R::NAME;
        api.requests += 1;
        api.request_bytes += bytes as u64;
        Tally { meter: self.clone(), key, began }
    }

    pub(crate) fn count_sync(&self, written: Written, time: Duration) {
        let mut counts = self.0.borrow_mut();
        match written {
            Written::Journal => counts.journal_syncs.record(time),
            Written::Segment => counts.segment_syncs.record(time),
        }
    }

    pub(crate) fn count_close(&self, reason: &'static str) {
        *self.0.borrow_mut().closes.entry(reason).or_default() += 1;
    }

    pub(crate) fn count_letters(&self, written: usize, dropped: usize) {
        let mut counts = self.0.borrow_mut();
        counts.letters += written as u64;
        counts.dropped_letters += dropped as u64;
    }

    pub(super) fn counts(&self) -> Counts {
        self.0.borrow().clone()
    }
}

impl Tally {
    pub(crate) fn finish(&self, response_bytes: usize, error: Option<ErrorCode>) {
        let api = &mut self.meter.0.borrow_mut().apis[self.key];
        api.response_bytes += response_bytes as u64;
        api.times.record(self.began.elapsed());
        if let Some(ErrorCode(code)) = error {
            *api.errors.entry(code).or_default() += 1;
        }
    }
}
