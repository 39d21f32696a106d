//! DescribeCluster 0-2. Observers do not speak Kafka's protocol, so only brokers can be asked for.

use millrace_protocol::ErrorCode;
use millrace_protocol::messages::describe_cluster::DescribeClusterBroker;
use millrace_protocol::messages::{DescribeClusterRequest, DescribeClusterResponse};

use crate::handlers::{Call, Handler, Reply, Rule, Target, directions};

const BROKERS: i8 = 1;
const CONTROLLERS: i8 = 2;

fn refuse(error_code: ErrorCode, message: &str) -> DescribeClusterResponse {
    let error_message = Some(message.to_owned());
    DescribeClusterResponse { error_code, error_message, ..Default::default() }
}

fn describe(call: &Call, request: &DescribeClusterRequest) -> DescribeClusterResponse {
    let (core, cluster) = (call.core(), call.core().cluster());
    let brokers = cluster.brokers().filter_map(|broker| {
        let is_fenced = !directions::is_shown(core, broker);
        let is_wanted = !is_fenced || request.include_fenced_brokers && !broker.is_released();
        let address = directions::address(&call.client, &cluster, broker.id)?;
        is_wanted.then(|| DescribeClusterBroker {
            broker_id: broker.id.0,
            host: address.host.clone(),
            port: address.port.into(),
            rack: broker.rack.clone(),
            is_fenced,
        })
    });
    DescribeClusterResponse {
        cluster_id: cluster.id().map(|id| id.to_string()).unwrap_or_default(),
        // Any broker takes admin requests.
        controller_id: core.shared.broker.0,
        brokers: brokers.collect(),
        cluster_authorized_operations: call
            .rights()
            .operations(request.include_cluster_authorized_operations, Target::Cluster),
        ..Default::default()
    }
}

impl Handler for DescribeClusterRequest {
    const RULE: Rule<Self> = Rule::EachItem;

    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<DescribeClusterResponse>> + 'static {
        async move {
            let response = match self.endpoint_type {
                BROKERS => describe(&call, &self),
                CONTROLLERS => refuse(
                    ErrorCode::MISMATCHED_ENDPOINT_TYPE,
                    "this is a broker; the observers' console lists the observers",
                ),
                _ => refuse(ErrorCode::UNSUPPORTED_ENDPOINT_TYPE, "the endpoint type is unknown"),
            };
            response.into()
        }
    }
}
