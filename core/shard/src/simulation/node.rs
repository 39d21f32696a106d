//! A broker's machine and process. Its cores are driven as the real ones are: only when something
//! happens to them or their deadline comes, so a lost wake-up shows as a stall.

use std::collections::BTreeMap;
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use futures_channel::oneshot::{self, Receiver, Sender};
use millrace_metadata::{BrokerEpoch, BrokerId, Cluster, CoreId, DirectoryId};
use millrace_storage::simulation::SimulatedDisk;
use millrace_storage::{Config, Layout, LogId, Replayed, Store, replay};

use super::world::{Action, Planted, World};
use crate::{Command, LinkId, Peer, Shard, Signal, State};

/// One core of one run of a broker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Place {
    pub node: usize,
    pub life: u64,
    pub core: usize,
}

pub(super) struct Core {
    pub shard: Shard<SimulatedDisk>,
    /// Its links to followers, including those being dialled.
    pub links: BTreeMap<Peer, LinkId>,
    pub is_proposing: bool,
    alarm: Option<Instant>,
    replies: Vec<Box<dyn FnMut() -> Poll<Option<Action>>>>,
}

pub(super) struct Node {
    pub disk: SimulatedDisk,
    pub directory: DirectoryId,
    /// Rises when its process ends.
    pub life: u64,
    pub epoch: BrokerEpoch,
    /// Empty while it is down.
    pub cores: Vec<Core>,
    /// The metadata by which requests reach its cores.
    pub routes: Cluster,
    pub is_publishing: bool,
    pub frozen_until: Duration,
    pub slow_disk_until: Duration,
    pub late_metadata_until: Duration,
    pub no_observer_until: Duration,
    /// What came up while it was frozen, in order.
    postponed: Vec<(Place, Action)>,
    config: Config,
    segment_bytes: u32,
}

pub(super) struct Recovered {
    pub stores: Vec<Store<SimulatedDisk, State>>,
    pub logs: Vec<LogId>,
    pub was_cut: bool,
    has_suspects: bool,
}

pub(super) fn layout() -> Layout {
    Layout::new(Path::new("/"))
}

pub(super) fn broker_of(node: usize) -> BrokerId {
    BrokerId(node as i32)
}

impl Node {
    /// Limits are tiny, so that a short run rolls segments, fills the cache and reads from disk.
    pub(super) fn new(random: &mut fastrand::Rng) -> Self {
        let config = Config {
            cache_bytes: (16 << 10) << random.u8(..4),
            bypass_bytes: 12 << 10,
            write_behind_bytes: 16 << 10,
            commit_bytes: 24 << 10,
            first_journal_bytes: 16 << 10,
            journal_file_bytes: 64 << 10,
            replay_bytes: 128 << 10,
            crowded_replay_bytes: 256 << 10,
            checkpoint_age: Duration::from_secs(3),
            open_files: 4,
            write_jobs: 3,
            key_table_bytes: 1 << 10,
            aborts_per_file: random.usize(2..8),
            space: Default::default(),
        };
        Self {
            disk: SimulatedDisk::new(random.u64(..)),
            directory: DirectoryId(random.u128(..).to_le_bytes()),
            life: 0,
            epoch: BrokerEpoch::default(),
            cores: Vec::new(),
            routes: Cluster::default(),
            is_publishing: false,
            frozen_until: Duration::ZERO,
            slow_disk_until: Duration::ZERO,
            late_metadata_until: Duration::ZERO,
            no_observer_until: Duration::ZERO,
            postponed: Vec::new(),
            config,
            segment_bytes: random.u32(8_000..60_000),
        }
    }

    pub(super) fn is_running(&self, time: Duration) -> bool {
        !self.cores.is_empty() && time >= self.frozen_until
    }

    pub(super) fn recover(&self, cores: usize, seed: u64) -> Recovered {
        let (disk, config, layout) = (&self.disk, &self.config, layout());
        let replayed = disk.complete(replay::<_, State>(disk, &layout, config, cores, 1 << 20));
        let replayed = replayed.unwrap().unwrap();
        let stores = replayed.journals.into_iter().map(|plan| {
            let start = Store::start(disk.clone(), layout.clone(), config.clone(), plan, seed);
            disk.complete(start).unwrap().unwrap()
        });
        let Replayed { logs, was_cut, has_suspects, .. } = replayed;
        Recovered { stores: stores.collect(), logs, was_cut, has_suspects }
    }
}

