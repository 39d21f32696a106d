//! Reading and changing a topic's settings.

use millrace_protocol::messages::describe_configs::DescribeConfigsResource;
use millrace_protocol::messages::incremental_alter_configs::{
    AlterConfigsResource, AlterableConfig,
};
use millrace_protocol::messages::{
    DescribeConfigsRequest, DescribeConfigsResponse, IncrementalAlterConfigsRequest,
    IncrementalAlterConfigsResponse,
};

use super::change::Recipient;
use super::{Admin, check_length, only};
use crate::Result;
use crate::error::check;

const TOPIC_RESOURCE: i8 = 2;
const SET: i8 = 0;
const DELETE: i8 = 1;

/// A setting that is in force for a topic.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Setting {
    /// Such as `retention.ms`.
    pub name: String,
    /// `None` if it has no value, or a secret one.
    pub value: Option<String>,
    /// Where the value comes from.
    pub source: SettingSource,
}

/// Where a setting's value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SettingSource {
    /// It was set for the topic.
    Topic,
    /// It is the cluster's default.
    Cluster,
    /// It is in the configuration of the broker that answered.
    Broker,
    /// It is built in.
    Default,
    /// The broker named a source that this library does not know.
    Unknown,
}

impl SettingSource {
    fn from_wire(number: i8) -> Self {
        match number {
            1 => Self::Topic,
            2 | 4 => Self::Broker,
            3 => Self::Cluster,
            5 => Self::Default,
            _ => Self::Unknown,
        }
    }
}

/// An edit of one of a topic's settings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SettingChange {
    name: String,
    value: Option<String>,
}

impl SettingChange {
    /// Gives the topic a value of its own.
    pub fn set(name: impl Into<String>, value: impl Into<String>) -> Self {
        Self { name: name.into(), value: Some(value.into()) }
    }

    /// Removes the topic's own value, so that the default applies again.
    pub fn reset(name: impl Into<String>) -> Self {
        Self { name: name.into(), value: None }
    }

    pub(super) fn is_shown_in(&self, settings: &[Setting]) -> bool {
        let own =
            settings.iter().find(|it| it.name == self.name && it.source == SettingSource::Topic);
        match (own, &self.value) {
            (Some(own), Some(wanted)) => own.value.as_ref().is_none_or(|it| is_alike(it, wanted)),
            (own, wanted) => own.is_none() && wanted.is_none(),
        }
    }
}

/// A broker shows a value as it parsed it, which may not be how it was spelled.
fn is_alike(shown: &str, given: &str) -> bool {
    let plain = |text: &str| text.replace(char::is_whitespace, "").to_lowercase();
    let (shown, given) = (plain(shown), plain(given));
    shown == given || shown.parse::<f64>().is_ok_and(|number| given.parse() == Ok(number))
}

fn describe_request(topic: &str) -> DescribeConfigsRequest {
    let resources = vec![DescribeConfigsResource {
        resource_type: TOPIC_RESOURCE,
        resource_name: topic.into(),
        configuration_keys: None,
    }];
    DescribeConfigsRequest { resources, ..Default::default() }
}

fn read_settings(response: DescribeConfigsResponse) -> Result<Vec<Setting>> {
    let row = only(response.results)?;
    let what = format!("cannot read the settings of {}", row.resource_name);
    check(row.error_code, what, row.error_message.as_deref())?;
    let mut settings = Vec::from_iter(row.configs.into_iter().map(|row| Setting {
        name: row.name,
        value: row.value,
        source: SettingSource::from_wire(row.config_source),
    }));
    settings.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(settings)
}

impl Admin {
    /// Every setting that is in force for a topic, in order of name.
    pub async fn topic_settings(&self, topic: &str) -> Result<Vec<Setting>> {
        self.ask_any(&describe_request(topic), read_settings).await
    }

    /// Makes all of the changes or none, and leaves the topic's other settings as they are.
    pub async fn alter_topic_settings(
        &self,
        topic: &str,
        changes: impl IntoIterator<Item = SettingChange>,
    ) -> Result<()> {
        let changes = Vec::from_iter(changes);
        for SettingChange { name, value } in &changes {
            check_length(name, value.as_deref().unwrap_or_default())?;
        }
        let configs = changes.iter().cloned().map(|SettingChange { name, value }| {
            let config_operation = if value.is_some() { SET } else { DELETE };
            AlterableConfig { name, config_operation, value }
        });
        let resources = vec![AlterConfigsResource {
            resource_type: TOPIC_RESOURCE,
            resource_name: topic.into(),
            configs: configs.collect(),
        }];
        let request = IncrementalAlterConfigsRequest { resources, validate_only: false };
        let read = |response: IncrementalAlterConfigsResponse| {
            let row = only(response.responses)?;
            check(
                row.error_code,
                format_args!("cannot change the settings of {topic}"),
                row.error_message.as_deref(),
            )
        };
        self.change(Recipient::AnyBroker, &request, read, |_| false).await?;

        let is_shown = |response| match read_settings(response) {
            Ok(settings) => changes.iter().all(|change| change.is_shown_in(&settings)),
            Err(_) => true,
        };
        self.spread(&describe_request(topic), is_shown).await;
        Ok(())
    }
}
