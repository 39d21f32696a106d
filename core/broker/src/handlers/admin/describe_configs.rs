//! DescribeConfigs 1-4, for topics, groups, this broker and the cluster's defaults.

use millrace_metadata::{Cluster, EffectiveSetting, Operation, SettingSource, SettingType};
use millrace_protocol::messages::describe_configs::{
    DescribeConfigsResource, DescribeConfigsResourceResult, DescribeConfigsResult,
    DescribeConfigsSynonym,
};
use millrace_protocol::messages::{DescribeConfigsRequest, DescribeConfigsResponse};

use super::broker_settings;
use super::decision::{Failure, mentions};
use super::resources::{self, Kind, source_number};
use crate::executor::Core;
use crate::handlers::metadata::find_topic;
use crate::handlers::{Call, Handler, Reply, Rights, Rule};

/// What describing one resource takes, built and encoded, besides a topic's own values.
const RESULT_BYTES: usize = 24 << 10;
/// A value is shown again among its synonyms, and both are encoded.
const COPIES: usize = 4;

/// Each setting, and whether it is read-only.
fn settings(
    core: &Core,
    cluster: &Cluster,
    rights: &Rights<'_>,
    resource: &DescribeConfigsResource,
) -> Result<Vec<(EffectiveSetting, bool)>, Failure> {
    let (name, alterable) = (&resource.resource_name, |setting| (setting, false));
    let named = (resource.resource_type, name.as_str());
    Ok(match resources::classify(core, rights, Operation::DescribeConfigs, named)? {
        Kind::Topic => {
            let topic = find_topic(cluster, name)
                .map_err(|code| (code, "no topic has this name".to_owned()))?;
            let replicas = topic.replication().unwrap_or_else(|| cluster.default_replication());
            topic.settings.effective(replicas).map(alterable).collect()
        }
        // Only what was set, so that tools can add to it and send it all back.
        Kind::Cluster => {
            let mut given = [cluster.default_settings(), cluster.rate_settings(None)].concat();
            given.retain(|setting| setting.source() == SettingSource::Cluster);
            given.iter_mut().for_each(|setting| setting.layers.truncate(1));
            given.into_iter().map(alterable).collect()
        }
        Kind::ThisBroker => {
            let fixed = broker_settings::fixed(&core.shared, cluster).map(|each| (each, true));
            let rates = cluster.rate_settings(Some(core.shared.broker));
            let defaults = cluster.default_settings().into_iter().chain(rates).map(alterable);
            let mut all: Vec<_> = fixed.chain(defaults).collect();
            all.sort_unstable_by_key(|(setting, _)| setting.name);
            all
        }
        Kind::Group => {
            let broker = resources::group_times(core);
            cluster.group_settings(name).effective(broker).map(alterable).collect()
        }
    })
}

fn describe(
    (setting, read_only): (EffectiveSetting, bool),
    request: &DescribeConfigsRequest,
) -> DescribeConfigsResourceResult {
    let synonyms = setting.layers.iter().filter(|_| request.include_synonyms).map(|layer| {
        DescribeConfigsSynonym {
            name: layer.name.into(),
            value: Some(layer.value.clone()),
            source: source_number(layer.source),
        }
    });
    DescribeConfigsResourceResult {
        name: setting.name.into(),
        value: Some(setting.value().into()),
        read_only,
        config_source: source_number(setting.source()),
        is_sensitive: false,
        synonyms: synonyms.collect(),
        config_type: match setting.value_type {
            SettingType::Boolean => 1,
            SettingType::Text => 2,
            SettingType::Int => 3,
            SettingType::Long => 5,
            SettingType::Double => 6,
            SettingType::List => 7,
        },
        documentation: setting.documentation.filter(|_| request.include_documentation),
    }
}

/// No list of names and an empty one both ask for all.
fn asks_for(resource: &DescribeConfigsResource, name: &str) -> bool {
    let keys = resource.configuration_keys.as_deref().unwrap_or_default();
    keys.is_empty() || keys.iter().any(|key| key == name)
}

impl Handler for DescribeConfigsRequest {
    const RULE: Rule<Self> = Rule::EachItem;
    /// Any name is a group's, and has settings to show.
    const ENTRY_BYTES: usize = 2 << 10;

    async fn handle(
        mut self,
        call: Call,
    ) -> impl Future<Output = Reply<DescribeConfigsResponse>> + 'static {
        async move {
            let (core, cluster, rights) = (call.core(), call.core().cluster(), call.rights());
            let asked = std::mem::take(&mut self.resources);
            let asked = mentions(asked, |it| (it.resource_type, it.resource_name.clone()));
            let topics = asked.iter().filter_map(|(it, _)| cluster.topic(&it.resource_name));
            let own_bytes: usize = topics.map(|topic| topic.settings.own_bytes()).sum();
            let memory =
                call.reserve_response(asked.len() * RESULT_BYTES + own_bytes * COPIES).await;

            let mut results = Vec::with_capacity(asked.len());
            for (resource, repeats) in asked {
                let mut result = DescribeConfigsResult::default();
                match settings(core, &cluster, &rights, &resource) {
                    Ok(mut settings) => {
                        let all = || repeats.iter().chain([&resource]);
                        settings.retain(|(setting, _)| all().any(|it| asks_for(it, setting.name)));
                        result.configs =
                            settings.into_iter().map(|each| describe(each, &self)).collect();
                    }
                    Err((code, message)) => {
                        (result.error_code, result.error_message) = (code, Some(message));
                    }
                }
                let DescribeConfigsResource { resource_type, resource_name, .. } = resource;
                results.push(DescribeConfigsResult { resource_type, resource_name, ..result });
                // Tools ask for thousands of topics at once.
                glommio::yield_if_needed().await;
            }
            Reply::Send(DescribeConfigsResponse { results, throttle_time_ms: 0 }, memory)
        }
    }
}
