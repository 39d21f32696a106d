//! An in-memory disk for seeded tests. It keeps only the promises that a real one makes.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use millrace_space::{Amount, Claim, Limit};

use crate::{BLOCK, Config, Disk};

const SECTOR: usize = 512;
const ROOT: usize = 0;

/// Makes the stores of `config` take their disk to be so full that only `claim` is admitted.
pub fn leave_space_for(config: &Config, claim: Claim) {
    let free = Amount { bytes: 1 << 30, files: 1 << 20 };
    let floor = |asking| if asking == claim { Amount::NONE } else { free + free };
    let limit = |asking| Limit { floor: floor(asking), slack: Amount::NONE, may_resume: true };
    config.space.measure(|| free, limit);
}

/// What a file or directory holds.
#[derive(Clone, Debug, Default)]
struct Content {
    data: Vec<u8>,
    names: BTreeMap<String, usize>,
}

#[derive(Clone, Debug)]
enum Change {
    Write(usize, Vec<u8>),
    Resize(usize),
    /// Unlinks one name and links another, atomically.
    Names(Option<String>, Option<(String, usize)>),
}

impl Content {
    fn apply(&mut self, change: &Change) {
        match change {
            Change::Write(at, data) => {
                self.data.resize(self.data.len().max(at + data.len()), 0);
                self.data[*at..at + data.len()].copy_from_slice(data);
            }
            Change::Resize(size) => self.data.resize(*size, 0),
            Change::Names(unlink, link) => {
                unlink.as_ref().map(|name| self.names.remove(name));
                self.names.extend(link.clone());
            }
        }
    }
}

#[derive(Debug, Default)]
struct Node {
    path: PathBuf,
    unreadable: Range<usize>,
    visible: Content,
    durable: Content,
    /// Changes since the last sync, numbered.
    unsynced: Vec<(u64, Change)>,
}

#[derive(Debug)]
struct State {
    nodes: Vec<Node>,
    random: fastrand::Rng,
    operations: u64,
    stop_at: u64,
    ignores_sync: fn(&Path) -> bool,
    bytes_written: u64,
    capacity: Option<Amount>,
}

impl State {
    fn find(&self, path: &Path) -> io::Result<usize> {
        let mut names = path.iter().filter(|name| *name != "/").map(|name| name.to_string_lossy());
        names
            .try_fold(ROOT, |node, name| self.nodes[node].visible.names.get(&*name).copied())
            .ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, path.display().to_string()))
    }

    fn parent(&self, path: &Path) -> io::Result<(usize, String)> {
        let name = path.file_name().expect("a path has a name").to_string_lossy().into_owned();
        Ok((self.find(path.parent().expect("a path has a parent"))?, name))
    }

    fn change(&mut self, node: usize, change: Change) {
        self.operations += 1;
        self.nodes[node].visible.apply(&change);
        self.nodes[node].unsynced.push((self.operations, change));
        if let Some(capacity) = self.capacity {
            let used = self.used(ROOT);
            assert!(capacity.covers(used), "the disk overflowed: it holds {used:?}");
        }
    }

    fn used(&self, node: usize) -> Amount {
        let Content { data, names } = &self.nodes[node].visible;
        let own = Amount { bytes: data.len().next_multiple_of(BLOCK) as u64, files: 1 };
        names.values().fold(own, |sum, child| sum + self.used(*child))
    }

    fn create(&mut self, path: &Path) -> io::Result<usize> {
        self.find(path).or_else(|_| {
            let ((parent, name), node) = (self.parent(path)?, self.nodes.len());
            self.nodes.push(Node { path: path.into(), ..Node::default() });
            self.change(parent, Change::Names(None, Some((name, node))));
            Ok(node)
        })
    }

    fn unlink(&mut self, path: &Path) -> io::Result<()> {
        let (parent, name) = self.find(path).and_then(|_| self.parent(path))?;
        self.change(parent, Change::Names(Some(name), None));
        Ok(())
    }
}

/// A disk whose root directory is `/`. Each operation takes a random number of polls.
#[derive(Clone, Debug)]
pub struct SimulatedDisk(Rc<RefCell<State>>);

