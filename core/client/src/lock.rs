//! The crate's mutex.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A mutex that ignores poisoning: one caller's panic should not fail every other caller.
#[derive(Debug, Default)]
pub(crate) struct Lock<T>(Mutex<T>);

impl<T> Lock<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
