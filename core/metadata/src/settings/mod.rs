//! A topic's settings: checked once, stored as strings, and read as plain fields.

mod table;

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use table::Status;

type Overrides = BTreeMap<String, String>;

/// Only what was given is stored, as names and values, so adding a setting changes no format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Overrides", into = "Overrides")]
pub struct TopicSettings {
    pub segment_bytes: u32,
    /// The limit on a batch as it was sent.
    pub max_message_bytes: u32,
    pub timestamp_type: TimestampType,
    /// How far a record's timestamp may lie behind the broker's clock. At most `i64::MAX` ms.
    pub timestamp_before_max: Duration,
    /// How far a record's timestamp may lie ahead of the broker's clock. At most `i64::MAX` ms.
    pub timestamp_after_max: Duration,
    /// `None` if not given: see [`TopicSettings::min_insync_replicas_for`].
    pub min_insync_replicas: Option<u32>,
    overrides: Overrides,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimestampType {
    CreateTime,
    LogAppendTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EffectiveSetting<'a> {
    pub name: &'static str,
    pub value: &'a str,
    pub source: SettingSource,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SettingSource {
    Topic,
    Default,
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
}

impl TopicSettings {
    /// Checks what a user gave. Of a repeated name the last value counts.
    pub fn validate(given: &[(String, Option<String>)]) -> Result<Self, SettingError> {
        let mut overrides = Overrides::new();
        for (name, value) in given {
            let setting = table::find(name).ok_or_else(|| SettingError::Unknown(excerpt(name)))?;
            let name = name.clone();
            let Some(value) = value else { return Err(SettingError::Null(name)) };
            let Some(value) = setting.kind.normalise(value) else {
                let expected = setting.kind.describe();
                return Err(SettingError::Invalid { name, value: excerpt(value), expected });
            };
            if let Status::Only(allowed, reason) = setting.status
                && !allowed.contains(&value.as_str())
            {
                let (value, reason) = (excerpt(&value), reason.into());
                return Err(SettingError::Unsupported { name, value, reason });
            }
            overrides.insert(name, value);
        }
        Ok(overrides.into())
    }

    /// The value given, or else 2 for a partition with three or more replicas and 1 for others.
    pub fn min_insync_replicas_for(&self, replicas: usize) -> u32 {
        self.min_insync_replicas.unwrap_or(if replicas >= 3 { 2 } else { 1 })
    }

    /// Every setting, in order of name, for a topic with this many replicas of each partition.
    pub fn effective(&self, replicas: usize) -> impl Iterator<Item = EffectiveSetting<'_>> {
        table::SETTINGS.iter().map(move |&table::Setting { name, default, .. }| {
            let (value, source) = match self.overrides.get(name) {
                Some(value) => (value.as_str(), SettingSource::Topic),
                None if name == table::MIN_INSYNC_REPLICAS
                    && self.min_insync_replicas_for(replicas) == 2 =>
                {
                    ("2", SettingSource::Default)
                }
                None => (default, SettingSource::Default),
            };
            EffectiveSetting { name, value, source }
        })
    }
}

impl Default for TopicSettings {
    fn default() -> Self {
        Overrides::new().into()
    }
}

/// Does not validate: what an earlier release accepted must load whatever today's rules are.
impl From<Overrides> for TopicSettings {
    fn from(overrides: Overrides) -> Self {
        Self {
            segment_bytes: read(&overrides, table::SEGMENT_BYTES),
            max_message_bytes: read(&overrides, table::MAX_MESSAGE_BYTES),
            timestamp_type: match read::<String>(&overrides, table::TIMESTAMP_TYPE).as_str() {
                "LogAppendTime" => TimestampType::LogAppendTime,
                _ => TimestampType::CreateTime,
            },
            timestamp_before_max: Duration::from_millis(read(&overrides, table::TIMESTAMP_BEFORE)),
            timestamp_after_max: Duration::from_millis(read(&overrides, table::TIMESTAMP_AFTER)),
            min_insync_replicas: given(&overrides, table::MIN_INSYNC_REPLICAS),
            overrides,
        }
    }
}

impl From<TopicSettings> for Overrides {
    fn from(settings: TopicSettings) -> Self {
        settings.overrides
    }
}

fn given<T: FromStr>(overrides: &Overrides, name: &str) -> Option<T> {
    overrides.get(name)?.parse().ok()
}

fn read<T: FromStr>(overrides: &Overrides, name: &str) -> T {
    given(overrides, name)
        .or_else(|| table::find(name)?.default.parse().ok())
        .expect("the table has a valid default for every setting that acts")
}

/// An error repeats a client's text, and must still fit in a Kafka string.
fn excerpt(text: &str) -> String {
    text.chars().take(100).collect()
}
