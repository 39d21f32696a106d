//! FindCoordinator 0-6. The broker names itself for groups and transactional ids. A client that
//! goes on to use either learns at once that they are not served, instead of retrying for ever.

use millrace_protocol::ErrorCode;
use millrace_protocol::messages::find_coordinator::Coordinator;
use millrace_protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse};

use crate::handlers::{Call, Handler, Reply};

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;

impl Handler for FindCoordinatorRequest {
    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<FindCoordinatorResponse>> + 'static {
        let (cluster, id) = (call.core().cluster(), call.core().shared.broker);
        let refuse =
            |error_code| Coordinator { node_id: -1, port: -1, error_code, ..Default::default() };
        let found = match (self.key_type, cluster.broker(id)) {
            (GROUP | TRANSACTION, Some(broker)) => Coordinator {
                node_id: id.0,
                host: broker.client_address.host.clone(),
                port: broker.client_address.port.into(),
                ..Default::default()
            },
            (GROUP | TRANSACTION, None) => refuse(ErrorCode::COORDINATOR_NOT_AVAILABLE),
            _ => refuse(ErrorCode::INVALID_REQUEST),
        };
        let keys = self.coordinator_keys.into_iter();
        let coordinators = keys.map(|key| Coordinator { key, ..found.clone() }).collect();
        let Coordinator { node_id, host, port, error_code, .. } = found;
        let response = FindCoordinatorResponse {
            error_code,
            node_id,
            host,
            port,
            coordinators,
            ..Default::default()
        };
        std::future::ready(response.into())
    }
}
