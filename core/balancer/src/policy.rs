//! What a policy is, the two that are built in, and finding one by name.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::search::{self, Goal};
use crate::{CurrentLayout, ExpectedLayout};

pub const DEFAULT_POLICY: &str = "load";

pub trait Policy: Send + Sync {
    fn name(&self) -> &str;

    /// Says where every partition should be. It is asked again after each round of steps, so it
    /// must leave a layout that it has reached as it is.
    fn assign(&self, current: &CurrentLayout) -> Result<ExpectedLayout, PolicyError>;
}

/// Why a policy could not give a layout.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct PolicyError(pub String);

/// Evens the numbers of replicas and leaders for each core.
#[derive(Clone, Copy, Debug)]
pub struct CountPolicy;

impl Policy for CountPolicy {
    fn name(&self) -> &str {
        "count"
    }

    fn assign(&self, current: &CurrentLayout) -> Result<ExpectedLayout, PolicyError> {
        search::arrange(current, Goal::Counts)
    }
}

/// Evens the load with the busy partitions, and the counts with the others.
#[derive(Clone, Copy, Debug)]
pub struct LoadPolicy;

impl Policy for LoadPolicy {
    fn name(&self) -> &str {
        DEFAULT_POLICY
    }

    fn assign(&self, current: &CurrentLayout) -> Result<ExpectedLayout, PolicyError> {
        search::arrange(current, Goal::Load)
    }
}

#[derive(Clone)]
pub struct Registry(BTreeMap<String, Arc<dyn Policy>>);

impl Default for Registry {
    fn default() -> Self {
        let mut registry = Self(BTreeMap::new());
        registry.register(Arc::new(CountPolicy));
        registry.register(Arc::new(LoadPolicy));
        registry
    }
}

impl Registry {
    /// Replaces any policy of the same name.
    pub fn register(&mut self, policy: Arc<dyn Policy>) {
        self.0.insert(policy.name().into(), policy);
    }

    pub fn get(&self, name: &str) -> Option<Arc<dyn Policy>> {
        self.0.get(name).cloned()
    }

    /// In alphabetical order.
    pub fn names(&self) -> Vec<&str> {
        self.0.keys().map(String::as_str).collect()
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.names()).finish()
    }
}
