//! The fetcher's task. It keeps one fetch on its way to each leader while the buffer has room.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{AbortHandle, BoxFuture, abortable};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use millrace_protocol::batch::BatchError;
use millrace_protocol::messages::FetchResponse;
use millrace_protocol::messages::fetch::PartitionData;
use millrace_protocol::{ErrorCode, TopicId};
use rustc_hash::FxHashMap;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::time::{Instant, sleep_until};

use super::budget::Budget;
use super::feed::{Feed, LONGEST_PAUSE, Phase};
use super::prepare::{Preparation, Route};
use super::session::{MAX_WAIT, Session};
use super::{Delivery, Item, Order};
use crate::connection::{Call, Connection};
use crate::consumer::aborts::Aborts;
use crate::consumer::chunk::{Chunk, check, damaged};
use crate::consumer::place::Place;
use crate::consumer::{Isolation, OffsetReset};
use crate::{Client, Error, ErrorKind, Result, TopicPartition};

/// The last version of Fetch that names topics, for brokers that give them no ids.
const LAST_NAMING_VERSION: i16 = 12;

/// The private connection to one leader.
#[derive(Default)]
struct Link {
    /// A fetch on its way owns it, so giving that fetch up closes it.
    connection: Option<Connection>,
    session: Session,
    flight: Option<AbortHandle>,
}

enum Done {
    Prepared { index: usize, revision: u64, result: Result<(Route, Place)> },
    Fetched { broker: i32, result: Result<(Connection, FetchResponse)> },
    GivenUp,
}

pub(super) struct Driver {
    client: Client,
    reset: OffsetReset,
    isolation: Isolation,
    deliveries: UnboundedSender<Delivery>,
    budget: Arc<Budget>,
    /// In the order of their partitions.
    feeds: Vec<Feed>,
    links: FxHashMap<i32, Link>,
    jobs: FuturesUnordered<BoxFuture<'static, Done>>,
    /// One time for all waiting feeds, so that a topic's partitions share a Metadata request.
    retry_at: Option<Instant>,
    /// Numbers revisions and turns.
    clock: u64,
}

impl Driver {
    pub(super) fn new(
        client: Client,
        reset: OffsetReset,
        isolation: Isolation,
        deliveries: UnboundedSender<Delivery>,
    ) -> Self {
        Self {
            client,
            reset,
            isolation,
            deliveries,
            budget: Arc::default(),
            feeds: Vec::new(),
            links: FxHashMap::default(),
            jobs: FuturesUnordered::new(),
            retry_at: None,
            clock: 0,
        }
    }

    pub(super) async fn run(mut self, mut orders: UnboundedReceiver<Order>) {
        loop {
            let retry_at = self.retry_at;
            tokio::select! {
                order = orders.recv() => match order {
                    Some(order) => self.obey(order),
                    None => return,
                },
                Some(done) = self.jobs.next() => self.finish(done),
                () = self.budget.room() => {}
                () = async { sleep_until(retry_at.unwrap_or_else(Instant::now)).await },
                    if retry_at.is_some() => {}
            }
            while let Ok(order) = orders.try_recv() {
                self.obey(order);
            }
            while let Some(Some(done)) = self.jobs.next().now_or_never() {
                self.finish(done);
            }
            if self.retry_at.take_if(|at| *at <= Instant::now()).is_some() {
                self.prepare();
            }
            self.launch();
        }
    }

    fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    fn obey(&mut self, order: Order) {
        let revision = self.tick();
        match order {
            Order::Replace(starts) => {
                self.jobs.clear();
                self.links.values_mut().for_each(Link::give_up);
                self.feeds = starts.into_iter().map(|start| Feed::new(start, revision)).collect();
                self.retry_in(Duration::ZERO);
            }
            Order::Restart { index, start, has_failed } => {
                self.feeds[index] = Feed::new(start, revision);
                self.feeds[index].is_urgent = !has_failed;
                self.retry_in(if has_failed { LONGEST_PAUSE } else { Duration::ZERO });
            }
        }
    }

    fn retry_in(&mut self, pause: Duration) {
        let at = Instant::now() + pause;
        self.retry_at = Some(self.retry_at.map_or(at, |earlier| earlier.min(at)));
    }

