//! Users, who exist for as long as they have a credential.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::ScramMechanism;
use crate::Cluster;

/// What SCRAM's server keeps: enough to check a password, and not enough to log in.
///
/// Stored as it stands: see [`Change`](crate::Change) before adding a field.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credential {
    pub salt: Vec<u8>,
    pub iterations: u32,
    pub stored_key: Vec<u8>,
    pub server_key: Vec<u8>,
}

/// With the rest, passwords could be guessed offline.
impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credential").field("iterations", &self.iterations).finish_non_exhaustive()
    }
}

type Credentials = BTreeMap<ScramMechanism, Credential>;

/// No entry is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Users(BTreeMap<Arc<str>, Arc<Credentials>>);

impl Users {
    pub(crate) fn count(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn set(&mut self, user: &str, mechanism: ScramMechanism, new: Option<&Credential>) {
        let credentials = Arc::make_mut(self.0.entry(Arc::from(user)).or_default());
        match new {
            Some(credential) => credentials.insert(mechanism, credential.clone()),
            None => credentials.remove(&mechanism),
        };
        if credentials.is_empty() {
            self.0.remove(user);
        }
    }
}

/// A user's name is its principal without `User:`.
impl Cluster {
    pub fn credential(&self, user: &str, mechanism: ScramMechanism) -> Option<&Credential> {
        self.users.0.get(user)?.get(&mechanism)
    }

    /// In order of mechanism.
    pub fn credentials<'a>(
        &'a self,
        user: &str,
    ) -> impl Iterator<Item = (ScramMechanism, &'a Credential)> + use<'a> {
        let all = self.users.0.get(user).map(|credentials| credentials.iter());
        all.into_iter().flatten().map(|(mechanism, credential)| (*mechanism, credential))
    }

    /// In order.
    pub fn users(&self) -> Vec<&str> {
        self.users.0.keys().map(|name| &**name).collect()
    }
}
