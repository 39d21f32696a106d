//! The value of each type of record.

use bytes::Bytes;
use millrace_protocol::TopicId;
use millrace_protocol::wire::structs;

structs! {
    pub(crate) struct OffsetValue {
        offset: i64 [0..],
        leader_epoch: i32 [3..] = -1,
        metadata: String [0..],
        commit_timestamp: i64 [0..],
        topic_id: TopicId [4.., tag 0],
        /// Tells the partition from an earlier one that had its number.
        first_epoch: i32 [4.., tag 10_000],
        /// Set if the client chose the retention.
        expire_timestamp: i64 [4.., tag 10_001] = -1,
    }

    pub(crate) struct ClassicValue {
        protocol_type: String [0..],
        generation: i32 [0..],
        protocol: Option<String> [0..],
        leader: Option<String> [0..],
        state_timestamp: i64 [2..] = -1,
        members: Vec<ClassicMemberValue> [0..],
        /// 1 while a rebalance waits for joins, and 2 while it waits for the assignment.
        rebalance: i8 [4.., tag 10_000],
    }

    pub(crate) struct ClassicMemberValue {
        member_id: String [0..],
        instance_id: Option<String> [3..],
        client_id: String [0..],
        client_host: String [0..],
        rebalance_timeout_ms: i32 [1..] = -1,
        session_timeout_ms: i32 [0..],
        /// Its metadata for the group's protocol.
        subscription: Bytes [0..],
        assignment: Bytes [0..],
        /// All that it offers, in order. The group's protocol has its metadata above.
        protocols: Vec<ProtocolValue> [4.., tag 10_000],
    }

    /// How a consumer's metadata begins, at every version.
    pub(crate) struct SubscriptionValue {
        topics: Vec<String> [0..],
    }

    pub(crate) struct ProtocolValue {
        name: String [0..],
        metadata: Bytes [0..],
    }

    /// A consumer group's epoch, or that of its target assignment.
    pub(crate) struct EpochValue {
        epoch: i32 [0..],
        /// When the group's last member left.
        emptied_timestamp: i64 [0.., tag 10_000],
    }

    /// What a member of a consumer group has said about itself.
    pub(crate) struct ProfileValue {
        instance_id: Option<String> [0..],
        rack_id: Option<String> [0..],
        client_id: String [0..],
        client_host: String [0..],
        topics: Vec<String> [0..],
        pattern: Option<String> [0..],
        rebalance_timeout_ms: i32 [0..] = -1,
        assignor: Option<String> [0..],
        /// Set if ACLs decide which topics its pattern matches.
        principal: Option<String> [0.., tag 10_000],
    }

    pub(crate) struct TargetValue {
        topics: Vec<PartitionsValue> [0..],
    }

    /// How far a member has come towards its target.
    pub(crate) struct ProgressValue {
        epoch: i32 [0..],
        previous_epoch: i32 [0..],
        /// 0 at its target, 1 while it revokes partitions, 2 while it waits for others to.
        state: i8 [0..],
        assigned: Vec<PartitionsValue> [0..],
        revoking: Vec<PartitionsValue> [0..],
    }

    pub(crate) struct PartitionsValue {
        topic_id: TopicId [0..],
        partitions: Vec<i32> [0..],
        /// The member's epoch when it was given each. A target has none.
        epochs: Option<Vec<i32>> [0.., tag 0],
    }
}
