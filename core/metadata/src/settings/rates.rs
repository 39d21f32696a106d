//! The rates of copying: the only settings that a single broker can be given while it runs.

use super::kind::Kind::Integer;
use super::kind::LONG;
use super::table::Status::{Acts, Inert};
use super::table::{Setting, row};
use super::{EffectiveSetting, Overrides, SettingLayer, SettingSource};

/// 100 MiB a second.
const MOVE_RATE: Setting = row(
    "leader.replication.throttled.rate",
    Integer(1, LONG),
    "104857600",
    Acts("The bytes a second at which a broker sends the backlog of replicas being added."),
);

pub(super) const SETTINGS: &[Setting] = &[
    row(
        "follower.replication.throttled.rate",
        Integer(1, LONG),
        "9223372036854775807",
        Inert("a move is throttled where it is sent"),
    ),
    MOVE_RATE,
];

/// In order of precedence.
fn layers<'a>(
    setting: &Setting,
    own: Option<&'a Overrides>,
    defaults: &'a Overrides,
) -> impl Iterator<Item = (&'a str, SettingSource)> {
    let given = |values: &'a Overrides| values.get(setting.name).map(String::as_str);
    let values = [
        (own.and_then(given), SettingSource::RunningBroker),
        (given(defaults), SettingSource::Cluster),
        (setting.default, SettingSource::Default),
    ];
    values.into_iter().filter_map(|(value, source)| Some((value?, source)))
}

pub(crate) fn move_rate(own: Option<&Overrides>, defaults: &Overrides) -> u64 {
    layers(&MOVE_RATE, own, defaults)
        .find_map(|(value, _)| value.parse().ok())
        .expect("the built-in rate is a number")
}

pub(crate) fn effective(own: Option<&Overrides>, defaults: &Overrides) -> Vec<EffectiveSetting> {
    let describe = |setting: &Setting| EffectiveSetting {
        name: setting.name,
        value_type: setting.kind.value_type(),
        documentation: Some(setting.documentation()),
        layers: layers(setting, own, defaults)
            .map(|(value, source)| SettingLayer { name: setting.name, value: value.into(), source })
            .collect(),
    };
    SETTINGS.iter().map(describe).collect()
}
