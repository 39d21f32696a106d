//! Passwords and keys, and where they come from.

use std::fmt;
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ring::rand::{SecureRandom, SystemRandom};
use subtle::ConstantTimeEq;

/// A longer file is something else, such as `/dev/zero`.
const FILE_BYTES: u64 = 4096;

/// Bytes that are never printed, and are compared in constant time.
#[derive(Clone)]
pub struct Secret(Arc<[u8]>);

#[derive(Debug, thiserror::Error)]
pub enum SecretError {
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{} is empty", .0.display())]
    Empty(PathBuf),
    #[error("{} is over {FILE_BYTES} bytes long; it should hold the secret alone", .0.display())]
    TooLong(PathBuf),
    #[error("{} is in UTF-16; save it as UTF-8", .0.display())]
    Wide(PathBuf),
}

impl Secret {
    pub fn new(bytes: impl AsRef<[u8]>) -> Self {
        Self(bytes.as_ref().into())
    }

    pub fn expose(&self) -> &[u8] {
        &self.0
    }

    /// The file, without what editors add: a byte order mark, and line ends after the last line.
    pub fn from_file(path: &Path) -> Result<Self, SecretError> {
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(FILE_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|cause| SecretError::Unreadable { path: path.into(), cause })?;
        if bytes.len() as u64 > FILE_BYTES {
            return Err(SecretError::TooLong(path.into()));
        }
        let mut text = match &bytes[..] {
            [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] => return Err(SecretError::Wide(path.into())),
            [0xEF, 0xBB, 0xBF, rest @ ..] | rest => rest,
        };
        while let [rest @ .., b'\r' | b'\n'] = text {
            text = rest;
        }
        if text.is_empty() { Err(SecretError::Empty(path.into())) } else { Ok(Self::new(text)) }
    }

    /// From the file if one is given, or else from the environment, where empty counts as unset.
    pub fn load(file: Option<&Path>, variable: &str) -> Result<Option<Self>, SecretError> {
        if let Some(path) = file {
            return Self::from_file(path).map(Some);
        }
        let value = std::env::var_os(variable).filter(|value| !value.is_empty());
        Ok(value.map(|value| Self::new(value.into_vec())))
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[hidden]")
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.0.ct_eq(&other.0).into()
    }
}

impl Eq for Secret {}

/// From the operating system, and fit for keys.
pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).expect("the kernel has random numbers");
    bytes
}
