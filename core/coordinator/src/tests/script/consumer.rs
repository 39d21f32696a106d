//! The steps of a member on the consumer protocol.

use millrace_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};

use super::{GROUP, Script, Step};

impl Script {
    /// With `pulse` a member says nothing of its partitions, and with `ack` that it owns just what
    /// it was last assigned.
    pub(super) fn take_consumer(&mut self, step: &Step<'_>) {
        let client = self.client(step.subject);
        client.id = step.subject.into();
        client.instance_id = step.text("instance").or(client.instance_id.take());
        let enters = step.verb == "enter";
        if enters {
            client.assignment.clear();
        }
        let epoch = match step.verb {
            "enter" => 0,
            "exit" => -1,
            "pause" => -2,
            "pulse" | "ack" => client.epoch,
            other => panic!("{other} is no step"),
        };
        let usual = (enters && step.text("regex").is_none()).then(|| vec!["t".into()]);
        let request = ConsumerGroupHeartbeatRequest {
            group_id: GROUP.into(),
            member_id: step.text("id").unwrap_or(client.id.clone()),
            member_epoch: step.number("epoch", epoch),
            instance_id: client.instance_id.clone(),
            rack_id: step.text("rack"),
            rebalance_timeout_ms: step.number("rebalance", if enters { 30_000 } else { -1 }),
            subscribed_topic_names: step.list("topics").or(usual),
            subscribed_topic_regex: step.text("regex"),
            server_assignor: step.text("assignor"),
            topic_partitions: (enters || step.verb == "ack").then(|| client.assignment.clone()),
        };
        self.send(step, request, Self::tell_of_heartbeat);
    }

    fn tell_of_heartbeat(
        &mut self,
        name: &str,
        response: ConsumerGroupHeartbeatResponse,
    ) -> String {
        let mut told = format!("epoch {}", response.member_epoch);
        self.client(name).epoch = response.member_epoch;
        if let Some(assignment) = response.assignment {
            let shown = assignment.topic_partitions.iter().flat_map(|each| {
                let topic = self.rig.cluster.topic_by_id(each.topic_id).map_or("?", |it| &it.name);
                each.partitions.iter().map(move |index| format!("{topic}{index}"))
            });
            told += &format!(" [{}]", shown.collect::<Vec<_>>().join(" "));
            self.client(name).assignment = assignment.topic_partitions;
        }
        told + if (1..1000).contains(&response.heartbeat_interval_ms) { " soon" } else { "" }
    }
}
