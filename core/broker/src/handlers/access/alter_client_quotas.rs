//! AlterClientQuotas 0-1. Only byte rates are enforced, so no other quota can be set.

use std::collections::HashSet;

use millrace_metadata::{AccessChange, Operation, QuotaChange, QuotaEntity, QuotaKind, QuotaName};
use millrace_protocol::messages::alter_client_quotas::{
    EntityData, EntryData, EntryResult, OpData,
};
use millrace_protocol::messages::{AlterClientQuotasRequest, AlterClientQuotasResponse};

use super::quotas::{CLIENT_ID, KEYS, USER};
use crate::handlers::admin::decision::{Failure, decide, invalid, mentions, status};
use crate::handlers::{Call, Handler, Reply, Rule};

fn entity(parts: &[EntityData]) -> Result<QuotaEntity, Failure> {
    let mut entity = QuotaEntity { user: None, client_id: None };
    for EntityData { entity_type, entity_name } in parts {
        let part = match entity_type.as_str() {
            USER => &mut entity.user,
            CLIENT_ID => &mut entity.client_id,
            other => {
                let message = format!("quotas are by {USER} and {CLIENT_ID}, not by {other:.100}");
                return Err(invalid(message));
            }
        };
        if part.replace(entity_name.clone().map_or(QuotaName::Default, QuotaName::Named)).is_some()
        {
            return Err(invalid(format!("the entity has more than one {entity_type}")));
        }
    }
    Ok(entity)
}

fn rates(operations: &[OpData]) -> Result<Vec<(QuotaKind, Option<u64>)>, Failure> {
    let (mut rates, mut seen) = (Vec::new(), HashSet::new());
    for OpData { key, value, remove } in operations {
        if !seen.insert(key) {
            return Err(invalid(format!("the quota {key:.100} is named more than once")));
        }
        let is_whole = value.0.fract() == 0.0 && (1.0..=i64::MAX as f64).contains(&value.0);
        match KEYS.into_iter().find(|(name, _)| *name == key.as_str()) {
            Some((_, kind)) if *remove => rates.push((kind, None)),
            Some((_, kind)) if is_whole => rates.push((kind, Some(value.0 as u64))),
            Some(_) => return Err(invalid(format!("{key} must be a whole number, 1 or more"))),
            // As in Kafka, so that a tool can clear every quota that it knows of.
            None if *remove => {}
            None => {
                let [(produce, _), (fetch, _)] = KEYS;
                return Err(invalid(format!(
                    "the quotas are {produce} and {fetch}, not {key:.100}"
                )));
            }
        }
    }
    Ok(rates)
}

fn translate(entry: &EntryData, is_repeated: bool) -> Result<QuotaChange, Failure> {
    if is_repeated {
        return Err(invalid("the request names this entity more than once"));
    }
    Ok(QuotaChange { entity: entity(&entry.entity)?, rates: rates(&entry.ops)? })
}

/// The same for every order of an entity's parts.
fn identity(entry: &EntryData) -> Vec<(String, Option<String>)> {
    let parts = entry.entity.iter().map(|it| (it.entity_type.clone(), it.entity_name.clone()));
    let mut parts: Vec<_> = parts.collect();
    parts.sort_unstable();
    parts
}

fn respond(
    results: impl IntoIterator<Item = (Vec<EntityData>, Result<(), Failure>)>,
) -> AlterClientQuotasResponse {
    let entries = results.into_iter().map(|(entity, result)| {
        let (error_code, error_message) = status(result);
        EntryResult { error_code, error_message, entity }
    });
    AlterClientQuotasResponse { entries: entries.collect(), throttle_time_ms: 0 }
}

fn refuse(request: AlterClientQuotasRequest, failure: Failure) -> AlterClientQuotasResponse {
    respond(request.entries.into_iter().map(|entry| (entry.entity, Err(failure.clone()))))
}

impl Handler for AlterClientQuotasRequest {
    const RULE: Rule<Self> = Rule::Cluster(Operation::AlterConfigs, refuse);

    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<AlterClientQuotasResponse>> + 'static {
        let (core, validate_only) = (call.core(), self.validate_only);
        let rows = mentions(self.entries, identity).into_iter().map(|(entry, repeats)| {
            let change = translate(&entry, !repeats.is_empty());
            (entry.entity, change)
        });
        let ask = |changes| {
            core.shared.admin.alter_access(AccessChange::AlterQuotas { changes, validate_only })
        };
        let response = respond(decide(core, rows, ask).await);
        std::future::ready(response.into())
    }
}
