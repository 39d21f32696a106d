//! Listing, creating and deleting ACLs.

use std::collections::BTreeSet;

use millrace_protocol::messages::create_acls::AclCreation;
use millrace_protocol::messages::delete_acls::DeleteAclsFilter;
use millrace_protocol::messages::{
    CreateAclsRequest, CreateAclsResponse, DeleteAclsRequest, DeleteAclsResponse,
    DescribeAclsRequest, DescribeAclsResponse,
};

use super::change::Recipient;
use super::{Acl, Admin, Operation, Permission, Resource, ResourceKind, check_length};
use crate::error::check;
use crate::{Error, ErrorKind, Result};

/// In any field of a filter.
const ANY: i8 = 1;
const LITERAL: i8 = 3;
const PREFIXED: i8 = 4;

impl Admin {
    /// Every ACL, in order of principal and then of resource.
    ///
    /// Like the other calls on ACLs, it fails with [`ErrorKind::Unsupported`] if the broker checks
    /// none.
    pub async fn list_acls(&self) -> Result<Vec<Acl>> {
        Ok(Vec::from_iter(self.ask_any(&describe_request(), read_acls).await?))
    }

    /// Adds ACLs. One that exists already is no error. If one is refused, the others may be added.
    pub async fn create_acls(&self, acls: impl IntoIterator<Item = Acl>) -> Result<()> {
        let acls = checked(acls)?;
        if acls.is_empty() {
            return Ok(());
        }
        let request = CreateAclsRequest { creations: acls.iter().map(creation).collect() };
        let read = |response: CreateAclsResponse| {
            check_count(response.results.len(), acls.len())?;
            response.results.iter().try_for_each(|row| {
                check(row.error_code, "cannot create an ACL", row.error_message.as_deref())
            })
        };
        self.change(Recipient::AnyBroker, &request, read, |_| false).await?;
        let is_shown = |response| read_acls(response).ok().is_none_or(|all| all.is_superset(&acls));
        self.spread(&describe_request(), is_shown).await;
        Ok(())
    }

    /// Deletes exactly these ACLs. One that does not exist is no error.
    pub async fn delete_acls(&self, acls: impl IntoIterator<Item = Acl>) -> Result<()> {
        let acls = checked(acls)?;
        if acls.is_empty() {
            return Ok(());
        }
        let request = DeleteAclsRequest { filters: acls.iter().map(filter).collect() };
        let read = |response: DeleteAclsResponse| {
            check_count(response.filter_results.len(), acls.len())?;
            let what = "cannot delete an ACL";
            response.filter_results.iter().try_for_each(|row| {
                check(row.error_code, what, row.error_message.as_deref())?;
                let mut found = row.matching_acls.iter();
                found.try_for_each(|it| check(it.error_code, what, it.error_message.as_deref()))
            })
        };
        self.change(Recipient::AnyBroker, &request, read, |_| false).await?;
        let is_gone = |response| read_acls(response).ok().is_none_or(|all| all.is_disjoint(&acls));
        self.spread(&describe_request(), is_gone).await;
        Ok(())
    }
}

fn checked(acls: impl IntoIterator<Item = Acl>) -> Result<BTreeSet<Acl>> {
    let checked = acls.into_iter().map(|acl| {
        check_length("a principal", &acl.principal)?;
        check_length("a resource's name", &acl.resource.name)?;
        check_length("a host", &acl.host)?;
        if [acl.resource.kind.code(), acl.operation.code(), acl.permission.code()].contains(&0) {
            let message = "an ACL with a part that is `Unknown` cannot be sent";
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        Ok(acl)
    });
    checked.collect()
}

fn check_count(answered: usize, asked: usize) -> Result<()> {
    let missing = || Error::new(ErrorKind::Protocol, "the broker left an ACL unanswered");
    (answered == asked).then_some(()).ok_or_else(missing)
}

fn creation(acl: &Acl) -> AclCreation {
    AclCreation {
        resource_type: acl.resource.kind.code(),
        resource_name: acl.resource.name.clone(),
        resource_pattern_type: if acl.resource.is_prefix { PREFIXED } else { LITERAL },
        principal: acl.principal.clone(),
        host: acl.host.clone(),
        operation: acl.operation.code(),
        permission_type: acl.permission.code(),
    }
}

fn filter(acl: &Acl) -> DeleteAclsFilter {
    let exact = creation(acl);
    DeleteAclsFilter {
        resource_type_filter: exact.resource_type,
        resource_name_filter: Some(exact.resource_name),
        pattern_type_filter: exact.resource_pattern_type,
        principal_filter: Some(exact.principal),
        host_filter: Some(exact.host),
        operation: exact.operation,
        permission_type: exact.permission_type,
    }
}

fn describe_request() -> DescribeAclsRequest {
    DescribeAclsRequest {
        resource_type_filter: ANY,
        pattern_type_filter: ANY,
        operation: ANY,
        permission_type: ANY,
        ..Default::default()
    }
}

fn read_acls(response: DescribeAclsResponse) -> Result<BTreeSet<Acl>> {
    check(response.error_code, "cannot list the ACLs", response.error_message.as_deref())?;
    let acls = response.resources.into_iter().flat_map(|row| {
        let resource = Resource {
            kind: ResourceKind::from_wire(row.resource_type),
            name: row.resource_name,
            is_prefix: row.pattern_type == PREFIXED,
        };
        row.acls.into_iter().map(move |entry| Acl {
            principal: entry.principal,
            resource: resource.clone(),
            permission: Permission::from_wire(entry.permission_type),
            operation: Operation::from_wire(entry.operation),
            host: entry.host,
        })
    });
    Ok(acls.collect())
}
