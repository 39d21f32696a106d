//! What clients can make a coordinator hold, each limit with its reason.

/// A group, member, instance or rack id, or a protocol's name. Each is repeated in many records.
pub(crate) const ID_BYTES: usize = 1024;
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
/// With this much waiting for the log, clients are told to try again.
pub(crate) const UNWRITTEN_BYTES: usize = 16 << 20;
pub(crate) const HELD_ANSWERS: usize = 50_000;

/// What each thing is taken to occupy, apart from its strings.
pub(crate) const GROUP_OVERHEAD_BYTES: usize = 1024;
pub(crate) const MEMBER_OVERHEAD_BYTES: usize = 512;
pub(crate) const ENTRY_OVERHEAD_BYTES: usize = 128;
