//! Changing ACLs, users and quotas: each item of a request succeeds or fails on its own.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Draft;
use crate::access::{WILDCARD, WILDCARD_PRINCIPAL};
use crate::change::Fact;
use crate::limits::{
    ACCESS_NAME_LENGTH, ACLS, ACLS_SEARCHED, LABEL_LENGTH, QUOTA_ENTITIES, SALT_LENGTH,
    SCRAM_ITERATIONS, USERS,
};
use crate::{
    Acl, AclFilter, CLUSTER_RESOURCE, Credential, Operation, PatternType, Permission, QuotaEntity,
    QuotaKind, QuotaName, ResourceType, ScramMechanism,
};

const USER_PREFIX: &str = "User:";

/// Append only.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AccessChange {
    /// One that exists already is no error.
    CreateAcls(Vec<Acl>),
    AlterUsers(Vec<UserChange>),
    AlterQuotas {
        changes: Vec<QuotaChange>,
        validate_only: bool,
    },
    /// Allows this user everything, and gives it the credentials unless it has one. So it can be
    /// repeated at each start, and a password that was changed stays changed. It has one result.
    Administrator {
        name: String,
        credentials: Vec<(ScramMechanism, Credential)>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UserChange {
    pub name: String,
    /// `None` deletes one.
    pub credentials: Vec<(ScramMechanism, Option<Credential>)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QuotaChange {
    pub entity: QuotaEntity,
    /// `None` removes one.
    pub rates: Vec<(QuotaKind, Option<u64>)>,
}

/// Append only.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum AccessError {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    UnacceptableCredential(String),
    #[error("the user has no {0} credential")]
    NoSuchCredential(ScramMechanism),
    #[error("a cluster holds at most {ACLS} ACLs: delete some, or join them under a prefix")]
    TooManyAcls,
    #[error("a cluster holds at most {USERS} users: delete another")]
    TooManyUsers,
    #[error("at most {QUOTA_ENTITIES} entities can have quotas: remove some, or use a default")]
    TooManyQuotas,
    #[error("the earlier filters cover too many ACLs: send this one in another request")]
    TooManyFilters,
}

impl Draft<'_> {
    pub(super) fn alter_access(&mut self, change: &AccessChange) -> Vec<Result<(), AccessError>> {
        match change {
            AccessChange::CreateAcls(acls) => acls.iter().map(|it| self.create_acl(it)).collect(),
            AccessChange::AlterUsers(users) => users.iter().map(|it| self.alter_user(it)).collect(),
            AccessChange::AlterQuotas { changes, validate_only } => self
                .perform(*validate_only, |draft| {
                    changes.iter().map(|it| draft.alter_quota(it)).collect()
                }),
            AccessChange::Administrator { name, credentials } => {
                vec![self.admit_administrator(name, credentials)]
            }
        }
    }

    /// As in Kafka, an ACL is listed under every filter that matches it.
    pub(super) fn delete_acls(
        &mut self,
        filters: &[AclFilter],
    ) -> Vec<Result<Vec<Acl>, AccessError>> {
        let (mut searched, mut listed) = (0, 0);
        let find = |filter: &AclFilter| -> Result<Vec<Acl>, AccessError> {
            if searched >= ACLS_SEARCHED || listed > ACLS {
                return Err(AccessError::TooManyFilters);
            }
            let mut found = self.cluster.acls.of(filter.principal.as_deref());
            searched += found.len();
            found.retain(|acl| filter.matches(acl));
            // The first filter always fits, though administrators may have exceeded the limit.
            let fits = listed == 0 || listed + found.len() <= ACLS;
            listed += found.len();
            found.sort_unstable();
            fits.then(|| found.into_iter().cloned().collect()).ok_or(AccessError::TooManyFilters)
        };
        let results: Vec<_> = filters.iter().map(find).collect();
        let doomed: BTreeSet<&Acl> = results.iter().flatten().flatten().collect();
        for acl in doomed {
            self.record(Fact::AclDeleted(acl.clone()));
        }
        results
    }

    fn create_acl(&mut self, acl: &Acl) -> Result<(), AccessError> {
        check_acl(acl).map_err(AccessError::Invalid)?;
        if !self.cluster.acls.contains(acl) {
            if self.cluster.acls.count() >= ACLS {
                return Err(AccessError::TooManyAcls);
            }
            self.record(Fact::Acl(acl.clone()));
        }
        Ok(())
    }

    fn alter_user(&mut self, change: &UserChange) -> Result<(), AccessError> {
        let UserChange { name, credentials } = change;
        check_user_name(name)?;
        for (mechanism, credential) in credentials {
            match credential {
                Some(credential) => check_credential(*mechanism, credential)?,
                None if self.cluster.credential(name, *mechanism).is_some() => {}
                None => return Err(AccessError::NoSuchCredential(*mechanism)),
            }
        }
        if !self.has_user(name) && self.cluster.users.count() >= USERS {
            return Err(AccessError::TooManyUsers);
        }
        for (mechanism, credential) in credentials {
            self.set_credential(name, *mechanism, credential.as_ref());
        }
        Ok(())
    }

    fn has_user(&self, name: &str) -> bool {
        self.cluster.credentials(name).next().is_some()
    }

    fn set_credential(&mut self, user: &str, mechanism: ScramMechanism, new: Option<&Credential>) {
        if self.cluster.credential(user, mechanism) != new {
            self.record(Fact::Credential {
                user: user.into(),
                mechanism,
                credential: new.cloned(),
            });
        }
    }

    /// The limits on counts do not apply: this is the way back into a cluster that is full.
    fn admit_administrator(
        &mut self,
        name: &str,
        credentials: &[(ScramMechanism, Credential)],
    ) -> Result<(), AccessError> {
        check_user_name(name)?;
        credentials.iter().try_for_each(|(mechanism, it)| check_credential(*mechanism, it))?;
        if !self.has_user(name) {
            for (mechanism, credential) in credentials {
                self.set_credential(name, *mechanism, Some(credential));
            }
        }
        for (resource_type, resource) in [
            (ResourceType::Cluster, CLUSTER_RESOURCE),
            (ResourceType::Topic, WILDCARD),
            (ResourceType::Group, WILDCARD),
            (ResourceType::TransactionalId, WILDCARD),
        ] {
            let acl = Acl {
                resource_type,
                pattern_type: PatternType::Literal,
                name: resource.into(),
                principal: format!("{USER_PREFIX}{name}"),
                host: WILDCARD.into(),
                operation: Operation::All,
                permission: Permission::Allow,
            };
            if !self.cluster.acls.contains(&acl) {
                self.record(Fact::Acl(acl));
            }
        }
        Ok(())
    }

    fn alter_quota(&mut self, change: &QuotaChange) -> Result<(), AccessError> {
        check_quota(change).map_err(AccessError::Invalid)?;
        let old = self.cluster.quotas.get(&change.entity);
        let rates = change.rates.iter().fold(old, |rates, (kind, rate)| rates.with(*kind, *rate));
        if rates != old {
            if old.is_empty() && self.cluster.quotas.count() >= QUOTA_ENTITIES {
                return Err(AccessError::TooManyQuotas);
            }
            self.record(Fact::Quota { entity: change.entity.clone(), rates });
        }
        Ok(())
    }
}

