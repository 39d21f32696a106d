//! A record's key: its type, its group, and what in the group it is about.

use bytes::{Buf, BufMut, Bytes};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Key<'a> {
    /// By topic and partition.
    Offset(&'a str, i32),
    /// A whole classic group.
    Classic,
    /// The rest are a consumer group's, and those with a string one member's.
    Epoch,
    Profile(&'a str),
    TargetEpoch,
    Target(&'a str),
    Progress(&'a str),
}

impl<'a> Key<'a> {
    pub(crate) fn encode(self, group_id: &str) -> Bytes {
        let (kind, name, number) = match self {
            Self::Offset(topic, partition) => (1, Some(topic), Some(partition)),
            Self::Classic => (2, None, None),
            Self::Epoch => (3, None, None),
            Self::Profile(member) => (5, Some(member), None),
            Self::TargetEpoch => (6, None, None),
            Self::Target(member) => (7, Some(member), None),
            Self::Progress(member) => (8, Some(member), None),
        };
        let mut key = Vec::with_capacity(10 + group_id.len() + name.map_or(0, str::len));
        key.put_i16(kind);
        for text in [group_id].into_iter().chain(name) {
            key.put_i16(text.len().try_into().expect("ids and names are limited"));
            key.put_slice(text.as_bytes());
        }
        key.extend(number.into_iter().flat_map(i32::to_be_bytes));
        key.into()
    }

    /// With the group's id. `None` for a type that is not known here.
    pub(crate) fn decode(mut key: &'a [u8]) -> Option<(&'a str, Self)> {
        let rest = &mut key;
        let (kind, group_id) = (rest.try_get_i16().ok()?, string(rest)?);
        let key = match kind {
            1 => Self::Offset(string(rest)?, rest.try_get_i32().ok()?),
            2 => Self::Classic,
            3 => Self::Epoch,
            5 => Self::Profile(string(rest)?),
            6 => Self::TargetEpoch,
            7 => Self::Target(string(rest)?),
            8 => Self::Progress(string(rest)?),
            _ => return None,
        };
        Some((group_id, key))
    }

    pub(crate) fn group_of(key: &'a [u8]) -> Option<&'a str> {
        Some(Self::decode(key)?.0)
    }
}

pub(crate) fn string<'a>(rest: &mut &'a [u8]) -> Option<&'a str> {
    let length = usize::try_from(rest.try_get_i16().ok()?).ok()?;
    str::from_utf8(rest.split_off(..length)?).ok()
}
