//! What clients can make a coordinator hold, each limit with its reason.

use std::time::Duration;

/// Any id, or a protocol's name. Each is repeated in many records.
pub const ID_BYTES: usize = 1024;
/// A longer client id is cut. It is only shown to operators.
pub(crate) const CLIENT_ID_BYTES: usize = 255;
/// In one group. A join takes time in proportion to them.
pub(crate) const MEMBERS: usize = 5000;
/// That one classic member offers. Clients offer up to four.
pub(crate) const PROTOCOLS: usize = 16;
/// That one member of a consumer group names. They share one record.
pub(crate) const SUBSCRIPTION_BYTES: usize = 1 << 20;
/// A regular expression, as text and compiled. The latter bounds the time that matching takes.
pub(crate) const PATTERN_BYTES: usize = 4096;
pub(crate) const COMPILED_PATTERN_BYTES: usize = 128 << 10;
/// Records are packed into batches of up to this size, if the topic allows it.
pub(crate) const BATCH_BYTES: usize = 1 << 20;
/// That go to the log in one turn of the core.
pub(crate) const FLIGHT_BATCHES: usize = 256;
/// With this much waiting for the log, clients are told to try again.
pub(crate) const UNWRITTEN_BYTES: usize = 16 << 20;
pub(crate) const HELD_ANSWERS: usize = 50_000;
/// In one transaction. Its record names them all, and is written again as they are added.
pub(crate) const TRANSACTION_PARTITIONS: usize = 20_000;
/// No topic has a longer name.
pub(crate) const TOPIC_NAME_BYTES: usize = 249;
/// Requests that wait for one transaction to end. Each partition of the next may send one.
pub(crate) const PARKED_REQUESTS: usize = 4096;
/// Marks that take longer are held up by a fault, so the client may as well back off.
pub(crate) const PARKING_TIME: Duration = Duration::from_secs(1);

/// What one call wakes, and about how many records it builds, so that it cannot hold its core up.
pub(crate) const WAKES_PER_STEP: usize = 256;
pub(crate) const RECORDS_PER_STEP: usize = 4096;
/// A coordinator writes no compressed batch. This is for one that came from elsewhere.
pub(crate) const INFLATED_BYTES: usize = 64 << 20;

/// What each thing is taken to occupy, apart from its strings.
pub(crate) const GROUP_OVERHEAD_BYTES: usize = 1024;
pub(crate) const MEMBER_OVERHEAD_BYTES: usize = 512;
pub(crate) const ENTRY_OVERHEAD_BYTES: usize = 128;
pub(crate) const TRANSACTION_OVERHEAD_BYTES: usize = 768;
pub(crate) const PARKED_OVERHEAD_BYTES: usize = 384;

/// Open transactions may go a quarter over a limit on memory, or a full coordinator would stop the
/// producers that it already has.
pub(crate) fn with_reserve(bytes: usize) -> usize {
    bytes.saturating_add(bytes / 4)
}
