//! The loop: poll, print, and only then commit.

use std::io::{self, Write};
use std::pin::pin;
use std::time::Duration;

use millrace_client::{Consumer, Message, TopicPartition};

use super::member::Member;
use super::range::Offsets;
use super::render::Render;
use crate::cli::Failure;
use crate::cli::output::{self, Out};
use crate::cli::stop::Stop;

/// A position can reach the end with no message, so the way there is checked often.
const POLL_TO_END: Duration = Duration::from_millis(20);
const POLL_FOLLOWING: Duration = Duration::from_millis(500);
/// How long a write may still take after a signal. Its reader may never take it.
const LAST_WRITE: Duration = Duration::from_secs(1);

pub(super) struct Session<'a> {
    pub consumer: Consumer,
    pub member: Option<Member>,
    /// `None` when following.
    pub ends: Option<Offsets>,
    /// How many messages may still be printed.
    pub left: Option<u64>,
    pub render: &'a Render,
    pub stop: Stop,
}

impl Session<'_> {
    pub(super) async fn run(mut self) -> Result<(), Failure> {
        let outcome = self.read().await;
        let closed = self.consumer.close().await;
        outcome.and(closed.map_err(Failure::from))
    }

    async fn read(&mut self) -> Result<(), Failure> {
        let wait = if self.ends.is_some() { POLL_TO_END } else { POLL_FOLLOWING };
        let is_terminal = Out::new().is_terminal();
        let mut closed = pin!(output::closed());
        while !self.is_done().await? {
            let messages = tokio::select! {
                biased;
                () = self.stop.requested() => return self.interrupted(),
                () = &mut closed => return Ok(()),
                messages = self.consumer.poll(wait) => messages?,
            };
            let (text, withheld) = self.select(&messages, is_terminal)?;
            let mut written = pin!(write(text));
            let is_stopped = tokio::select! {
                biased;
                result = &mut written => result.map(|()| false)?,
                () = self.stop.requested() => match tokio::time::timeout(LAST_WRITE, written).await {
                    Ok(result) => result.map(|()| true)?,
                    Err(_) => return self.interrupted(),
                },
            };
            if let Some(member) = &mut self.member {
                member.commit(&mut self.consumer, withheld).await?;
            }
            if is_stopped {
                return self.interrupted();
            }
        }
        Ok(())
    }

    /// The text to print, and for each partition the first message that is left out of it.
    fn select(
        &mut self,
        messages: &[Message],
        is_terminal: bool,
    ) -> io::Result<(Vec<u8>, Offsets)> {
        let (mut text, mut withheld) = (Vec::new(), Offsets::new());
        for run in messages.chunk_by(|a, b| a.topic_partition() == b.topic_partition()) {
            let partition = run[0].topic_partition();
            let end = self.end(partition);
            for message in run {
                if message.offset() >= end || self.left == Some(0) {
                    withheld.entry(partition.clone()).or_insert(message.offset());
                    break;
                }
                self.render.append(&mut text, message, is_terminal)?;
                self.left = self.left.map(|left| left - 1);
            }
        }
        Ok((text, withheld))
    }

    /// A partition that was added since the start had no messages then.
    fn end(&self, partition: &TopicPartition) -> i64 {
        self.ends.as_ref().map_or(i64::MAX, |ends| ends.get(partition).copied().unwrap_or(0))
    }

    /// It goes by positions and not by messages: the last offsets may be compacted away, aborted, or a
    /// transaction's marker.
    async fn is_done(&mut self) -> Result<bool, Failure> {
        if self.left == Some(0) {
            return Ok(true);
        }
        if self.ends.is_none() || self.member.as_ref().is_some_and(|member| !member.is_assigned()) {
            return Ok(false);
        }
        for partition in self.consumer.assignment() {
            if self.consumer.position(&partition).await? < self.end(&partition) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// A signal is how following ends. Otherwise the output is incomplete, and a script must know.
    fn interrupted(&self) -> Result<(), Failure> {
        match self.ends {
            Some(_) => Err(Failure::new("interrupted before the end")),
            None => Ok(()),
        }
    }
}

/// Another thread writes, so that heartbeats and signals go on while the reader is slow.
async fn write(text: Vec<u8>) -> io::Result<()> {
    if text.is_empty() {
        return Ok(());
    }
    let writing = tokio::task::spawn_blocking(move || {
        let mut out = Out::new();
        out.write_all(&text)?;
        out.flush()
    });
    writing.await?
}
