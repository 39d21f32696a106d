//! The event loop, and the stages of a run.

use std::io;
use std::time::Duration;

use millrace_protocol::Offset;
use mio::{Events, Poll, Token};

use crate::admin::Prepared;
use crate::alarm::Alarm;
use crate::cluster::Cluster;
use crate::consume::Consumers;
use crate::network::{Network, Owner};
use crate::produce::Producers;
use crate::progress::{Progress, Totals};
use crate::scout::Scout;
use crate::verify::Checker;
use crate::workload::Workload;
use crate::{Acks, Control, Error, Options, Report, Verification};

const ALARM: Token = Token(usize::MAX);
/// How often connections, timeouts and the end of a stage are looked at.
const TICK: Duration = Duration::from_millis(5);
/// How long to wait for records sent with acks=0, which a broker is free to drop.
const UNACKNOWLEDGED_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(crate) struct Driver<'a> {
    control: &'a Control,
    poll: Poll,
    events: Events,
    alarm: Alarm,
    network: Network,
    workload: Workload<'a>,
    scout: Scout,
    producers: Producers,
    consumers: Consumers,
    starts: Vec<Offset>,
    progress: Progress<'a>,
    /// Whether the schedule is handing out records.
    producing: bool,
    next_tick: Duration,
}

/// Notices that a count has stopped rising.
#[derive(Debug)]
struct Watchdog {
    count: u64,
    since: Duration,
}

impl Watchdog {
    fn still_for(&mut self, count: u64, now: Duration) -> Duration {
        if count != self.count {
            *self = Self { count, since: now };
        }
        now - self.since
    }
}

impl<'a> Driver<'a> {
    pub(crate) fn new(
        options: &'a Options,
        control: &'a Control,
        prepared: Prepared,
    ) -> io::Result<Self> {
        let Prepared { cluster, starts, identities } = prepared;
        let poll = Poll::new()?;
        let workload = Workload::new(options, cluster.partitions());
        let network = Network::new(poll.registry().try_clone()?, cluster);
        Ok(Self {
            control,
            alarm: Alarm::new(poll.registry(), ALARM)?,
            poll,
            events: Events::with_capacity(1024),
            scout: Scout::default(),
            producers: Producers::new(&network, &workload, identities),
            consumers: Consumers::live(&network, &workload, &starts),
            network,
            workload,
            starts,
            progress: Progress::new(options),
            producing: false,
            next_tick: Duration::ZERO,
        })
    }

    pub(crate) fn run(mut self) -> Result<(Report, Cluster), Error> {
        let options = self.workload.options;
        self.connect()?;
        let start = self.network.now();
        self.workload.schedule.begin(start);
        self.workload.meter.from = start.saturating_add(options.warm_up);
        self.consumers.start();
        self.next_tick = start;
        if options.producers == 0 {
            self.drain(start)?;
        } else {
            self.produce()?;
            if options.consumers > 0 {
                self.catch_up("reading the last records")?;
            }
        }
        let verification = options.verify.then(|| self.verify()).transpose()?;
        Ok((self.report(verification), self.network.cluster))
    }

    /// Connecting is not part of any latency.
    fn connect(&mut self) -> Result<(), Error> {
        while !(self.producers.are_connected() && self.consumers.are_connected()) {
            let now = self.run_to_tick("connecting")?;
            self.check_patience("connecting", now)?;
        }
        Ok(())
    }

    fn produce(&mut self) -> Result<(), Error> {
        self.producing = true;
        let mut watchdog = self.watchdog();
        while !(self.workload.schedule.is_spent(self.producers.taken)
            && self.producers.are_settled())
        {
            let warm = self.network.now() >= self.workload.meter.from;
            let now = self.run_to_tick(if warm { "producing" } else { "warming up" })?;
            if self.control.is_stopped() {
                self.workload.schedule.close();
            }
            let acknowledged = self.producers.acknowledged;
            if self.workload.schedule.overdue(acknowledged) == Some(0)
                && self.producers.are_settled()
            {
                watchdog.since = now;
            }
            self.check_patience("producing", watchdog.still_for(acknowledged, now))?;
        }
        self.producing = false;
        Ok(())
    }

    /// Reads what the topic held before the run.
    fn drain(&mut self, start: Duration) -> Result<(), Error> {
        let options = self.workload.options;
        let mut watchdog = self.watchdog();
        loop {
            let now = self.run_to_tick("reading")?;
            let read = self.consumers.reader.read;
            if self.consumers.are_caught_up()
                || self.control.is_stopped()
                || options.records.is_some_and(|limit| read >= limit)
                || options.time_limit().is_some_and(|limit| now - start >= limit)
            {
                return Ok(());
            }
            self.check_patience("reading", watchdog.still_for(read, now))?;
        }
    }

