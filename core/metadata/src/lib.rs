//! Internal to Millrace: cluster state, its commands, and broker-observer messages.
//!
//! The leading observer gives a [`Command`] to [`Cluster::apply`], which checks it and makes every
//! choice. What comes out is a [`Change`]: plain facts, which are logged and sent to brokers, and
//! which [`Cluster::replay`] takes in without judging them. So a later release with other rules or
//! another placement still rebuilds the same cluster from an old log.
//!
//! Nothing here reads a clock, a socket or a random source.

mod access;
mod balancing;
mod broker;
mod change;
mod cluster;
mod command;
mod ids;
pub mod limits;
pub mod message;
mod moving;
mod name;
mod placement;
mod settings;
mod shared_map;
#[cfg(test)]
mod tests;
mod topic;

pub use access::{
    Acl, AclFilter, CLUSTER_RESOURCE, Caller, Credential, Operation, PatternFilter, PatternType,
    Permission, Quota, QuotaEntity, QuotaKind, QuotaName, QuotaRates, ResourceType, ScramMechanism,
};
pub use balancing::Balancing;
pub use broker::{Address, Broker, Listener, MAIN_LISTENER};
pub use change::{Change, ReplayError, Snapshot};
pub use cluster::Cluster;
pub use command::{
    AccessChange, AccessError, AlterError, Alteration, Applied, Assignment, Command,
    CreateTopicError, CreatedTopic, DeleteTopicError, DeletedTopic, GrowError, Growth, IsrChange,
    Layout, Mark, NewTopic, OFFSETS_PARTITIONS, OperatorError, Outcome, QuotaChange,
    RearrangeError, Rearrangement, RegisterError, Registered, Registration, Resource, Step,
    TRANSACTIONS_PARTITIONS, TopicRef, UserChange,
};
pub use ids::{
    BrokerEpoch, BrokerId, ClusterId, CoreId, DirectoryId, Incarnation, ParseIdError,
    PartitionEpoch, ReplicaId, Version,
};
pub use moving::Move;
pub use name::{NameError, OFFSETS_TOPIC, TRANSACTIONS_TOPIC, check_topic_name, is_internal_name};
pub use settings::{
    Edit, EffectiveSetting, GroupSettings, GroupTimes, SettingError, SettingLayer, SettingSource,
    SettingType, TimestampType, TopicSettings,
};
pub use topic::{Partition, PartitionKey, Replica, Topic};
