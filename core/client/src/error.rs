//! What can go wrong, with numbers that stay the same from release to release.

use std::fmt::{self, Display};
use std::sync::Arc;

use millrace_protocol::ErrorCode;

/// The result of most calls in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The cause of an [`Error`]. Each keeps its number for good, and more may be added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u16)]
pub enum ErrorKind {
    /// Success, for code that reports numbers. No [`Error`] has this kind.
    None = 0,
    /// The topic does not exist.
    TopicNotFound = 1,
    /// The topic has no such partition.
    InvalidPartition = 2,
    /// The offset is before the partition's start or after its end.
    OffsetOutOfRange = 3,
    /// The topic does not accept the record, or a fetched batch is corrupt.
    InvalidMessage = 4,
    /// The record is larger than the topic accepts.
    MessageTooLarge = 5,
    /// No answer came in time. The operation may or may not have taken effect.
    TimedOut = 6,
    /// A broker could not be reached, or the connection broke.
    Network = 7,
    /// There is no leader or coordinator, or too few replicas are in sync.
    Unavailable = 8,
    /// A name, a setting or a call is not valid.
    InvalidArgument = 9,
    /// A topic of that name exists already.
    TopicExists = 10,
    /// The group does not exist.
    GroupNotFound = 11,
    /// The group has members, and the operation needs it to have none.
    GroupNotEmpty = 12,
    /// The group has moved on, and this member's partitions may have another owner.
    Rebalanced = 13,
    /// The group has no committed offset, and the consumer may not choose one.
    NoOffset = 14,
    /// A newer instance has taken this one's place.
    Fenced = 15,
    /// The broker's ACLs do not allow this client the operation.
    NotAuthorized = 16,
    /// The broker lacks the request or the feature.
    Unsupported = 17,
    /// The peer's answer does not follow Kafka's protocol.
    Protocol = 18,
    /// The background work has ended, because its runtime shut down.
    Closed = 19,
    /// Any other refusal by a broker. See [`Error::kafka_code`].
    Broker = 20,
    /// The login failed, or the broker requires one and the client has none.
    NotAuthenticated = 21,
    /// One side does not trust the other's certificate, or only one side speaks TLS.
    Tls = 22,
    /// The user does not exist.
    UserNotFound = 23,
    /// The transaction has been aborted, or can only be.
    Aborted = 24,
    /// No producer has used the transactional id, or it has expired.
    TransactionNotFound = 25,
}

/// What to do about a failure of a [`TransactionalProducer`](crate::TransactionalProducer).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Remedy {
    /// The transaction will never commit. Abort it or drop it, and begin another.
    Abort,
    /// The coordinator gave no verdict in time. Repeat a `begin`. After a commit the outcome is
    /// unknown, and [`retry_commit`](crate::TransactionalProducer::retry_commit) finds it out.
    Retry,
    /// The producer is fenced or refused, and is of no more use. A commit has not happened, unless
    /// the message says that it may have.
    Close,
}

impl ErrorKind {
    /// The library's number for this kind. It is not the one on the wire.
    pub fn code(self) -> u16 {
        self as u16
    }

