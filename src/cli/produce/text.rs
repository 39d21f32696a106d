//! Text as Windows programs save it: after a byte-order mark, and perhaps as UTF-16.

use bytes::{Buf, BytesMut};

type Unit = fn([u8; 2]) -> u16;

const MARKS: [(&[u8], Encoding); 3] = [
    (b"\xEF\xBB\xBF", Encoding::Bytes),
    (b"\xFF\xFE", Encoding::Utf16(u16::from_le_bytes)),
    (b"\xFE\xFF", Encoding::Utf16(u16::from_be_bytes)),
];

#[derive(Clone, Copy, Debug)]
enum Encoding {
    Unknown,
    Bytes,
    Utf16(Unit),
}

/// Holds back only what may be part of a mark or of a character, so a short line is never delayed.
/// Bad UTF-16 is an error and not U+FFFD, since it may be binary data that starts like a mark.
#[derive(Debug)]
pub(super) struct Decoder {
    encoding: Encoding,
    held: BytesMut,
}

#[derive(Debug)]
pub(super) struct NotUtf16;

impl Decoder {
    pub(super) fn new(is_text: bool) -> Self {
        let encoding = if is_text { Encoding::Unknown } else { Encoding::Bytes };
        Self { encoding, held: BytesMut::new() }
    }

    /// Appends what `bytes` stand for to `text`, as far as any error. No bytes mean the end.
    pub(super) fn decode(&mut self, bytes: &[u8], text: &mut BytesMut) -> Result<(), NotUtf16> {
        let is_end = bytes.is_empty();
        self.held.extend_from_slice(bytes);
        if matches!(self.encoding, Encoding::Unknown) {
            if let Some((mark, encoding)) =
                MARKS.iter().find(|(mark, _)| self.held.starts_with(mark))
            {
                self.held.advance(mark.len());
                self.encoding = *encoding;
            } else if is_end || !MARKS.iter().any(|(mark, _)| mark.starts_with(&self.held)) {
                self.encoding = Encoding::Bytes;
            }
        }
        match self.encoding {
            Encoding::Unknown => Ok(()),
            Encoding::Bytes => {
                text.extend_from_slice(&self.held);
                self.held.clear();
                Ok(())
            }
            Encoding::Utf16(unit) => {
                self.transcode(unit, text)?;
                if is_end && !self.held.is_empty() { Err(NotUtf16) } else { Ok(()) }
            }
        }
    }

    fn transcode(&mut self, unit: Unit, text: &mut BytesMut) -> Result<(), NotUtf16> {
        let mut pairs = self.held.as_chunks().0;
        if let Some((last, before)) = pairs.split_last()
            && (0xD800..0xDC00).contains(&unit(*last))
        {
            pairs = before;
        }
        for character in char::decode_utf16(pairs.iter().copied().map(unit)) {
            let character = character.map_err(|_| NotUtf16)?;
            text.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        }
        self.held.advance(pairs.len() * 2);
        Ok(())
    }
}
