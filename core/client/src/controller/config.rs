//! The settings of a cluster's leaders, workers and clients.

use std::time::Duration;

use super::limits::{LEASES, check_name};
use crate::{ClientConfig, Error, ErrorKind, Result};

/// Which cluster of tasks to take part in, and how. Only its name and topics have to be the same
/// in all of its processes.
#[derive(Clone, Debug)]
pub struct ControllerConfig {
    pub(super) connection: ClientConfig,
    pub(super) cluster: String,
    pub(super) command_topic: String,
    pub(super) assignment_topic: String,
    pub(super) control_topic: String,
    pub(super) tick_interval: Duration,
    pub(super) session_timeout: Duration,
    pub(super) lease: Duration,
    pub(super) stop_timeout: Duration,
}

impl ControllerConfig {
    /// `connection` is the bootstrap addresses, or a whole [`ClientConfig`]. `cluster` is also the
    /// leaders' consumer group, and keeps clusters apart that share topics.
    pub fn new(connection: impl Into<ClientConfig>, cluster: impl Into<String>) -> Self {
        let cluster = cluster.into();
        Self {
            connection: connection.into(),
            command_topic: format!("{cluster}-commands"),
            assignment_topic: format!("{cluster}-assignments"),
            control_topic: format!("{cluster}-control"),
            cluster,
            tick_interval: Duration::from_millis(250),
            session_timeout: Duration::from_secs(10),
            lease: Duration::from_secs(15),
            stop_timeout: Duration::from_secs(5),
        }
    }

    /// The topic of start and stop commands. The default is `CLUSTER-commands`.
    #[must_use]
    pub fn command_topic(self, name: impl Into<String>) -> Self {
        Self { command_topic: name.into(), ..self }
    }

    /// The topic of claims and assignments. The default is `CLUSTER-assignments`.
    #[must_use]
    pub fn assignment_topic(self, name: impl Into<String>) -> Self {
        Self { assignment_topic: name.into(), ..self }
    }

    /// The topic of workers' heartbeats. The default is `CLUSTER-control`.
    #[must_use]
    pub fn control_topic(self, name: impl Into<String>) -> Self {
        Self { control_topic: name.into(), ..self }
    }

    /// How often a leader decides. The default is 250 ms.
    #[must_use]
    pub fn tick_interval(self, tick_interval: Duration) -> Self {
        Self { tick_interval, ..self }
    }

    /// How long the group waits for a silent leader before it picks another. The default is 10 s.
    #[must_use]
    pub fn session_timeout(self, session_timeout: Duration) -> Self {
        Self { session_timeout, ..self }
    }

    /// How long after it sent its last echoed heartbeat a worker has ended all of its tasks: from
    /// 500 ms to 10 minutes, and 15 s by default. A leader learns it from the worker, and waits a
    /// quarter longer.
    #[must_use]
    pub fn lease(self, lease: Duration) -> Self {
        Self { lease, ..self }
    }

    /// How long a worker gives a task to stop. It is the last part of the lease, and at most half
    /// of it. The default is 5 s.
    #[must_use]
    pub fn stop_timeout(self, stop_timeout: Duration) -> Self {
        Self { stop_timeout, ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        check_name("cluster", &self.cluster).map_err(invalid)?;
        let Self { command_topic, assignment_topic, control_topic, .. } = self;
        if command_topic == control_topic
            || [command_topic, control_topic].contains(&assignment_topic)
        {
            return Err(invalid("the command, assignment and control topics must differ".into()));
        }
        if self.tick_interval.is_zero() {
            return Err(invalid("the tick interval is zero".into()));
        }
        Ok(())
    }

    pub(super) fn check_lease(&self) -> Result<()> {
        let Self { lease, stop_timeout, .. } = *self;
        if !LEASES.contains(&lease) {
            let (least, most) = (LEASES.start(), LEASES.end());
            return Err(invalid(format!("the lease must be {least:?} to {most:?}, not {lease:?}")));
        }
        if stop_timeout > lease / 2 {
            return Err(invalid(format!(
                "the stop timeout, {stop_timeout:?}, is more than half of the lease, {lease:?}"
            )));
        }
        Ok(())
    }
}

pub(super) fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidArgument, message)
}
