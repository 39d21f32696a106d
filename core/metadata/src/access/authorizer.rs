//! Deciding what a caller may do. This is on the path of every produce and fetch, so it allocates
//! nothing, and looks only at the ACLs that name both the caller and the resource.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::ops::Bound;
use std::sync::Arc;

use super::{
    Acl, AclFilter, Operation, PatternType, Permission, ResourceType, WILDCARD, WILDCARD_PRINCIPAL,
};
use crate::Cluster;
use crate::shared_map::SharedMap;

#[derive(Clone, Copy, Debug)]
pub struct Caller<'a> {
    /// Such as `User:ann`.
    pub principal: &'a str,
    pub address: Option<IpAddr>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    acl: Arc<Acl>,
    /// Its host, parsed, since an IPv6 address has many spellings.
    address: Option<IpAddr>,
}

impl Entry {
    fn new(acl: &Acl) -> Self {
        let address = acl.host.parse().ok().map(|address: IpAddr| address.to_canonical());
        Self { acl: Arc::new(acl.clone()), address }
    }

    /// The bits of the operations that it allows or denies to a caller with its principal.
    fn operations(&self, caller: Caller<'_>) -> i32 {
        use Operation::*;
        let is_here = |own| caller.address.is_some_and(|address| address.to_canonical() == own);
        if self.acl.host != WILDCARD && !self.address.is_some_and(is_here) {
            return 0;
        }
        let implied = match (self.acl.permission, self.acl.operation) {
            (_, All) => !0,
            (Permission::Allow, Read | Write | Delete | Alter) => Describe.bit(),
            (Permission::Allow, AlterConfigs) => DescribeConfigs.bit(),
            _ => 0,
        };
        self.acl.operation.bit() | implied
    }
}

type ByName = BTreeMap<Arc<str>, BTreeSet<Entry>>;
type ByType = BTreeMap<(ResourceType, PatternType), ByName>;

/// No map or set in it is empty, so equal sets of ACLs compare equal.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Acls {
    by_principal: SharedMap<Arc<str>, Arc<ByType>>,
    count: usize,
}

impl Acls {
    pub(crate) fn count(&self) -> usize {
        self.count
    }

    pub(crate) fn contains(&self, acl: &Acl) -> bool {
        (self.by_principal.get(acl.principal.as_str()))
            .and_then(|by_type| by_type.get(&(acl.resource_type, acl.pattern_type)))
            .and_then(|by_name| by_name.get(acl.name.as_str()))
            .is_some_and(|entries| entries.contains(&Entry::new(acl)))
    }

    pub(crate) fn set(&mut self, acl: &Acl, is_present: bool) {
        let principal = Arc::<str>::from(acl.principal.as_str());
        let mut shared = self.by_principal.remove(&principal).unwrap_or_default();
        let (by_type, types) = (Arc::make_mut(&mut shared), (acl.resource_type, acl.pattern_type));
        let by_name = by_type.entry(types).or_default();
        let entries = by_name.entry(Arc::from(acl.name.as_str())).or_default();
        if is_present {
            self.count += usize::from(entries.insert(Entry::new(acl)));
        } else {
            self.count -= usize::from(entries.remove(&Entry::new(acl)));
        }
        if entries.is_empty() {
            by_name.remove(acl.name.as_str());
        }
        if by_name.is_empty() {
            by_type.remove(&types);
        }
        if !by_type.is_empty() {
            self.by_principal.insert(principal, shared);
        }
    }

    /// Those of one principal, or all. In no particular order.
    pub(crate) fn of(&self, principal: Option<&str>) -> Vec<&Acl> {
        let by_types: Vec<&Arc<ByType>> = match principal {
            Some(principal) => self.by_principal.get(principal).into_iter().collect(),
            None => self.by_principal.values().collect(),
        };
        let by_names = by_types.into_iter().flat_map(|by_type| by_type.values());
        by_names.flat_map(|by_name| by_name.values().flatten()).map(|it| &*it.acl).collect()
    }

    fn naming(&self, caller: Caller<'_>) -> [Option<&ByType>; 2] {
        [caller.principal, WILDCARD_PRINCIPAL].map(|it| self.by_principal.get(it).map(|it| &**it))
    }

