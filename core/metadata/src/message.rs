//! What brokers and observers say on their internal listeners.
//!
//! Each side first sends a [`Hello`], the caller first. Then come frames: a big-endian `u32`
//! length and one bincode message. bincode does not describe itself, so a released message never
//! changes: append an enum variant, raise [`NEWEST_VERSION`], and send the variant only to a peer
//! whose hello has that version.

mod vitals;

use std::fmt;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::vitals::{CoreVitals, Latencies, Vitals};
use crate::{
    AccessChange, AclFilter, Address, Alteration, BrokerId, Change, ClusterId, CoreId, Growth,
    Incarnation, IsrChange, Listener, NewTopic, Outcome, Rearrangement, RegisterError, Registered,
    Registration, ReplicaId, Snapshot, TopicRef, Version,
};

pub const OLDEST_VERSION: u16 = 1;
pub const NEWEST_VERSION: u16 = 2;

/// Read as a Kafka frame's length this is over a gigabyte, so each protocol refuses the other's
/// first byte.
pub const MAGIC: &[u8; 8] = b"MILLRACE";

/// The kind of listener that a connection is meant for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    Observer = 1,
    Broker = 2,
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Observer => "an observer",
            Self::Broker => "a broker's internal listener",
        })
    }
}

/// The magic, the service, and the oldest and newest versions spoken. This layout never changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hello {
    service: u8,
    oldest: u16,
    newest: u16,
}

impl Hello {
    pub const SIZE: usize = 13;

    pub fn new(service: Service) -> Self {
        Self { service: service as u8, oldest: OLDEST_VERSION, newest: NEWEST_VERSION }
    }

    pub fn encode(self) -> Vec<u8> {
        [&MAGIC[..], &[self.service], &self.oldest.to_be_bytes(), &self.newest.to_be_bytes()]
            .concat()
    }

    /// Looks at the bytes received so far. `None` asks for more; a wrong byte fails at once.
    pub fn decode(received: &[u8]) -> Result<Option<Self>, MessageError> {
        if received.iter().zip(MAGIC).any(|(got, expected)| got != expected) {
            return Err(MessageError::NotMillrace);
        }
        Ok(received.first_chunk::<{ Self::SIZE }>().map(|&[.., service, a, b, c, d]| Self {
            service,
            oldest: u16::from_be_bytes([a, b]),
            newest: u16::from_be_bytes([c, d]),
        }))
    }

    pub fn newest_version(self) -> u16 {
        self.newest
    }

