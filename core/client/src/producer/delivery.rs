//! Learning what became of a record.

use std::future::poll_fn;
use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use crate::lock::Lock;
use crate::{Result, TopicPartition};

/// Where a record was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Receipt {
    partition: TopicPartition,
    offset: i64,
}

impl Receipt {
    /// The record's topic.
    pub fn topic(&self) -> &str {
        &self.partition.topic
    }

    /// The record's partition.
    pub fn partition(&self) -> i32 {
        self.partition.partition
    }

    /// The record's offset in its partition.
    pub fn offset(&self) -> i64 {
        self.offset
    }
}

#[derive(Debug, Default)]
struct State {
    /// For runs of records, the first one's offset. There are several once a batch has been split.
    runs: Vec<(Range<u32>, Result<i64>)>,
    is_complete: bool,
    wakers: Vec<Waker>,
}

/// The fate of one batch's records. They share it, so that a record costs no allocation.
#[derive(Debug)]
pub(super) struct Outcome {
    pub partition: TopicPartition,
    state: Lock<State>,
}

impl Outcome {
    pub(super) fn new(partition: TopicPartition) -> Arc<Self> {
        Arc::new(Self { partition, state: Lock::default() })
    }

    pub(super) fn note(&self, records: Range<u32>, result: Result<i64>) {
        self.state.lock().runs.push((records, result));
    }

    /// Publishes what has been noted, which must cover every record.
    pub(super) fn complete(&self) {
        let mut state = self.state.lock();
        state.is_complete = true;
        let wakers = std::mem::take(&mut state.wakers);
        drop(state);
        wakers.into_iter().for_each(Waker::wake);
    }

    pub(super) async fn completion(&self) {
        let mut slot = None;
        poll_fn(|context| self.poll(&mut slot, context, |_| ())).await;
    }

    /// `slot` is the caller's place among the wakers.
    fn poll<T>(
        &self,
        slot: &mut Option<u32>,
        context: &Context<'_>,
        read: impl FnOnce(&State) -> T,
    ) -> Poll<T> {
        let mut state = self.state.lock();
        if state.is_complete {
            return Poll::Ready(read(&state));
        }
        match *slot {
            Some(place) => state.wakers[place as usize].clone_from(context.waker()),
            None => {
                *slot = Some(state.wakers.len() as u32);
                state.wakers.push(context.waker().clone());
            }
        }
        Poll::Pending
    }
}

/// A record on its way. Awaiting it gives the [`Receipt`]; dropping it does not stop the record.
#[derive(Debug)]
pub struct Delivery {
    outcome: Arc<Outcome>,
    index: u32,
    slot: Option<u32>,
}

impl Delivery {
    pub(super) fn new(outcome: Arc<Outcome>, index: u32) -> Self {
        Self { outcome, index, slot: None }
    }
}

impl Future for Delivery {
    type Output = Result<Receipt>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { outcome, index, slot } = self.get_mut();
        let offset = ready!(outcome.poll(slot, context, |state| {
            let run = state.runs.iter().find(|(records, _)| records.contains(index));
            let (records, result) = run.expect("a complete outcome covers every record");
            result.clone().map(|first| first + i64::from(*index - records.start))
        }))?;
        Poll::Ready(Ok(Receipt { partition: outcome.partition.clone(), offset }))
    }
}
