//! The broker's limits, each with its reason.

use std::ops::RangeInclusive;
use std::time::Duration;

const MIB: usize = 1 << 20;

/// A record's key plus its value.
pub(crate) const MESSAGE_BYTES: usize = 10 * MIB;
/// Kafka's `socket.request.max.bytes`. A larger frame closes its connection.
pub(crate) const FRAME_BYTES: usize = 100 * MIB;
/// What a batch may inflate to. Every consumer has to hold that much to read it.
pub(crate) const INFLATED_BYTES: usize = 64 * MIB;
/// A batch that inflates further is validated on another thread, so that it cannot stall its core.
pub(crate) const INLINE_INFLATED_BYTES: usize = MIB;
/// Bad records that one Produce response names besides each batch's first: a full batch of
/// librdkafka's. A small compressed request could otherwise earn a huge response.
pub(crate) const FURTHER_FAULTS: usize = 10_000;
/// Kafka's `fetch.max.bytes`.
pub(crate) const FETCH_BYTES: usize = 55 * MIB;
/// Partitions in one page of DescribeTopicPartitions. Kafka's `max.request.partition.size.limit`.
pub(crate) const PAGE_PARTITIONS: i32 = 2000;

/// One read from a socket. It takes in many small requests at once.
pub(crate) const READ_AHEAD_BYTES: usize = 64 << 10;
/// What a connection receives or sends before the core looks for other I/O again.
pub(crate) const TRANSFER_STEP_BYTES: usize = MIB;
/// What it receives in one system call, which nothing interrupts. Memory that is touched for the first
/// time takes a virtual machine up to 6 ms for each MiB.
pub(crate) const RECEIVE_CALL_BYTES: usize = 256 << 10;
/// After a call that took this long, the core looks for other I/O at once.
pub(crate) const SLOW_CALL: Duration = Duration::from_micros(250);
/// Ciphertext in one system call, and so the most that waits for a peer that does not read.
pub(crate) const TLS_STEP_BYTES: usize = 128 << 10;
/// What a core reads from segments at once for those who lag. A commit may queue behind it.
pub(crate) const COLD_READ_BYTES: usize = 5 * MIB / 2;
/// Unanswered requests on one connection. At the limit, reading pauses.
pub(crate) const PIPELINE_DEPTH: usize = 128;
/// What a connection with nothing unanswered may take without asking, for a frame and again to
/// handle it. So a heartbeat never waits for memory, and a waiting fetch seldom holds any.
pub(crate) const ALLOWANCE_BYTES: usize = 4 << 10;
/// A reservation up to this size never has to wait behind a larger one.
pub(crate) const SMALL_RESERVATION_BYTES: usize = 128 << 10;
/// Coordinators and partitions that one core asks at once for an answer whose size it cannot know.
pub(crate) const UNSIZED_ANSWERS: usize = 2;
/// A response this small needs no memory reserved, unless its client does not take it.
pub(crate) const SMALL_RESPONSE_BYTES: usize = 16 << 10;
/// Messages on their way to one core. When it is full, senders keep theirs in order and retry.
pub(crate) const MAILBOX_MESSAGES: usize = 1024;
/// Letters about transactions that wait to go from one core to another: enough to end a transaction
/// over 10,000 partitions at once. More are dropped, and their writers retry.
pub(crate) const WAITING_LETTER_BYTES: usize = 2 * MIB;

/// Connections that have not got through their handshake and login, or half of all if that is fewer.
pub(crate) const STRANGERS: usize = 1024;
/// How long one of them is safe, however many others wait: six round trips to another continent.
pub(crate) const STRANGER_GRACE: Duration = Duration::from_secs(2);
/// Warnings about them that a core logs in one span. The rest are only counted.
pub(crate) const STRANGER_WARNINGS: u64 = 48;
pub(crate) const STRANGER_WARNING_SPAN: Duration = Duration::from_secs(10);
/// A frame during a login. It holds the longest name and password.
pub(crate) const LOGIN_FRAME_BYTES: usize = 8 << 10;
/// Requests that a login may take. SCRAM needs three, after one or two ApiVersions.
pub(crate) const LOGIN_REQUESTS: usize = 8;
/// Kafka's `connection.failed.authentication.delay.ms`. It also hides how long the check took.
pub(crate) const FAILED_LOGIN_DELAY: Duration = Duration::from_millis(100);
/// From a refusal to the end of its connection. kafka-python drops what arrives together with the end.
pub(crate) const REFUSAL_LINGER: Duration = Duration::from_millis(100);
/// PLAIN passwords that wait for a thread: one for each stranger. Beyond it, the connection closes.
pub(crate) const WAITING_PASSWORDS: usize = STRANGERS;
/// Users and client ids that are using their quotas at one moment. More share buckets.
pub(crate) const QUOTA_BUCKETS: usize = 1 << 16;
/// A client may run this far ahead of its quota before it is paused.
pub(crate) const QUOTA_BURST: Duration = Duration::from_secs(1);

