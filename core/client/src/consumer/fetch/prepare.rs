//! Making a partition fit to fetch: finding its leader, and an offset that is valid in its log.

use std::sync::Arc;

use millrace_protocol::TopicId;
use millrace_protocol::messages::OffsetForLeaderEpochRequest;
use millrace_protocol::messages::offset_for_leader_epoch::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};

use crate::client::TopicView;
use crate::consumer::place::{Place, no_offset};
use crate::consumer::{Isolation, OffsetReset};
use crate::error::check;
use crate::{Client, Error, ErrorKind, Result, TopicPartition};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Route {
    pub leader: i32,
    pub leader_epoch: i32,
    pub topic_id: TopicId,
}

#[derive(Debug)]
pub(super) struct Preparation {
    pub client: Client,
    pub reset: OffsetReset,
    pub isolation: Isolation,
    pub partition: TopicPartition,
    pub place: Place,
}

impl Preparation {
    /// The place that comes back has an offset.
    pub(super) async fn run(mut self, view: Arc<TopicView>) -> Result<(Route, Place)> {
        let partition = &self.partition;
        let leader = view.leader(partition.partition)?;
        let leader_epoch = view.partition(partition.partition)?.leader_epoch;
        let route = Route { leader, leader_epoch, topic_id: view.id };

        if self.place.topic_id.is_some_and(|id| id != view.id) {
            self.place = self.without_place("its topic was deleted and created again")?;
        }
        if let (Some(offset), Some(epoch)) = (self.place.offset, self.place.leader_epoch)
            && leader_epoch >= 0
            && leader_epoch != epoch
        {
            self.place = self.validate(route, offset, epoch).await?;
        }
        if self.place.offset.is_none() {
            let time = self.reset.timestamp().ok_or_else(|| no_offset(partition))?;
            let asked = [(partition.clone(), time)];
            self.place = Place::at(self.client.visible_offsets(self.isolation, &asked).await?[0]);
        }
        Ok((route, self.place))
    }

    /// A new leader may lack the last records of an old one, and have others at their offsets.
    async fn validate(&self, route: Route, offset: i64, epoch: i32) -> Result<Place> {
        let partition = &self.partition;
        if route.leader_epoch < epoch {
            let message = format!("the known leader of {partition} has been replaced");
            return Err(Error::new(ErrorKind::Unavailable, message));
        }
        let asked = OffsetForLeaderPartition {
            partition: partition.partition,
            current_leader_epoch: route.leader_epoch,
            leader_epoch: epoch,
        };
        let topic = partition.topic.to_string();
        let topics = vec![OffsetForLeaderTopic { topic, partitions: vec![asked] }];
        let request = OffsetForLeaderEpochRequest { replica_id: -1, topics };
        let response = self.client.connection(route.leader).await?.send(&request).await?;
        let Some(end) = response.topics.iter().flat_map(|topic| &topic.partitions).next() else {
            let message = format!("the leader of {partition} did not say where an epoch ends");
            return Err(Error::new(ErrorKind::Protocol, message));
        };
        check(end.error_code, partition, None)?;
        if end.end_offset >= offset {
            return Ok(self.place);
        }
        if end.end_offset < 0 {
            return self.without_place("its new leader does not know the records that were read");
        }
        self.without_place(&format!("its log was cut back to offset {}", end.end_offset))?;
        Ok(Place { offset: Some(end.end_offset), leader_epoch: None, ..self.place })
    }

    fn without_place(&self, reason: &str) -> Result<Place> {
        let offset = self.place.offset.unwrap_or_default();
        let message = format!("offset {offset} of {} is gone: {reason}", self.partition);
        if self.reset == OffsetReset::Fail {
            return Err(Error::new(ErrorKind::OffsetOutOfRange, message));
        }
        tracing::warn!("{message}");
        Ok(Place::default())
    }
}
