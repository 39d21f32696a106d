//! DeleteTopics 1-6, by name or by id. The files go shortly after the answer.

use millrace_metadata::{DeleteTopicError, DeletedTopic, TopicRef};
use millrace_protocol::messages::delete_topics::{DeletableTopicResult, DeleteTopicState};
use millrace_protocol::messages::{DeleteTopicsRequest, DeleteTopicsResponse};
use millrace_protocol::{ErrorCode, TopicId};

use super::decision::{Refusal, decide, invalid, mentions};
use crate::handlers::{Call, Handler, Reply};

impl Refusal for DeleteTopicError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::UnknownName => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
            Self::UnknownId => ErrorCode::UNKNOWN_TOPIC_ID,
            Self::Duplicate | Self::Internal => ErrorCode::INVALID_REQUEST,
        }
    }
}

impl Handler for DeleteTopicsRequest {
    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<DeleteTopicsResponse>> + 'static {
        let by_name = self.topic_names.into_iter().map(|name| (Some(name), TopicId::default()));
        let either =
            self.topics.into_iter().map(|DeleteTopicState { name, topic_id }| (name, topic_id));
        // A topic given once by name and once by id is a duplicate too.
        let cluster = call.core().cluster();
        let identify = |(name, id): &(Option<String>, TopicId)| {
            let known = match name {
                Some(name) => cluster.topic(name).filter(|_| *id == TopicId::default()),
                None => cluster.topic_by_id(*id),
            };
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
                DeletableTopicResult { name, topic_id, error_code, error_message: Some(message) }
            }
        });
        let response = DeleteTopicsResponse { responses: responses.collect(), throttle_time_ms: 0 };
        std::future::ready(response.into())
    }
}
