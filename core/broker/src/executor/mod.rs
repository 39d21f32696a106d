//! One pinned executor per core, and what its tasks share.

mod budget;
mod cold;
mod core;
mod driver;
mod mailbox;
mod missed;
mod poller;
mod pool;
mod threads;
mod timers;

use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use futures_channel::oneshot;
use futures_util::future::join_all;
use millrace_coordinator::Room;
use millrace_metadata::{BrokerEpoch, BrokerId, ClusterId, CoreId, ReplicaId, Version};
use millrace_observer::{Admin, Link};
use millrace_protocol::{LeaderEpoch, Offset};
use millrace_shard::Command;
use tokio::sync::{mpsc, watch};

pub(crate) use self::budget::{Budget, Permit};
pub(crate) use self::core::Core;
use self::mailbox::Mailbox;
pub(crate) use self::mailbox::Message;
pub(crate) use self::poller::{Poller, Watch};
pub(crate) use self::pool::Pool;
pub(crate) use self::threads::{Cores, Recovered};
pub(crate) use self::timers::Timer;
use crate::Settings;
use crate::connection::Entrance;
use crate::disk::LocalDisk;
use crate::limits::Shares;
use crate::metrics::Inquiries;
use crate::peers::Dialer;
use crate::startup::machine::Resources;

/// A core whose timer has not run for this long is stuck.
const STUCK: Duration = Duration::from_millis(800);
/// Observers' connections to the client port that wait for the control thread. More are closed.
const WAITING_CALLS: usize = 8;

/// All that the cores and the control thread have in common.
#[derive(Debug)]
pub(crate) struct Shared {
    pub cluster_id: ClusterId,
    pub broker: BrokerId,
    pub broker_epoch: BrokerEpoch,
    /// Connections to the client port that speak the internal protocol.
    pub calls: mpsc::Sender<TcpStream>,
    pub began: Instant,
    pub admin: Admin,
    /// The version of the metadata that every core has.
    pub published: watch::Sender<Version>,
    pub cores: Vec<CoreHandle>,
    pub disk: LocalDisk,
    pub shares: Shares,
    pub settings: Settings,
    pub max_connections: usize,
    pub entrance: Arc<Entrance>,
    pub dialer: Dialer,
    pub inquiries: Inquiries,
}

/// A core, seen from outside.
#[derive(Debug, Default)]
pub(crate) struct CoreHandle {
    pub mailbox: Mailbox,
    pub connections: AtomicUsize,
    /// When its timer last ran, in milliseconds since the broker began.
    pulse: AtomicU64,
}

impl Shared {
    pub(crate) fn new(
        settings: &Settings,
        resources: &Resources,
        link: &Link,
        disk: LocalDisk,
        entrance: Arc<Entrance>,
    ) -> (Self, mpsc::Receiver<TcpStream>) {
        let (calls, called) = mpsc::channel(WAITING_CALLS);
        let (shares, mut settings) = (Shares::of(resources.core_memory_bytes), settings.clone());
        settings.groups.room = Room::new(resources.cpus.len() * shares.state_bytes());
        let shared = Self {
            cluster_id: link.cluster_id(),
            broker_epoch: link.broker_epoch(),
            calls,
            began: Instant::now(),
            broker: link.broker_id(),
            admin: link.admin(),
            published: watch::Sender::new(link.cluster().borrow().version()),
            cores: resources.cpus.iter().map(|_| CoreHandle::default()).collect(),
            disk,
            shares,
            settings,
            max_connections: resources.connections,
            entrance,
            dialer: Dialer::new(link.trust()),
            inquiries: Inquiries::default(),
        };
        (shared, called)
    }

    fn note_pulse(&self, core: CoreId, now: Instant) {
        let milliseconds = now.saturating_duration_since(self.began).as_millis() as u64;
        self.cores[usize::from(core.0)].pulse.store(milliseconds, Ordering::Relaxed);
    }

    /// A broker with a stuck core must stop its heartbeats, so that its partitions move.
    pub(crate) fn are_cores_responsive(&self) -> bool {
        self.have_cores_run_within(STUCK)
    }

    pub(crate) fn have_cores_run_within(&self, time: Duration) -> bool {
        let since = self.began.elapsed().saturating_sub(time).as_millis() as u64;
        self.cores.iter().all(|core| core.pulse.load(Ordering::Relaxed) >= since)
    }

    /// From the control thread: a replica's last epoch and the end of what it has synced.
    pub(crate) async fn log_end(
        &self,
        core: CoreId,
        replica: ReplicaId,
    ) -> Option<(LeaderEpoch, Offset)> {
        let (reply, answer) = oneshot::channel();
        let message = Message::Command(Command::LogEnd(replica, reply));
        self.cores.get(usize::from(core.0))?.mailbox.deliver(message).await;
        answer.await.ok()?
    }

    /// From the control thread: returns their answers once every core has acted on its message.
    pub(crate) async fn ask_every_core<T>(
        &self,
        message: impl Fn(oneshot::Sender<T>) -> Message,
    ) -> Vec<T> {
        let mut answers = Vec::new();
        for core in &self.cores {
            let (done, answer) = oneshot::channel();
            core.mailbox.deliver(message(done)).await;
            answers.push(answer);
        }
        join_all(answers).await.into_iter().flatten().collect()
    }
}
