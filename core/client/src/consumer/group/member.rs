//! The task that keeps a consumer in its group.

use std::collections::BTreeSet;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use millrace_protocol::ErrorCode;
use millrace_protocol::messages::leave_group::MemberIdentity;
use millrace_protocol::messages::{HeartbeatRequest, LeaveGroupRequest};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::coordinator::Coordinator;
use super::join::{Census, Joined, census, check_allowed, join};
use super::{Committer, Generation, Pulse, Standing, Wishes};
use crate::Client;
use crate::backoff::Backoff;
use crate::consumer::ConsumerConfig;
use crate::consumer::place::starts;

/// A member hears of a rebalance from a heartbeat, so this is also how long one may take to begin.
const MAX_HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// How often a leader looks for topics that have appeared, grown or gone, in heartbeats.
const CENSUS_HEARTBEATS: u32 = 3;
/// Keeps an application that ignores a final error from flooding the coordinator.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(500);

pub(super) struct Member {
    coordinator: Coordinator,
    /// Empty while the coordinator does not know this member.
    id: String,
    /// The last subscription in which no topic was forbidden.
    allowed: BTreeSet<String>,
    application: Application,
}

/// What a round shares among its concurrent parts.
struct Application {
    client: Client,
    config: ConsumerConfig,
    committer: Committer,
    wishes: watch::Receiver<Wishes>,
    standing: watch::Sender<(u64, Standing)>,
    pulse: Arc<Pulse>,
    round: u64,
}

impl Member {
    pub(super) fn new(
        client: &Client,
        config: &ConsumerConfig,
        committer: &Committer,
        wishes: watch::Receiver<Wishes>,
        standing: watch::Sender<(u64, Standing)>,
        pulse: Arc<Pulse>,
    ) -> Self {
        let (client, config, committer) = (client.clone(), config.clone(), committer.clone());
        Self {
            coordinator: Coordinator::new(client.clone(), config.group.clone().unwrap_or_default()),
            id: String::new(),
            allowed: BTreeSet::new(),
            application: Application {
                client,
                config,
                committer,
                wishes,
                standing,
                pulse,
                round: 0,
            },
        }
    }

    pub(super) async fn run(mut self) {
        let mut wishes = self.application.wishes.clone();
        tokio::select! {
            () = self.rounds() => {}
            () = async { while wishes.changed().await.is_ok() {} } => {}
        }
        let patience = self.application.client.config().request_timeout;
        let _ = timeout(patience, self.application.committer.settle()).await;
        self.leave().await;
    }

    async fn rounds(&mut self) {
        loop {
            self.application.release().await;
            self.application.round += 1;
            self.round().await;
        }
    }

    async fn round(&mut self) {
        let application = &self.application;
        let topics = application.wishes.borrow().topics.clone();
        let joined = async {
            if self.allowed != topics {
                check_allowed(&application.client, &topics).await?;
                self.allowed = topics.clone();
            }
            join(&mut self.coordinator, &application.config, &mut self.id, &topics).await
        };
        let joined = match joined.await {
            Ok(joined) => joined,
            Err(error) => {
                application.tell(Standing::Failed(error));
                return sleep(PAUSE_AFTER_FAILURE).await;
            }
        };
        // Heartbeats go on while the application commits and lets go.
        let rebalancing = Notify::new();
        let session = application.beat(&mut self.coordinator, &joined.generation, &rebalancing);
        let has_stalled = tokio::select! {
            () = application.hold(&joined, &topics, &rebalancing) => return,
            () = session => false,
            () = application.stall() => true,
        };
        application.tell(Standing::Lost);
        if has_stalled {
            let group = &self.coordinator.group;
            tracing::warn!("leaving group {group}: no poll came within max_poll_interval");
            self.leave().await;
        }
    }

    /// If this fails, the session's timeout does the same a little later.
    async fn leave(&mut self) {
        if self.id.is_empty() {
            return;
        }
        let request = LeaveGroupRequest {
            group_id: self.coordinator.group.clone(),
            member_id: self.id.clone(),
            members: vec![MemberIdentity { member_id: self.id.clone(), ..Default::default() }],
        };
        let patience = self.application.client.config().request_timeout;
        let attempts = async {
            // The second is for a coordinator that has moved since the last heartbeat.
            for _ in 0..2 {
                let response = self.coordinator.call(&request, Duration::ZERO).await;
                if response.and_then(|it| self.coordinator.check(it.error_code)).is_ok() {
                    return self.id.clear();
                }
            }
        };
        let _ = timeout(patience, attempts).await;
    }
}