    /// The bits of what is allowed and not denied by the patterns that cover all of this one.
    fn rights(
        &self,
        caller: Caller<'_>,
        resource: ResourceType,
        pattern: PatternType,
        name: &str,
    ) -> i32 {
        let (mut allowed, mut denied) = (0, 0);
        let mut weigh = |entries: &BTreeSet<Entry>| {
            for entry in entries {
                match entry.acl.permission {
                    Permission::Allow => allowed |= entry.operations(caller),
                    Permission::Deny => denied |= entry.operations(caller),
                }
            }
        };
        for by_type in self.naming(caller).into_iter().flatten() {
            if let Some(literals) = by_type.get(&(resource, PatternType::Literal)) {
                let own = literals.get(name).filter(|_| pattern == PatternType::Literal);
                own.into_iter().chain(literals.get(WILDCARD)).for_each(&mut weigh);
            }
            if let Some(prefixes) = by_type.get(&(resource, PatternType::Prefixed)) {
                visit_prefixes(prefixes, name, &mut weigh);
            }
        }
        allowed & !denied
    }
}

/// Each step finds the last key that is not after the name. If that is no prefix of the name, then
/// none is longer than what the two share.
fn visit_prefixes(prefixes: &ByName, mut name: &str, mut visit: impl FnMut(&BTreeSet<Entry>)) {
    while !name.is_empty()
        && let Some((key, entries)) =
            prefixes.range::<str, _>((Bound::Unbounded, Bound::Included(name))).next_back()
    {
        let mut shared = key.bytes().zip(name.bytes()).take_while(|(a, b)| a == b).count();
        if shared == key.len() {
            visit(entries);
            shared = shared.saturating_sub(1);
        }
        name = &name[..name.floor_char_boundary(shared)];
    }
}

/// What no ACL allows is denied. Super users, and whether ACLs apply at all, are a broker's matter.
impl Cluster {
    pub fn allows(
        &self,
        caller: Caller<'_>,
        operation: Operation,
        resource: ResourceType,
        name: &str,
    ) -> bool {
        self.acls.rights(caller, resource, PatternType::Literal, name) & operation.bit() != 0
    }

    /// Whether it is allowed on some name, whether or not anything has that name.
    pub fn allows_any(
        &self,
        caller: Caller<'_>,
        operation: Operation,
        resource: ResourceType,
    ) -> bool {
        let is_usable = |pattern: PatternType, name: &str| {
            // The wildcard is the empty prefix.
            let is_wildcard = pattern == PatternType::Literal && name == WILDCARD;
            let (pattern, name) =
                if is_wildcard { (PatternType::Prefixed, "") } else { (pattern, name) };
            self.acls.rights(caller, resource, pattern, name) & operation.bit() != 0
        };
        self.acls.naming(caller).into_iter().flatten().any(|by_type| {
            PatternType::ALL.iter().any(|&pattern| {
                let by_name = by_type.get(&(resource, pattern));
                by_name.is_some_and(|by_name| by_name.keys().any(|name| is_usable(pattern, name)))
            })
        })
    }

    /// Those of [`ResourceType::operations`] that are allowed.
    pub fn authorized_operations(
        &self,
        caller: Caller<'_>,
        resource: ResourceType,
        name: &str,
    ) -> i32 {
        self.acls.rights(caller, resource, PatternType::Literal, name) & resource.operations()
    }

    /// Whether the caller's address can bear on its rights to this type of resource.
    pub fn has_host_acls(&self, principal: &str, resource: ResourceType) -> bool {
        let by_types = self.acls.naming(Caller { principal, address: None }).into_iter().flatten();
        let by_names = by_types.flatten().filter(|(types, _)| types.0 == resource);
        let mut entries = by_names.flat_map(|(_, by_name)| by_name.values().flatten());
        entries.any(|entry| entry.acl.host != WILDCARD)
    }

    /// Takes constant time, and may say no for equal ACLs that were loaded separately.
    pub fn has_same_acls(&self, other: &Self) -> bool {
        self.acls.by_principal.is_shared_with(&other.acls.by_principal)
    }

    /// In order, so those of one pattern are together.
    pub fn acls(&self, filter: &AclFilter) -> Vec<&Acl> {
        let mut found = self.acls.of(filter.principal.as_deref());
        found.retain(|acl| filter.matches(acl));
        found.sort_unstable();
        found
    }
}
