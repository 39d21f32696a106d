//! What each assignor promises, over seeded random groups.

use std::collections::BTreeMap;

use fastrand::Rng;
use millrace_metadata::Topic;

use super::Rig;
use crate::assignors::{Assignor, Pool, Share};

/// Topics of 1 to 12 partitions.
fn topics() -> Vec<Topic> {
    let mut rig = Rig::new();
    [1, 3, 7, 12, 12].iter().zip(0..).for_each(|(count, at)| rig.create(&format!("v{at}"), *count));
    rig.cluster.topics().map(|topic| Topic::clone(topic)).collect()
}

fn assign(assignor: Assignor, reads: &[Vec<&Topic>], previous: &[Share]) -> Vec<Share> {
    let pools = reads.iter().enumerate();
    let pools = pools.map(|(at, topics)| Pool { members: vec![at], topics: topics.clone() });
    assignor.assign(&pools.collect::<Vec<_>>(), &previous.iter().collect::<Vec<_>>())
}

fn slots(topics: &[&Topic]) -> Share {
    topics
        .iter()
        .flat_map(|topic| topic.partitions().iter().map(|it| (topic.id, it.index)))
        .collect()
}

#[test]
fn every_partition_goes_to_one_subscriber_and_a_result_is_left_alone() {
    let topics = topics();
    let all = slots(&topics.iter().collect::<Vec<_>>());
    for (seed, assignor) in (0..400).zip(Assignor::ALL.into_iter().cycle()) {
        let mut random = Rng::with_seed(seed);
        let members = 0..random.usize(1..15);
        let reads: Vec<Vec<_>> =
            members.clone().map(|_| topics.iter().filter(|_| random.bool()).collect()).collect();
        // They overlap, as they may after a failover in the middle of a change.
        let some = |_| all.iter().copied().filter(|_| random.u8(..6) == 0).collect();
        let shares = assign(assignor, &reads, &members.map(some).collect::<Vec<_>>());

        let mut given: Vec<_> = shares.iter().flatten().copied().collect();
        given.sort();
        assert!(given.into_iter().eq(slots(&reads.concat())), "seed {seed}");
        assert_eq!(assign(assignor, &reads, &shares), shares, "seed {seed}");
        for (share, topics) in shares.iter().zip(&reads) {
            let readable = slots(topics);
            assert!(share.is_subset(&readable), "seed {seed}");
            let mut richer = shares.iter().filter(|other| other.len() > share.len() + 1);
            let is_fair = richer.all(|other| other.is_disjoint(&readable));
            assert!(is_fair || assignor == Assignor::Range, "seed {seed}");
        }
    }
}

#[test]
fn uniform_moves_only_what_a_newcomer_needs_or_a_leaver_had() {
    let topics = topics();
    let (everything, mut random) = (topics.iter().collect::<Vec<_>>(), Rng::with_seed(1));
    let mut shares = vec![slots(&everything)];
    for _ in 0..200 {
        let joins = shares.len() == 1 || random.bool();
        match joins {
            true => shares.insert(random.usize(..=shares.len()), Share::new()),
            false => drop(shares.remove(random.usize(..shares.len()))),
        }
        let next = assign(Assignor::Uniform, &vec![everything.clone(); shares.len()], &shares);
        let taken: usize = shares.iter().zip(&next).map(|(a, b)| a.difference(b).count()).sum();
        assert_eq!(taken, if joins { slots(&everything).len() / shares.len() } else { 0 });
        shares = next;
    }
}

#[test]
fn range_divides_equal_topics_alike_in_even_runs() {
    let topics = topics();
    let twins: Vec<_> = topics.iter().filter(|topic| topic.partitions().len() == 12).collect();
    let shares = assign(Assignor::Range, &vec![twins; 5], &vec![Share::new(); 5]);
    let runs = [0..3, 3..6, 6..8, 8..10, 10..12];
    for (share, run) in shares.into_iter().zip(runs) {
        let mut by_topic = BTreeMap::<_, Vec<_>>::new();
        share.into_iter().for_each(|(topic, index)| by_topic.entry(topic).or_default().push(index));
        assert_eq!(by_topic.into_values().collect::<Vec<_>>(), vec![Vec::from_iter(run); 2]);
    }
}