impl Application {
    fn tell(&self, standing: Standing) {
        self.standing.send_replace((self.round, standing));
    }

    fn heartbeat_interval(&self) -> Duration {
        (self.config.session_timeout / 5).min(MAX_HEARTBEAT_INTERVAL)
    }

    async fn wish(&self, is_met: impl FnMut(&Wishes) -> bool) {
        let is_gone = self.wishes.clone().wait_for(is_met).await.is_err();
        if is_gone {
            pending().await
        }
    }

    async fn release(&self) {
        self.wish(|wishes| wishes.round > self.round).await;
    }

    /// Gives the application its partitions, and ends when it has given them back.
    async fn hold(&self, joined: &Joined, topics: &BTreeSet<String>, rebalancing: &Notify) {
        let grant = async {
            let places = loop {
                match starts(&self.client, &self.config, joined.partitions.clone()).await {
                    Ok(places) => break places,
                    // The transaction's timeout bounds this wait, and joining again would not help.
                    Err(error)
                        if error.kafka_code() == Some(ErrorCode::UNSTABLE_OFFSET_COMMIT.0) =>
                    {
                        tracing::warn!("still waiting: {error}");
                        sleep(PAUSE_AFTER_FAILURE).await;
                    }
                    Err(error) => return error,
                }
            };
            self.tell(Standing::Holding(joined.generation.clone(), places));
            pending().await
        };
        let end = tokio::select! {
            error = grant => Standing::Failed(error),
            () = rebalancing.notified() => Standing::Revoking,
            () = self.wish(|wishes| wishes.topics != *topics) => Standing::Revoking,
            () = self.outdate(&joined.census) => Standing::Revoking,
        };
        let has_failed = matches!(end, Standing::Failed(_));
        self.tell(end);
        if has_failed {
            sleep(PAUSE_AFTER_FAILURE).await;
        }
        self.release().await;
        self.committer.settle().await;
    }

    /// Ends when the topics are no longer as they were when they were divided.
    async fn outdate(&self, divided: &Census) {
        loop {
            sleep(self.heartbeat_interval() * CENSUS_HEARTBEATS).await;
            let now = census(&self.client, divided.keys().collect()).await;
            if now.is_ok_and(|now| now != *divided) {
                return;
            }
        }
    }

    /// Ends when the application has stopped polling.
    async fn stall(&self) {
        let deadline = || self.pulse.last() + self.config.max_poll_interval;
        while Instant::now() < deadline() {
            sleep_until(deadline()).await;
        }
    }

    /// Ends when the coordinator has dropped the member, or may have for all that can be known.
    async fn beat(&self, to: &mut Coordinator, generation: &Generation, rebalancing: &Notify) {
        let request = HeartbeatRequest {
            group_id: to.group.clone(),
            generation_id: generation.id,
            member_id: generation.member.clone(),
            group_instance_id: None,
        };
        let interval = self.heartbeat_interval();
        let (mut pause, mut backoff) = (interval, Backoff::new());
        let mut expiry = Instant::now() + self.config.session_timeout;
        loop {
            let attempt = async {
                sleep(pause).await;
                (Instant::now(), to.call(&request, Duration::ZERO).await)
            };
            let Ok((sent, response)) = timeout_at(expiry, attempt).await else { return };
            match response.map(|response| response.error_code) {
                Ok(code @ (ErrorCode::NONE | ErrorCode::REBALANCE_IN_PROGRESS)) => {
                    if code.is_error() {
                        rebalancing.notify_one();
                    }
                    (pause, expiry) = (interval, sent + self.config.session_timeout);
                    backoff.reset();
                }
                Ok(ErrorCode::UNKNOWN_MEMBER_ID | ErrorCode::ILLEGAL_GENERATION) => return,
                outcome => {
                    if let Err(error) = outcome.and_then(|code| to.check(code)) {
                        // The next join is refused too, and tells the application why.
                        if error.is_refusal() {
                            return;
                        }
                        tracing::debug!("a heartbeat failed: {error}");
                    }
                    pause = backoff.next().min(interval);
                }
            }
        }
    }
}
