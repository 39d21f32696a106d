//! The records of the three topics, as versioned JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::limits::{LEASES, MAX_TASKS, check_name};

/// Raised only for a change that an older reader would misread. Unknown fields are ignored.
const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Body {
    Start { task: String },
    Stop { task: String },
    Heartbeat(Heartbeat),
    Leave { process: String },
    Claim,
    Assignment(Snapshot),
}

/// The offset of a leader's claim.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Token(pub(super) i64);

/// Counts the valid assignments, across leaders.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Revision(pub(super) u64);

/// One unbroken lease of one process. Tasks belong to a session, so nothing that was given to a
/// worker before its lease lapsed, or before it restarted, lets it run anything afterwards.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Session {
    /// Unique, and greater for a process that started later.
    pub(super) process: String,
    /// Raised only once every task of the session before has ended.
    pub(super) number: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Member {
    pub(super) name: String,
    pub(super) session: Session,
    pub(super) lease_ms: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Heartbeat {
    pub(super) worker: Member,
    pub(super) sequence: u64,
    pub(super) offers: BTreeSet<String>,
    /// The assignment that the worker obeys.
    pub(super) revision: Revision,
    /// Includes those that are still stopping.
    pub(super) running: BTreeSet<String>,
}

/// All that a successor needs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Snapshot {
    pub(super) token: Token,
    pub(super) revision: Revision,
    /// Every command before this offset is part of it.
    pub(super) next_command: i64,
    pub(super) workers: Vec<Member>,
    pub(super) tasks: BTreeMap<String, Slot>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Slot {
    /// False for a task that is listed only until its worker has stopped it.
    pub(super) started: bool,
    /// Who runs it, once nobody is leaving it.
    pub(super) worker: Option<Session>,
    pub(super) leaving: Option<Leaving>,
}

/// Who may still be running a task, and the first revision that told it to stop.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Leaving {
    pub(super) session: Session,
    pub(super) revision: Revision,
}

impl Member {
    pub(super) fn lease(&self) -> Duration {
        Duration::from_millis(self.lease_ms)
    }

    fn check(&self) -> Result<(), String> {
        check_name("worker", &self.name)?;
        check_name("process", &self.session.process)?;
        if !LEASES.contains(&self.lease()) {
            return Err(format!("a lease of {} ms is out of range", self.lease_ms));
        }
        Ok(())
    }
}

impl Snapshot {
    pub(super) fn name_of(&self, session: &Session) -> Option<&str> {
        let member = self.workers.iter().find(|member| member.session == *session)?;
        Some(&member.name)
    }

    /// A leader has one write in flight, and alternates between two keys. So the write that it
    /// makes after it is deposed cannot compact away its last valid one.
    pub(super) fn key(&self, cluster: &str) -> String {
        format!("{cluster}/assignment/{}/{}", self.token.0, self.revision.0 % 2)
    }
}

/// Each claim has its own key, so it keeps fencing until a later leader removes it.
pub(super) fn claim_key(cluster: &str, nonce: u128) -> String {
    format!("{cluster}/claim/{nonce:032x}")
}

#[derive(Serialize)]
struct Envelope<'a> {
    version: u32,
    cluster: &'a str,
    #[serde(flatten)]
    body: &'a Body,
}

/// Read first, since another version's body may be anything.
#[derive(Deserialize)]
struct Head {
    version: u32,
    cluster: String,
}

impl Body {
    pub(super) fn encode(&self, cluster: &str) -> Vec<u8> {
        let envelope = Envelope { version: VERSION, cluster, body: self };
        serde_json::to_vec(&envelope).expect("every map has text for keys")
    }

    /// `None` for a record of another cluster that shares the topic.
    pub(super) fn decode(cluster: &str, value: &[u8]) -> Result<Option<Self>, String> {
        let head: Head = serde_json::from_slice(value).map_err(|error| error.to_string())?;
        if head.cluster != cluster {
            return Ok(None);
        }
        if head.version != VERSION {
            return Err(format!("its version is {}, and only {VERSION} is known", head.version));
        }
        let body: Self = serde_json::from_slice(value).map_err(|error| error.to_string())?;
        body.check()?;
        Ok(Some(body))
    }

    fn check(&self) -> Result<(), String> {
        let check_task = |task: &String| check_name("task", task);
        match self {
            Self::Start { task } | Self::Stop { task } => check_task(task),
            Self::Heartbeat(Heartbeat { worker, offers, running, .. }) => {
                if offers.len().max(running.len()) > MAX_TASKS {
                    return Err(format!("it names more than {MAX_TASKS} tasks"));
                }
                worker.check()?;
                offers.iter().chain(running).try_for_each(check_task)
            }
            Self::Assignment(snapshot) => {
                if snapshot.revision.0 > i64::MAX as u64 {
                    return Err("its revision is out of range".into());
                }
                snapshot.workers.iter().try_for_each(Member::check)?;
                snapshot.tasks.keys().try_for_each(check_task)
            }
            Self::Leave { .. } | Self::Claim => Ok(()),
        }
    }
}
