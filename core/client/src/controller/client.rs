//! Submitting commands, and reading the current assignment.

use tokio::sync::{Mutex, OnceCell};

use super::config::invalid;
use super::limits::check_name;
use super::reading::LedgerReader;
use super::records::Body;
use super::topics::{self, Writer};
use super::{Assignment, ControllerConfig};
use crate::{Client, ErrorKind, Result};

/// Starts and stops a cluster's tasks, and says where they are. It needs no leader to be running.
#[derive(Debug)]
pub struct TaskClient {
    client: Client,
    config: ControllerConfig,
    commands: OnceCell<Writer>,
    reader: Mutex<Option<LedgerReader>>,
}

impl TaskClient {
    /// Connects. The first command creates the topics that are missing.
    pub async fn connect(config: ControllerConfig) -> Result<Self> {
        config.check()?;
        let client = Client::connect(config.connection.clone()).await?;
        Ok(Self { client, config, commands: OnceCell::new(), reader: Mutex::new(None) })
    }

    /// Asks that `task` be kept running, which changes nothing if it is. Returns the command's
    /// offset, once it is stored: see [`Assignment::next_command`].
    pub async fn start(&self, task: &str) -> Result<i64> {
        self.submit(task, Body::Start { task: task.into() }).await
    }

    /// Asks that `task` be stopped, which changes nothing if it is. Returns as `start` does.
    pub async fn stop(&self, task: &str) -> Result<i64> {
        self.submit(task, Body::Stop { task: task.into() }).await
    }

    async fn submit(&self, task: &str, body: Body) -> Result<i64> {
        check_name("task", task).map_err(invalid)?;
        let Self { client, config, .. } = self;
        let open = || async {
            topics::prepare(client, config).await?;
            Writer::new(client, config, &config.command_topic)
        };
        let commands = self.commands.get_or_try_init(open).await?;
        commands.write(format!("{}/{task}", config.cluster), &body).await
    }

    /// The latest valid assignment, or `None` if no leader has published one.
    pub async fn assignment(&self) -> Result<Option<Assignment>> {
        let mut kept = self.reader.lock().await;
        let mut reader = match kept.take() {
            Some(reader) => reader,
            None => {
                match topics::check_partitions(&self.client, &self.config.assignment_topic).await {
                    Ok(()) => LedgerReader::new(&self.client, &self.config).await?,
                    Err(error) if error.kind() == ErrorKind::TopicNotFound => return Ok(None),
                    Err(error) => return Err(error),
                }
            }
        };
        reader.refresh().await?;
        Ok(kept.insert(reader).ledger.assignment().map(Assignment::of))
    }
}
