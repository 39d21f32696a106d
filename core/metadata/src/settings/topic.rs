//! The values in force for a topic: its own, or else the cluster's, or else the built-in ones.

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::kind::items;
use super::table::{self, Setting};
use super::{EffectiveSetting, Overrides, SettingError, SettingLayer, SettingSource, edit};

/// Every `Duration` is at most `i64::MAX` ms, which is too much to add to an `Instant`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Given", into = "Given")]
pub struct TopicSettings {
    pub segment_bytes: u32,
    pub segment_age: Duration,
    /// The most that is taken off `segment_age`, so that partitions do not all roll at once.
    pub segment_jitter: Duration,
    /// The limit on a batch as it was sent.
    pub max_message_bytes: u32,
    pub timestamp_type: TimestampType,
    /// How far a record's timestamp may lie behind the broker's clock.
    pub timestamp_before_max: Duration,
    /// How far a record's timestamp may lie ahead of the broker's clock.
    pub timestamp_after_max: Duration,
    /// `None` if not given: see [`TopicSettings::min_insync_replicas_for`].
    pub min_insync_replicas: Option<u32>,
    /// Whether `retention` and `retention_bytes` apply.
    pub deletes: bool,
    pub compacts: bool,
    pub retention: Option<Duration>,
    pub retention_bytes: Option<u64>,
    /// How long a tombstone outlives its compaction.
    pub delete_retention: Duration,
    pub min_compaction_lag: Duration,
    pub max_compaction_lag: Duration,
    /// From 0 to 1.
    pub min_cleanable_ratio: f64,
    given: Given,
}

/// The ratio is never NaN.
impl Eq for TopicSettings {}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimestampType {
    CreateTime,
    LogAppendTime,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Given {
    own: Overrides,
    /// By their names as a broker's settings.
    defaults: Arc<Overrides>,
}

impl TopicSettings {
    /// Does not validate: what an earlier release accepted must load whatever today's rules are.
    pub(crate) fn new(own: Overrides, defaults: Arc<Overrides>) -> Self {
        Given { own, defaults }.into()
    }

    /// A default that suits users' topics could refuse or lose the cluster's own records. So those
    /// follow only the cluster's wish for durability.
    pub(crate) fn internal(own: Overrides, defaults: &Overrides) -> Self {
        let kept = defaults.get_key_value(table::MIN_INSYNC_REPLICAS);
        let kept = kept.map(|(name, value)| (name.clone(), value.clone()));
        Self::new(own, Arc::new(Overrides::from_iter(kept)))
    }

    /// Checks what a user gave for a new topic.
    pub(crate) fn validate(
        given: &[(String, Option<String>)],
        defaults: &Arc<Overrides>,
    ) -> Result<Self, SettingError> {
        let settings = Self::new(edit::validate(given, defaults)?, defaults.clone());
        settings.check().map(|()| settings)
    }

    /// What each value allows alone, two may not allow together.
    pub(crate) fn check(&self) -> Result<(), SettingError> {
        let (min, max) = (self.min_compaction_lag.as_millis(), self.max_compaction_lag.as_millis());
        if min <= max {
            return Ok(());
        }
        let (min_name, max_name) = (table::MIN_COMPACTION_LAG, table::MAX_COMPACTION_LAG);
        Err(SettingError::Conflict(format!("{min_name} ({min}) cannot exceed {max_name} ({max})")))
    }

    pub(crate) fn own(&self) -> &Overrides {
        &self.given.own
    }

    /// The length of the values that were given for this topic.
    pub fn own_bytes(&self) -> usize {
        self.given.own.values().map(String::len).sum()
    }

    pub(crate) fn defaults(&self) -> &Overrides {
        &self.given.defaults
    }

    /// The value given, or else 2 for a partition with three or more replicas and 1 for others.
    pub fn min_insync_replicas_for(&self, replicas: usize) -> u32 {
        self.min_insync_replicas.unwrap_or(default_min_insync_replicas(replicas))
    }

    /// Every setting, in order of name, for a topic with this many replicas of each partition.
    pub fn effective(&self, replicas: usize) -> impl Iterator<Item = EffectiveSetting> {
        let describe = move |each: &Setting| self.given.describe(each, each.name, replicas);
        table::SETTINGS.iter().filter_map(describe)
    }