    /// Checks a peer's hello against ours.
    pub fn check(self, service: Service) -> Result<(), MessageError> {
        if self.service != service as u8 {
            Err(MessageError::WrongService(service))
        } else if self.oldest > NEWEST_VERSION || self.newest < OLDEST_VERSION {
            Err(MessageError::NoCommonVersion { oldest: self.oldest, newest: self.newest })
        } else {
            Ok(())
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MessageError {
    #[error("the peer does not speak Millrace's internal protocol")]
    NotMillrace,
    #[error("the peer is not {0}")]
    WrongService(Service),
    #[error(
        "the peer speaks versions {oldest} to {newest} of the internal protocol, and this \
         program {OLDEST_VERSION} to {NEWEST_VERSION}: upgrade the older one"
    )]
    NoCommonVersion { oldest: u16, newest: u16 },
    #[error("a message of {size} bytes exceeds the limit of {limit}")]
    TooLarge { size: usize, limit: usize },
    #[error("malformed message: {0}")]
    Malformed(String),
}

/// To an observer. A broker's session is `Locate`, then `Register`, then requests.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ToObserver {
    Register(Registration),
    /// Answered by a [`FromObserver::Reply`], in order.
    Request(Request),
    /// Asks who leads. Answered by a [`FromObserver::Quorum`], and may be repeated.
    Locate {
        cluster_id: Option<ClusterId>,
        /// The members of that cluster, as far as the broker knows.
        observers: Vec<Address>,
    },
    /// On a connection that carries nothing else. Answered by a [`FromObserver::Quorum`].
    Heartbeat(Heartbeat),
    /// The caller is an observer, and the rest of the connection is in their own messages.
    Peer,
    /// The caller is a console, and the rest of the connection is in its own messages.
    Console,
    /// Sent just before `Register`, by a broker that has more listeners than its main one.
    Listeners(Vec<Listener>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Heartbeat {
    pub cluster_id: ClusterId,
    pub broker_id: BrokerId,
    pub incarnation: Incarnation,
}

/// Raft's term and the id of the node that was voted for in it. Each leader's is higher than the
/// last one's.
pub type Term = (u64, u64);

/// One observer's view of its quorum.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quorum {
    /// `None` while the observer has neither founded nor joined one.
    pub cluster_id: Option<ClusterId>,
    pub term: Term,
    pub leader: Option<Address>,
    /// Whether the sender is that leader, and has applied all that earlier leaders committed.
    pub leads: bool,
    pub members: Vec<Address>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Request {
    CreateTopics {
        topics: Vec<NewTopic>,
        validate_only: bool,
    },
    DeleteTopics(Vec<TopicRef>),
    AllocateProducerIds,
    ChangeIsr(Vec<IsrChange>),
    LoseReplicas(Vec<ReplicaId>),
    /// The sender is about to stop.
    HandOver,
    CreateOffsetsTopic,
    CreatePartitions {
        growths: Vec<Growth>,
        validate_only: bool,
    },
    AlterSettings {
        alterations: Vec<Alteration>,
        validate_only: bool,
    },
    Rearrange(Vec<Rearrangement>),
    AlterAccess(AccessChange),
    DeleteAcls(Vec<AclFilter>),
    CreateTransactionsTopic,
}

impl Request {
    /// The oldest version of this protocol in which it may be sent.
    pub fn first_version(&self) -> u16 {
        if *self == Self::CreateTransactionsTopic { 2 } else { 1 }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FromObserver {
    /// The answer to `Register`. From here on the broker is sent every change.
    Welcome(Registered, Snapshot),
    /// The other answer to `Register`. The connection then closes.
    Refused(RegisterError),
    Change(Arc<Change>),
    /// Sent after the change that leads to `version`.
    Reply {
        version: Version,
        outcome: Outcome,
    },
    Quorum(Quorum),
}

/// To a broker: one message on each connection. The client port takes only the first two.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ToBroker {
    Identify,
    /// Asks the broker to join this cluster. Answered by `Accepted` or `Declined`.
    Invite(Invitation),
    /// Answered by `LogEnd`.
    LogEnd {
        cluster_id: ClusterId,
        core: CoreId,
        replica: ReplicaId,
    },
    /// Answered by `Report`.
    Report(ClusterId),
    /// Answered by `Load`.
    Load(ClusterId),
    /// Answered by `Vitals`.
    Vitals(ClusterId),
    /// From a coordinator, for its groups' lag. Answered by `Watermarks`.
    Watermarks(ClusterId),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Invitation {
    pub cluster_id: ClusterId,
    pub observers: Vec<Address>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FromBroker {
    Identity(Identity),
    Accepted,
    Declined(String),
    /// The last leader epoch and the end offset, if the broker holds the replica.
    LogEnd(Option<(i32, i64)>),
    Report(Report),
    Load(LoadReport),
    Vitals(Vitals),
    /// The high watermark of each replica that leads.
    Watermarks(Vec<(ReplicaId, i64)>),
}

/// What the balancer goes by.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoadReport {
    /// This and the next are of the disk that holds the data directory.
    pub free_bytes: u64,
    pub total_bytes: u64,
    pub replicas: Vec<ReplicaLoad>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReplicaLoad {
    pub replica: ReplicaId,
    pub bytes_in: u64,
    pub bytes_out: u64,
    pub requests: u64,
    pub disk_bytes: u64,
}

/// What the console needs to show groups and their lag.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// Those that the broker coordinates.
    pub groups: Vec<GroupReport>,
    /// The high watermark of each replica that leads.
    pub watermarks: Vec<(ReplicaId, i64)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupReport {
    pub id: String,
    /// Its partition of the offsets topic.
    pub home: i32,
    /// This and the state are in Kafka's words.
    pub group_type: String,
    pub state: String,
    pub members: u32,
    pub offsets: Vec<GroupOffset>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupOffset {
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
}

/// The ids are `None` for a broker that has not joined a cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub broker_id: Option<BrokerId>,
    pub cluster_id: Option<ClusterId>,
    pub client_address: Address,
    /// Whether leaving its cluster would lose anything.
    pub holds_data: bool,
}

const SMALL: usize = 4 << 20;
/// The limit for messages that may hold a whole cluster.
pub const LARGE: usize = 128 << 20;

/// A message with a limit on its size. The limits hold on the network only: a file that was
/// written must always load.
pub trait Message: Serialize + DeserializeOwned {
    const LIMIT: usize;

    /// The whole frame, length included.
    fn encode(&self) -> Result<Vec<u8>, MessageError> {
        let mut frame = vec![0; 4];
        let size =
            bincode::serde::encode_into_std_write(self, &mut frame, bincode::config::standard())
                .map_err(|error| MessageError::Malformed(error.to_string()))?;
        Self::check_size(size)?;
        frame[..4].copy_from_slice(&(size as u32).to_be_bytes());
        Ok(frame)
    }

    /// To be called on a frame's length before its body is read.
    fn check_size(size: usize) -> Result<(), MessageError> {
        if size > Self::LIMIT {
            Err(MessageError::TooLarge { size, limit: Self::LIMIT })
        } else {
            Ok(())
        }
    }

    /// Decodes what follows the length.
    fn decode(body: &[u8]) -> Result<Self, MessageError> {
        // bincode's limit stops a false length from being allocated. It counts an integer at its
        // full width, which is up to eight times what was sent.
        let config = bincode::config::standard();
        let decoded = if body.len() <= SMALL {
            bincode::serde::decode_from_slice(body, config.with_limit::<{ 8 * SMALL }>())
        } else {
            bincode::serde::decode_from_slice(body, config.with_limit::<{ 8 * LARGE }>())
        };
        match decoded {
            Ok((message, used)) if used == body.len() => Ok(message),
            Ok(_) => Err(MessageError::Malformed("bytes left over".into())),
            Err(error) => Err(MessageError::Malformed(error.to_string())),
        }
    }
}

impl Message for ToObserver {
    const LIMIT: usize = SMALL;
}

/// Room for a snapshot of a few million replicas.
impl Message for FromObserver {
    const LIMIT: usize = LARGE;
}

impl Message for ToBroker {
    const LIMIT: usize = 16 << 10;
}

/// Room for a report of a few million offsets.
impl Message for FromBroker {
    const LIMIT: usize = LARGE;
}
