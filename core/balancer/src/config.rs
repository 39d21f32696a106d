//! The balancer's times and limits.

use std::time::Duration;

use crate::PerStep;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    /// How long a broker may be down before its replicas are rebuilt elsewhere.
    pub grace: Duration,
    /// How long a new leader waits for the brokers' loads before it evens anything. Without them
    /// it would undo its predecessor's moves.
    pub warm_up: Duration,
    /// How often load is looked at while there is some. Large clusters take longer.
    pub interval: Duration,
    /// How long an imbalance of load must last before it is acted on.
    pub patience: Duration,
    /// How long what was moved for load is not moved for load again.
    pub cool_down: PerStep<Duration>,
    /// How long a partition is left in place after its load has stopped, in case that returns.
    pub hold: Duration,
    /// How long a copy may receive nothing before it is cancelled, and its broker passed over.
    pub stall: Duration,
    /// Copies under way to one broker.
    pub copies_per_broker: usize,
    /// Further copies to a broker wait while this much is on its way, so that some finish early.
    pub copy_bytes_per_broker: u64,
    /// Core moves, and changes of leader, for one broker in one poll.
    pub handovers_per_broker: usize,
}

impl Default for Config {
    fn default() -> Self {
        let seconds = Duration::from_secs;
        Self {
            grace: seconds(300),
            warm_up: seconds(6),
            interval: seconds(2),
            patience: seconds(4),
            cool_down: PerStep { brokers: seconds(120), leader: seconds(30), cores: seconds(10) },
            hold: seconds(120),
            stall: seconds(60),
            copies_per_broker: 64,
            copy_bytes_per_broker: 4 << 30,
            handovers_per_broker: 64,
        }
    }
}
