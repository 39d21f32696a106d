use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Why storage could not do something.
#[derive(Clone, Debug, thiserror::Error)]
pub enum StorageError {
    #[error("{0}")]
    Io(Arc<io::Error>),
    #[error("{} is damaged: {detail}", path.display())]
    Damaged { path: PathBuf, detail: String },
    #[error(
        "{} has format version {version}, which is newer than this program; run a newer Millrace",
        path.display()
    )]
    NewerFormat { path: PathBuf, version: u32 },
}

impl StorageError {
    /// Whether stored data is wrong, unreadable or gone, as opposed to the machine being short of
    /// something or a write having failed.
    pub fn is_damage(&self) -> bool {
        match self {
            Self::Io(error) => {
                matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::InvalidData)
            }
            Self::Damaged { .. } => true,
            Self::NewerFormat { .. } => false,
        }
    }

    pub(crate) fn names(&self, file: &Path) -> bool {
        matches!(self, Self::Damaged { path, .. } if path == file)
    }

    /// Whether it is a write that gave up waiting for space, because its log is being removed.
    pub(crate) fn is_abandoned(&self) -> bool {
        let Self::Io(error) = self else { return false };
        error.get_ref().is_some_and(|cause| cause.is::<millrace_space::Abandoned>())
    }

    pub(crate) fn damaged(path: impl Into<PathBuf>, detail: impl Into<String>) -> Self {
        Self::Damaged { path: path.into(), detail: detail.into() }
    }
}

impl From<io::Error> for StorageError {
    fn from(error: io::Error) -> Self {
        Self::Io(Arc::new(error))
    }
}
