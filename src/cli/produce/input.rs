//! Reads the files and cuts them into pieces, on a thread of its own since a read may block.

use std::fmt;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::{Buf, Bytes, BytesMut};
use memchr::memmem::Finder;
use tokio::sync::mpsc;

use super::text::Decoder;
use crate::cli::{Failure, output};

const READ_BYTES: usize = 64 << 10;
/// When this many chunks are waiting, reading pauses.
const WAITING_CHUNKS: usize = 2;
const STANDARD_INPUT: &str = "-";

/// Where a piece came from.
#[derive(Clone, Debug)]
pub(super) struct Place {
    source: Arc<str>,
    /// `None` for a whole file.
    unit: Option<&'static str>,
    number: u64,
}

impl Place {
    pub(super) fn after(&self, pieces: usize) -> Self {
        Self { number: self.number + pieces as u64, ..self.clone() }
    }

    pub(super) fn failure(&self, cause: impl fmt::Display) -> Failure {
        match self.unit {
            Some(unit) => Failure::new(format!("{}, {unit} {}: {cause}", self.source, self.number)),
            None => Failure::new(format!("{}: {cause}", self.source)),
        }
    }
}

/// The pieces that one read completed.
#[derive(Debug)]
pub(super) struct Chunk {
    pub first: Place,
    pub pieces: Vec<Bytes>,
    /// Of all the inputs, so far.
    pub bytes_read: u64,
}

#[derive(Debug)]
pub(super) struct Cutting {
    /// `None` makes each input one piece.
    pub delimiter: Option<Bytes>,
    /// Whether a byte-order mark, and a CR at the end of a line, are the file's and not the data's.
    pub is_text: bool,
    /// A piece that has grown beyond this without ending is an error.
    pub longest: usize,
    pub too_long: String,
}

#[derive(Debug)]
pub(super) struct Inputs {
    paths: Vec<PathBuf>,
    /// Known if every input is a file.
    pub bytes: Option<u64>,
    pub is_typed: bool,
}

impl Inputs {
    /// A misspelt last file must not leave the first ones sent.
    pub(super) fn check(mut paths: Vec<PathBuf>) -> Result<Self, Failure> {
        if paths.is_empty() {
            paths.push(STANDARD_INPUT.into());
        }
        let mut bytes = Some(0);
        for path in &paths {
            let size = size(path).map_err(|error| unreadable(path, &error))?;
            bytes = bytes.zip(size).map(|(before, size)| before + size);
        }
        let is_typed = paths.iter().any(|path| is_standard(path)) && io::stdin().is_terminal();
        Ok(Self { paths, bytes, is_typed })
    }

    /// Nothing follows a failure. Closing the receiver stops the reading.
    pub(super) fn read(self, cutting: Cutting) -> mpsc::Receiver<Result<Chunk, Failure>> {
        let (chunks, receiver) = mpsc::channel(WAITING_CHUNKS);
        std::thread::spawn(move || {
            let mut reader = Reader { cutting, chunks, bytes_read: 0 };
            if let Err(failure) = self.paths.iter().try_for_each(|path| reader.read(path)) {
                let _ = reader.chunks.blocking_send(Err(failure));
            }
        });
        receiver
    }
}

fn is_standard(path: &Path) -> bool {
    path == Path::new(STANDARD_INPUT)
}

fn name(path: &Path) -> String {
    if is_standard(path) { "standard input".into() } else { path.display().to_string() }
}

fn open(path: &Path) -> io::Result<File> {
    if is_standard(path) {
        return io::stdin().as_fd().try_clone_to_owned().map(File::from);
    }
    File::open(path)
}

/// A named pipe is not opened here: closing it again would end its writer.
fn size(path: &Path) -> io::Result<Option<u64>> {
    let metadata = if is_standard(path) { open(path)?.metadata() } else { path.metadata() }?;
    if metadata.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    metadata.is_file().then(|| open(path).map(|_| metadata.len())).transpose()
}

fn unreadable(path: &Path, error: &io::Error) -> Failure {
    Failure::new(format!("cannot read {}: {error}", name(path)))
}

struct Reader {
    cutting: Cutting,
    chunks: mpsc::Sender<Result<Chunk, Failure>>,
    bytes_read: u64,
}

impl Reader {
    fn read(&mut self, path: &Path) -> Result<(), Failure> {
        let mut file = open(path).map_err(|error| unreadable(path, &error))?;
        let mut decoder = Decoder::new(self.cutting.is_text);
        let mut cutter = Cutter::new(&self.cutting);
        let unit = (self.cutting.delimiter.as_ref())
            .map(|delimiter| if delimiter == "\n" { "line" } else { "record" });
        let mut place = Place { source: name(path).into(), unit, number: 1 };
        let mut block = vec![0; READ_BYTES];
        loop {
            let count = match file.read(&mut block) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                result => result.map_err(|error| unreadable(path, &error))?,
            };
            self.bytes_read += count as u64;
            let decoded = decoder.decode(&block[..count], &mut cutter.buffer);
            let mut pieces: Vec<_> = std::iter::from_fn(|| cutter.next_piece()).collect();
            if count == 0 && decoded.is_ok() {
                pieces.extend(cutter.last_piece());
                if cutter.strips_cr
                    && place.number == 1
                    && pieces.iter().any(|p| p.contains(&b'\r'))
                {
                    output::note(format_args!(
                        "warning: {} is one line; if CR ends its lines, use -D '\\r'",
                        place.source
                    ));
                }
            }
            let next = place.after(pieces.len());
            if !pieces.is_empty() {
                let chunk = Chunk { first: place, pieces, bytes_read: self.bytes_read };
                self.chunks.blocking_send(Ok(chunk)).map_err(Failure::new)?;
            }
            place = next;
            if decoded.is_err() {
                return Err(place.failure(
                    "not UTF-16, though the input starts with its mark; --binary sends it as it is",
                ));
            }
            if cutter.buffer.len() > self.cutting.longest {
                return Err(place.failure(&self.cutting.too_long));
            }
            if count == 0 {
                return Ok(());
            }
        }
    }
}

struct Cutter<'a> {
    delimiter: Option<Finder<'a>>,
    strips_cr: bool,
    buffer: BytesMut,
    /// No delimiter starts before this, so a long piece is searched only once.
    searched: usize,
}

impl<'a> Cutter<'a> {
    fn new(cutting: &'a Cutting) -> Self {
        let delimiter = cutting.delimiter.as_deref();
        Self {
            delimiter: delimiter.map(Finder::new),
            strips_cr: cutting.is_text && delimiter == Some(b"\n"),
            buffer: BytesMut::new(),
            searched: 0,
        }
    }

    fn next_piece(&mut self) -> Option<Bytes> {
        let delimiter = self.delimiter.as_ref()?;
        let width = delimiter.needle().len();
        let Some(found) = delimiter.find(&self.buffer[self.searched..]) else {
            self.searched = self.buffer.len().saturating_sub(width - 1);
            return None;
        };
        let length = std::mem::take(&mut self.searched) + found;
        let piece = self.take(length);
        self.buffer.advance(width);
        Some(piece)
    }

    /// What follows the last delimiter. An empty file is a piece only when it is taken whole.
    fn last_piece(&mut self) -> Option<Bytes> {
        (self.delimiter.is_none() || !self.buffer.is_empty()).then(|| self.take(self.buffer.len()))
    }

    fn take(&mut self, length: usize) -> Bytes {
        let mut piece = self.buffer.split_to(length);
        if self.strips_cr && piece.ends_with(b"\r") {
            piece.truncate(length - 1);
        }
        piece.freeze()
    }
}
