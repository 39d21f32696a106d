//! Creating, growing and deleting topics.

use std::ops::Range;

use millrace_protocol::messages::create_partitions::CreatePartitionsTopic;
use millrace_protocol::messages::create_topics::{CreatableTopic, CreatableTopicConfig};
use millrace_protocol::messages::delete_topics::DeleteTopicState;
use millrace_protocol::messages::list_offsets::ListOffsetsPartition;
use millrace_protocol::messages::{
    CreatePartitionsRequest, CreatePartitionsResponse, CreateTopicsRequest, CreateTopicsResponse,
    DeleteTopicsRequest, DeleteTopicsResponse, MetadataResponse,
};
use millrace_protocol::{ErrorCode, TopicId};

use super::change::{Outcome, Recipient, has_code};
use super::layout::metadata_request;
use super::{Admin, SettingChange, check_length, only};
use crate::error::check;
use crate::{Error, ErrorKind, Result, TopicPartition};

/// A topic to create. Whatever is not given is the broker's default.
#[derive(Clone, Debug)]
pub struct NewTopic {
    name: String,
    partitions: Option<i32>,
    replicas: Option<i16>,
    settings: Vec<(String, String)>,
}

impl NewTopic {
    /// A topic of this name.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), partitions: None, replicas: None, settings: Vec::new() }
    }

    /// How many partitions it has.
    #[must_use]
    pub fn partitions(self, count: i32) -> Self {
        Self { partitions: Some(count), ..self }
    }

    /// How many brokers hold each partition.
    #[must_use]
    pub fn replicas(self, count: i16) -> Self {
        Self { replicas: Some(count), ..self }
    }

    /// Gives it a setting of its own, such as `retention.ms`. The last value for a name counts.
    #[must_use]
    pub fn setting(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        let name = name.into();
        self.settings.retain(|(earlier, _)| *earlier != name);
        self.settings.push((name, value.into()));
        self
    }

    fn row(&self) -> CreatableTopic {
        let configs = self.settings.iter().cloned();
        let configs =
            configs.map(|(name, value)| CreatableTopicConfig { name, value: Some(value) });
        CreatableTopic {
            name: self.name.clone(),
            num_partitions: self.partitions.unwrap_or(-1),
            replication_factor: self.replicas.unwrap_or(-1),
            assignments: Vec::new(),
            configs: configs.collect(),
        }
    }
}

impl Admin {
    /// Creates a topic, and returns once every partition's leader serves it.
    ///
    /// Fails with [`ErrorKind::TopicExists`] if the name is taken.
    pub async fn create_topic(&self, topic: NewTopic) -> Result<()> {
        check_length("a topic's name", &topic.name)?;
        topic.settings.iter().try_for_each(|(name, value)| check_length(name, value))?;
        let name = topic.name.as_str();
        let read = |response: CreateTopicsResponse| {
            let row = only(response.topics)?;
            check(
                row.error_code,
                format_args!("cannot create topic {name}"),
                row.error_message.as_deref(),
            )
        };
        let (topics, timeout_ms) = (vec![topic.row()], self.broker_timeout_ms());
        // A trial shows that the name was free, which a retry could not tell afterwards.
        let mut request = CreateTopicsRequest { topics, timeout_ms, validate_only: true };
        self.ask_any(&request, read).await?;
        request.validate_only = false;
        let is_echo = |error: &Error| error.kind() == ErrorKind::TopicExists;
        let outcome = self.change(Recipient::AnyBroker, &request, read, is_echo).await?;

        self.until_listed(name, 0).await;
        if let Outcome::Found(refusal) = outcome
            && !self.is_as_asked(&topic).await.map_err(|error| unready(name, error))?
        {
            return Err(refusal);
        }
        let ready = async {
            let count = self.view(name).await?.partitions.len();
            self.until_served(name, 0..count as i32).await
        };
        ready.await.map_err(|error| unready(name, error))
    }

