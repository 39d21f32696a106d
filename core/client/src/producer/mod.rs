//! Sending records.

mod buffer;
mod config;
mod delivery;
mod errands;
mod lane;
mod parcel;
mod partitioner;
mod record;
mod sender;
#[cfg(test)]
mod tests;
mod transaction;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, Notify};

use self::buffer::{Buffer, Obstacle};
pub use self::config::{Acks, Compression, ProducerConfig};
pub use self::delivery::{Delivery, Receipt};
pub use self::partitioner::{Partitioner, Placement};
pub use self::record::Record;
use self::transaction::Session;
pub use self::transaction::{Transaction, TransactionalProducer};
use crate::lock::Lock;
use crate::{Client, Error, ErrorKind, Result};

/// Far above any topic's limit, and below the frame at which brokers close the connection.
const MAX_RECORD_BYTES: usize = 64 << 20;

#[derive(Debug)]
struct Shared {
    client: Client,
    config: ProducerConfig,
    delivery_timeout: Duration,
    /// Only a transactional producer has one.
    session: Option<Arc<Session>>,
    buffer: Lock<Buffer>,
    /// For the sender.
    work: Notify,
    /// For the caller at the front of the line, and for a transaction that is being ended.
    room: Notify,
    line: Mutex<()>,
}

/// Tells the sender when the last [`Producer`] is gone.
#[derive(Debug)]
struct Handle(Arc<Shared>);

impl Drop for Handle {
    fn drop(&mut self) {
        self.0.buffer.lock().is_abandoned = true;
        self.0.work.notify_one();
    }
}

/// A caller's place in the line for room.
struct Waiter<'a>(&'a Shared);

impl<'a> Waiter<'a> {
    fn new(shared: &'a Shared) -> Self {
        shared.buffer.lock().waiters += 1;
        shared.work.notify_one();
        Self(shared)
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.0.buffer.lock().waiters -= 1;
    }
}

/// Sends records in batches, in order for each partition, and once each despite retries.
///
/// Clones share one buffer and one background task. That task outlives them until the buffer is
/// empty, but not its runtime: call [`Self::flush`] before a program ends.
///
/// ```
/// use millrace_client::{Client, Producer, ProducerConfig, Record};
///
/// # millrace_sandbox::run(async |address| {
/// let client = Client::connect(address).await?;
/// let producer = Producer::new(&client, ProducerConfig::new())?;
///
/// let receipt = producer.send(Record::new("orders", "two teas").key("table 7")).await?;
/// println!("{}-{} at {}", receipt.topic(), receipt.partition(), receipt.offset());
///
/// for number in 0..1_000 {
///     producer.enqueue(Record::new("numbers", number.to_string())).await?;
/// }
/// producer.flush().await?;
/// # Ok(())
/// # });
/// ```
#[derive(Clone, Debug)]
pub struct Producer(Arc<Handle>);

impl Producer {
    /// Fails only for settings that cannot work.
    pub fn new(client: &Client, config: ProducerConfig) -> Result<Self> {
        Self::start(client, config, None)
    }

    fn start(
        client: &Client,
        config: ProducerConfig,
        session: Option<Arc<Session>>,
    ) -> Result<Self> {
        let invalid = |message| Err(Error::new(ErrorKind::InvalidArgument, message));
        let delivery_timeout = config.delivery_timeout.unwrap_or(client.config().retry_timeout);
        if config.linger >= delivery_timeout {
            return invalid("the delivery timeout must be longer than the linger");
        }
        if config.batch_bytes > MAX_RECORD_BYTES {
            return invalid("a batch may have 64 MiB at most");
        }
        let (buffer, work, room, line) = Default::default();
        let client = client.clone();
        let shared = Arc::new(Shared {
            client,
            config,
            delivery_timeout,
            session,
            buffer,
            work,
            room,
            line,
        });
        shared.client.runtime().spawn(sender::Sender::new(shared.clone()).run());
        Ok(Self(Arc::new(Handle(shared))))
    }

    /// Sends a record, and waits until it is acknowledged.
    ///
    /// After [`ErrorKind::TimedOut`], or if this future is dropped, the record may have been
    /// written. After a refusal it has not, unless the message says that an earlier attempt may have.
    pub async fn send(&self, record: Record) -> Result<Receipt> {
        self.admit(&record, false).await?.await
    }

