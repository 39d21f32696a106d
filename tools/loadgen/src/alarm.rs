//! Waking the event loop on time. epoll's own timeout counts whole milliseconds, which would add
//! up to one to every latency measured at a fixed rate.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};

#[derive(Debug)]
pub(crate) struct Alarm {
    timer: OwnedFd,
    /// The time that the timer was last set to.
    set_for: Duration,
}

impl Alarm {
    pub(crate) fn new(registry: &Registry, token: Token) -> io::Result<Self> {
        // SAFETY: the call takes no pointers.
        let descriptor = unsafe { libc::timerfd_create(libc::CLOCK_MONOTONIC, libc::TFD_CLOEXEC) };
        if descriptor < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is open, and nothing else owns it.
        let timer = unsafe { OwnedFd::from_raw_fd(descriptor) };
        registry.register(&mut SourceFd(&descriptor), token, Interest::READABLE)?;
        Ok(Self { timer, set_for: Duration::ZERO })
    }

    /// Rings at `time`, which is after `now`, or earlier. Setting the timer clears its last expiry,
    /// so it is never read.
    pub(crate) fn ring_by(&mut self, time: Duration, now: Duration) -> io::Result<()> {
        if now < self.set_for && self.set_for <= time {
            return Ok(());
        }
        self.set_for = time;
        let wait = time - now;
        let setting = libc::itimerspec {
            it_interval: libc::timespec { tv_sec: 0, tv_nsec: 0 },
            it_value: libc::timespec {
                tv_sec: wait.as_secs() as _,
                tv_nsec: wait.subsec_nanos().into(),
            },
        };
        // SAFETY: `setting` outlives the call, and the old value may be null.
        match unsafe {
            libc::timerfd_settime(self.timer.as_raw_fd(), 0, &setting, std::ptr::null_mut())
        } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}
