//! Joining: new members, returning ones, and static members that take their place back.

use millrace_protocol::ErrorCode;
use millrace_protocol::messages::join_group::JoinGroupResponseMember;
use millrace_protocol::messages::{JoinGroupRequest, JoinGroupResponse};

use super::member::{Member, Profile};
use super::{ClassicGroup, Phase};
use crate::group::{Group, Membership, check_id};
use crate::limits::{ID_BYTES, MEMBERS, PROTOCOLS};
use crate::request::Reply;
use crate::scope::{Scope, duration};
use crate::{Caller, Coordinator, Now, Operation};

/// From this version on a new member is first sent back with its id, so that a join whose answer
/// is lost leaves no member behind.
const ID_FIRST_VERSION: i16 = 4;
const SKIP_ASSIGNMENT_VERSION: i16 = 9;

struct Join {
    member_id: String,
    protocol_type: String,
    profile: Profile,
    version: i16,
}

impl Join {
    fn check(
        request: JoinGroupRequest,
        caller: Caller,
        scope: &Scope<'_>,
    ) -> Result<Self, ErrorCode> {
        check_id(scope.id)?;
        let session_timeout = duration(request.session_timeout_ms);
        let allowed = scope.config.min_session_timeout..=scope.config.max_session_timeout;
        if !allowed.contains(&session_timeout) {
            return Err(ErrorCode::INVALID_SESSION_TIMEOUT);
        }
        let JoinGroupRequest { member_id, protocol_type, protocols, .. } = request;
        if protocol_type.is_empty() || protocols.is_empty() {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        let names = protocols.iter().map(|protocol| &protocol.name).chain([&protocol_type]);
        if protocols.len() > PROTOCOLS
            || names.chain(&request.group_instance_id).any(|name| name.len() > ID_BYTES)
        {
            return Err(ErrorCode::INVALID_REQUEST);
        }
        let profile = Profile {
            instance_id: request.group_instance_id,
            client_id: caller.client_id,
            host: caller.host,
            session_timeout,
            rebalance_timeout: match request.rebalance_timeout_ms {
                ..0 => session_timeout,
                given => duration(given),
            },
            protocols,
        };
        Ok(Self { member_id, protocol_type, profile, version: caller.version })
    }
}

/// Who a join is from.
enum Joiner {
    Stranger,
    Pending,
    Member,
    /// A static member's new run, with the id of its last.
    Successor(String),
}

impl ClassicGroup {
    fn admit(&mut self, join: &Join, scope: &Scope<'_>) -> Result<Joiner, ErrorCode> {
        let instance_id = join.profile.instance_id.as_deref();
        let joiner = if join.member_id.is_empty() {
            let earlier = instance_id.and_then(|instance| self.id_of_instance(instance));
            earlier.cloned().map_or(Joiner::Stranger, Joiner::Successor)
        } else if instance_id.is_none() && self.pending.contains_key(&join.member_id) {
            Joiner::Pending
        } else {
            self.member(&join.member_id, instance_id)?;
            Joiner::Member
        };
        let own_id = if let Joiner::Successor(id) = &joiner { id } else { &join.member_id };

        // What the joiner itself offered before does not count, so a lone member can change freely.
        let is_shared = |name: &str| {
            let mut others = self.members.iter().filter(|(id, _)| *id != own_id);
            others.all(|(_, other)| other.profile.metadata(Some(name)).is_some())
        };
        if (!self.members.is_empty() && join.protocol_type != self.protocol_type)
            || !join.profile.protocols.iter().any(|protocol| is_shared(&protocol.name))
        {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }

        let before = self.members.get(own_id).map_or(0, |member| member.profile.bytes());
        let growth = join.profile.bytes().saturating_sub(before);
        let is_crowded = matches!(joiner, Joiner::Stranger)
            && self.members.len() + self.pending.len() >= MEMBERS;
        let is_too_large = growth > 0 && self.profile_bytes() + growth > Self::half_record(scope);
        if is_crowded || is_too_large || growth > scope.free_bytes {
            return Err(ErrorCode::GROUP_MAX_SIZE_REACHED);
        }
        Ok(joiner)
    }

    fn join(
        &mut self,
        joiner: Joiner,
        join: Join,
        reply: Reply<JoinGroupResponse>,
        scope: &mut Scope<'_>,
    ) {
        scope.is_resized = true;
        let Join { mut member_id, protocol_type, profile, version } = join;
        if member_id.is_empty() {
            let prefix = profile.instance_id.as_ref().unwrap_or(&profile.client_id);
            member_id = format!("{prefix}-{}", scope.new_id());
        }
        match joiner {
            Joiner::Stranger if version >= ID_FIRST_VERSION && profile.instance_id.is_none() => {
                self.pending.insert(member_id.clone(), scope.after(profile.session_timeout));
                self.expect_more(scope);
                let error_code = ErrorCode::MEMBER_ID_REQUIRED;
                let response = JoinGroupResponse { error_code, member_id, ..Default::default() };
                scope.answer(reply, Ok(response));
            }
            Joiner::Stranger | Joiner::Pending => {
                self.pending.remove(&member_id);
                self.protocol_type = protocol_type;
                if self.members.is_empty() {
                    self.leader = Some(member_id.clone());
                }
                self.members.insert(member_id.clone(), Member::new(profile, scope));
                self.expect_more(scope);
                self.await_generation(&member_id, reply, scope);
            }
            Joiner::Member => self.rejoin(&member_id, profile, reply, scope),
            Joiner::Successor(old_id) => {
                self.succeed(&old_id, member_id, profile, version, reply, scope);
            }
        }
    }

