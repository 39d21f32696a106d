//! Reading damaged files.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use millrace_protocol::batch::{BatchHeader, HEADER_BYTES};

use crate::BLOCK;
use crate::disk::{PIECE, block_floor};
use crate::inspect::{Shadow, Source};
use crate::roster::if_found;

/// Gives zeros for the blocks that the medium cannot read.
#[derive(Debug)]
pub(super) struct Forgiving {
    source: Rc<dyn Source>,
    pub unreadable: RefCell<BTreeSet<PathBuf>>,
}

impl Forgiving {
    pub(super) fn over(source: Rc<dyn Source>) -> Rc<Self> {
        Rc::new(Self { source, unreadable: RefCell::default() })
    }
}

/// Any other error could pass, and must not cost records.
fn is_bad_medium(error: &io::Error) -> bool {
    error.kind() == ErrorKind::InvalidData
}

impl Source for Forgiving {
    fn names(&self, directory: &Path) -> io::Result<Vec<String>> {
        self.source.names(directory)
    }

    fn length(&self, path: &Path) -> io::Result<u64> {
        self.source.length(path)
    }

    fn bytes(&self, path: &Path, at: u64, length: usize) -> io::Result<Vec<u8>> {
        match self.source.bytes(path, at, length) {
            Err(error) if is_bad_medium(&error) => {}
            result => return result,
        }
        self.unreadable.borrow_mut().insert(path.into());
        let end = self.length(path)?.min(at + length as u64);
        let mut data = Vec::new();
        for block in (block_floor(at)..end).step_by(BLOCK) {
            let from = block.max(at);
            let wanted = (end.min(block + BLOCK as u64) - from) as usize;
            match self.source.bytes(path, from, wanted) {
                Err(error) if is_bad_medium(&error) => data.resize(data.len() + wanted, 0),
                result => data.extend(result?),
            }
        }
        Ok(data)
    }
}

/// A segment file, read ahead. One that is missing is empty.
pub(super) struct Stored {
    shadow: Shadow,
    path: PathBuf,
    pub length: u64,
    window: Vec<u8>,
    window_start: u64,
}

impl Stored {
    pub(super) fn open(shadow: &Shadow, path: PathBuf) -> io::Result<Self> {
        let length = if_found(shadow.length(&path))?.unwrap_or(0);
        Ok(Self { shadow: shadow.clone(), path, length, window: Vec::new(), window_start: 0 })
    }

    /// Returns less than `length` only at the end of the file.
    pub(super) fn bytes(&mut self, at: u64, length: usize) -> io::Result<&[u8]> {
        let length = self.length.saturating_sub(at).min(length as u64) as usize;
        if length == 0 {
            return Ok(&[]);
        }
        let window_end = self.window_start + self.window.len() as u64;
        if at < self.window_start || at + length as u64 > window_end {
            self.window = self.shadow.bytes(&self.path, at, length.max(PIECE))?;
            self.window_start = at;
        }
        let from = (at - self.window_start) as usize;
        self.window.get(from..from + length).ok_or(ErrorKind::UnexpectedEof.into())
    }

    pub(super) fn header(&mut self, at: u64) -> io::Result<Option<BatchHeader>> {
        Ok(BatchHeader::view(self.bytes(at, HEADER_BYTES)?).copied())
    }

    pub(super) fn is_zeros_from(&mut self, at: u64) -> io::Result<bool> {
        for at in (at..self.length).step_by(PIECE) {
            if self.bytes(at, PIECE)?.iter().any(|byte| *byte != 0) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
