//! Seeded damage to well-formed bytes.

/// `bytes` with a few short runs changed, often to the extremes that lengths and varints have.
pub(super) fn mutated(bytes: &[u8], random: &mut fastrand::Rng) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..random.usize(1..4) {
        let start = random.usize(..bytes.len());
        let end = bytes.len().min(start + [1, 1, 1, 2, 4, 10][random.usize(..6)]);
        bytes[start..end].fill([0, 1, 0x7f, 0x80, 0xff, random.u8(..)][random.usize(..6)]);
    }
    bytes
}
