//! Finding the batches of a damaged segment that are provably in their place.
//!
//! A record's value may hold anything, valid batches included. So a place counts as the start of a
//! batch only if another file says so, or if it follows a batch that itself starts at such a place.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use millrace_protocol::batch::{self, BatchError, BatchHeader, HEADER_BYTES, MAX_SPAN};
use millrace_protocol::{Crc32c, LeaderEpoch, Offset};

use super::Proof;
use super::stored::Stored;
use crate::inspect::{Flaw, check_records};
use crate::scan::MAX_BATCH_BYTES;

/// Where a batch's header keeps its format and its CRC, which covers all that follows.
const MAGIC_AT: usize = 16;
const CRC: Range<usize> = 17..21;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Place {
    pub byte: u64,
    pub offset: Offset,
}

/// Consecutive batches with one epoch.
#[derive(Clone, Debug)]
pub(super) struct Run {
    pub bytes: Range<u64>,
    pub offsets: Range<Offset>,
    pub epoch: LeaderEpoch,
    /// It is one batch, which needs [`reframe`].
    pub is_misframed: bool,
}

/// Sets the two fields outside the CRC that follow from a batch's bytes.
pub(super) fn reframe(batch: &mut [u8]) {
    let length = batch.len() as u32 - 12;
    batch[8..12].copy_from_slice(&length.to_be_bytes());
    batch[MAGIC_AT] = 2;
}

fn span(header: &BatchHeader) -> i64 {
    header.next_offset().0.wrapping_sub(header.base_offset().0)
}

/// The offsets of a damaged batch at `base`, if two of its fields agree on their number.
pub(super) fn claim(header: &BatchHeader, base: Offset) -> Option<Range<Offset>> {
    let count = i64::from(header.record_count());
    (count > 0 && count == span(header)).then(|| base..Offset(base.0.saturating_add(count)))
}

pub(super) struct Walk {
    pub file: Stored,
    /// The bytes at which other files say that a batch starts, with its offset if they know that.
    pub anchors: BTreeMap<u64, Option<Offset>>,
    /// Where a checkpoint or an index says that the segment ended.
    pub saved_end: Option<Place>,
    /// No batch reaches beyond it.
    pub limit: Offset,
    pub proof: Proof,
    pub inflated_bytes: usize,
}

#[derive(Debug, Default)]
pub(super) struct Found {
    pub runs: Vec<Run>,
    /// After the last offset that the file shows, whole or not.
    pub end: Offset,
    pub unproven: u64,
}

impl Found {
    fn keep(&mut self, at: Place, header: &BatchHeader, is_misframed: bool) -> Place {
        let next = Place { byte: at.byte + header.size() as u64, offset: header.next_offset() };
        let epoch = header.leader_epoch();
        match self.runs.last_mut() {
            Some(last)
                if (last.bytes.end, last.epoch) == (at.byte, epoch)
                    && !(is_misframed || last.is_misframed) =>
            {
                (last.bytes.end, last.offsets.end) = (next.byte, next.offset);
            }
            _ => {
                let (bytes, offsets) = (at.byte..next.byte, at.offset..next.offset);
                self.runs.push(Run { bytes, offsets, epoch, is_misframed });
            }
        }
        next
    }
}

fn is_sound(batch: &[u8], inflated_bytes: usize) -> bool {
    batch::verify(batch).is_ok_and(|header| {
        let flaw = check_records(header, batch, inflated_bytes, |_| {});
        // Its CRC is right, so it was accepted under a higher limit.
        let is_large = matches!(flaw, Some(Flaw::Invalid(BatchError::InflatesPastLimit { .. })));
        span(header) > 0 && (flaw.is_none() || is_large)
    })
}

impl Walk {
    pub(super) fn run(&mut self, base: Offset) -> io::Result<Found> {
        let (mut found, mut at) = (Found::default(), Place { byte: 0, offset: base });
        while at.offset < self.limit {
            if let Some(header) = self.whole(at)? {
                at = found.keep(at, &header, false);
                continue;
            }
            let anchor = self.anchor_after(at)?;
            // This comes first, since a damaged length may point at anything.
            at = if let Some(header) = self.reframed(at, anchor)? {
                found.keep(at, &header, true)
            } else if let Some(next) = self.step_over(at, anchor)? {
                next
            } else if let Some(next) = self.search(at, anchor, &mut found)?.or(anchor) {
                next
            } else {
                break;
            };
        }
        found.end = found.end.max(at.offset);
        Ok(found)
    }

    /// The batch at this place, if it is whole and has this offset.
    fn whole(&mut self, at: Place) -> io::Result<Option<BatchHeader>> {
        let fits = |it: &BatchHeader| it.base_offset() == at.offset && it.size() <= MAX_BATCH_BYTES;
        let Some(header) = self.file.header(at.byte)?.filter(fits) else { return Ok(None) };
        let is_whole = is_sound(self.file.bytes(at.byte, header.size())?, self.inflated_bytes);
        Ok((is_whole && header.next_offset() <= self.limit).then_some(header))
    }

    /// The place of a whole batch at `byte`, if its offset could follow those lost from `lost` on.
    fn later(&mut self, lost: Offset, byte: u64) -> io::Result<Option<Place>> {
        let is_later = |it: &Offset| lost < *it && it.0 - lost.0 <= MAX_SPAN;
        let base = self.file.header(byte)?.map(|header| header.base_offset());
        let Some(offset) = base.filter(is_later) else { return Ok(None) };
        Ok(self.whole(Place { byte, offset })?.map(|_| Place { byte, offset }))
    }

