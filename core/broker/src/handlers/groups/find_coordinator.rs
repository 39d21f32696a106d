//! FindCoordinator 0-6. The coordinator of a group or a transactional id is the leader of its
//! partition of an internal topic, which the first such request creates.

use millrace_coordinator::home;
use millrace_metadata::{Cluster, OFFSETS_TOPIC, Operation, TRANSACTIONS_TOPIC};
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::find_coordinator::Coordinator;
use millrace_protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse};

use crate::handlers::admin::decision::{Failure, invalid};
use crate::handlers::consult::provide;
use crate::handlers::{Call, Handler, Reply, Rights, Rule, Target, directions};

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const MANY_KEYS_VERSION: i16 = 4;

/// What a key names, and the topic that it is kept in.
fn meaning(key_type: i8, key: &str) -> Option<(Target<'_>, &'static str)> {
    match key_type {
        GROUP => Some((Target::Group(key), OFFSETS_TOPIC)),
        TRANSACTION => Some((Target::TransactionalId(key), TRANSACTIONS_TOPIC)),
        _ => None,
    }
}

fn find(
    call: &Call,
    cluster: &Cluster,
    rights: &Rights<'_>,
    (key_type, key): (i8, &str),
    provided: &Result<(), String>,
) -> Result<Coordinator, Failure> {
    let (target, topic) = meaning(key_type, key)
        .ok_or_else(|| invalid(format!("{key_type} is not a type of key")))?;
    rights.check(Operation::Describe, target)?;
    let unavailable = |message: &str| (ErrorCode::COORDINATOR_NOT_AVAILABLE, message.to_owned());
    provided.as_ref().map_err(|problem| unavailable(problem))?;
    let broker = home(cluster, topic, key).and_then(|home| directions::leader(call.core(), home));
    let broker = broker.ok_or_else(|| unavailable("there is no coordinator at present"))?;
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
        let allowed = (keys.iter().filter_map(|key| meaning(self.key_type, key)))
            .find(|(target, _)| rights.allow(Operation::Describe, *target));
        let provided = match allowed {
            Some((_, topic)) => provide(&call.client, topic).await,
            None => Ok(()),
        };
        let cluster = core.cluster();
        let row =
            |key: String| match find(&call, &cluster, &rights, (self.key_type, &key), &provided) {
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