impl World {
    pub(super) fn place(&self, broker: BrokerId, core: CoreId) -> Option<Place> {
        let (node, core) = (broker.0 as usize, usize::from(core.0));
        let Node { cores, life, .. } = &self.nodes[node];
        (core < cores.len()).then_some(Place { node, life: *life, core })
    }

    pub(super) fn places(&self, node: usize) -> impl Iterator<Item = Place> + use<> {
        let life = self.nodes[node].life;
        (0..self.nodes[node].cores.len()).map(move |core| Place { node, life, core })
    }

    pub(super) fn core(&mut self, place: Place) -> &mut Core {
        &mut self.nodes[place.node].cores[place.core]
    }

    pub(super) fn shard(&mut self, place: Place) -> &mut Shard<SimulatedDisk> {
        &mut self.core(place).shard
    }

    /// Starts a broker that is down, trying until the observer takes it.
    pub(super) fn start(&mut self, node: usize) {
        let (cores, seed) = (self.random.usize(1..=3), self.random.u64(..));
        let recovered = self.reaches_observer(node).then(|| self.nodes[node].recover(cores, seed));
        let Some(Recovered { stores, mut logs, has_suspects, .. }) =
            recovered.filter(|recovered| self.register(node, cores, recovered.was_cut))
        else {
            return self.after(Duration::from_millis(200), move |world| world.start(node));
        };
        if has_suspects {
            self.distrust_absent(node, &mut logs);
        }
        for (store, core) in stores.into_iter().zip(0..) {
            let epoch = self.nodes[node].epoch;
            let mut shard =
                Shard::new(broker_of(node), epoch, CoreId(core), store, &logs, Default::default());
            match self.planted {
                Some(Planted::TruncatesToWatermark) => shard.truncates_to_watermark = true,
                Some(Planted::InTransactions(bug)) => shard.transactions.bug = Some(bug),
                None => {}
            }
            if core == 0 {
                shard.remove_orphans(&self.observer.cluster);
            }
            let (links, is_proposing, alarm, replies) = Default::default();
            self.nodes[node].cores.push(Core { shard, links, is_proposing, alarm, replies });
        }
        self.nodes[node].routes = self.observer.cluster.clone();
        for place in self.places(node) {
            self.reconcile(place, &self.observer.cluster.clone());
            self.drive(place);
        }
        self.scrub_if_damaged(node);
    }

    /// Ends the process. What it wrote and did not sync stays visible.
    pub(super) fn stop(&mut self, node: usize) {
        let mut partitions =
            self.nodes[node].cores.iter().flat_map(|it| it.shard.partitions.values());
        let is_afresh = partitions.any(|it| it.chores.copied_from.is_some());
        self.reach("followers copied afresh", is_afresh);
        let node = &mut self.nodes[node];
        node.life += 1;
        node.frozen_until = Duration::ZERO;
        node.is_publishing = false;
        node.cores.clear();
        node.postponed.clear();
    }

    pub(super) fn reconcile(&mut self, place: Place, cluster: &Cluster) {
        let (now, segment_bytes) = (self.now(), self.nodes[place.node].segment_bytes);
        let shard = self.shard(place);
        if cluster.version() > shard.cluster.version() {
            shard.reconcile(cluster, now);
            // Smaller than a topic's settings allow.
            for partition in shard.partitions.values_mut() {
                Arc::make_mut(&mut partition.topic).settings.segment_bytes = segment_bytes;
            }
        }
    }

    pub(super) fn run_on(&mut self, place: Place, action: Action) {
        let node = &mut self.nodes[place.node];
        if node.life != place.life {
            return;
        }
        if self.time < node.frozen_until || !node.postponed.is_empty() {
            if node.postponed.is_empty() {
                let rest = node.frozen_until - self.time;
                self.after(rest, move |world| world.thaw(place.node));
            }
            return self.nodes[place.node].postponed.push((place, action));
        }
        action(self);
        self.drive(place);
    }

