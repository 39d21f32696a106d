//! Dividing partitions among members, with the same results as Kafka's other clients.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::TopicPartition;
use crate::consumer::Assignor;

/// Each member's partitions. `members` are their subscriptions, and `topics` have their partition
/// counts. Both must be in order.
pub(in crate::consumer) fn assign(
    assignor: Assignor,
    members: &[BTreeSet<String>],
    topics: &[(&str, usize)],
) -> Vec<Vec<TopicPartition>> {
    let mut shares = vec![Vec::new(); members.len()];
    // Dealing goes on from topic to topic with the member after the last one served.
    let mut next_member = 0;
    for &(topic, count) in topics {
        let takers = Vec::from_iter((0..members.len()).filter(|&at| members[at].contains(topic)));
        if takers.is_empty() {
            continue;
        }
        let name = Arc::<str>::from(topic);
        let first = takers.partition_point(|&taker| taker < next_member);
        let (least, extra) = (count / takers.len(), count % takers.len());
        for partition in 0..count {
            let rank = match assignor {
                Assignor::Range if partition < extra * (least + 1) => partition / (least + 1),
                Assignor::Range => (partition - extra) / least,
                Assignor::RoundRobin => (first + partition) % takers.len(),
            };
            shares[takers[rank]].push(TopicPartition::new(name.clone(), partition as i32));
            next_member = takers[rank] + 1;
        }
    }
    shares
}
