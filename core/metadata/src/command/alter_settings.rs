//! Changing settings: each resource's edits succeed or fail together, and on their own.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Draft;
use crate::change::Fact;
use crate::limits::{CONFIGURED_GROUP_ID_LENGTH, CONFIGURED_GROUPS};
use crate::settings::{Overrides, Scope};
use crate::{BrokerId, Edit, GroupSettings, GroupTimes, SettingError, TopicSettings};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Alteration {
    pub resource: Resource,
    /// Whether every setting first returns to its default.
    pub replaces: bool,
    pub edits: Vec<(String, Edit)>,
}

/// Append only.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Resource {
    Topic(String),
    /// The defaults of all topics.
    Cluster,
    /// It need not exist. `broker` stands in for what the group leaves unset.
    Group {
        id: String,
        broker: GroupTimes,
    },
    Broker(BrokerId),
}

/// Append only.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum AlterError {
    #[error("no topic has this name")]
    UnknownTopic,
    #[error(transparent)]
    InvalidSetting(#[from] SettingError),
    #[error("the topic is the cluster's own, and must keep cleanup.policy=compact or lose state")]
    Internal,
    #[error("to have settings, a group needs an id of 1 to {CONFIGURED_GROUP_ID_LENGTH} bytes")]
    InvalidGroupId,
    #[error("at most {CONFIGURED_GROUPS} groups can have settings: delete those of another")]
    TooManyGroups,
    #[error("there is no broker {0}")]
    UnknownBroker(BrokerId),
}

impl Alteration {
    fn apply(&self, scope: Scope<'_>, old: &Overrides) -> Result<Overrides, SettingError> {
        let mut new = if self.replaces { Overrides::new() } else { old.clone() };
        self.edits.iter().try_for_each(|(name, edit)| scope.edit(&mut new, name, edit))?;
        Ok(new)
    }
}

impl Draft<'_> {
    pub(super) fn alter_settings(
        &mut self,
        alterations: &[Alteration],
    ) -> Vec<Result<(), AlterError>> {
        let alter = |alteration: &Alteration| match &alteration.resource {
            Resource::Topic(name) => self.alter_topic(name, alteration),
            Resource::Cluster => self.alter_defaults(alteration),
            Resource::Group { id, broker } => self.alter_group(id, *broker, alteration),
            Resource::Broker(id) => self.alter_broker(*id, alteration),
        };
        let results = alterations.iter().map(alter).collect();
        // A lower minimum lets a watermark move on, so the replicas that it leaves behind must stop
        // being electable in this same change. A higher one needs nothing: a leader learns of it
        // before it learns of any later, smaller ISR.
        if !self.facts.is_empty() {
            self.revise(|partition| !partition.electable.is_empty(), |_, _| {});
        }
        results
    }

    fn alter_topic(&mut self, name: &str, alteration: &Alteration) -> Result<(), AlterError> {
        let topic = self.cluster.topic(name).ok_or(AlterError::UnknownTopic)?;
        let scope = Scope::Topic { defaults: topic.settings.defaults() };
        let own = alteration.apply(scope, topic.settings.own())?;
        let new = self.cluster.resolve(name, own.clone());
        new.check()?;
        if topic.is_internal() && (new.deletes || !new.compacts) {
            return Err(AlterError::Internal);
        }
        if new != topic.settings {
            self.record(Fact::TopicSettings { topic: topic.id, settings: own });
        }
        Ok(())
    }

    fn alter_defaults(&mut self, alteration: &Alteration) -> Result<(), AlterError> {
        let new = Arc::new(alteration.apply(Scope::Cluster, &self.cluster.defaults)?);
        if new == self.cluster.defaults {
            return Ok(());
        }
        TopicSettings::new(Overrides::new(), new.clone()).check()?;
        for topic in self.cluster.topics().filter(|topic| !topic.is_internal()) {
            TopicSettings::new(topic.settings.own().clone(), new.clone()).check().map_err(
                |error| SettingError::Conflict(format!("in the topic {}, {error}", topic.name)),
            )?;
        }
        self.record(Fact::Defaults(new));
        Ok(())
    }

    fn alter_broker(
        &mut self,
        broker: BrokerId,
        alteration: &Alteration,
    ) -> Result<(), AlterError> {
        self.cluster.broker(broker).ok_or(AlterError::UnknownBroker(broker))?;
        let old = self.cluster.broker_settings.get(&broker).cloned().unwrap_or_default();
        let settings = alteration.apply(Scope::Broker, &old)?;
        if settings != old {
            self.record(Fact::BrokerSettings { broker, settings });
        }
        Ok(())
    }

    fn alter_group(
        &mut self,
        id: &str,
        broker: GroupTimes,
        alteration: &Alteration,
    ) -> Result<(), AlterError> {
        if !(1..=CONFIGURED_GROUP_ID_LENGTH).contains(&id.len()) {
            return Err(AlterError::InvalidGroupId);
        }
        let old = self.cluster.groups.get(id).cloned().unwrap_or_default();
        let settings = alteration.apply(Scope::Group, &old)?;
        if settings == old {
            return Ok(());
        }
        GroupSettings::read(&settings).check(broker)?;
        if old.is_empty() && self.cluster.groups.len() >= CONFIGURED_GROUPS {
            return Err(AlterError::TooManyGroups);
        }
        self.record(Fact::GroupSettings { group: id.into(), settings });
        Ok(())
    }
}
