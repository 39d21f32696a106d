//! What a directory's logs are called. Only an inspection needs it: a broker asks the observers.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::StorageError;
use crate::envelope::{self, Stored};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Label {
    pub topic: Arc<str>,
    pub partition: i32,
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.topic, self.partition)
    }
}

/// The logs that a broker was assigned at one moment, empty ones included.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Catalog {
    /// A log that is not listed was deleted if its id is below this, and else is newer than the list.
    pub next_id: u64,
    pub logs: Vec<(u64, Label)>,
}

impl Stored for Catalog {
    const MAGIC: [u8; 4] = *b"MRca";
}

impl Catalog {
    pub fn encode(&self) -> Vec<u8> {
        envelope::seal(self)
    }

    /// `None` if the file is damaged.
    pub fn decode(data: &[u8], path: &Path) -> Result<Option<Self>, StorageError> {
        envelope::unseal(data, path)
    }
}
