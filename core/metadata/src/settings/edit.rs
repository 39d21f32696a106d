//! Checking changes to stored settings, and making them.

use serde::{Deserialize, Serialize};

use super::kind::items;
use super::table::{self, Setting, Status};
use super::{Overrides, SettingError, SettingType, group, rates};
use crate::limits::SETTING_LENGTH;

/// Append only.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Edit {
    Set(String),
    /// Returns to the default. As in Kafka, any name is accepted.
    Delete,
    /// This and the next take a list, and start from the value in force.
    Append(String),
    Subtract(String),
}

/// Whose settings are being edited, which decides the names that exist.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Scope<'a> {
    Topic { defaults: &'a Overrides },
    Cluster,
    Group,
    Broker,
}

impl<'a> Scope<'a> {
    pub(crate) fn edit(
        self,
        overrides: &mut Overrides,
        name: &str,
        edit: &Edit,
    ) -> Result<(), SettingError> {
        let (Edit::Set(given) | Edit::Append(given) | Edit::Subtract(given)) = edit else {
            overrides.remove(name);
            return Ok(());
        };
        let setting = self.find(name)?;
        if given.len() > SETTING_LENGTH {
            return Err(SettingError::TooLong(name.into()));
        }
        let old = overrides.get(name).map_or(self.inherited(setting), String::as_str);
        let value = match edit {
            Edit::Set(_) | Edit::Delete => given.clone(),
            _ if setting.kind.value_type() != SettingType::List => {
                return Err(SettingError::NotAList(name.into()));
            }
            Edit::Append(_) => Vec::from_iter(items(old).chain(items(given))).join(","),
            Edit::Subtract(_) => {
                let unwanted = std::collections::BTreeSet::from_iter(items(given));
                Vec::from_iter(items(old).filter(|item| !unwanted.contains(item))).join(",")
            }
        };
        overrides.insert(name.into(), check(setting, name, &value)?);
        Ok(())
    }

    fn find(self, name: &str) -> Result<&'static Setting, SettingError> {
        let rate = || rates::SETTINGS.iter().find(|each| each.name == name);
        match self {
            Self::Broker => rate().ok_or_else(|| SettingError::UnknownForBroker(excerpt(name))),
            Self::Topic { .. } => {
                table::find(name).ok_or_else(|| SettingError::Unknown(excerpt(name)))
            }
            Self::Cluster => (table::SETTINGS.iter().find(|each| each.broker_name == Some(name)))
                .or_else(rate)
                .ok_or_else(|| SettingError::UnknownDefault(excerpt(name))),
            Self::Group => (group::SETTINGS.iter().find(|each| each.name == name))
                .ok_or_else(|| SettingError::UnknownForGroup(excerpt(name))),
        }
    }

    fn inherited(self, setting: &Setting) -> &'a str {
        let cluster_wide = match (self, setting.broker_name) {
            (Self::Topic { defaults }, Some(name)) => defaults.get(name).map(String::as_str),
            _ => None,
        };
        cluster_wide.or(setting.default).unwrap_or_default()
    }
}

/// The value to store.
fn check(setting: &Setting, name: &str, value: &str) -> Result<String, SettingError> {
    let name = name.to_owned();
    let Some(value) = setting.kind.normalise(value) else {
        let expected = setting.kind.describe();
        return Err(SettingError::Invalid { name, value: excerpt(value), expected });
    };
    match setting.status {
        Status::Only(allowed, reason) if value != allowed => {
            Err(SettingError::Unsupported { name, value, reason: reason.into() })
        }
        _ if value.len() > SETTING_LENGTH => Err(SettingError::TooLong(name)),
        _ => Ok(value),
    }
}

/// An error repeats a client's text, and must still fit in a Kafka string.
fn excerpt(text: &str) -> String {
    text.chars().take(100).collect()
}

/// Checks what a user gave for a new topic. Of a repeated name the last value counts.
pub(super) fn validate(
    given: &[(String, Option<String>)],
    defaults: &Overrides,
) -> Result<Overrides, SettingError> {
    let (scope, mut overrides) = (Scope::Topic { defaults }, Overrides::new());
    for (name, value) in given {
        scope.find(name)?;
        let value = value.clone().ok_or_else(|| SettingError::Null(name.clone()))?;
        scope.edit(&mut overrides, name, &Edit::Set(value))?;
    }
    Ok(overrides)
}
