//! Asks the coordinators about each id: for its group's offset, and in the end for its state.

use std::time::Duration;

use millrace_coordinator::{Caller, DescribeTransaction, FetchStable, Request};
use millrace_metadata::{OFFSETS_TOPIC, TRANSACTIONS_TOPIC};
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::offset_fetch::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopics,
};

use super::requests::{home, leader};
use crate::Command;
use crate::groups::GroupCommand;
use crate::simulation::observer::topic;
use crate::simulation::world::World;

impl World {
    pub(super) fn watch(&mut self, id: usize) {
        let lineage = &self.transacting.ids[id];
        if lineage.is_complete && lineage.has_stable_offset {
            return;
        }
        let pause = self.up_to(400);
        self.after(pause, move |world| world.watch(id));
        let transacting = &self.transacting;
        let is_quiet = transacting.is_stopping
            && self.time > transacting.quiet_at
            && transacting.writers.iter().all(|writer| writer.is_gone());
        self.fetch_offset(id, is_quiet);
        if is_quiet {
            self.describe(id);
        }
    }

    fn fetch_offset(&mut self, id: usize, is_quiet: bool) {
        let (cluster, group_id) =
            (self.observer.cluster.clone(), self.transacting.ids[id].name.clone());
        let partition = home(&cluster, OFFSETS_TOPIC, &group_id);
        let Some((place, replica)) = leader(self, &cluster, partition) else { return };
        let (name, partition_indexes) = (topic(&cluster).name.to_string(), vec![0]);
        let topics = Some(vec![OffsetFetchRequestTopics { name, partition_indexes }]);
        let fetch = FetchStable(OffsetFetchRequestGroup { group_id, topics, ..Default::default() });

        self.at_replica(place, replica, Duration::ZERO, move |world, place| {
            // A deposed coordinator may not know of the latest transactions.
            let epoch = world.observer.cluster.partition(partition).map(|it| it.leader_epoch);
            let is_current =
                world.shard(place).partitions.get(&replica).map(|it| it.replica.epoch()) == epoch;
            let attempts = world.transacting.attempts.iter().enumerate();
            let stored = attempts.filter(|(_, it)| is_current && it.id == id && it.has_offset);
            let stored = Vec::from_iter(stored.map(|(number, _)| number));

            let ((request, answer), now) = (Request::new(fetch, Caller::default()), world.now());
            let command = GroupCommand::Request { replica, request, receipt: None };
            world.shard(place).handle(Command::Group(command), now);
            world.await_answer(place, answer, move |world, result| {
                let Ok(topics) = result else { return };
                let row = &topics[0].partitions[0];
                if row.error_code == ErrorCode::UNSTABLE_OFFSET_COMMIT {
                    return world.reach("unstable offsets", true);
                }
                let last = usize::try_from(row.committed_offset).ok();
                world.note(format_args!("the group of id {id} is at {last:?}"));
                world.reach("offsets read", last.is_some());
                last.into_iter().for_each(|number| world.decide(number, true, "its group"));
                for number in stored.into_iter().filter(|number| Some(*number) > last) {
                    world.decide(number, false, "its group");
                }
                world.transacting.ids[id].has_stable_offset |= is_quiet && is_current;
            });
        });
    }

    fn describe(&mut self, id: usize) {
        let (cluster, name) =
            (self.observer.cluster.clone(), self.transacting.ids[id].name.clone());
        let Some(to) = leader(self, &cluster, home(&cluster, TRANSACTIONS_TOPIC, &name)) else {
            return;
        };
        self.ask_coordinator(
            to,
            Duration::ZERO,
            DescribeTransaction(name),
            0,
            move |world, found| {
                let state = found.map(|found| found.transaction_state).unwrap_or_default();
                world.transacting.ids[id].is_complete |=
                    state.starts_with("Complete") || state == "Empty";
            },
        );
    }
}
