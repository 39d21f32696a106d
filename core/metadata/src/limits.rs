//! What one request, topic or core may hold.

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
