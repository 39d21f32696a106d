//! From recovered executors to a registration: looking for the observers, or waiting for CONNECT.

use std::ops::ControlFlow;
use std::time::Duration;

use futures_util::future;
use millrace_metadata::RegisterError;
use millrace_metadata::message::Identity;
use millrace_observer::{Link, LinkError};

use super::accept::callers;
use super::site::Site;
use super::{Ending, Notice, calls};
use crate::BrokerError;
use crate::executor::Recovered;

/// An embedded observer normally answers at once. For this long, clients that come early are left
/// in the backlog instead of being turned away.
const EMBEDDED_PATIENCE: Duration = Duration::from_secs(2);

pub(super) async fn register(
    site: &mut Site<'_>,
    recovered: &Recovered,
) -> Result<ControlFlow<Ending, Link>, BrokerError> {
    let known = site.data_dir.identity();
    let identity = Identity {
        broker_id: site.settings.broker_id.or(known.broker_id),
        cluster_id: known.cluster_id,
        client_address: site.client_address.clone(),
        holds_data: site.embedded.is_some() || !recovered.logs.is_empty(),
    };
    if site.embedded.is_none() {
        (site.notify)(Notice::Joining(&site.client_address));
        // The address is otherwise told only once the broker is ready, which it may never be.
        if let Some(url) = site.watch.url() {
            tracing::info!("health and readiness are served at {url}");
        }
    }
    loop {
        let connecting = async {
            match Link::connect(site.link_config(recovered.was_cut)).await {
                Err(LinkError::Refused(RegisterError::Released)) => {
                    (site.notify)(Notice::Released(&site.client_address));
                    future::pending().await
                }
                result => result,
            }
        };
        let invited = async {
            if site.embedded.is_some() {
                tokio::time::sleep(EMBEDDED_PATIENCE).await;
            }
            calls::until_invited(
                callers(site.main_sockets()),
                &site.trust,
                || identity.clone(),
                |_| true,
            )
            .await
        };
        let internal = callers(std::slice::from_ref(&site.internal));
        let invitation = tokio::select! {
            link = connecting => return Ok(ControlFlow::Continue(link?)),
            () = site.stop.wait() => return Ok(ControlFlow::Break(Ending::Stopped)),
            never = calls::serve_internal(internal, &site.trust, || identity.clone(), None) => match never {},
            invitation = invited => invitation,
        };
        if identity.cluster_id.is_some_and(|ours| ours != invitation.cluster_id) {
            return Ok(ControlFlow::Break(Ending::Adopted(invitation)));
        }
        site.observers = invitation.observers;
    }
}
