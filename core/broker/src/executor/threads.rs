//! Starting and stopping the executors' threads.

use std::num::NonZeroU64;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use futures_channel::oneshot::{self, Receiver, Sender};
use glommio::{Latency, LocalExecutor, LocalExecutorBuilder, Placement, PoolPlacement, Shares};
use io_uring::IoUring;
use millrace_metadata::{Cluster, CoreId};
use millrace_shard::{Shard, State};
use millrace_space::Room;
use millrace_storage::{Config, JournalPlan, Layout, LogId, Pace, Replayed, Store};
use rustc_hash::FxHashMap;

use super::timers::Timers;
use super::{Core, Message, Poller, Shared, driver};
use crate::disk::LocalDisk;
use crate::startup::machine::{self, Resources};
use crate::{BrokerError, limits};

/// How long any work runs before the core looks for I/O. It is set for the whole executor, since a
/// `Latency::Matters` queue shortens it only while that queue has work, and makes every wake-up from
/// another core a system call.
/// At 1 ms, executors that shared a CPU were preempted so often that p99 doubled.
const PREEMPTION: Duration = Duration::from_millis(5);
/// The data path has 1,000.
const BACKGROUND_SHARES: usize = 250;
/// glommio's least. Registered buffers are locked memory, and all but the smallest I/O is
/// too large for them anyway.
const REGISTERED_BYTES: usize = 64 << 10;

/// The most threads that the kernel starts to open, extend and sync a core's files. Bypasses and
/// checkpoints can occupy 32, and a commit must not wait for one of those.
const KERNEL_WORKERS: u32 = 40;

/// The running executors.
#[derive(Debug)]
pub(crate) struct Cores(Vec<JoinHandle<()>>);

/// Executors that have replayed the journals, and wait for metadata. Dropping this ends them.
pub(crate) struct Recovered {
    /// The logs that have a directory.
    pub logs: Vec<LogId>,
    /// Recovery removed an unfinished write, which may have been damage.
    pub was_cut: bool,
    has_suspects: bool,
    replayed: Vec<ReplayedLog>,
    threads: Vec<JoinHandle<()>>,
    starts: Vec<(Sender<Start>, JournalPlan)>,
}

type ReplayedLog = (LogId, millrace_storage::Recovered<State>);
type Marking = Sender<Result<Vec<LogId>, BrokerError>>;

/// What a core needs to begin serving.
struct Start {
    shared: Arc<Shared>,
    plan: JournalPlan,
    logs: Arc<[LogId]>,
    replayed: Vec<ReplayedLog>,
    /// For the first core, after a loss of commits: the assigned logs that have no directory, and
    /// where to say which logs have one then.
    suspects: Option<(Vec<LogId>, Marking)>,
    cluster: Arc<Cluster>,
    opened: Sender<Result<Receiver<()>, BrokerError>>,
}

/// One core's side of the start.
struct Boot {
    id: CoreId,
    cores: usize,
    disk: LocalDisk,
    layout: Layout,
    config: Config,
    /// The first core replays all journals, since the number of cores may have changed.
    replayed: Option<Sender<Result<Replayed<State>, BrokerError>>>,
    /// It must first distrust everything.
    has_lost_track: bool,
    start: Receiver<Start>,
}

fn make_executor(cpu: usize) -> glommio::Result<LocalExecutor, ()> {
    // A thread gets no more workers than its first ring has entries. glommio's first is a probe with
    // one, which would put all of the core's syncs and appends in single file. Before Linux 5.15
    // the limit cannot be set, and coming first has to do.
    let limited = IoUring::new(KERNEL_WORKERS)
        .and_then(|ring| ring.submitter().register_iowq_max_workers(&mut [KERNEL_WORKERS, 0]));
    if let Err(error) = limited {
        tracing::debug!("cannot set the number of a core's kernel workers: {error}");
    }
    LocalExecutorBuilder::new(Placement::Fixed(cpu))
        .preempt_timer(PREEMPTION)
        .io_memory(REGISTERED_BYTES)
        // One may be inflating a large batch while the other renames a journal.
        .blocking_thread_pool_placement(PoolPlacement::Unbound(2))
        .make()
}