/// A client that stops in the middle of a request or a response holds memory that others need.
pub(crate) const STALL_TIMEOUT: Duration = Duration::from_secs(30);
/// While others wait for a client's memory, it must send or read at a rate that takes this long.
pub(crate) const TRANSFER_TIME: Duration = Duration::from_secs(10);
/// How far it may fall behind that rate: the less, the more clients wait.
pub(crate) const PATIENCE: RangeInclusive<Duration> =
    Duration::from_millis(250)..=Duration::from_secs(2);
/// How long a stop waits for clients to take their answers.
pub(crate) const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a start waits for a dying predecessor's lock or port.
pub(crate) const PREDECESSOR_TIMEOUT: Duration = Duration::from_secs(2);

/// The least memory with which a core works.
pub(crate) const MIN_CORE_MEMORY_BYTES: usize = 8 * MIB;
/// With less than this for each core, buffers on pages of their own, and freed memory that is kept,
/// would take too much beside the budget.
pub(crate) const AMPLE_CORE_MEMORY_BYTES: usize = 512 * MIB;
/// The most memory that a core gets by default.
pub(crate) const DEFAULT_CORE_MEMORY_BYTES: usize = 1024 * MIB;

/// How a core's memory is divided. The parts never borrow from each other, so none can be kept
/// waiting by another.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shares {
    /// The core's whole budget.
    total: usize,
    /// Each of the next three has this much more, which lets small things pass while large ones wait.
    pub small: usize,
    pub requests: usize,
    /// Decoded requests, and all that is built from them until they are answered.
    pub handling: usize,
    pub responses: usize,
    /// Fetch sessions. When it is spent, consumers fetch without one.
    pub sessions: usize,
    /// Leaders' messages. Clients cannot take it, or two full brokers would wait for each other.
    pub replication: usize,
    pub write_buffers: usize,
    pub cache: usize,
}

impl Shares {
    pub(crate) fn of(core_bytes: usize) -> Self {
        // From 32 MiB on, a request and a response can each hold the largest message.
        let transfers = (core_bytes / 4).clamp((core_bytes / 8 * 3).min(12 * MIB), 128 * MIB);
        let (small, sessions) = (core_bytes / 64, core_bytes / 64);
        let write_buffers = (core_bytes / 16).min(18 * MIB);
        let replication = (core_bytes / 32).min(32 * MIB);
        let rest = core_bytes - 2 * transfers - 3 * small - sessions - replication - write_buffers;
        let handling = (rest / 5).min(64 * MIB);
        let cache = rest - handling;
        Self {
            total: core_bytes,
            small,
            requests: transfers,
            handling,
            responses: transfers,
            sessions,
            replication,
            write_buffers,
            cache,
        }
    }

    pub(crate) fn frame_bytes(&self) -> usize {
        self.requests.min(FRAME_BYTES)
    }

    /// What handling one request may take. If that is more than the share, it is handled alone.
    pub(crate) fn request_handling_bytes(&self) -> usize {
        self.requests / 2
    }

    /// A decoder may have to hold all that it has inflated. A core runs one at a time.
    pub(crate) fn inflated_bytes(&self) -> usize {
        self.requests.min(INFLATED_BYTES)
    }

    /// For groups and transactions, and again for idempotent producers. Both come on top of the budget: what a log
    /// holds must be loaded, so the cache could not count on having the rest.
    pub(crate) fn state_bytes(&self) -> usize {
        self.total / 8
    }

    /// Segments kept open for reading. Each has an index of up to 24 KiB.
    pub(crate) fn open_segments(&self) -> usize {
        (self.total / 32 / (24 << 10)).max(32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_add_up_and_leave_a_cache() {
        for mib in [8, 9, 31, 32, 48, 64, 500, 1024, 65_536] {
            let s = Shares::of(mib * MIB);
            let total = 3 * s.small
                + s.handling
                + s.requests
                + s.responses
                + s.sessions
                + s.replication
                + s.write_buffers
                + s.cache;
            assert_eq!(total, mib * MIB);
            assert!(s.cache >= mib * MIB / 14 && s.small >= SMALL_RESERVATION_BYTES);
            assert_eq!(s.frame_bytes() > MESSAGE_BYTES + MIB, mib >= 30);
            assert_eq!(s.frame_bytes() == FRAME_BYTES, mib >= 400);
        }
    }
}
