//! Which record goes where, and when.
//!
//! A lane is one producer's records for one partition. The run's records are dealt to the lanes in
//! turn, so a record's intended time follows from its lane and its number there. A backlog is then
//! only a difference between two counts, and takes no memory.

use std::time::Duration;

use crate::Options;

/// How long past the end a fixed rate's backlog is still sent, so that its latency is counted.
const BACKLOG_GRACE: Duration = Duration::from_secs(1);

/// How lanes are numbered.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lanes {
    pub producers: usize,
    pub partitions: usize,
}

impl Lanes {
    pub(crate) fn count(self) -> usize {
        self.producers * self.partitions
    }

    pub(crate) fn producer(self, lane: usize) -> usize {
        lane % self.producers
    }

    /// Producers start at different partitions, or they would all write to the same one at once.
    pub(crate) fn partition(self, lane: usize) -> usize {
        let first = self.producer(lane) * self.partitions / self.producers;
        (first + lane / self.producers) % self.partitions
    }
}

/// Times are measured from the start of the program's clock.
#[derive(Debug)]
pub(crate) struct Schedule {
    lanes: u64,
    /// `None` when flat out.
    period_ns: Option<f64>,
    /// Records are handed out at multiples of this. At least 1.
    linger_ns: u64,
    pause: Option<Duration>,
    /// With a pause: when the next record is due, once the last has been acknowledged.
    resume_at: Option<Duration>,
    limit: u64,
    time_limit: Option<Duration>,
    start: Duration,
    /// How many of the run's records are due.
    due: u64,
    closed: bool,
}

impl Schedule {
    pub(crate) fn new(options: &Options, lanes: Lanes) -> Self {
        let in_time = options.rate.zip(options.time_limit());
        let in_time = in_time.map(|(rate, time)| (rate as f64 * time.as_secs_f64()).ceil() as u64);
        Self {
            lanes: lanes.count() as u64,
            period_ns: options.rate.map(|rate| 1e9 / rate as f64),
            linger_ns: options.linger.as_nanos().max(1) as u64,
            pause: options.pause,
            resume_at: None,
            limit: in_time.unwrap_or(u64::MAX).min(options.records.unwrap_or(u64::MAX)),
            time_limit: options.time_limit(),
            start: Duration::ZERO,
            due: 0,
            closed: false,
        }
    }

    pub(crate) fn begin(&mut self, now: Duration) {
        self.start = now;
    }

    /// Starts the pause, if there is one, once all that was due has been acknowledged.
    pub(crate) fn note_acknowledged(&mut self, acknowledged: u64, now: Duration) {
        if acknowledged == self.due && self.resume_at.is_none() {
            self.resume_at = self.pause.map(|pause| now + pause);
        }
    }

    /// From now on no lane is given another record.
    pub(crate) fn close(&mut self) {
        self.closed = true;
    }

    /// Makes the records due whose time has come, and returns their lanes.
    pub(crate) fn advance(&mut self, now: Duration) -> impl Iterator<Item = usize> + use<> {
        let (before, lanes, elapsed) = (self.due, self.lanes, now - self.start);
        if !self.closed {
            let turn_ns = elapsed.as_nanos() as u64 / self.linger_ns * self.linger_ns;
            let reached = |period| (turn_ns as f64 / period) as u64 + 1;
            let due = match self.pause {
                Some(_) => self.due + u64::from(self.resume_at.take_if(|at| *at <= now).is_some()),
                None => self.period_ns.map_or(u64::MAX, reached),
            };
            self.due = due.min(self.limit);
        }
        let grace = self.period_ns.map_or(Duration::ZERO, |_| BACKLOG_GRACE);
        self.closed |= self.time_limit.is_some_and(|limit| elapsed.saturating_sub(grace) >= limit);
        (before..self.due).take(lanes as usize).map(move |record| (record % lanes) as usize)
    }

    /// When the next record falls due.
    pub(crate) fn next_time(&self) -> Option<Duration> {
        let turn = self.time_of(self.due).map(|time| {
            let elapsed_ns = (time - self.start).as_nanos() as u64;
            self.start + Duration::from_nanos(elapsed_ns.next_multiple_of(self.linger_ns))
        });
        self.resume_at.or(turn).filter(|_| !self.closed && self.due < self.limit)
    }

    /// How many records wait for a lane that has taken `taken`.
    pub(crate) fn backlog(&self, lane: usize, taken: u64) -> u64 {
        match self.closed {
            true => 0,
            false => self.due.saturating_sub(lane as u64).div_ceil(self.lanes) - taken,
        }
    }

    /// When a lane's record was meant to be sent, if the rate is fixed.
    pub(crate) fn intended(&self, lane: usize, number: u64) -> Option<Duration> {
        self.time_of(number.saturating_mul(self.lanes).saturating_add(lane as u64))
    }

    /// Whether nothing more will be taken, given that `taken` records have been.
    pub(crate) fn is_spent(&self, taken: u64) -> bool {
        self.closed || taken == self.limit
    }

    /// The records of a fixed rate that are due and not among the `taken`.
    pub(crate) fn overdue(&self, taken: u64) -> Option<u64> {
        self.period_ns.map(|_| self.due - taken)
    }

    fn time_of(&self, record: u64) -> Option<Duration> {
        Some(self.start + Duration::from_nanos((record as f64 * self.period_ns?) as u64))
    }
}
