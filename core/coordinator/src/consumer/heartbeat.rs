//! The one request with which members join, stay and leave.

use std::time::Duration;

use millrace_protocol::ErrorCode;
use millrace_protocol::messages::consumer_group_heartbeat::{Assignment, TopicPartitions};
use millrace_protocol::messages::{
    ConsumerGroupHeartbeatRequest as Heartbeat, ConsumerGroupHeartbeatResponse as Response,
};

use super::member::{
    AWAY, JOINING, LEAVING, Member, Stage, by_topic, profile_bytes, session_timeout,
};
use super::pattern::{Viewer, viewer};
use super::{ConsumerGroup, Pattern, check};
use crate::admin::not_found;
use crate::assignors::Share;
use crate::group::{Group, Membership};
use crate::limits::MEMBERS;
use crate::records::ProfileValue;
use crate::request::Reply;
use crate::scope::{Scope, milliseconds};
use crate::{Caller, Coordinator, GroupError, GroupType, Now, Operation};

/// A member that waits for another's partitions asks this often, so that handing them over takes
/// one heartbeat interval and not two.
const AWAITING_INTERVAL: Duration = Duration::from_millis(200);

/// The profile as it is after a heartbeat, or `None` if that changes nothing.
fn revise(old: &ProfileValue, request: &mut Heartbeat, caller: Caller) -> Option<ProfileValue> {
    let mut topics = request.subscribed_topic_names.take();
    if let Some(topics) = &mut topics {
        topics.sort_unstable();
        topics.dedup();
    }
    let pattern = request.subscribed_topic_regex.take().or_else(|| old.pattern.clone());
    let pattern = pattern.filter(|text| !text.is_empty());
    let mut new = ProfileValue {
        instance_id: request.instance_id.take().or_else(|| old.instance_id.clone()),
        rack_id: request.rack_id.take().or_else(|| old.rack_id.clone()),
        client_id: caller.client_id,
        client_host: caller.host,
        topics: Vec::new(),
        principal: caller.principal.filter(|_| pattern.is_some()),
        pattern,
        rebalance_timeout_ms: match request.rebalance_timeout_ms {
            -1 => old.rebalance_timeout_ms,
            given => given,
        },
        assignor: request.server_assignor.take().or_else(|| old.assignor.clone()),
    };
    // The topics are not copied for a heartbeat that leaves them out, as nearly all do.
    let is_same = topics.as_ref().is_none_or(|topics| *topics == old.topics)
        && wishes(&new) == wishes(old)
        && (&new.rack_id, &new.client_id, &new.client_host, new.rebalance_timeout_ms)
            == (&old.rack_id, &old.client_id, &old.client_host, old.rebalance_timeout_ms);
    if is_same {
        return None;
    }
    new.topics = topics.unwrap_or_else(|| old.topics.clone());
    Some(new)
}

/// What, besides its topics, bears on a member's target.
fn wishes(profile: &ProfileValue) -> ([&Option<String>; 3], Viewer<'_>) {
    ([&profile.instance_id, &profile.pattern, &profile.assignor], viewer(profile))
}

fn stranger(id: &str) -> GroupError {
    GroupError::new(ErrorCode::UNKNOWN_MEMBER_ID, format!("{id} is not a member of the group"))
}

impl ConsumerGroup {
    /// The id under which the sender is known, which for a static member that returns is its last.
    fn identify(&self, request: &Heartbeat) -> Result<Option<String>, GroupError> {
        let (id, joins) = (&request.member_id, request.member_epoch == JOINING);
        let own = self.members.get(id);
        let is_instance = |member: &Member| member.profile.instance_id == request.instance_id;
        if request.instance_id.is_none() || own.is_some_and(is_instance) {
            return if own.is_some() || joins {
                Ok(own.map(|_| id.clone()))
            } else {
                Err(stranger(id))
            };
        }
        match self.members.iter().find(|(_, member)| is_instance(member)) {
            None if joins => Ok(own.map(|_| id.clone())),
            None => Err(stranger(id)),
            Some((last, member)) if joins && member.epoch == AWAY && own.is_none() => {
                Ok(Some(last.clone()))
            }
            Some((holder, _)) => {
                let code = match joins {
                    true => ErrorCode::UNRELEASED_INSTANCE_ID,
                    false => ErrorCode::FENCED_INSTANCE_ID,
                };
                Err(GroupError::new(code, format!("member {holder} has this instance id")))
            }
        }
    }