async fn answer<T>(receiver: Receiver<Result<T, BrokerError>>) -> Result<T, BrokerError> {
    receiver.await.map_err(BrokerError::system("start a core"))?
}

impl Recovered {
    /// Returns once the executors have ended, and so have let go of the directory.
    pub(crate) fn abandon(self) {
        drop(self.starts);
        for thread in self.threads {
            let _ = thread.join();
        }
    }

    /// Returns once every log is open.
    pub(crate) async fn serve(
        self,
        shared: &Arc<Shared>,
        cluster: Arc<Cluster>,
    ) -> Result<Cores, BrokerError> {
        let mut logs = Arc::<[LogId]>::from(self.logs);
        let mut results = Vec::new();
        let owners = cluster.replicas_on(shared.broker).map(|(.., it)| (LogId(it.id.0), it.core));
        let (owners, mut replayed) = (FxHashMap::from_iter(owners), self.replayed);
        for (core, (starter, plan)) in (0..).map(CoreId).zip(self.starts) {
            let replayed =
                replayed.extract_if(.., |(id, _)| owners.get(id) == Some(&core)).collect();
            let (opened, result) = oneshot::channel();
            let (marking, marked) = oneshot::channel();
            let must_mark = self.has_suspects && results.is_empty();
            let suspects = must_mark.then(|| {
                let assigned = cluster.replicas_on(shared.broker).map(|(.., it)| LogId(it.id.0));
                (assigned.filter(|id| logs.binary_search(id).is_err()).collect(), marking)
            });
            let (shared, cluster) = (shared.clone(), cluster.clone());
            let _ = starter.send(Start {
                shared,
                plan,
                logs: logs.clone(),
                replayed,
                suspects,
                cluster,
                opened,
            });
            if must_mark {
                logs = answer(marked).await?.into();
            }
            results.push(result);
        }
        for result in results {
            answer(result).await?.await.map_err(BrokerError::system("open a core's logs"))?;
        }
        Ok(Cores(self.threads))
    }
}

impl Cores {
    /// Starts the executors and replays the journals, which needs no metadata.
    pub(crate) async fn recover(
        disk: &LocalDisk,
        resources: &Resources,
        data_dir: &Path,
        has_served: bool,
    ) -> Result<Recovered, BrokerError> {
        // Without the roster, nothing tells whether the rest held anything.
        let layout = Layout::new(data_dir);
        let has_lost_track = has_served
            && !layout.roster().exists()
            && layout.directories().iter().any(|directory| !directory.exists());
        let (cores, shares) =
            (resources.cpus.len(), limits::Shares::of(resources.core_memory_bytes));
        let config = Config {
            open_files: resources.segment_files.min(shares.open_segments()),
            write_jobs: (shares.write_buffers >> 21).clamp(1, 8),
            ..Config::new(shares.cache)
        };
        let disk_bytes = Room::at(data_dir).map_or(u64::MAX, |room| room.total_bytes);
        let config = config.on_disk(disk.reserve.space().clone(), disk_bytes / cores as u64);
        let (replayed, replay_result) = oneshot::channel();
        let mut replayed = Some(replayed);
        let (mut threads, mut starters) = (Vec::new(), Vec::new());
        for (id, &cpu) in (0..).map(CoreId).zip(&resources.cpus) {
            let (starter, start) = oneshot::channel();
            let (disk, layout, config, replayed) =
                (disk.clone(), layout.clone(), config.clone(), replayed.take());
            threads.push(
                Boot { id, cores, disk, layout, config, replayed, has_lost_track, start }
                    .spawn(cpu)
                    .await?,
            );
            starters.push(starter);
        }
        let Replayed { logs, recovered, journals, was_cut, has_suspects } =
            answer(replay_result).await?;
        Ok(Recovered {
            logs,
            was_cut,
            has_suspects,
            replayed: recovered,
            threads,
            starts: starters.into_iter().zip(journals).collect(),
        })
    }

    pub(crate) async fn stop(self, shared: &Shared) {
        shared.ask_every_core(Message::Stop).await;
        for thread in self.0 {
            let _ = thread.join();
        }
    }
}

