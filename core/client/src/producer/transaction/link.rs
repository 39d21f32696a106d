//! A private connection to a coordinator, wherever that moves.

use millrace_protocol::ErrorCode;

use crate::client::Coordinated;
use crate::connection::Connection;
use crate::lock::Lock;
use crate::{Client, Error, Result};

#[derive(Debug)]
pub(super) struct Link {
    kind: Coordinated,
    pub key: String,
    /// It outlives a call that is dropped, so the abort that follows cannot overtake that call.
    connection: Lock<Option<Connection>>,
}

impl Link {
    pub(super) fn new(kind: Coordinated, key: String) -> Self {
        Self { kind, key, connection: Lock::default() }
    }

    pub(super) async fn connection(&self, client: &Client) -> Result<Connection> {
        if let Some(connection) = self.connection.lock().clone().filter(Connection::is_open) {
            return Ok(connection);
        }
        let dialled = client.dial(client.find_coordinator(self.kind, &self.key).await?).await?;
        let mut slot = self.connection.lock();
        slot.take_if(|connection| !connection.is_open());
        Ok(slot.get_or_insert(dialled).clone())
    }

    /// After a call has failed, finds the coordinator anew if it may have moved.
    pub(super) fn note(&self, error: &Error) {
        if error.is_retriable() && !is_busy(error) {
            *self.connection.lock() = None;
        }
    }
}

/// Whether the right coordinator did nothing, and asks for patience.
pub(super) fn is_busy(error: &Error) -> bool {
    matches!(
        error.kafka_code().map(ErrorCode),
        Some(ErrorCode::CONCURRENT_TRANSACTIONS | ErrorCode::COORDINATOR_LOAD_IN_PROGRESS)
    )
}
