//! The producer's background task: which batches go to which broker, and when.

mod enlisting;

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use rustc_hash::{FxHashMap, FxHashSet};
use tokio::time::Instant;

use super::Shared;
use super::buffer::{Buffer, Draft, Key};
use super::lane::{Lane, Settled, Ticket};
use super::parcel::{Numbering, Parcel};
use crate::client::{MAX_AGE, TopicView};
use crate::connection::Connection;
use crate::{Error, ErrorKind, Result, TopicPartition};

const REQUESTS_PER_BROKER: usize = 5;
/// Unless one batch is larger. The smallest Millrace broker takes frames of 3 MiB.
const REQUEST_BYTES: usize = 2 << 20;
/// A batch that is not full waits for its broker's last answer, but no longer than this.
const GATHER: Duration = Duration::from_millis(5);

enum Event {
    Answered { broker: i32, batches: Vec<(Key, Ticket)>, results: Vec<Result<i64>> },
    Connected { broker: i32, result: Result<Connection> },
    LookedUp { topic: usize, result: Result<Arc<TopicView>> },
    Identified(Result<Numbering>),
    Enlisted { keys: Vec<Key>, result: Result<()> },
}

#[derive(Debug, Default)]
struct Link {
    connection: Option<Connection>,
    is_dialling: bool,
    in_flight: usize,
}

#[derive(Debug)]
struct Route {
    name: TopicPartition,
    lane: Lane,
    /// Where its batches go. This changes only while none is on its way, which keeps their order.
    broker: Option<i32>,
}

pub(super) struct Sender {
    shared: Arc<Shared>,
    routes: FxHashMap<Key, Route>,
    /// Partitions with a draft or a batch.
    active: BTreeSet<Key>,
    links: FxHashMap<i32, Link>,
    identity: Option<Numbering>,
    is_identifying: bool,
    looking_up: FxHashSet<usize>,
    /// Partitions that this round of planning has found to be missing from the transaction.
    unlisted: Vec<Key>,
    errands: FuturesUnordered<BoxFuture<'static, Event>>,
    wake: Option<Instant>,
}

