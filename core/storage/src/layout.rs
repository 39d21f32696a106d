//! Where each file lives.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use millrace_protocol::Offset;

/// Names one replica's log. It is never reused, so a new log cannot meet an old one's data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LogId(pub u64);

impl fmt::Display for LogId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

pub(crate) const JOURNAL: &str = "journal";
pub(crate) const SPARE: &str = "spare";
pub(crate) const SEGMENT: &str = "log";
pub(crate) const INDEX: &str = "index";
pub(crate) const DAMAGE_NOTE: &str = "damaged";

/// The paths under a data directory.
#[derive(Clone, Debug)]
pub struct Layout(Arc<Path>);

impl Layout {
    pub fn new(data_directory: &Path) -> Self {
        Self(data_directory.into())
    }

    /// Whether a store has ever run in this directory of the local file system.
    pub fn exists(&self) -> bool {
        self.journals().exists() || self.logs().exists()
    }

    /// The directories that hold all of a store's files.
    pub fn directories(&self) -> [PathBuf; 2] {
        [self.journals(), self.logs()]
    }

    pub(crate) fn root(&self) -> &Path {
        &self.0
    }

    pub(crate) fn journals(&self) -> PathBuf {
        self.0.join("journal")
    }

    pub(crate) fn journal(&self, number: u64, kind: &str) -> PathBuf {
        self.journals().join(format!("{number:020}.{kind}"))
    }

    pub(crate) fn logs(&self) -> PathBuf {
        self.0.join("replicas")
    }

    pub(crate) fn log(&self, id: LogId) -> LogDirectory {
        LogDirectory { path: self.logs().join(id.to_string()) }
    }
}

/// The paths of one log's files.
#[derive(Clone, Debug)]
pub(crate) struct LogDirectory {
    pub path: PathBuf,
}

impl LogDirectory {
    pub(crate) fn parent(&self) -> &Path {
        self.path.parent().expect("a log's directory lies in the data directory")
    }

    pub(crate) fn segment(&self, base: Offset) -> PathBuf {
        self.path.join(format!("{:020}.{SEGMENT}", base.0))
    }

    pub(crate) fn index(&self, base: Offset) -> PathBuf {
        self.path.join(format!("{:020}.{INDEX}", base.0))
    }

    pub(crate) fn checkpoint(&self, slot: u64) -> PathBuf {
        self.path.join(format!("{slot}.checkpoint"))
    }

    pub(crate) fn damage_note(&self) -> PathBuf {
        self.path.join(DAMAGE_NOTE)
    }
}

/// The numbers of those names that are `NUMBER.kind`. Other files are not ours, and are left alone.
pub(crate) fn numbered<'a>(names: &'a [String], kind: &'a str) -> impl Iterator<Item = u64> + 'a {
    names.iter().filter_map(move |name| {
        let (number, extension) = name.split_once('.')?;
        (number.len() == 20 && extension == kind).then(|| number.parse().ok())?
    })
}

/// The base offsets of the segment or index files among `names`.
pub(crate) fn bases(names: &[String], kind: &str) -> Vec<Offset> {
    numbered(names, kind).map(|base| Offset(base as i64)).collect()
}
