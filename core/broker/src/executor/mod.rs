//! One pinned executor per core, and what its tasks share.

mod budget;
mod core;
mod driver;
mod mailbox;
mod threads;
mod timers;

use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use futures_channel::oneshot;
use millrace_metadata::{BrokerId, Version};
use millrace_observer::{Admin, Link};
use tokio::sync::watch;

pub(crate) use self::budget::{Budget, Permit};
pub(crate) use self::core::Core;
use self::mailbox::Mailbox;
pub(crate) use self::mailbox::Message;
pub(crate) use self::threads::Cores;
pub(crate) use self::timers::Timer;
use crate::Settings;
use crate::disk::LocalDisk;
use crate::limits::Shares;
use crate::startup::machine::Resources;

/// All that the cores and the control thread have in common.
#[derive(Debug)]
pub(crate) struct Shared {
    pub broker: BrokerId,
    pub admin: Admin,
    /// The version of the metadata that every core has.
    pub published: watch::Sender<Version>,
    pub cores: Vec<CoreHandle>,
    pub disk: LocalDisk,
    pub shares: Shares,
    pub default_partitions: i32,
    pub idle_timeout: Duration,
}

/// A core, seen from outside.
#[derive(Debug, Default)]
pub(crate) struct CoreHandle {
    pub mailbox: Mailbox,
    pub connections: AtomicUsize,
}

impl Shared {
    pub(crate) fn new(
        settings: &Settings,
        resources: &Resources,
        link: &Link,
        disk: LocalDisk,
    ) -> Self {
        Self {
            broker: link.broker_id(),
            admin: link.admin(),
            published: watch::Sender::new(link.cluster().borrow().version()),
            cores: resources.cpus.iter().map(|_| CoreHandle::default()).collect(),
            disk,
            shares: Shares::of(resources.core_memory_bytes),
            default_partitions: settings.partitions,
            idle_timeout: settings.idle_timeout,
        }
    }

    /// From the control thread: returns once every core has acted on its message.
    pub(crate) async fn ask_every_core(&self, message: impl Fn(oneshot::Sender<()>) -> Message) {
        let mut answers = Vec::new();
        for core in &self.cores {
            let (done, answer) = oneshot::channel();
            core.mailbox.deliver(message(done)).await;
            answers.push(answer);
        }
        for answer in answers {
            let _ = answer.await;
        }
    }
}