impl SimulatedDisk {
    pub fn new(seed: u64) -> Self {
        Self(Rc::new(RefCell::new(State {
            nodes: vec![Node::default()],
            random: fastrand::Rng::with_seed(seed),
            operations: 0,
            stop_at: u64::MAX,
            ignores_sync: |_| false,
            bytes_written: 0,
            capacity: None,
        })))
    }

    /// After this many more steps, nothing finishes any more.
    pub fn stop_after(&self, steps: u64) {
        let mut state = self.0.borrow_mut();
        state.stop_at = state.operations.saturating_add(steps);
    }

    pub fn is_stopped(&self) -> bool {
        let state = self.0.borrow();
        state.operations >= state.stop_at
    }

    /// Each unsynced change is kept, lost or torn, whatever became of those before it. A torn
    /// write leaves each of its sectors old, new or garbled.
    pub fn cut_power(&self) {
        let State { nodes, random, .. } = &mut *self.0.borrow_mut();
        for node in nodes.iter_mut().filter(|node| !node.unsynced.is_empty()) {
            for (_, change) in node.unsynced.drain(..) {
                match (random.u8(..3), &change) {
                    (0, _) => {}
                    (1, Change::Write(at, data)) => {
                        for (at, sector) in (*at..).step_by(SECTOR).zip(data.chunks(SECTOR)) {
                            let mut sector = sector.to_vec();
                            match random.u8(..8) {
                                0 => continue,
                                1 => random.fill(&mut sector),
                                _ => {}
                            }
                            node.durable.apply(&Change::Write(at, sector));
                        }
                    }
                    _ => node.durable.apply(&change),
                }
            }
            node.visible = node.durable.clone();
        }
    }

    /// The power cut in which no unsynced change is kept.
    pub fn lose_unsynced(&self) {
        for node in &mut self.0.borrow_mut().nodes {
            node.unsynced.clear();
            node.visible = node.durable.clone();
        }
    }

    /// Plants a bug: syncs of the matching files and directories do nothing.
    pub fn ignore_syncs(&self, of: fn(&Path) -> bool) {
        self.0.borrow_mut().ignores_sync = of;
    }

    /// Changes a file behind the program's back.
    pub fn edit(&self, path: &Path, edit: impl FnOnce(&mut Vec<u8>)) {
        let mut state = self.0.borrow_mut();
        let node = state.find(path).expect("the file exists");
        let node = &mut state.nodes[node];
        edit(&mut node.visible.data);
        node.durable = node.visible.clone();
        node.unsynced.clear();
    }

    /// From now on a change that leaves it holding more is a bug, and panics.
    pub fn set_capacity(&self, capacity: Amount) {
        self.0.borrow_mut().capacity = Some(capacity);
    }

    pub fn used(&self) -> Amount {
        self.0.borrow().used(ROOT)
    }

    /// Every read of these bytes fails from now on, as over a bad sector.
    pub fn break_reads(&self, path: &Path, bytes: Range<usize>) {
        let mut state = self.0.borrow_mut();
        let node = state.find(path).expect("the file exists");
        state.nodes[node].unreadable = bytes;
    }

    pub fn bytes_written(&self) -> u64 {
        self.0.borrow().bytes_written
    }

    /// Runs work that waits for nothing but this disk. `None` if the disk stops first.
    pub fn complete<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        while !self.is_stopped() {
            if let Poll::Ready(output) = work.as_mut().poll(&mut Context::from_waker(Waker::noop()))
            {
                return Some(output);
            }
        }
        None
    }

    async fn step<T>(&self, effect: impl FnOnce(&mut State) -> T) -> T {
        std::future::poll_fn(|context| {
            if self.is_stopped() || self.0.borrow_mut().random.bool() {
                context.waker().wake_by_ref();
                return Poll::Pending;
            }
            Poll::Ready(())
        })
        .await;
        let mut state = self.0.borrow_mut();
        state.operations += 1;
        effect(&mut state)
    }

    /// Covers only the changes made before it began.
    async fn sync_node(&self, node: usize) {
        let began = self.0.borrow().operations;
        self.step(|state| {
            let node = &mut state.nodes[node];
            if !(state.ignores_sync)(&node.path) {
                let covered = node.unsynced.partition_point(|(number, _)| *number <= began);
                node.unsynced.drain(..covered).for_each(|(_, change)| node.durable.apply(&change));
            }
        })
        .await;
    }
}

