//! The records of the offsets topic, in Kafka's layouts, so that tools which read it work.
//!
//! What Kafka does not store is in tagged fields from 10,000 up, which other readers skip.

mod key;
mod values;

use std::collections::BTreeMap;

use bytes::Bytes;
use millrace_protocol::wire::{Encoding, Field, decode_versioned, encode_versioned, peek_version};

pub(crate) use self::key::{Key, string};
pub(crate) use self::values::*;
use crate::offsets::Claim;

/// A record that is damaged, or from a later release.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a record of {owner} cannot be read")]
pub struct UnreadableRecord {
    /// The group or transactional id, called so.
    pub(crate) owner: String,
}

pub(crate) trait Value: Field {
    /// The version that is written. For each type it is the first with tagged fields.
    const VERSION: i16;

    fn encode(&self) -> Bytes {
        encode_versioned(self, Self::VERSION, Encoding::Flexible)
    }

    fn decode(bytes: &Bytes) -> Option<Self> {
        let encoding = match peek_version(bytes).ok()?.cmp(&Self::VERSION) {
            std::cmp::Ordering::Less => Encoding::Classic,
            std::cmp::Ordering::Equal => Encoding::Flexible,
            std::cmp::Ordering::Greater => return None,
        };
        // No field is more than this many times larger in memory than in the log.
        decode_versioned(bytes, encoding, 256 * bytes.len()).ok()
    }
}

macro_rules! versions {
    ($($value:ty = $version:literal),*) => {
        $(impl Value for $value { const VERSION: i16 = $version; })*
    };
}

versions!(
    OffsetValue = 4,
    ClassicValue = 4,
    EpochValue = 0,
    ProfileValue = 0,
    TargetValue = 0,
    ProgressValue = 0
);

/// The live records of one group.
#[derive(Debug, Default)]
pub(crate) struct Stored {
    pub offsets: Vec<(String, i32, OffsetValue)>,
    pub pending: Vec<(String, i32, Claim<OffsetValue>)>,
    pub classic: Option<ClassicValue>,
    pub consumer: StoredConsumer,
}

/// A step's records may be split between batches, so any of these may be missing.
#[derive(Debug, Default)]
pub(crate) struct StoredConsumer {
    pub epoch: Option<EpochValue>,
    pub target_epoch: Option<EpochValue>,
    pub members: BTreeMap<String, StoredMember>,
}

#[derive(Debug, Default)]
pub(crate) struct StoredMember {
    pub profile: Option<ProfileValue>,
    pub target: TargetValue,
    pub progress: ProgressValue,
}

impl StoredConsumer {
    pub(crate) fn is_present(&self) -> bool {
        self.epoch.is_some() || self.target_epoch.is_some() || !self.members.is_empty()
    }

    fn member(&mut self, id: &str) -> &mut StoredMember {
        self.members.entry(id.into()).or_default()
    }
}

fn unreadable(key: &[u8]) -> UnreadableRecord {
    UnreadableRecord { owner: format!("group {}", Key::group_of(key).unwrap_or_default()) }
}

impl Stored {
    pub(crate) fn insert(&mut self, key: &[u8], value: &Bytes) -> Result<(), UnreadableRecord> {
        self.try_insert(key, value).ok_or_else(|| unreadable(key))
    }

    pub(crate) fn claim(
        &mut self,
        key: &[u8],
        claim: Claim<Bytes>,
    ) -> Result<(), UnreadableRecord> {
        let Claim { producer_id, value, is_overtaken } = claim;
        let (Some((_, Key::Offset(topic, index))), Some(value)) =
            (Key::decode(key), Value::decode(&value))
        else {
            return Err(unreadable(key));
        };
        self.pending.push((topic.into(), index, Claim { producer_id, value, is_overtaken }));
        Ok(())
    }

    fn try_insert(&mut self, key: &[u8], value: &Bytes) -> Option<()> {
        let consumer = &mut self.consumer;
        match Key::decode(key)?.1 {
            Key::Offset(topic, partition) => {
                self.offsets.push((topic.into(), partition, Value::decode(value)?));
            }
            Key::Classic => self.classic = Some(Value::decode(value)?),
            Key::Epoch => consumer.epoch = Some(Value::decode(value)?),
            Key::TargetEpoch => consumer.target_epoch = Some(Value::decode(value)?),
            Key::Profile(id) => consumer.member(id).profile = Some(Value::decode(value)?),
            Key::Target(id) => consumer.member(id).target = Value::decode(value)?,
            Key::Progress(id) => consumer.member(id).progress = Value::decode(value)?,
        }
        Some(())
    }
}