impl Boot {
    async fn spawn(self, cpu: usize) -> Result<JoinHandle<()>, BrokerError> {
        let (made, result) = oneshot::channel();
        let thread =
            std::thread::Builder::new().name(format!("core-{}", self.id)).spawn(move || {
                match make_executor(cpu) {
                    Ok(executor) => {
                        let _ = made.send(Ok(()));
                        executor.run(self.run());
                    }
                    Err(error) => drop(made.send(Err(machine::explain(error, self.cores)))),
                }
            });
        let thread = thread.map_err(BrokerError::system("start a thread"))?;
        answer(result).await.map(|()| thread)
    }

    async fn run(self) {
        let Self { id, cores, disk, layout, config, replayed, has_lost_track, start } = self;
        let mut _timer_task = glommio::spawn_local(Timers::default().run(|_| {}));
        if let Some(replayed) = replayed {
            let memory_bytes = cores * config.cache_bytes;
            let result = async {
                if has_lost_track {
                    millrace_storage::distrust_all(&disk, &layout).await?;
                }
                millrace_storage::replay::<_, State>(&disk, &layout, &config, cores, memory_bytes)
                    .await
            };
            let _ = replayed.send(result.await.map_err(BrokerError::from));
        }
        let Ok(Start { shared, plan, mut logs, replayed, suspects, cluster, opened }) = start.await
        else {
            return;
        };
        if let Some((absent, marking)) = suspects {
            match millrace_storage::distrust(&disk, &layout, &absent).await {
                Ok(marked) => logs = [&logs[..], &marked].concat().into(),
                Err(error) => return drop(marking.send(Err(error.into()))),
            }
            let _ = marking.send(Ok(logs.to_vec()));
        }
        let (timers, watched) = (Timers::default(), shared.clone());
        _timer_task =
            glommio::spawn_local(timers.clone().run(move |now| watched.note_pulse(id, now)));
        let poller = match Poller::start().map_err(BrokerError::system("watch sockets")) {
            Ok(poller) => poller,
            Err(error) => return drop(opened.send(Err(error))),
        };
        let seed = u128::from_le_bytes(millrace_observer::random_id());
        let seed = seed as u64 ^ (seed >> 64) as u64;
        let mut store = match Store::start(disk, layout, config, plan, seed).await {
            Ok(store) => store,
            Err(error) => return drop(opened.send(Err(error.into()))),
        };
        replayed.into_iter().for_each(|(id, log)| store.expect(id, log));
        let rate = shared.settings.scrub_rate.div_ceil(cores) as u64;
        if let Some(bytes_per_second) = NonZeroU64::new(rate) {
            let (interval, now) = (shared.settings.scrub_interval, Core::now());
            store.start_scrubbing(Pace { bytes_per_second, interval }, now.instant, now.timestamp);
        }
        let groups = shared.settings.groups.clone();
        let mut shard = Shard::new(shared.broker, shared.broker_epoch, id, store, &logs, groups);
        if id == CoreId(0) {
            shard.remove_orphans(&cluster);
        }
        shard.reconcile(&cluster, Core::now());

        let shares = Shares::Static(BACKGROUND_SHARES);
        let background =
            glommio::executor().create_task_queue(shares, Latency::NotImportant, "background");
        let (ready, is_ready) = oneshot::channel();
        let _ = opened.send(Ok(is_ready));
        let core = Core::new(id, shared, shard, cluster, timers, poller, background);
        driver::run(Rc::new(core), ready).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_core_has_its_kernel_workers_even_after_a_ring_of_one_entry() {
        let probe = IoUring::new(1).unwrap();
        let allowed = rustix::thread::sched_getaffinity(None).unwrap();
        let _executor = make_executor((0..).find(|cpu| allowed.is_set(*cpu)).unwrap()).unwrap();
        // Zeros ask for the limits and change nothing.
        let mut limits = [0, 0];
        probe.submitter().register_iowq_max_workers(&mut limits).unwrap();
        assert_eq!(limits[0], KERNEL_WORKERS);
    }
}
