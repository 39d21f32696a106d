//! The last offset of each key, in a table of fixed size.

use millrace_protocol::Offset;
use siphasher::sip128::SipHasher13;

/// A key's digest in four words, and its offset's distance from the table's base, plus one.
type Slot = [u32; 5];
const DISTANCE: usize = 4;

/// Keys are known by a secret 128-bit hash, so that nobody can make one stand for another.
#[derive(Debug)]
pub(super) struct KeyTable {
    slots: Vec<Slot>,
    room: usize,
    base: Offset,
    hasher: SipHasher13,
}

impl KeyTable {
    /// The memory for a table that is to hold up to `keys`, within `limit_bytes`.
    pub(super) fn bytes_for(keys: u64, limit_bytes: usize) -> usize {
        let slots = keys.saturating_mul(2).min((limit_bytes / size_of::<Slot>()) as u64);
        slots.max(2) as usize * size_of::<Slot>()
    }

    /// For offsets from `base` on. Its memory is touched only as it fills.
    pub(super) fn new(bytes: usize, base: Offset, secret: (u64, u64)) -> Self {
        let count = bytes / size_of::<Slot>();
        let hasher = SipHasher13::new_with_keys(secret.0, secret.1);
        // The free fifth keeps searches short, and ends them.
        Self { slots: vec![[0; 5]; count], room: count * 4 / 5, base, hasher }
    }

    /// The key's slot, or the free one where it belongs, and its digest.
    fn find(&self, key: &[u8]) -> (usize, [u32; 4]) {
        let hash = self.hasher.hash(key);
        let digest = [hash.h1, hash.h1 >> 32, hash.h2, hash.h2 >> 32].map(|word| word as u32);
        let mut at = ((u128::from(hash.h1) * self.slots.len() as u128) >> 64) as usize;
        while self.slots[at][DISTANCE] != 0 && self.slots[at][..DISTANCE] != digest {
            at = if at + 1 == self.slots.len() { 0 } else { at + 1 };
        }
        (at, digest)
    }

    /// False if the table cannot take it.
    pub(super) fn insert(&mut self, key: &[u8], offset: Offset) -> bool {
        let Ok(distance) = u32::try_from(offset.0 - self.base.0 + 1) else { return false };
        let (at, [a, b, c, d]) = self.find(key);
        if self.slots[at][DISTANCE] == 0 {
            let Some(room) = self.room.checked_sub(1) else { return false };
            self.room = room;
        }
        self.slots[at] = [a, b, c, d, distance];
        true
    }

    pub(super) fn last_offset(&self, key: &[u8]) -> Option<Offset> {
        let distance = self.slots[self.find(key).0][DISTANCE].checked_sub(1)?;
        Some(Offset(self.base.0 + i64::from(distance)))
    }
}
