//! A disk whose changes stay in memory, so that recovery itself can run on what must not change.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use bytes::Bytes;
use futures_util::FutureExt;

use super::source::{Source, if_present, names_in};
use crate::{BLOCK, Disk};

/// Runs work on a [`Shadow`], which never waits.
pub(crate) fn at_once<T>(work: impl Future<Output = T>) -> T {
    work.now_or_never().expect("a shadow answers at once")
}

#[derive(Debug, Default)]
struct Edited {
    size: u64,
    /// How much of the source's file still shows where no block covers it.
    kept: u64,
    blocks: BTreeMap<u64, Vec<u8>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Shadow {
    pub source: Rc<dyn Source>,
    /// `None` for a file that was removed.
    edits: Rc<RefCell<BTreeMap<PathBuf, Option<Edited>>>>,
}

fn removed(path: &Path) -> io::Error {
    io::Error::new(io::ErrorKind::NotFound, format!("{} was removed", path.display()))
}

impl Shadow {
    pub(crate) fn over(source: Rc<dyn Source>) -> Self {
        Self { source, edits: Rc::default() }
    }

    pub(crate) fn length(&self, path: &Path) -> io::Result<u64> {
        match self.edits.borrow().get(path) {
            Some(Some(edited)) => Ok(edited.size),
            Some(None) => Err(removed(path)),
            None => self.source.length(path),
        }
    }

    pub(crate) fn bytes(&self, path: &Path, at: u64, length: usize) -> io::Result<Vec<u8>> {
        let edits = self.edits.borrow();
        let Some(edited) = edits.get(path) else { return self.source.bytes(path, at, length) };
        let edited = edited.as_ref().ok_or_else(|| removed(path))?;
        let end = edited.size.clamp(at, at + length as u64);
        let mut data = match edited.kept.min(end).saturating_sub(at) {
            0 => Vec::new(),
            shown => self.source.bytes(path, at, shown as usize)?,
        };
        data.resize((end - at) as usize, 0);
        for (&start, block) in edited.blocks.range(crate::disk::block_floor(at)..end) {
            let (from, to) = (start.max(at), end.min(start + block.len() as u64));
            if from < to {
                data[(from - at) as usize..(to - at) as usize]
                    .copy_from_slice(&block[(from - start) as usize..(to - start) as usize]);
            }
        }
        Ok(data)
    }

    pub(crate) fn is_written(&self, path: &Path) -> bool {
        self.edits.borrow().contains_key(path)
    }

    /// The first byte that a write has changed and that `counts`, given its place and old value.
    pub(super) fn first_change(
        &self,
        path: &Path,
        counts: impl Fn(u64, u8) -> bool,
    ) -> io::Result<Option<u64>> {
        let edits = self.edits.borrow();
        let Some(Some(edited)) = edits.get(path) else { return Ok(None) };
        for (&start, block) in &edited.blocks {
            let mut old = if_present(self.source.bytes(path, start, BLOCK))?.unwrap_or_default();
            old.resize(BLOCK, 0);
            let mut pairs = (start..).zip(old.iter().zip(block));
            if let Some((at, _)) = pairs.find(|(at, (old, new))| old != new && counts(*at, **old)) {
                return Ok(Some(at));
            }
        }
        Ok(None)
    }

    fn edit(&self, path: &Path, change: impl FnOnce(&mut Edited)) -> io::Result<()> {
        let size = self.length(path)?;
        let mut edits = self.edits.borrow_mut();
        let entry = edits.entry(path.into()).or_default();
        change(entry.get_or_insert_with(|| Edited { size, kept: size, ..Edited::default() }));
        Ok(())
    }
}

/// A file is known by its path, which is sound because recovering a log renames nothing.
impl Disk for Shadow {
    type File = PathBuf;
    type Buffer = Vec<u8>;

    fn buffer(&self, length: usize) -> Vec<u8> {
        vec![0; length]
    }

    async fn open(&self, path: &Path) -> io::Result<PathBuf> {
        self.length(path).map(|_| path.into())
    }

    async fn create(&self, path: &Path) -> io::Result<PathBuf> {
        if if_present(self.length(path))?.is_none() {
            self.edits.borrow_mut().insert(path.into(), Some(Edited::default()));
        }
        Ok(path.into())
    }

    async fn size(&self, file: &PathBuf) -> io::Result<u64> {
        self.length(file)
    }

    async fn read(&self, file: &PathBuf, at: u64, length: usize) -> io::Result<Bytes> {
        self.bytes(file, at, length).map(Bytes::from)
    }

    async fn write(&self, file: &PathBuf, at: u64, buffer: Vec<u8>) -> io::Result<()> {
        self.edit(file, |edited| {
            edited.size = edited.size.max(at + buffer.len() as u64);
            edited.blocks.extend((at..).step_by(BLOCK).zip(buffer.chunks(BLOCK).map(Vec::from)));
        })
    }

    async fn truncate(&self, file: &PathBuf, size: u64) -> io::Result<()> {
        self.edit(file, |edited| {
            (edited.size, edited.kept) = (size, edited.kept.min(size));
            edited.blocks.retain(|start, _| *start < size);
        })
    }

    async fn sync(&self, _: &PathBuf) -> io::Result<()> {
        Ok(())
    }

    async fn list(&self, directory: &Path) -> io::Result<Vec<String>> {
        let mut names = BTreeSet::from_iter(names_in(&*self.source, directory)?);
        for (path, edited) in self.edits.borrow().iter() {
            if let Some(name) = path.file_name().filter(|_| path.parent() == Some(directory)) {
                let name = name.display().to_string();
                _ = if edited.is_some() { names.insert(name) } else { names.remove(&name) };
            }
        }
        Ok(names.into_iter().collect())
    }

    async fn create_directory(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    async fn remove_directory(&self, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    async fn sync_directory(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    async fn rename(&self, _: &Path, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    async fn remove(&self, path: &Path) -> io::Result<()> {
        self.edits.borrow_mut().insert(path.into(), None);
        Ok(())
    }
}
