//! The first administrator, without whom nobody could make a user or an ACL.

use std::time::Duration;

use millrace_metadata::{AccessChange, AclFilter, Credential, ScramMechanism};
use millrace_observer::{AdminError, Link};
use millrace_security::Secret;
use millrace_security::scram::{self, Hash};

use crate::executor::Shared;
use crate::{Administrator, BrokerError, Security};

const RETRY: Duration = Duration::from_millis(100);

fn stretch(password: &Secret) -> Vec<(ScramMechanism, Credential)> {
    let one = |(mechanism, hash)| {
        let scram::Credential { salt, iterations, stored_key, server_key, .. } =
            scram::Credential::new(hash, password);
        (mechanism, Credential { salt, iterations, stored_key, server_key })
    };
    [(ScramMechanism::Sha256, Hash::Sha256), (ScramMechanism::Sha512, Hash::Sha512)].map(one).into()
}

/// Returns once the administrator, if there is one, can log in on every core.
pub(super) async fn appoint(link: &Link, shared: &Shared) -> Result<(), BrokerError> {
    let (access, cluster) = (&shared.settings.access, link.cluster().borrow().clone());
    let Some(Administrator { name, password }) = &access.admin else {
        if access.authenticates() && cluster.acls(&AclFilter::default()).is_empty() {
            tracing::warn!("there is no ACL, so every request is denied: give a broker --admin");
        }
        return Ok(());
    };
    let is_known = cluster.credentials(name).next().is_some();
    if !is_known && password.is_none() && !access.any(|it| it == Security::Mtls) {
        tracing::warn!(
            "{name:?} has no password, and so cannot log in: give --admin-password-file or \
             MILLRACE_ADMIN_PASSWORD"
        );
    }
    let credentials = match password.clone().filter(|_| !is_known) {
        Some(password) => (tokio::task::spawn_blocking(move || stretch(&password)).await)
            .map_err(BrokerError::system("hash the administrator's password"))?,
        None => Vec::new(),
    };
    let change = AccessChange::Administrator { name: name.clone(), credentials };
    let stored = loop {
        match link.admin().alter_access(change.clone()).await {
            Ok(stored) => break stored,
            Err(AdminError::Unavailable | AdminError::UnknownOutcome) => {
                tokio::time::sleep(RETRY).await;
            }
            Err(error) => return Err(BrokerError::system("store the administrator")(error)),
        }
    };
    stored.value.into_iter().collect::<Result<(), _>>().map_err(BrokerError::Administrator)?;
    let _ = shared.published.subscribe().wait_for(|it| *it >= stored.version).await.is_ok();
    Ok(())
}
