//! The loop that turns a consumer's events, and a timer, into a handler's calls.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::pin::{Pin, pin};
use std::time::{Duration, Instant};

use super::{HandlerContext, RecordHandler};
use crate::backoff::Backoff;
use crate::consumer::Event;
use crate::{Consumer, Error, ErrorKind, Position, Result, TopicPartition};

/// Keeps the sum with an `Instant` in range.
const LONGEST_TICK: Duration = Duration::from_secs(365 * 24 * 3600);

impl Consumer {
    /// Drives `handler` with what this consumer is subscribed to or assigned, until `shutdown`
    /// ends or the handler fails. Then it revokes the partitions and closes the consumer.
    ///
    /// A tick comes `tick_interval` after the last one ended, between batches of records. While
    /// the brokers cannot be reached it keeps trying, and logs why.
    pub async fn run<H: RecordHandler>(
        mut self,
        handler: &mut H,
        tick_interval: Duration,
        shutdown: impl Future<Output = ()>,
    ) -> Result<(), H::Error> {
        if tick_interval.is_zero() {
            return Err(Error::new(ErrorKind::InvalidArgument, "the tick interval is zero").into());
        }
        let mut run = Run {
            announcing: self.assignment().into_iter().collect(),
            owned: BTreeSet::new(),
            context: HandlerContext { consumer: &mut self, unhandled: VecDeque::new() },
            handler,
            backoff: Backoff::new(),
        };
        let outcome = run.until(tick_interval.min(LONGEST_TICK), pin!(shutdown)).await;
        let revoked = run.revoke(run.owned.iter().cloned().collect(), false).await;
        let closed = self.close().await;
        outcome.and(revoked).and(closed.map_err(Into::into))
    }
}

struct Run<'a, H> {
    context: HandlerContext<'a>,
    handler: &'a mut H,
    /// Assigned, but the handler has yet to be told. No record is taken meanwhile.
    announcing: BTreeSet<TopicPartition>,
    owned: BTreeSet<TopicPartition>,
    backoff: Backoff,
}

impl<H: RecordHandler> Run<'_, H> {
    async fn until(
        &mut self,
        tick_interval: Duration,
        mut shutdown: Pin<&mut impl Future<Output = ()>>,
    ) -> Result<(), H::Error> {
        let mut next_tick = Instant::now() + tick_interval;
        // Only the waits for the brokers are cut short, never a call of the handler.
        macro_rules! ask {
            ($future:expr) => {
                tokio::select! {
                    biased;
                    () = &mut shutdown => return Ok(()),
                    answer = patiently($future, &mut self.backoff) => answer?,
                }
            };
        }
        loop {
            while let Some(partition) = self.announcing.first().cloned() {
                if let Some(committed) = ask!(committed(self.context.consumer, &partition)) {
                    self.announcing.remove(&partition);
                    self.owned.insert(partition.clone());
                    self.handler
                        .on_partition_assigned(&mut self.context, &partition, committed)
                        .await?;
                }
            }
            if Instant::now() >= next_tick {
                for partition in self.owned.clone() {
                    if let Some(next_offset) = ask!(self.context.consumer.position(&partition)) {
                        self.handler.on_tick(&mut self.context, &partition, next_offset).await?;
                    }
                }
                next_tick = Instant::now() + tick_interval;
            }
            let wait = next_tick.saturating_duration_since(Instant::now());
            match ask!(self.context.consumer.next_event(wait)) {
                Some(Event::Assigned(partitions)) => {
                    self.announcing
                        .extend(partitions.into_iter().filter(|p| !self.owned.contains(p)));
                }
                Some(Event::Revoked { partitions, lost }) => self.revoke(partitions, lost).await?,
                Some(Event::Messages(messages)) => {
                    self.context.unhandled = messages.into();
                    self.deliver().await?;
                }
                Some(Event::Idle) | None => {}
            }
        }
    }

    async fn deliver(&mut self) -> Result<(), H::Error> {
        while let Some(message) = self.context.unhandled.pop_front() {
            let current = message.clone();
            if let Err(error) = self.handler.on_receive(&mut self.context, message).await {
                // Or closing would commit the records that were never handled.
                self.context.unhandled.push_front(current);
                let first_unhandled: BTreeMap<_, _> = (self.context.unhandled.drain(..).rev())
                    .map(|m| (TopicPartition::new(m.topic(), m.partition()), m.offset()))
                    .collect();
                for (partition, offset) in first_unhandled {
                    self.context.seek(&partition, Position::Offset(offset)).await?;
                }
                return Err(error);
            }
        }
        Ok(())
    }

    async fn revoke(
        &mut self,
        partitions: Vec<TopicPartition>,
        is_lost: bool,
    ) -> Result<(), H::Error> {
        for partition in partitions {
            if self.owned.remove(&partition) {
                self.handler.on_partition_revoked(&mut self.context, &partition, is_lost).await?;
            }
        }
        Ok(())
    }
}

async fn committed(consumer: &mut Consumer, partition: &TopicPartition) -> Result<Option<i64>> {
    match consumer.has_group() {
        true => consumer.committed(partition).await,
        false => Ok(None),
    }
}

/// `None`, after a pause, for a failure that may pass.
pub(crate) async fn patiently<T>(
    future: impl Future<Output = Result<T>>,
    backoff: &mut Backoff,
) -> Result<Option<T>> {
    match future.await {
        Ok(answer) => {
            backoff.reset();
            Ok(Some(answer))
        }
        Err(error) if may_pass(&error) => {
            tracing::warn!("Trying again: {error}");
            tokio::time::sleep(backoff.next()).await;
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

/// Whether a loop that is meant to outlast outages should go on after `error`.
pub(crate) fn may_pass(error: &Error) -> bool {
    error.may_be_stale() || error.kind() == ErrorKind::Rebalanced
}
