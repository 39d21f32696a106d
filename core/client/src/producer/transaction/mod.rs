//! Writing records and a group's offsets together, or not at all.
//!
//! Records go through the plain producer's buffer and sender, within a [`Scope`]. A transaction is
//! ended by a task of its own, so no caller can leave that half done.

mod ending;
mod link;
mod scope;
mod session;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::task::JoinHandle;

use self::ending::Ending;
pub(super) use self::scope::Scope;
pub(super) use self::session::Session;
use super::{Acks, Delivery, Producer, ProducerConfig, Receipt, Record};
use crate::consumer::GroupOffsets;
use crate::{Client, Consumer, Error, ErrorKind, Remedy, Result, TopicPartition};

#[derive(Debug)]
enum Stage {
    Open,
    Ending(JoinHandle<Ending>),
    Ended(Ending),
}

/// Sends records in [`Transaction`]s, one at a time. Each failure of one names its [`Remedy`].
///
/// This copies a topic exactly once, wherever it is interrupted:
///
/// ```
/// use std::time::Duration;
///
/// use millrace_client::{
///     Client, Consumer, ConsumerConfig, Isolation, ProducerConfig, Record, Remedy,
///     TransactionalProducer,
/// };
///
/// # millrace_sandbox::run(async |address| {
/// let client = Client::connect(address).await?;
/// # let plain = millrace_client::Producer::new(&client, Default::default())?;
/// # plain.send(Record::new("orders", "two teas")).await?;
/// let mut producer = TransactionalProducer::init(&client, "till-1", ProducerConfig::new()).await?;
/// let config = ConsumerConfig::new().isolation(Isolation::Committed).auto_commit(None);
/// let mut consumer = Consumer::new(&client, config.group("billing"))?;
/// consumer.subscribe(["orders"]).await?;
///
/// loop {
///     let orders = consumer.poll(Duration::from_secs(60)).await?;
///     let attempt = async {
///         let mut transaction = producer.begin().await?;
///         for order in &orders {
///             let bill = Record::new("bills", order.value_bytes().unwrap_or_default());
///             transaction.enqueue(bill).await?;
///         }
///         transaction.send_positions(&mut consumer).await?;
///         transaction.commit().await
///     };
///     match attempt.await {
///         Ok(()) => {}
///         Err(error) if error.remedy() == Some(Remedy::Close) => return Err(error.into()),
///         // The group's offsets say how far the work has come, whatever became of this attempt.
///         Err(error) => {
///             eprintln!("trying again: {error}");
///             consumer.rewind().await?;
///         }
///     }
/// #   if !orders.is_empty() { break; }
/// }
/// # let orders = millrace_client::TopicPartition::new("orders", 0);
/// # assert_eq!(consumer.committed(&orders).await?, Some(1));
/// # let mut reader = Consumer::new(&client, ConsumerConfig::new().isolation(Isolation::Committed))?;
/// # reader.assign([millrace_client::TopicPartition::new("bills", 0)]).await?;
/// # assert_eq!(reader.poll(Duration::from_secs(60)).await?[0].value(), Some(&b"two teas"[..]));
/// # Ok(())
/// # });
/// ```
#[derive(Debug)]
pub struct TransactionalProducer {
    producer: Producer,
    session: Arc<Session>,
    stage: Stage,
    /// A commit was asked for, and its caller has not heard whether it happened.
    owes_outcome: bool,
}

impl TransactionalProducer {
    /// Takes over the transactional id: its earlier producer is fenced, and a transaction that
    /// this has left open is aborted. So give each instance of a program an id that it keeps
    /// through restarts.
    pub async fn init(
        client: &Client,
        transactional_id: impl Into<String>,
        config: ProducerConfig,
    ) -> Result<Self> {
        if !config.is_idempotent || config.acks != Acks::All {
            let message = "transactions need an idempotent producer with Acks::All";
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        let timeout = config.transaction_timeout;
        let session = Arc::new(Session::open(client, transactional_id.into(), timeout).await?);
        // This checks the settings, which must come before anybody is fenced.
        let producer = Producer::start(client, config, Some(session.clone()))?;
        let scope = Scope::new(session.init(None).await?);
        producer.0.0.buffer.lock().scope = Some(scope);
        Ok(Self { producer, session, stage: Stage::Ended(Ending::none()), owes_outcome: false })
    }

    /// Opens a transaction. That costs no request, unless the last one has still to be ended.
    ///
    /// If the last commit's outcome was left unknown, this finds it out first, and fails once with
    /// [`Remedy::Abort`] if it did not happen. Cancel-safe.
    pub async fn begin(&mut self) -> Result<Transaction<'_>> {
        let ending = self.conclude().await;
        let (outcome, obstacle) = (ending.outcome(), ending.obstacle());
        obstacle?;
        if std::mem::take(&mut self.owes_outcome) {
            outcome?;
        }
        self.producer.0.0.with_scope(Scope::reopen);
        self.stage = Stage::Open;
        Ok(Transaction { owner: self, unfinished: AtomicUsize::new(0) })
    }

    /// Repeats a commit that failed with [`Remedy::Retry`], or whose future was dropped. It
    /// succeeds if the last transaction is committed, and otherwise fails as a commit does.
    /// Cancel-safe.
    pub async fn retry_commit(&mut self) -> Result<()> {
        let outcome = self.conclude().await.outcome();
        self.report(outcome)
    }

