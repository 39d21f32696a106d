//! FindCoordinator 0-6. A group's coordinator is the leader of its partition of the offsets topic,
//! which the first such request creates.
//!
//! The broker names itself for transactional ids. A client that goes on to use one learns at once
//! that they are not served, instead of retrying for ever.

use millrace_metadata::{Cluster, OFFSETS_TOPIC, Operation};
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::find_coordinator::Coordinator;
use millrace_protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse};

use super::consult::home;
use crate::executor::Core;
use crate::handlers::admin::decision::Failure;
use crate::handlers::{Call, Handler, Reply, Rights, Rule, Target, directions};

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const MANY_KEYS_VERSION: i16 = 4;

async fn create_offsets_topic(core: &Core) {
    let Ok(created) = core.shared.admin.create_offsets_topic().await else { return };
    match created.value {
        Ok(()) => core.catch_up(created.version).await,
        Err(error) => tracing::warn!("cannot create {OFFSETS_TOPIC}: {error}"),
    }
}

fn find(
    call: &Call,
    cluster: &Cluster,
    rights: &Rights<'_>,
    key_type: i8,
    key: &str,
) -> Result<Coordinator, Failure> {
    let broker = match key_type {
        GROUP => {
            rights.check(Operation::Describe, Target::Group(key))?;
            home(cluster, key).and_then(|home| directions::leader(call.core(), home))
        }
        TRANSACTION => {
            rights.check(Operation::Describe, Target::TransactionalId(key))?;
            Some(call.core().shared.broker)
        }
        _ => return Err((ErrorCode::INVALID_REQUEST, format!("{key_type} is not a type of key"))),
    };
    let unavailable = |message: &str| (ErrorCode::COORDINATOR_NOT_AVAILABLE, message.to_owned());
    let broker = broker.ok_or_else(|| unavailable("the group has no coordinator at present"))?;
    let address = directions::address(&call.client, cluster, broker)
        .ok_or_else(|| unavailable("the coordinator has no listener with the name of this one"))?;
    let (host, port) = (address.host.clone(), address.port.into());
    Ok(Coordinator { node_id: broker.0, host, port, ..Default::default() })
}

impl Handler for FindCoordinatorRequest {
    const RULE: Rule<Self> = Rule::EachItem;

    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<FindCoordinatorResponse>> + 'static {
        let (core, rights, is_for_one) =
            (call.core(), call.rights(), call.version < MANY_KEYS_VERSION);
        let keys = if is_for_one { vec![self.key] } else { self.coordinator_keys };
        if self.key_type == GROUP
            && core.cluster().topic(OFFSETS_TOPIC).is_none()
            && keys.iter().any(|id| rights.allow(Operation::Describe, Target::Group(id)))
        {
            Box::pin(create_offsets_topic(core)).await;
        }
        let cluster = core.cluster();
        let row = |key: String| match find(&call, &cluster, &rights, self.key_type, &key) {
            Ok(found) => Coordinator { key, ..found },
            Err((error_code, message)) => Coordinator {
                key,
                node_id: -1,
                port: -1,
                error_code,
                error_message: Some(message),
                ..Default::default()
            },
        };
        let mut coordinators: Vec<_> = keys.into_iter().map(row).collect();
        let Coordinator { node_id, host, port, error_code, error_message, .. } =
            coordinators.pop_if(|_| is_for_one).unwrap_or_default();
        let response = FindCoordinatorResponse {
            error_code,
            error_message,
            node_id,
            host,
            port,
            coordinators,
            throttle_time_ms: 0,
        };
        std::future::ready(response.into())
    }
}
