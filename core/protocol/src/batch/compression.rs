//! The codecs, and compressing with them.

use std::fmt;
use std::io::{self, Write};

use lz4_flex::block::{compress_into, get_maximum_output_size};

/// The magic, independent blocks of up to 64 KiB with no checksums, and this descriptor's hash.
const LZ4_HEADER: [u8; 7] = [0x04, 0x22, 0x4d, 0x18, 0x60, 0x40, 0x82];
/// Just under 64 KiB, for which the library uses a hash table of half the size.
const LZ4_BLOCK_BYTES: usize = (64 << 10) - 16;
/// Marks, in a block's length, that it is not compressed.
pub(super) const LZ4_STORED: u32 = 1 << 31;

/// How a batch's records are compressed. The discriminants are the ids on the wire.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Compression {
    #[default]
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

impl Compression {
    /// Every codec, in the order of their ids.
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    /// The name in Kafka's `compression.type` setting.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Gzip => "gzip",
            Self::Snappy => "snappy",
            Self::Lz4 => "lz4",
            Self::Zstd => "zstd",
        }
    }

    #[inline]
    pub(super) fn from_id(id: u8) -> Option<Self> {
        Self::ALL.get(usize::from(id)).copied()
    }

    /// Appends `plain` to `out`, compressed at the codec's default level.
    pub(super) fn compress(self, plain: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        match self {
            Self::None => out.extend_from_slice(plain),
            Self::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(out, Default::default());
                encoder.write_all(plain)?;
                encoder.finish()?;
            }
            Self::Snappy => out.extend(snap::raw::Encoder::new().compress_vec(plain)?),
            Self::Lz4 => write_lz4_frame(plain, out)?,
            Self::Zstd => out.extend(zstd::bulk::compress(plain, zstd::DEFAULT_COMPRESSION_LEVEL)?),
        }
        Ok(())
    }
}

/// The library's own frame writer would first copy each block.
fn write_lz4_frame(plain: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    let mut packed = vec![0; get_maximum_output_size(plain.len().min(LZ4_BLOCK_BYTES))];
    out.extend(LZ4_HEADER);
    for block in plain.chunks(LZ4_BLOCK_BYTES) {
        let (mark, bytes) = match compress_into(block, &mut packed).map_err(io::Error::other)? {
            length if length < block.len() => (0, &packed[..length]),
            _ => (LZ4_STORED, block),
        };
        out.extend((mark | bytes.len() as u32).to_le_bytes());
        out.extend_from_slice(bytes);
    }
    out.extend([0; 4]);
    Ok(())
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
