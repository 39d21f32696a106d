//! A consumer's part in transactions: giving them its offsets, and going back after an abort.

use super::config::invalid;
use super::{Consumer, no_group};
use crate::{Error, ErrorKind, Result, TopicPartition};

/// Offsets, with what their group's coordinator fences them by.
#[derive(Debug)]
pub(crate) struct GroupOffsets {
    pub group: String,
    pub generation: i32,
    pub member: String,
    pub offsets: Vec<(TopicPartition, i64)>,
}

/// Messages that were handed out, and whose offsets no transaction has been given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Uncovered {
    None,
    Some,
    /// A rebalance has come since, so they will be read again. The coordinator cannot refuse a
    /// transaction that was made from them, since it sees only the new generation.
    Forfeited,
}

impl Consumer {
    /// Moves every partition back to the group's committed offset, as is needed after a
    /// transaction that did not commit. One that has none goes to where it was first read from, or
    /// last sought to.
    ///
    /// It waits for a transaction that holds offsets of these partitions to end. If it fails or is
    /// dropped, nothing has moved.
    pub async fn rewind(&mut self) -> Result<()> {
        let group = self.config.group.as_deref().ok_or_else(no_group)?;
        let partitions = self.assignment();
        let committed = self.client.stable_offsets(group, &partitions).await?;
        self.buffer.rewind(&committed);
        self.uncovered = Uncovered::None;
        Ok(())
    }

    /// The given offsets, or else every position.
    pub(crate) async fn offsets_to_send(
        &mut self,
        given: Option<Vec<(TopicPartition, i64)>>,
    ) -> Result<GroupOffsets> {
        let group = self.config.group.clone().ok_or_else(no_group)?;
        if self.config.auto_commit.is_some() {
            return Err(invalid("a transaction's consumer must be made with auto_commit(None)"));
        }
        if self.uncovered == Uncovered::Forfeited {
            let message = "the group has rebalanced since messages were read: abort, and rewind";
            return Err(Error::new(ErrorKind::Rebalanced, message));
        }
        let commit = match given {
            Some(offsets) => self.checked(offsets)?,
            None => self.positions()?,
        };
        let offsets = self.client.retrying(|| commit.current(&self.client)).await?;
        self.uncovered = Uncovered::None;
        let generation = commit.generation;
        Ok(GroupOffsets { group, generation: generation.id, member: generation.member, offsets })
    }
}
