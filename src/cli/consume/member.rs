//! Membership of a group: following its assignments, and committing what has been printed.

use std::collections::BTreeSet;

use millrace_client::{Consumer, ErrorKind, RebalanceContext, RebalanceListener, TopicPartition};
use tokio::sync::watch;

use super::range::Offsets;
use crate::cli::{Failure, output};

/// It commits after every batch, and a rebalance happens only inside a poll. So there is nothing
/// left to commit when partitions are taken away.
#[derive(Debug)]
pub(super) struct Member {
    is_assigned: watch::Receiver<bool>,
    /// For each partition, the first message since the assignment that was read and not printed.
    withheld: Offsets,
    committed: Offsets,
}

impl Member {
    pub(super) async fn join(
        consumer: &mut Consumer,
        topics: BTreeSet<&str>,
        is_verbose: bool,
    ) -> Result<Self, Failure> {
        let (sender, is_assigned) = watch::channel(false);
        consumer.subscribe_with(topics, Listener { is_assigned: sender, is_verbose }).await?;
        Ok(Self { is_assigned, withheld: Offsets::new(), committed: Offsets::new() })
    }

    pub(super) fn is_assigned(&self) -> bool {
        *self.is_assigned.borrow()
    }

    /// Call it once all that the last poll gave has been written, except from `withheld` on.
    pub(super) async fn commit(
        &mut self,
        consumer: &mut Consumer,
        withheld: Offsets,
    ) -> Result<(), Failure> {
        if self.is_assigned.borrow_and_update().has_changed() {
            self.withheld.clear();
            self.committed.clear();
        }
        for (partition, offset) in withheld {
            self.withheld.entry(partition).or_insert(offset);
        }
        let mut moved = Offsets::new();
        for partition in consumer.assignment() {
            let next = match self.withheld.get(&partition) {
                Some(offset) => *offset,
                None => consumer.position(&partition).await?,
            };
            if self.committed.get(&partition) != Some(&next) {
                moved.insert(partition, next);
            }
        }
        if moved.is_empty() {
            return Ok(());
        }
        match consumer.commit_offsets(moved.clone()).await {
            Err(error) if error.kind() == ErrorKind::Rebalanced => {
                output::note(format_args!("warning: {error}; some messages may be printed again"));
            }
            result => result?,
        }
        self.committed.extend(moved);
        Ok(())
    }
}

struct Listener {
    is_assigned: watch::Sender<bool>,
    is_verbose: bool,
}

impl RebalanceListener for Listener {
    async fn on_assigned(&mut self, partitions: &[TopicPartition], _: &mut RebalanceContext) {
        if self.is_verbose || partitions.is_empty() {
            announce(partitions);
        }
        self.is_assigned.send_replace(true);
    }

    async fn on_revoked(&mut self, _: &[TopicPartition], _: &mut RebalanceContext) {
        self.is_assigned.send_replace(false);
    }

    async fn on_lost(&mut self, _: &[TopicPartition]) {
        self.is_assigned.send_replace(false);
    }
}

/// Prints sorted partitions as `Assigned a: 0, 2; b: 1`.
pub(super) fn announce(partitions: &[TopicPartition]) {
    let topics = partitions.chunk_by(|a, b| a.topic == b.topic).map(|run| {
        let numbers: Vec<_> = run.iter().map(|it| it.partition.to_string()).collect();
        format!("{}: {}", run[0].topic, numbers.join(", "))
    });
    match topics.collect::<Vec<_>>().join("; ").as_str() {
        "" => output::note("Assigned nothing: the group's other members hold every partition"),
        list => output::note(format_args!("Assigned {list}")),
    }
}
