//! AlterConfigs 0-2, which replaces all of a resource's settings, and IncrementalAlterConfigs 0-1.
//! The observer makes the edits, so two clients that change different settings keep both changes.

use std::collections::HashSet;

use millrace_metadata::{AlterError, Alteration, Edit, Operation, Resource};
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::incremental_alter_configs::{
    AlterConfigsResource, AlterConfigsResourceResponse, AlterableConfig,
};
use millrace_protocol::messages::{
    AlterConfigsRequest, AlterConfigsResponse, IncrementalAlterConfigsRequest,
    IncrementalAlterConfigsResponse,
};

use super::decision::{Failure, Refusal, decide, invalid, mentions, status};
use super::resources::{self, Kind};
use crate::executor::Core;
use crate::handlers::{Call, Handler, Reply, Rights, Rule};

const SET: i8 = 0;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

impl Refusal for AlterError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::UnknownTopic => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
            Self::InvalidSetting(_) | Self::Internal => ErrorCode::INVALID_CONFIG,
            Self::InvalidGroupId | Self::UnknownBroker(_) => ErrorCode::INVALID_REQUEST,
            Self::TooManyGroups => ErrorCode::POLICY_VIOLATION,
        }
    }
}

fn edits(configs: Vec<AlterableConfig>) -> Result<Vec<(String, Edit)>, Failure> {
    let mut seen = HashSet::new();
    if let Some(AlterableConfig { name, .. }) = configs.iter().find(|it| !seen.insert(&it.name)) {
        return Err(invalid(format!("the setting {name:.100} is named more than once")));
    }
    let edit = |AlterableConfig { name, config_operation, value }| match (config_operation, value) {
        (SET, Some(value)) => Ok((name, Edit::Set(value))),
        (DELETE, _) => Ok((name, Edit::Delete)),
        (APPEND, Some(value)) => Ok((name, Edit::Append(value))),
        (SUBTRACT, Some(value)) => Ok((name, Edit::Subtract(value))),
        (SET..=SUBTRACT, None) => Err(invalid(format!("the setting {name:.100} needs a value"))),
        (other, _) => Err(invalid(format!("{other} is not an operation on a setting"))),
    };
    configs.into_iter().map(edit).collect()
}

fn translate(
    core: &Core,
    rights: &Rights<'_>,
    AlterConfigsResource { resource_type, resource_name, configs }: AlterConfigsResource,
    replaces: bool,
) -> Result<Alteration, Failure> {
    let kind = resources::classify(
        core,
        rights,
        Operation::AlterConfigs,
        (resource_type, &resource_name),
    )?;
    let edits = edits(configs)?;
    let resource = match kind {
        Kind::Topic => Resource::Topic(resource_name),
        Kind::Cluster => Resource::Cluster,
        Kind::Group => Resource::Group { id: resource_name, broker: resources::group_times(core) },
        Kind::ThisBroker => Resource::Broker(core.shared.broker),
    };
    Ok(Alteration { resource, replaces, edits })
}

async fn alter(
    call: &Call,
    resources: impl IntoIterator<Item = AlterConfigsResource>,
    replaces: bool,
    validate_only: bool,
) -> Vec<AlterConfigsResourceResponse> {
    let (core, rights) = (call.core(), call.rights());
    let label = |it: &AlterConfigsResource| (it.resource_type, it.resource_name.clone());
    let rows =
        mentions(resources, label).into_iter().map(|(it, repeats)| match repeats.is_empty() {
            true => (label(&it), translate(core, &rights, it, replaces)),
            false => (label(&it), Err(invalid("the request names this resource more than once"))),
        });
    let ask = |alterations| core.shared.admin.alter_settings(alterations, validate_only);
    let respond = |((resource_type, resource_name), result)| {
        let (mut error_code, error_message) = status(result);
        // Kafka keeps INVALID_CONFIG for topics and groups.
        if (resource_type, error_code) == (resources::BROKER, ErrorCode::INVALID_CONFIG) {
            error_code = ErrorCode::INVALID_REQUEST;
        }
        AlterConfigsResourceResponse { error_code, error_message, resource_type, resource_name }
    };
    decide(core, rows, ask).await.into_iter().map(respond).collect()
}

impl Handler for AlterConfigsRequest {
    const RULE: Rule<Self> = Rule::EachItem;

    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<AlterConfigsResponse>> + 'static {
        let resources = self.resources.into_iter().map(|resource| AlterConfigsResource {
            resource_type: resource.resource_type,
            resource_name: resource.resource_name,
            configs: (resource.configs.into_iter())
                .map(|it| AlterableConfig { name: it.name, config_operation: SET, value: it.value })
                .collect(),
        });
        let responses = alter(&call, resources, true, self.validate_only).await;
        std::future::ready(AlterConfigsResponse { responses, throttle_time_ms: 0 }.into())
    }
}

impl Handler for IncrementalAlterConfigsRequest {
    const RULE: Rule<Self> = Rule::EachItem;

    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<IncrementalAlterConfigsResponse>> + 'static {
        let responses = alter(&call, self.resources, false, self.validate_only).await;
        let response = IncrementalAlterConfigsResponse { responses, throttle_time_ms: 0 };
        std::future::ready(response.into())
    }
}
