//! What keeps a cluster's state small enough for one record, and the rule for names.

use std::ops::RangeInclusive;
use std::time::Duration;

/// Tasks that are started, and tasks that one worker offers.
pub(super) const MAX_TASKS: usize = 2_000;
/// Every worker reads every heartbeat, so the traffic grows with the square of this.
pub(super) const MAX_WORKERS: usize = 1_000;
/// The longest stays far below the control topic's retention, so that a heartbeat which was
/// deleted unread cannot be holding a lease.
pub(super) const LEASES: RangeInclusive<Duration> =
    Duration::from_millis(500)..=Duration::from_secs(600);
/// Keys of old terms that one reader remembers. A later leader finds any others.
pub(super) const MAX_KEYS: usize = 10_000;

const MAX_NAME_BYTES: usize = 100;

/// Names go into keys, logs and terminals, so they hold no separator and no control character.
pub(super) fn check_name(what: &str, name: &str) -> Result<(), String> {
    let is_allowed = |c: char| c.is_alphanumeric() || matches!(c, '.' | '_' | '-');
    if (1..=MAX_NAME_BYTES).contains(&name.len()) && name.chars().all(is_allowed) {
        return Ok(());
    }
    let shown: String = name.chars().take(MAX_NAME_BYTES).collect();
    Err(format!(
        "{shown:?} cannot name a {what}: use 1 to {MAX_NAME_BYTES} bytes of letters, digits, \
         '.', '_' and '-'"
    ))
}
