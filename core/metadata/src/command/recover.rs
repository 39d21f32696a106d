//! Carrying on from a survivor's copy of the metadata, which may lack the latest changes.
//!
//! Brokers may have seen ids and epochs that the survivor has not, so every counter leaps past
//! whatever the lost changes could have used.

use millrace_protocol::LeaderEpoch;

use super::{Draft, Outcome};
use crate::ReplicaId;
use crate::change::{Counters, Fact};
use crate::limits::PRODUCER_ID_BLOCK;

const VERSIONS: u64 = 1_000_000_000;
const REPLICA_IDS: u64 = 1_000_000_000;
const PRODUCER_IDS: i64 = 1_000_000_000 * PRODUCER_ID_BLOCK;
/// People type these.
const BROKER_IDS: i32 = 1000;
/// Epochs have 31 bits, so this leaves room for two thousand recoveries.
const EPOCHS: i32 = 1_000_000;

impl Draft<'_> {
    pub(super) fn recover(&mut self) -> Outcome {
        // Broker epochs are versions, so they leap too.
        self.version.0 += VERSIONS;
        let old = self.cluster.counters;
        let new = Counters {
            next_broker_id: old.next_broker_id + BROKER_IDS,
            next_replica_id: ReplicaId(old.next_replica_id.0 + REPLICA_IDS),
            next_producer_id: old.next_producer_id + PRODUCER_IDS,
        };
        self.record(Fact::Counters(new));
        self.record(Fact::ReplicaIdsSkipped(old.next_replica_id..new.next_replica_id));
        self.revise(
            |_| true,
            |_, partition| {
                partition.leader_epoch.0 += EPOCHS;
                partition.epoch.0 += EPOCHS;
            },
        );
        for topic in self.cluster.clone().topics() {
            let epoch = LeaderEpoch(topic.first_epoch.0 + EPOCHS);
            self.record(Fact::FirstEpoch { topic: topic.id, epoch });
        }
        Outcome::Done
    }
}
