//! Connections that have yet to get through their TLS handshake or their login.
//!
//! Only so many may be open, so they cannot take every connection. The oldest makes way for a new
//! one, so they cannot keep others from logging in either.

use std::collections::VecDeque;
use std::task::{Context, Poll};
use std::time::Instant;

use futures_channel::oneshot;
use futures_util::FutureExt;

use crate::limits::{STRANGER_GRACE, STRANGERS};

/// On the control thread.
#[derive(Debug)]
pub(crate) struct Strangers {
    room: usize,
    seated: VecDeque<(Instant, oneshot::Sender<()>)>,
}

/// A stranger's place, which is given up by dropping this.
#[derive(Debug)]
pub(crate) struct Seat(oneshot::Receiver<()>);

impl Seat {
    pub(super) fn poll_lost(&mut self, context: &mut Context<'_>) -> Poll<()> {
        // The control thread drops its end when it stops accepting, and the core is told so itself.
        match self.0.poll_unpin(context) {
            Poll::Ready(Ok(())) => Poll::Ready(()),
            _ => Poll::Pending,
        }
    }
}

impl Strangers {
    pub(crate) fn new(max_connections: usize) -> Self {
        Self { room: (max_connections / 2).clamp(1, STRANGERS), seated: VecDeque::new() }
    }

    /// `None` while every seat is taken by someone who came a moment ago.
    pub(crate) fn try_seat(&mut self, now: Instant) -> Option<Seat> {
        if self.seated.len() >= self.room {
            self.seated.retain(|(_, seat)| !seat.is_canceled());
        }
        if self.seated.len() >= self.room {
            let (since, _) = self.seated.front()?;
            if now < *since + STRANGER_GRACE {
                return None;
            }
            let _ = self.seated.pop_front()?.1.send(());
        }
        let (eviction, seat) = oneshot::channel();
        self.seated.push_back((now, eviction));
        Some(Seat(seat))
    }
}

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use super::*;

    #[test]
    fn the_oldest_makes_way_once_it_has_had_its_time() {
        let is_lost = |seat: &mut Seat| seat.poll_lost(&mut Context::from_waker(Waker::noop()));
        let (mut strangers, now) = (Strangers::new(6), Instant::now());
        let [known, mut oldest, mut other] = [(); 3].map(|()| strangers.try_seat(now).unwrap());
        assert!(strangers.try_seat(now).is_none());
        drop(known);
        let _third = strangers.try_seat(now).unwrap();
        assert!(is_lost(&mut oldest).is_pending());

        assert!(strangers.try_seat(now + STRANGER_GRACE).is_some());
        assert!(is_lost(&mut oldest).is_ready() && is_lost(&mut other).is_pending());
    }
}
