//! CreateTopics 2-7. The observer decides; the answer comes once every core has the topics.

use std::collections::HashMap;

use millrace_metadata::{
    Assignment, BrokerId, CreateTopicError, CreatedTopic, Layout, NewTopic, SettingSource,
};
use millrace_observer::AdminError;
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::create_topics::{
    CreatableTopic, CreatableTopicConfigs, CreatableTopicResult,
};
use millrace_protocol::messages::{CreateTopicsRequest, CreateTopicsResponse};

use crate::executor::Core;
use crate::handlers::{Call, Handler, Reply};

/// What describing one created topic's settings takes.
const RESULT_BYTES: usize = 6 << 10;

/// An error code with its message.
pub(in crate::handlers) type Failure = (ErrorCode, String);

pub(in crate::handlers) fn admin_failure(error: AdminError) -> Failure {
    let code = match error {
        AdminError::Unavailable | AdminError::UnknownOutcome => ErrorCode::REQUEST_TIMED_OUT,
        AdminError::TooLarge => ErrorCode::POLICY_VIOLATION,
    };
    (code, error.to_string())
}

fn failure(error: &CreateTopicError) -> Failure {
    let code = match error {
        CreateTopicError::InvalidName(_) => ErrorCode::INVALID_TOPIC_EXCEPTION,
        CreateTopicError::AlreadyExists(_) => ErrorCode::TOPIC_ALREADY_EXISTS,
        CreateTopicError::Duplicate => ErrorCode::INVALID_REQUEST,
        CreateTopicError::InvalidSetting(_) => ErrorCode::INVALID_CONFIG,
        CreateTopicError::InvalidPartitions(_) => ErrorCode::INVALID_PARTITIONS,
        CreateTopicError::InvalidReplicationFactor { .. } => ErrorCode::INVALID_REPLICATION_FACTOR,
        CreateTopicError::InvalidAssignment(_) => ErrorCode::INVALID_REPLICA_ASSIGNMENT,
        CreateTopicError::RequestTooLarge | CreateTopicError::NoRoom => ErrorCode::POLICY_VIOLATION,
        CreateTopicError::IdInUse => ErrorCode::UNKNOWN_SERVER_ERROR,
    };
    (code, error.to_string())
}

/// One result for each topic, in order.
pub(in crate::handlers) async fn create(
    core: &Core,
    topics: Vec<NewTopic>,
    validate_only: bool,
) -> Vec<Result<CreatedTopic, Failure>> {
    let count = topics.len();
    if count == 0 {
        return Vec::new();
    }
    match core.shared.admin.create_topics(topics, validate_only).await {
        Ok(results) => {
            core.catch_up(results.version).await;
            results
                .value
                .into_iter()
                .map(|result| result.map_err(|error| failure(&error)))
                .collect()
        }
        Err(error) => vec![Err(admin_failure(error)); count],
    }
}

fn translate(topic: CreatableTopic, default_partitions: i32) -> Result<NewTopic, Failure> {
    let CreatableTopic { name, num_partitions, replication_factor, assignments, configs } = topic;
    let layout = if assignments.is_empty() {
        Layout::Counts {
            partitions: if num_partitions == -1 { default_partitions } else { num_partitions },
            replication_factor: (replication_factor != -1).then_some(replication_factor),
        }
    } else if (num_partitions, replication_factor) == (-1, -1) {
        let assignments = assignments.into_iter().map(|each| Assignment {
            partition: each.partition_index,
            brokers: each.broker_ids.into_iter().map(BrokerId).collect(),
        });
        Layout::Assigned(assignments.collect())
    } else {
        let message = "with an assignment, the partition count and replication factor must be -1";
        return Err((ErrorCode::INVALID_REQUEST, message.into()));
    };
    let settings = configs.into_iter().map(|setting| (setting.name, setting.value)).collect();
    Ok(NewTopic { name, layout, settings })
}

fn describe(name: String, result: Result<CreatedTopic, Failure>) -> CreatableTopicResult {
    let created = match result {
        Ok(created) => created,
        Err((error_code, message)) => {
            let error_message = Some(message);
            return CreatableTopicResult { name, error_code, error_message, ..Default::default() };
        }
    };
    let settings = created.settings.effective(created.replication_factor as usize);
    let configs = settings.map(|setting| CreatableTopicConfigs {
        name: setting.name.into(),
        value: Some(setting.value().into()),
        config_source: match setting.source() {
            SettingSource::Topic => 1,
            SettingSource::Broker => 4,
            SettingSource::Cluster => 3,
            SettingSource::Group => 8,
            SettingSource::Default => 5,
        },
        ..Default::default()
    });
    CreatableTopicResult {
        name,
        topic_id: created.id,
        num_partitions: created.partitions,
        replication_factor: created.replication_factor,
        configs: Some(configs.collect()),
        ..Default::default()
    }
}

impl Handler for CreateTopicsRequest {
    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<CreateTopicsResponse>> + 'static {
        let mut mentions = HashMap::<String, usize>::new();
        for topic in &self.topics {
            *mentions.entry(topic.name.clone()).or_default() += 1;
        }
        let (mut results, mut wanted) = (Vec::new(), Vec::new());
        for topic in self.topics {
            let name = topic.name.clone();
            let translated = match mentions.remove(&name) {
                Some(1) => translate(topic, call.core().shared.settings.partitions),
                Some(_) => Err(failure(&CreateTopicError::Duplicate)),
                None => continue,
            };
            results.push((name, translated.map(|topic| wanted.push(topic))));
        }
        let created = Box::pin(create(call.core(), wanted, self.validate_only)).await;

        async move {
            let memory = call.reserve_response(created.len() * RESULT_BYTES).await;
            let mut created = created.into_iter();
            let topics = results.into_iter().filter_map(|(name, translated)| match translated {
                Ok(()) => Some(describe(name, created.next()?)),
                Err(failure) => Some(describe(name, Err(failure))),
            });
            Reply::Send(
                CreateTopicsResponse { topics: topics.collect(), throttle_time_ms: 0 },
                memory,
            )
        }
    }
}