    fn thaw(&mut self, node: usize) {
        for (place, action) in std::mem::take(&mut self.nodes[node].postponed) {
            self.run_on(place, action);
        }
    }

    /// Gives a core a command, and calls `then` at the moment that it replies.
    pub(super) fn ask<T: 'static>(
        &mut self,
        place: Place,
        command: impl FnOnce(Sender<T>) -> Command<usize>,
        then: impl FnOnce(&mut Self, T) + 'static,
    ) {
        let ((reply, answer), now) = (oneshot::channel(), self.now());
        self.shard(place).handle(command(reply), now);
        self.await_answer(place, answer, then);
    }

    pub(super) fn await_answer<T: 'static>(
        &mut self,
        place: Place,
        mut answer: Receiver<T>,
        then: impl FnOnce(&mut Self, T) + 'static,
    ) {
        let mut then = Some(then);
        self.core(place).replies.push(Box::new(move || match answer.try_recv() {
            Ok(None) => Poll::Pending,
            Ok(Some(answer)) => Poll::Ready(
                then.take().map(|then| Box::new(|world: &mut Self| then(world, answer)) as Action),
            ),
            Err(oneshot::Canceled) => Poll::Ready(None),
        }));
    }

    pub(super) fn drive(&mut self, place: Place) {
        let now = self.now();
        while let Some(job) = self.shard(place).poll_job(now) {
            self.await_disk(place, Box::pin(job.run()), move |world, done| {
                let now = world.now();
                world.shard(place).handle_done(done, now).unwrap();
            });
        }
        while let Some(read) = self.shard(place).poll_read() {
            self.reach("catch-up reads", true);
            let disk = self.nodes[place.node].disk.clone();
            let work = Box::pin(async move { (read.extent.read(&disk).await, read) });
            self.await_disk(place, work, move |world, (result, read)| {
                let now = world.now();
                world.shard(place).handle_read(read, result, now);
            });
        }
        while let Some(read) = self.shard(place).poll_group_read() {
            self.reach("coordinators loading from disk", true);
            let disk = self.nodes[place.node].disk.clone();
            let work = Box::pin(async move { (read.extent.read(&disk).await, read) });
            self.await_disk(place, work, move |world, (result, read)| {
                let now = world.now();
                world.shard(place).handle_group_read(read, result, now);
            });
        }
        while let Some(signal) = self.shard(place).poll_signal() {
            match signal {
                Signal::Pushes(peer) => self.wake_leader(place, peer),
                Signal::Answers(link) => self.wake_follower(place, link),
                Signal::CutOff(replica, is_cut_off) => {
                    self.note(format_args!("replica {replica} is cut off: {is_cut_off}"));
                    self.reach("cut-off leaders", is_cut_off);
                }
            }
        }
        self.send_letters(place);
        self.send_handovers(place);
        self.send_proposals(place);

        let mut answered = Vec::new();
        let core = self.core(place);
        core.replies.retain_mut(|reply| reply().map(|then| answered.extend(then)).is_pending());
        let is_sooner = |deadline: &Instant| core.alarm.is_none_or(|alarm| *deadline < alarm);
        if let Some(deadline) = core.shard.deadline().filter(is_sooner) {
            core.alarm = Some(deadline);
            let delay = deadline.saturating_duration_since(now.instant) + Duration::from_micros(50);
            self.on(place, delay, move |world| {
                world.core(place).alarm.take_if(|alarm| *alarm == deadline);
            });
        }
        answered.into_iter().for_each(|then| then(self));
    }

    /// Jobs advance a few steps at a time, so that they overlap and a crash finds them half done.
    fn await_disk<T: 'static>(
        &mut self,
        place: Place,
        mut work: Pin<Box<dyn Future<Output = T>>>,
        then: impl FnOnce(&mut Self, T) + 'static,
    ) {
        let is_slow = self.time < self.nodes[place.node].slow_disk_until;
        let delay = self.up_to(if is_slow { 400 } else { 2 });
        self.on(place, delay, move |world| {
            for _ in 0..world.random.u8(1..16) {
                let context = &mut Context::from_waker(Waker::noop());
                if let Poll::Ready(output) = work.as_mut().poll(context) {
                    return then(world, output);
                }
            }
            world.await_disk(place, work, then);
        });
    }
}
