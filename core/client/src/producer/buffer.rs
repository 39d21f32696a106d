//! Where callers leave records for the sender, and the count of what is unacknowledged.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use millrace_protocol::batch::{BatchBuilder, HEADER_BYTES};
use rustc_hash::FxHashMap;
use tokio::time::Instant;

use super::delivery::Outcome;
use super::transaction::Scope;
use super::{Delivery, ProducerConfig, Record, partitioner};
use crate::client::TopicView;
use crate::{Error, Result, TopicPartition};

/// What a batch costs besides its bytes, so that the limit also bounds many tiny ones.
const BOOKKEEPING_BYTES: usize = 512;

/// A partition, with its topic as an index into [`Buffer::topics`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Key {
    pub topic: usize,
    pub partition: i32,
}

/// A batch that may still take records.
#[derive(Debug)]
pub(super) struct Draft {
    /// Drafts are numbered as they are opened.
    pub serial: u64,
    pub opened: Instant,
    pub builder: BatchBuilder,
    outcome: Arc<Outcome>,
    has_detached: bool,
}

#[derive(Debug, Default)]
struct Slot {
    draft: Option<Draft>,
    /// The last batch's size, as a guess at the next one's.
    last_bytes: usize,
}

#[derive(Debug)]
pub(super) struct Topic {
    pub view: Arc<TopicView>,
    pub looked_up: Instant,
    turn: usize,
    slots: Vec<Slot>,
}

/// A draft that is not yet wholly settled.
#[derive(Debug)]
struct Account {
    outcome: Arc<Outcome>,
    bytes: usize,
    unsettled_records: usize,
    has_detached: bool,
}

/// Why a record cannot be taken now.
#[derive(Debug)]
pub(super) enum Obstacle {
    UnknownTopic,
    /// The topic may have grown since it was looked up.
    UnknownPartition(Error),
    Full,
    Closed(Error),
}

#[derive(Debug, Default)]
pub(super) struct Buffer {
    by_name: FxHashMap<Arc<str>, usize>,
    pub topics: Vec<Topic>,
    /// Partitions in which a draft has been opened since the sender looked.
    pub touched: Vec<Key>,
    pub full: Vec<(Key, Draft)>,
    accounts: BTreeMap<u64, Account>,
    bytes: usize,
    next_serial: u64,
    flush_below: u64,
    /// Callers that wait for room. Later ones queue behind them, or a large record would starve.
    pub waiters: usize,
    /// Of a record whose caller may not be looking.
    pub first_failure: Option<Error>,
    pub closed: Option<Error>,
    /// Every handle is gone, so the sender ends once the buffer is empty.
    pub is_abandoned: bool,
    /// Only a transactional producer has one.
    pub scope: Option<Scope>,
}

impl Buffer {
    pub(super) fn learn(&mut self, view: Arc<TopicView>) {
        let looked_up = Instant::now();
        let index = *self.by_name.entry(view.name.clone()).or_insert_with(|| {
            // Short-lived producers would otherwise all fill partition 0.
            let turn = fastrand::usize(..view.partitions.len());
            self.topics.push(Topic { view: view.clone(), looked_up, turn, slots: Vec::new() });
            self.topics.len() - 1
        });
        let topic = &mut self.topics[index];
        // Slots never go: a topic made anew with fewer partitions may still have drafts in them.
        topic.slots.resize_with(topic.slots.len().max(view.partitions.len()), Slot::default);
        (topic.view, topic.looked_up) = (view, looked_up);
    }

