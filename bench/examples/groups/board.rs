//! What each member believes that it owns.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex};
use std::time::{Duration, Instant};

use millrace_protocol::ErrorCode;

use crate::PARTITIONS;

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Default)]
struct State {
    shares: Vec<Vec<i32>>,
    changed_at: Option<Instant>,
    failure: Option<String>,
}

#[derive(Default)]
pub(crate) struct Board {
    state: Mutex<State>,
    changed: Condvar,
    is_over: AtomicBool,
}

pub(crate) fn check(code: ErrorCode) -> io::Result<()> {
    if code.is_error() { Err(io::Error::other(format!("a member got {code}"))) } else { Ok(()) }
}

impl Board {
    pub(crate) fn set(&self, member: usize, share: &[i32]) {
        let state = &mut *self.state.lock().unwrap();
        state.shares.resize(state.shares.len().max(member + 1), Vec::new());
        state.shares[member].clear();
        if let Some(twice) = state.shares.iter().flatten().find(|it| share.contains(it)) {
            state.failure = Some(format!("partition {twice} has two owners"));
        }
        (state.shares[member], state.changed_at) = (share.to_vec(), Some(Instant::now()));
        self.changed.notify_all();
    }

    pub(crate) fn fail(&self, error: &io::Error) {
        self.state.lock().unwrap().failure.get_or_insert(error.to_string());
        self.changed.notify_all();
    }

    /// When `members` came to own all the partitions in even shares.
    pub(crate) fn until_settled(&self, members: usize) -> Result<Instant, String> {
        let is_settled = |State { shares, .. }: &State| {
            let even = PARTITIONS / members..=PARTITIONS.div_ceil(members);
            shares.iter().filter(|share| even.contains(&share.len())).count() == members
                && shares.iter().map(Vec::len).sum::<usize>() == PARTITIONS
        };
        let is_open = |state: &mut State| state.failure.is_none() && !is_settled(state);
        let waited = self.changed.wait_timeout_while(self.state.lock().unwrap(), PATIENCE, is_open);
        let (state, _) = waited.unwrap();
        let settled_at = state.changed_at.filter(|_| is_settled(&state));
        state.failure.clone().map_or(settled_at.ok_or("it never settled".into()), Err)
    }

    pub(crate) fn end(&self) {
        self.is_over.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_over(&self) -> bool {
        self.is_over.load(Ordering::Relaxed)
    }
}
