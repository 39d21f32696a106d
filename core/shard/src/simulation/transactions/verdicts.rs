//! What has been seen of each transaction's outcome, all of which must agree.

use std::collections::BTreeSet;

use millrace_protocol::Offset;
use millrace_protocol::batch::{self, Aborted, Marker};

use crate::simulation::history::Serial;
use crate::simulation::world::World;

/// A transaction as its producer meant it. Its number is the offset that it commits for its group.
#[derive(Default)]
pub(super) struct Attempt {
    pub id: usize,
    /// Its producer has asked for a commit, and had no successor by then.
    pub may_commit: bool,
    /// Its offset has been acknowledged.
    pub has_offset: bool,
    /// Whether it committed, and the first to say so.
    pub verdict: Option<(bool, &'static str)>,
}

impl World {
    pub(super) fn decide(&mut self, number: usize, commits: bool, witness: &'static str) {
        let attempt = &mut self.transacting.attempts[number];
        assert!(
            attempt.may_commit || !commits,
            "transaction {number} is aborted or undecided, yet {witness} has it as a commit"
        );
        let (known, first) = *attempt.verdict.get_or_insert((commits, witness));
        assert!(
            known == commits,
            "transaction {number} is torn: a commit is {known} for {first}, {commits} for {witness}"
        );
    }

    /// Whether a batch is one for readers of committed data, if anybody has found out.
    pub(in crate::simulation) fn counts(&self, partition: usize, serial: Serial) -> Option<bool> {
        let Some(&(number, _)) = self.histories[partition].transactions.get(&serial) else {
            return Some(true);
        };
        let attempt = &self.transacting.attempts[number];
        attempt.verdict.map(|(commits, _)| commits).or((!attempt.may_commit).then_some(false))
    }

    /// Takes one fetch as Kafka's clients do. What they show must commit, and what they skip not.
    pub(in crate::simulation) fn read_committed<'a>(
        &mut self,
        partition: usize,
        pieces: impl Iterator<Item = &'a [u8]>,
        from: Offset,
        aborted: &[Aborted],
    ) {
        assert!(aborted.is_sorted_by_key(|aborted| aborted.first));
        let (mut aborted, mut aborting) = (aborted.iter().peekable(), BTreeSet::new());
        for (header, bytes) in pieces.flat_map(batch::split).filter(|it| it.0.next_offset() > from)
        {
            while let Some(begun) = aborted.next_if(|it| it.first < header.next_offset()) {
                aborting.insert(begun.producer_id);
            }
            if let Some(marker) = Marker::decode(bytes) {
                aborting.retain(|id| marker.commits || *id != marker.producer_id);
            } else if header.record_count() > 0
                && let Some(&(number, _)) =
                    self.histories[partition].transactions.get(&header.max_timestamp())
            {
                let is_skipped =
                    header.is_transactional() && aborting.contains(&header.producer_id());
                self.reach("aborted batches skipped", is_skipped);
                self.reach("transactional batches shown", !is_skipped);
                self.decide(number, !is_skipped, "a consumer");
            }
        }
    }
}
