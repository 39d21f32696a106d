//! A private connection to a group's coordinator, wherever that moves.

use std::time::Duration;

use millrace_protocol::{ErrorCode, Request};

use crate::connection::{Call, Connection};
use crate::error::check;
use crate::{Client, Error, ErrorKind, Result};

/// How often a request that may wait for minutes makes sure that it waits at the right broker.
const DOUBT_INTERVAL: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub(super) struct Coordinator {
    pub client: Client,
    pub group: String,
    link: Option<(i32, Connection)>,
}

impl Coordinator {
    pub(super) fn new(client: Client, group: String) -> Self {
        Self { client, group, link: None }
    }

    /// One attempt. If it fails or is dropped, the next one finds the coordinator anew.
    pub(super) async fn call<R: Request>(
        &mut self,
        request: &R,
        wait: Duration,
    ) -> Result<R::Response> {
        let (broker, connection) = match self.link.take().filter(|(_, it)| it.is_open()) {
            Some(link) => link,
            None => {
                let broker = self.client.coordinator(&self.group).await?;
                (broker, self.client.dial(broker).await?)
            }
        };
        let response = tokio::select! {
            response = connection.send_with(request, Call { wait, ..Call::default() }) => response?,
            error = self.moves_from(broker) => return Err(error),
        };
        self.link = Some((broker, connection));
        Ok(response)
    }

    pub(super) fn check(&mut self, code: ErrorCode) -> Result<()> {
        if matches!(code, ErrorCode::NOT_COORDINATOR | ErrorCode::COORDINATOR_NOT_AVAILABLE) {
            self.link = None;
        }
        check(code, format_args!("group {}", self.group), None)
    }

    async fn moves_from(&self, broker: i32) -> Error {
        loop {
            tokio::time::sleep(DOUBT_INTERVAL).await;
            if self.client.coordinator(&self.group).await.is_ok_and(|now| now != broker) {
                let message = format!("the coordinator of group {} has moved", self.group);
                return Error::new(ErrorKind::Unavailable, message);
            }
        }
    }
}
