//! What one request, topic or core may hold.

use std::ops::RangeInclusive;

/// Every partition is listed in each Metadata response for its topic.
pub const PARTITIONS_PER_TOPIC: usize = 10_000;

/// A request is one entry of the observer's log, and one message to every broker.
pub const PARTITIONS_PER_REQUEST: usize = 50_000;

/// Even an idle replica costs its core memory and start-up time. A broker that restarts with
/// fewer cores may exceed this: it keeps all its replicas, and takes no new ones.
pub const REPLICAS_PER_CORE: usize = 50_000;

/// Kafka's limit.
pub const TOPIC_NAME_LENGTH: usize = 249;

/// Producer ids handed to a broker at once, so that few producers wait for the observer's disk.
pub const PRODUCER_ID_BLOCK: i64 = 1000;

/// A host name or a rack. DNS allows no more, and both are repeated in every Metadata response.
pub const LABEL_LENGTH: usize = 255;

/// The value of a setting. Older versions of DescribeConfigs can carry no more.
pub const SETTING_LENGTH: usize = i16::MAX as usize;

/// Groups with settings of their own. With their ids, they are in every broker's metadata.
pub const CONFIGURED_GROUPS: usize = 10_000;
pub const CONFIGURED_GROUP_ID_LENGTH: usize = 1024;

/// Every broker holds these in memory, and is sent them when it registers. With the longest names
/// they take two thirds of that message's limit.
pub const ACLS: usize = 50_000;
pub const USERS: usize = 10_000;
pub const QUOTA_ENTITIES: usize = 10_000;

/// The name of a user, of a resource in an ACL, or of a client id in a quota. It has room for a
/// certificate's subject.
pub const ACCESS_NAME_LENGTH: usize = 512;

/// How many ACLs one request's filters are tried on, while the observer does nothing else.
pub const ACLS_SEARCHED: usize = 1_000_000;

/// Kafka's limits. A broker repeats the iterations for each login by PLAIN.
pub const SCRAM_ITERATIONS: RangeInclusive<u32> = 4096..=16_384;
pub const SALT_LENGTH: usize = 256;

/// A broker's listeners beside its main one. They must fit in the opening of its session.
pub const LISTENERS: usize = 16;
pub const LISTENER_NAME_LENGTH: usize = 64;
