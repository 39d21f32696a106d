//! What the owner of a salvaged log needs: to set it aside, or to put it to use for good.

use super::{Entry, Phase, Store};
use crate::{Disk, LogId, LogState, StorageError};

impl<D: Disk, S: LogState> Store<D, S> {
    /// Closes a log that has only just been opened. It may be opened again.
    pub fn set_aside(&mut self, id: LogId) {
        self.forget(id);
    }

    /// Notes a log that was set aside as damaged, so that [`Store::remove_if_sound`] spares it
    /// after a restart. [`Event::Failed`](super::Event::Failed) follows.
    pub fn note_superseded(&mut self, id: LogId) {
        assert!(self.logs.insert(id, Entry::new(Phase::Ready)).is_none(), "log {id} is open");
        let detail = "it was repaired, and then replaced by a copy from another replica";
        // As an unwritable log it gets only the note, and no checkpoint of this empty stand-in.
        self.handle_spoiled(id, None, StorageError::damaged(self.layout.log(id).path, detail));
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
