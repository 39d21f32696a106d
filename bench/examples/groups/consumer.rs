//! A member on the consumer protocol. It acknowledges an assignment at once, as clients do.

use std::time::Duration;
use std::{io, thread};

use millrace_protocol::messages::ConsumerGroupHeartbeatRequest;

use crate::board::check;
use crate::{Member, TOPIC};

pub(crate) fn run(member: Member<'_>, assignor: &str) -> io::Result<()> {
    let Member { number, group, mut link, board } = member;
    let plain = ConsumerGroupHeartbeatRequest {
        group_id: group.into(),
        member_id: format!("member-{number}"),
        ..Default::default()
    };
    let mut request = ConsumerGroupHeartbeatRequest {
        rebalance_timeout_ms: 45_000,
        subscribed_topic_names: Some(vec![TOPIC.into()]),
        server_assignor: Some(assignor.into()),
        topic_partitions: Some(Vec::new()),
        ..plain.clone()
    };
    let mut owned = Vec::new();
    while !board.is_over() {
        let answer = link.call(&request)?;
        check(answer.error_code)?;
        request =
            ConsumerGroupHeartbeatRequest { member_epoch: answer.member_epoch, ..plain.clone() };
        match answer.assignment.map(|it| it.topic_partitions).filter(|given| *given != owned) {
            Some(given) => {
                board.set(number, given.first().map_or(&[], |topic| &topic.partitions));
                (request.topic_partitions, owned) = (Some(given.clone()), given);
            }
            None => thread::sleep(Duration::from_millis(answer.heartbeat_interval_ms as u64)),
        }
    }
    Ok(())
}