    fn prepare(&mut self) {
        let mut views = FxHashMap::default();
        let feeds = self.feeds.iter_mut().enumerate();
        for (index, feed) in feeds.filter(|(_, feed)| feed.phase == Phase::Waiting) {
            feed.phase = Phase::Preparing;
            let (partition, place, revision) = (feed.partition.clone(), feed.place, feed.revision);
            let view = views.entry(partition.topic.clone()).or_insert_with(|| {
                let (client, topic) = (self.client.clone(), partition.topic.clone());
                async move { client.refresh(&topic).await }.boxed().shared()
            });
            let view = view.clone();
            let (client, reset, isolation) = (self.client.clone(), self.reset, self.isolation);
            let job = Preparation { client, reset, isolation, partition, place };
            self.jobs.push(Box::pin(async move {
                let result = async { job.run(view.await?).await }.await;
                Done::Prepared { index, revision, result }
            }));
        }
    }

    fn launch(&mut self) {
        // Partitions get ready one by one, and each must not cost a connection.
        let is_settled = self.feeds.iter().all(|feed| feed.phase != Phase::Preparing);
        let mut leaders = BTreeSet::new();
        for feed in &mut self.feeds {
            let Phase::Ready(Route { leader, .. }) = feed.phase else { continue };
            leaders.insert(leader);
            if feed.is_urgent && is_settled {
                self.links.entry(leader).and_modify(Link::give_up);
                feed.is_urgent = false;
            }
        }
        if is_settled && self.retry_at.is_none() {
            self.links.retain(|broker, link| link.flight.is_some() || leaders.contains(broker));
        }
        for broker in leaders {
            if self.budget.has_room() && self.links.entry(broker).or_default().flight.is_none() {
                self.fetch(broker);
            }
        }
    }

    fn fetch(&mut self, broker: i32) {
        let mut wants = BTreeMap::new();
        for (index, feed) in self.feeds.iter_mut().enumerate() {
            if let Some(want) = feed.want(broker) {
                feed.is_urgent = false;
                wants.insert(index, want);
            }
        }
        let link = self.links.entry(broker).or_default();
        let mut call = Call { wait: MAX_WAIT, ..Call::default() };
        if wants.values().any(|want| want.topic_id == TopicId::default()) {
            call.max_version = LAST_NAMING_VERSION;
        }
        let open = link.connection.take().filter(Connection::is_open);
        if open.is_none() {
            link.session.restart();
        }
        let (client, request) = (self.client.clone(), link.session.request(wants, self.isolation));
        let (job, handle) = abortable(async move {
            let connection = match open {
                Some(connection) => connection,
                None => client.dial(broker).await?,
            };
            if let Some(until) = connection.throttled_until() {
                sleep_until(until).await;
            }
            let response = connection.send_with(&request, call).await?;
            connection.throttle(response.throttle_time_ms);
            Ok((connection, response))
        });
        link.flight = Some(handle);
        let done = move |result| Done::Fetched { broker, result };
        self.jobs.push(Box::pin(job.map(move |outcome| outcome.map_or(Done::GivenUp, done))));
    }

    fn finish(&mut self, done: Done) {
        match done {
            Done::Prepared { index, revision, result } => {
                if self.feeds[index].revision == revision {
                    self.prepared(index, result);
                }
            }
            Done::Fetched { broker, result } => {
                let mut link = self.links.remove(&broker).unwrap_or_default();
                link.flight = None;
                self.fetched(&mut link, result);
                self.links.insert(broker, link);
            }
            Done::GivenUp => {}
        }
    }

    fn prepared(&mut self, index: usize, result: Result<(Route, Place)>) {
        let feed = &mut self.feeds[index];
        match result {
            Ok((route, place)) => {
                let old_leader = feed.leader.replace(route.leader);
                feed.is_urgent |= old_leader.is_some_and(|old| old != route.leader);
                feed.phase = Phase::Ready(route);
                if std::mem::replace(&mut feed.place, place) != place {
                    self.deliver(index, Item::Moved(place));
                }
            }
            Err(error) if feed.outlasts(&error) => self.retry(index, error),
            Err(error) => self.fail(index, error),
        }
    }

    fn fetched(&mut self, link: &mut Link, result: Result<(Connection, FetchResponse)>) {
        let (connection, response) = match result {
            Ok(answer) => answer,
            Err(error) => return self.refused(link, &error),
        };
        link.connection = Some(connection);
        if response.error_code.is_error() {
            // Whatever became of the session, a full request that names none is always in order.
            link.session.answered(0);
            return self.refused(link, &Error::from_broker(response.error_code, "a fetch", None));
        }
        link.session.answered(response.session_id);
        for topic in response.responses {
            let Some(name) = link.session.name_of(&topic) else { continue };
            for data in topic.partitions {
                let partition = TopicPartition::new(name.clone(), data.partition_index);
                if let Ok(index) =
                    self.feeds.binary_search_by(|feed| feed.partition.cmp(&partition))
                    && let Some(want) = link.session.told().get(&index)
                    && want.revision == self.feeds[index].revision
                {
                    self.received(index, data);
                }
            }
        }
        // Those that did not fail are well, though a session leaves out any that have no news.
        for (&index, want) in link.session.told() {
            if self.feeds[index].revision == want.revision {
                self.confirm(index, want.topic_id);
            }
        }
    }

