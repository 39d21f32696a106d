//! What a shard needs of either kind of coordinator.

use std::fmt::Debug;
use std::time::Instant;

use bytes::Bytes;
use millrace_metadata::{Cluster, Partition};
use millrace_protocol::LeaderEpoch;
use millrace_protocol::batch::BatchError;

use crate::{Config, Now, Request, TopicChanges, UnreadableRecord};

/// The partition of its coordinators' topic that holds a group or a transactional id: Java's hash
/// of the id, as in Kafka.
pub fn partition_of(id: &str, partitions: usize) -> i32 {
    let step = |hash: i32, unit: u16| hash.wrapping_mul(31).wrapping_add(unit.into());
    let hash = id.encode_utf16().fold(0, step).checked_abs().unwrap_or(0);
    hash % partitions.max(1) as i32
}

/// The partition of an internal topic whose leader coordinates `id`.
pub fn home<'a>(cluster: &'a Cluster, topic: &str, id: &str) -> Option<&'a Partition> {
    let topic = cluster.topic(topic)?;
    topic.partition(partition_of(id, topic.partitions().len()))
}

/// The coordinator of one partition of an internal topic.
pub trait Machine: Debug + Send + Sized + 'static {
    /// What has been read of its log.
    type Loader: Default + Debug + Send;
    const TOPIC: &'static str;

    /// Takes the log's next batch, which may be a marker.
    fn read(loader: &mut Self::Loader, batch: &[u8]) -> Result<(), BatchError>;

    /// The first record that had to be skipped.
    fn unreadable(loader: &Self::Loader) -> Option<&UnreadableRecord>;

    /// One that holds nothing yet, for [`Machine::build`]. The epoch is its partition's, and the
    /// seed makes members' ids.
    fn begin(config: &Config, cluster: &Cluster, epoch: LeaderEpoch, seed: u64) -> Self;

    /// Takes some of what was read, and tells whether that was the last of it.
    fn build(&mut self, loader: &mut Self::Loader, now: Now) -> bool;

    fn handle(&mut self, request: Request<Self>, now: Now);

    fn handle_cluster(&mut self, cluster: &Cluster, changes: &TopicChanges, now: Now);

    /// When [`Machine::handle_time`] should be called.
    fn deadline(&self) -> Option<Instant>;

    fn handle_time(&mut self, now: Now);

    /// The next batch for the log, which must take it only if it has taken all before it.
    fn poll_batch(&mut self, now: Now) -> Option<Bytes>;

    /// Says that every in-sync replica has the oldest batch that was under way.
    fn handle_committed(&mut self);

    /// Whether the log has all that is in memory.
    fn is_committed(&self) -> bool;
}