    /// Sends records together, and gives each one's result in their order. It is not atomic: one
    /// that fails does not stop the others.
    pub async fn send_batch(
        &self,
        records: impl IntoIterator<Item = Record>,
    ) -> Vec<Result<Receipt>> {
        let mut deliveries = Vec::new();
        // A topic that cannot be had would cost every one of its records the same wait.
        let mut unusable: Vec<(Arc<str>, Error)> = Vec::new();
        for record in Vec::from_iter(records) {
            let known = unusable.iter().find(|(topic, _)| *topic == record.topic);
            if let Some((_, error)) = known {
                deliveries.push(Err(error.clone()));
                continue;
            }
            deliveries.push(self.admit(&record, false).await.inspect_err(|error| {
                if error.may_be_stale() || error.is_refusal() {
                    unusable.push((record.topic, error.clone()));
                }
            }));
        }
        self.hurry();
        let mut results = Vec::with_capacity(deliveries.len());
        for delivery in deliveries {
            results.push(async { delivery?.await }.await);
        }
        results
    }

    /// Sends a record without waiting for the broker's answer, which the [`Delivery`] gives.
    ///
    /// This waits only while the buffer is full, and for a topic's first record. If it is
    /// cancelled, the record has not been taken.
    pub async fn enqueue(&self, record: Record) -> Result<Delivery> {
        self.admit(&record, true).await
    }

    /// Waits until every record taken so far has its result.
    ///
    /// It fails if any record given to [`Self::enqueue`] has failed since the last flush, so a
    /// program that drops its deliveries still learns of a loss.
    pub async fn flush(&self) -> Result<()> {
        let unsettled = self.0.0.buffer.lock().begin_flush();
        self.0.0.work.notify_one();
        for outcome in unsettled {
            outcome.completion().await;
        }
        self.0.0.buffer.lock().first_failure.take().map_or(Ok(()), Err)
    }

    /// Cuts the linger short for all that has been taken.
    fn hurry(&self) {
        self.0.0.buffer.lock().begin_flush();
        self.0.0.work.notify_one();
    }

    async fn admit(&self, record: &Record, is_detached: bool) -> Result<Delivery> {
        let bytes = record.size_bound();
        if bytes > MAX_RECORD_BYTES {
            let message = format!("a record of {} MiB is more than brokers accept", bytes >> 20);
            return Err(Error::new(ErrorKind::MessageTooLarge, message));
        }
        if record.timestamp_ms.is_some_and(|timestamp| timestamp < 0) {
            return Err(Error::new(ErrorKind::InvalidMessage, "a timestamp cannot be before 1970"));
        }
        // A caller that never has to wait would keep the sender off its thread.
        tokio::task::coop::consume_budget().await;
        match self.try_admit(record, bytes, is_detached, false) {
            Ok(delivery) => Ok(delivery),
            Err(obstacle) => Box::pin(self.overcome(obstacle, record, bytes, is_detached)).await,
        }
    }

    fn try_admit(
        &self,
        record: &Record,
        bytes: usize,
        is_detached: bool,
        has_queued: bool,
    ) -> Result<Delivery, Obstacle> {
        let shared = &*self.0.0;
        let mut buffer = shared.buffer.lock();
        if buffer.waiters > 0 && !has_queued {
            return Err(Obstacle::Full);
        }
        let (delivery, is_news) = buffer.append(record, bytes, is_detached, &shared.config)?;
        drop(buffer);
        if is_news {
            shared.work.notify_one();
        }
        Ok(delivery)
    }

    async fn overcome(
        &self,
        mut obstacle: Obstacle,
        record: &Record,
        bytes: usize,
        is_detached: bool,
    ) -> Result<Delivery> {
        let shared = &*self.0.0;
        let mut has_looked_up = false;
        loop {
            let attempt = match obstacle {
                Obstacle::Closed(error) => return Err(error),
                Obstacle::UnknownPartition(error) if has_looked_up => return Err(error),
                Obstacle::UnknownPartition(_) | Obstacle::UnknownTopic => {
                    let view = shared.find_topic(&record.topic).await?;
                    shared.buffer.lock().learn(view);
                    has_looked_up = true;
                    self.try_admit(record, bytes, is_detached, false)
                }
                Obstacle::Full => {
                    let _waiter = Waiter::new(shared);
                    let _front = shared.line.lock().await;
                    loop {
                        let room = pin!(shared.room.notified());
                        match self.try_admit(record, bytes, is_detached, true) {
                            Err(Obstacle::Full) => room.await,
                            attempt => break attempt,
                        }
                    }
                }
            };
            match attempt {
                Ok(delivery) => return Ok(delivery),
                Err(next) => obstacle = next,
            }
        }
    }
}
