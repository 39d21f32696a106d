//! DeleteTopics 1-6, by name or by id. The files go shortly after the answer.

use std::collections::HashMap;

use millrace_metadata::{DeleteTopicError, DeletedTopic, TopicRef};
use millrace_protocol::messages::delete_topics::{DeletableTopicResult, DeleteTopicState};
use millrace_protocol::messages::{DeleteTopicsRequest, DeleteTopicsResponse};
use millrace_protocol::{ErrorCode, TopicId};

use super::create_topics::{Failure, admin_failure};
use crate::executor::Core;
use crate::handlers::{Call, Handler, Reply};

fn failure(error: &DeleteTopicError) -> Failure {
    let code = match error {
        DeleteTopicError::UnknownName => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
        DeleteTopicError::UnknownId => ErrorCode::UNKNOWN_TOPIC_ID,
        DeleteTopicError::Duplicate | DeleteTopicError::Internal => ErrorCode::INVALID_REQUEST,
    };
    (code, error.to_string())
}

async fn delete(core: &Core, topics: Vec<TopicRef>) -> Vec<Result<DeletedTopic, Failure>> {
    let count = topics.len();
    match core.shared.admin.delete_topics(topics).await {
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

impl Handler for DeleteTopicsRequest {
    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<DeleteTopicsResponse>> + 'static {
        let by_name = self.topic_names.into_iter().map(|name| (Some(name), TopicId::default()));
        let either =
            self.topics.into_iter().map(|DeleteTopicState { name, topic_id }| (name, topic_id));
        let named: Vec<_> = by_name.chain(either).collect();
        // A topic given once by name and once by id is a duplicate too.
        let cluster = call.core().cluster();
        let identify = |(name, id): &(Option<String>, TopicId)| {
            let known = match name {
                Some(name) => cluster.topic(name).filter(|_| *id == TopicId::default()),
                None => cluster.topic_by_id(*id),
            };
            known.map_or((name.clone(), *id), |topic| (Some(topic.name.to_string()), topic.id))
        };
        let mut mentions = HashMap::<_, Vec<_>>::new();
        for topic in &named {
            mentions.entry(identify(topic)).or_default().push(topic);
        }

        let (mut results, mut wanted) = (Vec::new(), Vec::new());
        for topic in &named {
            let Some((full, spellings)) = mentions.remove_entry(&identify(topic)) else { continue };
            let reference = match (&topic.0, topic.1 != TopicId::default()) {
                _ if spellings.len() > 1 => Err(failure(&DeleteTopicError::Duplicate)),
                (Some(name), false) => Ok(TopicRef::Name(name.clone())),
                (None, true) => Ok(TopicRef::Id(topic.1)),
                _ => Err((ErrorCode::INVALID_REQUEST, "give either a name or an id".into())),
            };
            let shown =
                if spellings.iter().all(|each| *each == topic) { topic.clone() } else { full };
            results.push((shown, reference.map(|reference| wanted.push(reference))));
        }
        let mut deleted = Box::pin(delete(call.core(), wanted)).await.into_iter();

        let responses = results.into_iter().filter_map(|((name, topic_id), checked)| {
            let result = match checked {
                Ok(()) => deleted.next()?,
                Err(failure) => Err(failure),
            };
            Some(match result {
                Ok(DeletedTopic { id, name }) => {
                    DeletableTopicResult { name: Some(name), topic_id: id, ..Default::default() }
                }
                Err((error_code, message)) => DeletableTopicResult {
                    name,
                    topic_id,
                    error_code,
                    error_message: Some(message),
                },
            })
        });
        let response = DeleteTopicsResponse { responses: responses.collect(), throttle_time_ms: 0 };
        std::future::ready(response.into())
    }
}
