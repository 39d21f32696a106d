//! Finding records by time, and deleting the oldest.

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use futures_util::future::join_all;
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::DeleteRecordsRequest;
use millrace_protocol::messages::delete_records::{DeleteRecordsPartition, DeleteRecordsTopic};
use millrace_protocol::messages::list_offsets::ListOffsetsPartition;

use super::Admin;
use super::change::Doubt;
use crate::error::check;
use crate::partition::by_topic;
use crate::{Error, Result, TopicPartition};

impl Admin {
    /// For each partition, the offset of its first record at or after `time`, or its end if no
    /// record is that late.
    pub async fn offsets_at(
        &self,
        partitions: impl IntoIterator<Item = TopicPartition>,
        time: SystemTime,
    ) -> Result<BTreeMap<TopicPartition, i64>> {
        let since_epoch = time.duration_since(UNIX_EPOCH).unwrap_or_default();
        let time_ms = since_epoch.as_millis().try_into().unwrap_or(i64::MAX);
        let mut offsets = BTreeMap::from_iter(partitions.into_iter().map(|place| (place, 0)));
        // The ends come first, so that a record that arrives in between is not skipped.
        for timestamp in [ListOffsetsPartition::LATEST, time_ms] {
            let found = self.look_up(&offsets, timestamp).await?;
            for (offset, found) in offsets.values_mut().zip(found).filter(|(_, it)| *it >= 0) {
                *offset = found;
            }
        }
        Ok(offsets)
    }

    /// Deletes each partition's records before the given offset.
    ///
    /// If any offset is negative or beyond its partition's end, nothing is deleted. After any other
    /// refusal, some partitions may have been trimmed.
    pub async fn delete_records(
        &self,
        before: impl IntoIterator<Item = (TopicPartition, i64)>,
    ) -> Result<()> {
        let before = BTreeMap::from_iter(before);
        let ends = self.look_up(&before, ListOffsetsPartition::LATEST).await?;
        for ((place, offset), end) in before.iter().zip(ends) {
            if !(0..=end).contains(offset) {
                let detail = format!("offset {offset} is not between 0 and its end, {end}");
                let what = format!("cannot trim {place}");
                return Err(Error::from_broker(
                    ErrorCode::OFFSET_OUT_OF_RANGE,
                    what,
                    Some(&detail),
                ));
            }
        }

        // Deleting again does no harm, so a retry covers every partition.
        let doubt = Doubt::default();
        let attempt = || async {
            let result = self.delete_everywhere(&before, &doubt).await;
            if result.is_err() {
                before.keys().for_each(|place| self.client.invalidate(&place.topic));
            }
            result
        };
        self.client.retrying(attempt).await.map_err(|error| doubt.qualify(error))
    }

    async fn look_up(
        &self,
        places: &BTreeMap<TopicPartition, i64>,
        timestamp: i64,
    ) -> Result<Vec<i64>> {
        let queries = Vec::from_iter(places.keys().map(|place| (place.clone(), timestamp)));
        self.client.list_offsets(&queries).await
    }

    async fn delete_everywhere(
        &self,
        before: &BTreeMap<TopicPartition, i64>,
        doubt: &Doubt,
    ) -> Result<()> {
        let mut shares = BTreeMap::<i32, Vec<_>>::new();
        for (place, offset) in before {
            let leader = self.client.topic(&place.topic).await?.leader(place.partition)?;
            let row = DeleteRecordsPartition { partition_index: place.partition, offset: *offset };
            shares.entry(leader).or_default().push((place, row));
        }
        let mut deletions = Vec::new();
        for (leader, share) in shares {
            let topics = by_topic(share)
                .map(|(name, partitions)| DeleteRecordsTopic { name, partitions })
                .collect();
            let request = DeleteRecordsRequest { topics, timeout_ms: self.broker_timeout_ms() };
            deletions.push(async move { doubt.note(self.delete_on(leader, request).await) });
        }
        join_all(deletions).await.into_iter().collect()
    }

    async fn delete_on(&self, leader: i32, request: DeleteRecordsRequest) -> Result<()> {
        for topic in self.client.connection(leader).await?.send(&request).await?.topics {
            for row in topic.partitions {
                let place = TopicPartition::new(topic.name.as_str(), row.partition_index);
                // This response has no room for the broker's own words.
                let detail = (row.error_code == ErrorCode::POLICY_VIOLATION)
                    .then_some("its cleanup.policy does not include `delete`");
                check(row.error_code, format_args!("cannot trim {place}"), detail)?;
            }
        }
        Ok(())
    }
}