impl Sender {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        let identity = (!shared.config.is_idempotent).then_some(Numbering::NONE);
        let (routes, active, links, looking_up, unlisted, errands) = Default::default();
        let (is_identifying, wake) = (false, None);
        Self {
            shared,
            routes,
            active,
            links,
            identity,
            is_identifying,
            looking_up,
            unlisted,
            errands,
            wake,
        }
    }

    pub(super) async fn run(mut self) {
        let shared = self.shared.clone();
        let mut alarm = pin!(tokio::time::sleep(Duration::ZERO));
        loop {
            let now = Instant::now();
            let plan = {
                let buffer = &mut *shared.buffer.lock();
                let plan = self.plan(buffer, now);
                if buffer.is_abandoned && buffer.is_empty() {
                    return;
                }
                plan
            };
            // A lane may have more to send. The lock is free here, since encoding compresses.
            if !plan.is_empty() {
                plan.into_iter().for_each(|(broker, keys)| self.dispatch(broker, keys));
                tokio::task::coop::consume_budget().await;
                continue;
            }
            if let Some(wake) = self.wake.filter(|&wake| wake != alarm.deadline()) {
                alarm.as_mut().reset(wake);
            }
            let event = tokio::select! {
                biased;
                Some(event) = self.errands.next() => event,
                () = shared.work.notified() => continue,
                () = &mut alarm, if self.wake.is_some() => continue,
            };
            self.handle(event);
        }
    }

    /// Takes in what callers have left. It comes first under the lock: full drafts precede open ones.
    fn collect(&mut self, buffer: &mut Buffer) {
        for key in buffer.touched.drain(..) {
            self.active.insert(key);
            self.routes.entry(key).or_insert_with(|| {
                let name =
                    TopicPartition::new(buffer.topics[key.topic].view.name.clone(), key.partition);
                Route { name, lane: Lane::new(self.shared.session.is_some()), broker: None }
            });
        }
        for (key, draft) in std::mem::take(&mut buffer.full) {
            self.seal(buffer, key, draft);
        }
    }

    /// Chooses the partitions for one more request to each broker.
    fn plan(&mut self, buffer: &mut Buffer, now: Instant) -> BTreeMap<i32, Vec<Key>> {
        self.collect(buffer);
        self.wake = None;
        let mut candidates = Vec::new();
        let mut active = std::mem::take(&mut self.active);
        active.retain(|&key| {
            let offer = self.consider(buffer, key, now);
            candidates.extend(offer.map(|(broker, serial, bytes)| (serial, broker, key, bytes)));
            let lane = &self.routes[&key].lane;
            let (deadline, is_active) = (lane.next_deadline(), !lane.is_empty());
            deadline.into_iter().for_each(|deadline| self.wake_by(deadline));
            is_active || buffer.draft(key).is_some()
        });
        self.active = active;
        self.enlist(buffer);

        // Oldest first, so that no partition starves when requests are full.
        candidates.sort_unstable();
        let mut requests = BTreeMap::<i32, (usize, Vec<Key>)>::new();
        for (_, broker, key, bytes) in candidates {
            let (total, keys) = requests.entry(broker).or_default();
            if keys.is_empty() || *total + bytes <= REQUEST_BYTES {
                *total += bytes;
                keys.push(key);
                if self.routes[&key].lane.unsent().is_none() {
                    self.seal_draft(buffer, key);
                }
            }
        }
        requests.into_iter().map(|(broker, (_, keys))| (broker, keys)).collect()
    }

    /// The broker, serial and size of a batch that a partition could send now. Otherwise this
    /// starts what the partition waits for.
    fn consider(
        &mut self,
        buffer: &mut Buffer,
        key: Key,
        now: Instant,
    ) -> Option<(i32, u64, usize)> {
        match buffer.draft(key).map(|draft| draft.opened + self.shared.delivery_timeout) {
            Some(expiry) if expiry <= now => self.seal_draft(buffer, key),
            Some(expiry) => self.wake_by(expiry),
            None => {}
        }
        while let Some(settled) = self.lane(key).expire(now) {
            self.settle(buffer, settled);
        }
        if let Some(error) = buffer.doom().cloned() {
            self.fail(buffer, key, &error);
            return None;
        }
        let lane = self.lane(key);
        if !lane.is_ready(now) || (lane.unsent().is_none() && buffer.draft(key).is_none()) {
            return None;
        }
        let broker = self.find_broker(buffer, key, now)?;
        let is_identified = match &mut buffer.scope {
            Some(scope) => self.ensure_enlisted(scope, key),
            None => self.ensure_identity(key),
        };
        let in_flight = self.ensure_link(broker, key).filter(|_| is_identified)?;
        if in_flight == REQUESTS_PER_BROKER {
            return None;
        }
        if let Some(parcel) = self.lane(key).unsent() {
            return Some((broker, parcel.serial, parcel.size()));
        }
        let draft = buffer.draft(key)?;
        let is_urgent = buffer.is_urgent(draft);
        let linger = if is_urgent { Duration::ZERO } else { self.shared.config.linger };
        // No record can follow those of a commit, so there is nothing to gather.
        let gathers = in_flight > 0 && !(is_urgent && buffer.scope.is_some());
        let due = draft.opened + if gathers { linger.max(GATHER) } else { linger };
        if now < due && draft.builder.size() < self.shared.config.batch_bytes {
            self.wake_by(due);
            return None;
        }
        Some((broker, draft.serial, draft.builder.size()))
    }

    fn find_broker(&mut self, buffer: &mut Buffer, key: Key, now: Instant) -> Option<i32> {
        let topic = &buffer.topics[key.topic];
        let leader = topic.view.leader(key.partition);
        if leader.is_err() || now >= topic.looked_up + MAX_AGE {
            self.look_up(buffer, key.topic);
        }
        let route = self.routes.get_mut(&key).expect("an active partition has a route");
        match leader {
            Ok(leader) if route.lane.in_flight() == 0 => Some(*route.broker.insert(leader)),
            Ok(leader) => route.broker.filter(|&broker| broker == leader),
            Err(error) if error.is_retriable() => {
                route.lane.pause(error, now);
                route.broker = None;
                None
            }
            Err(error) => {
                self.fail(buffer, key, &error);
                None
            }
        }
    }

    fn ensure_identity(&mut self, key: Key) -> bool {
        let spent = self.lane(key).spent_id();
        self.identity.take_if(|identity| Some(identity.producer_id) == spent);
        if self.identity.is_none() && !std::mem::replace(&mut self.is_identifying, true) {
            let shared = self.shared.clone();
            self.errands.push(async move { Event::Identified(shared.identify().await) }.boxed());
        }
        self.identity.is_some()
    }

    /// How many requests the broker's connection carries, if it is open and not throttled.
    fn ensure_link(&mut self, broker: i32, key: Key) -> Option<usize> {
        let link = self.links.entry(broker).or_default();
        if let Some(connection) = link.connection.as_ref().filter(|it| it.is_open()) {
            let Some(until) = connection.throttled_until() else { return Some(link.in_flight) };
            self.lane(key).throttle(until);
            return None;
        }
        // The old connection's failures come first, or later batches would overtake those.
        if link.in_flight == 0 && !std::mem::replace(&mut link.is_dialling, true) {
            let client = self.shared.client.clone();
            let dialling =
                async move { Event::Connected { broker, result: client.dial(broker).await } };
            self.errands.push(dialling.boxed());
        }
        None
    }

    fn look_up(&mut self, buffer: &Buffer, topic: usize) {
        if self.looking_up.insert(topic) {
            let (shared, name) = (self.shared.clone(), buffer.topics[topic].view.name.clone());
            let errand =
                async move { Event::LookedUp { topic, result: shared.find_topic(&name).await } };
            self.errands.push(errand.boxed());
        }
    }

    fn dispatch(&mut self, broker: i32, keys: Vec<Key>) {
        // Planning may have found the id spent after it chose these. They go with the next one.
        let Some(identity) = self.identity else { return };
        let codec = self.shared.config.compression.codec();
        let (batches, payloads): (Vec<_>, Vec<_>) = keys
            .into_iter()
            .map(|key| {
                let route = self.routes.get_mut(&key).expect("an active partition has a route");
                let (ticket, bytes) = route.lane.launch(identity, codec).expect("it was offered");
                ((key, ticket), (route.name.clone(), bytes))
            })
            .unzip();
        let link = self.links.get_mut(&broker).expect("only linked brokers are planned for");
        link.in_flight += 1;
        let results = self.shared.produce(link.connection.as_ref().expect("it was open"), payloads);
        self.errands
            .push(results.map(move |results| Event::Answered { broker, batches, results }).boxed());
    }

    fn handle(&mut self, event: Event) {
        let (shared, now) = (self.shared.clone(), Instant::now());
        let buffer = &mut *shared.buffer.lock();
        self.collect(buffer);
        match event {
            Event::Answered { broker, batches, results } => {
                self.links.entry(broker).or_default().in_flight -= 1;
                for ((key, ticket), result) in batches.into_iter().zip(results) {
                    if result.as_ref().is_err_and(Error::may_be_stale) {
                        self.reroute(buffer, key);
                    }
                    let settled = self.lane(key).land(ticket, result, now);
                    settled.into_iter().for_each(|settled| self.settle(buffer, settled));
                }
            }
            Event::Connected { broker, result } => {
                let connection = result.inspect_err(|error| {
                    for key in self.active_where(|_, route| route.broker == Some(broker)) {
                        self.reroute(buffer, key);
                        self.hold(buffer, key, error, now);
                    }
                });
                self.links.insert(broker, Link { connection: connection.ok(), ..Link::default() });
            }
            Event::Identified(result) => {
                self.is_identifying = false;
                let identity = result.inspect_err(|error| {
                    for key in self.active_where(|_, _| true) {
                        self.hold(buffer, key, error, now);
                    }
                });
                self.identity = identity.ok();
            }
            Event::Enlisted { keys, result } => self.enlisted(buffer, keys, result, now),
            Event::LookedUp { topic, result } => {
                self.looking_up.remove(&topic);
                for key in self.active_where(|key, _| key.topic == topic) {
                    match result.as_ref().map(|view| view.leader(key.partition).ok()) {
                        Ok(leader) if leader.is_some() && leader != self.routes[&key].broker => {
                            self.lane(key).resume();
                        }
                        Ok(_) => {}
                        Err(error) => self.hold(buffer, key, error, now),
                    }
                }
                result.into_iter().for_each(|view| buffer.learn(view));
            }
        }
    }

    fn reroute(&mut self, buffer: &Buffer, key: Key) {
        self.shared.client.invalidate(&self.routes[&key].name.topic);
        self.look_up(buffer, key.topic);
    }

    /// Pauses a partition that cannot send, or fails its records if that will not pass.
    fn hold(&mut self, buffer: &mut Buffer, key: Key, error: &Error, now: Instant) {
        match error.is_retriable() {
            true => self.lane(key).pause(error.clone(), now),
            false => self.fail(buffer, key, error),
        }
    }

    fn fail(&mut self, buffer: &mut Buffer, key: Key, error: &Error) {
        self.seal_draft(buffer, key);
        while let Some(settled) = self.lane(key).give_up(error.clone()) {
            self.settle(buffer, settled);
        }
    }

    fn seal_draft(&mut self, buffer: &mut Buffer, key: Key) {
        if let Some(draft) = buffer.take_draft(key) {
            self.seal(buffer, key, draft);
        }
    }

    fn seal(&mut self, buffer: &mut Buffer, key: Key, draft: Draft) {
        buffer.seal(&draft);
        let deadline = draft.opened + self.shared.delivery_timeout;
        self.lane(key).push(Parcel::new(draft.serial, 0, deadline, draft.builder));
    }

    fn settle(&self, buffer: &mut Buffer, Settled { serial, records, result }: Settled) {
        // Partitions that have been planned for already must fail with this one.
        if result.is_err() && buffer.scope.is_some() {
            self.shared.work.notify_one();
        }
        buffer.settle(serial, records, result);
        if buffer.waiters > 0 {
            self.shared.room.notify_waiters();
        }
    }

    fn active_where(&self, is_wanted: impl Fn(Key, &Route) -> bool) -> Vec<Key> {
        self.active.iter().copied().filter(|key| is_wanted(*key, &self.routes[key])).collect()
    }

    fn lane(&mut self, key: Key) -> &mut Lane {
        &mut self.routes.get_mut(&key).expect("an active partition has a route").lane
    }

    fn wake_by(&mut self, time: Instant) {
        self.wake = Some(self.wake.map_or(time, |wake| wake.min(time)));
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        let message = "the client's runtime shut down; the record may have been written";
        self.shared.buffer.lock().close(&Error::new(ErrorKind::Closed, message));
        self.shared.room.notify_waiters();
    }
}
