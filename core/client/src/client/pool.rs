//! Opening connections, and keeping the shared ones.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use rustc_hash::FxHashMap;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::{Broker, Client};
use crate::backoff::Backoff;
use crate::connection::Connection;
use crate::lock::Lock;
use crate::{Error, ErrorKind, Result};

/// How long one address is tried alone before the next joins in. A frozen broker costs only this.
const STAGGER: Duration = Duration::from_millis(200);

#[derive(Debug, Default)]
struct Slot {
    connection: Option<Connection>,
    /// Until then, callers get this error and the broker is left alone.
    failure: Option<(Instant, Error)>,
    backoff: Backoff,
}

impl Slot {
    async fn get_or_open(
        &mut self,
        open: impl Future<Output = Result<Connection>>,
    ) -> Result<Connection> {
        match (&self.connection, &self.failure) {
            (Some(connection), _) if connection.is_open() => return Ok(connection.clone()),
            (_, Some((until, error))) if Instant::now() < *until => return Err(error.clone()),
            _ => {}
        }
        let opened = open.await;
        match &opened {
            Ok(connection) => {
                *self = Self { connection: Some(connection.clone()), ..Self::default() }
            }
            Err(error) => {
                self.failure = Some((Instant::now() + self.backoff.next(), error.clone()))
            }
        }
        opened
    }
}

#[derive(Debug)]
pub(super) struct Pool {
    bootstrap: Vec<String>,
    /// For questions that any broker can answer. It is apart, so that none waits behind a commit.
    any: Mutex<Slot>,
    is_doubted: AtomicBool,
    by_broker: Lock<FxHashMap<i32, Arc<Mutex<Slot>>>>,
}

impl Pool {
    pub(super) fn new(bootstrap: Vec<String>) -> Self {
        let (any, is_doubted, by_broker) = Default::default();
        Self { bootstrap, any, is_doubted, by_broker }
    }
}

impl Client {
    /// The shared connection to a broker. Nothing that waits long may be sent on it.
    pub(crate) async fn connection(&self, broker: i32) -> Result<Connection> {
        let slot = self.0.pool.by_broker.lock().entry(broker).or_default().clone();
        let mut slot = slot.lock().await;
        let address = self.address_of(broker);
        slot.connection.take_if(|open| address.as_ref().is_some_and(|now| now != open.address()));
        slot.get_or_open(self.dial(broker)).await
    }

    /// A connection of the caller's own.
    pub(crate) async fn dial(&self, broker: i32) -> Result<Connection> {
        let opened = match self.address_of(broker) {
            Some(address) => self.open(&address).await,
            None => Err(Error::new(ErrorKind::Unavailable, format!("broker {broker} is not up"))),
        };
        opened.inspect_err(|_| self.invalidate_led_by(broker))
    }

    /// A connection to whichever broker answers.
    pub(crate) async fn any_connection(&self) -> Result<Connection> {
        let mut slot = self.0.pool.any.lock().await;
        let mut candidates: Vec<_> = self.brokers().iter().map(Broker::address).collect();
        let last = slot.connection.as_ref().map(|connection| connection.address().to_owned());
        if self.0.pool.is_doubted.swap(false, Ordering::Relaxed) && candidates.len() > 1 {
            slot.connection = None;
        }
        slot.get_or_open(async {
            fastrand::shuffle(&mut candidates);
            // The bootstrap addresses stay in play, since every broker may have moved.
            for address in &self.0.pool.bootstrap {
                if !candidates.contains(address) {
                    candidates.push(address.clone());
                }
            }
            candidates.sort_by_key(|address| Some(address) == last.as_ref());
            self.open_first(&candidates).await
        })
        .await
    }

    /// Sends the next question to another broker. This one may be cut off from its cluster.
    pub(super) fn doubt(&self) {
        self.0.pool.is_doubted.store(true, Ordering::Relaxed);
    }

    fn address_of(&self, broker: i32) -> Option<String> {
        self.0.known.lock().brokers.get(&broker).map(Broker::address)
    }

    pub(super) async fn open(&self, address: &str) -> Result<Connection> {
        Connection::open(address, self.config(), &self.0.security).await
    }

    async fn open_first(&self, addresses: &[String]) -> Result<Connection> {
        let (mut untried, mut attempts) = (addresses.iter(), FuturesUnordered::new());
        let mut failures: Vec<Error> = Vec::new();
        loop {
            attempts.extend(untried.next().map(|address| self.open(address)));
            match tokio::time::timeout(STAGGER, attempts.next()).await {
                Ok(Some(Ok(connection))) => return Ok(connection),
                Ok(Some(Err(error))) => failures.push(error),
                Ok(None) => break,
                Err(_) => {}
            }
        }
        // A broker that is down must not turn the others' refusal into something to wait out.
        if let Some(refusal) = failures.iter().find(|error| error.is_refusal()) {
            return Err(refusal.clone());
        }
        let causes: Vec<_> = failures.iter().map(Error::to_string).collect();
        let mildest = failures.iter().find(|error| error.is_retriable()).unwrap_or(&failures[0]);
        Err(mildest.reworded(mildest.kind(), causes.join("; ")))
    }
}
