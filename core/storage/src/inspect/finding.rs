//! What an inspection reports, as data that a repair can act on.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

use millrace_protocol::batch::BatchError;
use millrace_protocol::{LeaderEpoch, Offset};

use crate::StorageError;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// What a crash or an interrupted clean-up leaves. The next start deals with it.
    Harmless,
    /// A file is not as it should be, and the broker does without it or mends it.
    Warning,
    /// Records are lost or wrong, or the broker refuses the replica or the directory.
    Damage,
}

/// Why the bytes at a place are not the batch that belongs there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Flaw {
    EndOfFile,
    Zeros,
    Invalid(BatchError),
    Offset { found: Offset },
    FallingEpoch { found: LeaderEpoch },
    Epoch { found: LeaderEpoch, expected: LeaderEpoch },
    RecordOffset { found: Offset },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Problem {
    /// Bytes that nothing shows to have been acknowledged, after the last valid ones.
    TornTail,
    /// The same, though no journal is live, as after a clean stop.
    StrayTail,
    UnfinishedCut,
    Leftover,
    Foreign,
    /// A segment differs from the journal or from the checkpoint's copy of its last block.
    Restorable,
    Padding,
    LostIndex,
    LostCheckpoint,
    LostCatalog,
    LostIdentity,
    LostCheckpoints,
    /// Its checksum is right, so the broker would believe it.
    WrongIndex,
    /// The batches are valid, and are not those that the checkpoint describes.
    WrongSegment,
    Batch(Flaw),
    /// A file of aborted transactions is not the one that the checkpoint lists.
    Aborts,
    Missing,
    JournalHeader,
    JournalCommit,
    ShortJournal,
    /// Recovery's own reason for keeping the replica offline.
    Offline(String),
    /// Another reason for which the broker does not start.
    Refused(String),
    NewerFormat(u32),
    Unreadable(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub path: PathBuf,
    pub byte: Option<u64>,
    /// The records concerned. It is empty where only a position in the log is known.
    pub offsets: Option<Range<Offset>>,
    pub problem: Problem,
}

impl Finding {
    pub fn new(path: impl Into<PathBuf>, problem: Problem) -> Self {
        Self { path: path.into(), byte: None, offsets: None, problem }
    }

    pub fn at(self, byte: u64) -> Self {
        Self { byte: Some(byte), ..self }
    }

    pub(super) fn over(self, offsets: Range<Offset>) -> Self {
        Self { offsets: Some(offsets), ..self }
    }

    /// For an error that was met while reading `path`.
    pub(super) fn of(path: &Path, error: impl Into<StorageError>) -> Self {
        match error.into() {
            StorageError::Io(cause) => Self::new(path, Problem::Unreadable(cause.to_string())),
            StorageError::Damaged { path, detail } => Self::new(path, Problem::Offline(detail)),
            StorageError::NewerFormat { path, version } => {
                Self::new(path, Problem::NewerFormat(version))
            }
        }
    }

    pub fn severity(&self) -> Severity {
        self.problem.class().1
    }
}

impl Problem {
    /// A name for scripts.
    pub fn kind(&self) -> &'static str {
        self.class().0
    }

    fn class(&self) -> (&'static str, Severity) {
        use Severity::{Damage, Harmless, Warning};
        match self {
            Self::TornTail => ("torn-tail", Harmless),
            Self::UnfinishedCut => ("unfinished-cut", Harmless),
            Self::Leftover => ("leftover", Harmless),
            Self::StrayTail => ("stray-tail", Warning),
            Self::Foreign => ("foreign", Warning),
            Self::Restorable => ("restorable", Warning),
            Self::Padding => ("padding", Warning),
            Self::LostIndex => ("lost-index", Warning),
            Self::LostCheckpoint => ("lost-checkpoint", Warning),
            Self::LostCatalog => ("lost-catalog", Warning),
            Self::LostIdentity => ("lost-identity", Warning),
            Self::LostCheckpoints => ("lost-checkpoints", Damage),
            Self::WrongIndex => ("wrong-index", Damage),
            Self::WrongSegment => ("wrong-segment", Damage),
            Self::Batch(_) => ("bad-batch", Damage),
            Self::Aborts => ("bad-aborts", Damage),
            Self::Missing => ("missing", Damage),
            Self::JournalHeader | Self::JournalCommit | Self::ShortJournal => {
                ("bad-journal", Damage)
            }
            Self::Offline(_) => ("offline", Damage),
            Self::Refused(_) => ("refused", Damage),
            Self::NewerFormat(_) => ("newer-format", Damage),
            Self::Unreadable(_) => ("unreadable", Damage),
        }
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Harmless => "harmless",
            Self::Warning => "warning",
            Self::Damage => "damage",
        })
    }
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::EndOfFile => f.write_str("the file ends too early"),
            Self::Zeros => f.write_str("there are zeros where a batch should start"),
            Self::Invalid(error) => error.fmt(f),
            Self::Offset { found } => write!(f, "the batch claims to start at offset {found}"),
            Self::FallingEpoch { found } => write!(f, "the leader epoch falls to {found}"),
            Self::Epoch { found, expected } => {
                write!(f, "the batch has leader epoch {found}, and the log's history {expected}")
            }
            Self::RecordOffset { found } => {
                write!(f, "a record's offset, {found}, is out of order")
            }
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::TornTail => "a torn tail: the next start cuts this unfinished write",
            Self::StrayTail => "invalid bytes follow the last batch; the next start cuts them",
            Self::UnfinishedCut => "a truncation was under way; the next start finishes it",
            Self::Leftover => "no longer in use; the broker does not serve it",
            Self::Foreign => "not a file of Millrace's; the broker ignores it",
            Self::Restorable => "differs from the copy in the journal or checkpoint, which is used",
            Self::Padding => "the padding after the last batch is not zeros",
            Self::LostIndex => "the index is missing or invalid; the broker rebuilds it",
            Self::LostCheckpoint => "the checkpoint is missing or invalid; the other one is used",
            Self::LostCatalog => "missing, invalid or outdated, so some replicas have no name",
            Self::LostCheckpoints => {
                "both checkpoints are lost, so the log's true start and end are unknown"
            }
            Self::LostIdentity => "missing or invalid; the other copy of the identity is used",
            Self::WrongIndex => "an index entry does not match the segment",
            Self::WrongSegment => "the segment is not the one that the checkpoint describes",
            Self::Aborts => "the list of aborted transactions is invalid; a repair rebuilds it",
            Self::Missing => "the file is missing",
            Self::JournalHeader => {
                "the journal's header is invalid, so the broker reads none of it"
            }
            Self::JournalCommit => "a commit is broken, and is not the last",
            Self::ShortJournal => "the journal was shortened, and may have lost commits",
            Self::Refused(detail) | Self::Unreadable(detail) => detail,
            Self::Batch(flaw) => return flaw.fmt(f),
            Self::Offline(detail) => return write!(f, "the replica is offline: {detail}"),
            Self::NewerFormat(version) => {
                return write!(f, "format version {version} needs a newer Millrace");
            }
        })
    }
}
