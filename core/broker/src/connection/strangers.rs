//! Connections that have yet to get through their TLS handshake or their login.
//!
//! Only so many may be open, so they cannot take every connection. The oldest makes way for a new
//! one, so they cannot keep others from logging in either. [`Idlers`] are not waited for, or they
//! would fill the kernel's backlog.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};
use std::time::Instant;

use futures_channel::oneshot;
use futures_util::FutureExt;
use millrace_observer::{Departure, Idlers};

use crate::limits::{STRANGER_GRACE, STRANGERS};

/// On the control thread.
#[derive(Debug)]
pub(crate) struct Strangers {
    room: usize,
    seated: VecDeque<Seated>,
    idlers: Idlers,
}

#[derive(Debug)]
struct Seated {
    address: IpAddr,
    since: Instant,
    eviction: oneshot::Sender<()>,
    is_known: Arc<AtomicBool>,
}

/// A stranger's place, which is given up by dropping this.
#[derive(Debug)]
pub(crate) struct Seat {
    eviction: oneshot::Receiver<()>,
    is_known: Arc<AtomicBool>,
}

/// Every seat is taken by someone who came a moment ago.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum NoSeat {
    Wait,
    TurnAway,
}

impl Seat {
    /// Gives it up because the stranger got through.
    pub(super) fn leave(self) {
        self.is_known.store(true, Ordering::Relaxed);
    }

    pub(super) fn poll_lost(&mut self, context: &mut Context<'_>) -> Poll<()> {
        // The control thread drops its end when it stops accepting, and the core is told so itself.
        match self.eviction.poll_unpin(context) {
            Poll::Ready(Ok(())) => Poll::Ready(()),
            _ => Poll::Pending,
        }
    }
}

impl Strangers {
    pub(crate) fn new(max_connections: usize) -> Self {
        let room = (max_connections / 2).clamp(1, STRANGERS);
        Self { room, seated: VecDeque::new(), idlers: Idlers::new(room) }
    }

    pub(crate) fn try_seat(&mut self, address: IpAddr, now: Instant) -> Result<Seat, NoSeat> {
        if self.seated.len() >= self.room {
            self.forget_departed();
        }
        if self.seated.len() >= self.room {
            let place = self.place_for(address, now)?;
            if let Some(evicted) = self.seated.remove(place) {
                self.idlers.note_departure(evicted.address, Departure::Evicted);
                let _ = evicted.eviction.send(());
            }
        }
        let ((eviction, evicted), is_known) =
            (oneshot::channel(), Arc::new(AtomicBool::new(false)));
        self.seated.push_back(Seated { address, since: now, eviction, is_known: is_known.clone() });
        self.idlers.note_arrival(address);
        Ok(Seat { eviction: evicted, is_known })
    }

    fn forget_departed(&mut self) {
        self.seated.retain(|seated| {
            if !seated.eviction.is_canceled() {
                return true;
            }
            let is_known = seated.is_known.load(Ordering::Relaxed);
            let departure = if is_known { Departure::Proved } else { Departure::Gone };
            self.idlers.note_departure(seated.address, departure);
            false
        });
    }

    /// Who makes way for a newcomer from `address`.
    fn place_for(&self, address: IpAddr, now: Instant) -> Result<usize, NoSeat> {
        if self.seated.front().is_some_and(|oldest| now >= oldest.since + STRANGER_GRACE) {
            return Ok(0);
        }
        if self.idlers.includes(address) {
            return Err(NoSeat::TurnAway);
        }
        self.seated.iter().position(|it| self.idlers.includes(it.address)).ok_or(NoSeat::Wait)
    }
}

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use super::*;

    fn host(number: u8) -> IpAddr {
        IpAddr::from([127, 0, 0, number])
    }

    fn is_lost(seat: &mut Seat) -> bool {
        seat.poll_lost(&mut Context::from_waker(Waker::noop())).is_ready()
    }

    #[test]
    fn the_oldest_makes_way_once_it_has_had_its_time() {
        let (mut strangers, now) = (Strangers::new(6), Instant::now());
        let mut seat = |now| strangers.try_seat(host(2), now);
        let [known, mut oldest, mut other] = [(); 3].map(|()| seat(now).unwrap());
        assert_eq!(seat(now).err(), Some(NoSeat::Wait));
        known.leave();
        let _third = seat(now).unwrap();
        assert!(!is_lost(&mut oldest));

        assert!(seat(now + STRANGER_GRACE).is_ok());
        assert!(is_lost(&mut oldest) && !is_lost(&mut other));
    }

    /// Fills the room three times over from one address, and gives the last to be seated, and when.
    fn crowd(from: IpAddr) -> (Strangers, Vec<Seat>, Instant) {
        let (mut strangers, mut seats, mut now) = (Strangers::new(8), Vec::new(), Instant::now());
        for _ in 0..3 {
            now += STRANGER_GRACE;
            seats = (0..4).map(|_| strangers.try_seat(from, now).unwrap()).collect();
        }
        (strangers, seats, now)
    }

    #[test]
    fn an_idler_is_turned_away_and_holds_nobody_up() {
        let (mut strangers, mut seats, now) = crowd(host(2));
        assert_eq!(strangers.try_seat(host(2), now).err(), Some(NoSeat::TurnAway));
        assert!(strangers.try_seat(host(3), now).is_ok());
        assert!(is_lost(&mut seats[0]) && !is_lost(&mut seats[1]));
    }

    #[test]
    fn a_crowd_waits_its_turn_if_it_is_local_or_one_of_it_gets_through() {
        let (mut strangers, _seats, now) = crowd(host(1));
        assert_eq!(strangers.try_seat(host(1), now).err(), Some(NoSeat::Wait));

        let (mut strangers, mut seats, now) = crowd(host(2));
        seats.remove(0).leave();
        let _next = strangers.try_seat(host(2), now).unwrap();
        assert_eq!(strangers.try_seat(host(2), now).err(), Some(NoSeat::Wait));
    }
}
