//! Creating the cluster's own topics, each when it is first needed.

use millrace_protocol::TopicId;

use super::Draft;
use super::create_topics::check_id;
use crate::limits::PARTITIONS_PER_REQUEST;
use crate::placement::Placement;
use crate::settings::{CLEANUP_POLICY, SEGMENT_BYTES};
use crate::{Broker, CreateTopicError, NewTopic, OFFSETS_TOPIC, TRANSACTIONS_TOPIC};

/// Kafka's number. Groups are found by it, so it never changes.
pub const OFFSETS_PARTITIONS: i32 = 50;
/// Likewise, for transactional ids.
pub const TRANSACTIONS_PARTITIONS: i32 = 50;
/// The newest segment is not compacted, and a new coordinator has to read all of it.
const INTERNAL_SEGMENT_BYTES: u32 = 8 << 20;

impl Draft<'_> {
    pub(super) fn create_offsets_topic(&mut self, id: TopicId) -> Result<(), CreateTopicError> {
        if self.cluster.topic(OFFSETS_TOPIC).is_some() {
            return Ok(());
        }
        self.create_internal_topic(id, NewTopic::new(OFFSETS_TOPIC, OFFSETS_PARTITIONS))
    }

    /// No transaction can begin before this. A broker that knows none would copy their batches
    /// without tracking them, and show aborted records once it led. One that is down counts too,
    /// since [`Self::register`] would never let it back to its replicas.
    pub(super) fn create_transactions_topic(
        &mut self,
        id: TopicId,
    ) -> Result<(), CreateTopicError> {
        if self.cluster.topic(TRANSACTIONS_TOPIC).is_some() {
            return Ok(());
        }
        let is_old = |it: &&Broker| !it.is_released() && !it.incarnation.has_transactions();
        if let Some(old) = self.cluster.brokers().find(is_old) {
            return Err(CreateTopicError::OldBroker(old.id));
        }
        self.create_internal_topic(id, NewTopic::new(TRANSACTIONS_TOPIC, TRANSACTIONS_PARTITIONS))
    }

    fn create_internal_topic(
        &mut self,
        id: TopicId,
        mut topic: NewTopic,
    ) -> Result<(), CreateTopicError> {
        check_id(self.cluster, id)?;
        topic.settings = vec![
            (CLEANUP_POLICY.into(), Some("compact".into())),
            (SEGMENT_BYTES.into(), Some(INTERNAL_SEGMENT_BYTES.to_string())),
        ];
        // Clients must be able to start on full disks, which keep space for these topics.
        let has_choice = self.cluster.brokers().any(|broker| broker.takes_replicas());
        let full = self.cluster.brokers().filter(|it| it.is_nearly_full() && !has_choice);
        let full = Vec::from_iter(full.map(|broker| broker.id));
        full.iter().for_each(|&broker| drop(self.set_nearly_full(broker, false)));
        let (before, mut allowance) = (self.cluster.clone(), PARTITIONS_PER_REQUEST);
        let created = self.create_topic(id, &topic, &mut Placement::of(&before), &mut allowance);
        full.iter().for_each(|&broker| drop(self.set_nearly_full(broker, true)));
        created.map(drop)
    }
}