fn is_name(name: &str) -> bool {
    (1..=ACCESS_NAME_LENGTH).contains(&name.len())
}

fn check_acl(acl: &Acl) -> Result<(), String> {
    if acl.resource_type == ResourceType::Cluster && acl.name != CLUSTER_RESOURCE {
        Err(format!("the only name of the cluster resource is {CLUSTER_RESOURCE}"))
    } else if !is_name(&acl.name) {
        Err(format!("a resource's name must have from 1 to {ACCESS_NAME_LENGTH} bytes"))
    } else if !acl.principal.contains(':') {
        Err("a principal is a type, a colon and a name, such as User:ann".into())
    } else if acl.principal.len() > USER_PREFIX.len() + ACCESS_NAME_LENGTH {
        Err(format!("a principal's name must have at most {ACCESS_NAME_LENGTH} bytes"))
    } else if acl.host.len() > LABEL_LENGTH {
        Err("the host is too long: give an IP address, or *".into())
    } else {
        Ok(())
    }
}

fn check_user_name(name: &str) -> Result<(), AccessError> {
    let fault = if !is_name(name) {
        format!("a user's name must have from 1 to {ACCESS_NAME_LENGTH} bytes")
    } else if name == WILDCARD {
        format!("no user can be named {WILDCARD}, since {WILDCARD_PRINCIPAL} means everybody")
    } else {
        return Ok(());
    };
    Err(AccessError::UnacceptableCredential(fault))
}

fn check_credential(mechanism: ScramMechanism, credential: &Credential) -> Result<(), AccessError> {
    let Credential { salt, iterations, stored_key, server_key } = credential;
    let key_bytes = mechanism.key_bytes();
    let fault = if !SCRAM_ITERATIONS.contains(iterations) {
        let (least, most) = SCRAM_ITERATIONS.into_inner();
        format!("a credential must have from {least} to {most} iterations")
    } else if !(1..=SALT_LENGTH).contains(&salt.len()) {
        format!("a salt must have from 1 to {SALT_LENGTH} bytes")
    } else if stored_key.len() != key_bytes || server_key.len() != key_bytes {
        format!("a key for {mechanism} must have {key_bytes} bytes")
    } else {
        return Ok(());
    };
    Err(AccessError::UnacceptableCredential(fault))
}

fn check_quota(QuotaChange { entity, rates }: &QuotaChange) -> Result<(), String> {
    let is_bad = |part: &QuotaName| matches!(part, QuotaName::Named(name) if !is_name(name));
    if entity.user.is_none() && entity.client_id.is_none() {
        Err("a quota needs a user, a client id, or both".into())
    } else if entity.user.iter().chain(&entity.client_id).any(is_bad) {
        Err(format!("a name in a quota must have from 1 to {ACCESS_NAME_LENGTH} bytes"))
    } else if rates.iter().any(|(_, rate)| *rate == Some(0)) {
        Err("a quota must be at least 1 byte a second".into())
    } else {
        Ok(())
    }
}
