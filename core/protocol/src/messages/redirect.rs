//! How Produce and Fetch point a client to a partition's new leader, saving it a Metadata request.

use crate::wire::structs;

structs! {
    pub struct LeaderIdAndEpoch {
        leader_id: i32 [0..] = -1,
        leader_epoch: i32 [0..] = -1,
    }

    pub struct NodeEndpoint {
        node_id: i32 [0..],
        host: String [0..],
        port: i32 [0..],
        rack: Option<String> [0..],
    }
}
