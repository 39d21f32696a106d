//! A classic group as one record. It is written at every change of phase and loss of a member, so
//! a new coordinator goes on with a rebalance where the last one stopped.

use bytes::Bytes;
use millrace_protocol::messages::join_group::JoinGroupRequestProtocol as Protocol;

use super::member::{Member, Profile};
use super::{ClassicGroup, Phase};
use crate::records::{ClassicMemberValue, ClassicValue, Key, ProtocolValue};
use crate::scope::{Scope, duration, milliseconds};

const JOINING: i8 = 1;
const SYNCING: i8 = 2;
/// For the batch's header, the key, and the group's own fields.
const RECORD_OVERHEAD_BYTES: usize = 8 << 10;

impl Member {
    fn to_value(&self, id: &str, chosen: Option<&str>) -> ClassicMemberValue {
        let profile = &self.profile;
        let first = profile.protocols.iter().position(|it| Some(it.name.as_str()) == chosen);
        let protocols = profile.protocols.iter().enumerate().map(|(at, offered)| ProtocolValue {
            name: offered.name.clone(),
            metadata: if Some(at) == first { Bytes::new() } else { offered.metadata.clone() },
        });
        ClassicMemberValue {
            member_id: id.into(),
            instance_id: profile.instance_id.clone(),
            client_id: profile.client_id.clone(),
            client_host: profile.host.clone(),
            rebalance_timeout_ms: milliseconds(profile.rebalance_timeout),
            session_timeout_ms: milliseconds(profile.session_timeout),
            subscription: profile.metadata(chosen).cloned().unwrap_or_default(),
            assignment: self.assignment.clone(),
            protocols: protocols.collect(),
        }
    }

    fn restore(value: ClassicMemberValue, chosen: Option<&str>, scope: &mut Scope<'_>) -> Self {
        let offered = value.protocols.into_iter();
        let mut protocols: Vec<_> =
            offered.map(|ProtocolValue { name, metadata }| Protocol { name, metadata }).collect();
        if let Some(first) = protocols.iter_mut().find(|it| Some(it.name.as_str()) == chosen) {
            first.metadata = value.subscription;
        }
        let profile = Profile {
            instance_id: value.instance_id,
            client_id: value.client_id,
            host: value.client_host,
            session_timeout: duration(value.session_timeout_ms),
            rebalance_timeout: duration(value.rebalance_timeout_ms),
            protocols,
        };
        Self { assignment: value.assignment, is_new: false, ..Self::new(profile, scope) }
    }
}

impl ClassicGroup {
    /// What the members' metadata may take of the record, and what their assignments may.
    pub(super) fn half_record(scope: &Scope<'_>) -> usize {
        scope.max_batch_bytes.saturating_sub(RECORD_OVERHEAD_BYTES) / 2
    }

    pub(super) fn save(&mut self, scope: &mut Scope<'_>) {
        let members = self.members.iter().filter(|(_, member)| !member.is_new);
        let members = members.map(|(id, member)| member.to_value(id, self.protocol.as_deref()));
        let is_stored = |id: &String| self.members.get(id).is_some_and(|member| !member.is_new);
        let value = ClassicValue {
            protocol_type: self.protocol_type.clone(),
            generation: self.generation,
            protocol: self.protocol.clone(),
            leader: self.leader.clone().filter(is_stored),
            state_timestamp: self.state_timestamp,
            members: members.collect(),
            rebalance: match self.phase {
                Phase::Joining { .. } => JOINING,
                Phase::Syncing => SYNCING,
                Phase::Empty | Phase::Stable => 0,
            },
        };
        scope.write(Key::Classic, &value);
        self.is_stored = true;
    }

    /// Gives a group that has had no members its record.
    pub(crate) fn save_once(&mut self, scope: &mut Scope<'_>) {
        if !self.is_stored {
            self.state_timestamp = scope.now.timestamp;
            self.save(scope);
        }
    }

    pub(crate) fn erase(self, scope: &mut Scope<'_>) {
        if self.is_stored {
            scope.erase(Key::Classic);
        }
    }

    /// Every session and every wait starts anew.
    pub(crate) fn restore(value: ClassicValue, scope: &mut Scope<'_>) -> Self {
        let members = value.members.into_iter().map(|mut member| {
            let id = std::mem::take(&mut member.member_id);
            (id, Member::restore(member, value.protocol.as_deref(), scope))
        });
        let mut group = Self {
            members: members.collect(),
            protocol_type: value.protocol_type,
            state_timestamp: value.state_timestamp,
            generation: value.generation,
            protocol: value.protocol,
            leader: value.leader,
            is_stored: true,
            ..Self::default()
        };
        group.phase = match value.rebalance {
            _ if group.members.is_empty() => Phase::Empty,
            JOINING => {
                let deadline = scope.after(group.rebalance_timeout());
                Phase::Joining { deadline, quiet_until: None }
            }
            SYNCING => {
                group.members.values_mut().for_each(|member| member.owes_sync = true);
                group.await_syncs(scope);
                Phase::Syncing
            }
            _ => Phase::Stable,
        };
        group
    }
}