    fn starts(&mut self, at: Place) -> io::Result<bool> {
        Ok(self.file.header(at.byte)?.is_some_and(|header| header.base_offset() == at.offset))
    }

    /// The next place that both another file and this one agree on, or else the saved end.
    fn anchor_after(&mut self, at: Place) -> io::Result<Option<Place>> {
        let end = self.saved_end.filter(|end| end.byte > at.byte && end.offset > at.offset);
        let mut from = at.byte + 1;
        while let Some((&byte, &offset)) = self.anchors.range(from..).next()
            && end.is_none_or(|end| byte < end.byte)
        {
            let found = match offset.map(|offset| Place { byte, offset }) {
                Some(place) => self.starts(place)?.then_some(place),
                None => self.later(at.offset, byte)?,
            };
            let limit = end.map_or(self.limit, |end| end.offset.min(self.limit));
            if found.is_some_and(|it| at.offset < it.offset && it.offset < limit) {
                return Ok(found);
            }
            from = byte + 1;
        }
        Ok(end.filter(|end| end.offset <= self.limit))
    }

    /// A batch whose length or format alone is damaged: it ends where its CRC comes out right.
    fn reframed(&mut self, at: Place, anchor: Option<Place>) -> io::Result<Option<BatchHeader>> {
        let fits =
            |it: &BatchHeader| it.base_offset() == at.offset && it.next_offset() <= self.limit;
        let Some(header) = self.file.header(at.byte)?.filter(fits) else { return Ok(None) };
        let room = anchor.map_or(u64::MAX, |it| it.byte - at.byte).min(MAX_BATCH_BYTES as u64);
        let data = self.file.bytes(at.byte, room as usize)?;
        let successor = header.next_offset().0.to_be_bytes();
        let is_zeros = |bytes: &[u8]| bytes.iter().all(|byte| *byte == 0);
        let may_end = |size: &usize| {
            let (batch, rest) = data.split_at(*size);
            let next = &rest[..rest.len().min(successor.len())];
            let meets_padding = is_zeros(next) && !is_zeros(&batch[size - HEADER_BYTES..]);
            *size == header.size() || next == successor || rest.is_empty() || meets_padding
        };
        let (mut crc, mut covered) = (Crc32c::new(), CRC.end);
        for size in (HEADER_BYTES..=data.len()).filter(may_end) {
            crc.update(&data[std::mem::replace(&mut covered, size)..size]);
            if crc.finish().to_be_bytes() == data[CRC] {
                let mut batch = data[..size].to_vec();
                reframe(&mut batch);
                if is_sound(&batch, self.inflated_bytes) {
                    return Ok(BatchHeader::view(&batch).copied());
                }
            }
        }
        Ok(None)
    }

    /// The end of a damaged batch by its own length, if what lies there bears that out.
    fn step_over(&mut self, at: Place, anchor: Option<Place>) -> io::Result<Option<Place>> {
        let Some(header) = self.file.header(at.byte)? else { return Ok(None) };
        let byte = at.byte + header.size() as u64;
        if header.size() < HEADER_BYTES || anchor.is_some_and(|anchor| byte >= anchor.byte) {
            return Ok(anchor.filter(|anchor| anchor.byte == byte));
        }
        let claimed = Place { byte, offset: Offset(at.offset.0.saturating_add(span(&header))) };
        let is_own = header.base_offset() == at.offset;
        let is_last = |walk: &mut Self| {
            let is_credible = anchor.is_none() && claim(&header, at.offset).is_some();
            io::Result::Ok(is_credible && walk.file.is_zeros_from(byte)?)
        };
        let next = match self.starts(claimed)? || is_last(self)? {
            true => Some(claimed),
            false if is_own => self.later(at.offset, byte)?,
            false => None,
        };
        let limit = anchor.map_or(self.limit, |anchor| Offset(anchor.offset.0 - 1));
        Ok(next.filter(|next| at.offset < next.offset && next.offset <= limit))
    }

    /// Looks through what lies before the anchor. Unless the proof asked for is weak, whatever it
    /// finds is only counted.
    fn search(
        &mut self,
        at: Place,
        anchor: Option<Place>,
        found: &mut Found,
    ) -> io::Result<Option<Place>> {
        let (mut byte, stop) = (at.byte + 1, anchor.map_or(u64::MAX, |anchor| anchor.byte));
        while byte < stop.min(self.file.length) {
            let is_possible = self.file.bytes(byte + MAGIC_AT as u64, 1)? == [2];
            let first = if is_possible { self.later(at.offset, byte)? } else { None };
            let Some(first) = first else {
                byte += 1;
                continue;
            };
            let mut end = first;
            while end.byte < stop
                && let Some(header) = self.whole(end)?
            {
                end = Place { byte: end.byte + header.size() as u64, offset: header.next_offset() };
            }
            if anchor.is_none() {
                found.end = found.end.max(end.offset);
            }
            if anchor.map_or_else(|| self.file.is_zeros_from(end.byte), |it| Ok(it == end))? {
                if self.proof == Proof::Consecutive {
                    return Ok(Some(first));
                }
                found.unproven += end.offset.0.abs_diff(first.offset.0);
            }
            byte = end.byte;
        }
        Ok(None)
    }
}
