//! FindCoordinator 0-6. A group's coordinator is the leader of its partition of the offsets topic,
//! which the first such request creates.
//!
//! The broker names itself for transactional ids. A client that goes on to use one learns at once
//! that they are not served, instead of retrying for ever.

use millrace_metadata::{BrokerId, Cluster, OFFSETS_TOPIC};
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::find_coordinator::Coordinator;
use millrace_protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse};

use super::consult::home;
use crate::executor::Core;
use crate::handlers::{Call, Handler, Reply, directions};

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;

async fn create_offsets_topic(core: &Core) {
    let Ok(created) = core.shared.admin.create_offsets_topic().await else { return };
    match created.value {
        Ok(()) => core.catch_up(created.version).await,
        Err(error) => tracing::warn!("cannot create {OFFSETS_TOPIC}: {error}"),
    }
}

fn find(core: &Core, cluster: &Cluster, key_type: i8, key: String) -> Coordinator {
    let refuse =
        |error_code| Coordinator { node_id: -1, port: -1, error_code, ..Default::default() };
    let address = |id: Option<BrokerId>| match id.and_then(|id| cluster.broker(id)) {
        Some(broker) => Coordinator {
            node_id: broker.id.0,
            host: broker.client_address.host.clone(),
            port: broker.client_address.port.into(),
            ..Default::default()
        },
        None => refuse(ErrorCode::COORDINATOR_NOT_AVAILABLE),
    };
    let found = match key_type {
        GROUP => address(home(cluster, &key).and_then(|home| directions::leader(core, home))),
        TRANSACTION => address(Some(core.shared.broker)),
        _ => refuse(ErrorCode::INVALID_REQUEST),
    };
    Coordinator { key, ..found }
}

impl Handler for FindCoordinatorRequest {
    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<FindCoordinatorResponse>> + 'static {
        let core = call.core();
        if self.key_type == GROUP && core.cluster().topic(OFFSETS_TOPIC).is_none() {
            Box::pin(create_offsets_topic(core)).await;
        }
        let cluster = core.cluster();
        let find = |key| find(core, &cluster, self.key_type, key);
        let Coordinator { node_id, host, port, error_code, .. } = find(self.key);
        let response = FindCoordinatorResponse {
            error_code,
            node_id,
            host,
            port,
            coordinators: self.coordinator_keys.into_iter().map(find).collect(),
            ..Default::default()
        };
        std::future::ready(response.into())
    }
}