    fn leave(&mut self, request: Heartbeat, scope: &mut Scope<'_>) -> Result<Response, GroupError> {
        let id = self.identify(&request)?.expect("only a join may be a stranger's");
        let member = self.members.get_mut(&id).expect("it was identified");
        if request.member_epoch == LEAVING {
            self.expel(std::slice::from_ref(&id), scope);
        } else if member.epoch != AWAY {
            member.go_away(&mut self.held);
            member.session_deadline = scope.after(session_timeout(scope));
            member.save_progress(&id, scope);
        }
        Ok(Response {
            member_id: Some(id),
            member_epoch: request.member_epoch,
            ..Default::default()
        })
    }

    /// Checks a new profile against the limits, and compiles its pattern if the group lacks it.
    fn admit(
        &self,
        old: Option<&Member>,
        profile: &ProfileValue,
        scope: &Scope<'_>,
    ) -> Result<Option<(String, Pattern)>, GroupError> {
        let pattern = match profile.pattern.as_ref().filter(|it| !self.patterns.contains_key(*it)) {
            Some(text) => Some((text.clone(), Pattern::new(text, scope.cluster)?)),
            None => None,
        };
        let bytes = profile_bytes(profile) + pattern.as_ref().map_or(0, |(_, it)| it.bytes());
        let reason = if old.is_none() && self.members.len() >= MEMBERS {
            format!("a group may have {MEMBERS} members")
        } else if bytes > scope.free_bytes + old.map_or(0, |old| profile_bytes(&old.profile)) {
            "the group's coordinator has no memory left".into()
        } else {
            return Ok(pattern);
        };
        Err(GroupError::new(ErrorCode::GROUP_MAX_SIZE_REACHED, reason))
    }

    /// Checks all that can fail, and changes nothing.
    fn examine(
        &self,
        mut request: Heartbeat,
        caller: Caller,
        scope: &mut Scope<'_>,
    ) -> Result<Beat, GroupError> {
        let known_as = self.identify(&request)?;
        let old = known_as.as_ref().map(|id| &self.members[id]);
        let owned = request.topic_partitions.take().map(|topics| {
            let topics = topics.into_iter();
            topics
                .flat_map(|it| it.partitions.into_iter().map(move |at| (it.topic_id, at)))
                .collect()
        });
        let epoch = request.member_epoch;
        if let Some(member) = old.filter(|member| epoch != JOINING && epoch != member.epoch) {
            // One that missed the answer with its new epoch has nothing that it should not. It need
            // not say so, since that epoch was given only once it had let go of the rest.
            let is_within = |owned: &Share| owned.iter().all(|it| member.assigned.contains_key(it));
            if member.epoch == AWAY
                || epoch != member.previous_epoch
                || !owned.as_ref().is_none_or(is_within)
            {
                let message = format!("the member's epoch is {}, not {epoch}", member.epoch);
                return Err(GroupError::new(ErrorCode::FENCED_MEMBER_EPOCH, message));
            }
        }
        let is_full = request.rebalance_timeout_ms != -1
            && owned.is_some()
            && (request.subscribed_topic_names.is_some()
                || request.subscribed_topic_regex.is_some());
        let blank = ProfileValue::default();
        // A join says all there is to say, so what it leaves out does not stay from before.
        let base = old.filter(|_| epoch != JOINING).map_or(&blank, |member| &member.profile);
        let profile = revise(base, &mut request, caller);
        let pattern = profile.as_ref().map(|it| self.admit(old, it, scope)).transpose()?.flatten();
        let id = if request.member_id.is_empty() { scope.new_id() } else { request.member_id };
        Ok(Beat { id, known_as, epoch, owned, is_full, profile, pattern })
    }

