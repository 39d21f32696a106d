//! A worker's traffic. It runs beside the worker's loop, so no wait for a broker delays a stop.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, watch};

use crate::backoff::Backoff;
use crate::controller::ControllerConfig;
use crate::controller::reading::{Channel, Decoder, LedgerReader, follow};
use crate::controller::records::{Body, Heartbeat, Snapshot};
use crate::controller::topics::{self, Writer, only_partition};
use crate::handler::patiently;
use crate::{Consumer, Error, Position, Result};

#[derive(Debug)]
pub(super) enum News {
    Echo(Heartbeat),
    /// The assignment is `None` if it is the same as last time.
    Refreshed {
        assignment: Option<Snapshot>,
        asked: Instant,
    },
}

#[derive(Debug)]
pub(super) struct Link {
    pub(super) writer: Writer,
    /// Of this process's records, so that the others' need not be parsed.
    pub(super) key: String,
    control: Consumer,
    decoder: Decoder,
    reader: LedgerReader,
}

impl Link {
    pub(super) async fn open(config: &ControllerConfig, process: &str) -> Result<Self> {
        let client = topics::open(config).await?;
        let partition = only_partition(&config.control_topic);
        let mut control = follow(&client, &config.control_topic).await?;
        let end = control.end_offsets(std::slice::from_ref(&partition)).await?[0];
        control.seek(&partition, Position::Offset(end)).await?;
        Ok(Self {
            writer: Writer::new(&client, config, &config.control_topic)?,
            key: format!("{}/{process}", config.cluster),
            control,
            decoder: Decoder::new(config),
            reader: LedgerReader::new(&client, config).await?,
        })
    }

    /// Ends only with a failure that will not pass.
    pub(super) async fn run(
        self,
        interval: Duration,
        outbox: watch::Receiver<Option<Body>>,
        news: mpsc::Sender<News>,
    ) -> Error {
        let Self { writer, key, control, decoder, reader } = self;
        let Err(error) = tokio::select! {
            failed = send(&writer, &key, outbox) => failed,
            failed = listen(control, decoder, &key, interval, &news) => failed,
            failed = refresh(reader, interval, &news) => failed,
        };
        error
    }
}

/// One at a time, and only the latest, so an outage builds no backlog.
async fn send(
    writer: &Writer,
    key: &str,
    mut outbox: watch::Receiver<Option<Body>>,
) -> Result<Infallible> {
    let mut backoff = Backoff::new();
    while outbox.changed().await.is_ok() {
        let latest = outbox.borrow_and_update().clone();
        if let Some(body) = latest {
            patiently(writer.write(key.into(), &body), &mut backoff).await?;
        }
    }
    std::future::pending().await
}

async fn listen(
    mut control: Consumer,
    mut decoder: Decoder,
    key: &str,
    interval: Duration,
    news: &mpsc::Sender<News>,
) -> Result<Infallible> {
    let mut backoff = Backoff::new();
    loop {
        for message in patiently(control.poll(interval), &mut backoff).await?.unwrap_or_default() {
            if message.key().is_some_and(|other| other == key.as_bytes())
                && let Some(Body::Heartbeat(beat)) = decoder.decode(Channel::Control, &message)
            {
                let _ = news.send(News::Echo(beat)).await;
            }
        }
    }
}

/// At every interval, and at once when a record arrives.
async fn refresh(
    mut reader: LedgerReader,
    interval: Duration,
    news: &mpsc::Sender<News>,
) -> Result<Infallible> {
    let (mut backoff, mut told) = (Backoff::new(), None);
    loop {
        let asked = Instant::now();
        if patiently(reader.refresh(), &mut backoff).await?.is_some() {
            let assignment =
                reader.ledger.assignment().filter(|a| Some(a.revision) != told).cloned();
            told = assignment.as_ref().map(|assignment| assignment.revision).or(told);
            let _ = news.send(News::Refreshed { assignment, asked }).await;
            patiently(reader.read(interval), &mut backoff).await?;
        }
    }
}
