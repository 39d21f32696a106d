//! Kafka's rules for topic names.

use serde::{Deserialize, Serialize};

use crate::limits::TOPIC_NAME_LENGTH;

/// Holds the groups and their offsets.
pub const OFFSETS_TOPIC: &str = "__consumer_offsets";
/// Holds each transactional id's producer, and the state of its transaction.
pub const TRANSACTIONS_TOPIC: &str = "__transaction_state";

/// Clients take these for the cluster's own, so a user's records must never be found under them.
const RESERVED: [&str; 3] = [OFFSETS_TOPIC, TRANSACTIONS_TOPIC, "__cluster_metadata"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum NameError {
    #[error("a topic's name cannot be empty")]
    Empty,
    #[error("a topic cannot be named '.' or '..'")]
    Dots,
    #[error("a topic's name can have at most {TOPIC_NAME_LENGTH} characters")]
    TooLong,
    #[error("a topic's name cannot contain {0:?}: use ASCII letters, digits, '.', '_' and '-'")]
    Character(char),
    #[error("this name is reserved for one of the cluster's own topics")]
    Reserved,
    #[error("the name collides with the topic '{0}', because '.' and '_' count as the same")]
    Collision(String),
}

/// Checks all that does not depend on which topics exist.
pub fn check_topic_name(name: &str) -> Result<(), NameError> {
    let legal = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
    if let Some(character) = name.chars().find(|&c| !legal(c)) {
        return Err(NameError::Character(character));
    }
    match name {
        "" => Err(NameError::Empty),
        "." | ".." => Err(NameError::Dots),
        _ if name.len() > TOPIC_NAME_LENGTH => Err(NameError::TooLong),
        _ if RESERVED.contains(&fold(name).as_str()) => Err(NameError::Reserved),
        _ => Ok(()),
    }
}

pub fn is_internal_name(name: &str) -> bool {
    matches!(name, OFFSETS_TOPIC | TRANSACTIONS_TOPIC)
}

/// Two names collide when they fold to the same.
pub(crate) fn fold(name: &str) -> String {
    name.replace('.', "_")
}
