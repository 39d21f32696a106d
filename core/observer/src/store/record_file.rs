//! A file of checksummed records, and what to make of one after a crash.
//!
//! Each append is one record, synced before the next begins, so only the last can be torn.
//!
//! | A record that does not check out is     | Decision            |
//! |-----------------------------------------|---------------------|
//! | among those the file was created with   | damage: refuse      |
//! | followed by more than its stated length | damage: refuse      |
//! | followed by another record's prefix     | damage: refuse      |
//! | otherwise                               | torn: cut, and warn |

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use millrace_protocol::crc32c;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::directory::{Directory, sync};
use crate::ObserverError;

/// Raise it when a release writes anything that the one before cannot read, or would misread.
const FORMAT: u32 = 3;

/// Magic, format, node id, length at creation, checksum.
const HEADER_SIZE: usize = 32;
/// The payload's length and checksum, and a checksum of those.
const PREFIX_SIZE: usize = 12;

#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    Log,
    Snapshot,
}

impl Kind {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Log => "log",
            Self::Snapshot => "snapshot",
        }
    }

    fn magic(self) -> &'static [u8; 8] {
        match self {
            Self::Log => b"MROBSLOG",
            Self::Snapshot => b"MROBSSNP",
        }
    }
}

/// The sound part of a file.
#[derive(Debug)]
pub(super) struct Contents {
    pub(super) path: PathBuf,
    pub(super) node_id: u64,
    kind: Kind,
    format: u32,
    bytes: Vec<u8>,
    payloads: Vec<Range<usize>>,
    sound_length: usize,
}

impl Contents {
    pub(super) fn length(&self) -> u64 {
        self.bytes.len() as u64
    }

    /// Where an unfinished write begins, if the file ends with one.
    pub(super) fn torn_at(&self) -> Option<u64> {
        (self.sound_length < self.bytes.len()).then_some(self.sound_length as u64)
    }

    /// Without bincode's size limit: whatever was written must load.
    pub(super) fn records<T: DeserializeOwned>(&self) -> Result<Vec<T>, ObserverError> {
        let decode = |payload: &Range<usize>| {
            let bytes = &self.bytes[payload.clone()];
            match bincode::serde::decode_from_slice(bytes, bincode::config::standard()) {
                Ok((record, used)) if used == bytes.len() => Ok(record),
                _ => {
                    let at = payload.start - PREFIX_SIZE;
                    Err(ObserverError::damaged(&self.path, format!("unknown record at byte {at}")))
                }
            }
        };
        self.payloads.iter().map(decode).collect()
    }
}

/// Changes nothing on disk. `None` if there is no such file.
pub(super) fn read(directory: &Path, kind: Kind) -> Result<Option<Contents>, ObserverError> {
    let path = directory.join(kind.name());
    let bytes = match fs::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        result => result.map_err(ObserverError::io(&path))?,
    };
    if bytes.len() < 12 || !bytes.starts_with(kind.magic()) {
        return Err(ObserverError::damaged(&path, format!("not an observer's {}", kind.name())));
    }
    // Before the checksum, which a newer format may keep elsewhere.
    let found = u32_at(&bytes, 8);
    if found > FORMAT {
        return Err(ObserverError::NewerFormat { path, found, known: FORMAT });
    }
    if bytes.len() < HEADER_SIZE || crc32c(&bytes[..28]) != u32_at(&bytes, 28) {
        return Err(ObserverError::damaged(&path, "bad header"));
    }
    let (node_id, created_length) = (u64_at(&bytes, 12), u64_at(&bytes, 20));

    let (mut at, mut payloads) = (HEADER_SIZE, Vec::new());
    while let Some((payload, checksum)) = prefix_at(&bytes, at, node_id)
        && bytes.get(payload.clone()).is_some_and(|payload| crc32c(payload) == checksum)
    {
        at = payload.end;
        payloads.push(payload);
    }
    let followed = match prefix_at(&bytes, at, node_id) {
        Some((payload, _)) => payload.end < bytes.len(),
        None => (at..bytes.len()).any(|later| prefix_at(&bytes, later, node_id).is_some()),
    };
    if followed || (at as u64) < created_length {
        return Err(ObserverError::damaged(&path, format!("bad record at byte {at}")));
    }
    Ok(Some(Contents { path, node_id, kind, format: found, bytes, payloads, sound_length: at }))
}

#[derive(Debug)]
pub(super) struct RecordFile {
    directory: Arc<Directory>,
    kind: Kind,
    format: u32,
    node_id: u64,
    file: File,
    length: u64,
}

