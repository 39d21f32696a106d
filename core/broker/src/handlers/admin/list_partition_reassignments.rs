//! ListPartitionReassignments 0: every move under way, the balancer's too. What is unknown or at
//! rest is left out.

use millrace_metadata::{BrokerId, Cluster, Operation, Partition, Topic};
use millrace_protocol::messages::list_partition_reassignments::{
    ListPartitionReassignmentsTopics, OngoingPartitionReassignment, OngoingTopicReassignment,
};
use millrace_protocol::messages::{
    ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse,
};

use crate::handlers::metadata::PARTITION_BYTES;
use crate::handlers::{Call, Handler, Reply, Rule};

fn moving<'a>(
    cluster: &'a Cluster,
    asked: Option<&[ListPartitionReassignmentsTopics]>,
) -> Vec<(&'a Topic, Vec<&'a Partition>)> {
    let is_moving = |partition: &&Partition| partition.is_moving();
    let named = |asked: &ListPartitionReassignmentsTopics| {
        let topic = &**cluster.topic(&asked.name)?;
        let partitions = asked.partition_indexes.iter().filter_map(|&at| topic.partition(at));
        Some((topic, partitions.filter(is_moving).collect()))
    };
    let whole = |topic: &'a Topic| (topic, topic.partitions().iter().filter(is_moving).collect());
    let mut topics: Vec<(_, Vec<_>)> = match asked {
        Some(asked) => asked.iter().filter_map(named).collect(),
        None => cluster.topics().map(|topic| whole(topic)).collect(),
    };
    topics.retain(|(_, partitions)| !partitions.is_empty());
    topics
}

fn describe(partition: &Partition) -> OngoingPartitionReassignment {
    let numbers = |brokers: &[BrokerId]| brokers.iter().map(|broker| broker.0).collect();
    let brokers = partition.replicas.iter().map(|replica| replica.broker);
    let removing = Vec::from_iter(brokers.filter(|&broker| partition.is_removing(broker)));
    let mut adding = partition.target();
    let replicas = numbers(&[&adding[..], &removing].concat());
    adding.retain(|broker| partition.added().contains(broker));
    OngoingPartitionReassignment {
        partition_index: partition.index,
        replicas,
        adding_replicas: numbers(&adding),
        removing_replicas: numbers(&removing),
    }
}

impl Handler for ListPartitionReassignmentsRequest {
    const RULE: Rule<Self> = Rule::Cluster(Operation::Describe, |_, (error_code, message)| {
        ListPartitionReassignmentsResponse {
            error_code,
            error_message: Some(message),
            ..Default::default()
        }
    });

    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<ListPartitionReassignmentsResponse>> + 'static {
        async move {
            let cluster = call.core().cluster();
            let topics = moving(&cluster, self.topics.as_deref());
            let rows = topics.iter().map(|(_, partitions)| 2 + partitions.len());
            let memory = call.reserve_response(rows.sum::<usize>() * PARTITION_BYTES).await;
            let topics = topics.into_iter().map(|(topic, partitions)| OngoingTopicReassignment {
                name: topic.name.to_string(),
                partitions: partitions.into_iter().map(describe).collect(),
            });
            let topics = topics.collect();
            Reply::Send(ListPartitionReassignmentsResponse { topics, ..Default::default() }, memory)
        }
    }
}
