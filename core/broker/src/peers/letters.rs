//! Carrying the letters that shards write about transactions. Any may be lost: their writers retry.
//!
//! A link to another broker's core is dialled for the first letter, and takes letters one way. Only
//! heartbeats come back, so that a peer that has gone is noticed before the next letter.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::convert::Infallible;
use std::io;
use std::rc::Rc;
use std::task::Waker;
use std::time::{Duration, Instant};

use bytes::Bytes;
use millrace_observer::Channel;
use millrace_shard::frames::{decode_letters, encode_letters};
use millrace_shard::transactions::{Letter, TransactionCommand};
use millrace_shard::{Command, Now, Peer};

use super::wire::{Kind, LETTERS_FRAME_BYTES, Pieces};
use super::{dial, exchange};
use crate::connection::Socket;
use crate::executor::Core;
use crate::limits::WAITING_LETTER_BYTES;

/// A link that has had no letter for this long is closed, or every core would keep one to every other.
const IDLE: Duration = Duration::from_secs(60);
/// The letters of one frame, by their size in memory. Encoded, they are never twice as large.
const BUNDLE_BYTES: usize = LETTERS_FRAME_BYTES / 2;

/// The letters that wait for one link. It lasts as long as that link's task.
#[derive(Debug)]
pub(super) struct Tray<L = Letter> {
    /// Each with its size.
    letters: VecDeque<(L, usize)>,
    bytes: usize,
    task: Option<Waker>,
}

impl<L> Default for Tray<L> {
    fn default() -> Self {
        Self { letters: VecDeque::new(), bytes: 0, task: None }
    }
}

impl<L> Tray<L> {
    /// False if there is no room for it.
    fn put(&mut self, bytes: usize, letter: L) -> bool {
        let fits = bytes <= BUNDLE_BYTES && self.bytes + bytes <= WAITING_LETTER_BYTES;
        if fits {
            // A task that has letters left asks for them by itself.
            self.task.iter().filter(|_| self.letters.is_empty()).for_each(Waker::wake_by_ref);
            self.bytes += bytes;
            self.letters.push_back((letter, bytes));
        }
        fits
    }

    /// The oldest, as many as go in one frame.
    fn take_bundle(&mut self) -> Vec<L> {
        let (mut bundle, mut room) = (Vec::new(), BUNDLE_BYTES);
        while self.letters.front().is_some_and(|(_, bytes)| *bytes <= room)
            && let Some((letter, bytes)) = self.letters.pop_front()
        {
            (self.bytes, room) = (self.bytes - bytes, room - bytes);
            bundle.push(letter);
        }
        bundle
    }
}

/// Sends a letter of this core's shard on its way.
pub(crate) fn post(core: &Rc<Core>, to: Peer, letter: Letter) {
    let is_taken = if to.broker == core.shared.broker {
        core.try_send_letter(to.core, letter)
    } else {
        let mut trays = core.links.trays.borrow_mut();
        let (tray, is_new) = match trays.entry(to) {
            Entry::Occupied(known) => (known.into_mut(), false),
            Entry::Vacant(place) => (place.insert(Tray::default()), true),
        };
        let is_taken = tray.put(letter.bytes(), letter);
        // A task may begin inside `spawn_local`.
        drop(trays);
        if is_new {
            glommio::spawn_local(carry(core.clone(), to)).detach();
        }
        is_taken
    };
    core.meter.count_letters(1, usize::from(!is_taken));
}

fn with_tray<T>(core: &Core, to: Peer, change: impl FnOnce(&mut Tray) -> T) -> T {
    change(core.links.trays.borrow_mut().get_mut(&to).expect("only its task removes a tray"))
}

/// Letters that are written during the pause after a failure go with the next attempt.
async fn carry(core: Rc<Core>, to: Peer) {
    while !core.is_stopped.get() && with_tray(&core, to, |tray| !tray.letters.is_empty()) {
        let Err(error) = match dial::dial(&core, to, Kind::Letters).await {
            Ok(socket) => send(&core, &socket, to).await,
            Err(error) => {
                core.meter.count_letters(0, with_tray(&core, to, std::mem::take).letters.len());
                Err(error)
            }
        };
        tracing::debug!("the letters to core {} of broker {} ended: {error}", to.core, to.broker);
        dial::pause(&core).await;
    }
    core.links.trays.borrow_mut().remove(&to);
}

async fn send(core: &Core, socket: &Socket, to: Peer) -> io::Result<Infallible> {
    let (task, mut used) = (exchange::waker().await, Instant::now());
    with_tray(core, to, |tray| tray.task = Some(task));
    let give = |output: &mut Pieces, is_due, now: Now| {
        let letters = with_tray(core, to, Tray::take_bundle);
        if !letters.is_empty() {
            used = now.instant;
        } else if now.instant >= used + IDLE {
            return Err(io::Error::other("there were no more"));
        }
        if !letters.is_empty() || is_due {
            output.push(encode_letters(&letters));
        }
        Ok(())
    };
    exchange::run(core, socket, Kind::Letters, |_| Ok(()), give).await
}

/// The other end of a link. It holds one frame at a time, and the shard takes each letter at once.
pub(super) fn receive(core: Rc<Core>, channel: Box<Channel>) {
    let task = async move {
        let Err(error) = deliver(&core, *channel).await;
        tracing::debug!("the letters from another broker ended: {error}");
    };
    glommio::spawn_local(task).detach();
}

async fn deliver(core: &Core, channel: Channel) -> io::Result<Infallible> {
    let socket = Socket::new(&core.poller, channel.stream, channel.tls)?;
    let take = |frame: Bytes| {
        for letter in decode_letters(frame)? {
            core.send(core.id, Command::Transaction(TransactionCommand::Letter(letter)));
        }
        Ok(())
    };
    let give = |output: &mut Pieces, is_due, _| {
        if is_due {
            output.push(encode_letters(&[]));
        }
        Ok(())
    };
    exchange::run(core, &socket, Kind::Letters, take, give).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tray_refuses_what_is_too_much_and_gives_the_rest_in_order_by_the_frame() {
        let (mut tray, bytes) = (Tray::default(), BUNDLE_BYTES / 4);
        assert!(!tray.put(BUNDLE_BYTES + 1, 0));
        let count = (0..).take_while(|number| tray.put(bytes, *number)).count();
        assert_eq!(count * bytes, WAITING_LETTER_BYTES);
        assert_eq!(tray.take_bundle(), [0, 1, 2, 3]);
        assert!(tray.put(BUNDLE_BYTES, count));
        let bundles = std::iter::repeat_with(|| tray.take_bundle()).take_while(|it| !it.is_empty());
        assert_eq!(Vec::from_iter(bundles.flatten()), Vec::from_iter(4..=count));
        assert_eq!(tray.bytes, 0);
    }
}
