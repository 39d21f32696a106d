//! What a handler may do to its consumer.

use std::collections::VecDeque;

use crate::{Consumer, Message, Position, Result, TopicPartition};

/// A [`RecordHandler`](super::RecordHandler)'s access to the consumer that drives it.
#[derive(Debug)]
pub struct HandlerContext<'a> {
    pub(super) consumer: &'a mut Consumer,
    /// Taken from the consumer, and yet to be given to the handler.
    pub(super) unhandled: VecDeque<Message>,
}

impl HandlerContext<'_> {
    /// Commits, for each partition, the offset of the next record to read.
    pub async fn commit(
        &mut self,
        offsets: impl IntoIterator<Item = (TopicPartition, i64)>,
    ) -> Result<()> {
        self.consumer.commit_offsets(offsets).await
    }

    /// Makes the partition's next record the one at `position`.
    pub async fn seek(&mut self, partition: &TopicPartition, position: Position) -> Result<()> {
        self.consumer.seek(partition, position).await?;
        self.unhandled.retain(|message| {
            message.partition() != partition.partition || message.topic() != &*partition.topic
        });
        Ok(())
    }

    /// Like [`Consumer::end_offsets`], asked of the brokers now.
    pub async fn end_offsets(&mut self, partitions: &[TopicPartition]) -> Result<Vec<i64>> {
        self.consumer.end_offsets(partitions).await
    }
}
