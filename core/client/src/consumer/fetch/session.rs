//! A fetch session with one broker: after the first request, only what has changed is sent.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use millrace_protocol::TopicId;
use millrace_protocol::messages::FetchRequest;
use millrace_protocol::messages::fetch::{
    FetchPartition, FetchTopic, FetchableTopicResponse, ForgottenTopic,
};
use rustc_hash::FxHashMap;

use crate::{Isolation, TopicPartition};

/// How long a broker holds a fetch that finds nothing. It answers as soon as there is a record.
pub(super) const MAX_WAIT: Duration = Duration::from_millis(500);
/// A broker exceeds this, and a partition's limit, for the first batch of a response.
const RESPONSE_BYTES: i32 = 4 << 20;

/// What is asked of one partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Want {
    pub partition: TopicPartition,
    pub topic_id: TopicId,
    pub leader_epoch: i32,
    pub offset: i64,
    pub max_bytes: i32,
    /// The feed's. It makes a restarted partition news even at the same offset.
    pub revision: u64,
    /// When it last got records. The longest unserved go first, so none is crowded out.
    pub served: u64,
}

#[derive(Debug, Default)]
pub(super) struct Session {
    id: i32,
    /// Of the next request. At 0 it is a full one, which asks for a new session.
    epoch: i32,
    /// What the broker has been told, by the feeds' indexes.
    told: BTreeMap<usize, Want>,
    names: FxHashMap<TopicId, Arc<str>>,
}

impl Session {
    pub(super) fn request(
        &mut self,
        wants: BTreeMap<usize, Want>,
        isolation: Isolation,
    ) -> FetchRequest {
        // A session cannot hold one name under two ids, so any new id starts it afresh.
        if wants.values().any(|want| !self.names.contains_key(&want.topic_id)) {
            self.restart();
        }
        if self.epoch == 0 {
            self.told.clear();
            let names = wants.values().map(|want| (want.topic_id, want.partition.topic.clone()));
            self.names = names.collect();
        }
        let changed = wants.iter().filter(|(index, want)| self.told.get(index) != Some(want));
        let mut changed = Vec::from_iter(changed.map(|(_, want)| want));
        changed.sort_by_key(|want| want.served);
        let dropped = self.told.iter().filter(|(index, _)| !wants.contains_key(index));
        let dropped = Vec::from_iter(dropped.map(|(_, want)| want));

        let same_topic = |a: &&Want, b: &&Want| a.partition.topic == b.partition.topic;
        let request = FetchRequest {
            max_wait_ms: MAX_WAIT.as_millis() as i32,
            min_bytes: 1,
            max_bytes: RESPONSE_BYTES,
            isolation_level: isolation.level(),
            session_id: self.id,
            session_epoch: self.epoch,
            topics: changed.chunk_by(same_topic).map(fetch_topic).collect(),
            forgotten_topics_data: dropped.chunk_by(same_topic).map(forgotten_topic).collect(),
            ..FetchRequest::default()
        };
        self.told = wants;
        request
    }

    /// A broker with no room for a session answers with id 0, and gets full requests.
    pub(super) fn answered(&mut self, id: i32) {
        self.epoch = if id == 0 { 0 } else { self.epoch.checked_add(1).unwrap_or(1) };
        self.id = id;
    }

    /// Makes the next request a full one, which also closes the broker's session.
    pub(super) fn restart(&mut self) {
        self.epoch = 0;
    }

    /// What the request on its way covers.
    pub(super) fn told(&self) -> &BTreeMap<usize, Want> {
        &self.told
    }

    /// A response names a topic by its id from version 13 on.
    pub(super) fn name_of(&self, topic: &FetchableTopicResponse) -> Option<Arc<str>> {
        match topic.topic.as_str() {
            "" => self.names.get(&topic.topic_id).cloned(),
            name => Some(name.into()),
        }
    }
}

fn fetch_topic(wants: &[&Want]) -> FetchTopic {
    let partition = |want: &&Want| FetchPartition {
        partition: want.partition.partition,
        current_leader_epoch: want.leader_epoch,
        fetch_offset: want.offset,
        partition_max_bytes: want.max_bytes,
        ..FetchPartition::default()
    };
    FetchTopic {
        topic: wants[0].partition.topic.to_string(),
        topic_id: wants[0].topic_id,
        partitions: wants.iter().map(partition).collect(),
    }
}

fn forgotten_topic(wants: &[&Want]) -> ForgottenTopic {
    ForgottenTopic {
        topic: wants[0].partition.topic.to_string(),
        topic_id: wants[0].topic_id,
        partitions: wants.iter().map(|want| want.partition.partition).collect(),
    }
}
