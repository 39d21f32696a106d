//! Each subscriber gets one run of each topic's numbers, in the members' order. So topics with equal
//! partitions and subscribers are divided alike, which is what joins need.

use super::{Pool, Share};

pub(super) fn assign(pools: &[Pool<'_>], members: usize) -> Vec<Share> {
    let mut shares = vec![Share::new(); members];
    for pool in pools {
        for topic in &pool.topics {
            // Gaps count, so that a number means the same member in every topic.
            let span = topic.partitions().last().map_or(0, |last| last.index as usize + 1);
            let (short, longer) = (span / pool.members.len(), span % pool.members.len());
            let in_longer = longer * (short + 1);
            for partition in topic.partitions() {
                let at = match partition.index as usize {
                    index if index < in_longer => index / (short + 1),
                    index => longer + (index - in_longer) / short,
                };
                shares[pool.members[at]].insert((topic.id, partition.index));
            }
        }
    }
    shares
}
