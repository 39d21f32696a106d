//! The real disk: direct I/O through io_uring, or the page cache where there is no direct I/O.

use std::fs;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use glommio::io::{Directory, DmaBuffer, DmaFile, OpenOptions, OwnedDmaFile, ReadResult};
use millrace_space::{Reserve, Shortage};
use millrace_storage::{BLOCK, Disk};
use rustix::fs::Stat;
use send_wrapper::SendWrapper;

use crate::descriptors::{leave_reserve, patiently};
use crate::herd::Herd;

#[derive(Clone, Debug)]
pub(crate) struct LocalDisk {
    /// Whether the file system takes O_DIRECT.
    pub direct: bool,
    pub reserve: Reserve,
    pub herd: Option<Arc<Herd>>,
}

#[derive(Clone, Debug)]
pub(crate) enum File {
    Direct(OwnedDmaFile),
    /// With O_DSYNC, a write ends once it is synced. That saves a commit one trip through the reactor.
    WriteThrough(OwnedDmaFile),
    /// glommio's buffered files cannot cross cores, so these use its blocking thread.
    Buffered(Arc<(fs::File, Box<Path>)>),
}

/// A DMA read buffer inside `Bytes`. It is sent and dropped on the core that read it.
struct ReadBuffer(SendWrapper<ReadResult>);

impl AsRef<[u8]> for ReadBuffer {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// glommio's message names the operation and the path, which its conversion would drop.
fn described(error: glommio::GlommioError<()>) -> io::Error {
    let message = error.to_string();
    io::Error::new(io::Error::from(error).kind(), message)
}

fn failed(action: &str, path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot {action} {}: {error}", path.display()))
}

async fn blocking<T: Send + 'static>(
    action: &'static str,
    path: &Path,
    work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let owned = path.to_owned();
    let result = glommio::executor().spawn_blocking(move || work(&owned)).await;
    result.map_err(|error| failed(action, path, error))
}

async fn buffered<T: Send + 'static>(
    action: &'static str,
    file: &Arc<(fs::File, Box<Path>)>,
    work: impl FnOnce(&fs::File) -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let shared = file.clone();
    blocking(action, &file.1, move |_| work(&shared.0)).await
}

fn local(file: &OwnedDmaFile) -> DmaFile {
    file.clone().into()
}

fn ignore(result: io::Result<()>, harmless: io::ErrorKind) -> io::Result<()> {
    result.or_else(|error| if error.kind() == harmless { Ok(()) } else { Err(error) })
}

/// A write that is cut short does not say why, but writing the rest does.
async fn write_whole(file: &DmaFile, mut at: u64, mut buffer: Rc<DmaBuffer>) -> io::Result<()> {
    loop {
        let written = file.write_rc_at(buffer.clone(), at).await.map_err(described)?;
        if written == buffer.len() {
            return Ok(());
        }
        let whole = written - written % BLOCK;
        if whole == 0 {
            let message = format!("a write to {:?} was cut short", file.path());
            return Err(io::Error::new(io::ErrorKind::StorageFull, message));
        }
        let mut rest = glommio::allocate_dma_buffer_global(buffer.len() - whole);
        rest.as_bytes_mut().copy_from_slice(&buffer.as_bytes()[whole..]);
        (at, buffer) = (at + whole as u64, Rc::new(rest));
    }
}

impl File {
    /// An open file's inode is in memory, so this does not wait for the disk.
    fn status(&self) -> io::Result<Stat> {
        let descriptor = match self {
            Self::Direct(file) | Self::WriteThrough(file) => file.as_raw_fd(),
            Self::Buffered(file) => file.0.as_raw_fd(),
        };
        // SAFETY: `self` keeps the descriptor open.
        let descriptor = unsafe { BorrowedFd::borrow_raw(descriptor) };
        rustix::fs::fstat(descriptor).map_err(|error| failed("examine", self.path(), error.into()))
    }

    fn path(&self) -> &Path {
        match self {
            Self::Direct(file) | Self::WriteThrough(file) => {
                file.path().unwrap_or(Path::new("a file"))
            }
            Self::Buffered(file) => &file.1,
        }
    }
}

impl LocalDisk {
    /// Repeats `attempt` until it has had space. A sync must never be repeated. A direct write that
    /// includes one may be, since it sends all its bytes again.
    async fn insist<T>(
        &self,
        path: &Path,
        attempt: impl AsyncFn() -> io::Result<T>,
    ) -> io::Result<T> {
        let mut shortage = self.reserve.begin();
        loop {
            let error = match attempt().await {
                Err(error) if Shortage::is_cause_of(&error) => error,
                result => return result,
            };
            let (reserve, path) = (self.reserve.clone(), path.to_owned());
            let relief =
                move || (reserve.relieve_and_refuse(&mut shortage, &path, error), shortage);
            let pause;
            (pause, shortage) = glommio::executor().spawn_blocking(relief).await;
            glommio::timer::sleep(pause?).await;
        }
    }

    async fn open_file(&self, path: &Path, create: bool) -> io::Result<File> {
        if self.direct {
            let mut options = OpenOptions::new();
            let file = options.read(true).write(true).create(create).dma_open(path).await;
            let file = file.map_err(described)?;
            return leave_reserve(file.as_raw_fd()).map(|()| File::Direct(file.into()));
        }
        blocking("open", path, move |path| {
            let file = fs::File::options().read(true).write(true).create(create).open(path)?;
            leave_reserve(file.as_raw_fd())?;
            Ok(File::Buffered(Arc::new((file, path.into()))))
        })
        .await
    }
}

