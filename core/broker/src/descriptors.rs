//! Opening files when descriptors have run out.
//!
//! Connections are limited so as to leave enough. But a cold read keeps its file open after the
//! store has let go of it, and links grow with the cluster. A shortage passes as reads end, so it
//! is waited out: as an error it would stop the broker.

use std::io;
use std::sync::Once;
use std::time::Duration;

use rustix::process::{Resource, getrlimit};

/// The highest descriptors are left to the control thread, whose files cannot wait.
const RESERVED: u64 = 24;
const PAUSE: Duration = Duration::from_millis(10);

/// Descriptors are given out lowest first, so a high one says that few are left.
pub(crate) fn leave_reserve(descriptor: std::os::fd::RawFd) -> io::Result<()> {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    if u64::from(descriptor.unsigned_abs()) + RESERVED < limit {
        return Ok(());
    }
    Err(io::Error::from_raw_os_error(libc::EMFILE))
}

/// Callers add the path to an error, which leaves its number only in the text.
fn is_shortage(error: &io::Error) -> bool {
    let text = error.to_string();
    [libc::EMFILE, libc::ENFILE].iter().any(|code| text.contains(&format!("(os error {code})")))
}

/// Tries `open` until it ends otherwise than for want of a descriptor.
pub(crate) async fn patiently<T>(open: impl AsyncFn() -> io::Result<T>) -> io::Result<T> {
    static WARNING: Once = Once::new();
    loop {
        match open().await {
            Err(error) if is_shortage(&error) => {
                WARNING.call_once(|| {
                    tracing::warn!("waiting to open a file: {error}; raise `ulimit -n`")
                });
                glommio::timer::sleep(PAUSE).await;
            }
            result => return result,
        }
    }
}
