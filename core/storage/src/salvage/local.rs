//! The local file system as a [`Disk`], through ordinary system calls that block.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;

use super::Linking;
use crate::Disk;
use crate::inspect::{LocalFiles, Source};
use crate::roster::if_found;

/// Its futures are ready at once. A full disk is an error.
#[derive(Clone, Copy, Debug)]
pub struct LocalDisk;

fn failed(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |cause| io::Error::new(cause.kind(), format!("{}: {cause}", path.display()))
}

fn open(path: &Path, may_create: bool) -> io::Result<Arc<(File, PathBuf)>> {
    let file = File::options().write(true).create(may_create).truncate(false).open(path);
    Ok(Arc::new((file.map_err(failed(path))?, path.into())))
}

impl Disk for LocalDisk {
    type File = Arc<(File, PathBuf)>;
    type Buffer = Vec<u8>;

    fn buffer(&self, length: usize) -> Vec<u8> {
        vec![0; length]
    }

    async fn open(&self, path: &Path) -> io::Result<Self::File> {
        open(path, false)
    }

    async fn create(&self, path: &Path) -> io::Result<Self::File> {
        open(path, true)
    }

    async fn size(&self, file: &Self::File) -> io::Result<u64> {
        LocalFiles.length(&file.1)
    }

    async fn read(&self, file: &Self::File, at: u64, length: usize) -> io::Result<Bytes> {
        LocalFiles.bytes(&file.1, at, length).map(Bytes::from)
    }

    async fn write(&self, file: &Self::File, at: u64, buffer: Vec<u8>) -> io::Result<()> {
        file.0.write_all_at(&buffer, at).map_err(failed(&file.1))
    }

    async fn truncate(&self, file: &Self::File, size: u64) -> io::Result<()> {
        file.0.set_len(size).map_err(failed(&file.1))
    }

    async fn sync(&self, file: &Self::File) -> io::Result<()> {
        file.0.sync_all().map_err(failed(&file.1))
    }

    async fn list(&self, directory: &Path) -> io::Result<Vec<String>> {
        crate::inspect::names_in(&LocalFiles, directory)
    }

    async fn create_directory(&self, directory: &Path) -> io::Result<()> {
        match fs::create_dir(directory) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            result => result.map_err(failed(directory)),
        }
    }

    async fn remove_directory(&self, directory: &Path) -> io::Result<()> {
        if_found(fs::remove_dir_all(directory)).map(drop).map_err(failed(directory))
    }

    async fn sync_directory(&self, directory: &Path) -> io::Result<()> {
        File::open(directory).and_then(|it| it.sync_all()).map_err(failed(directory))
    }

    async fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to).map_err(failed(from))
    }

    async fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path).map_err(failed(path))
    }
}

impl Linking for LocalDisk {
    async fn link(&self, from: &Path, to: &Path) -> io::Result<bool> {
        Ok(fs::hard_link(from, to).is_ok())
    }
}
