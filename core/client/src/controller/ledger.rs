//! What a reader knows of the assignment topic.
//!
//! An assignment is valid if the last claim before it is its own. The log's order decides that,
//! so every reader agrees.

use std::collections::BTreeMap;

use super::limits::MAX_KEYS;
use super::records::{Snapshot, Token};

#[derive(Debug)]
pub(super) enum Entry {
    Claim { key: String },
    Assignment { key: String, snapshot: Snapshot },
    Tombstone { key: String },
}

#[derive(Debug, Default)]
pub(super) struct Ledger {
    position: i64,
    /// Forgotten at a gap. Compaction may have taken a claim from it, which makes a deposed
    /// leader's assignment look valid; what corrects that lies before any end learned afterwards.
    end: Option<i64>,
    token: Option<Token>,
    assignment: Option<Snapshot>,
    keys: BTreeMap<String, Token>,
}

impl Ledger {
    pub(super) fn position(&self) -> i64 {
        self.position
    }

    /// `end` must have been asked for after the last record was handled.
    pub(super) fn handle_end(&mut self, end: i64) {
        self.end = Some(end);
    }

    /// There is no record left before `position`.
    pub(super) fn handle_position(&mut self, position: i64) {
        if position > self.position {
            (self.position, self.end) = (position, None);
        }
    }

    /// `entry` is `None` for a record that is not this cluster's.
    pub(super) fn handle_record(&mut self, offset: i64, entry: Option<Entry>) {
        if offset < self.position {
            return;
        }
        self.handle_position(offset);
        self.position = offset + 1;
        match entry {
            Some(Entry::Claim { key }) => {
                self.token = Some(Token(offset));
                self.remember(key, Token(offset));
            }
            Some(Entry::Assignment { key, snapshot }) => {
                self.remember(key, snapshot.token);
                if self.token == Some(snapshot.token) {
                    self.assignment = Some(snapshot);
                }
            }
            Some(Entry::Tombstone { key }) => _ = self.keys.remove(&key),
            None => {}
        }
    }

    fn remember(&mut self, key: String, token: Token) {
        if self.keys.len() < MAX_KEYS {
            self.keys.insert(key, token);
        }
    }

    pub(super) fn needs_end(&self) -> bool {
        self.end.is_none()
    }

    /// Only then may anything below be acted on.
    pub(super) fn is_caught_up(&self) -> bool {
        self.end.is_some_and(|end| self.position >= end)
    }

    /// The last claim.
    pub(super) fn token(&self) -> Option<Token> {
        self.token
    }

    /// The last valid assignment, which may be from before the last claim.
    pub(super) fn assignment(&self) -> Option<&Snapshot> {
        self.assignment.as_ref()
    }

    /// What is of no more use once `token` has a valid assignment.
    pub(super) fn keys_before(&self, token: Token) -> Vec<String> {
        self.keys.iter().filter(|(_, of)| **of < token).map(|(key, _)| key.clone()).collect()
    }
}