    /// Adds partitions to a topic until it has `total`, and returns once their leaders serve them.
    /// Records stay where they are, so a key's new records may go to another partition.
    pub async fn grow_topic(&self, name: &str, total: i32) -> Result<()> {
        let read = |response: CreatePartitionsResponse| {
            let row = only(response.results)?;
            check(
                row.error_code,
                format_args!("cannot add partitions to {name}"),
                row.error_message.as_deref(),
            )
        };
        let before = self.view(name).await?.partitions.len() as i32;
        let topics =
            vec![CreatePartitionsTopic { name: name.into(), count: total, assignments: None }];
        let timeout_ms = self.broker_timeout_ms();
        // A trial shows that the count was valid, so a retry's refusal means that it is reached.
        let mut request = CreatePartitionsRequest { topics, timeout_ms, validate_only: true };
        self.ask_any(&request, read).await?;
        request.validate_only = false;
        let is_echo = |error: &Error| has_code(error, ErrorCode::INVALID_PARTITIONS);
        self.change(Recipient::AnyBroker, &request, read, is_echo).await?;

        self.until_listed(name, total as usize).await;
        self.until_served(name, before..total).await.map_err(|error| unready(name, error))
    }

    /// Deletes a topic with its records, and the offsets that groups have committed for it.
    pub async fn delete_topic(&self, name: &str) -> Result<()> {
        // By id, so that a retry cannot delete a later topic of the same name.
        let topic_id = self.view(name).await?.id;
        let by_name = (topic_id == TopicId::default()).then(|| name.into());
        let request = DeleteTopicsRequest {
            topics: vec![DeleteTopicState { name: by_name, topic_id }],
            topic_names: vec![name.into()],
            timeout_ms: self.broker_timeout_ms(),
        };
        let read = |response: DeleteTopicsResponse| {
            let row = only(response.responses)?;
            let code = match row.error_code {
                ErrorCode::UNKNOWN_TOPIC_ID => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
                code => code,
            };
            check(code, format_args!("cannot delete topic {name}"), row.error_message.as_deref())
        };
        let is_echo = |error: &Error| error.kind() == ErrorKind::TopicNotFound;
        self.change(Recipient::AnyBroker, &request, read, is_echo).await?;

        let is_gone = |response: MetadataResponse| {
            response.topics.iter().all(|it| it.error_code.is_error() || it.topic_id != topic_id)
        };
        self.spread(&metadata_request([name]), is_gone).await;
        self.client.invalidate(name);
        Ok(())
    }

    async fn until_listed(&self, name: &str, partitions: usize) {
        let is_listed = |response: MetadataResponse| {
            let mut topics = response.topics.iter();
            topics.any(|it| !it.error_code.is_error() && it.partitions.len() >= partitions)
        };
        self.spread(&metadata_request([name]), is_listed).await;
        self.client.invalidate(name);
    }

    async fn until_served(&self, name: &str, partitions: Range<i32>) -> Result<()> {
        let end = |id| (TopicPartition::new(name, id), ListOffsetsPartition::LATEST);
        let ends = Vec::from_iter(partitions.map(end));
        self.client.list_offsets(&ends).await.map(drop)
    }

    /// Tells the topic that our lost request made from a different one that won a race with it.
    async fn is_as_asked(&self, topic: &NewTopic) -> Result<bool> {
        let found = self.describe_topic(&topic.name).await?.partitions;
        let fits =
            |asked: Option<i32>, count| asked.is_none_or(|it| it < 0 || it as usize == count);
        let settings = self.topic_settings(&topic.name).await?;
        let is_set = |(name, value): &(String, String)| {
            SettingChange::set(name, value).is_shown_in(&settings)
        };
        Ok(fits(topic.partitions, found.len())
            && found.iter().all(|it| fits(topic.replicas.map(i32::from), it.replicas.len()))
            && topic.settings.iter().all(is_set))
    }
}

/// The change is made, so a later failure must not read as its refusal.
fn unready(name: &str, error: Error) -> Error {
    let message = format!("the new partitions of {name} exist, but are not served yet: {error}");
    error.reworded(ErrorKind::TimedOut, message)
}
