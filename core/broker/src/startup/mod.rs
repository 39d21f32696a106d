//! What is checked and claimed before any core runs.

pub(crate) mod data_dir;
pub(crate) mod doors;
pub(crate) mod listeners;
pub(crate) mod machine;
pub(crate) mod stopped;

use std::time::{Duration, Instant};

use crate::limits::PREDECESSOR_TIMEOUT;

/// Repeats `attempt` while it finds something busy. A killed broker keeps its lock and its ports
/// until the kernel has finished its I/O.
fn outlast_predecessor<T, E>(
    mut attempt: impl FnMut() -> Result<T, E>,
    is_busy: impl Fn(&E) -> bool,
) -> Result<T, E> {
    let deadline = Instant::now() + PREDECESSOR_TIMEOUT;
    loop {
        match attempt() {
            Err(error) if is_busy(&error) && Instant::now() < deadline => {
                std::thread::sleep(Duration::from_millis(5));
            }
            result => return result,
        }
    }
}
