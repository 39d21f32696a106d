use std::io;
use std::path::PathBuf;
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
    pub(crate) fn damaged(path: impl Into<PathBuf>, detail: impl Into<String>) -> Self {
        Self::Damaged { path: path.into(), detail: detail.into() }
    }
}

impl From<io::Error> for StorageError {
    fn from(error: io::Error) -> Self {
        Self::Io(Arc::new(error))
    }
}