    /// Reads until every acknowledged record has come, or plainly never will.
    fn catch_up(&mut self, doing: &'static str) -> Result<(), Error> {
        let options = self.workload.options;
        // A new leader's watermark may lag for seconds, so a record is not called lost in haste.
        let patience = match options.acks {
            Acks::None => options.timeout.min(UNACKNOWLEDGED_PATIENCE),
            _ => options.timeout,
        };
        let mut watchdog = self.watchdog();
        loop {
            let now = self.run_to_tick(doing)?;
            let reader = &self.consumers.reader;
            let complete = reader.checker.as_ref().map_or(reader.read, Checker::seen)
                >= self.producers.acknowledged;
            let still = watchdog.still_for(reader.read, now);
            let healthy =
                self.consumers.are_connected() && now - self.consumers.last_answered < patience / 2;
            let hopeless =
                still >= patience && healthy && (options.verify || options.acks == Acks::None);
            if self.consumers.are_caught_up() && (complete || hopeless) {
                return Ok(());
            }
            self.check_patience(doing, still)?;
        }
    }

    /// A restart or a failover can destroy records that the consumers had already read. So after
    /// any trouble, the whole run is read again.
    fn verify(&mut self) -> Result<Verification, Error> {
        let disturbed = self.network.disturbances() > 0;
        if self.workload.options.consumers > 0 {
            let live = self.verdict();
            if !disturbed || !live.passed() {
                return Ok(live);
            }
        }
        self.consumers = Consumers::read_back(&self.network, &self.workload, &self.starts);
        self.catch_up("reading back")?;
        Ok(self.verdict())
    }

    fn verdict(&mut self) -> Verification {
        let checker =
            self.consumers.reader.checker.take().expect("--verify gives each reader a checker");
        checker.finish(|lane| self.producers.acknowledged_in(lane))
    }

    fn watchdog(&self) -> Watchdog {
        Watchdog { count: 0, since: self.network.now() }
    }

    fn check_patience(&self, doing: &'static str, waited: Duration) -> Result<(), Error> {
        let timeout = self.workload.options.timeout;
        if waited < timeout {
            return Ok(());
        }
        let recent = |(time, _): &(Duration, String)| self.network.now() - *time <= waited;
        let cause = self.network.trouble.clone().filter(recent).map(|(_, cause)| cause);
        Err(Error::Stalled { timeout, doing, cause })
    }

    /// Serves connections until the next tick, and returns its time.
    fn run_to_tick(&mut self, doing: &str) -> Result<Duration, Error> {
        loop {
            self.send()?;
            self.wait().map_err(Error::Poll)?;
            self.handle_events()?;
            let now = self.network.now();
            if now >= self.next_tick {
                self.tick(doing, now)?;
                return Ok(now);
            }
        }
    }

    fn send(&mut self) -> Result<(), Error> {
        if self.producing {
            let now = self.network.now();
            self.workload.schedule.note_acknowledged(self.producers.acknowledged, now);
            for lane in self.workload.schedule.advance(now) {
                self.producers.offer(&self.workload, lane);
            }
        }
        self.producers.send(&mut self.network, &mut self.workload)
    }

    fn wait(&mut self) -> io::Result<()> {
        let next_record = self.workload.schedule.next_time().filter(|_| self.producing);
        let (now, until) =
            (self.network.now(), self.next_tick.min(next_record.unwrap_or(Duration::MAX)));
        let busy = until <= now || self.producers.have_work();
        if !busy {
            self.alarm.ring_by(until, now)?;
        }
        match self.poll.poll(&mut self.events, busy.then_some(Duration::ZERO)) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(()),
            outcome => outcome,
        }
    }

    fn handle_events(&mut self) -> Result<(), Error> {
        let Self { network, workload, scout, producers, consumers, .. } = self;
        for event in self.events.iter().filter(|event| event.token() != ALARM) {
            match Owner::of(event.token()) {
                (Owner::Producer(index), broker) => {
                    producers.handle_event(network, workload, (index, broker), event)?
                }
                (Owner::Consumer(index), broker) => {
                    consumers.handle_event(network, workload, (index, broker), event)?
                }
                (Owner::Scout, broker) => {
                    if scout.handle_event(network, broker, event)? {
                        producers.reroute(network, workload);
                        consumers.reroute(network);
                    }
                }
            }
        }
        Ok(())
    }

    fn tick(&mut self, doing: &str, now: Duration) -> Result<(), Error> {
        self.next_tick = now + TICK;
        self.producers.tick(&mut self.network, &self.workload, now)?;
        self.consumers.tick(&mut self.network, now)?;
        self.scout.tick(&mut self.network, now)?;
        let (acknowledged, read) = (self.producers.acknowledged, self.consumers.reader.read);
        self.control.publish(acknowledged, self.network.disturbances());
        self.progress.update(doing, Totals { elapsed: now, acknowledged, read });
        Ok(())
    }

    fn report(&self, verification: Option<Verification>) -> Report {
        let Workload { schedule, meter, .. } = &self.workload;
        let cluster = &self.network.cluster;
        Report {
            topic: cluster.topic.clone(),
            partitions: cluster.partitions(),
            acknowledged: self.producers.acknowledged,
            unsent: schedule.overdue(self.producers.taken).unwrap_or(0),
            produced: meter.throughput(meter.produced),
            consumed: meter.throughput(meter.consumed),
            produce: meter.produce.summary(),
            fetch: meter.fetch.summary(),
            end_to_end: meter.end_to_end.summary(),
            longest_gap_us: meter.longest_gap.as_micros() as u64,
            resent_batches: self.producers.resent_batches,
            broken_connections: self.network.broken_connections,
            leader_changes: cluster.leader_changes,
            verification,
        }
    }
}
