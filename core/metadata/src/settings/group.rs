//! The settings of one group on the consumer protocol.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::kind::Kind::Integer;
use super::table::{Setting, Status, unlisted};
use super::{EffectiveSetting, Overrides, SettingError, SettingLayer, SettingSource, SettingType};

const HEARTBEAT_INTERVAL: &str = "consumer.heartbeat.interval.ms";
const SESSION_TIMEOUT: &str = "consumer.session.timeout.ms";

pub(super) const SETTINGS: &[Setting] = &[
    unlisted(
        HEARTBEAT_INTERVAL,
        Integer(50, 1_800_000),
        Status::Acts("How often a member sends a heartbeat."),
    ),
    unlisted(
        SESSION_TIMEOUT,
        Integer(1000, 1_800_000),
        Status::Acts("How long a member may be silent."),
    ),
];

/// `None` leaves the value to the group's coordinator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GroupSettings {
    pub session_timeout: Option<Duration>,
    pub heartbeat_interval: Option<Duration>,
}

/// What a broker gives a group that has no settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupTimes {
    pub session_timeout: Duration,
    pub heartbeat_interval: Duration,
}

impl GroupSettings {
    pub(crate) fn read(overrides: &Overrides) -> Self {
        let read = |name| overrides.get(name)?.parse().ok().map(Duration::from_millis);
        Self {
            session_timeout: read(SESSION_TIMEOUT),
            heartbeat_interval: read(HEARTBEAT_INTERVAL),
        }
    }

    pub(crate) fn check(self, broker: GroupTimes) -> Result<(), SettingError> {
        let session = self.session_timeout.unwrap_or(broker.session_timeout).as_millis();
        let heartbeat = self.heartbeat_interval.unwrap_or(broker.heartbeat_interval).as_millis();
        if heartbeat < session {
            return Ok(());
        }
        Err(SettingError::Conflict(format!(
            "{HEARTBEAT_INTERVAL} ({heartbeat}) must be below {SESSION_TIMEOUT} ({session})"
        )))
    }

    /// In order of name.
    pub fn effective(self, broker: GroupTimes) -> impl Iterator<Item = EffectiveSetting> {
        let settings = [
            (
                self.heartbeat_interval,
                "group.consumer.heartbeat.interval.ms",
                broker.heartbeat_interval,
            ),
            (self.session_timeout, "group.consumer.session.timeout.ms", broker.session_timeout),
        ];
        SETTINGS.iter().zip(settings).map(|(setting, (own, broker_name, default))| {
            let (name, documentation) = (setting.name, Some(setting.documentation()));
            let layer = |name, time: Duration, source| SettingLayer {
                name,
                value: time.as_millis().to_string(),
                source,
            };
            let mut layers = Vec::from_iter(own.map(|own| layer(name, own, SettingSource::Group)));
            layers.push(layer(broker_name, default, SettingSource::Default));
            EffectiveSetting { name, value_type: SettingType::Int, documentation, layers }
        })
    }
}