impl RecordFile {
    /// Atomically takes the place of any file of this kind.
    pub(super) fn create<T: Serialize>(
        directory: Arc<Directory>,
        kind: Kind,
        node_id: u64,
        records: &[T],
    ) -> Result<Self, ObserverError> {
        let mut bytes = vec![0; HEADER_SIZE];
        for record in records {
            bytes.extend(frame(record, bytes.len() as u64, node_id));
        }
        let length = bytes.len() as u64;
        let header = [
            &kind.magic()[..],
            &FORMAT.to_le_bytes(),
            &node_id.to_le_bytes(),
            &length.to_le_bytes(),
        ]
        .concat();
        bytes[..28].copy_from_slice(&header);
        bytes[28..HEADER_SIZE].copy_from_slice(&crc32c(&header).to_le_bytes());
        let file = directory.replace(kind.name(), &bytes)?;
        Ok(Self { directory, kind, format: FORMAT, node_id, file, length })
    }

    /// Cuts a torn tail, and syncs the rest.
    pub(super) fn resume(
        directory: Arc<Directory>,
        contents: &Contents,
    ) -> Result<Self, ObserverError> {
        let Contents { path, node_id, kind, format, bytes, sound_length, .. } = contents;
        let length = *sound_length as u64;
        let file = File::options().write(true).open(path).map_err(ObserverError::io(path))?;
        if *sound_length < bytes.len() {
            file.set_len(length).map_err(ObserverError::io(path))?;
            let (cut, path) = (bytes.len() - sound_length, path.display());
            tracing::warn!("cut {cut} bytes of an unfinished write from {path} at byte {length}");
        }
        sync(&file, path);
        Ok(Self { directory, kind: *kind, format: *format, node_id: *node_id, file, length })
    }

    /// Such a file is rewritten and not appended to, or the release that made it would take a
    /// record that it does not know for damage.
    pub(super) fn has_older_format(&self) -> bool {
        self.format < FORMAT
    }

    pub(super) fn append<T: Serialize>(&mut self, record: &T) -> Result<(), ObserverError> {
        let path = self.directory.path_of(self.kind.name());
        let bytes = frame(record, self.length, self.node_id);
        let write = || self.file.write_all_at(&bytes, self.length);
        self.directory.reserve.insist(&path, write).map_err(ObserverError::io(&path))?;
        sync(&self.file, &path);
        self.length += bytes.len() as u64;
        self.directory.restock(self.length);
        Ok(())
    }

    pub(super) fn rewrite<T: Serialize>(&mut self, records: &[T]) -> Result<(), ObserverError> {
        *self = Self::create(self.directory.clone(), self.kind, self.node_id, records)?;
        Ok(())
    }

    pub(super) fn length(&self) -> u64 {
        self.length
    }
}

fn frame<T: Serialize>(record: &T, position: u64, node_id: u64) -> Vec<u8> {
    let payload = bincode::serde::encode_to_vec(record, bincode::config::standard())
        .expect("records hold nothing that bincode refuses");
    let length =
        u32::try_from(payload.len()).expect("the cluster's limits keep a record under 4 GiB");
    let fields = [length.to_le_bytes(), crc32c(&payload).to_le_bytes()].concat();
    [&fields[..], &prefix_checksum(&fields, position, node_id).to_le_bytes(), &payload].concat()
}

/// Where the payload lies and what its checksum should be, if a sound prefix starts here.
fn prefix_at(bytes: &[u8], at: usize, node_id: u64) -> Option<(Range<usize>, u32)> {
    let start = at + PREFIX_SIZE;
    let prefix = bytes.get(at..start)?;
    let length = u32_at(prefix, 0) as usize;
    let sound =
        length > 0 && prefix_checksum(&prefix[..8], at as u64, node_id) == u32_at(prefix, 8);
    sound.then(|| (start..start + length, u32_at(prefix, 4)))
}

/// Covers the position and the node too, so that bytes from elsewhere cannot pass for a record.
fn prefix_checksum(fields: &[u8], position: u64, node_id: u64) -> u32 {
    let mut covered = [0; 24];
    covered[..8].copy_from_slice(fields);
    covered[8..16].copy_from_slice(&position.to_le_bytes());
    covered[16..].copy_from_slice(&node_id.to_le_bytes());
    crc32c(&covered)
}

fn u32_at(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(std::array::from_fn(|byte| bytes[at + byte]))
}

fn u64_at(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(std::array::from_fn(|byte| bytes[at + byte]))
}
