//! DeleteTopics 1-6, by name or by id. The files go shortly after the answer.

use millrace_metadata::{Cluster, DeleteTopicError, DeletedTopic, Operation, TopicRef};
use millrace_protocol::messages::delete_topics::{DeletableTopicResult, DeleteTopicState};
use millrace_protocol::messages::{DeleteTopicsRequest, DeleteTopicsResponse};
use millrace_protocol::{ErrorCode, TopicId};

use super::decision::{Failure, Refusal, decide, invalid, mentions};
use crate::handlers::{Call, Handler, Reply, Rights, Rule, Target};

impl Refusal for DeleteTopicError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::UnknownName => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
            Self::UnknownId => ErrorCode::UNKNOWN_TOPIC_ID,
            Self::Duplicate | Self::Internal => ErrorCode::INVALID_REQUEST,
        }
    }
}

/// The observer may know topics that this broker does not yet, so none goes there unchecked.
fn check(cluster: &Cluster, rights: &Rights<'_>, topic: &TopicRef) -> Result<(), Failure> {
    if rights.allow(Operation::Delete, Target::Cluster) {
        return Ok(());
    }
    match topic {
        TopicRef::Name(name) => {
            let target = Target::Topic(name);
            rights.check(Operation::Describe, target)?;
            if cluster.topic(name).is_none() && !rights.allow(Operation::Delete, target) {
                return Err(DeleteTopicError::UnknownName.failure());
            }
            Ok(rights.check(Operation::Delete, target)?)
        }
        TopicRef::Id(id) => {
            let topic =
                cluster.topic_by_id(*id).ok_or_else(|| DeleteTopicError::UnknownId.failure())?;
            let message = "the ACLs do not allow the caller to Delete the topic with this id";
            let checked = rights.check(Operation::Delete, Target::Topic(&topic.name));
            checked.map_err(|denial| (denial.into(), message.into()))
        }
    }
}

impl Handler for DeleteTopicsRequest {
    const RULE: Rule<Self> = Rule::EachItem;

    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<DeleteTopicsResponse>> + 'static {
        let by_name = self.topic_names.into_iter().map(|name| (Some(name), TopicId::default()));
        let either =
            self.topics.into_iter().map(|DeleteTopicState { name, topic_id }| (name, topic_id));
        let (cluster, rights) = (call.core().cluster(), call.rights());
        let may = |operation, name: &str| {
            rights.allow(Operation::Delete, Target::Cluster)
                || rights.allow(operation, Target::Topic(name))
        };
        // A topic given once by name and once by id is a duplicate too. To say so tells that the
        // two belong together, which is not for every caller to know.
        let identify = |(name, id): &(Option<String>, TopicId)| {
            let known = match name {
                Some(name) => cluster.topic(name).filter(|_| *id == TopicId::default()),
                None => cluster.topic_by_id(*id),
            };
            let known = known.filter(|it| {
                may(Operation::Describe, &it.name) && may(Operation::Delete, &it.name)
            });
            known.map_or((name.clone(), *id), |topic| (Some(topic.name.to_string()), topic.id))
        };
        let topics = mentions(by_name.chain(either), identify);
        let rows = topics.into_iter().map(|(topic, repeats)| {
            let reference = match (&topic.0, topic.1 != TopicId::default()) {
                _ if !repeats.is_empty() => Err(DeleteTopicError::Duplicate.failure()),
                (Some(name), false) => Ok(TopicRef::Name(name.clone())),
                (None, true) => Ok(TopicRef::Id(topic.1)),
                _ => Err(invalid("give either a name or an id")),
            };
            let reference = reference.and_then(|it| check(&cluster, &rights, &it).map(|()| it));
            let is_spelled_alike = repeats.iter().all(|each| *each == topic);
            (if is_spelled_alike { topic } else { identify(&topic) }, reference)
        });
        let core = call.core();
        let results = decide(core, rows, |topics| core.shared.admin.delete_topics(topics)).await;

        let responses = results.into_iter().map(|((name, topic_id), result)| match result {
            Ok(DeletedTopic { id, name }) => {
                DeletableTopicResult { name: Some(name), topic_id: id, ..Default::default() }
            }
            Err((error_code, message)) => {
                let is_denied = error_code == ErrorCode::TOPIC_AUTHORIZATION_FAILED;
                let known = cluster
                    .topic_by_id(topic_id)
                    .filter(|it| is_denied && may(Operation::Describe, &it.name));
                let name = name.or(known.map(|topic| topic.name.to_string()));
                DeletableTopicResult { name, topic_id, error_code, error_message: Some(message) }
            }
        });
        let response = DeleteTopicsResponse { responses: responses.collect(), throttle_time_ms: 0 };
        std::future::ready(response.into())
    }
}
