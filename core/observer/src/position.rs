//! Where a follower of the metadata stands in the stream of changes.

use std::fmt;

use millrace_metadata::Version;
use millrace_metadata::message::Term;
use serde::{Deserialize, Serialize};

/// The leading observer's term, and the metadata's version. Versions do not start again with a
/// term, so neither half ever falls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub term: u64,
    pub sequence: Version,
}

impl Position {
    pub(crate) fn new((term, _): Term, sequence: Version) -> Self {
        Self { term, sequence }
    }

    pub(crate) fn is_behind(self, seen: Self) -> bool {
        self.term < seen.term || self.sequence < seen.sequence
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({}, {})", self.term, self.sequence)
    }
}
