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
/// A journal file of a replay that found commits lost. It is kept, and only a repair reads it.
pub(crate) const BROKEN: &str = "damaged";
pub(crate) const SUSPECTS: &str = "suspects";
const ROSTER: &str = "roster";
pub(crate) const SEGMENT: &str = "log";
pub(crate) const INDEX: &str = "index";
pub(crate) const PARTIAL: &str = "partial";
pub(crate) const ABORTS: &str = "aborts";
pub(crate) const DAMAGE_NOTE: &str = "damaged";
/// A repair has taken all that the journals had for this log, so their damage casts no doubt on it.
pub(crate) const REPAIR_MARK: &str = "repaired";

/// Names a segment's files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Name {
    pub base: Offset,
    /// 0 as it was appended. Each compaction writes a higher one, beside what it replaces.
    pub edition: u64,
}

impl From<Offset> for Name {
    fn from(base: Offset) -> Self {
        Self { base, edition: 0 }
    }
}

impl Name {
    fn parse(file_name: &str, kind: &str) -> Option<Self> {
        let stem = file_name.strip_suffix(kind)?.strip_suffix('.')?;
        let (base, edition) = stem.split_once('-').unwrap_or((stem, "0"));
        let name = Self { base: Offset(base.parse().ok()?), edition: edition.parse().ok()? };
        (name.with(kind) == file_name).then_some(name)
    }

    fn with(self, kind: &str) -> String {
        match self.edition {
            0 => format!("{:020}.{kind}", self.base.0),
            edition => format!("{:020}-{edition}.{kind}", self.base.0),
        }
    }
}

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

    /// The directory that says what those must hold. A start makes it again if it is missing.
    pub fn roster(&self) -> PathBuf {
        self.0.join(ROSTER)
    }

    /// Where a repair keeps the files that it replaces. A broker never looks there.
    pub fn originals(&self) -> PathBuf {
        self.0.join("originals")
    }

    pub(crate) fn journal_entry(&self, number: u64) -> PathBuf {
        self.roster().join(format!("{number:020}.{JOURNAL}"))
    }

    /// The file of an [`inspect::Catalog`](crate::inspect::Catalog).
    pub fn catalog(&self) -> PathBuf {
        self.0.join("catalog")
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
        LogDirectory { id, path: self.logs().join(id.to_string()) }
    }
}

/// The paths of one log's files.
#[derive(Clone, Debug)]
pub(crate) struct LogDirectory {
    pub id: LogId,
    pub path: PathBuf,
}

impl LogDirectory {
    pub(crate) fn parent(&self) -> &Path {
        self.path.parent().expect("a log's directory lies in the data directory")
    }

    /// Its entry in the roster, made once it has a checkpoint.
    pub(crate) fn entry(&self) -> PathBuf {
        self.parent().with_file_name(ROSTER).join(self.path.file_name().unwrap_or_default())
    }

    pub(crate) fn file(&self, name: Name, kind: &str) -> PathBuf {
        self.path.join(name.with(kind))
    }

    pub(crate) fn segment(&self, name: impl Into<Name>) -> PathBuf {
        self.file(name.into(), SEGMENT)
    }

    pub(crate) fn index(&self, name: impl Into<Name>) -> PathBuf {
        self.file(name.into(), INDEX)
    }

    pub(crate) fn checkpoint(&self, slot: u64) -> PathBuf {
        self.path.join(format!("{slot}.checkpoint"))
    }

    pub(crate) fn repair_mark(&self) -> PathBuf {
        self.path.join(REPAIR_MARK)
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

/// The segments that have a file of this kind among `file_names`, in order.
pub(crate) fn named(file_names: &[String], kind: &str) -> Vec<Name> {
    let mut names: Vec<_> = file_names.iter().filter_map(|name| Name::parse(name, kind)).collect();
    names.sort_unstable();
    names
}
