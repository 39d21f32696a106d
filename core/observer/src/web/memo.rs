//! A result that is shared for a while, and then freed.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

pub(super) struct Memo<T> {
    life: Duration,
    /// With its expiry, since slow readers may keep it alive for longer.
    latest: Mutex<Option<(Weak<T>, Instant)>>,
}

impl<T: Send + Sync + 'static> Memo<T> {
    pub(super) fn new(life: Duration) -> Self {
        Self { life, latest: Mutex::new(None) }
    }

    /// Runs `make` unless there is a fresh result. Those who come meanwhile wait for it.
    pub(super) async fn get(&self, make: impl Future<Output = T>) -> Arc<T> {
        let mut latest = self.latest.lock().await;
        if let Some((value, expiry)) = &*latest
            && Instant::now() < *expiry
            && let Some(value) = value.upgrade()
        {
            return value;
        }
        let value = Arc::new(make.await);
        let (kept, expiry) = (value.clone(), Instant::now() + self.life);
        *latest = Some((Arc::downgrade(&value), expiry));
        tokio::spawn(async move {
            sleep_until(expiry).await;
            drop(kept);
        });
        value
    }
}
