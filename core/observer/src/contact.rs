//! Whether an observer is in touch with its quorum. Raft does not say: with pre-vote, a member
//! that is cut off stays in its term, and goes on naming its last leader.

use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use crate::node::Node;

/// Ten heartbeats, and longer than an election takes.
const RECENTLY: Duration = Duration::from_secs(2);

/// When a leader last called.
#[derive(Default)]
pub(crate) struct Contact(Mutex<Option<Instant>>);

impl Contact {
    pub(crate) fn note(&self) {
        *self.last() = Some(Instant::now());
    }

    fn last(&self) -> MutexGuard<'_, Option<Instant>> {
        self.0.lock().expect("nothing panics while holding the time")
    }
}

impl Node {
    pub(crate) fn check_contact(&self) -> Result<(), &'static str> {
        let stored = self.membership();
        let configs = stored.membership().get_joint_config();
        if configs.is_empty() {
            Err("this observer is not in a quorum yet")
        } else if self.led_term().is_some() {
            let is_heard = configs.iter().all(|voters| {
                voters.iter().filter(|&&voter| self.hears(voter)).count() > voters.len() / 2
            });
            is_heard.then_some(()).ok_or("a majority of the observers does not answer")
        } else {
            let is_led = self.contact.last().is_some_and(|at| at.elapsed() < RECENTLY);
            is_led.then_some(()).ok_or("this observer hears from no leader")
        }
    }
}