/// Takes no step, so that looking does not change what a seed does.
impl crate::inspect::Source for SimulatedDisk {
    fn names(&self, directory: &Path) -> io::Result<Vec<String>> {
        let state = self.0.borrow();
        Ok(state.nodes[state.find(directory)?].visible.names.keys().cloned().collect())
    }

    fn length(&self, path: &Path) -> io::Result<u64> {
        let state = self.0.borrow();
        Ok(state.nodes[state.find(path)?].visible.data.len() as u64)
    }

    fn bytes(&self, path: &Path, at: u64, length: usize) -> io::Result<Vec<u8>> {
        let state = self.0.borrow();
        let rest =
            state.nodes[state.find(path)?].visible.data.get(at as usize..).unwrap_or_default();
        Ok(rest[..length.min(rest.len())].to_vec())
    }
}

impl Disk for SimulatedDisk {
    type File = usize;
    type Buffer = Vec<u8>;

    fn buffer(&self, length: usize) -> Vec<u8> {
        vec![0xA5; length]
    }

    async fn open(&self, path: &Path) -> io::Result<usize> {
        self.step(|state| state.find(path)).await
    }

    async fn create(&self, path: &Path) -> io::Result<usize> {
        self.step(|state| state.create(path)).await
    }

    async fn size(&self, file: &usize) -> io::Result<u64> {
        self.step(|state| Ok(state.nodes[*file].visible.data.len() as u64)).await
    }

    async fn read(&self, file: &usize, at: u64, length: usize) -> io::Result<Bytes> {
        let at = at as usize;
        assert!(at.is_multiple_of(BLOCK) && length.is_multiple_of(BLOCK), "reads are aligned");
        self.step(|state| {
            let bad = &state.nodes[*file].unreadable;
            if at < bad.end && bad.start < at + length {
                return Err(io::Error::other("input/output error"));
            }
            let data = &state.nodes[*file].visible.data;
            Ok(Bytes::copy_from_slice(&data[at.min(data.len())..(at + length).min(data.len())]))
        })
        .await
    }

    async fn write(&self, file: &usize, at: u64, buffer: Vec<u8>) -> io::Result<()> {
        let at = at as usize;
        assert!(
            at.is_multiple_of(BLOCK) && buffer.len().is_multiple_of(BLOCK),
            "writes are aligned"
        );
        self.step(|state| {
            state.bytes_written += buffer.len() as u64;
            state.change(*file, Change::Write(at, buffer));
        })
        .await;
        self.step(|_| Ok(())).await
    }

    async fn truncate(&self, file: &usize, size: u64) -> io::Result<()> {
        self.step(|state| state.change(*file, Change::Resize(size as usize))).await;
        Ok(())
    }

    async fn sync(&self, file: &usize) -> io::Result<()> {
        self.sync_node(*file).await;
        Ok(())
    }

    async fn list(&self, directory: &Path) -> io::Result<Vec<String>> {
        self.step(|state| {
            Ok(state.nodes[state.find(directory)?].visible.names.keys().cloned().collect())
        })
        .await
    }

    async fn create_directory(&self, directory: &Path) -> io::Result<()> {
        self.create(directory).await.map(drop)
    }

    async fn remove_directory(&self, directory: &Path) -> io::Result<()> {
        let Ok(names) = self.list(directory).await else { return Ok(()) };
        for name in names {
            self.remove(&directory.join(name)).await?;
        }
        self.remove(directory).await
    }

    async fn sync_directory(&self, directory: &Path) -> io::Result<()> {
        self.sync_node(self.open(directory).await?).await;
        Ok(())
    }

    async fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.step(|state| {
            let (node, (parent, old), (_, new)) =
                (state.find(from)?, state.parent(from)?, state.parent(to)?);
            state.nodes[node].path = to.into();
            state.change(parent, Change::Names(Some(old), Some((new, node))));
            Ok(())
        })
        .await
    }

    async fn remove(&self, path: &Path) -> io::Result<()> {
        self.step(|state| state.unlink(path)).await
    }
}
