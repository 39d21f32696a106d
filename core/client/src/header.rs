//! A record's headers.

use bytes::Bytes;

/// A named value that travels with a record. Keys may repeat, and their order is kept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    key: String,
    value: Option<Bytes>,
}

impl Header {
    /// A header with a value, which may be empty.
    pub fn new(key: impl Into<String>, value: impl Into<Bytes>) -> Self {
        Self { key: key.into(), value: Some(value.into()) }
    }

    /// A header with no value.
    pub fn null(key: impl Into<String>) -> Self {
        Self { key: key.into(), value: None }
    }

    /// The header's name.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// The header's value, unless it is null.
    pub fn value(&self) -> Option<&Bytes> {
        self.value.as_ref()
    }
}