    fn apply(&mut self, beat: Beat, scope: &mut Scope<'_>) -> Response {
        let Beat { id, known_as, epoch, owned, is_full, profile, pattern } = beat;
        self.patterns.extend(pattern);
        if let Some(profile) = profile {
            self.enrol(&id, known_as, profile, scope);
        }
        let member = self.members.get_mut(&id).expect("it is known or was enrolled");
        member.session_deadline = scope.after(session_timeout(scope));
        let before = (member.epoch, member.stage, member.revoking.len());
        let is_changed = member.reconcile(self.epoch, owned.as_ref(), &mut self.held, scope);
        if is_changed || before != (member.epoch, member.stage, member.revoking.len()) {
            member.save_progress(&id, scope);
        }

        member.has_confirmed = match &owned {
            Some(owned) => owned.iter().eq(member.assigned.keys()),
            None => member.has_confirmed && !is_changed,
        };
        let is_due = !member.has_confirmed || is_changed || is_full || epoch != before.0;
        let assignment = is_due.then(|| {
            let topics = by_topic(member.assigned.keys()).into_iter();
            let topics =
                topics.map(|(topic_id, partitions)| TopicPartitions { topic_id, partitions });
            Assignment { topic_partitions: topics.collect() }
        });
        let own = scope.cluster.group_settings(scope.id).heartbeat_interval;
        let mut interval = own.unwrap_or(scope.config.heartbeat_interval);
        if member.stage == Stage::Awaiting {
            interval = interval.min(AWAITING_INTERVAL);
        }
        Response {
            member_id: Some(id),
            member_epoch: member.epoch,
            heartbeat_interval_ms: milliseconds(interval),
            assignment,
            ..Default::default()
        }
    }

    /// Adds a member, or gives a known one its new profile and perhaps its new id.
    fn enrol(
        &mut self,
        id: &str,
        known_as: Option<String>,
        profile: ProfileValue,
        scope: &mut Scope<'_>,
    ) {
        let old = known_as.and_then(|known_as| self.members.remove_entry(&known_as));
        let needs_targets = old.as_ref().is_none_or(|(_, Member { profile: old, .. })| {
            old.topics != profile.topics || wishes(old) != wishes(&profile)
        });
        if needs_targets {
            self.raise_epoch(scope);
        }
        let (old_id, mut member) = old.unwrap_or_else(|| (id.into(), Member::new(scope)));
        member.profile = profile;
        if old_id != id {
            Member::erase(&old_id, scope);
        }
        member.save_profile(id, scope);
        if old_id != id {
            member.save_target(id, scope);
        }
        if member.epoch == AWAY {
            member.epoch = JOINING;
        }
        self.members.insert(id.into(), member);
        if needs_targets {
            self.retarget(scope);
        }
    }
}

/// A heartbeat that has passed every check.
struct Beat {
    id: String,
    known_as: Option<String>,
    epoch: i32,
    owned: Option<Share>,
    /// It repeats everything, as a member does that has missed an answer.
    is_full: bool,
    profile: Option<ProfileValue>,
    pattern: Option<(String, Pattern)>,
}

impl Group {
    fn handle_heartbeat(
        &mut self,
        request: Heartbeat,
        caller: Caller,
        scope: &mut Scope<'_>,
    ) -> Result<Response, GroupError> {
        check::check(&request, caller.version)?;
        if let Membership::Consumer(consumer) = &mut self.membership {
            if request.member_epoch < JOINING {
                return consumer.leave(request, scope);
            }
            let beat = consumer.examine(request, caller, scope)?;
            return Ok(consumer.apply(beat, scope));
        }
        if request.member_epoch != JOINING {
            return Err(not_found(self, GroupType::Consumer, scope));
        }
        if !self.is_empty() {
            let message = "the group has classic members, which must all leave first";
            return Err(GroupError::new(ErrorCode::GROUP_ID_NOT_FOUND, message));
        }
        let mut consumer = ConsumerGroup::default();
        let beat = consumer.examine(request, caller, scope)?;
        self.erase_membership(scope);
        let response = consumer.apply(beat, scope);
        self.membership = Membership::Consumer(consumer);
        Ok(response)
    }
}

impl Operation for Heartbeat {
    type Output = Response;

    fn perform(self, to: &mut Coordinator, by: Caller, reply: Reply<Response>, now: Now) {
        let id = self.group_id.clone();
        to.serve(&id, reply, now, |group, scope| group.handle_heartbeat(self, by, scope));
    }
}
