//! Kafka's numbers for the things that have settings, and for where a value comes from.

use millrace_metadata::{GroupTimes, Operation, SettingSource};

use super::decision::{Failure, invalid};
use crate::executor::Core;
use crate::handlers::{Rights, Target};

pub(super) const TOPIC: i8 = 2;
pub(super) const BROKER: i8 = 4;
pub(super) const BROKER_LOGGER: i8 = 8;
pub(super) const CLIENT_METRICS: i8 = 16;
pub(super) const GROUP: i8 = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Topic,
    /// The defaults that all brokers share.
    Cluster,
    ThisBroker,
    Group,
}

/// Refuses a resource on which the caller may not do `operation`, before anything else about it.
pub(super) fn classify(
    core: &Core,
    rights: &Rights<'_>,
    operation: Operation,
    (resource_type, name): (i8, &str),
) -> Result<Kind, Failure> {
    match resource_type {
        TOPIC => rights.check(operation, Target::Topic(name))?,
        GROUP => rights.check(operation, Target::Group(name))?,
        BROKER | BROKER_LOGGER | CLIENT_METRICS => rights.check(operation, Target::Cluster)?,
        _ => {}
    }
    let own = core.shared.broker;
    match resource_type {
        TOPIC => Ok(Kind::Topic),
        BROKER if name.is_empty() => Ok(Kind::Cluster),
        BROKER if name.parse() == Ok(own.0) => Ok(Kind::ThisBroker),
        BROKER => Err(invalid(format!(
            "this is broker {own}: name that, or nothing for the cluster's defaults"
        ))),
        GROUP if name.is_empty() => Err(invalid("a group's id cannot be empty")),
        GROUP => Ok(Kind::Group),
        BROKER_LOGGER => Err(invalid("a broker has no loggers: start it with --log-level")),
        CLIENT_METRICS => Err(invalid("brokers do not collect clients' metrics")),
        _ => Err(invalid(format!("{resource_type} is not a type of resource"))),
    }
}

pub(super) fn source_number(source: SettingSource) -> i8 {
    match source {
        SettingSource::Topic => 1,
        SettingSource::RunningBroker => 2,
        SettingSource::Cluster => 3,
        SettingSource::Broker => 4,
        SettingSource::Default => 5,
        SettingSource::Group => 8,
    }
}

pub(super) fn group_times(core: &Core) -> GroupTimes {
    let groups = &core.shared.settings.groups;
    GroupTimes {
        session_timeout: groups.session_timeout,
        heartbeat_interval: groups.heartbeat_interval,
    }
}
