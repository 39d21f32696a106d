//! ListConfigResources 0-1. There are no loggers and no subscriptions to clients' metrics, which
//! are all that version 0 lists.

use millrace_metadata::Operation;
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::list_config_resources::ConfigResource;
use millrace_protocol::messages::{ListConfigResourcesRequest, ListConfigResourcesResponse};

use super::resources::{BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP, TOPIC};
use crate::handlers::{Call, Handler, Reply, Rule, directions};

/// What listing a resource takes, besides its name.
const ROW_BYTES: usize = 48;

impl Handler for ListConfigResourcesRequest {
    const RULE: Rule<Self> = Rule::Cluster(Operation::DescribeConfigs, |_, (error_code, _)| {
        ListConfigResourcesResponse { error_code, ..Default::default() }
    });

    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<ListConfigResourcesResponse>> + 'static {
        async move {
            let (types, mut response) =
                (self.resource_types, ListConfigResourcesResponse::default());
            let known = [TOPIC, BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP];
            if !types.iter().all(|each| known.contains(each)) {
                response.error_code = ErrorCode::UNSUPPORTED_VERSION;
                return response.into();
            }
            let (core, cluster) = (call.core(), call.core().cluster());
            let shown = cluster.brokers().filter(|broker| directions::is_shown(core, broker));
            let brokers: Vec<_> = shown.map(|broker| broker.id.to_string()).collect();
            let wanted = known.into_iter().filter(|each| types.is_empty() || types.contains(each));
            let wanted: Vec<_> = wanted.filter(|_| call.version > 0).collect();
            let names: Vec<_> = (cluster.configured_groups().map(|id| (GROUP, id)))
                .chain(brokers.iter().map(|id| (BROKER, id.as_str())))
                .chain(cluster.topics().map(|topic| (TOPIC, &*topic.name)))
                .filter(|(kind, _)| wanted.contains(kind))
                .collect();
            let bytes = names.iter().map(|(_, name)| ROW_BYTES + 2 * name.len()).sum();
            let memory = call.reserve_response(bytes).await;
            let row = |(resource_type, name): (_, &str)| ConfigResource {
                resource_type,
                resource_name: name.into(),
            };
            response.config_resources = names.into_iter().map(row).collect();
            Reply::Send(response, memory)
        }
    }
}
