//! Distinct types for what names a cluster, a broker, a core and a replica, and for their epochs.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

macro_rules! number {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize)]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

macro_rules! uuid {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        ///
        /// Written as Kafka writes UUIDs: 22 characters of URL-safe base64.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub struct $name(pub [u8; 16]);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&to_base64(self.0))
            }
        }

        impl FromStr for $name {
            type Err = ParseIdError;

            fn from_str(text: &str) -> Result<Self, ParseIdError> {
                from_base64(text).map(Self).ok_or(ParseIdError)
            }
        }
    };
}

number! {
    /// Kafka's node id.
    BrokerId(i32)
}
number! {
    /// One of a broker's executors, counted from 0. Not a CPU number.
    CoreId(u16)
}
number! {
    /// One copy of one partition. Sequential from 1 and never reused, so a recreated partition
    /// cannot meet the data of its namesake.
    ReplicaId(u64)
}
number! {
    /// Rises each time a broker's process registers for the first time.
    BrokerEpoch(i64)
}
number! {
    /// Rises with every change to a partition: its leader, replicas, cores or ISR.
    PartitionEpoch(i32)
}
number! {
    /// Rises with every change to the cluster: by one, except in a recovery.
    Version(u64)
}

uuid! {
    /// Chosen at random when a cluster is founded.
    ClusterId
}
uuid! {
    /// A broker's data directory. The broker stores it before it first registers, so that a crash
    /// between getting an id and storing that id leaves no ownerless broker in the cluster.
    DirectoryId
}
uuid! {
    /// One run of a broker's process. It tells a restart from a reconnection.
    Incarnation
}

/// Its UUID version also tells what the broker can do. A field or a fact could not, in the middle
/// of an upgrade: older programs store and pass on any incarnation, but decode nothing new.
impl Incarnation {
    const VERSION_BYTE: usize = 6;
    /// Every broker from before transactions draws a UUID of this version.
    const BEFORE_TRANSACTIONS: u8 = 4;
    const CURRENT: u8 = 8;

    /// For a process of this release.
    pub fn new(mut random: [u8; 16]) -> Self {
        random[Self::VERSION_BYTE] = random[Self::VERSION_BYTE] & 0x0f | Self::CURRENT << 4;
        Self(random)
    }

    pub(crate) fn has_transactions(self) -> bool {
        self.0[Self::VERSION_BYTE] >> 4 != Self::BEFORE_TRANSACTIONS
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected 22 characters of URL-safe base64")]
pub struct ParseIdError;

const ALPHABET: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

/// 21 digits of six bits, then one that holds the last two bits at its top.
fn to_base64(bytes: [u8; 16]) -> String {
    let bits = u128::from_be_bytes(bytes);
    let digits = (0..21).map(|place| (bits >> (122 - 6 * place)) & 63).chain([(bits & 3) << 4]);
    digits.map(|digit| char::from(ALPHABET[digit as usize])).collect()
}

fn from_base64(text: &str) -> Option<[u8; 16]> {
    let digit = |byte: u8| ALPHABET.iter().position(|&known| known == byte).map(|at| at as u128);
    let [whole @ .., last] = <[u8; 22]>::try_from(text.as_bytes()).ok()?;
    let bits = whole.into_iter().try_fold(0, |bits, byte| Some(bits << 6 | digit(byte)?))?;
    let last = digit(last).filter(|last| last & 15 == 0)?;
    Some((bits << 2 | last >> 4).to_be_bytes())
}
