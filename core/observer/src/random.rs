//! Ids that must differ between machines and between runs.

/// Sixteen random bytes: never a value that Kafka reserves, and never one whose base64 starts with
/// a dash and so reads as a flag.
pub fn random_id() -> [u8; 16] {
    let mut id = [0; 16];
    getrandom::fill(&mut id).expect("the kernel provides random bytes");
    id[0] &= 0x7f;
    // The version and variant of a random UUID.
    id[6] = id[6] & 0x0f | 0x40;
    id[8] = id[8] & 0x3f | 0x80;
    id
}

/// Fresh for each new directory: a node that lost its log must not vote under its old name.
pub(crate) fn random_node_id() -> u64 {
    getrandom::u64().expect("the kernel provides random bytes")
}
