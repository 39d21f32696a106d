//! CreateTopics 2-7. The observer decides; the answer comes once every core has the topics.

use millrace_metadata::{
    Assignment, BrokerId, CreateTopicError, CreatedTopic, Layout, NewTopic, Operation,
};
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::create_topics::{
    CreatableTopic, CreatableTopicConfigs, CreatableTopicResult,
};
use millrace_protocol::messages::{CreateTopicsRequest, CreateTopicsResponse};

use super::decision::{Failure, Refusal, decide, invalid, mentions};
use super::resources::source_number;
use crate::handlers::{Call, Handler, Reply, Rights, Rule, Target};

/// What describing one created topic's settings takes.
const RESULT_BYTES: usize = 6 << 10;

impl Refusal for CreateTopicError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::InvalidName(_) => ErrorCode::INVALID_TOPIC_EXCEPTION,
            Self::AlreadyExists(_) => ErrorCode::TOPIC_ALREADY_EXISTS,
            Self::Duplicate => ErrorCode::INVALID_REQUEST,
            Self::InvalidSetting(_) => ErrorCode::INVALID_CONFIG,
            Self::InvalidPartitions(_) => ErrorCode::INVALID_PARTITIONS,
            Self::InvalidReplicationFactor { .. } => ErrorCode::INVALID_REPLICATION_FACTOR,
            Self::InvalidAssignment(_) => ErrorCode::INVALID_REPLICA_ASSIGNMENT,
            Self::RequestTooLarge | Self::NoRoom | Self::NearlyFull(_) | Self::OldBroker(_) => {
                ErrorCode::POLICY_VIOLATION
            }
            Self::IdInUse => ErrorCode::UNKNOWN_SERVER_ERROR,
        }
    }
}

fn translate(
    topic: CreatableTopic,
    rights: &Rights<'_>,
    default_partitions: i32,
) -> Result<NewTopic, Failure> {
    let CreatableTopic { name, num_partitions, replication_factor, assignments, configs } = topic;
    rights.check_creation(&name)?;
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
        return Err(invalid(message));
    };
    let settings = configs.into_iter().map(|setting| (setting.name, setting.value)).collect();
    Ok(NewTopic { name, layout, settings })
}

fn describe(
    rights: &Rights<'_>,
    name: String,
    result: Result<CreatedTopic, Failure>,
) -> CreatableTopicResult {
    let created = match result {
        Ok(created) => created,
        Err((error_code, message)) => {
            let error_message = Some(message);
            return CreatableTopicResult { name, error_code, error_message, ..Default::default() };
        }
    };
    if !rights.allow(Operation::DescribeConfigs, Target::Topic(&name)) {
        return CreatableTopicResult {
            name,
            topic_id: created.id,
            topic_config_error_code: ErrorCode::TOPIC_AUTHORIZATION_FAILED,
            ..Default::default()
        };
    }
    let settings = created.settings.effective(created.replication_factor as usize);
    let configs = settings.map(|setting| CreatableTopicConfigs {
        name: setting.name.into(),
        value: Some(setting.value().into()),
        config_source: source_number(setting.source()),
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
    const RULE: Rule<Self> = Rule::EachItem;

    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<CreateTopicsResponse>> + 'static {
        let (core, rights) = (call.core(), call.rights());
        let topics = mentions(self.topics, |topic| topic.name.clone());
        let most = core.shared.shares.responses / RESULT_BYTES;
        let is_too_long = topics.len() > most;
        let rows = topics.into_iter().map(|(topic, repeats)| match repeats.is_empty() {
            _ if is_too_long => {
                let message = format!("a request may create at most {most} topics");
                (topic.name, Err((ErrorCode::POLICY_VIOLATION, message)))
            }
            true => {
                (topic.name.clone(), translate(topic, &rights, core.shared.settings.partitions))
            }
            false => (topic.name, Err(CreateTopicError::Duplicate.failure())),
        });
        let create = |topics| core.shared.admin.create_topics(topics, self.validate_only);
        let results = decide(core, rows, create).await;

        async move {
            let created = results.iter().filter(|(_, result)| result.is_ok()).count();
            let memory = call.reserve_response(created * RESULT_BYTES).await;
            let rights = call.rights();
            let topics = results.into_iter().map(|(name, result)| describe(&rights, name, result));
            Reply::Send(
                CreateTopicsResponse { topics: topics.collect(), throttle_time_ms: 0 },
                memory,
            )
        }
    }
}
