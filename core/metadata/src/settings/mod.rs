//! Settings of topics, of groups and of the whole cluster: checked once, stored as strings, and
//! read as plain fields.

mod edit;
mod group;
mod kind;
pub(crate) mod rates;
mod table;
mod topic;

use std::collections::BTreeMap;

pub use edit::Edit;
pub(crate) use edit::Scope;
pub use group::{GroupSettings, GroupTimes};
pub use kind::SettingType;
use serde::{Deserialize, Serialize};
pub(crate) use table::{CLEANUP_POLICY, SEGMENT_BYTES};
pub use topic::{TimestampType, TopicSettings};

use crate::limits::SETTING_LENGTH;

/// Only what was given is stored, as names and values, so adding a setting changes no format.
pub(crate) type Overrides = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EffectiveSetting {
    pub name: &'static str,
    pub value_type: SettingType,
    /// What it does here, or why it does nothing.
    pub documentation: Option<String>,
    /// Never empty. The first is in force, and each of the others would be without those before it.
    pub layers: Vec<SettingLayer>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SettingLayer {
    /// What the setting is called at that source.
    pub name: &'static str,
    pub value: String,
    pub source: SettingSource,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SettingSource {
    Topic,
    Group,
    /// Given to one broker while it ran.
    RunningBroker,
    Cluster,
    /// Fixed when the broker started.
    Broker,
    Default,
}

impl EffectiveSetting {
    pub fn value(&self) -> &str {
        &self.layers[0].value
    }

    pub fn source(&self) -> SettingSource {
        self.layers[0].source
    }
}

/// Append only.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum SettingError {
    #[error("there is no topic setting named {0:?}")]
    Unknown(String),
    #[error("the setting {0} needs a value")]
    Null(String),
    #[error("{value:?} is not a valid {name}: expected {expected}")]
    Invalid { name: String, value: String, expected: String },
    #[error("{name}={value} is not supported, because {reason}: leave the setting out")]
    Unsupported { name: String, value: String, reason: String },
    #[error(
        "{0:?} cannot be set for the cluster: only the defaults of topic settings can, such as \
         log.retention.ms, and leader.replication.throttled.rate"
    )]
    UnknownDefault(String),
    #[error(
        "there is no group setting named {0:?}: a group has consumer.session.timeout.ms and \
         consumer.heartbeat.interval.ms"
    )]
    UnknownForGroup(String),
    #[error("{0} is not a list, so nothing can be appended to it or subtracted from it")]
    NotAList(String),
    #[error("the value of {0} can have at most {SETTING_LENGTH} bytes")]
    TooLong(String),
    #[error("{0}")]
    Conflict(String),
    #[error(
        "{0} cannot be changed for one broker: set a default for topics on the whole cluster \
         (--entity-default), and anything else but leader.replication.throttled.rate when the \
         broker starts"
    )]
    UnknownForBroker(String),
}
