//! The steps of a classic member.

use bytes::Bytes;
use millrace_protocol::messages::join_group::JoinGroupRequestProtocol;
use millrace_protocol::messages::leave_group::MemberIdentity;
use millrace_protocol::messages::sync_group::SyncGroupRequestAssignment;
use millrace_protocol::messages::{
    HeartbeatRequest, JoinGroupRequest, JoinGroupResponse, LeaveGroupRequest, SyncGroupRequest,
};

use super::{Client, GROUP, Script, Step, outcome};
use crate::records::SubscriptionValue;
use millrace_protocol::wire::{Encoding, encode_versioned};

impl Script {
    pub(super) fn take_classic(&mut self, step: &Step<'_>) {
        let client = self.client(step.subject);
        client.instance_id = step.text("instance").or(client.instance_id.take());
        let Client { id, epoch, instance_id: group_instance_id, followers, .. } = client.clone();
        let (group_id, member_id) = (GROUP.into(), step.text("id").unwrap_or(id));
        let generation_id = step.number("epoch", epoch);
        match step.verb {
            "join" => {
                let topics = step.list("topics").unwrap_or(vec!["t".into()]);
                let metadata =
                    encode_versioned(&SubscriptionValue { topics }, 0, Encoding::Classic);
                let names = step.list("protocols").unwrap_or(vec!["range".into()]).into_iter();
                let offer = |name| JoinGroupRequestProtocol { name, metadata: metadata.clone() };
                let request = JoinGroupRequest {
                    group_id,
                    session_timeout_ms: step.number("session", 10_000),
                    rebalance_timeout_ms: step.number("rebalance", 30_000),
                    member_id,
                    group_instance_id,
                    protocol_type: step.text("type").unwrap_or("consumer".into()),
                    protocols: names.map(offer).collect(),
                    reason: None,
                };
                self.send(step, request, Self::tell_of_join);
            }
            "sync" => {
                let assignments = followers.into_iter().map(|member_id| {
                    let name = self.names.get(&member_id).map_or("?", String::as_str);
                    let padding = " ".repeat(step.number("padding", 0) as usize);
                    let assignment = Bytes::from(format!("share of {name}{padding}"));
                    SyncGroupRequestAssignment { member_id, assignment }
                });
                let request = SyncGroupRequest {
                    assignments: assignments.collect(),
                    protocol_name: step.text("protocol"),
                    protocol_type: None,
                    group_id,
                    generation_id,
                    member_id,
                    group_instance_id,
                };
                self.send(step, request, |_, _, it| String::from_utf8_lossy(&it.assignment).into());
            }
            "beat" => {
                let request =
                    HeartbeatRequest { group_id, generation_id, member_id, group_instance_id };
                self.send(step, request, |_, _, ()| "ok".into());
            }
            _ => {
                let members = vec![MemberIdentity { member_id, group_instance_id, reason: None }];
                let request = LeaveGroupRequest { group_id, members, ..Default::default() };
                self.send(step, request, |_, _, members| outcome(members[0].error_code));
            }
        }
    }

    fn tell_of_join(&mut self, name: &str, response: JoinGroupResponse) -> String {
        self.names.insert(response.member_id.clone(), name.into());
        let client = self.client(name);
        (client.id, client.epoch) = (response.member_id, response.generation_id);
        client.followers = response.members.into_iter().map(|member| member.member_id).collect();
        if response.error_code.is_error() {
            return response.error_code.to_string();
        }
        let mut told = format!("{} {}", response.protocol_name.unwrap(), client.epoch);
        if response.leader == client.id {
            told += &format!(" leads {}", client.followers.len());
        }
        told + if response.skip_assignment { " skipping" } else { "" }
    }
}
