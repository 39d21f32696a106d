//! What the owner of a salvaged log needs: to set it aside, or to put it to use for good.

use super::Store;
use crate::{Disk, LogId, LogState};

impl<D: Disk, S: LogState> Store<D, S> {
    /// Closes a log that has only just been opened. It may be opened again.
    pub fn set_aside(&mut self, id: LogId) {
        self.forget(id);
    }

    /// Changes a log's state, and checkpoints it soon even if the log stays idle.
    pub fn save_state(&mut self, id: LogId, change: impl FnOnce(&mut S)) {
        if let Some(entry) = self.logs.get_mut(&id) {
            change(entry.log.state_mut());
            entry.log.ask_to_save();
            self.attend(id);
        }
    }
}
