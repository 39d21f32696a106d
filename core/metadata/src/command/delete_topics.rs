//! Deleting topics with all their partitions.

use std::collections::BTreeMap;

use millrace_protocol::TopicId;
use serde::{Deserialize, Serialize};

use super::Draft;
use crate::change::Fact;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TopicRef {
    Name(String),
    Id(TopicId),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeletedTopic {
    pub id: TopicId,
    pub name: String,
}

/// Append only.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum DeleteTopicError {
    #[error("no topic has this name")]
    UnknownName,
    #[error("no topic has this id")]
    UnknownId,
    #[error("the request names this topic more than once")]
    Duplicate,
    #[error("the topic is the cluster's own, and holds the state of groups or transactions")]
    Internal,
}

impl Draft<'_> {
    pub(super) fn delete_topics(
        &mut self,
        topics: &[TopicRef],
    ) -> Vec<Result<DeletedTopic, DeleteTopicError>> {
        let before = self.cluster.clone();
        let find = |topic: &TopicRef| match topic {
            TopicRef::Name(name) => before.topic(name).ok_or(DeleteTopicError::UnknownName),
            TopicRef::Id(id) => before.topic_by_id(*id).ok_or(DeleteTopicError::UnknownId),
        };
        let mut mentions = BTreeMap::<TopicId, usize>::new();
        for topic in topics.iter().flat_map(find) {
            *mentions.entry(topic.id).or_default() += 1;
        }
        let delete = |topic| {
            let topic = find(topic)?;
            if mentions[&topic.id] > 1 {
                return Err(DeleteTopicError::Duplicate);
            }
            if topic.is_internal() {
                return Err(DeleteTopicError::Internal);
            }
            self.record(Fact::TopicDeleted(topic.id));
            Ok(DeletedTopic { id: topic.id, name: topic.name.to_string() })
        };
        topics.iter().map(delete).collect()
    }
}
