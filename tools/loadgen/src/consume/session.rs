//! A fetch session, in which a request names only the partitions whose position has moved.

#[derive(Debug, Default)]
pub(super) struct Session {
    /// 0 while there is none, which is for ever with a broker that offers none.
    id: i32,
    /// The next request's. 0 asks for a new session, and closes the old one.
    epoch: i32,
    /// Every partition to fetch from this broker.
    partitions: Vec<usize>,
    moved: Vec<usize>,
    /// The broker's copy of `partitions` is out of date.
    stale: bool,
}

impl Session {
    pub(super) fn is_empty(&self) -> bool {
        self.partitions.is_empty()
    }

    pub(super) fn add(&mut self, partition: usize) {
        self.partitions.push(partition);
        self.stale = true;
    }

    pub(super) fn retain(&mut self, keep: impl Fn(usize) -> bool) {
        let before = self.partitions.len();
        self.partitions.retain(|&partition| keep(partition));
        self.stale |= self.partitions.len() < before;
    }

    pub(super) fn note_moved(&mut self, partition: usize) {
        self.moved.push(partition);
    }

    /// Makes the next request a full one.
    pub(super) fn restart(&mut self) {
        self.stale = true;
    }

    /// The id and epoch of the next request, and its partitions.
    pub(super) fn next_request(&mut self) -> (i32, i32, impl Iterator<Item = usize>) {
        if std::mem::take(&mut self.stale) || self.id == 0 {
            self.epoch = 0;
            // Responses fill up in the order of the request, so no partition may always be last.
            self.partitions.rotate_left(1);
            self.moved.clone_from(&self.partitions);
        }
        (self.id, self.epoch, self.moved.drain(..))
    }

    pub(super) fn handle_answered(&mut self, id: i32) {
        self.id = id;
        self.epoch = self.epoch.checked_add(1).unwrap_or(1);
    }
}
