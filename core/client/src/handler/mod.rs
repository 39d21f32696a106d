//! Consuming by callbacks: the [`RecordHandler`] trait, and the loop that drives one.

mod context;
mod run;

pub use context::HandlerContext;
pub(crate) use run::{may_pass, patiently};

use crate::{Error, Message, TopicPartition};

/// Code that [`Consumer::run`](crate::Consumer::run) calls with a consumer's partitions and
/// records. The calls never overlap, and an error from any of them ends the run.
///
/// ```
/// use std::time::Duration;
///
/// use millrace_client::*;
///
/// struct Counter(u64);
///
/// impl RecordHandler for Counter {
///     type Error = Error;
///
///     async fn on_receive(&mut self, _: &mut HandlerContext<'_>, _: Message) -> Result<()> {
///         self.0 += 1;
///         Ok(())
///     }
///
///     async fn on_tick(
///         &mut self,
///         context: &mut HandlerContext<'_>,
///         partition: &TopicPartition,
///         next_offset: i64,
///     ) -> Result<()> {
///         println!("{} so far", self.0);
///         context.commit([(partition.clone(), next_offset)]).await
///     }
/// }
///
/// # millrace_sandbox::run(async |address| {
/// let client = Client::connect(address).await?;
/// # Producer::new(&client, Default::default())?.send(Record::new("events", "one")).await?;
/// let config = ConsumerConfig::new().group("counters").auto_commit(None);
/// let mut consumer = Consumer::new(&client, config)?;
/// consumer.subscribe(["events"]).await?;
/// let until = tokio::time::sleep(Duration::from_secs(1)); // or a signal, or `pending()`
/// consumer.run(&mut Counter(0), Duration::from_millis(200), until).await?;
/// # Ok(())
/// # });
/// ```
pub trait RecordHandler: Send {
    /// What the methods fail with.
    type Error: From<Error> + Send;

    /// The consumer has been given `partition`. It reads on from `committed`, or if the group has
    /// no offset, from where its configuration says.
    fn on_partition_assigned(
        &mut self,
        context: &mut HandlerContext<'_>,
        partition: &TopicPartition,
        committed: Option<i64>,
    ) -> impl Future<Output = Result<(), Self::Error>> + Send {
        let _ = (context, partition, committed);
        async { Ok(()) }
    }

    /// The consumer is giving up `partition`, also at the end of the run, and this is the last
    /// chance to commit. If it `is_lost`, another member may have it already, and a commit fails.
    fn on_partition_revoked(
        &mut self,
        context: &mut HandlerContext<'_>,
        partition: &TopicPartition,
        is_lost: bool,
    ) -> impl Future<Output = Result<(), Self::Error>> + Send {
        let _ = (context, partition, is_lost);
        async { Ok(()) }
    }

    /// The next record of one of the partitions. If this fails, the record counts as unread.
    fn on_receive(
        &mut self,
        context: &mut HandlerContext<'_>,
        message: Message,
    ) -> impl Future<Output = Result<(), Self::Error>> + Send;

    /// Called for each partition at each tick, whether or not records arrive. Every record before
    /// `next_offset` has been received, so it is the offset to commit.
    fn on_tick(
        &mut self,
        context: &mut HandlerContext<'_>,
        partition: &TopicPartition,
        next_offset: i64,
    ) -> impl Future<Output = Result<(), Self::Error>> + Send {
        let _ = (context, partition, next_offset);
        async { Ok(()) }
    }
}
