//! A coordinator's settings.

use std::time::Duration;

use crate::Room;

#[derive(Clone, Debug)]
pub struct Config {
    /// How long the first rebalance of an empty group waits for one more member.
    pub join_delay: Duration,
    /// How long offsets outlive their use.
    pub offsets_retention: Duration,
    /// What members on the consumer protocol are told. Classic members choose their own.
    pub heartbeat_interval: Duration,
    pub session_timeout: Duration,
    /// The session timeouts that a classic member may ask for.
    pub min_session_timeout: Duration,
    pub max_session_timeout: Duration,
    pub offset_metadata_bytes: usize,
    /// The longest timeout that a producer may ask for.
    pub transaction_max_timeout: Duration,
    /// How long a transactional id outlives its use.
    pub transactional_id_expiry: Duration,
    /// What one coordinator holds in members and offsets, or in transactional ids. Beyond it, those
    /// that it has carry on, and new ones are refused.
    pub memory_bytes: usize,
    /// The same, for all the coordinators that are given a clone of it.
    pub room: Room,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            join_delay: Duration::from_millis(200),
            offsets_retention: Duration::from_secs(7 * 24 * 3600),
            heartbeat_interval: Duration::from_secs(1),
            session_timeout: Duration::from_secs(45),
            min_session_timeout: Duration::from_secs(1),
            max_session_timeout: Duration::from_secs(1800),
            offset_metadata_bytes: 4096,
            transaction_max_timeout: Duration::from_secs(900),
            transactional_id_expiry: Duration::from_secs(7 * 24 * 3600),
            memory_bytes: 64 << 20,
            room: Room::new(usize::MAX),
        }
    }
}