    /// The same for those that have a cluster-wide default, under the name of that.
    pub(crate) fn effective_defaults(&self, replicas: usize) -> Vec<EffectiveSetting> {
        let describe = |each: &Setting| self.given.describe(each, each.broker_name?, replicas);
        table::SETTINGS.iter().filter_map(describe).collect()
    }
}

fn default_min_insync_replicas(replicas: usize) -> u32 {
    if replicas >= 3 { 2 } else { 1 }
}

impl Given {
    /// In order of precedence, without the built-in default.
    fn layers(&self, of: &Setting) -> impl Iterator<Item = (&'static str, &str, SettingSource)> {
        let own = match of.name {
            table::SEGMENT_BYTES => [Some(table::SMALL_SEGMENT_BYTES), Some(of.name)],
            table::TIMESTAMP_BEFORE | table::TIMESTAMP_AFTER => {
                [Some(of.name), Some(table::TIMESTAMP_DIFFERENCE)]
            }
            name => [Some(name), None],
        };
        let own = own.into_iter().flatten().map(|name| (name, &self.own, SettingSource::Topic));
        let cluster = of.broker_name.map(|name| (name, &*self.defaults, SettingSource::Cluster));
        own.chain(cluster)
            .filter_map(|(name, values, source)| Some((name, values.get(name)?.as_str(), source)))
    }

    fn describe(
        &self,
        setting: &Setting,
        name: &'static str,
        replicas: usize,
    ) -> Option<EffectiveSetting> {
        let layer = |(name, value, source): (_, &str, _)| SettingLayer {
            name,
            value: value.into(),
            source,
        };
        let mut layers: Vec<_> = self.layers(setting).map(layer).collect();
        layers.extend(setting.default.map(|default| SettingLayer {
            name: setting.broker_name.unwrap_or(setting.name),
            value: match setting.name {
                table::MIN_INSYNC_REPLICAS => default_min_insync_replicas(replicas).to_string(),
                _ => default.into(),
            },
            source: SettingSource::Default,
        }));
        let (value_type, documentation) =
            (setting.kind.value_type(), Some(setting.documentation()));
        (!layers.is_empty()).then_some(EffectiveSetting { name, value_type, documentation, layers })
    }

    fn given<T: FromStr>(&self, name: &str) -> Option<T> {
        self.layers(table::find(name)?).find_map(|(_, value, _)| value.parse().ok())
    }

    fn read<T: FromStr>(&self, name: &str) -> T {
        self.given(name)
            .or_else(|| table::find(name)?.default?.parse().ok())
            .expect("the table has a valid default for every setting that acts")
    }
}

impl Default for TopicSettings {
    fn default() -> Self {
        Given::default().into()
    }
}

impl From<Given> for TopicSettings {
    fn from(given: Given) -> Self {
        let time = |name| Duration::from_millis(given.read(name));
        let limit = |name| u64::try_from(given.read::<i64>(name)).ok();
        let policies: String = given.read(table::CLEANUP_POLICY);
        Self {
            segment_bytes: given.read(table::SEGMENT_BYTES),
            segment_age: time(table::SEGMENT_AGE),
            segment_jitter: time(table::SEGMENT_JITTER),
            max_message_bytes: given.read(table::MAX_MESSAGE_BYTES),
            timestamp_type: match given.read::<String>(table::TIMESTAMP_TYPE).as_str() {
                "LogAppendTime" => TimestampType::LogAppendTime,
                _ => TimestampType::CreateTime,
            },
            timestamp_before_max: time(table::TIMESTAMP_BEFORE),
            timestamp_after_max: time(table::TIMESTAMP_AFTER),
            min_insync_replicas: given.given(table::MIN_INSYNC_REPLICAS),
            deletes: items(&policies).any(|policy| policy == "delete"),
            compacts: items(&policies).any(|policy| policy == "compact"),
            retention: limit(table::RETENTION).map(Duration::from_millis),
            retention_bytes: limit(table::RETENTION_BYTES),
            delete_retention: time(table::DELETE_RETENTION),
            min_compaction_lag: time(table::MIN_COMPACTION_LAG),
            max_compaction_lag: time(table::MAX_COMPACTION_LAG),
            min_cleanable_ratio: given.read(table::MIN_CLEANABLE_RATIO),
            given,
        }
    }
}

impl From<TopicSettings> for Given {
    fn from(settings: TopicSettings) -> Self {
        settings.given
    }
}
