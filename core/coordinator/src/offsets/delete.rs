//! Deleting offsets on request.

use std::collections::BTreeSet;

use millrace_protocol::ErrorCode;
use millrace_protocol::messages::OffsetDeleteRequest;
use millrace_protocol::messages::offset_delete::{
    OffsetDeleteResponsePartition, OffsetDeleteResponseTopic,
};

use super::identify;
use crate::group::{Membership, check_id};
use crate::request::Reply;
use crate::{Caller, Coordinator, Now, Operation};

impl Operation for OffsetDeleteRequest {
    type Output = Vec<OffsetDeleteResponseTopic>;

    fn perform(self, to: &mut Coordinator, _: Caller, reply: Reply<Self::Output>, now: Now) {
        to.serve(&self.group_id, reply, now, |group, scope| {
            check_id(scope.id)?;
            if !group.exists() {
                return Err(ErrorCode::GROUP_ID_NOT_FOUND.into());
            }
            if matches!(&group.membership, Membership::Classic(it) if it.has_foreign_members()) {
                return Err(ErrorCode::NON_EMPTY_GROUP.into());
            }
            let subscribed = group.subscribed(scope.cluster);
            let mut doomed = BTreeSet::new();
            let topics = self.topics.iter().map(|topic| {
                let rows = topic.partitions.iter().map(|row| {
                    let partition_index = row.partition_index;
                    let error_code = match identify(scope.cluster, &topic.name, partition_index) {
                        Err(code) => code,
                        Ok(_) if subscribed.contains(&topic.name) => {
                            ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC
                        }
                        Ok(_) => {
                            doomed.insert((topic.name.as_str(), partition_index));
                            ErrorCode::NONE
                        }
                    };
                    OffsetDeleteResponsePartition { partition_index, error_code }
                });
                OffsetDeleteResponseTopic { name: topic.name.clone(), partitions: rows.collect() }
            });
            let topics = topics.collect();
            group.offsets.erase_if(scope, |topic, index, _| doomed.contains(&(topic, index)));
            Ok(topics)
        });
    }
}
