//! The only access that an inspection has to a directory. It has no way to write.

use std::fmt::Debug;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

pub(super) use crate::roster::if_found as if_present;

/// A file system that can only be read.
pub trait Source: Debug {
    /// The names in a directory, in any order.
    fn names(&self, directory: &Path) -> io::Result<Vec<String>>;
    fn length(&self, path: &Path) -> io::Result<u64>;
    /// Returns less than `length` only at the end of the file. A bad medium is `InvalidData`.
    fn bytes(&self, path: &Path, at: u64, length: usize) -> io::Result<Vec<u8>>;
}

/// The local file system, through ordinary system calls. It keeps no file open.
#[derive(Clone, Copy, Debug)]
pub struct LocalFiles;

fn naming(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |cause| {
        // EIO, and the EBADMSG and EUCLEAN of a file system that has checksums.
        let is_medium = matches!(cause.raw_os_error(), Some(5 | 74 | 117));
        let kind = if is_medium { io::ErrorKind::InvalidData } else { cause.kind() };
        io::Error::new(kind, format!("cannot read {}: {cause}", path.display()))
    }
}

impl Source for LocalFiles {
    fn names(&self, directory: &Path) -> io::Result<Vec<String>> {
        let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().display().to_string());
        fs::read_dir(directory).and_then(|all| all.map(name).collect()).map_err(naming(directory))
    }

    fn length(&self, path: &Path) -> io::Result<u64> {
        let found = fs::metadata(path).map_err(naming(path))?;
        // Opening a pipe would wait for ever.
        match found.is_file() {
            true => Ok(found.len()),
            false => Err(naming(path)(io::Error::other("it is not a regular file"))),
        }
    }

    fn bytes(&self, path: &Path, at: u64, length: usize) -> io::Result<Vec<u8>> {
        let length = self.length(path)?.saturating_sub(at).min(length as u64);
        let mut data = vec![0; length as usize];
        let read = File::open(path).and_then(|mut file| {
            file.seek(SeekFrom::Start(at))?;
            file.read_exact(&mut data)
        });
        read.map(|()| data).map_err(naming(path))
    }
}

/// Sorted, and empty if there is no such directory.
pub(crate) fn names_in(source: &dyn Source, directory: &Path) -> io::Result<Vec<String>> {
    let mut names = if_present(source.names(directory))?.unwrap_or_default();
    names.sort_unstable();
    Ok(names)
}

pub(crate) fn whole(source: &dyn Source, path: &Path) -> io::Result<Vec<u8>> {
    source.bytes(path, 0, source.length(path)? as usize)
}
