//! Callers on an internal port that have yet to say what they want.
//!
//! Few may wait at once, so strays can take neither the descriptors nor the memory. The oldest
//! makes way for a new one, so they cannot keep the cluster's own calls out either.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

const CALLERS: usize = 32;
/// How long a caller is safe, however many others wait.
const SHORTEST_STAY: Duration = Duration::from_millis(50);
const RECHECK: Duration = Duration::from_millis(1);

#[derive(Debug, Default)]
pub struct Lobby(VecDeque<Caller>);

#[derive(Debug)]
struct Caller {
    since: Instant,
    pass: Weak<()>,
    eviction: Arc<Notify>,
}

/// A caller's place in the lobby. It is dropped once the caller has said what it wants.
#[derive(Debug)]
pub struct Pass(#[expect(dead_code, reason = "only its life matters")] Arc<()>);

impl Lobby {
    /// Returns once another caller may enter.
    pub async fn until_open(&mut self) {
        loop {
            self.0.retain(|caller| caller.pass.strong_count() > 0);
            if self.0.len() < CALLERS || self.0[0].since.elapsed() >= SHORTEST_STAY {
                return;
            }
            tokio::time::sleep(RECHECK).await;
        }
    }

    /// The conversation, which ends with `None` if its caller has to make way.
    pub fn enter<S, F: Future>(
        &mut self,
        stream: S,
        converse: &dyn Fn(S, Pass) -> F,
    ) -> impl Future<Output = Option<F::Output>> + use<S, F> {
        self.0.retain(|caller| caller.pass.strong_count() > 0);
        if self.0.len() >= CALLERS {
            self.0.pop_front().into_iter().for_each(|oldest| oldest.eviction.notify_one());
        }
        let (pass, eviction) = (Arc::new(()), Arc::new(Notify::new()));
        let (since, held) = (Instant::now(), Arc::downgrade(&pass));
        self.0.push_back(Caller { since, pass: held.clone(), eviction: eviction.clone() });
        let conversation = converse(stream, Pass(pass));
        let evicted = async move {
            eviction.notified().await;
            // What it had sent by then may just have been read.
            if held.strong_count() == 0 {
                std::future::pending::<()>().await;
            }
        };
        async move {
            tokio::select! {
                biased;
                ended = conversation => Some(ended),
                () = evicted => None,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_oldest_silent_caller_makes_way() {
        let mut lobby = Lobby::default();
        let mut calls = Vec::new();
        for number in 0..CALLERS + 2 {
            lobby.until_open().await;
            calls.push(tokio::spawn(lobby.enter(number, &|number, pass| async move {
                let _silent = (number > 0).then_some(pass);
                std::future::pending::<()>().await
            })));
            tokio::task::yield_now().await;
        }
        tokio::time::sleep(SHORTEST_STAY).await;
        let ended: Vec<_> = (0..calls.len()).filter(|at| calls[*at].is_finished()).collect();
        assert_eq!(ended, [1]);
    }
}
