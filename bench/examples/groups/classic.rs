//! A member on the classic protocol. It learns of a rebalance only from its heartbeats.

use std::collections::BTreeSet;
use std::{io, thread};

use bytes::{Buf, BufMut, Bytes};
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::join_group::{JoinGroupRequestProtocol, JoinGroupResponseMember};
use millrace_protocol::messages::sync_group::SyncGroupRequestAssignment;
use millrace_protocol::messages::{HeartbeatRequest, JoinGroupRequest, SyncGroupRequest};

use crate::board::check;
use crate::{HEARTBEAT, Member, PARTITIONS};

const TIMEOUT_MS: i32 = 45_000;

fn encode(partitions: &[i32]) -> Bytes {
    let mut bytes = Vec::new();
    partitions.iter().for_each(|partition| bytes.put_i32(*partition));
    bytes.into()
}

fn decode(mut bytes: &[u8]) -> Vec<i32> {
    std::iter::from_fn(|| bytes.try_get_i32().ok()).collect()
}

/// Members keep what they own up to their share. What they lose is given out in the next round.
fn assign(mut members: Vec<JoinGroupResponseMember>) -> Vec<SyncGroupRequestAssignment> {
    members.sort_by_key(|member| std::cmp::Reverse(member.metadata.len()));
    let owned: BTreeSet<_> = members.iter().flat_map(|member| decode(&member.metadata)).collect();
    let mut free = (0..PARTITIONS as i32).filter(|partition| !owned.contains(partition));
    let count = members.len();
    let assignments = members.into_iter().enumerate().map(|(rank, member)| {
        let size = PARTITIONS / count + usize::from(rank < PARTITIONS % count);
        let share: Vec<_> =
            decode(&member.metadata).into_iter().chain(&mut free).take(size).collect();
        SyncGroupRequestAssignment { member_id: member.member_id, assignment: encode(&share) }
    });
    assignments.collect()
}

pub(crate) fn run(member: Member<'_>, is_cooperative: bool) -> io::Result<()> {
    let Member { number, group, mut link, board } = member;
    let (mut member_id, mut share) = (String::new(), Vec::new());
    while !board.is_over() {
        if !is_cooperative {
            share.clear();
            board.set(number, &share);
        }
        let joined = link.call(&JoinGroupRequest {
            group_id: group.into(),
            session_timeout_ms: TIMEOUT_MS,
            rebalance_timeout_ms: TIMEOUT_MS,
            member_id,
            protocol_type: "bench".into(),
            protocols: vec![JoinGroupRequestProtocol {
                name: "even".into(),
                metadata: encode(&share),
            }],
            ..Default::default()
        })?;
        member_id = joined.member_id;
        if joined.error_code == ErrorCode::MEMBER_ID_REQUIRED {
            continue;
        }
        check(joined.error_code)?;
        let generation_id = joined.generation_id;
        let synced = link.call(&SyncGroupRequest {
            group_id: group.into(),
            generation_id,
            member_id: member_id.clone(),
            assignments: assign(joined.members),
            ..Default::default()
        })?;
        if synced.error_code == ErrorCode::REBALANCE_IN_PROGRESS {
            continue;
        }
        check(synced.error_code)?;
        let before = std::mem::replace(&mut share, decode(&synced.assignment));
        board.set(number, &share);

        let mut is_current = before.iter().all(|partition| share.contains(partition));
        while is_current && !board.is_over() {
            thread::sleep(HEARTBEAT);
            let (group_id, member_id) = (group.into(), member_id.clone());
            let beat =
                HeartbeatRequest { group_id, generation_id, member_id, ..Default::default() };
            match link.call(&beat)?.error_code {
                ErrorCode::REBALANCE_IN_PROGRESS => is_current = false,
                code => check(code)?,
            }
        }
    }
    Ok(())
}
