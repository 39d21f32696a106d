//! The layout of one record, parsed alike from memory and from a decompressor.

/// The bytes of one record.
pub(super) trait Source {
    /// What is kept of a key or a value: its bytes, or only its length if they stream past.
    type Field;

    fn byte(&mut self) -> Option<u8>;
    fn field(&mut self, length: usize) -> Option<Self::Field>;
    fn remaining(&self) -> usize;
}

impl<'a> Source for &'a [u8] {
    type Field = &'a [u8];

    #[inline(always)]
    fn byte(&mut self) -> Option<u8> {
        self.split_off_first().copied()
    }

    #[inline(always)]
    fn field(&mut self, length: usize) -> Option<&'a [u8]> {
        let (field, rest) = self.split_at_checked(length)?;
        *self = rest;
        Some(field)
    }

    #[inline(always)]
    fn remaining(&self) -> usize {
        self.len()
    }
}

/// A well-formed record.
pub(super) struct Parsed<Field> {
    pub(super) timestamp_delta: i64,
    pub(super) offset_delta: i32,
    pub(super) key: Option<Field>,
    pub(super) value: Option<Field>,
    /// The size of the headers, which end the record, without their count.
    pub(super) header_bytes: usize,
}

impl Parsed<&[u8]> {
    #[inline(always)]
    pub(super) fn lengths(&self) -> Parsed<usize> {
        Parsed {
            timestamp_delta: self.timestamp_delta,
            offset_delta: self.offset_delta,
            key: self.key.map(<[u8]>::len),
            value: self.value.map(<[u8]>::len),
            header_bytes: self.header_bytes,
        }
    }
}

/// Takes the next record, without its length, off the front of `records`.
#[inline(always)]
pub(super) fn split_off<'a>(records: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = length(records)?;
    records.field(length)
}

/// Parses a record, which must fill `source` exactly.
#[inline(always)]
pub(super) fn parse<S: Source>(mut source: S) -> Option<Parsed<S::Field>> {
    let source = &mut source;
    let _unused_attributes = source.byte()?;
    let timestamp_delta = unzigzag(unsigned::<64>(source)?);
    let offset_delta = unzigzag(unsigned::<32>(source)?) as i32;
    let key = nullable_field(source)?;
    let value = nullable_field(source)?;
    let header_count = length(source)?;
    let header_bytes = source.remaining();
    for _ in 0..header_count {
        header(source)?;
    }
    let parsed = Parsed { timestamp_delta, offset_delta, key, value, header_bytes };
    (source.remaining() == 0).then_some(parsed)
}

#[inline(always)]
pub(super) fn header<S: Source>(source: &mut S) -> Option<(S::Field, Option<S::Field>)> {
    let key_length = length(source)?;
    Some((source.field(key_length)?, nullable_field(source)?))
}

/// A varint that must not be negative. Zigzag encoding puts the sign in the lowest bit.
#[inline(always)]
pub(super) fn length(source: &mut impl Source) -> Option<usize> {
    let zigzag = unsigned::<32>(source)?;
    (zigzag & 1 == 0).then_some((zigzag >> 1) as usize)
}

#[inline(always)]
fn nullable_field<S: Source>(source: &mut S) -> Option<Option<S::Field>> {
    match unsigned::<32>(source)? {
        1 => Some(None),
        zigzag if zigzag & 1 == 0 => source.field((zigzag >> 1) as usize).map(Some),
        _ => None,
    }
}

#[inline(always)]
fn unsigned<const BITS: u32>(source: &mut impl Source) -> Option<u64> {
    let mut value = 0;
    let mut shift = 0;
    while shift + 7 < BITS {
        let byte = source.byte()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
        shift += 7;
    }
    // Clients disagree on what excess bits mean, so a record that has any is not let in.
    let last = u64::from(source.byte()?);
    (last >> (BITS - shift) == 0).then_some(value | last << shift)
}

#[inline(always)]
fn unzigzag(zigzag: u64) -> i64 {
    (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)
}
