//! Asking the cores, any of which may be stuck, and the disk, which may be too.

use std::sync::PoisonError;
use std::time::Duration;

use futures_channel::oneshot::{self, Receiver, Sender};
use millrace_shard::groups::{GroupCommand, GroupSummary};
use millrace_shard::{Command, LogSummary};
use millrace_space::Room;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout_at};

use super::Reading;
use super::stable::Holds;
use crate::executor::{Message, Shared};

const DEADLINE: Duration = Duration::from_secs(1);

/// A question that was put, with its deadline.
type Open<T> = Option<(Receiver<T>, Instant)>;

/// Nobody is asked again before answering, so that no mailbox fills, and only the first asker
/// waits for one that is stuck.
#[derive(Debug)]
struct Question<T>(Mutex<Vec<Open<T>>>);

impl<T> Default for Question<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Question<T> {
    /// The answers of `count` parties, each of which `put` asks by its index.
    async fn ask(&self, count: usize, put: impl Fn(usize, Sender<T>)) -> Vec<Option<T>> {
        let mut all = self.0.lock().await;
        all.resize_with(count, || None);
        for (index, open) in all.iter_mut().enumerate() {
            // An answer that came late is out of date by now.
            if !open.as_mut().is_some_and(|(answer, _)| matches!(answer.try_recv(), Ok(None))) {
                let (reply, answer) = oneshot::channel();
                put(index, reply);
                *open = Some((answer, Instant::now() + DEADLINE));
            }
        }
        let mut answers = Vec::with_capacity(count);
        for (answer, deadline) in all.iter_mut().flatten() {
            answers.push(timeout_at(*deadline, answer).await.ok().and_then(Result::ok));
        }
        answers
    }

    /// A core whose mailbox is full gives no answer.
    async fn ask_cores(
        &self,
        shared: &Shared,
        message: fn(Sender<T>) -> Message,
    ) -> Vec<Option<T>> {
        let put = |core: usize, reply| drop(shared.cores[core].mailbox.offer(message(reply)));
        self.ask(shared.cores.len(), put).await
    }
}

/// For the control thread. Answers are by core.
#[derive(Debug, Default)]
pub(crate) struct Inquiries {
    readings: Question<Reading>,
    logs: Question<Vec<LogSummary>>,
    groups: Question<Vec<GroupSummary>>,
    room: Question<Option<Room>>,
    latest: std::sync::Mutex<Vec<Reading>>,
    pub(super) holds: Holds,
}

impl Inquiries {
    /// A stuck core's last answer stands in for it. Otherwise sums would fall, and look reset.
    pub(super) async fn readings(&self, shared: &Shared) -> Vec<Reading> {
        let answers = self.readings.ask_cores(shared, Message::Read).await;
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        latest.resize_with(answers.len(), Reading::default);
        for (known, answer) in latest.iter_mut().zip(answers) {
            match answer {
                Some(reading) => *known = reading,
                None => known.is_stuck = true,
            }
        }
        latest.clone()
    }

    pub(crate) async fn logs(&self, shared: &Shared) -> Vec<Option<Vec<LogSummary>>> {
        self.logs.ask_cores(shared, |reply| Message::Command(Command::Survey(reply))).await
    }

    pub(super) async fn groups(&self, shared: &Shared) -> Vec<Option<Vec<GroupSummary>>> {
        let message = |reply| Message::Command(Command::Group(GroupCommand::Summaries(reply)));
        self.groups.ask_cores(shared, message).await
    }

    /// Of the disk that holds the data directory.
    pub(super) async fn room(&self, shared: &Shared) -> Option<Room> {
        let put = |_, reply: Sender<Option<Room>>| {
            let path = shared.settings.data_dir.clone();
            tokio::task::spawn_blocking(move || reply.send(Room::at(&path)));
        };
        self.room.ask(1, put).await.pop()??
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    #[tokio::test]
    async fn one_that_is_stuck_is_asked_once_and_its_late_answer_is_not_used() {
        let (question, stuck) = (Question::default(), RefCell::new(Vec::new()));
        for round in 0..3 {
            let put = |party, reply: Sender<_>| match party {
                0 => stuck.borrow_mut().push(reply),
                _ => reply.send(round).unwrap(),
            };
            assert_eq!(question.ask(2, put).await, [None, Some(round)]);
        }
        let [late] = <[_; 1]>::try_from(stuck.take()).unwrap();
        late.send(0).unwrap();
        let answers = question.ask(2, |_, reply| reply.send(9).unwrap()).await;
        assert_eq!(answers, [Some(9), Some(9)]);
    }
}
