//! Consumers, which follow their own stale metadata and now and then read old records again.

use std::time::Duration;

use millrace_metadata::Cluster;
use millrace_protocol::{ErrorCode, Offset, batch};

use super::node::Place;
use super::observer::topic;
use super::world::World;
use crate::partition::log_id;
use crate::{Command, Data, Edges, Fetch, Isolation, Locate, Located, View, Wanted, WatcherId};

pub(super) struct Consumer {
    pub partition: usize,
    pub offset: Offset,
    isolation: Isolation,
    view: Cluster,
}

impl World {
    pub(super) fn start_consumers(&mut self) {
        let isolations = [Isolation::Uncommitted, Isolation::Committed];
        for &isolation in &isolations[..=usize::from(self.transacting.is_on())] {
            for partition in 0..self.histories.len() {
                let view = self.observer.cluster.clone();
                self.consumers.push(Consumer { partition, offset: Offset(0), isolation, view });
                self.run_consumer(self.consumers.len() - 1);
            }
        }
    }

    fn run_consumer(&mut self, id: usize) {
        let pause = self.up_to(200);
        self.after(pause, move |world| world.run_consumer(id));
        if self.random.u8(..3) == 0 {
            self.consumers[id].view = self.refresh(&self.consumers[id].view.clone());
        }
        let (rewinds, max_bytes) = (self.is_unlucky(50), self.random.usize(1..60_000));
        let Consumer { partition, offset, isolation, view } = &mut self.consumers[id];
        if rewinds {
            offset.0 = self.random.i64(0..=offset.0);
        }
        let (index, partition) = (*partition, &topic(view).partitions()[*partition]);
        let Some(&leader) = partition.leader.and_then(|id| partition.replica_on(id)) else {
            return;
        };
        let (replica, epoch) = (leader.id, Some(partition.leader_epoch));
        let wanted = Wanted { replica, offset: *offset, max_bytes, epoch, isolation: *isolation };
        let Some(place) = self.place(leader.broker, leader.core) else { return };

        self.at_replica(place, replica, Duration::ZERO, move |world, place| {
            let partitions = vec![Located { replica, epoch: None, end_of: None }];
            let locate = |reply| Command::Locate(Locate { partitions, reply });
            world.ask(place, locate, move |world, mut edges| {
                if let Ok(Edges { start, high_watermark: Ok((watermark, epoch)), stable, .. }) =
                    edges.remove(0)
                {
                    let history = &mut world.histories[index];
                    history.show_watermark(epoch, watermark);
                    history.show_stable(epoch, [start.0, stable.unwrap().0, watermark]);
                }
            });
            let fetch = |reply| {
                Command::Fetch(Fetch {
                    watcher: WatcherId(replica.0 << 8 | id as u64),
                    wanted: vec![wanted],
                    forget: Vec::new(),
                    max_bytes,
                    max_memory_bytes: 1 << 20,
                    min_bytes: 1,
                    reply,
                })
            };
            world.ask(place, fetch, move |world, mut views| {
                world.take_view(id, place, wanted, views.remove(0).1);
            });
        });
    }

    fn take_view(
        &mut self,
        id: usize,
        place: Place,
        Wanted { replica, offset: from, isolation, .. }: Wanted,
        view: Result<View<usize>, ErrorCode>,
    ) {
        let View { data, high_watermark, stable, aborted, .. } = match view {
            Ok(view) => view,
            Err(ErrorCode::OFFSET_OUT_OF_RANGE) => {
                let Some(log) = self.shard(place).store.log(log_id(replica)) else { return };
                let start =
                    Some(log.start()).filter(|start| from < *start && self.cleaning.deletes);
                let lost = || panic!("{place:?} leads without committed offset {from}");
                self.consumers[id].offset = start.unwrap_or_else(lost);
                return self.reach("reads below the start", true);
            }
            Err(_) => return,
        };
        let disk = &self.nodes[place.node].disk;
        let pieces = match data {
            None => Vec::new(),
            Some(Data::Cached(slices)) => slices.pieces,
            Some(Data::Cold(extent)) => {
                let result = disk.complete(extent.read(disk)).unwrap();
                if let Some(damage) = extent.damage(&result) {
                    self.reach("damage met by consumers", true);
                    return self.on(place, Duration::ZERO, move |world| {
                        let now = world.now();
                        world.shard(place).handle(Command::Damage(damage.into()), now);
                    });
                }
                vec![result.unwrap()]
            }
        };
        let is_committed = isolation == Isolation::Committed;
        if is_committed {
            let pieces = pieces.iter().map(|piece| &piece[..]);
            self.read_committed(self.consumers[id].partition, pieces, from, &aborted);
        }
        let visible_end = if is_committed { stable } else { high_watermark };
        let (consumer, mut next) = (&mut self.consumers[id], from);
        for (header, bytes) in pieces.iter().flat_map(|piece| batch::split(piece)) {
            batch::verify(bytes).unwrap();
            let may_skip = self.cleaning.compacts && next == from;
            assert!((may_skip || header.base_offset() <= next) && next < header.next_offset());
            next = header.next_offset();
            assert!(visible_end.is_none_or(|end| next <= end));
            self.histories[consumer.partition].commit(header.base_offset(), bytes);
            consumer.offset = next;
        }
    }
}
