//! Managing topics, their settings, consumer groups, transactions, and who may do what.

mod acl;
mod acls;
mod change;
mod groups;
mod hanging;
mod layout;
mod offsets;
mod quotas;
mod records;
mod settings;
mod topics;
mod transactions;
mod users;

pub use acl::{Acl, Operation, Permission, Resource, ResourceKind};
pub use groups::{GroupDescription, GroupMember, GroupSummary};
pub use hanging::OpenTransaction;
pub use layout::{PartitionDescription, TopicDescription, TopicSummary};
pub use offsets::PartitionLag;
pub use quotas::{Quota, QuotaEntity, QuotaName};
pub use settings::{Setting, SettingChange, SettingSource};
pub use topics::NewTopic;
pub use transactions::{TransactionDescription, TransactionFilter, TransactionSummary};
pub use users::{Credential, NewUser, User};

use crate::connection::Connection;
use crate::{Client, Error, ErrorKind, Result};

const MAX_STRING_BYTES: usize = i16::MAX as usize;

/// Manages topics, their settings, consumer groups, transactions, users, ACLs and quotas.
///
/// Each call is retried for up to the client's retry timeout. A change whose answer was lost is
/// sent again, and finding it already made counts as success. If its outcome cannot be learned,
/// the error is [`ErrorKind::TimedOut`] and says so. A change whose future is dropped may or may
/// not be made.
///
/// ```
/// use millrace_client::{Admin, Client, NewTopic};
///
/// # millrace_sandbox::run(async |address| {
/// let admin = Admin::new(&Client::connect(address).await?);
/// admin.create_topic(NewTopic::new("orders").partitions(6).setting("retention.ms", "-1")).await?;
/// for partition in admin.describe_topic("orders").await?.partitions {
///     println!("{} is led by {:?}", partition.id, partition.leader);
/// }
/// # Ok(())
/// # });
/// ```
#[derive(Clone, Debug)]
pub struct Admin {
    client: Client,
}

impl Admin {
    /// Shares the client's connections and settings.
    pub fn new(client: &Client) -> Self {
        Self { client: client.clone() }
    }

    async fn coordinator(&self, group: &str) -> Result<Connection> {
        self.client.connection(self.client.coordinator(group).await?).await
    }

    /// How long a broker may work on a request. It is short of our own timeout, so that the
    /// broker's account of a delay still reaches us.
    fn broker_timeout_ms(&self) -> i32 {
        let timeout = self.client.config().request_timeout.mul_f32(0.8);
        timeout.as_millis().try_into().unwrap_or(i32::MAX)
    }
}

/// The row that answers a request about one thing.
fn only<T>(rows: Vec<T>) -> Result<T> {
    let missing = || Error::new(ErrorKind::Protocol, "the broker left a request unanswered");
    rows.into_iter().next().ok_or_else(missing)
}

/// The wire would cut a longer string short, and the broker might accept what is left.
fn check_length(what: &str, text: &str) -> Result<()> {
    if text.len() <= MAX_STRING_BYTES {
        return Ok(());
    }
    let message = format!("{what} is longer than {MAX_STRING_BYTES} bytes");
    Err(Error::new(ErrorKind::InvalidArgument, message))
}
