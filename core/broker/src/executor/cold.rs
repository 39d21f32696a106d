//! Reading from segments for those who lag: a little at a time, so that commits find the device
//! free, and ahead of a consumer, so that the device works while its last response is sent.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_channel::oneshot::{self, Receiver};
use millrace_storage::{Extent, StorageError, Stretch};
use rustc_hash::FxHashMap;

use super::{Budget, Core, Permit};
use crate::disk::File;
use crate::limits::COLD_READ_BYTES;

/// How long blocks that were read ahead wait for their consumer. Others may need the memory.
const KEPT: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub(super) struct ColdReads {
    device: Budget,
    ahead: RefCell<FxHashMap<Stretch, Receiver<(Bytes, Permit)>>>,
}

impl Default for ColdReads {
    fn default() -> Self {
        Self { device: Budget::new(COLD_READ_BYTES), ahead: RefCell::default() }
    }
}

impl Core {
    pub(crate) async fn read_cold(&self, extent: &Extent<File>) -> Result<Bytes, StorageError> {
        let stretch = extent.stretch();
        let ahead = self.cold.ahead.borrow_mut().remove(&stretch);
        if let Some(ahead) = ahead
            && let Ok((blocks, _memory)) = ahead.await
        {
            return extent.check(&blocks);
        }
        extent.check(&self.read_stretch(&stretch, extent.file()).await?)
    }

    /// Begins to read what follows `extent`, if there is memory to spare.
    pub(crate) fn read_ahead(self: &Rc<Self>, extent: &Extent<File>) {
        let next = extent.following().filter(|next| !self.cold.ahead.borrow().contains_key(next));
        let Some(stretch) = next else { return };
        let Some(memory) = self.responses.main.try_reserve_spare(stretch.buffer_bytes()) else {
            return;
        };
        let (sender, receiver) = oneshot::channel();
        self.cold.ahead.borrow_mut().insert(stretch.clone(), receiver);
        let (core, file) = (self.clone(), extent.file().clone());
        self.spawn_in_background(async move {
            // After a failure the consumer's own read finds out why.
            let read = core.read_stretch(&stretch, &file).await;
            drop(file);
            if read.is_ok_and(move |blocks| sender.send((blocks, memory)).is_ok()) {
                let (mut timer, until) = (core.timers.timer(), Instant::now() + KEPT);
                std::future::poll_fn(|context| timer.poll_until(until, context)).await;
            }
            core.cold.ahead.borrow_mut().remove(&stretch);
        });
    }

    async fn read_stretch(&self, stretch: &Stretch, file: &File) -> io::Result<Bytes> {
        let _turn = self.cold.device.reserve(stretch.buffer_bytes()).await;
        stretch.read(&self.shared.disk, file).await
    }
}
