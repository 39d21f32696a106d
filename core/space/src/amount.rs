//! The two things that a file system runs out of.

use std::ops::{Add, Sub};
use std::path::Path;

/// Bytes and inodes. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amount {
    pub bytes: u64,
    pub files: u64,
}

impl Amount {
    pub const NONE: Self = Self::of_bytes(0);

    pub const fn of_bytes(bytes: u64) -> Self {
        Self { bytes, files: 0 }
    }

    pub fn covers(self, other: Self) -> bool {
        self.bytes >= other.bytes && self.files >= other.files
    }

    /// `quarters` fourths of it.
    pub fn quarters(self, quarters: u64) -> Self {
        Self { bytes: self.bytes / 4 * quarters, files: self.files / 4 * quarters }
    }

    pub(crate) fn most(self, other: Self) -> Self {
        self + (other - self)
    }

    pub(crate) fn least(self, other: Self) -> Self {
        self - (self - other)
    }
}

impl Add for Amount {
    type Output = Self;

    fn add(self, Self { bytes, files }: Self) -> Self {
        Self { bytes: self.bytes.saturating_add(bytes), files: self.files.saturating_add(files) }
    }
}

impl Sub for Amount {
    type Output = Self;

    fn sub(self, Self { bytes, files }: Self) -> Self {
        Self { bytes: self.bytes.saturating_sub(bytes), files: self.files.saturating_sub(files) }
    }
}

/// A file system's size, and how much of it this user may still fill.
#[derive(Clone, Copy, Debug, Default)]
pub struct Room {
    pub free_bytes: u64,
    pub total_bytes: u64,
    pub free_files: u64,
}

impl Room {
    /// Blocks. `None` if the file system cannot be measured.
    pub fn at(path: &Path) -> Option<Self> {
        let found = rustix::fs::statvfs(path).ok().filter(|found| found.f_blocks > 0)?;
        let bytes = |blocks: u64| blocks.saturating_mul(found.f_frsize);
        Some(Self {
            free_bytes: bytes(found.f_bavail),
            total_bytes: bytes(found.f_blocks),
            // One that has no fixed number of inodes reports none at all.
            free_files: if found.f_files == 0 { u64::MAX } else { found.f_favail },
        })
    }

    /// One that cannot be measured is taken to have room, until a write says otherwise.
    pub(crate) fn free_at(path: &Path) -> Amount {
        let free = |room: Self| Amount { bytes: room.free_bytes, files: room.free_files };
        Self::at(path).map_or(Amount { bytes: u64::MAX, files: u64::MAX }, free)
    }
}