    fn report(&mut self, outcome: Result<()>) -> Result<()> {
        self.owes_outcome = outcome.as_ref().is_err_and(|it| it.remedy() == Some(Remedy::Retry));
        outcome
    }

    fn pursue(&mut self, ending: Ending) {
        let work = ending.run(self.producer.clone(), self.session.clone());
        self.stage = Stage::Ending(self.producer.0.0.client.runtime().spawn(work));
    }

    fn abort_if_open(&mut self) {
        if let Stage::Open = self.stage {
            let aborted = Error::new(ErrorKind::Aborted, "the transaction was aborted");
            self.producer.0.0.fail_transaction(aborted);
            self.pursue(Ending::new());
        }
    }

    /// Waits for the last transaction's end, and takes that up again if it was given up.
    async fn conclude(&mut self) -> &Ending {
        if let Stage::Ended(ending) = &self.stage
            && ending.can_resume()
        {
            self.pursue(ending.clone());
        }
        self.join().await
    }

    async fn join(&mut self) -> &Ending {
        // One that is still open has been leaked.
        self.abort_if_open();
        if let Stage::Ending(task) = &mut self.stage {
            self.stage = Stage::Ended(task.await.unwrap_or_else(|_| Ending::interrupted()));
        }
        let Stage::Ended(ending) = &self.stage else { unreachable!("it has just ended") };
        ending
    }
}

/// Records and offsets that take effect together. Dropping it aborts it, in the background.
///
/// It can commit only if all that it was given has succeeded. Any call that fails makes it fail,
/// and so does one that is dropped before its record is taken or its offsets are acknowledged.
#[derive(Debug)]
#[must_use = "a transaction that is dropped is aborted"]
pub struct Transaction<'a> {
    owner: &'a mut TransactionalProducer,
    /// Calls that have begun and not returned. By the commit, those have been dropped.
    unfinished: AtomicUsize,
}

impl Transaction<'_> {
    /// Sends a record, and waits until it is acknowledged.
    pub async fn send(&self, record: Record) -> Result<Receipt> {
        self.enqueue(record).await?.await
    }

    /// Sends a record without waiting for the broker's answer. The [`Delivery`] may be dropped,
    /// since the commit checks every record.
    pub async fn enqueue(&self, record: Record) -> Result<Delivery> {
        self.step(self.owner.producer.admit(&record, false)).await
    }

    /// Commits the position of each of the consumer's partitions with this transaction. The
    /// consumer needs a group, and `auto_commit(None)`.
    ///
    /// Fails with [`ErrorKind::Rebalanced`] if the group has rebalanced since the consumer handed
    /// out messages that no transaction has covered. After any transaction that does not commit,
    /// call [`Consumer::rewind`].
    pub async fn send_positions(&mut self, consumer: &mut Consumer) -> Result<()> {
        self.step(async { self.send_group(consumer.offsets_to_send(None).await?).await }).await
    }

    /// Like [`Self::send_positions`], with given offsets, each that of the next message to read.
    pub async fn send_offsets(
        &mut self,
        consumer: &mut Consumer,
        offsets: impl IntoIterator<Item = (TopicPartition, i64)>,
    ) -> Result<()> {
        let offsets = Some(Vec::from_iter(offsets));
        self.step(async { self.send_group(consumer.offsets_to_send(offsets).await?).await }).await
    }

    /// Sends what is buffered at once, and commits if every record is acknowledged. Otherwise it
    /// aborts, and fails with [`Remedy::Abort`].
    ///
    /// Once polled, it goes on if this future is dropped. Then, or after [`Remedy::Retry`],
    /// [`TransactionalProducer::retry_commit`] gives the outcome.
    pub async fn commit(self) -> Result<()> {
        if self.unfinished.load(Ordering::Relaxed) > 0 {
            let message = "a call that would have added to the transaction was cancelled";
            self.owner.producer.0.0.fail_transaction(Error::new(ErrorKind::Aborted, message));
        }
        self.owner.owes_outcome = true;
        self.owner.pursue(Ending::new());
        let outcome = self.owner.join().await.outcome();
        self.owner.report(outcome)
    }

    /// Discards what is buffered, and aborts. Even if this fails, the transaction never commits.
    pub async fn abort(self) -> Result<()> {
        self.owner.join().await.obstacle().map_err(|error| match error.remedy() {
            Some(Remedy::Retry) => error.with_remedy(Remedy::Abort),
            _ => error,
        })
    }

    async fn step<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.unfinished.fetch_add(1, Ordering::Relaxed);
        let result = work.await.map_err(|error| self.owner.producer.0.0.fail_transaction(error));
        self.unfinished.fetch_sub(1, Ordering::Relaxed);
        result
    }

    async fn send_group(&self, offsets: GroupOffsets) -> Result<()> {
        let identity = self.owner.producer.0.0.with_scope(|scope| {
            scope.check()?;
            scope.has_begun |= !offsets.offsets.is_empty();
            Ok::<_, Error>(scope.identity)
        })?;
        self.owner.session.send_offsets(identity, &offsets).await
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        self.owner.abort_if_open();
    }
}
