//! A disk that finishes everything at once and keeps nothing, so that only CPU is measured.

use std::io::Result;
use std::path::Path;

use bytes::Bytes;
use millrace_storage::Disk;

#[derive(Clone, Debug)]
pub(crate) struct NullDisk;

impl Disk for NullDisk {
    type File = ();
    type Buffer = Vec<u8>;

    fn buffer(&self, length: usize) -> Vec<u8> {
        vec![0; length]
    }

    async fn open(&self, _: &Path) -> Result<()> {
        Ok(())
    }

    async fn create(&self, _: &Path) -> Result<()> {
        Ok(())
    }

    /// Every journal file seems to be a recycled one, as in a broker that has run for a while.
    async fn size(&self, _: &()) -> Result<u64> {
        Ok(16 << 20)
    }

    async fn read(&self, _: &(), _: u64, length: usize) -> Result<Bytes> {
        Ok(vec![0; length].into())
    }

    async fn write(&self, _: &(), _: u64, buffer: Vec<u8>) -> Result<()> {
        std::hint::black_box(buffer);
        Ok(())
    }

    async fn truncate(&self, _: &(), _: u64) -> Result<()> {
        Ok(())
    }

    async fn sync(&self, _: &()) -> Result<()> {
        Ok(())
    }

    async fn list(&self, _: &Path) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    async fn create_directory(&self, _: &Path) -> Result<()> {
        Ok(())
    }

    async fn remove_directory(&self, _: &Path) -> Result<()> {
        Ok(())
    }

    async fn sync_directory(&self, _: &Path) -> Result<()> {
        Ok(())
    }

    async fn rename(&self, _: &Path, _: &Path) -> Result<()> {
        Ok(())
    }

    async fn remove(&self, _: &Path) -> Result<()> {
        Ok(())
    }
}
