//! Waiting for many sockets behind a single poll of the reactor's.
//!
//! Each of io_uring's polls interrupts the core when it ends, even while the core is busy, and has
//! to be submitted again. With epoll in between, that happens once for all that came during a turn.

use std::cell::RefCell;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use glommio::io::PollableFd;
use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use slab::Slab;
use socket2::Socket;

/// Taken in one turn. The rest come first in the next.
const EVENTS: usize = 1024;

#[derive(Debug)]
struct Entry {
    socket: Rc<Socket>,
    /// Whether epoll has it.
    is_armed: bool,
    is_readable: bool,
    waker: Option<Waker>,
}

#[derive(Debug)]
struct State {
    epoll: PollableFd<OwnedFd>,
    entries: RefCell<Slab<Entry>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Poller(Rc<State>);

/// One socket's place in a [`Poller`].
#[derive(Debug)]
pub(crate) struct Watch {
    poller: Poller,
    key: usize,
}

impl Poller {
    /// Spawns the task that wakes the readers. It lasts as long as the executor.
    pub(crate) fn start() -> io::Result<Self> {
        let epoll = PollableFd::new(epoll::create(CreateFlags::CLOEXEC)?)?;
        let poller = Self(Rc::new(State { epoll, entries: RefCell::default() }));
        glommio::spawn_local(poller.clone().run()).detach();
        Ok(poller)
    }

    pub(crate) fn watch(&self, socket: Rc<Socket>) -> Watch {
        let entry = Entry { socket, is_armed: false, is_readable: false, waker: None };
        Watch { poller: self.clone(), key: self.0.entries.borrow_mut().insert(entry) }
    }

    async fn run(self) {
        let mut room = vec![MaybeUninit::uninit(); EVENTS];
        loop {
            // After a failure, asking epoll is still right.
            let _ = self.0.epoll.readable().await;
            let ready = epoll::wait(self.epoll(), &mut room[..], Some(&Timespec::default()));
            let Ok((events, _)) = ready else { continue };
            for event in events {
                if let Some(waker) = self.note_readable(event.data.u64() as usize) {
                    waker.wake();
                }
            }
        }
    }

    fn epoll(&self) -> &OwnedFd {
        self.0.epoll.get_ref()
    }

    /// A socket that nobody reads would be reported at every turn, so it leaves until it is wanted.
    fn note_readable(&self, key: usize) -> Option<Waker> {
        let entry = &mut self.0.entries.borrow_mut()[key];
        match entry.waker {
            Some(_) => entry.is_readable = true,
            None => self.disarm(entry),
        }
        entry.waker.take()
    }

    fn disarm(&self, entry: &mut Entry) {
        if std::mem::take(&mut entry.is_armed) {
            epoll::delete(self.epoll(), &entry.socket).expect("both are open, and it was added");
        }
    }
}

impl Watch {
    /// Ready once the socket has had bytes, an end or an error since this was first called. That is
    /// never within the same turn, so others get theirs.
    pub(crate) fn poll_readable(&self, context: &Context<'_>) -> Poll<io::Result<()>> {
        let entry = &mut self.poller.0.entries.borrow_mut()[self.key];
        if std::mem::take(&mut entry.is_readable) {
            return Poll::Ready(Ok(()));
        }
        if !entry.is_armed {
            let key = EventData::new_u64(self.key as u64);
            epoll::add(self.poller.epoll(), &entry.socket, key, EventFlags::IN)?;
            entry.is_armed = true;
        }
        if !entry.waker.as_ref().is_some_and(|waker| waker.will_wake(context.waker())) {
            entry.waker = Some(context.waker().clone());
        }
        Poll::Pending
    }
}

impl Drop for Watch {
    /// Closing would not do: epoll keeps a socket for as long as any duplicate is open.
    fn drop(&mut self) {
        let mut entry = self.poller.0.entries.borrow_mut().remove(self.key);
        self.poller.disarm(&mut entry);
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;
    use std::net::Shutdown;

    use futures_util::FutureExt;
    use socket2::{Domain, Type};

    use super::*;

    fn pair(poller: &Poller) -> (Socket, Watch) {
        let (near, far) = Socket::pair(Domain::UNIX, Type::STREAM, None).unwrap();
        (far, poller.watch(Rc::new(near)))
    }

    async fn readable(watch: &Watch) {
        poll_fn(|context| watch.poll_readable(context)).await.unwrap();
    }

    fn on_a_core(test: impl AsyncFnOnce(Poller)) {
        glommio::LocalExecutor::default().run(async { test(Poller::start().unwrap()).await });
    }

    #[test]
    fn unread_bytes_and_an_end_are_reported_at_every_wait_but_not_within_its_turn() {
        on_a_core(async |poller| {
            let [(writer, written), (closer, closed), (_silent, idle)] =
                [(); 3].map(|()| pair(&poller));
            writer.send(b"x").unwrap();
            closer.shutdown(Shutdown::Write).unwrap();
            for watch in [&written, &written, &closed, &closed, &written] {
                assert!(readable(watch).now_or_never().is_none());
                readable(watch).await;
                assert!(readable(&idle).now_or_never().is_none());
            }
        });
    }

    #[test]
    fn a_socket_that_is_not_read_or_has_gone_keeps_the_core_awake_no_longer() {
        on_a_core(async |poller| {
            let [(a, paused), (b, gone), (c, busy)] = [(); 3].map(|()| pair(&poller));
            let _duplicate = poller.0.entries.borrow()[gone.key].socket.try_clone().unwrap();
            for (writer, watch) in [(&a, &paused), (&b, &gone), (&c, &busy)] {
                writer.send(b"x").unwrap();
                readable(watch).await;
            }
            assert!(readable(&gone).now_or_never().is_none());
            drop((gone, busy));
            let mut room = [MaybeUninit::uninit(); 3];
            let ready = epoll::wait(poller.epoll(), &mut room, Some(&Timespec::default()));
            assert_eq!(ready.unwrap().0.len(), 0);
            readable(&paused).await;
        });
    }
}
