//! Transactions, which every third seed has: their topics, their clients and their checks.

mod letters;
mod logs;
mod requests;
mod verdicts;
mod watcher;
mod writer;

use std::time::Duration;

use bincode::config::standard;
use millrace_metadata::{Cluster, Command, NewTopic, OFFSETS_TOPIC, TRANSACTIONS_TOPIC};
use millrace_protocol::TopicId;

use self::verdicts::Attempt;
use self::writer::Writer;
use super::observer::new_topic;
use super::world::World;

/// The longest that a letter or a request is on its way.
const LATEST_MILLISECONDS: u64 = 5000;

#[derive(Default)]
pub(super) struct Transacting {
    ids: Vec<Lineage>,
    writers: Vec<Writer>,
    attempts: Vec<Attempt>,
    /// One letter in so many is lost, as many are repeated, and as many are late.
    letter_odds: u32,
    producer_ids: i64,
    is_stopping: bool,
    /// By then, all that was sent has arrived.
    quiet_at: Duration,
}

/// A transactional id, which is also its group's name.
#[derive(Default)]
struct Lineage {
    name: String,
    /// The writer that was started last.
    writer: usize,
    /// The highest producer id and epoch that any of its writers has been given.
    newest: (i64, i16),
    commits: u64,
    /// What its coordinators have shown since all went quiet.
    is_complete: bool,
    has_stable_offset: bool,
}

impl Transacting {
    pub(super) fn pick(random: &mut fastrand::Rng) -> Self {
        let lineage = |number| Lineage { name: format!("id{number}"), ..Lineage::default() };
        Self {
            ids: (0..random.u8(2..=3)).map(lineage).collect(),
            letter_odds: [5, 15, 60][random.usize(..3)],
            // Above those of the idempotent producers.
            producer_ids: 1000,
            ..Self::default()
        }
    }

    pub(super) fn is_on(&self) -> bool {
        !self.ids.is_empty()
    }
}

impl World {
    /// The cluster's own command makes 100 partitions, which would take most of a run's time. So
    /// these are made as a user's topics, and renamed in a snapshot before any broker hears of them.
    pub(super) fn create_internal_topics(&mut self, replication: (i16, u16)) {
        for (name, id) in [(OFFSETS_TOPIC, 2), (TRANSACTIONS_TOPIC, 3)] {
            let settings = vec![
                ("cleanup.policy", "compact".into()),
                ("segment.ms", self.random.u32(500..6000).to_string()),
                ("delete.retention.ms", self.random.u32(1000..4000).to_string()),
            ];
            let disguise = name.replace('_', "x");
            let topic = new_topic(self.random.i32(1..=2), replication, settings);
            let topics = vec![(TopicId([id; 16]), NewTopic { name: disguise.clone(), ..topic })];
            let cluster = &mut self.observer.cluster;
            cluster.apply(&Command::CreateTopics { topics, validate_only: false });

            let mut stored = bincode::serde::encode_to_vec(cluster.snapshot(), standard()).unwrap();
            let at = stored.windows(name.len()).position(|it| it == disguise.as_bytes()).unwrap();
            stored[at..][..name.len()].copy_from_slice(name.as_bytes());
            let (snapshot, _) = bincode::serde::decode_from_slice(&stored, standard()).unwrap();
            *cluster = Cluster::restore(&snapshot).unwrap();
        }
    }

    pub(super) fn start_transactions(&mut self) {
        for id in 0..self.transacting.ids.len() {
            self.start_writer(id);
            self.watch(id);
        }
    }

    /// Every id must commit again. Then some writers vanish in the middle of a transaction.
    pub(super) fn finish_transactions(&mut self) {
        let goals = Vec::from_iter(self.transacting.ids.iter().map(|id| id.commits + 2));
        self.wait_for("every transactional id commits", |world| {
            world.transacting.ids.iter().zip(&goals).all(|(id, goal)| id.commits >= *goal)
        });
        self.transacting.is_stopping = true;
        self.wait_for("every transaction is complete", |world| {
            world.transacting.ids.iter().all(|id| id.is_complete && id.has_stable_offset)
        });
    }

    /// How long something takes that is late once in `odds`.
    fn transit(&mut self, odds: u32) -> Duration {
        let late = [100, 1000, LATEST_MILLISECONDS][self.random.usize(..3)];
        let longest = if self.is_unlucky(odds) { late } else { 3 };
        let delay = self.up_to(longest);
        if longest == late {
            self.transacting.quiet_at = self.transacting.quiet_at.max(self.time + delay);
        }
        delay
    }
}