    fn rejoin(
        &mut self,
        id: &str,
        mut profile: Profile,
        reply: Reply<JoinGroupResponse>,
        scope: &mut Scope<'_>,
    ) {
        // A leader joins again when it wants to assign again. Anyone else has missed an answer.
        let is_current =
            self.phase == Phase::Syncing || (self.phase == Phase::Stable && !self.is_leader(id));
        let member = self.members.get_mut(id).expect("it was admitted");
        if is_current && member.profile.protocols == profile.protocols {
            member.renew(scope);
            return scope.answer(reply, Ok(self.join_response(id)));
        }
        profile.instance_id = member.profile.instance_id.take();
        member.profile = profile;
        self.await_generation(id, reply, scope);
    }

    fn succeed(
        &mut self,
        old_id: &str,
        id: String,
        profile: Profile,
        version: i16,
        reply: Reply<JoinGroupResponse>,
        scope: &mut Scope<'_>,
    ) {
        let mut member = self.members.remove(old_id).expect("it was admitted");
        member.dismiss(ErrorCode::FENCED_INSTANCE_ID, scope);
        let protocol = self.protocol.as_deref();
        let topics = |profile: &Profile| {
            let topics = profile.topics(protocol).filter(|_| self.protocol_type == super::CONSUMER);
            topics.map(std::collections::BTreeSet::from_iter)
        };
        let is_same_reader = topics(&member.profile) == topics(&profile);
        member.profile = profile;
        member.renew(scope);
        self.members.insert(id.clone(), member);
        let leads = self.is_leader(old_id);
        if leads {
            self.leader = Some(id.clone());
        }
        // While syncing, the leader may be assigning to the old id.
        if self.phase != Phase::Stable || !is_same_reader || self.elect_protocol() != self.protocol
        {
            return self.await_generation(&id, reply, scope);
        }

        self.save(scope);
        let mut response = self.join_response(&id);
        if leads && version >= SKIP_ASSIGNMENT_VERSION {
            response.skip_assignment = true;
        } else if leads {
            // Told that it leads, an older client would make an assignment that nobody gets.
            (response.leader, response.members) = (old_id.into(), Vec::new());
        }
        scope.answer(reply, Ok(response));
    }

    fn await_generation(
        &mut self,
        id: &str,
        reply: Reply<JoinGroupResponse>,
        scope: &mut Scope<'_>,
    ) {
        let member = self.members.get_mut(id).expect("only members wait");
        member.dismiss(ErrorCode::REBALANCE_IN_PROGRESS, scope);
        member.joining = Some(reply);
        self.rebalance(false, scope);
    }

    pub(super) fn join_response(&self, id: &str) -> JoinGroupResponse {
        let shown = self.is_leader(id).then_some(&self.members).into_iter().flatten();
        let members = shown.map(|(id, Member { profile, .. })| JoinGroupResponseMember {
            member_id: id.clone(),
            group_instance_id: profile.instance_id.clone(),
            metadata: profile.metadata(self.protocol.as_deref()).cloned().unwrap_or_default(),
        });
        JoinGroupResponse {
            generation_id: self.generation,
            protocol_type: Some(self.protocol_type.clone()),
            protocol_name: self.protocol.clone(),
            leader: self.leader.clone().unwrap_or_default(),
            member_id: id.into(),
            members: members.collect(),
            ..Default::default()
        }
    }
}

impl Group {
    /// An empty consumer group becomes a classic one, and keeps its offsets.
    fn make_classic(&mut self, join: &Join, scope: &mut Scope<'_>) -> Result<(), ErrorCode> {
        if matches!(self.membership, Membership::Consumer(_)) {
            if !self.is_empty() {
                return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
            }
            ClassicGroup::default().admit(join, scope)?;
            self.erase_membership(scope);
            self.classic(scope)?.save_once(scope);
        }
        Ok(())
    }
}

impl Operation for JoinGroupRequest {
    type Output = JoinGroupResponse;

    fn perform(mut self, to: &mut Coordinator, by: Caller, reply: Reply<Self::Output>, now: Now) {
        to.step(&std::mem::take(&mut self.group_id), now, |group, scope| {
            let admitted = Join::check(self, by, scope).and_then(|join| {
                group.make_classic(&join, scope)?;
                let classic = group.classic(scope)?;
                Ok((classic.admit(&join, scope)?, join, classic))
            });
            match admitted {
                Ok((joiner, join, classic)) => classic.join(joiner, join, reply, scope),
                Err(code) => scope.answer(reply, Err(code.into())),
            }
        });
    }
}
