//! Byte rates for users and client ids, and which of them applies to a client.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Cluster;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum QuotaKind {
    Produce,
    Fetch,
}

/// Append only.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum QuotaName {
    /// Each name that has no quota of its own.
    Default,
    Named(String),
}

/// Whom a quota is for. It has one of its parts, or both.
///
/// This and the next are stored as they stand: see [`Change`](crate::Change) before adding a field.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QuotaEntity {
    pub user: Option<QuotaName>,
    pub client_id: Option<QuotaName>,
}

/// In bytes a second, on each broker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct QuotaRates {
    produce: Option<u64>,
    fetch: Option<u64>,
}

impl QuotaRates {
    pub fn get(self, kind: QuotaKind) -> Option<u64> {
        match kind {
            QuotaKind::Produce => self.produce,
            QuotaKind::Fetch => self.fetch,
        }
    }

    pub(crate) fn with(self, kind: QuotaKind, rate: Option<u64>) -> Self {
        match kind {
            QuotaKind::Produce => Self { produce: rate, ..self },
            QuotaKind::Fetch => Self { fetch: rate, ..self },
        }
    }

    pub(crate) fn is_empty(self) -> bool {
        self == Self::default()
    }
}

/// The rate that applies to a client, and with whom it is shared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quota {
    pub bytes_per_second: u64,
    /// Whether it is shared only with clients of the same user.
    pub per_user: bool,
    /// Whether it is shared only with clients that have the same id.
    pub per_client: bool,
}

/// A `T` for each value of one part of an entity. No named one is the default `T`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Part<T> {
    named: BTreeMap<Arc<str>, T>,
    default: T,
    absent: T,
}

impl<T: Default + PartialEq> Part<T> {
    fn get(&self, name: Option<&QuotaName>) -> Option<&T> {
        match name {
            Some(QuotaName::Named(name)) => self.named.get(name.as_str()),
            Some(QuotaName::Default) => Some(&self.default),
            None => Some(&self.absent),
        }
    }

    fn edit(&mut self, name: Option<&QuotaName>, edit: impl FnOnce(&mut T)) {
        match name {
            Some(QuotaName::Named(name)) => {
                let value = self.named.entry(Arc::from(name.as_str())).or_default();
                edit(value);
                if *value == T::default() {
                    self.named.remove(name.as_str());
                }
            }
            Some(QuotaName::Default) => edit(&mut self.default),
            None => edit(&mut self.absent),
        }
    }

    fn iter(&self) -> impl Iterator<Item = (Option<QuotaName>, &T)> {
        let named = self.named.iter();
        let named = named.map(|(name, value)| (Some(QuotaName::Named(name.to_string())), value));
        named.chain([(Some(QuotaName::Default), &self.default), (None, &self.absent)])
    }

    /// Those that apply to a name, the most specific first, and whether each has this part.
    fn applying_to(&self, name: &str) -> [(Option<&T>, bool); 3] {
        [(self.named.get(name), true), (Some(&self.default), true), (Some(&self.absent), false)]
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Quotas {
    by_user: Part<Part<QuotaRates>>,
    /// Of entities that have a rate.
    count: usize,
}

impl Quotas {
    pub(crate) fn count(&self) -> usize {
        self.count
    }

    pub(crate) fn get(&self, entity: &QuotaEntity) -> QuotaRates {
        let by_client = self.by_user.get(entity.user.as_ref());
        by_client.and_then(|it| it.get(entity.client_id.as_ref())).copied().unwrap_or_default()
    }

    pub(crate) fn set(&mut self, entity: &QuotaEntity, rates: QuotaRates) {
        let had_any = !self.get(entity).is_empty();
        self.count = self.count + usize::from(!rates.is_empty()) - usize::from(had_any);
        self.by_user.edit(entity.user.as_ref(), |by_client| {
            by_client.edit(entity.client_id.as_ref(), |old| *old = rates);
        });
    }
}

impl Cluster {
    pub fn has_quotas(&self) -> bool {
        self.quotas.count > 0
    }

    /// As in Kafka, the user counts for more than the client id, and for each a name comes before
    /// the default, and the default before an entity without that part. Nothing is allocated.
    pub fn quota(&self, kind: QuotaKind, user: &str, client_id: &str) -> Option<Quota> {
        self.quotas.by_user.applying_to(user).into_iter().find_map(|(by_client, per_user)| {
            by_client?.applying_to(client_id).into_iter().find_map(|(rates, per_client)| {
                Some(Quota { bytes_per_second: rates?.get(kind)?, per_user, per_client })
            })
        })
    }

    /// Every entity that has a rate, in order of precedence and then of name.
    pub fn quotas(&self) -> impl Iterator<Item = (QuotaEntity, QuotaRates)> {
        self.quotas.by_user.iter().flat_map(|(user, by_client)| {
            let set = by_client.iter().filter(|(_, rates)| !rates.is_empty());
            set.map(move |(client_id, rates)| {
                (QuotaEntity { user: user.clone(), client_id }, *rates)
            })
        })
    }
}