    fn refused(&mut self, link: &Link, error: &Error) {
        for (&index, want) in link.session.told() {
            match error.kind() {
                _ if self.feeds[index].revision != want.revision => {}
                _ if error.is_refusal() => self.fail(index, error.clone()),
                ErrorKind::Unsupported | ErrorKind::Protocol => self.fail(index, error.clone()),
                _ => self.retry(index, error.clone()),
            }
        }
    }

    fn received(&mut self, index: usize, data: PartitionData) {
        let feed = &mut self.feeds[index];
        let Phase::Ready(route) = feed.phase else { return };
        if !data.error_code.is_error() {
            self.confirm(index, route.topic_id);
            let listed =
                data.aborted_transactions.filter(|_| self.isolation == Isolation::Committed);
            // Records are decoded as one slice at most.
            if let Some(records) = data.records.into_iter().next() {
                self.accept(index, records, Aborts::new(listed.unwrap_or_default()));
            }
            return;
        }
        let offset = feed.place.offset.unwrap_or_default();
        let what = format_args!("offset {offset} of {}", feed.partition);
        let error = Error::from_broker(data.error_code, what, None);
        match data.error_code {
            ErrorCode::OFFSET_OUT_OF_RANGE if self.reset != OffsetReset::Fail => {
                tracing::warn!("resetting the position: {error}");
                (feed.place, feed.is_urgent) = (Place::default(), feed.failing_since.is_none());
                self.retry(index, error);
            }
            ErrorCode::OFFSET_OUT_OF_RANGE
            | ErrorCode::CORRUPT_MESSAGE
            | ErrorCode::TOPIC_AUTHORIZATION_FAILED
            | ErrorCode::UNSUPPORTED_COMPRESSION_TYPE => self.fail(index, error),
            _ => self.retry(index, error),
        }
    }

    /// A leader has accepted the offset, which from now on belongs to this topic of that name.
    fn confirm(&mut self, index: usize, topic_id: TopicId) {
        let feed = &mut self.feeds[index];
        feed.recover();
        if feed.place.topic_id.replace(topic_id).is_none() {
            self.deliver(index, Item::Moved(self.feeds[index].place));
        }
    }

    fn accept(&mut self, index: usize, mut records: Bytes, aborts: Aborts) {
        let turn = self.tick();
        let feed = &mut self.feeds[index];
        let checked = check(&records, &mut feed.place);
        if checked.bytes > 0 {
            feed.serve(turn);
            let _charge = self.budget.charge(records.len() + aborts.bytes());
            records.truncate(checked.bytes);
            let chunk = Chunk::new(feed.partition.clone(), records, aborts);
            self.deliver(index, Item::Records { chunk, _charge });
        }
        let feed = &mut self.feeds[index];
        match checked.rest {
            Some(BatchError::Truncated { needed_bytes, .. }) if checked.bytes == 0 => {
                feed.max_bytes = feed.max_bytes.max(needed_bytes.try_into().unwrap_or(i32::MAX));
            }
            None | Some(BatchError::Truncated { .. }) => {}
            Some(fault) => {
                let error = damaged(&feed.partition, feed.place, &fault);
                self.fail(index, error);
            }
        }
    }

    fn retry(&mut self, index: usize, error: Error) {
        let Some(pause) = self.feeds[index].pause(self.client.config().retry_timeout) else {
            return self.fail(index, error);
        };
        tracing::debug!("fetching {} again: {error}", self.feeds[index].partition);
        self.client.invalidate(&self.feeds[index].partition.topic);
        self.enter(index, Phase::Waiting);
        self.retry_in(pause);
    }

    fn fail(&mut self, index: usize, error: Error) {
        self.enter(index, Phase::Stopped);
        self.deliver(index, Item::Failed(error));
    }

    fn enter(&mut self, index: usize, phase: Phase) {
        let revision = self.tick();
        (self.feeds[index].phase, self.feeds[index].revision) = (phase, revision);
    }

    fn deliver(&self, index: usize, item: Item) {
        let _ = self.deliveries.send(Delivery { index, ticket: self.feeds[index].ticket, item });
    }
}

impl Link {
    /// A broker answers in order, so a fetch that waits can be cut short only with its connection.
    fn give_up(&mut self) {
        if let Some(flight) = self.flight.take() {
            flight.abort();
        }
        self.session.restart();
    }
}