impl Disk for LocalDisk {
    type File = File;
    type Buffer = DmaBuffer;

    fn buffer(&self, length: usize) -> DmaBuffer {
        glommio::allocate_dma_buffer_global(length)
    }

    async fn open(&self, path: &Path) -> io::Result<File> {
        patiently(async || self.open_file(path, false).await).await
    }

    async fn create(&self, path: &Path) -> io::Result<File> {
        self.insist(path, async || patiently(async || self.open_file(path, true).await).await).await
    }

    async fn open_for_commits(&self, path: &Path) -> io::Result<File> {
        if !self.direct {
            return self.open(path).await;
        }
        let mut options = OpenOptions::new();
        options.read(true).write(true).custom_flags(libc::O_DSYNC);
        let file = patiently(async || options.dma_open(path).await.map_err(described)).await?;
        Ok(File::WriteThrough(file.into()))
    }

    async fn size(&self, file: &File) -> io::Result<u64> {
        match file {
            File::Direct(_) | File::WriteThrough(_) => Ok(file.status()?.st_size as u64),
            File::Buffered(file) => Ok(buffered("examine", file, fs::File::metadata).await?.len()),
        }
    }

    async fn size_at(&self, path: &Path) -> io::Result<u64> {
        let found = match self.direct {
            true => fs::metadata(path).map_err(|error| failed("examine", path, error)),
            false => blocking("examine", path, |path| fs::metadata(path)).await,
        };
        Ok(found?.len())
    }

    async fn read(&self, file: &File, at: u64, length: usize) -> io::Result<Bytes> {
        match file {
            File::Direct(file) | File::WriteThrough(file) => {
                let read = local(file).read_at_aligned(at, length).await.map_err(described)?;
                Ok(if read.is_empty() {
                    Bytes::new()
                } else {
                    Bytes::from_owner(ReadBuffer(SendWrapper::new(read)))
                })
            }
            File::Buffered(file) => {
                buffered("read", file, move |file| {
                    let stored = file.metadata()?.len().saturating_sub(at);
                    let mut data = vec![0; length.min(stored as usize)];
                    file.read_exact_at(&mut data, at).map(|()| data.into())
                })
                .await
            }
        }
    }

    async fn write(&self, file: &File, at: u64, buffer: DmaBuffer) -> io::Result<()> {
        let buffer = Rc::new(buffer);
        self.insist(file.path(), async || match file {
            File::Direct(file) | File::WriteThrough(file) => {
                write_whole(&local(file), at, buffer.clone()).await
            }
            File::Buffered(file) => {
                let data = buffer.as_bytes().to_vec();
                buffered("write", file, move |file| file.write_all_at(&data, at)).await
            }
        })
        .await
    }

    async fn truncate(&self, file: &File, size: u64) -> io::Result<()> {
        self.insist(file.path(), async || match file {
            File::Direct(file) | File::WriteThrough(file) => {
                local(file).truncate(size).await.map_err(described)
            }
            File::Buffered(file) => {
                buffered("truncate", file, move |file| file.set_len(size)).await
            }
        })
        .await
    }

    async fn sync(&self, file: &File) -> io::Result<()> {
        if let (File::Direct(_), Some(herd)) = (file, &self.herd)
            && let Some(shared) = herd.sync(|| Some(file.status().ok()?.st_dev)).await
        {
            return shared;
        }
        match file {
            File::WriteThrough(_) => Ok(()),
            File::Direct(file) => local(file).fdatasync().await.map_err(described),
            File::Buffered(file) => buffered("sync", file, fs::File::sync_data).await,
        }
    }

    async fn list(&self, directory: &Path) -> io::Result<Vec<String>> {
        let list = |directory: &Path| {
            let name = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
            let mut names: Vec<_> =
                fs::read_dir(directory)?.map(|entry| entry.map(name)).collect::<Result<_, _>>()?;
            names.sort_unstable();
            Ok(names)
        };
        patiently(async || blocking("list", directory, list).await).await
    }

    async fn create_directory(&self, directory: &Path) -> io::Result<()> {
        let attempt = async || blocking("create", directory, |path| fs::create_dir(path)).await;
        ignore(self.insist(directory, attempt).await, io::ErrorKind::AlreadyExists)
    }

    /// One file at a time, so that the blocking thread is free for others in between.
    async fn remove_directory(&self, directory: &Path) -> io::Result<()> {
        let removal = async {
            for name in self.list(directory).await? {
                let path = directory.join(name);
                ignore(self.remove(&path).await, io::ErrorKind::IsADirectory)?;
            }
            patiently(async || blocking("remove", directory, |it| fs::remove_dir_all(it)).await)
                .await
        };
        ignore(removal.await, io::ErrorKind::NotFound)
    }

    async fn sync_directory(&self, directory: &Path) -> io::Result<()> {
        if let Some(herd) = &self.herd
            && let Some(shared) = herd.sync(|| Some(rustix::fs::stat(directory).ok()?.st_dev)).await
        {
            return shared;
        }
        let opened =
            patiently(async || Directory::open(directory).await.map_err(described)).await?;
        opened.sync().await.map_err(|error| {
            io::Error::other(format!("cannot sync {}: {error}", directory.display()))
        })
    }

    async fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.insist(from, async || {
            let to = to.to_owned();
            blocking("rename", from, move |from| fs::rename(from, to)).await
        })
        .await
    }

    async fn remove(&self, path: &Path) -> io::Result<()> {
        self.insist(path, async || blocking("remove", path, |path| fs::remove_file(path)).await)
            .await
    }

    async fn compute<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        glommio::executor().spawn_blocking(work).await
    }
}
