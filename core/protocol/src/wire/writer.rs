//! Writing one frame's fields to an [`Output`].

use std::ops::RangeBounds;

use bytes::Bytes;

use super::{Field, MAX_STRING_BYTES, Output};
use crate::ErrorCode;

/// The end of a frame that is being written at a known version.
#[derive(Debug)]
pub struct Writer<'a> {
    output: &'a mut Output,
    version: i16,
    flexible: bool,
}

/// Where a struct's count of tagged fields was written.
#[derive(Clone, Copy, Debug)]
pub struct TagCount(usize);

impl<'a> Writer<'a> {
    pub(super) fn new(output: &'a mut Output, version: i16, flexible: bool) -> Self {
        Self { output, version, flexible }
    }

    /// Appends what `write` writes, after its size. It starts in the classic encoding, with which
    /// every header begins.
    pub(crate) fn frame(output: &mut Output, write: impl FnOnce(&mut Writer<'_>)) {
        let size_at = output.fields().len();
        output.fields().extend_from_slice(&[0; 4]);
        let before = output.len();
        write(&mut Writer::new(output, 0, false));
        let size = i32::try_from(output.len() - before).expect("a frame is under 2 GiB");
        output.fields()[size_at..][..4].copy_from_slice(&size.to_be_bytes());
    }

    pub(crate) fn set_version(&mut self, version: i16, flexible: bool) {
        (self.version, self.flexible) = (version, flexible);
    }

    #[inline]
    pub fn within(&self, versions: impl RangeBounds<i16>) -> bool {
        versions.contains(&self.version)
    }

    #[inline]
    pub fn is_flexible(&self) -> bool {
        self.flexible
    }

    #[inline]
    pub(super) fn fixed(&mut self, bytes: &[u8]) {
        self.output.fields().extend_from_slice(bytes);
    }

    #[inline]
    pub(super) fn error_code(&mut self, code: ErrorCode) {
        self.output.note_error(code);
        self.fixed(&code.0.to_be_bytes());
    }

    /// The length of an array or of records, or null.
    #[inline]
    pub(super) fn length(&mut self, length: Option<usize>) {
        if self.flexible {
            self.varint(length.map_or(0, |length| length + 1));
        } else {
            self.fixed(&length.map_or(-1, |length| length as i32).to_be_bytes());
        }
    }

    /// Cuts a string that is too long, as an error message that quotes a client's input can be.
    pub(crate) fn string(&mut self, text: Option<&str>) {
        let text = text.map(|text| &text[..text.floor_char_boundary(MAX_STRING_BYTES)]);
        if self.flexible {
            self.length(text.map(str::len));
        } else {
            self.fixed(&text.map_or(-1, |text| text.len() as i16).to_be_bytes());
        }
        self.fixed(text.unwrap_or_default().as_bytes());
    }

    /// Record data, which the output refers to and does not copy.
    #[inline]
    pub(super) fn records(&mut self, chunks: &[Bytes]) {
        self.length(Some(chunks.iter().map(Bytes::len).sum()));
        for chunk in chunks {
            self.output.push_records(chunk);
        }
    }

    #[inline]
    pub fn start_tagged_fields(&mut self) -> TagCount {
        let fields = self.output.fields();
        fields.push(0);
        TagCount(fields.len() - 1)
    }

    /// Writes a tagged field, which must hold no record data: its size is inserted in front of it
    /// afterwards. No struct has the 128 tags that would make their count outgrow its byte.
    pub fn tagged_field(&mut self, count: TagCount, value: &impl Field, tag: usize) {
        self.output.fields()[count.0] += 1;
        self.varint(tag);
        let start = self.output.fields().len();
        value.write(self);
        let size = self.output.fields().len() - start;
        self.varint(size);
        self.output.fields()[start..].rotate_left(size);
    }

    #[inline]
    fn varint(&mut self, mut value: usize) {
        let fields = self.output.fields();
        while value >= 0x80 {
            fields.push(value as u8 | 0x80);
            value >>= 7;
        }
        fields.push(value as u8);
    }
}
