//! Making a change when its answer can be lost, and waiting for every broker to hear of it.

use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::join_all;
use millrace_protocol::{ErrorCode, Request};
use tokio::time::{sleep, timeout};

use super::Admin;
use crate::backoff::Backoff;
use crate::client::Coordinated;
use crate::connection::Connection;
use crate::{Error, ErrorKind, Result};

/// Who is sent a change.
#[derive(Clone, Copy)]
pub(super) enum Recipient<'a> {
    AnyBroker,
    Coordinator(&'a str),
    TransactionCoordinator(&'a str),
}

/// Whether an attempt may have taken effect although it failed.
#[derive(Default)]
pub(super) struct Doubt(AtomicBool);

impl Doubt {
    /// Takes the result of a request that was sent. No passing error proves that nothing was done:
    /// a coordinator that loses the lead in mid-write, for one, answers `NOT_COORDINATOR`.
    pub(super) fn note<T>(&self, result: Result<T>) -> Result<T> {
        result.inspect_err(|error| {
            self.0.fetch_or(error.is_retriable(), Ordering::Relaxed);
        })
    }

    pub(super) fn exists(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// The last attempt's error says nothing about the earlier ones.
    pub(super) fn qualify(&self, error: Error) -> Error {
        if !self.exists() {
            return error;
        }
        let message = format!("the change may or may not have been made: {error}");
        error.reworded(ErrorKind::TimedOut, message)
    }
}

impl Admin {
    /// Sends `request` until `read` finds a definite answer in the response. `is_echo` tells the
    /// refusal that the request gets once an earlier copy of it has taken effect.
    pub(super) async fn change<R: Request + Sync>(
        &self,
        recipient: Recipient<'_>,
        request: &R,
        read: impl Fn(R::Response) -> Result<()> + Sync,
        is_echo: impl Fn(&Error) -> bool,
    ) -> Result<Outcome> {
        let doubt = Doubt::default();
        let attempt = || async {
            let connection = match recipient {
                Recipient::AnyBroker => self.some_broker(doubt.exists()).await?,
                Recipient::Coordinator(group) => self.coordinator(group).await?,
                Recipient::TransactionCoordinator(id) => {
                    let node = self.client.find_coordinator(Coordinated::Transaction, id).await?;
                    self.client.connection(node).await?
                }
            };
            doubt.note(connection.send(request).await.and_then(&read))
        };
        match self.client.retrying(attempt).await {
            Ok(()) => Ok(Outcome::Made),
            Err(error) if doubt.exists() && is_echo(&error) => Ok(Outcome::Found(error)),
            Err(error) => Err(doubt.qualify(error)),
        }
    }

    /// Repeats a request that changes nothing.
    pub(super) async fn ask_any<R: Request + Sync, T>(
        &self,
        request: &R,
        read: impl Fn(R::Response) -> Result<T> + Sync,
    ) -> Result<T> {
        let has_tried = AtomicBool::new(false);
        let attempt = || async {
            let connection = self.some_broker(has_tried.swap(true, Ordering::Relaxed)).await?;
            read(connection.send(request).await?)
        };
        self.client.retrying(attempt).await
    }

    /// A broker that is cut off from its cluster still answers, so retries go to one at random.
    async fn some_broker(&self, is_retry: bool) -> Result<Connection> {
        if is_retry
            && let Some(broker) = fastrand::choice(self.client.brokers())
            && let Ok(connection) = self.client.connection(broker.id).await
        {
            return Ok(connection);
        }
        self.client.any_connection().await
    }

    /// Waits until each broker's answer `shows` a change, so that the next call sees it whichever
    /// broker it asks. The change is made already, so a broker that is down or slow is no error.
    pub(super) async fn spread<R: Request + Sync>(
        &self,
        request: &R,
        shows: impl Fn(R::Response) -> bool + Sync,
    ) {
        let watch = |node| {
            let shows = &shows;
            async move {
                let connection = self.client.connection(node).await?;
                let mut backoff = Backoff::new();
                while !shows(connection.send(request).await?) {
                    sleep(backoff.next()).await;
                }
                Ok::<(), Error>(())
            }
        };
        let nodes = Vec::from_iter(self.client.brokers().iter().map(|broker| broker.id));
        let all = join_all(nodes.into_iter().map(watch));
        let _ = timeout(self.client.config().request_timeout, all).await;
    }
}

/// How a change came to be in force.
pub(super) enum Outcome {
    Made,
    /// A retry got this refusal, so a lost attempt made it, or else someone else did.
    Found(Error),
}

pub(super) fn has_code(error: &Error, code: ErrorCode) -> bool {
    error.kafka_code() == Some(code.0)
}