    fn of(code: ErrorCode) -> Self {
        use ErrorCode as C;
        match code {
            C::UNKNOWN_TOPIC_OR_PARTITION | C::UNKNOWN_TOPIC_ID => Self::TopicNotFound,
            C::OFFSET_OUT_OF_RANGE => Self::OffsetOutOfRange,
            C::CORRUPT_MESSAGE | C::INVALID_RECORD | C::INVALID_TIMESTAMP => Self::InvalidMessage,
            C::MESSAGE_TOO_LARGE | C::RECORD_LIST_TOO_LARGE => Self::MessageTooLarge,
            C::REQUEST_TIMED_OUT => Self::TimedOut,
            C::NETWORK_EXCEPTION => Self::Network,
            C::LEADER_NOT_AVAILABLE
            | C::NOT_LEADER_OR_FOLLOWER
            | C::BROKER_NOT_AVAILABLE
            | C::REPLICA_NOT_AVAILABLE
            | C::COORDINATOR_LOAD_IN_PROGRESS
            | C::COORDINATOR_NOT_AVAILABLE
            | C::NOT_COORDINATOR
            | C::NOT_ENOUGH_REPLICAS
            | C::NOT_ENOUGH_REPLICAS_AFTER_APPEND
            | C::NOT_CONTROLLER
            | C::KAFKA_STORAGE_ERROR
            | C::FENCED_LEADER_EPOCH
            | C::UNKNOWN_LEADER_EPOCH
            | C::OFFSET_NOT_AVAILABLE
            | C::UNSTABLE_OFFSET_COMMIT
            | C::CONCURRENT_TRANSACTIONS
            | C::THROTTLING_QUOTA_EXCEEDED
            | C::INCONSISTENT_TOPIC_ID
            | C::REBOOTSTRAP_REQUIRED => Self::Unavailable,
            C::INVALID_TOPIC_EXCEPTION
            | C::INVALID_GROUP_ID
            | C::INVALID_SESSION_TIMEOUT
            | C::INVALID_TRANSACTION_TIMEOUT
            | C::INCONSISTENT_GROUP_PROTOCOL
            | C::INVALID_PARTITIONS
            | C::INVALID_REPLICATION_FACTOR
            | C::INVALID_REPLICA_ASSIGNMENT
            | C::INVALID_CONFIG
            | C::INVALID_REQUEST
            | C::INVALID_PRINCIPAL_TYPE
            | C::UNACCEPTABLE_CREDENTIAL
            | C::POLICY_VIOLATION => Self::InvalidArgument,
            C::TOPIC_ALREADY_EXISTS => Self::TopicExists,
            C::GROUP_ID_NOT_FOUND => Self::GroupNotFound,
            C::TRANSACTIONAL_ID_NOT_FOUND => Self::TransactionNotFound,
            C::NON_EMPTY_GROUP | C::GROUP_SUBSCRIBED_TO_TOPIC => Self::GroupNotEmpty,
            C::ILLEGAL_GENERATION
            | C::UNKNOWN_MEMBER_ID
            | C::REBALANCE_IN_PROGRESS
            | C::STALE_MEMBER_EPOCH => Self::Rebalanced,
            C::INVALID_PRODUCER_EPOCH
            | C::INVALID_PRODUCER_ID_MAPPING
            | C::PRODUCER_FENCED
            | C::FENCED_INSTANCE_ID => Self::Fenced,
            C::TOPIC_AUTHORIZATION_FAILED
            | C::GROUP_AUTHORIZATION_FAILED
            | C::CLUSTER_AUTHORIZATION_FAILED
            | C::TRANSACTIONAL_ID_AUTHORIZATION_FAILED => Self::NotAuthorized,
            C::SASL_AUTHENTICATION_FAILED
            | C::UNSUPPORTED_SASL_MECHANISM
            | C::ILLEGAL_SASL_STATE => Self::NotAuthenticated,
            C::UNSUPPORTED_VERSION | C::UNSUPPORTED_COMPRESSION_TYPE | C::SECURITY_DISABLED => {
                Self::Unsupported
            }
            _ => Self::Broker,
        }
    }
}

/// A failure: its [kind](Self::kind) for programs, and a sentence for people.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    kafka: Option<ErrorCode>,
    remedy: Option<Remedy>,
    message: Arc<str>,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, kafka: None, remedy: None, message: message.to_string().into() }
    }

    /// A broker's refusal. `what` says what failed, and `detail` is the broker's own message.
    pub(crate) fn from_broker(code: ErrorCode, what: impl Display, detail: Option<&str>) -> Self {
        let is_denial = ErrorKind::of(code) == ErrorKind::NotAuthorized;
        let usual = is_denial.then_some("the ACLs do not allow it");
        let message = match detail.filter(|detail| !detail.is_empty()).or(usual) {
            Some(detail) => format!("{what}: {detail} ({code})"),
            None => format!("{what}: {code}"),
        };
        Self::new(ErrorKind::of(code), message).with_kafka_code(code)
    }

    pub(crate) fn with_kafka_code(self, code: ErrorCode) -> Self {
        Self { kafka: Some(code), ..self }
    }

    pub(crate) fn with_remedy(self, remedy: Remedy) -> Self {
        Self { remedy: Some(remedy), ..self }
    }

    /// The same cause under another kind and other words.
    pub(crate) fn reworded(&self, kind: ErrorKind, message: impl Display) -> Self {
        Self { kafka: self.kafka, remedy: self.remedy, ..Self::new(kind, message) }
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The number of [`Self::kind`].
    pub fn code(&self) -> u16 {
        self.kind.code()
    }

    /// Kafka's error code, if a broker sent one.
    pub fn kafka_code(&self) -> Option<i16> {
        self.kafka.map(|code| code.0)
    }

    /// What to do next, if this came from beginning a transaction or from a part of one.
    pub fn remedy(&self) -> Option<Remedy> {
        self.remedy
    }

    /// Whether the same call may succeed later. The client has retried it already.
    pub fn is_retriable(&self) -> bool {
        matches!(self.kind, ErrorKind::TimedOut | ErrorKind::Network | ErrorKind::Unavailable)
    }

    /// Whether the cause is who this client is, or whom it trusts.
    pub(crate) fn is_refusal(&self) -> bool {
        matches!(self.kind, ErrorKind::NotAuthorized | ErrorKind::NotAuthenticated | ErrorKind::Tls)
    }

    /// Whether a partition's leader may have said this only because its news, or ours, is old.
    pub(crate) fn may_be_stale(&self) -> bool {
        self.is_retriable() || self.kind == ErrorKind::TopicNotFound
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Turns a response's error field into a result.
pub(crate) fn check(code: ErrorCode, what: impl Display, detail: Option<&str>) -> Result<()> {
    if code.is_error() { Err(Error::from_broker(code, what, detail)) } else { Ok(()) }
}
