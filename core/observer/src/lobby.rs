//! Callers on an internal port that have yet to prove themselves, or with no trust to say what they
//! want.
//!
//! Few may wait at once, so strays can take neither the descriptors nor the memory. The oldest
//! makes way for a new one, so they cannot keep the cluster's own calls out either. [`Idlers`] are
//! not waited for, or they would fill the kernel's backlog.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

use crate::{Departure, Idlers};

const CALLERS: usize = 32;
/// How long a caller is safe, however many others wait.
const SHORTEST_STAY: Duration = Duration::from_millis(50);
/// The same once it has begun a handshake, which takes several round trips.
const HANDSHAKE_STAY: Duration = Duration::from_millis(500);
/// An address with more handshakes than this under way gets only the shortest stay for them.
const HANDSHAKES_PER_ADDRESS: usize = 8;
const RECHECK: Duration = Duration::from_millis(1);

#[derive(Debug)]
pub struct Lobby {
    callers: VecDeque<Caller>,
    idlers: Idlers,
}

impl Default for Lobby {
    fn default() -> Self {
        Self { callers: VecDeque::new(), idlers: Idlers::new(CALLERS) }
    }
}

#[derive(Debug)]
struct Caller {
    address: IpAddr,
    since: Instant,
    progress: Arc<Progress>,
    eviction: Arc<Notify>,
}

#[derive(Debug, Default)]
struct Progress {
    has_offered: AtomicBool,
    has_left: AtomicBool,
    is_gone: AtomicBool,
}

/// A caller's place in the lobby. Dropping it gives the place up.
#[derive(Debug, Default)]
pub struct Pass(Arc<Progress>);

impl Pass {
    pub(crate) fn note_offer(&self) {
        self.0.has_offered.store(true, Ordering::Relaxed);
    }

    pub fn leave(&self) {
        self.0.has_left.store(true, Ordering::Relaxed);
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        self.0.is_gone.store(true, Ordering::Relaxed);
    }
}

impl Progress {
    /// `None` while it waits.
    fn departure(&self) -> Option<Departure> {
        match self.has_left.load(Ordering::Relaxed) {
            true => Some(Departure::Proved),
            false => self.is_gone.load(Ordering::Relaxed).then_some(Departure::Gone),
        }
    }
}

impl Caller {
    fn has_offered(&self) -> bool {
        self.progress.has_offered.load(Ordering::Relaxed)
    }
}

impl Lobby {
    /// Returns once a caller from `address` may enter, or false if it is to be closed instead.
    pub async fn admits(&mut self, address: IpAddr) -> bool {
        while self.is_full() && self.oldest_overstayer().is_none() {
            if self.idlers.includes(address) {
                // A flood of them must leave the thread time for heartbeats.
                tokio::task::yield_now().await;
                return false;
            }
            if self.oldest_idler().is_some() {
                break;
            }
            tokio::time::sleep(RECHECK).await;
        }
        true
    }

    fn is_full(&mut self) -> bool {
        self.callers.retain(|caller| {
            let Some(departure) = caller.progress.departure() else { return true };
            self.idlers.note_departure(caller.address, departure);
            false
        });
        self.callers.len() >= CALLERS
    }

    fn oldest_idler(&self) -> Option<usize> {
        self.callers.iter().position(|caller| self.idlers.includes(caller.address))
    }

    fn oldest_overstayer(&self) -> Option<usize> {
        let handshakes =
            |from| self.callers.iter().filter(|it| it.address == from && it.has_offered()).count();
        self.callers.iter().position(|caller| match caller.since.elapsed() {
            stay if stay < SHORTEST_STAY => false,
            stay if stay >= HANDSHAKE_STAY => true,
            _ => !caller.has_offered() || handshakes(caller.address) > HANDSHAKES_PER_ADDRESS,
        })
    }

    /// The conversation, which ends with `None` if its caller has to make way.
    pub fn enter<S, F: Future>(
        &mut self,
        address: IpAddr,
        stream: S,
        converse: &dyn Fn(S, Pass) -> F,
    ) -> impl Future<Output = Option<F::Output>> + use<S, F> {
        if self.is_full() {
            let oldest = self.oldest_overstayer().or_else(|| self.oldest_idler()).unwrap_or(0);
            if let Some(caller) = self.callers.remove(oldest) {
                self.idlers.note_departure(caller.address, Departure::Evicted);
                caller.eviction.notify_one();
            }
        }
        let (pass, eviction) = (Pass::default(), Arc::new(Notify::new()));
        let (since, held) = (Instant::now(), pass.0.clone());
        let caller = Caller { address, since, progress: held.clone(), eviction: eviction.clone() };
        self.callers.push_back(caller);
        self.idlers.note_arrival(address);
        let conversation = converse(stream, pass);
        let evicted = async move {
            eviction.notified().await;
            // What it had sent by then may just have been read.
            if held.departure().is_some() {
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

    /// Which of `count` callers have made way, when each takes its turn with its pass and then waits.
    async fn evicted(count: usize, host: fn(usize) -> u8, act: fn(usize, &Pass)) -> Vec<usize> {
        let mut lobby = Lobby::default();
        let mut calls = Vec::new();
        for number in 0..count {
            let address = IpAddr::from([127, 0, 0, host(number)]);
            assert!(lobby.admits(address).await);
            calls.push(tokio::spawn(lobby.enter(address, number, &|number, pass| async move {
                act(number, &pass);
                std::future::pending::<()>().await
            })));
            tokio::task::yield_now().await;
        }
        tokio::time::sleep(SHORTEST_STAY).await;
        (0..calls.len()).filter(|at| calls[*at].is_finished()).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn the_oldest_silent_caller_makes_way() {
        let first_speaks = |number, pass: &Pass| {
            if number == 0 {
                pass.leave();
            }
        };
        assert_eq!(evicted(CALLERS + 2, |_| 1, first_speaks).await, [1]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_handshake_outlasts_silent_callers_and_a_flood_from_elsewhere() {
        let first_offers = |number, pass: &Pass| {
            if number == 0 {
                pass.note_offer();
            }
        };
        let rest = Vec::from_iter(1..=3 * CALLERS);
        assert_eq!(evicted(4 * CALLERS, |_| 1, first_offers).await, rest);
        let host = |number| if number == 0 { 2 } else { 1 };
        assert_eq!(evicted(4 * CALLERS, host, |_, pass| pass.note_offer()).await, rest);
    }

    #[tokio::test(start_paused = true)]
    async fn an_idler_is_turned_away_and_holds_nobody_up() {
        let [idler, member] = [2, 3].map(|host| IpAddr::from([127, 0, 0, host]));
        let hold = |(): (), pass: Pass| std::future::ready(pass);
        let (mut lobby, mut calls) = (Lobby::default(), Vec::new());
        for _ in 0..3 * CALLERS {
            assert!(lobby.admits(idler).await);
            calls.push(lobby.enter(idler, (), &hold));
        }
        let before = Instant::now();
        assert!(!lobby.admits(idler).await);
        assert!(lobby.admits(member).await);
        assert_eq!(Instant::now(), before);
    }
}
