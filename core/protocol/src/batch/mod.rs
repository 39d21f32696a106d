//! Record batches in Kafka's format 2, as they travel on the wire and lie in segments.
//!
//! A batch is a fixed [`BatchHeader`] followed by its records, which may be compressed as a whole.
//! The CRC leaves out the base offset and the leader epoch, so a broker can set both for free.

mod builder;
mod compression;
mod error;
mod header;
mod inflate;
mod marker;
mod record;
mod rewrite;
mod scan;
mod validate;
mod visit;

pub use builder::{BatchBuilder, renumber};
pub use compression::Compression;
pub use error::BatchError;
pub use header::{BatchHeader, HEADER_BYTES, Stamp, split, verify};
pub use marker::{Aborted, Marker};
pub use rewrite::{MAX_SPAN, blank, retain, stretch};
pub use validate::{Rules, Validated, faults_after, validate};
pub use visit::{Headers, Record, first_at_or_after, next_record, plain_records, visit};
