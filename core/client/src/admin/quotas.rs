//! Limits on how fast users and client ids may write and read.

use std::collections::BTreeMap;

use millrace_protocol::messages::alter_client_quotas::{EntityData, EntryData, OpData};
use millrace_protocol::messages::{
    AlterClientQuotasRequest, AlterClientQuotasResponse, DescribeClientQuotasRequest,
    DescribeClientQuotasResponse,
};
use millrace_protocol::wire::Float64;

use super::change::Recipient;
use super::{Admin, check_length, only};
use crate::Result;
use crate::error::check;

const USER: &str = "user";
const CLIENT: &str = "client-id";

/// One part of a [`QuotaEntity`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum QuotaName {
    /// Each user, or each client id, that has no quota of its own.
    Default,
    /// This one.
    Named(String),
}

/// Whom a quota limits: a user, a client id, or one user's clients with one id.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct QuotaEntity {
    /// `None` if all users share the quota.
    pub user: Option<QuotaName>,
    /// `None` if all of the user's clients share the quota.
    pub client: Option<QuotaName>,
}

impl QuotaEntity {
    /// This user, named without `User:`.
    pub fn user(name: impl Into<String>) -> Self {
        Self { user: Some(QuotaName::Named(name.into())), client: None }
    }

    /// Each user who has no quota.
    pub fn default_user() -> Self {
        Self { user: Some(QuotaName::Default), client: None }
    }

    /// The clients with this id.
    pub fn client(id: impl Into<String>) -> Self {
        Self { user: None, client: Some(QuotaName::Named(id.into())) }
    }

    /// Each client id that has no quota.
    pub fn default_client() -> Self {
        Self { user: None, client: Some(QuotaName::Default) }
    }

    /// Only the user's clients with this id.
    #[must_use]
    pub fn with_client(self, id: impl Into<String>) -> Self {
        Self { user: self.user, ..Self::client(id) }
    }

    /// Each of the user's client ids that has no quota.
    #[must_use]
    pub fn with_default_client(self) -> Self {
        Self { user: self.user, ..Self::default_client() }
    }

    fn rows(&self) -> Result<Vec<EntityData>> {
        let mut rows = Vec::new();
        for (kind, part) in [(USER, &self.user), (CLIENT, &self.client)] {
            let entity_name = match part {
                None => continue,
                Some(QuotaName::Default) => None,
                Some(QuotaName::Named(name)) => {
                    check_length(kind, name).map(|()| Some(name.clone()))?
                }
            };
            rows.push(EntityData { entity_type: kind.into(), entity_name });
        }
        Ok(rows)
    }

    /// `None` for another kind of entity, such as Kafka's IP addresses.
    fn from_rows(rows: Vec<EntityData>) -> Option<Self> {
        let mut entity = Self { user: None, client: None };
        for EntityData { entity_type, entity_name } in rows {
            let name = Some(entity_name.map_or(QuotaName::Default, QuotaName::Named));
            match entity_type.as_str() {
                USER => entity.user = name,
                CLIENT => entity.client = name,
                _ => return None,
            }
        }
        Some(entity)
    }
}

/// An entity's limits. Each broker applies them by itself.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Quota {
    /// Whom it limits.
    pub entity: QuotaEntity,
    /// By name, such as [`Self::PRODUCE_RATE`].
    pub limits: BTreeMap<String, f64>,
}

impl Quota {
    /// The limit on bytes written in a second.
    pub const PRODUCE_RATE: &str = "producer_byte_rate";
    /// The limit on bytes read in a second.
    pub const CONSUME_RATE: &str = "consumer_byte_rate";
}

impl Admin {
    /// The quotas of users and client ids, in order of entity.
    pub async fn list_quotas(&self) -> Result<Vec<Quota>> {
        self.ask_any(&DescribeClientQuotasRequest::default(), read_quotas).await
    }

    /// Sets these limits, and leaves the entity's others as they are.
    pub async fn set_quota(
        &self,
        entity: &QuotaEntity,
        limits: impl IntoIterator<Item = (impl Into<String>, f64)>,
    ) -> Result<()> {
        let changes = BTreeMap::from_iter(limits.into_iter().map(|(k, v)| (k.into(), Some(v))));
        self.alter_quota(entity, changes).await
    }

    /// Removes these limits. One that is not set is no error.
    pub async fn remove_quota(
        &self,
        entity: &QuotaEntity,
        limits: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<()> {
        let changes = BTreeMap::from_iter(limits.into_iter().map(|name| (name.into(), None)));
        self.alter_quota(entity, changes).await
    }

    async fn alter_quota(
        &self,
        entity: &QuotaEntity,
        changes: BTreeMap<String, Option<f64>>,
    ) -> Result<()> {
        let ops = Vec::from_iter(changes.iter().map(|(key, value)| OpData {
            key: key.clone(),
            value: Float64(value.unwrap_or_default()),
            remove: value.is_none(),
        }));
        let entries = vec![EntryData { entity: entity.rows()?, ops }];
        let request = AlterClientQuotasRequest { entries, validate_only: false };
        let read = |response: AlterClientQuotasResponse| {
            let row = only(response.entries)?;
            check(row.error_code, "cannot change the quota", row.error_message.as_deref())
        };
        self.change(Recipient::AnyBroker, &request, read, |_| false).await?;

        let is_shown = |response| {
            let Ok(quotas) = read_quotas(response) else { return true };
            let found = quotas.iter().find(|quota| quota.entity == *entity);
            changes
                .iter()
                .all(|(key, value)| found.and_then(|it| it.limits.get(key)) == value.as_ref())
        };
        self.spread(&DescribeClientQuotasRequest::default(), is_shown).await;
        Ok(())
    }
}

fn read_quotas(response: DescribeClientQuotasResponse) -> Result<Vec<Quota>> {
    check(response.error_code, "cannot list the quotas", response.error_message.as_deref())?;
    let quotas = response.entries.into_iter().flatten().filter_map(|row| {
        let limits = row.values.into_iter().map(|it| (it.key, it.value.0)).collect();
        Some(Quota { entity: QuotaEntity::from_rows(row.entity)?, limits })
    });
    let mut quotas = Vec::from_iter(quotas);
    quotas.sort_by(|a, b| a.entity.cmp(&b.entity));
    Ok(quotas)
}
