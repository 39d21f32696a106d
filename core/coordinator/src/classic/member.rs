//! A member of a classic group.

use std::time::{Duration, Instant};

use bytes::Bytes;
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::join_group::JoinGroupRequestProtocol as Protocol;
use millrace_protocol::messages::{JoinGroupResponse, SyncGroupResponse};
use millrace_protocol::wire::{Encoding, decode_versioned};

use crate::limits::{ENTRY_OVERHEAD_BYTES, MEMBER_OVERHEAD_BYTES};
use crate::records::SubscriptionValue;
use crate::request::Reply;
use crate::scope::Scope;

/// What a member says when it joins.
#[derive(Debug)]
pub(super) struct Profile {
    pub instance_id: Option<String>,
    pub client_id: String,
    pub host: String,
    pub session_timeout: Duration,
    pub rebalance_timeout: Duration,
    /// In order of preference.
    pub protocols: Vec<Protocol>,
}

impl Profile {
    pub(super) fn bytes(&self) -> usize {
        let protocols = self.protocols.iter();
        let protocols =
            protocols.map(|it| ENTRY_OVERHEAD_BYTES + it.name.len() + it.metadata.len());
        let names = [self.instance_id.as_deref().unwrap_or_default(), &self.client_id, &self.host];
        MEMBER_OVERHEAD_BYTES + protocols.chain(names.map(str::len)).sum::<usize>()
    }

    pub(super) fn metadata(&self, protocol: Option<&str>) -> Option<&Bytes> {
        let found = self.protocols.iter().find(|offered| Some(offered.name.as_str()) == protocol);
        found.map(|offered| &offered.metadata)
    }

    /// What a consumer subscribes to, by the group's protocol or else by its own favourite.
    pub(super) fn topics(&self, protocol: Option<&str>) -> Option<Vec<String>> {
        let metadata = self.metadata(protocol).or(Some(&self.protocols.first()?.metadata))?;
        let subscription: SubscriptionValue =
            decode_versioned(metadata, Encoding::Classic, 16 * metadata.len()).ok()?;
        Some(subscription.topics)
    }
}

#[derive(Debug)]
pub(super) struct Member {
    pub profile: Profile,
    pub assignment: Bytes,
    /// It does not count while the member waits for an answer.
    pub session_deadline: Instant,
    pub joining: Option<Reply<JoinGroupResponse>>,
    pub syncing: Option<Reply<SyncGroupResponse>>,
    /// It has been in no generation, so it is not stored, and may not even know its id.
    pub is_new: bool,
    pub owes_sync: bool,
}

impl Member {
    pub(super) fn new(profile: Profile, scope: &mut Scope<'_>) -> Self {
        Self {
            session_deadline: scope.after(profile.session_timeout),
            profile,
            assignment: Bytes::new(),
            joining: None,
            syncing: None,
            is_new: true,
            owes_sync: false,
        }
    }

    pub(super) fn renew(&mut self, scope: &mut Scope<'_>) {
        self.session_deadline = scope.after(self.profile.session_timeout);
    }

    /// Answers whatever it waits for.
    pub(super) fn dismiss(&mut self, code: ErrorCode, scope: &mut Scope<'_>) {
        if let Some(reply) = self.joining.take() {
            scope.answer(reply, Err(code.into()));
        }
        if let Some(reply) = self.syncing.take() {
            scope.answer(reply, Err(code.into()));
            self.renew(scope);
        }
    }
}