    /// Adds a record of at most `bytes`, and says whether the sender must hear of it.
    pub(super) fn append(
        &mut self,
        record: &Record,
        bytes: usize,
        is_detached: bool,
        config: &ProducerConfig,
    ) -> Result<(Delivery, bool), Obstacle> {
        if let Some(error) = self.closed.as_ref().or(self.doom()) {
            return Err(Obstacle::Closed(error.clone()));
        }
        let index = *self.by_name.get(&record.topic).ok_or(Obstacle::UnknownTopic)?;
        if self.bytes > 0 && self.bytes + bytes > config.buffer_bytes {
            return Err(Obstacle::Full);
        }
        let Topic { view, turn, slots, .. } = &mut self.topics[index];
        let partition = partitioner::choose(record, config.partitioner.as_deref(), view, *turn);
        view.partition(partition).map_err(Obstacle::UnknownPartition)?;
        if record.key.is_none() && record.partition.is_none() {
            *turn = partition as usize + 1;
        }

        let (key, slot) = (Key { topic: index, partition }, &mut slots[partition as usize]);
        if let Some(draft) = slot.draft.take_if(|it| it.builder.size() + bytes > config.batch_bytes)
        {
            slot.last_bytes = draft.builder.size();
            self.full.push((key, draft));
        }
        let is_new = slot.draft.is_none();
        let draft = slot.draft.get_or_insert_with(|| {
            let outcome = Outcome::new(TopicPartition::new(view.name.clone(), partition));
            let (serial, guess) = (self.next_serial, slot.last_bytes.min(config.batch_bytes));
            self.next_serial += 1;
            self.bytes += BOOKKEEPING_BYTES + HEADER_BYTES;
            self.touched.push(key);
            let account = Account {
                outcome: outcome.clone(),
                bytes: 0,
                unsettled_records: 0,
                has_detached: false,
            };
            self.accounts.insert(serial, account);
            let builder = BatchBuilder::with_capacity(HEADER_BYTES + bytes + guess);
            Draft { serial, opened: Instant::now(), builder, outcome, has_detached: false }
        });
        let delivery = Delivery::new(draft.outcome.clone(), draft.builder.record_count() as u32);
        let before = draft.builder.size();
        record.write(&mut draft.builder);
        self.bytes += draft.builder.size() - before;
        draft.has_detached |= is_detached;
        Ok((delivery, is_new))
    }

    /// Why the open transaction cannot commit.
    pub(super) fn doom(&self) -> Option<&Error> {
        self.scope.as_ref()?.failure.as_ref()
    }

    /// A record's failure is also that of its transaction.
    fn blame(&mut self, error: Error) -> Error {
        match &mut self.scope {
            Some(scope) => scope.fail(error),
            None => error,
        }
    }

    pub(super) fn draft(&self, key: Key) -> Option<&Draft> {
        self.topics[key.topic].slots[key.partition as usize].draft.as_ref()
    }

    pub(super) fn take_draft(&mut self, key: Key) -> Option<Draft> {
        let slot = &mut self.topics[key.topic].slots[key.partition as usize];
        slot.draft.take().inspect(|draft| slot.last_bytes = draft.builder.size())
    }

    /// Records the final size of a draft that the sender has taken.
    pub(super) fn seal(&mut self, draft: &Draft) {
        let account = self.accounts.get_mut(&draft.serial).expect("a draft has an account");
        account.bytes = BOOKKEEPING_BYTES + draft.builder.size();
        account.unsettled_records = draft.builder.record_count() as usize;
        account.has_detached = draft.has_detached;
    }

    /// Whether somebody waits for this draft, so that it should not wait for more records.
    pub(super) fn is_urgent(&self, draft: &Draft) -> bool {
        draft.serial < self.flush_below || self.waiters > 0 || self.is_abandoned
    }

    /// Makes every draft urgent, and gives all that is unsettled.
    pub(super) fn begin_flush(&mut self) -> Vec<Arc<Outcome>> {
        self.flush_below = self.next_serial;
        self.accounts.values().map(|account| account.outcome.clone()).collect()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.accounts.is_empty()
    }

    /// Gives some records of a sealed draft their result.
    pub(super) fn settle(&mut self, serial: u64, records: Range<u32>, result: Result<i64>) {
        let result = result.map_err(|error| self.blame(error));
        let account = self.accounts.get_mut(&serial).expect("records are settled once");
        if let (Err(error), true) = (&result, account.has_detached) {
            self.first_failure.get_or_insert_with(|| error.clone());
        }
        account.unsettled_records -= records.len();
        account.outcome.note(records, result);
        if account.unsettled_records == 0 {
            account.outcome.complete();
            self.bytes -= account.bytes;
            self.accounts.remove(&serial);
        }
    }

    /// Fails all that is unsettled, and all that comes later.
    pub(super) fn close(&mut self, error: &Error) {
        let error = self.blame(error.clone());
        for account in std::mem::take(&mut self.accounts).into_values() {
            self.first_failure.get_or_insert_with(|| error.clone());
            account.outcome.note(0..u32::MAX, Err(error.clone()));
            account.outcome.complete();
        }
        self.closed = Some(error);
    }
}
